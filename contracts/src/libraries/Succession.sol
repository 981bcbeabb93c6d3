// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";

/// @notice An office that can slash. It changes hands only after every staker has had time to leave.
/// @dev The wait is kept here and not in the timelock, so neither a shorter delay nor a new owner avoids it.
library Succession {
    /// @dev `next` replaces `current` from `nextAt` on.
    struct Office {
        address current;
        address next;
        uint48 nextAt;
    }

    /// @dev The slowest exit takes 81 days, with every period at its upper bound: 30 to unbond, 37 for a dispute
    /// with an appeal, and 14 for a slash that waits.
    uint48 internal constant NOTICE = 90 days;

    /// @notice Fills a vacant office at once. Otherwise replaces any earlier successor and starts the notice again.
    function appoint(Office storage office, address next) internal returns (uint48 effectiveAt) {
        address current = holder(office);
        effectiveAt = Time.timestamp() + (current == address(0) ? 0 : NOTICE);
        office.current = current;
        office.next = next;
        office.nextAt = effectiveAt;
    }

    function holder(Office storage office) internal view returns (address) {
        return Time.timestamp() >= office.nextAt ? office.next : office.current;
    }
}
