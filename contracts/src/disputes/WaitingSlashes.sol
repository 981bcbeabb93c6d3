// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {ShareMath} from "../libraries/ShareMath.sol";

/// @notice Slashes that did not fit under the cap. All that wait against one node form a round, which is cut once and
/// shared in proportion. So disputes that come first, sham ones included, cannot leave a later one with nothing.
library WaitingSlashes {
    using SafeCast for uint256;

    /// @dev The three amounts fall as disputes take their parts, so the last takes what rounding left.
    /// @param raisedAt When the earliest of its disputes was raised.
    struct Round {
        uint128 due;
        uint48 raisedAt;
        uint128 slashed;
        uint128 ownPart;
    }

    /// @dev A round has the id of the dispute that started it.
    /// @param uncut Zero if nothing waits against the operator.
    struct Rounds {
        mapping(uint256 roundId => Round) byId;
        mapping(uint256 disputeId => uint256 roundId) idOf;
        mapping(address operator => uint256 roundId) uncut;
    }

    function join(Rounds storage rounds, address operator, uint256 disputeId, uint128 due, uint48 raisedAt) internal {
        if (!hasUncut(rounds, operator)) rounds.uncut[operator] = disputeId;
        rounds.idOf[disputeId] = rounds.uncut[operator];
        Round storage round = uncutRound(rounds, operator);
        if (round.due == 0 || raisedAt < round.raisedAt) round.raisedAt = raisedAt;
        round.due += due;
    }

    /// @notice Takes one dispute's `due` out of the operator's uncut round.
    function drop(Rounds storage rounds, address operator, uint128 due) internal {
        Round storage round = uncutRound(rounds, operator);
        round.due -= due;
        if (round.due == 0) delete rounds.uncut[operator];
    }

    /// @notice Closes the operator's uncut round with what was cut for it.
    function recordCut(Rounds storage rounds, address operator, uint256 slashed, uint256 ownPart) internal {
        Round storage round = uncutRound(rounds, operator);
        round.slashed = slashed.toUint128();
        round.ownPart = ownPart.toUint128();
        delete rounds.uncut[operator];
    }

    /// @notice Gives one dispute its part of a round that has been cut.
    function takePart(Rounds storage rounds, uint256 disputeId, uint128 due)
        internal
        returns (uint256 slashed, uint256 ownPart)
    {
        Round storage round = rounds.byId[rounds.idOf[disputeId]];
        slashed = ShareMath.portionDown(round.slashed, due, round.due);
        ownPart = ShareMath.portionDown(round.ownPart, due, round.due);
        round.slashed -= slashed.toUint128();
        round.ownPart -= ownPart.toUint128();
        round.due -= due;
    }

    function uncutRound(Rounds storage rounds, address operator) internal view returns (Round storage) {
        return rounds.byId[rounds.uncut[operator]];
    }

    function hasUncut(Rounds storage rounds, address operator) internal view returns (bool) {
        return rounds.uncut[operator] != 0;
    }

    /// @dev The dispute must have joined a round.
    function isCut(Rounds storage rounds, address operator, uint256 disputeId) internal view returns (bool) {
        return rounds.idOf[disputeId] != rounds.uncut[operator];
    }
}
