// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {RelayFee, SessionTerms, Status, TopUp} from "../../src/interfaces/IPaymentManager.sol";
import {PaymentTest} from "./PaymentTest.sol";

/// @notice What a relay is paid for sending a deposit, and who cannot take it.
contract RelayFeeTest is PaymentTest {
    uint256 private constant FEE = 0.01e6;
    uint256 private constant FUNDS = 1_000_000e6;

    SessionTerms private terms;

    function setUp() public override {
        super.setUp();
        fee = RelayFee({relay: relayer, amount: FEE});
        terms = newTerms(address(usdc), 10e6);
    }

    function test_eachSignedDepositPaysTheRelayAndEscrowsTheRest() external {
        uint256 id = relayAuthorization(terms, signAuthorization(client, terms));
        vm.assertEq(id, idOf(terms));
        TopUp memory more = TopUp({sessionId: id, deposited: 10e6, amount: 5e6});
        payment.topUpWithAuthorization(more, fee, 0, EXPIRY, signTopUpAuthorization(more));
        _assertHolds(address(usdc), id, 15e6, 2 * FEE);

        terms = newTerms(usdt, 10e6);
        more.sessionId = relayPermit2(terms, signPermit2(client, terms));
        payment.topUpWithPermit2(more, fee, EXPIRY, signTopUpPermit2(usdt, more));
        _assertHolds(usdt, more.sessionId, 15e6, 2 * FEE);
    }

    function test_nobodyChangesTheFeeOrItsPayee() external {
        bytes memory authorization = signAuthorization(client, terms);
        bytes memory permit2 = signPermit2(client, terms);
        RelayFee[3] memory forged = [RelayFee(stranger, FEE), RelayFee(relayer, FEE + 1), RelayFee(relayer, 0)];
        for (uint256 i = 0; i < forged.length; i++) {
            fee = forged[i];
            vm.expectRevert(bytes("FiatTokenV2: invalid signature"));
            relayAuthorization(terms, authorization);
            vm.expectRevert(abi.encodeWithSignature("InvalidSigner()"));
            relayPermit2(terms, permit2);
        }
    }

    function test_aStrangerThatSendsItFirstOnlyPaysTheGas() external {
        bytes memory signature = signAuthorization(client, terms);
        vm.prank(stranger);
        uint256 id = payment.openSessionWithAuthorization(terms, fee, 0, EXPIRY, signature);
        expectError(Errors.SessionExists.selector, abi.encode(id));
        relayAuthorization(terms, signature);
        _assertHolds(address(usdc), id, 10e6, FEE);
    }

    function test_aRelayThatLeavesItToTheClientEarnsNothing() external {
        vm.prank(client);
        uint256 id = payment.openSessionWithAuthorization(terms, fee, 0, EXPIRY, signAuthorization(client, terms));
        _assertHolds(address(usdc), id, 10e6, 0);
    }

    function test_aRelayThatCannotBePaidBlocksNoOpen() external {
        usdc.blacklist(relayer);
        assertStatus(relayAuthorization(terms, signAuthorization(client, terms)), Status.Open);
        vm.assertEq(payment.owed(relayer, address(usdc)), FEE);
    }

    function test_aFeePaidToOneselfBuysNoWeight() external {
        fee = RelayFee({relay: operator, amount: 1_000e6});
        uint256 id = relayAuthorization(terms, signAuthorization(client, terms));
        redeemAndRate(entry(client, id, 0, true), signRating(client, id, 100, 0));
        vm.assertEq(d.reputation.reputationOf(operator).weight, d.reputation.minWeight());
    }

    function test_holdingEverySlotCostsItsHolderAndKeepsNoNewcomerOut() external {
        uint256 idle;
        for (uint256 i = 0; i < 120; i++) {
            terms = newTerms(address(usdc), PRICE);
            idle = relayAuthorization(terms, signAuthorization(client, terms));
        }
        vm.assertEq(usdc.balanceOf(relayer), 1.2e6);

        settle(idle, 0);
        vm.assertEq(usdc.balanceOf(client), FUNDS - 119 * PRICE - 1.2e6, "an eviction returns no fee");
        fund(stranger);
        terms = boundTerms(stranger, address(usdc), 10e6);
        assertStatus(relayAuthorization(terms, signAuthorization(stranger, terms)), Status.Open);
    }

    function _assertHolds(address asset, uint256 id, uint256 escrow, uint256 fees) private view {
        vm.assertEq(payment.getSession(id).deposited, escrow);
        vm.assertEq(balanceOf(asset, address(payment)), escrow);
        vm.assertEq(balanceOf(asset, relayer), fees);
        vm.assertEq(balanceOf(asset, client), FUNDS - escrow - fees);
    }
}
