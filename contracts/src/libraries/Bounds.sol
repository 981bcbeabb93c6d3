// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// @notice The hard limits that every governance setter is held to.
library Bounds {
    error OutOfBounds(string parameter, uint256 value, uint256 min, uint256 max);
    error ZeroAddress(string parameter);

    function check(string memory parameter, uint256 value, uint256 min, uint256 max) internal pure {
        require(value >= min && value <= max, OutOfBounds(parameter, value, min, max));
    }

    function checkAddress(string memory parameter, address value) internal pure {
        require(value != address(0), ZeroAddress(parameter));
    }
}
