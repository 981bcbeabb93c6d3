// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {ETH, Status, TopUp} from "../../src/interfaces/IPaymentManager.sol";
import {PaymentEvents} from "../../src/libraries/PaymentEvents.sol";
import {Digests} from "../base/Digests.sol";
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
        bytes memory signature = _authorization();
        payment.topUpWithAuthorization(request, 0, EXPIRY, signature);
        expectError(Errors.StaleTopUp.selector, abi.encode(10e6, 15e6));
        payment.topUpWithAuthorization(request, 0, EXPIRY, signature);
        _assertDeposited(address(usdc), 15e6);
    }

    function test_byPermit2InUsdt() external {
        request.sessionId = open(newTerms(usdt, 10e6));
        payment.topUpWithPermit2(request, EXPIRY, _permit2(usdt));
        _assertDeposited(usdt, 15e6);
    }

    function test_aRelayerCannotMoveItToAnotherSession() external {
        (bytes memory authorization, bytes memory permit2) = (_authorization(), _permit2(address(usdc)));
        request.sessionId = open();
        vm.expectRevert(bytes("FiatTokenV2: invalid signature"));
        payment.topUpWithAuthorization(request, 0, EXPIRY, authorization);
        vm.expectRevert(abi.encodeWithSignature("InvalidSigner()"));
        payment.topUpWithPermit2(request, EXPIRY, permit2);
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
        request.amount = 2 ** 128 - 10e6;
        expectError(Errors.DepositTooLarge.selector, abi.encode(2 ** 128, 2 ** 128 - 1));
        _send();
        request.amount = type(uint256).max;
        expectError(Errors.DepositTooLarge.selector, abi.encode(type(uint256).max, 2 ** 128 - 1));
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

    function _send() private {
        vm.prank(client);
        payment.topUp(request);
    }

    function _authorization() private view returns (bytes memory) {
        bytes32 nonce = Digests.topUp(address(payment), request);
        bytes memory fields = abi.encode(client, payment, request.amount, 0, EXPIRY, nonce);
        return sign(client, Digests.usdcAuthorization(address(usdc), fields));
    }

    function _permit2(address asset) private view returns (bytes memory) {
        return sign(client, Digests.permit2TopUp(address(payment), asset, request, EXPIRY));
    }

    function _assertDeposited(address asset, uint256 total) private view {
        vm.assertEq(payment.getSession(request.sessionId).deposited, total);
        vm.assertEq(balanceOf(asset, address(payment)), total);
    }
}
