// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {Dispute, DisputeStatus, Party} from "../../src/interfaces/IDisputeManager.sol";
import {Session, Status} from "../../src/interfaces/IPaymentManager.sol";
import {Unbonding} from "../../src/staking/StakingUnbonding.sol";
import {Actions} from "./Actions.sol";

/// @notice What must hold after every action, and at the end of every run.
abstract contract Invariants is Actions {
    /// @dev Sums over the sessions and disputes in one asset.
    /// @param forfeitedFees The most that overturned jurors have yet to give up to the treasury.
    /// @param outOfPocket For each client: spent, in escrow, in a bond, or lost in a dispute.
    struct Books {
        uint256 escrow;
        uint256 bondsAndFees;
        uint256 forfeitedFees;
        uint256[2] outOfPocket;
    }

    function checkInvariants() internal view {
        vm.assertEq(vm.getBlockTimestamp(), clock, "time passes between actions");
        Books[3] memory books;
        _nobodySettlesMoreThanWasSigned(books);
        _addDisputes(books[0]);
        for (uint256 i = 0; i < assets.length; ++i) {
            _eachAssetIsConserved(assets[i], books[i]);
            _rewardsOwedAreHeld(assets[i]);
        }
        _stakeFallsOnlyByAnUpheldDisputeOrAnExit();
        for (uint256 i = 0; i < operators.length; ++i) {
            _slashesKeepToTheirCap(operators[i]);
            _slashesKeepToTheirCap(jurors[i]);
            _disputingOneselfCostsMostOfTheSlash(operators[i]);
        }
    }

    /// @notice From any state everyone can get everything out, with no help from governance, a jury or a counterparty.
    function checkNothingIsLocked() internal {
        for (uint256 i = 0; i < accounts.length; ++i) {
            if (blacklisted[accounts[i]]) setBlacklisted(accounts[i], false);
        }
        waitUntil(clock + 17 days);
        advanceDisputes(0, 0);
        executeWaitingSlashes();
        dischargeJurors();
        for (uint256 who = 0; who < 6; ++who) {
            address node = operators[who % 2];
            unbondStake(who, staking.stakeOf(node, holdersOf(node)[who / 2]));
        }
        for (uint256 i = 0; i < operators.length; ++i) {
            vm.prank(operators[i]);
            d.services.delist(services[i]);
        }
        waitUntil(clock + 14 days);
        _takeEverythingOut();

        checkInvariants();
        for (uint256 i = 0; i < assets.length; ++i) {
            vm.assertEq(balanceOf(assets[i], address(payment)), 0, "the escrow empties");
            vm.assertLe(balanceOf(assets[i], address(staking)), 4, "rewards leave, but for fractions of a unit");
        }
        // A fee of one base unit cannot be shared.
        vm.assertLe(usdc.balanceOf(address(disputes)), disputes.disputeCount(), "bonds and fees leave");
        vm.assertEq(zai.balanceOf(address(d.services)), 0, "listing bonds leave");
        vm.assertLe(nodeStake[operators[0]] + nodeStake[operators[1]], 100, "stake leaves, but for wei of rounding");
    }

    function _takeEverythingOut() private {
        for (uint256 i = 0; i < sessions.length; ++i) {
            if (payment.getSession(sessions[i]).status == Status.Open) payment.reclaim(sessions[i]);
        }
        collectDeferred();
        for (uint256 who = 0; who < 6; ++who) {
            claimRewards(who);
            Unbonding[] memory exits = staking.unbondingsOf(holdersOf(operators[who % 2])[who / 2]);
            for (uint256 i = 0; i < exits.length; ++i) {
                takeExit(exits[i]);
            }
        }
        for (uint256 i = 0; i < operators.length; ++i) {
            vm.prank(operators[i]);
            d.services.withdrawBond(services[i]);
        }
    }

    /// @dev Adds each session to `books` on the way.
    function _nobodySettlesMoreThanWasSigned(Books[3] memory books) private view {
        uint256[2] memory active;
        for (uint256 i = 0; i < sessions.length; ++i) {
            Session memory session = payment.getSession(sessions[i]);
            vm.assertLe(session.spent, highestSigned[sessions[i]], "nobody settles more than was signed");

            bool live = session.status == Status.Open || session.status == Status.Disputed;
            Books memory book = books[session.asset == assets[0] ? 0 : session.asset == assets[1] ? 1 : 2];
            book.outOfPocket[session.client == client ? 0 : 1] += live ? session.deposited : session.spent;
            if (!live) continue;
            book.escrow += session.deposited - session.spent;
            if (session.status == Status.Open) ++active[session.operator == operator ? 0 : 1];
        }
        for (uint256 i = 0; i < operators.length; ++i) {
            vm.assertEq(payment.activeSessionCount(operators[i]), active[i], "each open session takes one slot");
        }
    }

    function _addDisputes(Books memory book) private view {
        for (uint256 id = disputes.disputeCount(); id != 0; --id) {
            Dispute memory dispute = disputes.getDispute(id);
            bool isOpen = dispute.status == DisputeStatus.Open;
            bool frozen = payment.getSession(dispute.sessionId).status == Status.Disputed;
            vm.assertTrue(frozen == (isOpen && dispute.frozeEscrow), "a freeze lasts as long as its dispute");

            uint256 who = dispute.client == client ? 0 : 1;
            bool stalled = dispute.status == DisputeStatus.TimedOut && dispute.escalatedBy == Party.Client;
            book.outOfPocket[who] += dispute.juryFee;
            if (isOpen || stalled || dispute.status == DisputeStatus.Rejected) book.outOfPocket[who] += dispute.bond;
            if (isOpen) book.bondsAndFees += dispute.bond + dispute.juryFee;
            book.bondsAndFees += disputes.juryFeeOf(id, bigJuror) + disputes.juryFeeOf(id, smallJuror);
            if (disputes.isOverturned(id, bigJuror) || disputes.isOverturned(id, smallJuror)) {
                book.forfeitedFees += dispute.juryFee;
            }
        }
    }

    function _eachAssetIsConserved(address asset, Books memory book) private view {
        vm.assertEq(heldByAll(asset), supply[asset], "nothing reaches an outsider");
        bool isUsdc = asset == address(usdc);
        for (uint256 i = 0; i < 2; ++i) {
            uint256 has = balanceOf(asset, clients[i]) + book.outOfPocket[i];
            if (isUsdc) has += payment.owed(clients[i], asset) + disputes.owed(clients[i]);
            vm.assertEq(has, supply[asset] / 2, "a client loses only what it signed for or staked on a dispute");
        }
        if (isUsdc) {
            for (uint256 i = 0; i < accounts.length; ++i) {
                book.escrow += payment.owed(accounts[i], asset);
                book.bondsAndFees += disputes.owed(accounts[i]);
            }
            book.escrow += payment.owedToStakers(operators[0], asset) + payment.owedToStakers(operators[1], asset);
            uint256 held = usdc.balanceOf(address(disputes));
            vm.assertGe(held, book.bondsAndFees, "bonds and fees are held");
            // Until one juror claims, each one's part is rounded down.
            uint256 owned = book.bondsAndFees + book.forfeitedFees + disputes.disputeCount();
            vm.assertLe(held, owned, "no bond or fee is without an owner");
        }
        vm.assertEq(balanceOf(asset, address(payment)), book.escrow, "the escrow holds exactly what it owes");
    }

    function _rewardsOwedAreHeld(address asset) private view {
        uint256 held = balanceOf(asset, address(staking));
        vm.assertEq(staking.rewardsOwed(asset), held, "every reward that arrives is credited");
        if (held == 0) return;
        uint256 pending;
        for (uint256 who = 0; who < 6; ++who) {
            address node = operators[who % 2];
            pending += staking.pendingRewards(node, holdersOf(node)[who / 2], asset);
        }
        vm.assertLe(pending, held, "rewards owed never exceed rewards held");
        vm.assertGe(pending + 4, held, "only fractions of a unit are not yet claimable");
    }

    function _stakeFallsOnlyByAnUpheldDisputeOrAnExit() private view {
        uint256 total = staking.selfStakeOf(bigJuror) + staking.selfStakeOf(smallJuror);
        for (uint256 i = 0; i < operators.length; ++i) {
            address node = operators[i];
            uint256 sum;
            for (uint256 j = 0; j < 3; ++j) {
                address holder = holdersOf(node)[j];
                (uint256 position,) = positionOf(node, holder);
                vm.assertGe(position, leastStake[node][holder], "a holder loses only its part of upheld disputes");
                sum += position;
            }
            vm.assertLe(sum, nodeStake[node], "holders have no more than their node");
            total += nodeStake[node];
        }
        vm.assertEq(zai.balanceOf(address(staking)), total, "all stake is held");
        vm.assertEq(zai.balanceOf(address(disputes)), 0, "all that is slashed is passed on");
    }

    function _slashesKeepToTheirCap(address node) private view {
        Cut[] storage all = cuts[node];
        uint256 sum;
        for (uint256 i = all.length; i != 0 && all[i - 1].time + 14 days > all[all.length - 1].time; --i) {
            sum += all[i - 1].fraction;
        }
        vm.assertLe(sum, 0.25e18, "slashes take at most a quarter in 14 days");
    }

    /// @dev Were every client the operator in disguise, this is all that it would get back.
    function _disputingOneselfCostsMostOfTheSlash(address node) private view {
        uint256 rewards;
        for (uint256 id = disputes.disputeCount(); id != 0; --id) {
            Dispute memory dispute = disputes.getDispute(id);
            vm.assertLe(dispute.slashed, dispute.slashAmount + 1, "no more is cut than the dispute said");
            if (dispute.operator == node) rewards += dispute.reward;
        }
        // The exits can be worth a few wei less than their queue.
        vm.assertLe(rewards, ownLoss[node] / 5 + 100, "nobody ends a dispute against itself richer");
    }
}
