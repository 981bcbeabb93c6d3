// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {IAccessControl} from "@openzeppelin/contracts/access/IAccessControl.sol";
import {IGovernor} from "@openzeppelin/contracts/governance/IGovernor.sol";
import {TimelockController} from "@openzeppelin/contracts/governance/TimelockController.sol";
import {ERC20Capped} from "@openzeppelin/contracts/token/ERC20/extensions/ERC20Capped.sol";
import {vm} from "../../script/Vm.sol";
import {AIOUMToken} from "../../src/AIOUMToken.sol";
import {BoundedTimelock} from "../../src/BoundedTimelock.sol";
import {DisputeParams, DisputeStatus} from "../../src/interfaces/IDisputeManager.sol";
import {StakingParams} from "../../src/staking/StakingConfig.sol";
import {StakingManager} from "../../src/StakingManager.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

contract GovernanceTest is TrustFixture {
    uint8 private constant FOR = 1;

    function setUp() public override {
        super.setUp();
        _enfranchise(alice, 4_000_000e18);
        _enfranchise(bob, 4_000_000e18 - 1);
        skip(1);
    }

    function test_aVoteChangesTheFeeAndOpenSessionsKeepTheirs() external {
        uint256 proposal = _pass(address(payment), abi.encodeCall(payment.setFees, (1000, 1000)));
        skip(2 days - 1);
        vm.expectPartialRevert(TimelockController.TimelockUnexpectedOperationState.selector);
        d.governor.execute(proposal);

        uint256 earlier = open();
        skip(1);
        d.governor.execute(proposal);
        settle(earlier, 10e6);
        vm.assertEq(usdc.balanceOf(treasury), 0.5e6);
        settle(open(), 10e6);
        vm.assertEq(usdc.balanceOf(treasury), 1.5e6);
    }

    function test_anAppealLeavesTimeForAVote() external {
        uint256 id = raise(open());
        vote(id, true);
        skip(1 days - 1);
        appealAs(operator, id);

        uint256 proposal = _pass(address(jury), abi.encodeCall(jury.rule, (id, false)));
        skip(2 days);
        vm.assertLt(vm.getBlockTimestamp(), disputes.getDispute(id).staleAt);
        d.governor.execute(proposal);
        assertOutcome(id, DisputeStatus.Rejected);
    }

    function test_timesAreSeconds() external {
        uint256 proposal = _propose(alice, address(0), "");
        vm.assertEq(d.governor.CLOCK_MODE(), "mode=timestamp");
        vm.assertEq(d.governor.proposalSnapshot(proposal), vm.getBlockTimestamp() + 1 days);
        vm.assertEq(d.governor.proposalDeadline(proposal), vm.getBlockTimestamp() + 8 days);
        vm.assertTrue(d.governor.proposalNeedsQueuing(proposal));
    }

    function test_aProposalNeedsTheThresholdAndTheQuorum() external {
        expectError(IGovernor.GovernorInsufficientProposerVotes.selector, abi.encode(stranger, 0, 100_000e18));
        _propose(stranger, address(0), "");

        uint256 proposal = _propose(bob, address(0), "");
        _voteAndWait(bob, proposal);
        _assertState(proposal, IGovernor.ProposalState.Defeated);
    }

    function test_aProposerCanWithdrawBeforeTheVote() external {
        uint256 proposal = _propose(alice, address(0), "");
        vm.prank(alice);
        d.governor.cancel(proposal);
        _assertState(proposal, IGovernor.ProposalState.Canceled);
    }

    function test_theGuardianVetoesForAYear() external {
        uint256 proposal = _pass(address(zai), abi.encodeCall(zai.mint, (alice, 1e18)));
        _veto(_operationOf(proposal));
        _assertState(proposal, IGovernor.ProposalState.Canceled);

        uint256 endsAt = BoundedTimelock(payable(timelock)).vetoEndsAt();
        vm.assertEq(endsAt, 1_800_000_000 + 365 days);
        bytes32 operation = _operationOf(_pass(address(zai), abi.encodeCall(zai.mint, (alice, 2e18))));
        vm.warp(endsAt);
        expectError(BoundedTimelock.VetoExpired.selector, abi.encode(endsAt));
        _veto(operation);
    }

    function test_theGuardianCanQueueNothing() external {
        bytes memory seizure = abi.encodeCall(staking.setDisputeManager, (guardian));
        expectError(
            IAccessControl.AccessControlUnauthorizedAccount.selector, abi.encode(guardian, d.timelock.PROPOSER_ROLE())
        );
        vm.prank(guardian);
        d.timelock.schedule(address(staking), 0, seizure, 0, 0, 2 days);
    }

    /// @dev Governance is hostile: it hands both contracts to one key, which stretches every period and drags a
    /// dispute out to its last second.
    function test_stakersLeaveBeforeANewManagerOrArbitratorCanSlash() external {
        uint256 session = open();
        uint256 first = _pass(address(staking), abi.encodeCall(staking.transferOwnership, (stranger)));
        uint256 second = _pass(address(disputes), abi.encodeCall(disputes.transferOwnership, (stranger)));
        skip(2 days);
        d.governor.execute(first);
        d.governor.execute(second);
        uint256 takeoverAt = vm.getBlockTimestamp() + 90 days;
        _seizeAndStretch();

        skip(8 days);
        uint256 exit = unbondAs(operator, 12_000e18);
        skip(30 days - 1);
        uint256 id = raise(session);
        vote(id, false);
        appealAs(client, id);
        finalize(id);

        vm.assertEq(disputes.arbitrator(), address(jury));
        vm.prank(stranger);
        expectError(StakingManager.NotDisputeManager.selector, abi.encode(stranger));
        staking.slash(operator, 12_000e18, stranger);
        vm.assertEq(withdrawAs(operator, exit), 12_000e18);
        // There would have been time for a slash to wait, too.
        vm.assertLt(vm.getBlockTimestamp() + 14 days, takeoverAt);

        vm.warp(takeoverAt);
        vm.prank(stranger);
        (uint256 fromWhoStayed,) = staking.slash(bigJuror, 15_000e18, stranger);
        vm.assertEq(fromWhoStayed, 15_000e18 / 4);
    }

    function test_namingAnotherSuccessorStartsTheNoticeAgain() external {
        vm.startPrank(timelock);
        staking.setDisputeManager(alice);
        disputes.setArbitrator(address(d.quorum));
        skip(90 days - 1);
        staking.setDisputeManager(bob);
        disputes.setArbitrator(address(jury));
        skip(90 days - 1);

        vm.assertEq(staking.disputeManager(), address(disputes));
        (address next, uint256 effectiveAt) = staking.nextDisputeManager();
        vm.assertEq(abi.encode(next, effectiveAt), abi.encode(bob, vm.getBlockTimestamp() + 1));
        (next,) = disputes.nextArbitrator();
        vm.assertEq(abi.encode(disputes.arbitrator(), next), abi.encode(jury, jury));
    }

    function test_theGovernorsOwnSettingsHaveBounds() external {
        _refuses(abi.encodeCall(d.governor.setVotingDelay, (0)), "votingDelay", 1 hours, 14 days);
        _refuses(abi.encodeCall(d.governor.setVotingPeriod, (0)), "votingPeriod", 1 days, 30 days);
        _refuses(abi.encodeCall(d.governor.setProposalThreshold, (0)), "proposalThreshold", 1000e18, 5_000_000e18);
        _refuses(abi.encodeCall(d.governor.updateQuorumNumerator, (0)), "quorumNumerator", 1, 30);
    }

    function test_theTimelocksDelayHasBounds() external {
        expectError(TimelockController.TimelockUnauthorizedCaller.selector, abi.encode(this));
        d.timelock.updateDelay(0);

        vm.startPrank(timelock);
        expectOutOfBounds("minDelay", 1 days - 1, 1 days, 30 days);
        d.timelock.updateDelay(1 days - 1);
        expectOutOfBounds("minDelay", 30 days + 1, 1 days, 30 days);
        d.timelock.updateDelay(30 days + 1);
        d.timelock.updateDelay(1 days);
        vm.assertEq(d.timelock.getMinDelay(), 1 days);
    }

    function test_onlyGovernanceMintsAndAtMostFivePercentAYear() external {
        expectError(Ownable.OwnableUnauthorizedAccount.selector, abi.encode(this));
        zai.mint(stranger, 1);
        vm.startPrank(timelock);
        expectOutOfBounds("amount", 5_000_000e18 + 1, 1, 5_000_000e18);
        zai.mint(stranger, 5_000_000e18 + 1);
        zai.mint(stranger, 5_000_000e18);

        skip(365 days - 1);
        expectError(AIOUMToken.MintTooSoon.selector, abi.encode(vm.getBlockTimestamp() + 1));
        zai.mint(stranger, 1);
    }

    function test_mintingNeverPassesTheCap() external {
        vm.startPrank(timelock);
        for (uint256 year = 0; year < 47; ++year) {
            zai.mint(stranger, zai.totalSupply() / 20);
            skip(365 days);
        }
        uint256 tooMuch = zai.cap() - zai.totalSupply() + 1;
        expectError(ERC20Capped.ERC20ExceededCap.selector, abi.encode(1_000_000_000e18 + 1, 1_000_000_000e18));
        zai.mint(stranger, tooMuch);
    }

    function test_zaiTakesPermitsAndBurnsItsVotes() external {
        bytes32 kind = keccak256("Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)");
        bytes32 permit = keccak256(abi.encode(kind, alice, this, 1e18, 0, type(uint256).max));
        bytes memory signature = sign(alice, keccak256(abi.encodePacked(hex"1901", zai.DOMAIN_SEPARATOR(), permit)));
        (bytes32 r, bytes32 s) = abi.decode(signature, (bytes32, bytes32));
        zai.permit(alice, address(this), 1e18, type(uint256).max, uint8(signature[64]), r, s);

        zai.burnFrom(alice, 1e18);
        vm.assertEq(zai.nonces(alice), 1);
        vm.assertEq(zai.getVotes(alice), 3_999_999e18);
    }

    function _seizeAndStretch() private {
        StakingParams memory slowExit = staking.params();
        slowExit.unbondingPeriod = 30 days;
        DisputeParams memory slowCourt = disputes.params();
        slowCourt.disputeTimeout = 7 days;
        slowCourt.escalationPeriod = 30 days;
        vm.startPrank(stranger);
        staking.setDisputeManager(stranger);
        staking.setParams(slowExit);
        disputes.setArbitrator(address(d.quorum));
        disputes.setParams(slowCourt);
        vm.stopPrank();
    }

    function _operationOf(uint256 proposal) private view returns (bytes32) {
        (address[] memory targets, uint256[] memory values, bytes[] memory calls, bytes32 descriptionHash) =
            d.governor.proposalDetails(proposal);
        bytes32 salt = bytes20(address(d.governor)) ^ descriptionHash;
        return d.timelock.hashOperationBatch(targets, values, calls, 0, salt);
    }

    function _veto(bytes32 operation) private {
        vm.prank(guardian);
        d.timelock.cancel(operation);
    }

    function _refuses(bytes memory call, string memory name, uint256 min, uint256 max) private {
        uint256 proposal = _pass(address(d.governor), call);
        skip(2 days);
        expectOutOfBounds(name, 0, min, max);
        d.governor.execute(proposal);
    }

    function _enfranchise(address holder, uint256 amount) private {
        giveZai(holder, amount);
        vm.prank(holder);
        zai.delegate(holder);
    }

    function _propose(address proposer, address target, bytes memory call) private returns (uint256) {
        (address[] memory targets, bytes[] memory calls) = (new address[](1), new bytes[](1));
        (targets[0], calls[0]) = (target, call);
        vm.prank(proposer);
        return d.governor.propose(targets, new uint256[](1), calls, "A proposal");
    }

    function _voteAndWait(address voter, uint256 proposal) private {
        skip(1 days + 1);
        vm.prank(voter);
        d.governor.castVote(proposal, FOR);
        skip(7 days);
    }

    /// @dev Leaves the proposal queued.
    function _pass(address target, bytes memory call) private returns (uint256 proposal) {
        proposal = _propose(alice, target, call);
        _voteAndWait(alice, proposal);
        d.governor.queue(proposal);
    }

    function _assertState(uint256 proposal, IGovernor.ProposalState expected) private view {
        vm.assertEq(uint8(d.governor.state(proposal)), uint8(expected), "proposal state");
    }
}
