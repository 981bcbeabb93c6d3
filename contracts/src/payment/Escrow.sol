// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Status} from "../interfaces/IPaymentManager.sol";

/// @notice What is stored for each session: three slots, of which a redemption writes only the first.
/// @dev `Session` documents the fields.
struct Escrow {
    uint96 spent;
    uint40 openedAt;
    uint40 deadline;
    uint40 closedAt;
    Status status;
    bool closeRequested;
    bool bound;
    bool rated;
    address client;
    uint96 deposited;
    address signer;
    uint96 tariffId;
}

/// @notice The listing and the settings under which a session opened. It never changes.
/// @dev Sessions that open under the same ones share it, so only the first pays to store it.
struct Tariff {
    address operator;
    uint40 serviceId;
    uint16 protocolFeeBps;
    uint16 delegatorShareBps;
    uint24 timeout;
    address asset;
    uint96 price;
}

/// @param held The operator's open sessions.
/// @param used Keeps the word from returning to zero, since writing to a zero word costs 17,100 gas more.
struct Slots {
    uint128 held;
    bool used;
}
