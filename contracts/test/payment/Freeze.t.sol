// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {Status, TopUp} from "../../src/interfaces/IPaymentManager.sol";
import {PaymentEvents} from "../../src/libraries/PaymentEvents.sol";
import {PaymentTest} from "./PaymentTest.sol";

/// @notice The escrow's side of a dispute.
contract FreezeTest is PaymentTest {
    uint256 private id;
    address private court;

    function setUp() public override {
        super.setUp();
        court = address(d.disputes);
        id = open();
        claim(id, 3e6);
        vm.prank(court);
        payment.markDisputed(id);
    }

    function test_nothingMovesWhileFrozen() external {
        bytes memory frozen = abi.encode(id, Status.Disputed);
        expectError(Errors.WrongStatus.selector, frozen);
        claim(id, 4e6);
        expectError(Errors.WrongStatus.selector, frozen);
        settle(id, 3e6);
        expectError(Errors.WrongStatus.selector, frozen);
        vm.prank(client);
        payment.topUp(TopUp({sessionId: id, deposited: 10e6, amount: 1}));
        expectError(Errors.WrongStatus.selector, frozen);
        vm.prank(court);
        payment.markDisputed(id);

        skip(180 days);
        expectError(Errors.DeadlineNotPassed.selector, abi.encode(vm.getBlockTimestamp()));
        payment.reclaim(id);
        vm.assertEq(payment.activeSessionCount(operator), 1);
    }

    function test_aRefundIsOfUnclaimedEscrowOnly() external {
        Balances memory start = balances(address(usdc));
        vm.expectEmit(address(payment));
        emit PaymentEvents.SessionRefunded(id, 7e6);
        vm.assertEq(_resolve(court, true), 7e6);
        assertPaid(address(usdc), start, 7e6, 0, 0, 0);
        vm.assertEq(payment.activeSessionCount(operator), 0);

        expectError(Errors.WrongStatus.selector, abi.encode(id, Status.Refunded));
        _resolve(court, true);
    }

    function test_aBlacklistedClientCannotBlockTheVerdict() external {
        usdc.blacklist(client);
        _resolve(court, true);
        vm.assertEq(payment.owed(client, address(usdc)), 7e6);
    }

    function test_aRejectionGivesTheNodeAWholeTimeout() external {
        skip(3 days);
        vm.assertEq(_resolve(court, false), 0);
        vm.assertEq(payment.getSession(id).deadline, vm.getBlockTimestamp() + 1 days);
        settle(id, 4e6);
        vm.assertEq(usdc.balanceOf(operator), 3.4e6);
    }

    function test_onlyTheManagerThatFrozeItResolvesIt() external {
        uint256 other = open();
        vm.prank(timelock);
        payment.setDisputeManager(stranger);

        expectError(Errors.NotDisputeManager.selector, abi.encode(court));
        vm.prank(court);
        payment.markDisputed(other);
        expectError(Errors.NotDisputeManager.selector, abi.encode(stranger));
        _resolve(stranger, true);
        vm.assertEq(_resolve(court, true), 7e6);
    }

    function test_aManagerThatNeverRulesCannotHoldItForGood() external {
        skip(180 days + 1);
        Balances memory start = balances(address(usdc));
        payment.reclaim(id);
        assertPaid(address(usdc), start, 7e6, 0, 0, 0);
        expectError(Errors.WrongStatus.selector, abi.encode(id, Status.Reclaimed));
        _resolve(court, false);
    }

    function _resolve(address sender, bool refund) private returns (uint256) {
        vm.prank(sender);
        return payment.resolveDispute(id, refund);
    }
}
