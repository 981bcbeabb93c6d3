// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// @notice What the escrow needs of the endpoint registry.
interface IEndpointRegistry {
    /// @notice The key that acts for the operator's node: the operator itself unless it has named another.
    function nodeSignerOf(address operator) external view returns (address);
}
