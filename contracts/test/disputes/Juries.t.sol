// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {vm} from "../../script/Vm.sol";
import {StakedJury} from "../../src/arbitration/StakedJury.sol";
import {CommitRevealArbitrator} from "../../src/CommitRevealArbitrator.sol";
import {DisputeManager} from "../../src/DisputeManager.sol";
import {JuryParams} from "../../src/interfaces/IArbitrator.sol";
import {DisputeStatus} from "../../src/interfaces/IDisputeManager.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

contract JuriesTest is TrustFixture {
    uint256 private id;
    uint256 private raisedAt;

    function setUp() public override {
        super.setUp();
        stakeAs(client, 50_000e18);
        stakeAs(alice, 10_000e18);
        skip(1);
        (id, raisedAt) = (raise(open()), vm.getBlockTimestamp());
    }

    function test_theHeavierSideWinsAndAllWhoRevealShareTheFee() external {
        commitAs(bigJuror, id, true);
        commitAs(smallJuror, id, false);
        commitAs(alice, id, false);
        skip(1 days);
        revealAs(bigJuror, id, true);
        revealAs(smallJuror, id, false);
        skip(1 days);
        vm.assertEq(disputes.juryFeeOf(id, bigJuror), 0);
        expectError(DisputeManager.NoJuryFee.selector, abi.encode(id, bigJuror));
        _claimFee(bigJuror);
        finalize(id);

        assertOutcome(id, DisputeStatus.Upheld);
        vm.assertEq(_claimFee(smallJuror), 0.5e6);
        vm.assertEq(_claimFee(bigJuror), 1.5e6);
        vm.assertEq(usdc.balanceOf(bigJuror), 1.5e6);
        expectError(DisputeManager.NoJuryFee.selector, abi.encode(id, bigJuror));
        _claimFee(bigJuror);
        expectError(DisputeManager.NoJuryFee.selector, abi.encode(id, alice));
        _claimFee(alice);
        expectError(StakedJury.CaseClosed.selector, abi.encode(id, DisputeStatus.Upheld));
        jury.finalize(id);
    }

    function test_partiesDoNotJudge() external {
        expectError(StakedJury.PartyCannotJudge.selector, abi.encode(client));
        commitAs(client, id, true);
        expectError(StakedJury.PartyCannotJudge.selector, abi.encode(operator));
        commitAs(operator, id, false);
    }

    function test_onlyOwnStakeFromBeforeTheDisputeWeighs() external {
        stakeAs(stranger, 1_000_000e18);
        stakeAs(smallJuror, 1_000_000e18);
        delegateAs(bob, smallJuror, 1_000_000e18);
        skip(1);
        expectError(StakedJury.JurorStakeTooLow.selector, abi.encode(0, 1_000e18));
        commitAs(stranger, id, true);
        vm.assertEq(jury.jurorWeight(id, smallJuror), 5_000e18);
    }

    function test_theQuorumGrowsWithTheStakeOfThoseWhoMayJudge() external {
        vm.assertEq(jury.getCase(id).quorum, 20_000e18);
        stakeAs(bob, 970_000e18);
        skip(1);
        vm.assertEq(jury.getCase(raise(open())).quorum, 100_000e18);
    }

    function test_aCommitmentIsBoundToItsJurorDisputeAndVote() external {
        uint256 other = raise(open());
        commitAs(bigJuror, id, true);
        bytes32 copied = jury.commitments(id, bigJuror);
        vm.prank(smallJuror);
        jury.commit(id, copied);
        vm.prank(bigJuror);
        jury.commit(other, copied);
        skip(1 days);

        expectError(CommitRevealArbitrator.CommitmentMismatch.selector, abi.encode(id, smallJuror));
        revealAs(smallJuror, id, true);
        expectError(CommitRevealArbitrator.CommitmentMismatch.selector, abi.encode(other, bigJuror));
        revealAs(bigJuror, other, true);
        expectError(CommitRevealArbitrator.CommitmentMismatch.selector, abi.encode(id, bigJuror));
        revealAs(bigJuror, id, false);
    }

    function test_aJurorCommitsAndRevealsOnce() external {
        expectError(StakedJury.UnknownCase.selector, abi.encode(9));
        commitAs(bigJuror, 9, true);
        vm.expectRevert(CommitRevealArbitrator.EmptyCommitment.selector);
        jury.commit(id, 0);
        commitAs(bigJuror, id, true);
        expectError(CommitRevealArbitrator.AlreadyCommitted.selector, abi.encode(id, bigJuror));
        commitAs(bigJuror, id, false);

        skip(1 days);
        expectError(CommitRevealArbitrator.NotCommitted.selector, abi.encode(id, smallJuror));
        revealAs(smallJuror, id, true);
        revealAs(bigJuror, id, true);
        expectError(StakedJury.AlreadyVoted.selector, abi.encode(id, bigJuror));
        revealAs(bigJuror, id, true);
    }

    function test_eachStepHasItsDay() external {
        skip(1 days - 1);
        commitAs(bigJuror, id, true);
        commitAs(smallJuror, id, true);
        expectError(CommitRevealArbitrator.RevealNotStarted.selector, abi.encode(id, raisedAt + 1 days));
        revealAs(bigJuror, id, true);
        skip(1);
        expectError(CommitRevealArbitrator.CommitPeriodOver.selector, abi.encode(id, raisedAt + 1 days));
        commitAs(alice, id, true);

        skip(1 days - 1);
        revealAs(bigJuror, id, true);
        expectError(StakedJury.VotingNotOver.selector, abi.encode(id, raisedAt + 2 days));
        jury.finalize(id);
        skip(1);
        expectError(StakedJury.VotingOver.selector, abi.encode(id, raisedAt + 2 days));
        revealAs(smallJuror, id, true);
        expectError(StakedJury.NoVerdict.selector, abi.encode(id, 15_000e18, 0, 20_000e18));
        jury.finalize(id);

        skip(1 days);
        vm.prank(operator);
        expectError(DisputeManager.AlreadyStale.selector, abi.encode(id, raisedAt + 3 days));
        jury.escalate(id);
        disputes.resolveStale(id);
        vm.assertEq(_claimFee(bigJuror), 0);
        vm.assertEq(usdc.balanceOf(treasury), 2e6);
    }

    function test_aTieGoesToGovernance() external {
        address[3] memory jurors = [bigJuror, smallJuror, alice];
        for (uint256 i = 0; i < jurors.length; ++i) {
            commitAs(jurors[i], id, i == 0);
        }
        skip(1 days);
        for (uint256 i = 0; i < jurors.length; ++i) {
            revealAs(jurors[i], id, i == 0);
        }
        skip(1 days);
        expectError(StakedJury.NoVerdict.selector, abi.encode(id, 15_000e18, 15_000e18, 20_000e18));
        jury.finalize(id);

        vm.prank(client);
        jury.escalate(id);
        expectError(Ownable.OwnableUnauthorizedAccount.selector, abi.encode(this));
        jury.rule(id, true);
        vm.prank(timelock);
        jury.rule(id, true);
        assertOutcome(id, DisputeStatus.Upheld);
        // Thirds and sixths do not divide the fee, and still none of it is left.
        vm.assertEq(_claimFee(smallJuror) + _claimFee(alice) + _claimFee(bigJuror), 2e6);
    }

    function test_aPartyEscalatesOnceAndTheDisputeStillEnds() external {
        skip(2 days);
        expectError(StakedJury.NotAParty.selector, abi.encode(this));
        jury.escalate(id);
        vm.startPrank(operator);
        jury.escalate(id);
        expectError(DisputeManager.AlreadyEscalated.selector, abi.encode(id));
        jury.escalate(id);

        vm.warp(raisedAt + 17 days - 1);
        expectError(DisputeManager.NotStale.selector, abi.encode(id, raisedAt + 17 days));
        disputes.resolveStale(id);
        skip(1);
        disputes.resolveStale(id);
        assertOutcome(id, DisputeStatus.TimedOut);
    }

    function test_governanceRulesOnlyWhenAPartyAsks() external {
        vote(id, true);
        expectError(StakedJury.VerdictReady.selector, abi.encode(id));
        escalateAs(operator, id);
        expectError(StakedJury.NotTheLoser.selector, abi.encode(timelock));
        appealAs(timelock, id);
        expectError(StakedJury.NotEscalated.selector, abi.encode(id));
        rule(id, false);
    }

    function test_onlyStakeThatIsStillBondedVotes() external {
        commitAs(bigJuror, id, true);
        commitAs(smallJuror, id, true);
        vm.prank(bigJuror);
        staking.unbond(bigJuror, 14_000e18);
        vm.prank(smallJuror);
        staking.unbond(smallJuror, 5_000e18);

        skip(1 days);
        revealAs(bigJuror, id, true);
        expectError(StakedJury.JurorStakeTooLow.selector, abi.encode(0, 1_000e18));
        revealAs(smallJuror, id, true);
        vm.assertEq(jury.getCase(id).upholdWeight, 1_000e18);
    }

    function test_theQuorumArbitratorDropsIn() external {
        vm.prank(timelock);
        disputes.setArbitrator(address(d.quorum));
        skip(90 days);
        id = raise(open());
        vm.prank(operator);
        expectError(StakedJury.PartyCannotJudge.selector, abi.encode(operator));
        d.quorum.vote(id, false);
        vm.prank(bigJuror);
        d.quorum.vote(id, true);
        vm.prank(alice);
        d.quorum.vote(id, false);

        skip(3 days);
        d.quorum.finalize(id);
        vm.assertEq(staking.selfStakeOf(operator), 10_800e18);
        vm.assertEq(_claimFee(alice), 0.8e6);
    }

    function test_onlyTheDisputeManagerOpensCases() external {
        expectError(StakedJury.NotDisputeManager.selector, abi.encode(this));
        jury.openCase(id, stranger, stranger, 1);
    }

    function test_settingsAreBoundedAndSpareOpenCases() external {
        expectError(Ownable.OwnableUnauthorizedAccount.selector, abi.encode(this));
        jury.setParams(JuryParams(1e18, 1e18, 100));
        vm.startPrank(timelock);
        expectOutOfBounds("minJurorStake", 0, 1e18, 10_000_000e18);
        jury.setParams(JuryParams(0, 1e18, 100));
        expectOutOfBounds("minQuorum", 1e18, 2e18, 10_000_000e18);
        jury.setParams(JuryParams(2e18, 1e18, 100));
        expectOutOfBounds("quorumBps", 5001, 100, 5000);
        jury.setParams(JuryParams(1e18, 1e18, 5001));
        jury.setParams(JuryParams(1_000_000e18, 1_000_000e18, 5000));
        vm.stopPrank();

        vm.assertEq(jury.params().quorumBps, 5000);
        judge(id, true);
        assertOutcome(id, DisputeStatus.Upheld);
    }

    function _claimFee(address juror) private returns (uint256) {
        vm.prank(juror);
        return disputes.claimJuryFee(id);
    }
}
