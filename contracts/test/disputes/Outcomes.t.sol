// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {DisputeManager} from "../../src/DisputeManager.sol";
import {DisputeFunds} from "../../src/disputes/DisputeFunds.sol";
import {Dispute, DisputeParams, DisputeStatus} from "../../src/interfaces/IDisputeManager.sol";
import {Status} from "../../src/interfaces/IPaymentManager.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

contract OutcomesTest is TrustFixture {
    uint256 private constant FUNDS = 1_000_000e6;

    function test_upheld_refundsUnclaimedEscrowSlashesAndPenalizes() external {
        delegateAs(alice, operator, 8_000e18);
        uint256 session = open();
        claim(session, 3e6);
        uint256 treasuryBefore = zai.balanceOf(treasury);
        uint256 id = raise(session);
        judge(id, true);

        assertStatus(session, Status.Refunded);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 3e6 - 2e6);
        vm.assertEq(staking.selfStakeOf(operator), 10_800e18);
        vm.assertEq(staking.stakeOf(operator, alice), 7_200e18);
        vm.assertEq(zai.balanceOf(client), 400e18);
        vm.assertEq(zai.balanceOf(treasury) - treasuryBefore, 1_600e18);
        vm.assertEq(d.reputation.reputationOf(operator).penalties, 1);
        Dispute memory dispute = disputes.getDispute(id);
        vm.assertEq(abi.encode(dispute.refund, dispute.slashed, dispute.reward), abi.encode(7e6, 2_000e18, 400e18));
    }

    function test_upheld_givesTheWholeSlashWhenThereIsNothingToRefund() external {
        uint256 session = open();
        settle(session, 3e6);
        judge(raise(session), true);
        assertStatus(session, Status.Settled);
        vm.assertEq(zai.balanceOf(client), 1_200e18);
    }

    function test_upheld_cutsAtLeastTheFixedAmount() external {
        uint256 session = open();
        _leaveWith(11_000e18);
        judge(raise(session), true);
        vm.assertEq(staking.slashableStakeOf(operator), 0);
    }

    function test_upheld_stillRefundsWhenNoStakeIsLeft() external {
        uint256 session = open();
        _leaveWith(12_000e18);
        judge(raise(session), true);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 2e6);
    }

    function testFuzz_anOperatorNeverGainsBySlashingItsDelegators(uint256 own, uint256 delegated, bool settled)
        external
    {
        delegateAs(alice, operator, bound(delegated, 10_000e18, 50_000_000e18));
        unbondAs(operator, 12_000e18 - bound(own, 100e18, 11_000e18));
        uint256 session = open();
        if (settled) settle(session, PRICE);
        judge(raise(session), true);

        uint256 kept = staking.selfStakeOf(operator) + staking.unbondingsOf(operator)[0].amount;
        vm.assertGt(zai.balanceOf(client), 0);
        vm.assertLe(kept + zai.balanceOf(client), 12_000e18);
    }

    function test_rejected_paysTheNodeAndRestartsTheDeadline() external {
        uint256 session = open();
        uint256 id = raise(session);
        judge(id, false);

        assertOutcome(id, DisputeStatus.Rejected);
        vm.assertEq(usdc.balanceOf(operator), 10e6);
        vm.assertEq(staking.selfStakeOf(operator), 12_000e18);
        vm.assertEq(payment.getSession(session).deadline, vm.getBlockTimestamp() + 1 days);
        settle(session, 3e6);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 3e6 - 12e6);
    }

    function test_stale_returnsEverythingAndSlashesNobody() external {
        uint256 session = open();
        uint256 id = raise(session);
        skip(3 days - 1);
        expectError(DisputeManager.NotStale.selector, abi.encode(id, vm.getBlockTimestamp() + 1));
        disputes.resolveStale(id);

        skip(1);
        disputes.resolveStale(id);
        assertStatus(session, Status.Refunded);
        vm.assertEq(usdc.balanceOf(client), FUNDS);
        vm.assertEq(staking.selfStakeOf(operator), 12_000e18);
        expectError(DisputeManager.DisputeClosed.selector, abi.encode(id, DisputeStatus.TimedOut));
        disputes.resolveStale(id);
        expectError(DisputeManager.UnknownDispute.selector, abi.encode(id + 1));
        disputes.resolveStale(id + 1);
    }

    function test_stale_cannotBeatAReadyVerdict() external {
        uint256 id = raise(open());
        vote(id, false);
        skip(20 days);
        expectError(DisputeManager.VerdictReady.selector, abi.encode(id));
        disputes.resolveStale(id);
        jury.finalize(id);
        assertOutcome(id, DisputeStatus.Rejected);
    }

    function test_stale_freesEverythingAfterTheManagerIsReplaced() external {
        uint256 id = raise(open());
        vote(id, true);
        vm.startPrank(timelock);
        payment.setDisputeManager(stranger);
        staking.setDisputeManager(stranger);
        vm.stopPrank();

        skip(1 days + disputes.VERDICT_GRACE());
        disputes.resolveStale(id);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 2e6);
    }

    function test_stale_returnsTheBondOfASessionThatEndedMeanwhile() external {
        uint256 session = open();
        uint256 id = raise(session);
        skip(181 days);
        payment.resolveDispute(session, false);
        skip(1 days + 1);
        payment.reclaim(session);
        disputes.resolveStale(id);
        vm.assertEq(usdc.balanceOf(client), FUNDS);
    }

    function test_aDisputeKeepsItsTermsAndItsArbitrator() external {
        uint256 id = raise(open());
        DisputeParams memory params = disputes.params();
        (params.bondAmount, params.juryFee, params.slashBps, params.challengerRewardBps) = (1, 0, 10_000, 0);
        setDisputeParams(params);
        vm.prank(timelock);
        disputes.setArbitrator(address(d.quorum));

        vm.prank(address(d.quorum));
        expectError(DisputeManager.NotArbitrator.selector, abi.encode(d.quorum, jury));
        disputes.resolve(id, true);
        judge(id, true);
        vm.assertEq(zai.balanceOf(client), 240e18);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 2e6);
    }

    function test_onlyTheArbitratorNamesJurorsOrExtends() external {
        uint256 id = raise(open());
        expectError(DisputeManager.NotArbitrator.selector, abi.encode(this, jury));
        disputes.recordJuror(id, stranger, 1);
        expectError(DisputeManager.NotArbitrator.selector, abi.encode(this, jury));
        disputes.extendTimeout(id);
    }

    function test_aBlacklistedPartyBlocksNoVerdictAndLosesNothing() external {
        uint256 id = raise(open());
        usdc.blacklist(operator);
        judge(id, false);
        vm.assertEq(disputes.owed(operator), 10e6);

        vm.startPrank(operator);
        disputes.withdraw(stranger);
        vm.assertEq(usdc.balanceOf(stranger), 10e6);
        vm.expectRevert(DisputeFunds.NothingOwed.selector);
        disputes.withdraw(stranger);
    }

    function _leaveWith(uint256 amount) private {
        uint256 exit = unbondAs(operator, amount);
        skip(7 days);
        withdrawAs(operator, exit);
    }
}
