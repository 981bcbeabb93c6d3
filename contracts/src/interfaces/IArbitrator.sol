// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// @param minJurorStake The own stake that a juror needs.
/// @param minQuorum The least stake that must vote.
/// @param quorumBps The part of all own stake, the parties' aside, that must vote if that is more.
struct JuryParams {
    uint96 minJurorStake;
    uint96 minQuorum;
    uint16 quorumBps;
}

/// @notice What the DisputeManager needs from whoever judges. A verdict goes back through `IDisputeManager.resolve`.
interface IArbitrator {
    /// @notice Starts the case of a dispute raised in this transaction. Dispute manager only.
    /// @param timeout Seconds from now after which the dispute can be closed without a verdict.
    function openCase(uint256 disputeId, address client, address operator, uint32 timeout) external;

    /// @notice Whether a verdict is ready for anyone to carry out.
    function hasVerdict(uint256 disputeId) external view returns (bool);
}
