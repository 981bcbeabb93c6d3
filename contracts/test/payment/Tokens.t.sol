// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {ReentrancyGuard} from "@openzeppelin/contracts/utils/ReentrancyGuard.sol";
import {PERMIT2} from "../../script/Deployment.sol";
import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {SessionTerms, Status, TopUp} from "../../src/interfaces/IPaymentManager.sol";
import {HostileToken, Misbehaving} from "../base/Mocks.sol";
import {PaymentTest} from "./PaymentTest.sol";

/// @notice A token that governance allowed and that then misbehaves.
contract TokensTest is PaymentTest {
    HostileToken private token = new HostileToken();
    address private asset = address(token);

    function setUp() public override {
        super.setUp();
        token.mint(client, 1000e6);
        vm.startPrank(timelock);
        payment.setAllowedAsset(asset, true);
        staking.setRewardAsset(asset, true);
        vm.startPrank(operator);
        d.services.setAcceptedAsset(serviceId, asset, PRICE);
        vm.startPrank(client);
        token.approve(address(payment), type(uint256).max);
        token.approve(PERMIT2, type(uint256).max);
        vm.stopPrank();
    }

    function test_aFeeOnTheWayInIsRefused() external {
        uint256 id = open(newTerms(asset, 10e6));
        token.setHabit(Misbehaving.Habit.TakeFee);
        SessionTerms memory terms = newTerms(asset, 10e6);
        bytes memory short = abi.encode(20e6, 19.9e6);

        expectError(Errors.DepositNotReceived.selector, short);
        open(terms);
        expectError(Errors.DepositNotReceived.selector, short);
        sendPermit(client, terms, new bytes(65), "");
        expectError(Errors.DepositNotReceived.selector, short);
        relayPermit2(terms, signPermit2(client, terms));
        expectError(Errors.DepositNotReceived.selector, short);
        vm.prank(client);
        payment.topUp(TopUp({sessionId: id, deposited: 10e6, amount: 10e6}));
    }

    function test_aFeeOnTheWayOutFallsOnThePayeesAlone() external {
        uint256 id = open(newTerms(asset, 10e6));
        open(newTerms(asset, 10e6));
        token.setHabit(Misbehaving.Habit.TakeFee);
        settle(id, 3e6);
        vm.assertEq(token.balanceOf(address(payment)), 10e6);
        vm.assertEq(staking.rewardsOwed(asset), token.balanceOf(address(staking)));
    }

    function test_aTokenThatIgnoresAnAuthorizationOpensNothing() external {
        SessionTerms memory terms = newTerms(asset, 10e6);
        expectError(Errors.DepositNotReceived.selector, abi.encode(10e6, 0));
        relayAuthorization(terms, new bytes(65));
    }

    function test_aTokenThatIgnoresAPermitStillNeedsSignedTerms() external {
        vm.expectRevert(Errors.InvalidTermsSignature.selector);
        sendPermit(relayer, newTerms(asset, 10e6), new bytes(65), new bytes(65));
    }

    function test_aFalseReturnIsNoDeposit() external {
        token.setHabit(Misbehaving.Habit.ReturnFalse);
        expectError(SafeERC20.SafeERC20FailedOperation.selector, abi.encode(asset));
        open(newTerms(asset, 10e6));
    }

    function test_oneTransferCannotCountForTwoDeposits() external {
        token.setReentry(address(payment), abi.encodeCall(payment.openSession, (serviceId, asset, 10e6)));
        open(newTerms(asset, 10e6));
        vm.assertEq(token.reentryReply(), abi.encodePacked(ReentrancyGuard.ReentrancyGuardReentrantCall.selector));
    }

    function test_everyKindOfFailedPayoutIsKeptForItsPayee() external {
        Misbehaving.Habit[4] memory habits = [
            Misbehaving.Habit.Revert,
            Misbehaving.Habit.ReturnFalse,
            Misbehaving.Habit.BurnGas,
            Misbehaving.Habit.HugeRevert
        ];
        for (uint256 i = 0; i < habits.length; i++) {
            token.setHabit(Misbehaving.Habit.Honest);
            uint256 id = open(newTerms(asset, 10e6));
            token.setHabit(habits[i]);
            vm.prank(operator);
            payment.settle{gas: 1_200_000}(id, 3e6, voucher(client, id, 3e6));
            assertStatus(id, Status.Settled);
        }
        vm.assertEq(token.balanceOf(address(payment)), 4 * 10e6);
        vm.assertEq(payment.owed(client, asset), 4 * 7e6);
        vm.assertEq(payment.owed(operator, asset), 4 * 2.55e6);
        vm.assertEq(payment.owed(treasury, asset), 4 * 0.15e6);
        vm.assertEq(payment.owedToStakers(operator, asset), 4 * 0.3e6);
    }
}
