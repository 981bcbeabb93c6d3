// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

enum DisputeStatus {
    None,
    Open,
    Upheld,
    Rejected,
    TimedOut
}

/// @param bondAmount In the bond token. Returned to the client unless the dispute is rejected.
/// @param juryFee In the bond token, paid by the client on top of the bond. Returned if nobody votes.
/// @param slashAmount The least ZAI that an upheld dispute cuts.
/// @param slashBps The part of the node's stake that it cuts, if that is more.
/// @param challengerRewardBps The client's part of the slash when there is escrow to refund as well.
/// @param disputeWindow Seconds after a session closes in which it can still be disputed.
/// @param disputeTimeout Seconds after which anyone may close a dispute that has no verdict.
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
/// @param slashAmount The most that an upheld dispute will cut.
/// @param answerURI The operator's reply, if it gave one.
/// @param refund The escrow that went back to the client, in the session's asset.
/// @param slashed The ZAI that was cut.
/// @param reward The client's part of `slashed`.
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
}

/// @notice What arbitrators and the StakingManager need from the DisputeManager.
interface IDisputeManager {
    /// @notice Carries out a verdict. Only the dispute's arbitrator may call it, and only while the dispute is open.
    function resolve(uint256 disputeId, bool upheld) external;

    /// @notice Gives `juror` a part of the jury fee in proportion to `weight`. Same caller and state as `resolve`.
    function recordJuror(uint256 disputeId, address juror, uint256 weight) external;

    /// @notice Adds the escalation period to a timeout that has not yet passed, once. Same caller and state as `resolve`.
    function extendTimeout(uint256 disputeId) external;

    /// @notice An unknown id gives `DisputeStatus.None`.
    function statusOf(uint256 disputeId) external view returns (DisputeStatus);

    /// @notice Whether a dispute raised against `operator` before `timestamp` is still open.
    function hasOpenDisputeBefore(address operator, uint256 timestamp) external view returns (bool);
}
