// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// @notice Exponential decay with a half-life of 30 days, in steps of a day.
library Fading {
    uint256 internal constant ONE = 1e18;
    /// @dev 2^(-1/30), rounded up.
    uint256 private constant PER_DAY = 977_159_968_434_245_955;

    /// @return left The part of `ONE` that is left after that many days.
    // slither-disable-next-line divide-before-multiply (each product of two fixed-point numbers must be scaled back)
    function leftAfter(uint256 elapsedDays) internal pure returns (uint256 left) {
        left = ONE;
        // No factor is above `ONE`.
        unchecked {
            for (uint256 square = PER_DAY; elapsedDays != 0; elapsedDays >>= 1) {
                if (elapsedDays & 1 != 0) left = left * square / ONE;
                square = square * square / ONE;
            }
        }
    }
}
