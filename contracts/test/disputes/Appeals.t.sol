// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {StakedJury} from "../../src/arbitration/StakedJury.sol";
import {DisputeManager} from "../../src/DisputeManager.sol";
import {DisputeStatus} from "../../src/interfaces/IDisputeManager.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

contract AppealsTest is TrustFixture {
    uint256 private constant FUNDS = 1_000_000e6;

    uint256 private id;
    uint256 private raisedAt;

    function setUp() public override {
        super.setUp();
        stakeAs(alice, 2_000e18);
        skip(1);
        (id, raisedAt) = (raise(open()), vm.getBlockTimestamp());
    }

    function test_onlyTheLoserAppealsOnceAndOnTheThirdDay() external {
        expectError(StakedJury.VotingNotOver.selector, abi.encode(id, raisedAt + 2 days));
        appealAs(operator, id);
        vote(id, true);
        expectError(StakedJury.NotTheLoser.selector, abi.encode(client));
        appealAs(client, id);

        skip(1 days - 1);
        expectError(StakedJury.AppealPeriodNotOver.selector, abi.encode(id, raisedAt + 3 days));
        jury.finalize(id);
        appealAs(operator, id);
        expectError(DisputeManager.AlreadyEscalated.selector, abi.encode(id));
        appealAs(operator, id);
        skip(1);
        expectError(StakedJury.AppealPeriodNotOver.selector, abi.encode(id, raisedAt + 17 days));
        jury.finalize(id);
    }

    function test_aLateAppealIsRefused() external {
        vote(id, true);
        skip(1 days);
        expectError(DisputeManager.AlreadyStale.selector, abi.encode(id, raisedAt + 3 days));
        appealAs(operator, id);
    }

    function test_theHotKeyAnswersAppealsAndEscalatesWithNoTokens() external {
        address hotKey = newAccount("hot key");
        vm.prank(operator);
        d.endpoints.setNodeSigner(hotKey);
        uint256 unheard = raise(open());
        vm.prank(hotKey);
        disputes.answerDispute(id, "ipfs://answer");
        vote(id, true);
        appealAs(hotKey, id);
        escalateAs(hotKey, unheard);

        rule(id, false);
        rule(unheard, false);
        vm.assertEq(usdc.balanceOf(operator), 20e6);
    }

    function test_anOperatorThatAppealsToStallLosesATenthMore() external {
        vote(id, true);
        appealAs(operator, id);
        vm.warp(raisedAt + 17 days);
        expectError(DisputeManager.VerdictReady.selector, abi.encode(id));
        disputes.resolveStale(id);
        jury.finalize(id);

        vm.assertEq(staking.selfStakeOf(operator), 12_000e18 - 1_320e18);
        vm.assertEq(zai.balanceOf(client), 264e18);
        expectError(DisputeManager.VoteNotOverturned.selector, abi.encode(id, bigJuror));
        disputes.slashJuror(id, bigJuror);
    }

    function test_aClientThatAppealsToStallLosesASecondBond() external {
        vote(id, false);
        appealAs(client, id);
        finalize(id);
        assertOutcome(id, DisputeStatus.Rejected);
        vm.assertEq(usdc.balanceOf(operator), 20e6);
    }

    function test_aClientThatWinsItsAppealGetsBothBondsBack() external {
        vote(id, false);
        appealAs(client, id);
        rule(id, true);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 2e6);
        vm.assertEq(staking.selfStakeOf(operator), 10_800e18);
        vm.assertTrue(disputes.isOverturned(id, bigJuror));
    }

    function test_anOverturnedVerdictCostsThoseWhoVotedForIt() external {
        delegateAs(bob, bigJuror, 5_000e18);
        commitAs(alice, id, false);
        commitAs(bigJuror, id, true);
        commitAs(smallJuror, id, true);
        skip(1 days);
        revealAs(alice, id, false);
        revealAs(bigJuror, id, true);
        revealAs(smallJuror, id, true);
        skip(1 days);
        appealAs(operator, id);
        rule(id, false);

        vm.assertEq(disputes.juryFeeOf(id, bigJuror), 0);
        vm.prank(bigJuror);
        expectError(DisputeManager.NoJuryFee.selector, abi.encode(id, bigJuror));
        disputes.claimJuryFee(id);
        disputes.slashJuror(id, bigJuror);
        vm.assertEq(staking.selfStakeOf(bigJuror), 13_500e18);
        vm.assertEq(staking.stakeOf(bigJuror, bob), 5_000e18);

        expectError(DisputeManager.VoteNotOverturned.selector, abi.encode(id, bigJuror));
        disputes.slashJuror(id, bigJuror);
        expectError(DisputeManager.VoteNotOverturned.selector, abi.encode(id, alice));
        disputes.slashJuror(id, alice);
        vm.prank(alice);
        vm.assertApproxEqAbs(disputes.claimJuryFee(id), uint256(2e6) * 2 / 22, 1);
    }

    function test_anOperatorsEscalationCannotMakeTheClientWait() external {
        skip(2 days);
        escalateAs(operator, id);
        vm.startPrank(client);
        expectError(DisputeManager.NotStale.selector, abi.encode(id, raisedAt + 3 days));
        disputes.resolveStale(id);
        skip(1 days);
        disputes.resolveStale(id);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 10e6 - 2e6);
    }
}
