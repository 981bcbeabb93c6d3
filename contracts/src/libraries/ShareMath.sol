// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// @notice Converts between stake and shares of a pool. Every rounding favours those who stay in the pool.
/// @dev A pool starts at one share per unit and only ever loses value, so `totalAssets <= totalShares`, and nobody can
/// inflate the price of a share. Assets fit 96 bits and shares 128, so no product overflows.
library ShareMath {
    /// @dev A pool whose shares have lost more than this factor takes no deposits. That keeps shares within 128 bits.
    uint256 internal constant MAX_DILUTION = 1e9;

    function takesDeposits(uint256 totalAssets, uint256 totalShares) internal pure returns (bool) {
        return totalShares <= totalAssets * MAX_DILUTION;
    }

    /// @notice The shares that a deposit buys.
    function toSharesDown(uint256 assets, uint256 totalAssets, uint256 totalShares) internal pure returns (uint256) {
        return totalShares == 0 ? assets : assets * totalShares / totalAssets;
    }

    /// @notice The shares that an exit costs. The pool must hold assets.
    function toSharesUp(uint256 assets, uint256 totalAssets, uint256 totalShares) internal pure returns (uint256) {
        uint256 product = assets * totalShares;
        return product / totalAssets + (product % totalAssets == 0 ? 0 : 1);
    }

    /// @notice What `part` out of `whole` is entitled to of `amount`: the worth of shares, or a holder's part of a slash.
    function portionDown(uint256 amount, uint256 part, uint256 whole) internal pure returns (uint256) {
        return whole == 0 ? 0 : amount * part / whole;
    }
}
