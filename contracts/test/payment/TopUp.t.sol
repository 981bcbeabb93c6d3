// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {ETH, Status, TopUp} from "../../src/interfaces/IPaymentManager.sol";
import {PaymentEvents} from "../../src/libraries/PaymentEvents.sol";
import {PaymentTest} from "./PaymentTest.sol";

contract TopUpTest is PaymentTest {
    uint256 private id;
    TopUp private request;

    function setUp() public override {
        super.setUp();
        id = open();
        request = TopUp({sessionId: id, deposited: 10e6, amount: 5e6});
    }

    function test_raisesWhatCanBeSettledButNotTheDeadline() external {
        skip(1 hours);
        vm.expectEmit(address(payment));
        emit PaymentEvents.SessionToppedUp(id, 5e6, 15e6);
        _send();
        vm.assertEq(payment.getSession(id).deadline, 1_800_086_400);

        Balances memory start = balances(address(usdc));
        settle(id, 12e6);
        assertPaid(address(usdc), start, 3e6, 10.2e6, 0.6e6, 1.2e6);
    }

    function test_inEther() external {
        request = TopUp({sessionId: open(newTerms(ETH, 1 ether)), deposited: 1 ether, amount: 2 ether});
        expectError(Errors.WrongValue.selector, abi.encode(0, 2 ether));
        _send();
        vm.prank(client);
        payment.topUp{value: 2 ether}(request);
        _assertDeposited(ETH, 3 ether);
    }

    function test_byAuthorizationDepositsOnce() external {
        bytes memory signature = signTopUpAuthorization(request);
        payment.topUpWithAuthorization(request, fee, 0, EXPIRY, signature);
        expectError(Errors.StaleTopUp.selector, abi.encode(10e6, 15e6));
        payment.topUpWithAuthorization(request, fee, 0, EXPIRY, signature);
        _assertDeposited(address(usdc), 15e6);
    }

    function test_byPermit2InUsdt() external {
        request.sessionId = open(newTerms(usdt, 10e6));
        payment.topUpWithPermit2(request, fee, EXPIRY, signTopUpPermit2(usdt, request));
        _assertDeposited(usdt, 15e6);
    }

    function test_aRelayerCannotMoveItToAnotherSession() external {
        (bytes memory authorization, bytes memory permit2) =
            (signTopUpAuthorization(request), signTopUpPermit2(address(usdc), request));
        request.sessionId = open();
        vm.expectRevert(bytes("FiatTokenV2: invalid signature"));
        payment.topUpWithAuthorization(request, fee, 0, EXPIRY, authorization);
        vm.expectRevert(abi.encodeWithSignature("InvalidSigner()"));
        payment.topUpWithPermit2(request, fee, EXPIRY, permit2);
    }

    function test_nobodyElseDrawsOnTheClientsAllowance() external {
        expectError(Errors.NotClient.selector, abi.encode(operator, client));
        vm.prank(operator);
        payment.topUp(request);
    }

    function test_refusesNothingAndTooMuch() external {
        request.amount = 0;
        vm.expectRevert(Errors.ZeroAmount.selector);
        _send();
        request.amount = 2 ** 96 - 10e6;
        expectError(Errors.DepositTooLarge.selector, abi.encode(2 ** 96, 2 ** 96 - 1));
        _send();
        request.amount = type(uint256).max;
        expectError(Errors.DepositTooLarge.selector, abi.encode(type(uint256).max, 2 ** 96 - 1));
        _send();
    }

    function test_refusesASessionThatIsEnding() external {
        vm.prank(timelock);
        payment.setAllowedAsset(address(usdc), false);
        expectError(Errors.AssetNotAllowed.selector, abi.encode(usdc));
        _send();

        skip(1 days + 1);
        expectError(Errors.DeadlinePassed.selector, abi.encode(1_800_086_400));
        _send();

        vm.prank(client);
        payment.requestClose(id);
        expectError(Errors.CloseAlreadyRequested.selector, abi.encode(id));
        _send();

        settle(id, 0);
        expectError(Errors.WrongStatus.selector, abi.encode(id, Status.Settled));
        _send();
    }

    function test_anOperatorThatHasLeftTakesNoMoreMoneyAndHoldsNoneForLong() external {
        vm.prank(operator);
        staking.unbond(operator, 12_000e18);
        request.amount = 5_000e6;
        expectError(Errors.NodeNotActive.selector, abi.encode(operator));
        _send();

        skip(23 hours);
        claim(id, 1e6);
        vm.assertEq(usdc.balanceOf(operator), 0.85e6, "served calls are still paid");
        skip(1 hours + 1);
        payment.reclaim(id);
        vm.assertEq(usdc.balanceOf(client), 1_000_000e6 - 1e6);
    }

    function test_theStakeMustCoverEveryOpenSession() external {
        uint256 last;
        for (uint256 i = 1; i < 120; i++) {
            last = open();
        }
        vm.prank(operator);
        staking.unbond(operator, 100e18);
        skip(1 hours);
        expectError(Errors.NodeAtCapacity.selector, abi.encode(operator, 119));
        _send();
        claim(id, 1e6);
        vm.assertEq(payment.getSession(id).deadline, 1_800_086_400);

        // A node that is merely full does both.
        settle(last, 0);
        _send();
        claim(id, 2e6);
        vm.assertEq(payment.getSession(id).deadline, 1_800_090_000);
    }

    function _send() private {
        vm.prank(client);
        payment.topUp(request);
    }

    function _assertDeposited(address asset, uint256 total) private view {
        vm.assertEq(payment.getSession(request.sessionId).deposited, total);
        vm.assertEq(balanceOf(asset, address(payment)), total);
    }
}
