// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {ETH, Session, SessionTerms, Status} from "../../src/interfaces/IPaymentManager.sol";
import {PaymentEvents} from "../../src/libraries/PaymentEvents.sol";
import {PaymentTest} from "./PaymentTest.sol";

contract OpenTest is PaymentTest {
    function test_recordsTheTerms() external {
        SessionTerms memory terms = boundTerms(client, address(usdc), 10e6);
        vm.expectEmit(address(payment));
        emit PaymentEvents.SessionOpened(idOf(terms), client, operator, serviceId, address(usdc), 10e6);
        uint256 id = open(terms);

        Session memory expected = Session({
            spent: 0,
            deadline: 1_800_086_400,
            closedAt: 0,
            status: Status.Open,
            closeRequested: false,
            bound: true,
            client: client,
            openedAt: 1_800_000_000,
            timeout: 1 days,
            operator: operator,
            serviceId: 1,
            protocolFeeBps: 500,
            delegatorShareBps: 1000,
            asset: address(usdc),
            signer: sessionKey,
            deposited: 10e6,
            price: 1e6,
            rated: false
        });
        vm.assertEq(abi.encode(payment.getSession(id)), abi.encode(expected));
        vm.assertEq(payment.activeSessionCount(operator), 1);
    }

    function test_eachSessionKeepsThePriceAndAssetThatItOpenedWith() external {
        uint256 first = open();
        vm.prank(operator);
        d.services.setAcceptedAsset(serviceId, address(usdc), PRICE / 2);
        uint256 cheaper = open();
        uint256 inUsdt = open(newTerms(usdt, 10e6));
        vm.assertEq(payment.getSession(first).price, PRICE);
        vm.assertEq(payment.getSession(cheaper).price, PRICE / 2);
        vm.assertEq(payment.getSession(first).asset, address(usdc));
        vm.assertEq(payment.getSession(inUsdt).asset, usdt);
    }

    function testFuzz_theIdIsTheDigestOfTheTerms(SessionTerms memory terms, uint32 chainId) external {
        vm.chainId(chainId);
        vm.assertEq(payment.sessionIdOf(terms), idOf(terms));
    }

    function test_aRepeatedOpenDepositsOnceEvenAfterTheClose() external {
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        uint256 id = open(terms);
        expectError(Errors.SessionExists.selector, abi.encode(id));
        open(terms);
        settle(id, 1e6);
        expectError(Errors.SessionExists.selector, abi.encode(id));
        open(terms);
    }

    function test_openSessionIsPlainAndSkipsASaltInUse() external {
        SessionTerms memory terms = newTerms(ETH, 1 ether);
        terms.maxPrice = 1 ether;
        open(terms);

        vm.startPrank(client);
        uint256 first = payment.openSession{value: 1 ether}(serviceId, ETH, 1 ether);
        uint256 second = payment.openSession{value: 1 ether}(serviceId, ETH, 1 ether);

        terms.salt = 0;
        vm.assertEq(first, idOf(terms));
        terms.salt = bytes32(uint256(2));
        vm.assertEq(second, idOf(terms));
        vm.assertEq(payment.getSession(second).signer, client);
        vm.assertFalse(payment.getSession(second).bound);
        vm.assertEq(address(payment).balance, 3 ether);
    }

    function test_refusesAnUnknownOrDelistedService() external {
        expectError(Errors.ServiceNotActive.selector, abi.encode(99));
        vm.prank(client);
        payment.openSession(99, address(usdc), 10e6);

        vm.prank(operator);
        d.services.delist(serviceId);
        expectError(Errors.ServiceNotActive.selector, abi.encode(serviceId));
        open();
    }

    function test_refusesTermsThatNameAnotherOperator() external {
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        terms.operator = stranger;
        expectError(Errors.OperatorMismatch.selector, abi.encode(stranger, operator));
        open(terms);
    }

    function test_refusesAnAssetThatTheServiceOrGovernanceRefuses() external {
        vm.prank(operator);
        d.services.setAcceptedAsset(serviceId, address(usdc), 0);
        expectError(Errors.AssetNotAccepted.selector, abi.encode(serviceId, usdc));
        open();

        vm.prank(timelock);
        payment.setAllowedAsset(usdt, false);
        expectError(Errors.AssetNotAllowed.selector, abi.encode(usdt));
        open(newTerms(usdt, 10e6));
    }

    function test_refusesAPriceRaisedAboveTheClientsLimit() external {
        vm.prank(operator);
        d.services.setAcceptedAsset(serviceId, address(usdc), PRICE + 1);
        expectError(Errors.PriceAboveMax.selector, abi.encode(PRICE + 1, PRICE));
        open();
    }

    function test_theDepositCoversOneCallAndFits96Bits() external {
        expectError(Errors.DepositBelowPrice.selector, abi.encode(PRICE - 1, PRICE));
        open(newTerms(address(usdc), PRICE - 1));
        expectError(Errors.DepositTooLarge.selector, abi.encode(2 ** 96, 2 ** 96 - 1));
        open(newTerms(address(usdc), 2 ** 96));
        assertStatus(open(newTerms(address(usdc), PRICE)), Status.Open);
    }

    function test_refusesANodeBelowTheStakeFloor() external {
        vm.prank(operator);
        staking.unbond(operator, 2_001e18);
        expectError(Errors.NodeNotActive.selector, abi.encode(operator));
        open();
    }

    function test_capacityFollowsStakeAndEvictionFreesIt() external {
        uint256 id;
        for (uint256 i = 0; i < 120; i++) {
            id = open();
        }
        expectError(Errors.NodeAtCapacity.selector, abi.encode(operator, 120));
        open();

        vm.prank(operator);
        payment.settle(id, 0, "");
        assertStatus(open(), Status.Open);
    }

    function test_onlyTheClientOpensDirectly() external {
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        expectError(Errors.NotClient.selector, abi.encode(stranger, client));
        vm.prank(stranger);
        payment.openSessionWithTerms(terms);
    }

    function test_theValueMustBeTheDepositInEtherAndZeroOtherwise() external {
        vm.startPrank(client);
        expectError(Errors.WrongValue.selector, abi.encode(1 ether - 1, 1 ether));
        payment.openSession{value: 1 ether - 1}(serviceId, ETH, 1 ether);
        expectError(Errors.WrongValue.selector, abi.encode(1 ether + 1, 1 ether));
        payment.openSession{value: 1 ether + 1}(serviceId, ETH, 1 ether);
        expectError(Errors.WrongValue.selector, abi.encode(1, 0));
        payment.openSession{value: 1}(serviceId, address(usdc), 10e6);
        (bool accepted,) = address(payment).call{value: 1}("");
        vm.assertFalse(accepted);
    }
}
