// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {IGovernor} from "@openzeppelin/contracts/governance/IGovernor.sol";
import {TimelockController} from "@openzeppelin/contracts/governance/TimelockController.sol";
import {ERC20Capped} from "@openzeppelin/contracts/token/ERC20/extensions/ERC20Capped.sol";
import {vm} from "../../script/Vm.sol";
import {DisputeStatus} from "../../src/interfaces/IDisputeManager.sol";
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

    function test_anEscalationLeavesTimeForAVote() external {
        uint256 id = raise(open());
        skip(3 days - 1);
        vm.prank(operator);
        jury.escalate(id);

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

    function test_theGuardianCanVetoEvenItsOwnRemoval() external {
        bytes memory removal = abi.encodeCall(d.timelock.revokeRole, (d.timelock.CANCELLER_ROLE(), guardian));
        uint256 proposal = _pass(timelock, removal);
        (address[] memory targets, uint256[] memory values, bytes[] memory calls, bytes32 descriptionHash) =
            d.governor.proposalDetails(proposal);
        bytes32 salt = bytes20(address(d.governor)) ^ descriptionHash;
        bytes32 operation = d.timelock.hashOperationBatch(targets, values, calls, 0, salt);

        vm.prank(guardian);
        d.timelock.cancel(operation);
        _assertState(proposal, IGovernor.ProposalState.Canceled);
    }

    function test_theGuardianProposesWithoutAVoteUntilItIsRevoked() external {
        bytes memory mint = abi.encodeCall(zai.mint, (guardian, 1e18));
        vm.prank(guardian);
        d.timelock.schedule(address(zai), 0, mint, 0, 0, 2 days);
        uint256 proposal =
            _pass(timelock, abi.encodeCall(d.timelock.revokeRole, (d.timelock.PROPOSER_ROLE(), guardian)));
        d.timelock.execute(address(zai), 0, mint, 0, 0);
        vm.assertEq(zai.balanceOf(guardian), 1e18);

        skip(2 days);
        d.governor.execute(proposal);
        vm.assertFalse(d.timelock.hasRole(d.timelock.PROPOSER_ROLE(), guardian));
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

    function test_onlyGovernanceMintsAndNeverPastTheCap() external {
        expectError(Ownable.OwnableUnauthorizedAccount.selector, abi.encode(this));
        zai.mint(stranger, 1);
        vm.startPrank(timelock);
        zai.mint(stranger, 900_000_000e18);
        expectError(ERC20Capped.ERC20ExceededCap.selector, abi.encode(1_000_000_000e18 + 1, 1_000_000_000e18));
        zai.mint(stranger, 1);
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
