// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {Address} from "@openzeppelin/contracts/utils/Address.sol";
import {ETH, Status} from "../interfaces/IPaymentManager.sol";
import {BoundedTransfer} from "../libraries/BoundedTransfer.sol";
import {PaymentEvents} from "../libraries/PaymentEvents.sol";
import {Escrow} from "./Escrow.sol";
import {PaymentBase} from "./PaymentBase.sol";

/// @notice Money out. What a payee cannot take now is kept for it, so that it blocks nobody else.
abstract contract Payouts is PaymentBase {
    using SafeERC20 for IERC20;

    /// @notice What `account` can withdraw, because a transfer to it failed.
    mapping(address account => mapping(address asset => uint256)) public owed;
    /// @notice Rewards for the operator's stakers that the token would not move to the staking manager.
    mapping(address operator => mapping(address asset => uint256)) public owedToStakers;

    /// @notice Sends all that the sender is owed in `asset` to `to`, with no limit on gas.
    function withdraw(address asset, address to) external nonReentrant {
        require(to != address(0) && to != address(this), InvalidAddress(to));
        uint256 amount = owed[msg.sender][asset];
        require(amount != 0, NothingOwed());

        owed[msg.sender][asset] = 0;
        emit PaymentEvents.Withdrawn(msg.sender, asset, to, amount);
        if (asset == ETH) Address.sendValue(payable(to), amount);
        else IERC20(asset).safeTransfer(to, amount);
    }

    /// @notice Sends a deferred reward on to the operator's stakers, with no limit on gas. Anyone may call it.
    function releaseReward(address operator, address asset) external nonReentrant {
        uint256 amount = owedToStakers[operator][asset];
        require(amount != 0, NothingOwed());

        owedToStakers[operator][asset] = 0;
        emit PaymentEvents.RewardReleased(operator, asset, amount);
        if (staking.acceptsReward(address(this), asset)) {
            IERC20(asset).safeTransfer(address(staking), amount);
            staking.notifyReward(operator, asset, amount);
        } else {
            _pay(treasury, asset, amount);
        }
    }

    /// @dev Ends the session. The caller must pay the refund that this returns.
    function _close(Escrow storage session, Status status) internal returns (uint256 refund) {
        // A frozen session has given up its slot already.
        if (session.status == Status.Open) _freeSlot(session);
        session.status = status;
        session.closedAt = _now();
        return session.deposited - session.spent;
    }

    function _pay(address to, address asset, uint256 amount) internal {
        // slither-disable-next-line incorrect-equality
        if (amount == 0 || BoundedTransfer.trySend(asset, to, amount)) return;
        owed[to][asset] += amount;
        emit PaymentEvents.PaymentDeferred(to, asset, amount);
    }

    function _payStakers(address operator, address asset, uint256 amount) internal {
        if (amount == 0) return;
        if (!staking.acceptsReward(address(this), asset)) {
            _pay(treasury, asset, amount);
        } else if (asset == ETH) {
            staking.notifyReward{value: amount}(operator, asset, amount);
        } else if (BoundedTransfer.trySend(asset, address(staking), amount)) {
            staking.notifyReward(operator, asset, amount);
        } else {
            owedToStakers[operator][asset] += amount;
            emit PaymentEvents.RewardDeferred(operator, asset, amount);
        }
    }
}
