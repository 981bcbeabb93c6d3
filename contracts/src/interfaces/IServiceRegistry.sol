// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// @notice A listing as it stands now, for one asset.
/// @param price Zero if the service does not accept the asset.
struct Quote {
    address operator;
    bool active;
    uint16 delegatorShareBps;
    uint128 price;
}

/// @notice What the escrow needs of the service registry.
interface IServiceRegistry {
    /// @notice An unknown id gives an inactive quote.
    /// @param defaultShareBps The stakers' share of a service that has not chosen its own.
    function quote(uint256 serviceId, address asset, uint16 defaultShareBps) external view returns (Quote memory);
}
