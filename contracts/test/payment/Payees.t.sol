// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {ReentrancyGuard} from "@openzeppelin/contracts/utils/ReentrancyGuard.sol";
import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {ETH, Rating, Redemption, SessionTerms, Status, TopUp} from "../../src/interfaces/IPaymentManager.sol";
import {PaymentEvents} from "../../src/libraries/PaymentEvents.sol";
import {HostilePayee, Misbehaving} from "../base/Mocks.sol";
import {PaymentTest} from "./PaymentTest.sol";

/// @notice Honest, but gives up at once when short of gas, which leaves the escrow enough to record a debt with.
contract CostlyWallet {
    receive() external payable {
        require(gasleft() > 45_000, "too little gas");
    }
}

/// @notice Payees that cannot or will not take their money, and callers who try to make it look so.
contract PayeesTest is PaymentTest {
    HostilePayee private payee = new HostilePayee();
    Redemption[] private batch;

    function test_aHostileClientCostsTheNodeBoundedGasAndNoMoney() external {
        Misbehaving.Habit[3] memory habits =
            [Misbehaving.Habit.Revert, Misbehaving.Habit.BurnGas, Misbehaving.Habit.HugeRevert];
        for (uint256 i = 0; i < habits.length; i++) {
            uint256 id = _openAsPayee();
            payee.setHabit(habits[i]);
            vm.expectEmit(address(payment));
            emit PaymentEvents.PaymentDeferred(address(payee), ETH, 0.8 ether);
            vm.prank(operator);
            payment.settle{gas: 400_000}(id, 0.2 ether, voucher(sessionKey, id, 0.2 ether));
        }
        vm.assertEq(operator.balance, 0.51 ether);
        vm.assertEq(payment.owed(address(payee), ETH), 2.4 ether);

        vm.startPrank(address(payee));
        vm.expectRevert();
        payment.withdraw(ETH, address(payee));
        payment.withdraw(ETH, stranger);
        vm.assertEq(stranger.balance, 2.4 ether);
        vm.assertEq(address(payment).balance, 0);
        vm.expectRevert(Errors.NothingOwed.selector);
        payment.withdraw(ETH, stranger);
    }

    function test_aBlacklistedPayeeBlocksNobody() external {
        address[3] memory payees = [client, operator, treasury];
        uint24[3] memory dues = [7e6, 2.55e6, 0.15e6];
        for (uint256 i = 0; i < payees.length; i++) {
            uint256 id = open();
            Balances memory start = balances(address(usdc));
            usdc.blacklist(payees[i]);
            settle(id, 3e6);
            vm.assertEq(payment.owed(payees[i], address(usdc)), dues[i]);
            vm.assertEq(usdc.balanceOf(address(payment)), dues[i]);

            usdc.unBlacklist(payees[i]);
            vm.prank(payees[i]);
            payment.withdraw(address(usdc), payees[i]);
            assertPaid(address(usdc), start, 7e6, 2.55e6, 0.15e6, 0.3e6);
        }
    }

    function test_aPausedTokenDelaysEveryoneAndLosesNothing() external {
        uint256 id = open();
        Balances memory start = balances(address(usdc));
        usdc.pause();
        settle(id, 3e6);
        vm.assertEq(payment.owedToStakers(operator, address(usdc)), 0.3e6);
        vm.expectRevert(bytes("Pausable: paused"));
        payment.releaseReward(operator, address(usdc));

        usdc.unpause();
        payment.releaseReward(operator, address(usdc));
        address[3] memory payees = [client, operator, treasury];
        for (uint256 i = 0; i < payees.length; i++) {
            vm.prank(payees[i]);
            payment.withdraw(address(usdc), payees[i]);
        }
        assertPaid(address(usdc), start, 7e6, 2.55e6, 0.15e6, 0.3e6);
        vm.assertEq(staking.rewardsOwed(address(usdc)), 0.3e6);
        vm.expectRevert(Errors.NothingOwed.selector);
        payment.releaseReward(operator, address(usdc));
    }

    function test_aDeferredRewardThatStakingNoLongerTakesGoesToTheTreasury() external {
        usdc.blacklist(address(staking));
        settle(open(), 3e6);
        vm.prank(timelock);
        staking.setRewardAsset(address(usdc), false);
        payment.releaseReward(operator, address(usdc));
        vm.assertEq(usdc.balanceOf(treasury), 0.45e6);
    }

    function test_aWithdrawalCannotBeSentNowhere() external {
        expectError(Errors.InvalidAddress.selector, abi.encode(address(0)));
        payment.withdraw(ETH, address(0));
        expectError(Errors.InvalidAddress.selector, abi.encode(payment));
        payment.withdraw(address(usdc), address(payment));
    }

    function test_aPayeeCanReenterNothing() external {
        SessionTerms memory terms;
        TopUp memory more;
        bytes[19] memory calls = [
            abi.encodeCall(payment.openSession, (1, ETH, 0)),
            abi.encodeCall(payment.openSessionWithTerms, (terms)),
            abi.encodeCall(payment.openSessionWithPermit, (terms, 0, 0, 0, 0, "")),
            abi.encodeCall(payment.openSessionWithAuthorization, (terms, fee, 0, 0, "")),
            abi.encodeCall(payment.openSessionWithPermit2, (terms, fee, 0, "")),
            abi.encodeCall(payment.topUp, (more)),
            abi.encodeCall(payment.topUpWithAuthorization, (more, fee, 0, 0, "")),
            abi.encodeCall(payment.topUpWithPermit2, (more, fee, 0, "")),
            abi.encodeCall(payment.settle, (0, 0, "")),
            abi.encodeCall(payment.settleAmount, (0, 0, 0, "")),
            abi.encodeCall(payment.claim, (0, 0, 0, "")),
            abi.encodeCall(payment.redeemBatch, (new Redemption[](0))),
            abi.encodeCall(payment.redeemAndRate, (new Redemption[](0), new Rating[](0))),
            abi.encodeCall(payment.requestClose, (0)),
            abi.encodeCall(payment.reclaim, (0)),
            abi.encodeCall(payment.withdraw, (ETH, stranger)),
            abi.encodeCall(payment.releaseReward, (operator, ETH)),
            abi.encodeCall(payment.markDisputed, (0)),
            abi.encodeCall(payment.resolveDispute, (0, true))
        ];
        for (uint256 i = 0; i < calls.length; i++) {
            uint256 id = _openAsPayee();
            payee.setReentry(address(payment), calls[i]);
            vm.prank(operator);
            payment.settle(id, 0, "");
            vm.assertEq(payee.reentryReply(), abi.encodePacked(ReentrancyGuard.ReentrancyGuardReentrantCall.selector));
        }
    }

    function test_aRefusalWithTooLittleGasIsNotBelieved() external {
        uint256 id = open();
        usdc.blacklist(client);
        vm.expectPartialRevert(Errors.InsufficientGas.selector);
        vm.prank(operator);
        payment.settle{gas: 240_000}(id, 0, "");
    }

    /// @dev Under every gas limit, the one that an estimate would find included, a batch pays everyone or reverts.
    function test_noGasLimitDefersAnHonestPayeeOrSkipsAGoodEntry() external {
        for (uint256 i = 0; i < 3; i++) {
            batch.push(entry(client, open(newTerms(assets()[i], i == 2 ? ETH_PRICE : 10e6)), 3e6, true));
        }
        vm.startPrank(operator);
        _sendWithLeastGas(abi.encodeCall(payment.redeemBatch, (batch)));
        for (uint256 i = 0; i < 3; i++) {
            assertStatus(batch[i].sessionId, Status.Settled);
            vm.assertEq(balanceOf(assets()[i], address(payment)), 0);
        }
    }

    function test_noGasLimitDefersTheRefundOfACostlyWallet() external {
        address wallet = address(new CostlyWallet());
        vm.deal(wallet, 1 ether);
        uint256 id = open(boundTerms(wallet, ETH, 1 ether));
        skip(1 days + 1);
        _sendWithLeastGas(abi.encodeCall(payment.reclaim, (id)));
        vm.assertEq(wallet.balance, 1 ether);
    }

    function _sendWithLeastGas(bytes memory data) private {
        bool sent = false;
        for (uint256 limit = 20_000; !sent && limit < 1_500_000; limit += 500) {
            (sent,) = address(payment).call{gas: limit}(data);
        }
        vm.assertTrue(sent);
    }

    function _openAsPayee() private returns (uint256) {
        vm.deal(address(payee), 1 ether);
        return open(boundTerms(address(payee), ETH, 1 ether));
    }
}
