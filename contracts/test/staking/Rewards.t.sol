// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Errors} from "@openzeppelin/contracts/utils/Errors.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {ReentrancyGuard} from "@openzeppelin/contracts/utils/ReentrancyGuard.sol";
import {vm} from "../../script/Vm.sol";
import {ETH} from "../../src/interfaces/IPaymentManager.sol";
import {Bounds} from "../../src/libraries/Bounds.sol";
import {StakingParams} from "../../src/staking/StakingConfig.sol";
import {StakingRewards} from "../../src/staking/StakingRewards.sol";
import {HostilePayee} from "../base/Mocks.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

contract RewardsTest is TrustFixture {
    function test_settlementsPayStakersInEveryAsset() external {
        delegateAs(alice, operator, 4_000e18);
        address[3] memory assets = [address(usdc), usdt, ETH];
        for (uint256 i = 0; i < assets.length; ++i) {
            uint256 price = assets[i] == ETH ? ETH_PRICE : PRICE;
            settle(open(newTerms(assets[i], 10 * price)), 4 * price);

            vm.assertEq(_claim(alice, assets[i]), price / 10);
            vm.assertEq(_claim(operator, assets[i]), price * 3 / 10);
            vm.assertEq(balanceOf(assets[i], stranger), price * 4 / 10);
            vm.assertEq(balanceOf(assets[i], address(staking)), 0);
            vm.assertEq(staking.rewardsOwed(assets[i]), 0);
        }
    }

    function test_commissionComesOffBeforeTheRestIsShared() external {
        _setCommission(2000);
        delegateAs(alice, operator, 12_000e18);
        skip(7 days);
        _reward(300e6);
        vm.assertEq(_pending(operator), 180e6);
        vm.assertEq(_pending(alice), 120e6);
    }

    function test_aRiseInCommissionWaitsAndACutDoesNot() external {
        delegateAs(alice, operator, 12_000e18);
        _setCommission(2000);
        skip(7 days - 1);
        _reward(120e6);
        vm.assertEq(_pending(alice), 60e6);

        skip(1);
        _setCommission(1000);
        _reward(120e6);
        vm.assertEq(_pending(alice), 60e6 + 54e6);

        _setCommission(1500);
        (uint256 bps, uint256 nextBps, uint256 nextAt) = staking.commissionOf(operator);
        vm.assertEq(abi.encode(bps, nextBps, nextAt), abi.encode(1000, 1500, vm.getBlockTimestamp() + 7 days));
    }

    function test_commissionStaysUnderTheCeilingEvenOneLoweredLater() external {
        expectOutOfBounds("commissionBps", 2001, 0, 2000);
        _setCommission(2001);
        _setCommission(2000);
        skip(7 days);

        StakingParams memory params = staking.params();
        params.maxCommissionBps = 500;
        vm.prank(timelock);
        staking.setParams(params);
        (uint256 bps,,) = staking.commissionOf(operator);
        vm.assertEq(bps, 500);
    }

    function test_stakeEarnsOnlyWhileItIsBonded() external {
        _reward(10e6);
        delegateAs(alice, operator, 12_000e18);
        _reward(24e6);
        unbondAs(alice, 12_000e18);
        _reward(10e6);
        vm.assertEq(_claim(alice, address(usdc)), 12e6);
        vm.assertEq(_claim(operator, address(usdc)), 32e6);
    }

    function test_theSmallestRewardOverTheWholeSupplyIsCarried() external {
        while (zai.totalSupply() < zai.cap()) {
            uint256 emission = Math.min(zai.totalSupply() / 20, zai.cap() - zai.totalSupply());
            vm.prank(timelock);
            zai.mint(treasury, emission);
            skip(365 days);
        }
        stakeAs(operator, 499_000_000e18 - 12_000e18);
        delegateAs(alice, operator, 250_000_000e18);
        delegateAs(bob, operator, 251_000_000e18 - 20_100e18);

        for (uint256 i = 0; i < 9; ++i) {
            _reward(1);
            // Each exit shares out what has come in, which is where a fraction could be dropped.
            unbondAs(alice, 1);
        }
        vm.assertEq(abi.encode(_pending(operator), _pending(alice), _pending(bob)), abi.encode(4, 2, 2));
        vm.assertEq(_claim(alice, address(usdc)), 2);
        _reward(4);
        vm.assertEq(_pending(alice), 1);
    }

    function test_aSlashSparesRewardsThatWereEarned() external {
        delegateAs(alice, operator, 12_000e18);
        _reward(24e6);
        vm.prank(address(disputes));
        staking.slashOwn(operator, 3_000e18, treasury);
        _reward(21e6);
        vm.assertEq(_claim(alice, address(usdc)), 12e6 + 12e6);
        vm.assertEq(_claim(operator, address(usdc)), 12e6 + 9e6);
    }

    function test_rewardsInADisallowedAssetCanStillBeClaimed() external {
        delegateAs(alice, operator, 12_000e18);
        _reward(24e6);
        vm.prank(timelock);
        staking.setRewardAsset(address(usdc), false);
        unbondAs(alice, 12_000e18);
        vm.assertEq(_claim(alice, address(usdc)), 12e6);
    }

    function test_creditsNoMoreThanArrived() external {
        _reward(5e6);
        usdc.mint(address(staking), 99);
        vm.prank(address(payment));
        staking.notifyReward(bigJuror, address(usdc), 100);
        vm.assertEq(staking.pendingRewards(bigJuror, bigJuror, address(usdc)), 99);
    }

    function test_refusesRewardsThatAreNotProperlySent() external {
        expectError(StakingRewards.RewardRefused.selector, abi.encode(this, usdc));
        staking.notifyReward(operator, address(usdc), 1);

        vm.deal(address(payment), 1);
        vm.startPrank(address(payment));
        expectError(StakingRewards.RewardRefused.selector, abi.encode(payment, stranger));
        staking.notifyReward(operator, stranger, 1);
        expectError(StakingRewards.WrongValue.selector, abi.encode(1, 2));
        staking.notifyReward{value: 1}(operator, ETH, 2);
        expectError(StakingRewards.WrongValue.selector, abi.encode(1, 0));
        staking.notifyReward{value: 1}(operator, address(usdc), 1);
    }

    function test_refusesAnEmptyClaimAndOneToNowhere() external {
        expectError(StakingRewards.NoRewards.selector, abi.encode(operator, alice, usdc));
        _claim(alice, address(usdc));
        expectError(Bounds.ZeroAddress.selector, abi.encode("to"));
        staking.claimRewards(operator, ETH, address(0));
    }

    function test_aFailedClaimLosesNothing() external {
        settle(open(newTerms(ETH, 1 ether)), 1 ether);
        vm.prank(operator);
        vm.expectRevert(Errors.FailedCall.selector);
        staking.claimRewards(operator, ETH, address(zai));
        vm.assertEq(_claim(operator, ETH), 0.1 ether);
    }

    function test_aClaimCannotBeReentered() external {
        HostilePayee payee = new HostilePayee();
        delegateAs(address(payee), operator, 4_000e18);
        settle(open(newTerms(ETH, 1 ether)), 1 ether);
        payee.setReentry(address(staking), abi.encodeCall(staking.claimRewards, (operator, ETH, stranger)));

        vm.prank(address(payee));
        staking.claimRewards(operator, ETH, address(payee));
        vm.assertEq(payee.reentryReply(), abi.encodePacked(ReentrancyGuard.ReentrancyGuardReentrantCall.selector));
        vm.assertEq(address(staking).balance, 0.075 ether);
    }

    function testFuzz_rewardsFollowStakeAfterASlash(uint256 first, uint256 second, uint256 cut, uint256 reward)
        external
    {
        delegateAs(alice, operator, bound(first, 1e18, 40_000_000e18));
        slash(bound(cut, 0, staking.totalStakeOf(operator) * 9 / 10));
        delegateAs(bob, operator, bound(second, 1e18, 40_000_000e18));
        reward = bound(reward, 1, 1e18);
        _reward(reward);

        address[3] memory holders = [operator, alice, bob];
        uint256 paid;
        for (uint256 i = 0; i < holders.length; ++i) {
            uint256 fair = reward * staking.stakeOf(operator, holders[i]) / staking.totalStakeOf(operator);
            vm.assertApproxEqAbs(_pending(holders[i]), fair, 1);
            paid += _pending(holders[i]);
        }
        vm.assertLe(paid, reward);
        vm.assertGe(paid + 2, reward);
    }

    function _reward(uint256 amount) private {
        usdc.mint(address(staking), amount);
        vm.prank(address(payment));
        staking.notifyReward(operator, address(usdc), amount);
    }

    function _setCommission(uint16 bps) private {
        vm.prank(operator);
        staking.setCommission(bps);
    }

    function _claim(address holder, address asset) private returns (uint256) {
        vm.prank(holder);
        return staking.claimRewards(operator, asset, stranger);
    }

    function _pending(address holder) private view returns (uint256) {
        return staking.pendingRewards(operator, holder, address(usdc));
    }
}
