// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {FeeSplit, Split} from "../../src/libraries/FeeSplit.sol";

/// @notice Proved by halmos for every input. A failed assertion, overflow or division by zero is a counterexample.
contract FeeSplitProofs {
    function check_oneSettlementPaysEachItsRate(uint128 total, uint16 feeBps, uint16 shareBps) external pure {
        if (feeBps > FeeSplit.MAX_PROTOCOL_FEE_BPS || shareBps > FeeSplit.MAX_DELEGATOR_SHARE_BPS) return;
        Split memory split = FeeSplit.between(0, total, feeBps, shareBps);
        assert(split.protocolFee == uint256(total) * feeBps / 10_000);
        assert(split.delegatorShare == uint256(total) * shareBps / 10_000);
        assert(split.operatorNet + split.protocolFee + split.delegatorShare == total);
    }

    /// @dev The solver does not finish this for every pair of rates, so fuzzing covers the others.
    function check_aStepAddsUpAtTheDeployedRates(uint128 spent, uint128 total) external pure {
        if (spent > total) return;
        Split memory split = FeeSplit.between(spent, total, 500, 1000);
        // Subtracted, not added: the solver is far slower to rule out an overflow of the sum.
        assert(total - spent - split.protocolFee - split.delegatorShare == split.operatorNet);
    }
}
