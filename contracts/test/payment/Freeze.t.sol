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

        skip(181 days);
        expectError(Errors.WrongStatus.selector, frozen);
        payment.reclaim(id);
    }

    function test_frozenSessionsLeaveEverySlotToOthers() external {
        uint256 capacity = staking.maxConcurrent(operator);
        for (uint256 i = 0; i < capacity; i++) {
            open();
        }
        vm.assertEq(payment.activeSessionCount(operator), capacity);

        // A full node does not hold up the verdict.
        _resolve(court, false);
        settle(id, 4e6);
        vm.assertEq(payment.activeSessionCount(operator), capacity);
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

    function test_aReopenedSessionEndsWithinOneTimeout() external {
        _resolve(court, false);
        skip(1 days);
        claim(id, 4e6);
        skip(1);
        Balances memory start = balances(address(usdc));
        payment.reclaim(id);
        assertPaid(address(usdc), start, 6e6, 0, 0, 0);
        vm.assertEq(payment.activeSessionCount(operator), 0);
    }

    function test_onlyTheManagerThatFrozeItResolvesIt() external {
        uint256 other = open();
        vm.prank(timelock);
        staking.setDisputeManager(stranger);
        skip(90 days);

        expectError(Errors.NotDisputeManager.selector, abi.encode(court));
        vm.prank(court);
        payment.markDisputed(other);
        expectError(Errors.NotDisputeManager.selector, abi.encode(stranger));
        _resolve(stranger, true);
        vm.assertEq(_resolve(court, true), 7e6);
    }

    function test_aManagerThatNeverRulesCannotHoldItForGood() external {
        skip(180 days);
        expectError(Errors.NotDisputeManager.selector, abi.encode(stranger));
        _resolve(stranger, false);
        skip(1);
        expectError(Errors.NotDisputeManager.selector, abi.encode(client));
        _resolve(client, true);
        _resolve(stranger, false);

        Balances memory start = balances(address(usdc));
        settle(id, 4e6);
        assertPaid(address(usdc), start, 6e6, 0.85e6, 0.05e6, 0.1e6);
        expectError(Errors.WrongStatus.selector, abi.encode(id, Status.Settled));
        _resolve(court, false);
    }

    function test_aManagerCannotFreezeItASecondTime() external {
        skip(179 days);
        _resolve(court, false);
        expectError(Errors.WrongStatus.selector, abi.encode(id, Status.Disputed));
        vm.prank(court);
        payment.markDisputed(id);
    }

    function _resolve(address sender, bool refund) private returns (uint256) {
        vm.prank(sender);
        return payment.resolveDispute(id, refund);
    }
}
