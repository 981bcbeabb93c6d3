// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {ShareMath} from "../../src/libraries/ShareMath.sol";

/// @notice Proved by halmos for every input. A failed assertion, overflow or division by zero is a counterexample.
/// @dev Prices are compared by cross-multiplying, which rounds nothing.
contract ShareMathProofs {
    function check_aDepositNeverDilutesThePool(uint96 amount, uint96 assets, uint128 shares) external pure {
        if (assets == 0 || shares == 0) return;
        uint256 minted = ShareMath.toSharesDown(amount, assets, shares);
        assert(minted * assets <= uint256(amount) * shares);
    }

    function check_anExitNeverDilutesThePool(uint96 amount, uint96 assets, uint128 shares) external pure {
        if (assets == 0) return;
        uint256 burnt = ShareMath.toSharesUp(amount, assets, shares);
        assert(burnt * assets >= uint256(amount) * shares);
    }

    function check_aHolderCannotTakeMoreThanItsSharesAreWorth(uint128 held, uint96 assets, uint128 shares)
        external
        pure
    {
        assert(ShareMath.portionDown(assets, held, shares) * shares <= uint256(assets) * held);
    }

    function check_aPortionNeverExceedsTheWhole(uint96 amount, uint128 part, uint128 whole) external pure {
        if (part > whole) return;
        assert(ShareMath.portionDown(amount, part, whole) <= amount);
    }
}
