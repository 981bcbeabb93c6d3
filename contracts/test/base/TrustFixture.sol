// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {CommitRevealArbitrator} from "../../src/CommitRevealArbitrator.sol";
import {DisputeManager} from "../../src/DisputeManager.sol";
import {DisputeParams, DisputeStatus} from "../../src/interfaces/IDisputeManager.sol";
import {SessionTerms} from "../../src/interfaces/IPaymentManager.sol";
import {Bounds} from "../../src/libraries/Bounds.sol";
import {Fixture} from "./Fixture.sol";

/// @notice The deployed system with two jurors, who reach the quorum only together, and two would-be delegators.
abstract contract TrustFixture is Fixture {
    string internal constant EVIDENCE = "ipfs://evidence";
    bytes32 internal constant SALT = "salt";

    DisputeManager internal disputes;
    CommitRevealArbitrator internal jury;

    address internal bigJuror = newAccount("big juror");
    address internal smallJuror = newAccount("small juror");
    address internal alice = newAccount("alice");
    address internal bob = newAccount("bob");

    function setUp() public virtual override {
        super.setUp();
        (disputes, jury) = (d.disputes, d.commitReveal);
        stakeAs(bigJuror, 15_000e18);
        stakeAs(smallJuror, 5_000e18);
        vm.prank(client);
        usdc.approve(address(disputes), type(uint256).max);
        skip(1);
    }

    function delegateAs(address holder, address node, uint256 amount) internal {
        giveZai(holder, amount);
        vm.startPrank(holder);
        zai.approve(address(staking), amount);
        staking.delegate(node, amount);
        vm.stopPrank();
    }

    function unbondAs(address holder, uint256 amount) internal returns (uint256 id) {
        vm.prank(holder);
        return staking.unbond(operator, amount);
    }

    function withdrawAs(address holder, uint256 id) internal returns (uint256 amount) {
        vm.prank(holder);
        return staking.withdraw(id);
    }

    /// @notice Slashes `operator` with no dispute around it.
    function slash(uint256 amount) internal returns (uint256 slashed, uint256 ownPart) {
        vm.prank(address(disputes));
        return staking.slash(operator, amount, treasury);
    }

    function raise(uint256 sessionId) internal returns (uint256 disputeId) {
        vm.prank(payment.getSession(sessionId).client);
        return disputes.raiseDispute(sessionId, EVIDENCE);
    }

    function commitAs(address juror, uint256 disputeId, bool uphold) internal {
        vm.prank(juror);
        jury.commit(disputeId, keccak256(abi.encode(block.chainid, jury, disputeId, juror, uphold, SALT)));
    }

    function revealAs(address juror, uint256 disputeId, bool uphold) internal {
        vm.prank(juror);
        jury.reveal(disputeId, uphold, SALT);
    }

    /// @notice Both jurors vote the same way, and voting ends.
    function vote(uint256 disputeId, bool uphold) internal {
        commitAs(bigJuror, disputeId, uphold);
        commitAs(smallJuror, disputeId, uphold);
        vm.warp(jury.commitEndsAt(disputeId));
        revealAs(bigJuror, disputeId, uphold);
        revealAs(smallJuror, disputeId, uphold);
        vm.warp(jury.getCase(disputeId).votingEndsAt);
    }

    function judge(uint256 disputeId, bool uphold) internal {
        vote(disputeId, uphold);
        finalize(disputeId);
    }

    /// @notice Waits out the time to appeal, or to rule, and carries out the verdict.
    function finalize(uint256 disputeId) internal {
        uint256 staleAt = disputes.staleAtOf(disputeId);
        if (vm.getBlockTimestamp() < staleAt) vm.warp(staleAt);
        jury.finalize(disputeId);
    }

    function appealAs(address party, uint256 disputeId) internal {
        vm.prank(party);
        jury.appeal(disputeId);
    }

    function escalateAs(address party, uint256 disputeId) internal {
        vm.prank(party);
        jury.escalate(disputeId);
    }

    function rule(uint256 disputeId, bool upheld) internal {
        vm.prank(timelock);
        jury.rule(disputeId, upheld);
    }

    /// @notice `account` opens `count` sessions with `operator` and disputes each. Their ids start at `first`.
    function raiseMany(address account, uint256 count) internal returns (uint256 first) {
        usdc.mint(account, count * 22e6);
        vm.startPrank(account);
        usdc.approve(address(payment), type(uint256).max);
        usdc.approve(address(disputes), type(uint256).max);
        vm.stopPrank();
        first = disputes.disputeCount() + 1;
        for (uint256 i = 0; i < count; ++i) {
            SessionTerms memory terms = newTerms(address(usdc), 10e6);
            terms.client = account;
            raise(open(terms));
        }
    }

    /// @notice The jurors uphold every dispute from `first` on, all raised this second, and voting ends.
    function upholdFrom(uint256 first, address[] memory jurors) internal {
        uint256 last = disputes.disputeCount();
        for (uint256 i = 0; i < jurors.length; ++i) {
            for (uint256 id = first; id <= last; ++id) {
                commitAs(jurors[i], id, true);
            }
        }
        skip(1 days);
        for (uint256 i = 0; i < jurors.length; ++i) {
            for (uint256 id = first; id <= last; ++id) {
                revealAs(jurors[i], id, true);
            }
        }
        skip(1 days);
    }

    /// @notice Both jurors uphold every dispute from `first` on, and nobody appeals.
    function judgeFrom(uint256 first) internal {
        address[] memory jurors = new address[](2);
        (jurors[0], jurors[1]) = (bigJuror, smallJuror);
        upholdFrom(first, jurors);
        finalizeFrom(first);
    }

    function finalizeFrom(uint256 first) internal {
        for (uint256 id = first; id <= disputes.disputeCount(); ++id) {
            finalize(id);
        }
    }

    /// @notice Waits for the cap, and carries out every slash that waits against `operator`.
    function executeSlashes() internal {
        vm.warp(staking.slashCapResetsAt(operator));
        for (uint256 id = 1; id <= disputes.disputeCount(); ++id) {
            if (disputes.getDispute(id).slashWaiting != 0) disputes.executeSlash(id);
        }
    }

    function setDisputeParams(DisputeParams memory params) internal {
        vm.prank(timelock);
        disputes.setParams(params);
    }

    function expectOutOfBounds(string memory parameter, uint256 value, uint256 min, uint256 max) internal {
        expectError(Bounds.OutOfBounds.selector, abi.encode(parameter, value, min, max));
    }

    function assertOutcome(uint256 disputeId, DisputeStatus expected) internal view {
        vm.assertEq(uint8(disputes.statusOf(disputeId)), uint8(expected), "dispute status");
    }
}
