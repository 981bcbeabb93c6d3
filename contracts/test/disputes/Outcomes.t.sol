// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {DisputeManager} from "../../src/DisputeManager.sol";
import {DisputeFunds} from "../../src/disputes/DisputeFunds.sol";
import {JuryBook} from "../../src/disputes/JuryBook.sol";
import {Dispute, DisputeParams, DisputeStatus, Party} from "../../src/interfaces/IDisputeManager.sol";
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
        vm.assertEq(zai.balanceOf(client), 240e18);
        vm.assertEq(zai.balanceOf(treasury) - treasuryBefore, 1_760e18);
        vm.assertEq(d.reputation.reputationOf(operator).penalties, 1);
        Dispute memory dispute = disputes.getDispute(id);
        vm.assertEq(abi.encode(dispute.refund, dispute.slashed, dispute.reward), abi.encode(7e6, 2_000e18, 240e18));
    }

    function test_upheld_givesTheSameRewardWhenThereIsNothingToRefund() external {
        uint256 session = open();
        settle(session, 3e6);
        judge(raise(session), true);
        assertStatus(session, Status.Settled);
        vm.assertEq(zai.balanceOf(client), 240e18);
    }

    function test_upheld_cutsAtLeastTheFixedAmountUpToTheCap() external {
        (uint256 first, uint256 second) = (open(), open());
        _leaveWith(7_000e18);
        judge(raise(first), true);
        vm.assertEq(staking.selfStakeOf(operator), 4_000e18);

        skip(14 days);
        _leaveWith(3_000e18);
        judge(raise(second), true);
        vm.assertEq(staking.selfStakeOf(operator), 750e18);
    }

    function test_upheld_stillRefundsWhenNoStakeIsLeft() external {
        uint256 session = open();
        _leaveWith(12_000e18);
        judge(raise(session), true);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 2e6);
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

    function test_stale_reopensTheSessionAndSlashesNobody() external {
        uint256 session = open();
        uint256 id = raise(session);
        skip(3 days - 1);
        expectError(DisputeManager.NotStale.selector, abi.encode(id, vm.getBlockTimestamp() + 1));
        disputes.resolveStale(id);

        skip(1);
        disputes.resolveStale(id);
        assertStatus(session, Status.Open);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 10e6 - 2e6);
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
        vm.prank(timelock);
        staking.setDisputeManager(stranger);
        skip(89 days);
        uint256 session = open();
        uint256 id = raise(session);
        vote(id, true);

        skip(1 days + disputes.VERDICT_GRACE());
        disputes.resolveStale(id);
        settle(session, PRICE);
        vm.assertEq(usdc.balanceOf(client), FUNDS - PRICE - 2e6);
    }

    function test_stale_returnsTheBondOfASessionThatEndedMeanwhile() external {
        uint256 session = open();
        uint256 id = raise(session);
        skip(181 days);
        payment.resolveDispute(session, false);
        skip(1 days + 1);
        payment.reclaim(session);
        disputes.resolveStale(id);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 2e6);
    }

    function test_aDisputeKeepsItsTermsAndItsArbitrator() external {
        vm.prank(timelock);
        disputes.setArbitrator(address(d.quorum));
        skip(90 days - 1);
        uint256 id = raise(open());
        DisputeParams memory params = disputes.params();
        (params.bondAmount, params.juryFee, params.slashBps, params.challengerRewardBps) = (1, 0, 2500, 0);
        setDisputeParams(params);
        skip(1);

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
        disputes.recordJuror(id, stranger, 1, true);
        expectError(DisputeManager.NotArbitrator.selector, abi.encode(this, jury));
        disputes.extendTimeout(id, Party.Client, true);
    }

    function test_anArbitratorCannotSeatAJurorTwice() external {
        uint256 id = raise(open());
        vm.startPrank(address(jury));
        disputes.recordJuror(id, stranger, 1, true);
        expectError(JuryBook.AlreadySeated.selector, abi.encode(id, stranger));
        disputes.recordJuror(id, stranger, 1, true);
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
