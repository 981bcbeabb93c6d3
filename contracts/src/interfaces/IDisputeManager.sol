// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

enum DisputeStatus {
    None,
    Open,
    Upheld,
    Rejected,
    TimedOut
}

enum Party {
    None,
    Client,
    Operator
}

/// @param bondAmount In the bond token. The operator gets it if the client loses, or escalates and gets no ruling.
/// @param juryFee In the bond token, paid by the client on top of the bond and never returned.
/// @param slashAmount The least ZAI that an upheld dispute cuts.
/// @param slashBps The part of the node's stake that it cuts, if that is more, and the part of its weight
/// that a juror loses with an overturned verdict.
/// @param challengerRewardBps The client's part of what is cut from the operator's own stake.
/// @param disputeWindow Seconds after a session closes in which it can still be disputed.
/// @param disputeTimeout Seconds after which anyone may close a dispute.
/// @param escalationPeriod Seconds added to the timeout when governance is asked to rule.
struct DisputeParams {
    uint128 bondAmount;
    uint128 juryFee;
    uint96 slashAmount;
    uint16 slashBps;
    uint16 challengerRewardBps;
    uint64 penaltyWeight;
    uint32 disputeWindow;
    uint32 disputeTimeout;
    uint32 escalationPeriod;
}

/// @notice A dispute keeps the arbitrator and the parameters that were in force when it was raised.
/// @param frozeEscrow Whether the session was open. A closed one has nothing to refund.
/// @param escalated Whether governance was asked to rule, by an appeal or for lack of a verdict.
/// @param bond What the client has posted: twice the bond if it appealed.
/// @param slashAmount The most that an upheld dispute will cut.
/// @param answerURI The operator's latest reply, if it gave one.
/// @param refund The escrow that went back to the client, in the session's asset.
/// @param slashed The ZAI that was cut.
/// @param reward The client's part of `slashed`.
/// @param slashWaiting The slash of an upheld dispute, while it waits for room under the cap.
struct Dispute {
    uint256 sessionId;
    address client;
    uint48 raisedAt;
    uint48 staleAt;
    address operator;
    DisputeStatus status;
    bool frozeEscrow;
    bool escalated;
    uint16 challengerRewardBps;
    uint32 escalationPeriod;
    address arbitrator;
    uint64 penaltyWeight;
    uint128 bond;
    uint128 juryFee;
    uint128 slashAmount;
    uint128 refund;
    uint128 slashed;
    uint128 reward;
    string evidenceURI;
    string answerURI;
    Party escalatedBy;
    bool appealed;
    uint128 slashWaiting;
}

/// @notice What arbitrators and the StakingManager need from the DisputeManager.
interface IDisputeManager {
    /// @notice Carries out a verdict. Only the dispute's arbitrator may call it, and only while the dispute is open.
    function resolve(uint256 disputeId, bool upheld) external;

    /// @notice Gives `juror` a part of the jury fee in proportion to `weight`, and puts its stake behind its vote.
    /// Same caller and state as `resolve`.
    function recordJuror(uint256 disputeId, address juror, uint256 weight, bool uphold) external;

    /// @notice Adds the escalation period to a timeout that has not yet passed, once. Same caller and state as `resolve`.
    /// @param appeal Whether `by` contests a verdict. A client then posts a second bond, on its allowance.
    function extendTimeout(uint256 disputeId, Party by, bool appeal) external;

    /// @notice The side for which `account` speaks. The node's hot key speaks for its operator.
    function partyOf(uint256 disputeId, address account) external view returns (Party);

    /// @notice The time from which anyone may close the dispute.
    function staleAtOf(uint256 disputeId) external view returns (uint256);

    /// @notice An unknown id gives `DisputeStatus.None`.
    function statusOf(uint256 disputeId) external view returns (DisputeStatus);

    /// @notice Whether a dispute raised against `operator` before `timestamp` is open, or its slash still waits.
    function hasOpenDisputeBefore(address operator, uint256 timestamp) external view returns (bool);

    /// @notice Whether `juror` can still be slashed for a vote on a dispute raised before `timestamp`.
    function hasVoteAtRiskBefore(address juror, uint256 timestamp) external view returns (bool);
}
