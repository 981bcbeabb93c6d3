// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {Status} from "../../src/interfaces/IPaymentManager.sol";
import {PaymentEvents} from "../../src/libraries/PaymentEvents.sol";
import {Digests} from "../base/Digests.sol";
import {PaymentTest} from "./PaymentTest.sol";

contract DeadlineTest is PaymentTest {
    uint256 private constant DEADLINE = 1_800_086_400;

    uint256 private id;

    function setUp() public override {
        super.setUp();
        id = open(boundTerms(client, address(usdc), 10e6));
    }

    function test_anyoneReclaimsForTheClientOnceItHasPassed() external {
        _claim(3e6);
        vm.warp(DEADLINE);
        expectError(Errors.DeadlineNotPassed.selector, abi.encode(DEADLINE));
        payment.reclaim(id);

        skip(1);
        Balances memory start = balances(address(usdc));
        vm.expectEmit(address(payment));
        emit PaymentEvents.SessionReclaimed(id, 7e6);
        vm.prank(stranger);
        payment.reclaim(id);
        assertPaid(address(usdc), start, 7e6, 0, 0, 0);
        vm.assertEq(payment.activeSessionCount(operator), 0);

        expectError(Errors.WrongStatus.selector, abi.encode(id, Status.Reclaimed));
        payment.reclaim(id);
        expectError(Errors.WrongStatus.selector, abi.encode(id, Status.Reclaimed));
        _claim(4e6);
    }

    function test_anUnknownSessionCannotBeReclaimed() external {
        expectError(Errors.WrongStatus.selector, abi.encode(7, Status.None));
        payment.reclaim(7);
    }

    function test_aClaimRenewsIt() external {
        vm.warp(DEADLINE);
        _claim(1e6);
        vm.assertEq(payment.getSession(id).deadline, DEADLINE + 1 days);
    }

    function test_aLateClaimIsPaidButCannotHoldOffTheRefund() external {
        vm.warp(DEADLINE + 1);
        _claim(3e6);
        vm.assertEq(usdc.balanceOf(operator), 2.55e6);
        payment.reclaim(id);
        assertStatus(id, Status.Reclaimed);
    }

    function test_aCloseRequestFixesItAndTheNodeStillCollects() external {
        skip(1 hours);
        vm.expectEmit(address(payment));
        emit PaymentEvents.CloseRequested(id, DEADLINE);
        vm.prank(client);
        payment.requestClose(id);

        skip(1 hours);
        _claim(3e6);
        vm.assertEq(usdc.balanceOf(operator), 2.55e6);
        vm.assertEq(payment.getSession(id).deadline, DEADLINE);
    }

    function test_onlyTheClientRequestsAClose() external {
        expectError(Errors.NotClient.selector, abi.encode(stranger, client));
        vm.prank(stranger);
        payment.requestClose(id);
    }

    function test_theSignerRequestsACloseThroughAnyoneOnce() external {
        bytes32 digest = Digests.close(address(payment), id);
        vm.expectRevert(Errors.InvalidSignature.selector);
        payment.requestCloseBySig(id, sign(operator, digest));
        vm.expectRevert(Errors.InvalidSignature.selector);
        payment.requestCloseBySig(id, voucher(sessionKey, id, 0));

        payment.requestCloseBySig(id, sign(sessionKey, digest));
        vm.assertTrue(payment.getSession(id).closeRequested);
        expectError(Errors.CloseAlreadyRequested.selector, abi.encode(id));
        payment.requestCloseBySig(id, sign(sessionKey, digest));
    }

    function _claim(uint256 amount) private {
        vm.prank(operator);
        payment.claim(id, amount, amount, voucher(sessionKey, id, amount));
    }
}
