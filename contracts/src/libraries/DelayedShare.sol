// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";

/// @notice A service's share for stakers. A rise applies at once, and a cut only when stakers have had time to leave.
/// @dev The default share lives in the escrow and can change, so a cut is not detected: until `holdUntil`, the highest
/// of the earlier values simply stays in force.
/// @param holdUntil Zero while the service has never chosen a share.
/// @param holdsDefault Whether the default is among those earlier values.
struct DelayedShare {
    uint16 bps;
    uint16 heldBps;
    bool holdsDefault;
    uint40 holdUntil;
}

using {setShare, shareNow} for DelayedShare global;

function setShare(DelayedShare storage share, uint16 bps, uint40 holdUntil) {
    if (share.holdUntil == 0) {
        share.holdsDefault = true;
    } else if (block.timestamp >= share.holdUntil) {
        (share.heldBps, share.holdsDefault) = (share.bps, false);
    } else if (share.bps > share.heldBps) {
        share.heldBps = share.bps;
    }
    (share.bps, share.holdUntil) = (bps, holdUntil);
}

function shareNow(DelayedShare storage share, uint16 defaultBps) view returns (uint16) {
    if (share.holdUntil == 0) return defaultBps;
    if (block.timestamp >= share.holdUntil) return share.bps;
    return uint16(Math.max(Math.max(share.bps, share.heldBps), share.holdsDefault ? defaultBps : 0));
}
