// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Rating, Session} from "./IPaymentManager.sol";

/// @notice What the other contracts need of the reputation registry.
interface IReputationRegistry {
    /// @notice The one caller of `recordSettlement`, and the source of the sessions that may be rated.
    function paymentManager() external view returns (address);

    /// @notice Adds settled sessions to an operator's record.
    /// @dev Any sender but the payment manager is ignored, since an escrow that was replaced must still pay out.
    function recordSettlement(address operator, uint256 sessions) external;

    /// @notice Counts a rating that came with a settlement. No rating can make it revert, and so hold up a payment.
    /// @return counted False if the rating is void or the sender is not the payment manager, which remembers a true.
    function recordRating(Rating calldata rating, Session calldata session, bytes32 domainSeparator)
        external
        returns (bool counted);

    /// @notice Counts as a rating of zero. Dispute manager only.
    /// @param weight 1e6 is about a dollar of protocol fees, and one session weighs 10e6 at most.
    function penalize(address operator, uint256 weight) external;
}
