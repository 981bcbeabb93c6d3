// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {Checkpoints} from "@openzeppelin/contracts/utils/structs/Checkpoints.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";

/// @notice Keeps the slashes of one node to a quarter of its stake in any 14 days, whoever orders them.
/// @dev It adds up fractions and not amounts, so stake that arrives between two slashes does not make room for more.
library SlashCap {
    using Checkpoints for Checkpoints.Trace208;

    /// @dev The running total of the fractions that were cut.
    struct History {
        Checkpoints.Trace208 total;
    }

    /// @dev Longer than the 10 days that a vote of governance takes.
    uint48 internal constant PERIOD = 14 days;
    uint256 private constant WHOLE = 1e18;
    uint256 private constant CAP = WHOLE / 4;

    /// @notice Records a slash of `wanted` out of `stake`, or of as much as the cap leaves.
    function take(History storage history, uint256 wanted, uint256 stake) internal returns (uint256 cut) {
        cut = Math.min(wanted, room(history, stake));
        if (cut == 0) return 0;
        uint256 total = history.total.latest() + Math.ceilDiv(cut * WHOLE, stake);
        // slither-disable-next-line unused-return (a push returns the old and new value, both known here)
        history.total.push(Time.timestamp(), SafeCast.toUint208(total));
    }

    /// @notice How much of `stake` may be cut now.
    function room(History storage history, uint256 stake) internal view returns (uint256) {
        uint256 used = history.total.latest() - history.total.upperLookupRecent(Time.timestamp() - PERIOD);
        return stake * (CAP - used) / WHOLE;
    }

    /// @notice When the whole cap is free again. Zero if the node was never slashed.
    function resetsAt(History storage history) internal view returns (uint256) {
        // slither-disable-next-line unused-return (only the time is needed)
        (bool slashed, uint48 last,) = history.total.latestCheckpoint();
        return slashed ? last + PERIOD : 0;
    }
}
