// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {Dispute, DisputeStatus} from "../../src/interfaces/IDisputeManager.sol";
import {ShareMath} from "../../src/libraries/ShareMath.sol";
import {StakingUnbonding, Unbonding} from "../../src/staking/StakingUnbonding.sol";
import {Outcome, World} from "./World.sol";

/// @notice What operators and delegators do with stake. An action that is not possible does nothing.
abstract contract StakeActions is World {
    uint256 private constant MIN_SELF_STAKE = 100e18;

    function addStake(uint256 who, uint256 amount) public {
        (address node, address holder) = _pick(who);
        if (holder == node) {
            amount = bound(amount, MIN_SELF_STAKE, 50_000e18);
            stakeAs(node, amount);
            note(Outcome.Staked);
        } else {
            (, uint256 shares) = staking.sharesOf(node, holder);
            uint256 pool = staking.totalStakeOf(node) - staking.selfStakeOf(node);
            if (!staking.isOperator(node) || !ShareMath.takesDeposits(pool, shares)) return;
            amount = bound(amount, 1, 50_000e18);
            delegateAs(holder, node, amount);
            note(Outcome.Delegated);
        }
        nodeStake[node] += amount;
        leastStake[node][holder] += holder == node ? amount : amount - 1;
    }

    function unbondStake(uint256 who, uint256 amount) public {
        (address node, address holder) = _pick(who);
        uint256 staked = staking.stakeOf(node, holder);
        if (staked == 0) return;
        amount = bound(amount, 1, staked);
        if (holder == node && staked - amount < MIN_SELF_STAKE) amount = staked;

        vm.prank(holder);
        staking.unbond(node, amount);
        if (holder != node && leastStake[node][holder] != 0) --leastStake[node][holder];
        note(Outcome.Unbonded);
    }

    /// @notice A holder waits until an exit has matured and tries to take it.
    function withdrawStake(uint256 who, uint256 which) external {
        (, address holder) = _pick(who);
        Unbonding[] memory exits = staking.unbondingsOf(holder);
        if (exits.length == 0) return;
        Unbonding memory exit = exits[which % exits.length];
        waitUntil(exit.maturesAt);

        if (_isHeld(exit)) {
            expectError(StakingUnbonding.HeldByDispute.selector, abi.encode(exit.id, exit.operator));
            withdrawAs(holder, exit.id);
            note(Outcome.WithdrawalHeld);
        } else {
            takeExit(exit);
        }
    }

    function claimRewards(uint256 who) public {
        (address node, address holder) = _pick(who);
        for (uint256 i = 0; i < assets.length; ++i) {
            uint256 pending = staking.pendingRewards(node, holder, assets[i]);
            if (pending == 0 || !canMove(assets[i], address(staking))) continue;
            vm.prank(holder);
            vm.assertEq(staking.claimRewards(node, assets[i], stranger), pending, "a claim pays what was pending");
            note(Outcome.RewardsClaimed);
        }
    }

    function setCommission(uint256 who, uint256 bps) external {
        vm.prank(operators[who % 2]);
        // forge-lint: disable-next-line(unsafe-typecast)
        staking.setCommission(uint16(bps % 2001));
    }

    function takeExit(Unbonding memory exit) internal {
        uint256 held = zai.balanceOf(exit.holder);
        withdrawAs(exit.holder, exit.id);
        uint256 amount = zai.balanceOf(exit.holder) - held;
        nodeStake[exit.operator] -= amount;
        uint256 least = leastStake[exit.operator][exit.holder];
        leastStake[exit.operator][exit.holder] = least > amount ? least - amount : 0;
        note(Outcome.Withdrawn);
    }

    /// @notice The holder's bonded and unbonding stake on the node, and the number of parts that it is in.
    function positionOf(address node, address holder) internal view returns (uint256 amount, uint256 parts) {
        (amount, parts) = (staking.stakeOf(node, holder), 1);
        Unbonding[] memory exits = staking.unbondingsOf(holder);
        for (uint256 i = 0; i < exits.length; ++i) {
            if (exits[i].operator == node) (amount, parts) = (amount + exits[i].amount, parts + 1);
        }
    }

    /// @dev Worked out from every dispute, not from the list that the contracts use.
    function _isHeld(Unbonding memory exit) private view returns (bool) {
        for (uint256 id = 1; id <= disputes.disputeCount(); ++id) {
            Dispute memory dispute = disputes.getDispute(id);
            bool earlier = dispute.operator == exit.operator && dispute.raisedAt < exit.maturesAt;
            if (earlier && (dispute.status == DisputeStatus.Open || dispute.slashWaiting != 0)) return true;
        }
        return false;
    }

    function _pick(uint256 seed) private view returns (address node, address holder) {
        node = operators[seed % 2];
        holder = holdersOf(node)[seed / 2 % 3];
    }
}
