// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {ShareMath} from "../libraries/ShareMath.sol";
import {OpenDisputes} from "./OpenDisputes.sol";

/// @notice Who voted how on each dispute, until each juror has been paid or slashed for it.
library JuryBook {
    using OpenDisputes for OpenDisputes.List;
    using SafeCast for uint256;

    struct Vote {
        uint128 weight;
        bool uphold;
    }

    /// @dev Both totals fall as jurors are discharged, so the last takes what rounding left. `fee` is zero until the close.
    struct Panel {
        uint128 fee;
        uint128 weight;
        mapping(address juror => Vote) votes;
    }

    struct Book {
        mapping(uint256 disputeId => Panel) panels;
        mapping(address juror => OpenDisputes.List) cases;
    }

    error AlreadySeated(uint256 disputeId, address juror);

    function seat(Book storage book, uint256 disputeId, address juror, uint256 weight, bool uphold) internal {
        Panel storage panel = book.panels[disputeId];
        require(panel.votes[juror].weight == 0, AlreadySeated(disputeId, juror));
        panel.weight += weight.toUint128();
        panel.votes[juror] = Vote({weight: weight.toUint128(), uphold: uphold});
        book.cases[juror].append(disputeId.toUint128());
    }

    /// @return awarded False if nobody voted.
    function award(Book storage book, uint256 disputeId, uint128 fee) internal returns (bool awarded) {
        Panel storage panel = book.panels[disputeId];
        awarded = panel.weight != 0;
        if (awarded) panel.fee = fee;
    }

    /// @dev The juror must be seated.
    /// @return fee Its part of the jury fee.
    function discharge(Book storage book, uint256 disputeId, address juror) internal returns (uint256 fee) {
        Panel storage panel = book.panels[disputeId];
        fee = feeOf(book, disputeId, juror);
        panel.fee -= fee.toUint128();
        panel.weight -= panel.votes[juror].weight;
        delete panel.votes[juror];
        book.cases[juror].remove(disputeId.toUint128());
    }

    /// @return Its weight is zero if the juror did not vote, or has been discharged.
    function voteOf(Book storage book, uint256 disputeId, address juror) internal view returns (Vote memory) {
        return book.panels[disputeId].votes[juror];
    }

    function feeOf(Book storage book, uint256 disputeId, address juror) internal view returns (uint256) {
        Panel storage panel = book.panels[disputeId];
        return ShareMath.portionDown(panel.fee, panel.votes[juror].weight, panel.weight);
    }
}
