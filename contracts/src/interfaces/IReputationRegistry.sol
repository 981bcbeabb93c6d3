// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// @notice What the other contracts need of the reputation registry.
interface IReputationRegistry {
    /// @notice The one caller of `recordSettlement`, and the source of the sessions that may be rated.
    function paymentManager() external view returns (address);

    /// @notice Adds settled sessions to an operator's record. Payment manager only.
    function recordSettlement(address operator, uint256 sessions) external;

    /// @notice Counts as a rating of zero. Dispute manager only.
    /// @param weight 1e6 is about a dollar of protocol fees, and one client's ratings weigh 10e6 at most.
    function penalize(address operator, uint256 weight) external;
}
