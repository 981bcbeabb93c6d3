// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {IPaymentErrors} from "../../src/interfaces/IPaymentErrors.sol";
import {ETH, Redemption, Session, SessionTerms, Status, TopUp} from "../../src/interfaces/IPaymentManager.sol";
import {Outcome, World} from "./World.sol";

/// @notice What clients and nodes do with sessions. An action that is not possible does nothing.
abstract contract SessionActions is World {
    function openSession(uint256 who, uint256 which, uint256 deposit) public {
        address asset = assets[which % assets.length];
        uint256 price = asset == ETH ? ETH_PRICE : PRICE;
        SessionTerms memory terms = newTerms(asset, bound(deposit, price, 1000 * price));
        uint256 node = who / 2 % 2;
        (terms.client, terms.operator, terms.serviceId) = (clients[who % 2], operators[node], services[node]);
        if (!canMove(asset, terms.client)) return;
        if (payment.activeSessionCount(terms.operator) >= staking.maxConcurrent(terms.operator)) return;

        sessions.push(open(terms));
        note(Outcome.Opened);
    }

    function topUpSession(uint256 which, uint256 amount) external {
        (uint256 id, Session memory session) = _anOpenSession(which);
        if (id == 0 || session.closeRequested || clock > session.deadline) return;
        if (!canMove(session.asset, session.client)) return;
        if (payment.activeSessionCount(session.operator) > staking.maxConcurrent(session.operator)) return;

        amount = bound(amount, 1, 100 * session.price);
        vm.prank(session.client);
        payment.topUp{value: session.asset == ETH ? amount : 0}(
            TopUp({sessionId: id, deposited: session.deposited, amount: amount})
        );
        note(Outcome.ToppedUp);
    }

    /// @notice The client signs a voucher, and the node takes some or all of it, alone or in a batch.
    function redeem(uint256 which, uint256 signed, uint256 amount, uint256 how) external {
        (uint256 id, Session memory session) = _anOpenSession(which);
        if (id == 0) return;
        signed = bound(signed, session.spent, session.deposited);
        amount = bound(amount, session.spent, signed);
        if (signed > highestSigned[id]) highestSigned[id] = signed;
        bytes memory signature = voucher(session.client, id, signed);
        bool close = how % 2 == 0 || amount == session.spent;

        vm.prank(session.operator);
        if (how % 3 == 0) {
            // The second entry repeats the first, and must take nothing.
            Redemption[] memory batch = new Redemption[](2);
            batch[0] = batch[1] = Redemption(id, amount, signed, signature, close);
            payment.redeemBatch(batch);
        } else if (close) {
            payment.settleAmount(id, amount, signed, signature);
        } else {
            payment.claim(id, amount, signed, signature);
        }
        vm.assertEq(payment.getSession(id).spent, amount, "the node took what it asked for");
        note(close ? Outcome.Settled : Outcome.Claimed);
        if (payment.owed(session.operator, session.asset) != 0) note(Outcome.PaymentDeferred);
    }

    /// @notice The node asks for more than was signed, with a real voucher, its own, or another session's.
    function redeemUnsigned(uint256 which, uint256 amount) external {
        (uint256 id, Session memory session) = _anOpenSession(which);
        uint256 signed = highestSigned[id];
        if (id == 0 || signed == session.deposited) return;
        amount = bound(amount, signed + 1, session.deposited);

        vm.startPrank(session.operator);
        vm.expectPartialRevert(IPaymentErrors.AmountAboveVoucher.selector);
        payment.settleAmount(id, amount, signed, voucher(session.client, id, signed));
        Redemption[] memory batch = new Redemption[](3);
        batch[0] = Redemption(id, amount, amount, voucher(session.client, id, signed), true);
        batch[1] = Redemption(id, amount, amount, voucher(session.operator, id, amount), true);
        batch[2] = Redemption(id, amount, amount, voucher(session.client, id ^ 1, amount), false);
        payment.redeemBatch(batch);
        vm.stopPrank();
        note(Outcome.ForgeryRefused);
    }

    /// @notice The client asks to close, and takes its money back once it may.
    function leaveSession(uint256 which) external {
        (uint256 id, Session memory session) = _anOpenSession(which);
        if (id == 0) return;
        if (clock > session.deadline) {
            payment.reclaim(id);
            note(Outcome.Reclaimed);
        } else if (!session.closeRequested) {
            vm.prank(session.client);
            payment.requestClose(id);
        }
    }

    /// @notice USDC blacklists a party, the treasury or the staking manager, or relents.
    function toggleBlacklist(uint256 who) external {
        setBlacklisted(accounts[who % 8], !blacklisted[accounts[who % 8]]);
    }

    /// @notice Everyone takes what a blacklist kept from them.
    function collectDeferred() public {
        for (uint256 i = 0; i < operators.length; ++i) {
            if (blacklisted[address(staking)] || payment.owedToStakers(operators[i], address(usdc)) == 0) continue;
            payment.releaseReward(operators[i], address(usdc));
        }
        for (uint256 i = 0; i < accounts.length; ++i) {
            address account = accounts[i];
            // A client's own balance is followed exactly, so it waits until it can be paid there.
            if (blacklisted[account] && (account == clients[0] || account == clients[1])) continue;
            address to = blacklisted[account] ? stranger : account;
            vm.startPrank(account);
            if (disputes.owed(account) != 0) disputes.withdraw(to);
            if (payment.owed(account, address(usdc)) != 0) {
                payment.withdraw(address(usdc), to);
                note(Outcome.DeferredPaid);
            }
            vm.stopPrank();
        }
    }

    function setBlacklisted(address account, bool listed) internal {
        blacklisted[account] = listed;
        if (listed) usdc.blacklist(account);
        else usdc.unBlacklist(account);
    }

    /// @return id Zero if there is none.
    function _anOpenSession(uint256 seed) private view returns (uint256 id, Session memory session) {
        for (uint256 i = 0; i < sessions.length; ++i) {
            id = sessions[rotate(seed, i, sessions.length)];
            session = payment.getSession(id);
            if (session.status == Status.Open) return (id, session);
        }
        id = 0;
    }
}
