// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

struct Split {
    uint256 operatorNet;
    uint256 protocolFee;
    uint256 delegatorShare;
}

/// @notice Divides a session's takings. Fee and share round down on the running total, and the operator gets the rest.
library FeeSplit {
    uint256 internal constant BPS = 10_000;
    /// @dev The two bounds add up to `BPS`, so no pair of settings can ask for more than was paid.
    uint16 internal constant MAX_PROTOCOL_FEE_BPS = 2_000;
    uint16 internal constant MAX_DELEGATOR_SHARE_BPS = 8_000;

    function partDown(uint256 total, uint256 bps) internal pure returns (uint256) {
        return total * bps / BPS;
    }

    /// @notice The payouts that take the running total from `spent` to `total`. They add up to the difference.
    /// @dev Fee and share can both round up a unit on the same tiny step, which the step cannot pay. The share yields.
    function between(uint128 spent, uint128 total, uint16 feeBps, uint16 shareBps)
        internal
        pure
        returns (Split memory split)
    {
        split.protocolFee = partDown(total, feeBps) - partDown(spent, feeBps);
        uint256 rest = total - spent - split.protocolFee;
        uint256 share = partDown(total, shareBps) - partDown(spent, shareBps);
        split.delegatorShare = share < rest ? share : rest;
        split.operatorNet = rest - split.delegatorShare;
    }
}
