// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {vm} from "../../script/Vm.sol";
import {Bounds} from "../../src/libraries/Bounds.sol";
import {StakingConfig, StakingParams} from "../../src/staking/StakingConfig.sol";
import {StakingUnbonding, Unbonding} from "../../src/staking/StakingUnbonding.sol";
import {StakingManager} from "../../src/StakingManager.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

contract StakeTest is TrustFixture {
    function test_aNodeListsOnItsOwnStakeAndGoesLiveWithDelegations() external {
        stakeAs(stranger, 100e18);
        vm.assertTrue(staking.isOperator(stranger));
        stakeAs(stranger, 900e18);
        delegateAs(alice, stranger, 9_000e18 - 1);
        vm.assertFalse(staking.isActiveNode(stranger));
        vm.assertEq(staking.maxConcurrent(stranger), 0);

        delegateAs(alice, stranger, 1);
        vm.assertTrue(staking.isActiveNode(stranger));
        vm.assertEq(staking.maxConcurrent(stranger), 100);
        vm.assertEq(staking.stakeOf(stranger, alice), 9_000e18);
        vm.assertEq(abi.encode(staking.operatorsOf(alice)), abi.encode(32, 1, stranger));
    }

    function test_delegationsCountUpToNineTimesOwnStake() external {
        delegateAs(alice, operator, 1_000_000e18);
        vm.assertEq(staking.maxConcurrent(operator), 1_200);
        unbondAs(operator, 11_001e18);
        vm.assertEq(staking.backingOf(operator), 9_990e18);
        vm.assertFalse(staking.isActiveNode(operator));
    }

    function test_delegationsAloneKeepNoNodeAlive() external {
        delegateAs(alice, operator, 50_000e18);
        unbondAs(operator, 12_000e18);
        vm.assertEq(staking.maxConcurrent(operator), 0);
    }

    function test_refusesStakeThatMakesNoOperator() external {
        vm.startPrank(stranger);
        vm.expectRevert(StakingManager.ZeroAmount.selector);
        staking.stake(0);
        expectError(StakingManager.BelowMinSelfStake.selector, abi.encode(99e18, 100e18));
        staking.stake(99e18);
    }

    function test_refusesBadDelegations() external {
        vm.expectRevert(StakingManager.ZeroAmount.selector);
        staking.delegate(operator, 0);
        expectError(StakingManager.NotAnOperator.selector, abi.encode(stranger));
        staking.delegate(stranger, 1e18);
        vm.prank(operator);
        vm.expectRevert(StakingManager.SelfDelegation.selector);
        staking.delegate(operator, 1e18);
    }

    function test_refusesBadUnbonding() external {
        vm.expectRevert(StakingManager.ZeroAmount.selector);
        unbondAs(operator, 0);
        expectError(StakingManager.InsufficientStake.selector, abi.encode(1, 0));
        unbondAs(stranger, 1);
        expectError(StakingManager.BelowMinSelfStake.selector, abi.encode(1e18, 100e18));
        unbondAs(operator, 11_999e18);
    }

    function test_unbondingStakeAddsNoCapacityAndLeavesOnceAfterThePeriod() external {
        uint256 maturesAt = vm.getBlockTimestamp() + 7 days;
        uint256 id = unbondAs(operator, 2_000e18);
        vm.assertEq(staking.maxConcurrent(operator), 100);
        vm.assertEq(staking.slashableStakeOf(operator), 12_000e18);

        vm.warp(maturesAt - 1);
        expectError(StakingUnbonding.StillUnbonding.selector, abi.encode(id, maturesAt));
        withdrawAs(operator, id);
        vm.warp(maturesAt);
        expectError(StakingUnbonding.NotUnbondingHolder.selector, abi.encode(id, operator));
        withdrawAs(stranger, id);

        withdrawAs(operator, id);
        vm.assertEq(zai.balanceOf(operator), 2_000e18);
        vm.assertEq(staking.slashableStakeOf(operator), 10_000e18);
        expectError(StakingUnbonding.UnknownUnbonding.selector, abi.encode(id));
        withdrawAs(operator, id);
    }

    function test_aLaterExitDoesNotDelayAnEarlierOne() external {
        delegateAs(alice, operator, 300e18);
        uint256 first = unbondAs(alice, 100e18);
        skip(6 days);
        uint256 second = unbondAs(alice, 200e18);
        skip(1 days);

        vm.assertEq(withdrawAs(alice, first), 100e18);
        Unbonding[] memory left = staking.unbondingsOf(alice);
        vm.assertEq(left.length, 1);
        vm.assertEq(
            abi.encode(left[0]), abi.encode(second, operator, alice, 200e18, vm.getBlockTimestamp() + 6 days, 0)
        );
    }

    function test_ownStakeIsCheckpointed() external {
        uint48 start = uint48(vm.getBlockTimestamp());
        delegateAs(alice, operator, 12_000e18);
        skip(10);
        unbondAs(operator, 2_000e18);
        skip(10);
        slash(2_400e18);
        expectError(StakingManager.TimeNotPassed.selector, abi.encode(start + 20));
        staking.selfStakeAt(operator, start + 20);
        skip(1);

        vm.assertEq(staking.selfStakeAt(operator, start + 9), 12_000e18);
        vm.assertEq(staking.selfStakeAt(operator, start + 10), 10_000e18);
        vm.assertEq(staking.selfStakeAt(operator, start + 20), 9_000e18);
        vm.assertEq(staking.totalSelfStakeAt(start + 9), 32_000e18);
        vm.assertEq(staking.totalSelfStakeAt(start + 20), 29_000e18);
    }

    function test_aLongerUnbondingPeriodDoesNotReachStakeThatIsLeaving() external {
        uint256 id = unbondAs(operator, 1_000e18);
        StakingParams memory params = staking.params();
        params.unbondingPeriod = 30 days;
        vm.prank(timelock);
        staking.setParams(params);
        vm.assertEq(staking.unbondingPeriod(), 30 days);

        skip(7 days);
        vm.assertEq(withdrawAs(operator, id), 1_000e18);
    }

    function test_onlyGovernanceChangesSettings() external {
        bytes[4] memory calls = [
            abi.encodeCall(staking.setParams, (staking.params())),
            abi.encodeCall(staking.setRewarder, (stranger)),
            abi.encodeCall(staking.setDisputeManager, (stranger)),
            abi.encodeCall(staking.setRewardAsset, (stranger, true))
        ];
        for (uint256 i = 0; i < calls.length; ++i) {
            vm.prank(deployer);
            (bool allowed, bytes memory reply) = address(staking).call(calls[i]);
            vm.assertFalse(allowed);
            vm.assertEq(reply, abi.encodeWithSelector(Ownable.OwnableUnauthorizedAccount.selector, deployer));
        }
    }

    function test_settingsHaveBounds() external {
        vm.startPrank(timelock);
        expectOutOfBounds("minSelfStake", 0, 1e18, 10_000_000e18);
        staking.setParams(StakingParams(0, 10e18, 1e18, 7 days, 0));
        expectOutOfBounds("minNodeStake", 1e18, 2e18, 10_000_000e18);
        staking.setParams(StakingParams(2e18, 1e18, 1e18, 7 days, 0));
        expectOutOfBounds("tokensPerSession", 11e18, 1e15, 10e18);
        staking.setParams(StakingParams(1e18, 10e18, 11e18, 7 days, 0));
        expectOutOfBounds("unbondingPeriod", 31 days, 4 days, 30 days);
        staking.setParams(StakingParams(1e18, 10e18, 1e18, 31 days, 0));
        expectOutOfBounds("maxCommissionBps", 5001, 0, 5000);
        staking.setParams(StakingParams(1e18, 10e18, 1e18, 7 days, 5001));
        expectError(Bounds.ZeroAddress.selector, abi.encode("rewarder"));
        staking.setRewarder(address(0));
    }

    function test_rewardAssetsAreLimitedAndNeverTheStakeToken() external {
        vm.startPrank(timelock);
        vm.expectRevert(StakingConfig.StakeTokenAsReward.selector);
        staking.setRewardAsset(address(zai), true);
        for (uint160 i = 3; i < 16; ++i) {
            staking.setRewardAsset(address(i), true);
        }
        expectError(StakingConfig.TooManyRewardAssets.selector, abi.encode(16));
        staking.setRewardAsset(stranger, true);

        staking.setRewardAsset(usdt, false);
        vm.assertFalse(staking.isRewardAsset(usdt));
        staking.setRewardAsset(usdt, true);
        vm.assertEq(staking.rewardAssets().length, 16);
    }
}
