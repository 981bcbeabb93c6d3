// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {StakedJury} from "../../src/arbitration/StakedJury.sol";
import {DisputeManager} from "../../src/DisputeManager.sol";
import {DisputeStatus} from "../../src/interfaces/IDisputeManager.sol";
import {IPaymentErrors} from "../../src/interfaces/IPaymentErrors.sol";
import {SessionTerms, Status} from "../../src/interfaces/IPaymentManager.sol";
import {ReputationRegistry} from "../../src/ReputationRegistry.sol";
import {StakingUnbonding} from "../../src/staking/StakingUnbonding.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

/// @notice Whole stories of a party that lies, stalls or uses many addresses. SECURITY.md quotes their figures.
contract AbusesTest is TrustFixture {
    uint256 private constant FUNDS = 1_000_000e6;

    address private attacker = newAccount("attacker");
    address private puppet = newAccount("puppet");

    function test_aClientThatDisputesAndWaitsPaysForItsCalls() external {
        uint256 session = open();
        uint256 id = raise(session);
        skip(3 days);
        disputes.resolveStale(id);

        skip(1 days);
        settle(session, 9.999e6);
        assertStatus(session, Status.Settled);
        vm.assertEq(usdc.balanceOf(operator), 9.999e6 * 85 / 100);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 9.999e6 - 2e6);
    }

    function test_aNodeThatStaysAwayAfterATimeoutKeepsNothingFrozen() external {
        uint256 session = open();
        uint256 id = raise(session);
        skip(3 days);
        disputes.resolveStale(id);
        skip(1 days + 1);
        payment.reclaim(session);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 2e6);
    }

    function test_disputingEverySlotShutsNoNodeAndCostsEveryBond() external {
        uint256 slots = staking.maxConcurrent(operator);
        raiseMany(puppet, slots);
        settle(open(), PRICE);
        skip(2 days);
        for (uint256 id = 1; id <= slots; ++id) {
            escalateAs(puppet, id);
        }
        uint256 earned = usdc.balanceOf(operator);

        skip(15 days);
        for (uint256 id = 1; id <= slots; ++id) {
            disputes.resolveStale(id);
        }
        vm.assertEq(slots, 120);
        vm.assertEq(usdc.balanceOf(operator) - earned, 1_200e6);
        vm.assertEq(usdc.balanceOf(puppet), 0);
    }

    function test_aJurorThatUnbondsFirstHasNoVote() external {
        _raiseTenAgainstALargeNode();
        vm.prank(attacker);
        staking.unbond(attacker, 20_000e18);
        expectError(StakedJury.JurorStakeTooLow.selector, abi.encode(0, 1_000e18));
        commitAs(attacker, 1, true);
    }

    function test_aCapturedJuryLosesItsStakeOnAppealAndCannotLeaveFirst() external {
        _raiseTenAgainstALargeNode();
        _upholdAlone();
        vm.prank(attacker);
        uint256 exit = staking.unbond(attacker, 20_000e18);
        for (uint256 id = 1; id <= 10; ++id) {
            appealAs(operator, id);
        }

        skip(12 days);
        for (uint256 id = 1; id <= 10; ++id) {
            rule(id, false);
        }
        for (uint256 id = 1; id <= 10; ++id) {
            expectError(StakingUnbonding.HeldByDispute.selector, abi.encode(exit, attacker));
            withdrawAs(attacker, exit);
            disputes.slashJuror(id, attacker);
        }
        vm.assertEq(withdrawAs(attacker, exit) / 1e18, 15_377);
        vm.assertEq(staking.selfStakeOf(operator), 100_000e18);
        vm.assertEq(usdc.balanceOf(operator), 100e6);
    }

    function test_aJurorCannotHideBehindACapThatItFilledWithATinyStake() external {
        stakeAs(attacker, 100e18);
        vm.prank(address(disputes));
        staking.slash(attacker, 25e18, treasury);
        uint256 freeAt = vm.getBlockTimestamp() + 14 days;
        _raiseTenAgainstALargeNode();
        _upholdAlone();
        appealAs(operator, 1);
        skip(10 days);
        rule(1, false);

        vm.warp(freeAt - 1);
        expectError(DisputeManager.SlashMustWait.selector, abi.encode(1, freeAt));
        disputes.slashJuror(1, attacker);
        skip(1);
        disputes.slashJuror(1, attacker);
        vm.assertEq(staking.selfStakeOf(attacker), 20_075e18 * 9 / 10);
    }

    function test_aNewManagerCanNeitherFreezeNorPenaliseDuringItsNotice() external {
        uint256 session = open();
        vm.prank(timelock);
        staking.setDisputeManager(stranger);
        skip(90 days - 1);
        vm.startPrank(stranger);
        expectError(IPaymentErrors.NotDisputeManager.selector, abi.encode(stranger));
        payment.markDisputed(session);
        expectError(ReputationRegistry.NotDisputeManager.selector, abi.encode(stranger));
        d.reputation.penalize(operator, 1);

        skip(1);
        payment.markDisputed(session);
        d.reputation.penalize(operator, 1);
        assertStatus(session, Status.Disputed);
        vm.assertEq(d.reputation.reputationOf(operator).penalties, 1);
    }

    function test_anAppealThatNobodyProposesCostsTheNodeMore() external {
        _raiseTenAgainstALargeNode();
        _upholdAlone();
        for (uint256 id = 1; id <= 10; ++id) {
            appealAs(operator, id);
        }
        finalizeFrom(1);
        executeSlashes();
        vm.assertEq(staking.selfStakeOf(operator) / 1e18, 100_000 - 40_593);
        vm.assertEq(zai.balanceOf(puppet) / 1e18, 8_118);
    }

    function test_aCapturedJuryTakesUnderAQuarterFromASleepingNodeBeforeGovernanceCanVote() external {
        _raiseTenAgainstALargeNode();
        _upholdAlone();
        finalizeFrom(1);
        skip(14 days - 1);
        vm.assertEq(staking.selfStakeOf(operator), 81_000e18);
        vm.assertEq(zai.balanceOf(puppet), 3_800e18);

        for (uint256 id = 3; id <= 10; ++id) {
            vm.prank(timelock);
            disputes.pardon(id);
        }
        vm.assertEq(withdrawAs(operator, _leave()), 81_000e18);
    }

    function test_aCapturedJuryTakesOneMoreQuarterIfGovernanceSleepsToo() external {
        _raiseTenAgainstALargeNode();
        _upholdAlone();
        finalizeFrom(1);
        executeSlashes();
        vm.assertEq(zai.balanceOf(puppet), 7_850e18);
        vm.assertEq(withdrawAs(operator, _leave()), 60_750e18);
    }

    function test_shamDisputesCostTheOperatorMostAndLeaveAPartForTheRealVictim() external {
        delegateAs(alice, operator, 12_000e18);
        uint256 cheated = open();
        judgeFrom(raiseMany(puppet, 10));
        uint256 id = raise(cheated);
        judge(id, true);
        assertOutcome(id, DisputeStatus.Upheld);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 2e6);
        executeSlashes();

        // The victim's dispute alone would have cost the operator 1,200 ZAI.
        vm.assertEq(staking.selfStakeOf(operator), 7_290e18);
        vm.assertEq(zai.balanceOf(puppet), 888e18);
        vm.assertEq(zai.balanceOf(client), 54e18);
        vm.assertEq(staking.stakeOf(operator, alice), 7_290e18);
    }

    function test_shamDelegatorsShrinkTheVictimsRewardAndNotTheSlash() external {
        withdrawAs(operator, _leave());
        stakeAs(operator, 1_200e18);
        delegateAs(puppet, operator, 10_800e18);
        judge(raise(open()), true);
        vm.assertEq(staking.totalStakeOf(operator), 10_800e18);
        vm.assertEq(zai.balanceOf(client), 24e18);
    }

    function testFuzz_anOperatorThatDisputesItselfLosesMostOfItsPart(uint256 own, uint256 delegated, bool settled)
        external
    {
        own = bound(own, 100e18, 11_000e18);
        delegated = bound(delegated, 1e18, 50_000_000e18);
        delegateAs(alice, operator, delegated);
        fund(operator);
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        terms.client = operator;
        uint256 session = open(terms);
        uint256 exit = unbondAs(operator, 12_000e18 - own);
        skip(7 days);
        withdrawAs(operator, exit);
        vm.startPrank(operator);
        if (settled) payment.settleAmount(session, 0, 0, "");
        usdc.approve(address(disputes), 12e6);
        vm.stopPrank();
        judge(raise(session), true);

        uint256 cut = own - staking.selfStakeOf(operator);
        vm.assertGe(cut + 1, own / 10);
        vm.assertEq(zai.balanceOf(operator) - (12_000e18 - own), cut / 5);
        vm.assertLe(delegated - staking.stakeOf(operator, alice), 9 * (cut + 1));
        vm.assertEq(usdc.balanceOf(operator), FUNDS - 2e6);
    }

    function _raiseTenAgainstALargeNode() private {
        stakeAs(operator, 88_000e18);
        stakeAs(attacker, 20_000e18);
        skip(1);
        raiseMany(puppet, 10);
    }

    function _upholdAlone() private {
        address[] memory jurors = new address[](1);
        jurors[0] = attacker;
        upholdFrom(1, jurors);
    }

    function _leave() private returns (uint256 exit) {
        exit = unbondAs(operator, staking.selfStakeOf(operator));
        skip(7 days);
    }
}
