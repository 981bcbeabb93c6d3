// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {StakingManager} from "../../src/StakingManager.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

contract SlashTest is TrustFixture {
    function test_onlyTheDisputeManagerSlashes() external {
        vm.prank(timelock);
        expectError(StakingManager.NotDisputeManager.selector, abi.encode(timelock));
        staking.slash(operator, 1, timelock);
        expectError(StakingManager.NotDisputeManager.selector, abi.encode(this));
        staking.slashOwn(operator, 1, timelock);
    }

    function test_cutsBondedAndUnbondingStakeAlikeAndLeavesSharesAlone() external {
        delegateAs(alice, operator, 6_000e18);
        delegateAs(bob, operator, 2_000e18);
        uint256 own = unbondAs(operator, 2_000e18);
        uint256 delegated = unbondAs(bob, 1_000e18);

        (uint256 slashed, uint256 ownPart) = slash(2_000e18);
        vm.assertEq(slashed, 2_000e18);
        vm.assertEq(ownPart, 1_200e18);
        vm.assertEq(staking.selfStakeOf(operator), 9_000e18);
        vm.assertEq(staking.stakeOf(operator, alice), 5_400e18);
        (uint256 shares, uint256 totalShares) = staking.sharesOf(operator, alice);
        vm.assertEq(abi.encode(shares, totalShares), abi.encode(6_000e18, 7_000e18));

        skip(7 days);
        vm.assertEq(withdrawAs(operator, own), 1_800e18);
        vm.assertEq(withdrawAs(bob, delegated), 900e18);
    }

    function test_anExitBearsOnlyTheSlashesAfterIt() external {
        delegateAs(alice, operator, 4_000e18);
        uint256 early = unbondAs(alice, 2_000e18);
        slash(1_600e18);
        uint256 late = unbondAs(alice, 1_000e18);
        slash(1_440e18);

        vm.assertEq(staking.getUnbonding(early).amount, 1_620e18);
        vm.assertEq(staking.getUnbonding(late).amount, 900e18);
    }

    function test_aQuarterIsTheMostInAnyFourteenDays() external {
        slash(1_200e18);
        skip(14 days - 1);
        (uint256 slashed,) = slash(type(uint256).max);
        vm.assertEq(slashed, 10_800e18 * 15 / 100);
        (slashed,) = slash(1);
        vm.assertEq(slashed, 0);

        skip(1);
        vm.assertEq(staking.slashRoomOf(operator), staking.selfStakeOf(operator) / 10);
        vm.warp(staking.slashCapResetsAt(operator));
        vm.assertEq(staking.slashRoomOf(operator), staking.selfStakeOf(operator) / 4);
    }

    function test_newStakeMakesNoRoomUnderTheCap() external {
        slash(3_000e18);
        delegateAs(alice, operator, 50_000e18);
        vm.assertEq(staking.slashRoomOf(operator), 0);
        vm.prank(address(disputes));
        vm.assertEq(staking.slashOwn(operator, 1e18, treasury), 0);
    }

    function test_delegatorsLoseAtMostNineTimesWhatTheOperatorDoes() external {
        delegateAs(alice, operator, 1_000_000e18);
        uint256 exit = unbondAs(alice, 500_000e18);
        (uint256 slashed, uint256 ownPart) = slash(12_000e18);
        vm.assertEq(abi.encode(slashed, ownPart), abi.encode(12_000e18, 1_200e18));
        vm.assertEq(staking.stakeOf(operator, alice), 494_600e18);
        vm.assertEq(staking.getUnbonding(exit).amount, 494_600e18);
    }

    function test_aPoolSlashedToDustTakesNoDepositsUntilItIsEmptied() external {
        delegateAs(alice, operator, 12_000e18);
        for (uint256 i = 0; i < 73; ++i) {
            slash(type(uint256).max);
            skip(14 days);
        }
        stakeAs(operator, 100e18);
        expectError(StakingManager.PoolTooDiluted.selector, abi.encode(operator));
        staking.delegate(operator, 1e18);

        unbondAs(alice, staking.stakeOf(operator, alice));
        delegateAs(bob, operator, 1e18);
        vm.assertEq(staking.stakeOf(operator, bob), 1e18);
    }

    function testFuzz_everyoneLosesTheSameFraction(uint256 delegated, uint256 leaving, uint256 amount) external {
        delegated = bound(delegated, 2, 108_000e18);
        leaving = bound(leaving, 1, delegated - 1);
        uint256 total = 12_000e18 + delegated;
        amount = bound(amount, 1, total / 4);
        delegateAs(alice, operator, delegated);
        uint256 exit = unbondAs(alice, leaving);

        (uint256 slashed, uint256 ownPart) = slash(amount);
        vm.assertLe(slashed, amount);
        vm.assertApproxEqAbs(slashed, amount, 3);
        vm.assertEq(ownPart, 12_000e18 * amount / total);
        uint256 kept = staking.stakeOf(operator, alice) + staking.getUnbonding(exit).amount;
        vm.assertApproxEqAbs(kept, delegated * (total - amount) / total, 3);
        vm.assertEq(zai.balanceOf(address(staking)), total - slashed + 20_000e18);
    }

    function testFuzz_joiningAndLeavingASlashedPoolCostsItsHoldersNothing(uint256 cut, uint256 joins, uint256 leaves)
        external
    {
        delegateAs(alice, operator, 3_000e18 + 1);
        slash(bound(cut, 1, 3_750e18));
        uint256 held = staking.stakeOf(operator, alice);

        joins = bound(joins, 2, 50_000_000e18);
        delegateAs(bob, operator, joins);
        uint256 worth = staking.stakeOf(operator, bob);
        vm.assertTrue(worth == joins || worth == joins - 1);
        leaves = bound(leaves, 1, worth);
        unbondAs(bob, leaves);

        vm.assertLe(staking.stakeOf(operator, bob) + leaves, joins);
        vm.assertGe(staking.stakeOf(operator, alice), held);
    }
}
