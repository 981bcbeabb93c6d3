// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {ETH, Status} from "../../src/interfaces/IPaymentManager.sol";
import {PaymentEvents} from "../../src/libraries/PaymentEvents.sol";
import {Digests} from "../base/Digests.sol";
import {PaymentTest} from "./PaymentTest.sol";

contract RedeemTest is PaymentTest {
    uint256 private constant CURVE_ORDER = 0xfffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141;

    uint256 private id;
    Balances private start;

    function setUp() public override {
        super.setUp();
        id = open();
        start = balances(address(usdc));
    }

    function test_threeCallsOnTenUsdc() external {
        vm.expectEmit(address(payment));
        emit PaymentEvents.SessionSettled(id, 3e6, 2.55e6, 0.15e6, 0.3e6, 7e6);
        settle(id, 3e6);

        assertPaid(address(usdc), start, 7e6, 2.55e6, 0.15e6, 0.3e6);
        assertStatus(id, Status.Settled);
        vm.assertEq(payment.getSession(id).closedAt, block.timestamp);
        vm.assertEq(payment.activeSessionCount(operator), 0);
        vm.assertEq(staking.rewardsOwed(address(usdc)), 0.3e6);
        vm.assertEq(d.reputation.reputationOf(operator).settledSessions, 1);
    }

    function testFuzz_claimsAddUpToOneSettlement(uint256 which, uint256[4] memory steps) external {
        address asset = assets()[which % 3];
        uint256 deposit = balanceOf(asset, client);
        id = open(newTerms(asset, deposit));
        start = balances(asset);

        uint256 total = 0;
        for (uint256 i = 0; i < steps.length; i++) {
            total += bound(steps[i], 2, deposit / steps.length);
            if (i + 1 < steps.length) claim(id, total);
        }
        settle(id, total);
        assertPaid(asset, start, deposit - total, total - total / 20 - total / 10, total / 20, total / 10);
    }

    function test_aStepTooSmallForBothFeeAndShareIsStillPaid() external {
        claim(id, 19);
        start = balances(address(usdc));
        claim(id, 20);
        assertPaid(address(usdc), start, 0, 0, 1, 0);
    }

    function test_theLargestDepositSettlesInFull() external {
        uint256 most = type(uint96).max;
        vm.deal(client, most);
        id = open(newTerms(ETH, most));
        start = balances(ETH);
        settle(id, most);
        assertPaid(ETH, start, 0, most - most / 20 - most / 10, most / 20, most / 10);
    }

    function test_takingLessThanTheVoucherRefundsFailedCalls() external {
        vm.prank(operator);
        payment.settleAmount(id, 2e6, 3e6, voucher(client, id, 3e6));
        assertPaid(address(usdc), start, 8e6, 1.7e6, 0.1e6, 0.2e6);
    }

    function test_oneVoucherCanBeClaimedInPartsButNotTwice() external {
        bytes memory signature = voucher(client, id, 3e6);
        vm.startPrank(operator);
        payment.claim(id, 1e6, 3e6, signature);
        vm.expectEmit(address(payment));
        emit PaymentEvents.SessionClaimed(id, 3e6, 1.7e6, 0.1e6, 0.2e6, block.timestamp + 1 days);
        payment.claim(id, 3e6, 3e6, signature);
        expectError(Errors.NothingToClaim.selector, abi.encode(3e6));
        payment.claim(id, 3e6, 3e6, signature);

        assertPaid(address(usdc), start, 0, 2.55e6, 0.15e6, 0.3e6);
        assertStatus(id, Status.Open);
        vm.assertEq(payment.activeSessionCount(operator), 1);
    }

    function test_settlingAtWhatIsSpentNeedsNoVoucher() external {
        claim(id, 3e6);
        vm.prank(operator);
        payment.settleAmount(id, 3e6, 0, "");
        assertPaid(address(usdc), start, 7e6, 2.55e6, 0.15e6, 0.3e6);
    }

    function test_evictionRefundsEverything() external {
        vm.prank(operator);
        payment.settle(id, 0, "");
        assertPaid(address(usdc), start, 10e6, 0, 0, 0);
    }

    function test_refusesAmountsOutOfOrder() external {
        claim(id, 3e6);
        expectError(Errors.AmountBelowSpent.selector, abi.encode(2e6, 3e6));
        settle(id, 2e6);
        vm.startPrank(operator);
        expectError(Errors.AmountAboveVoucher.selector, abi.encode(4e6 + 1, 4e6));
        payment.settleAmount(id, 4e6 + 1, 4e6, voucher(client, id, 4e6));
        expectError(Errors.AmountAboveDeposit.selector, abi.encode(10e6 + 1, 10e6));
        payment.settle(id, 10e6 + 1, voucher(client, id, 10e6 + 1));
    }

    function test_aVoucherAboveTheDepositIsGoodUpToIt() external {
        vm.prank(operator);
        payment.settleAmount(id, 10e6, 15e6, voucher(client, id, 15e6));
        assertPaid(address(usdc), start, 0, 8.5e6, 0.5e6, 1e6);
    }

    function test_refusesAClosedOrUnknownSession() external {
        settle(id, 3e6);
        expectError(Errors.WrongStatus.selector, abi.encode(id, Status.Settled));
        settle(id, 4e6);
        expectError(Errors.WrongStatus.selector, abi.encode(7, Status.None));
        claim(7, 1e6);
    }

    function test_refusesEveryOtherSignature() external {
        bytes memory good = voucher(client, id, 3e6);
        (uint8 v, bytes32 r, bytes32 s) = ECDSA.parse(good);
        _assertRefused("");
        _assertRefused(new bytes(65));
        _assertRefused(bytes.concat(good, hex"00"));
        _assertRefused(abi.encodePacked(r, s, v - 27));
        _assertRefused(abi.encodePacked(r, CURVE_ORDER - uint256(s), 55 - v));
        _assertRefused(abi.encodePacked(r, uint256(s) | uint256(v - 27) << 255));
        _assertRefused(voucher(operator, id, 3e6));
        _assertRefused(voucher(client, id, 2e6));
        _assertRefused(voucher(client, open(), 3e6));
        _assertRefused(sign(client, Digests.voucher(stranger, id, 3e6)));
        vm.chainId(8453);
        _assertRefused(good);
    }

    function test_aBoundSessionTakesOnlyItsKeysVouchers() external {
        id = open(boundTerms(client, address(usdc), 10e6));
        _assertRefused(voucher(client, id, 3e6));
    }

    function test_theClientCannotSettleAnOldVoucher() external {
        expectError(Errors.NotOperator.selector, abi.encode(client, operator));
        vm.prank(client);
        payment.settle(id, 1e6, voucher(client, id, 1e6));
    }

    function test_theHotKeyCollectsForTheOperatorUntilItIsReplaced() external {
        vm.prank(operator);
        d.endpoints.setNodeSigner(relayer);
        vm.prank(relayer);
        payment.claim(id, 2e6, 2e6, voucher(client, id, 2e6));
        claim(id, 3e6);
        assertPaid(address(usdc), start, 0, 2.55e6, 0.15e6, 0.3e6);

        vm.prank(operator);
        d.endpoints.setNodeSigner(stranger);
        expectError(Errors.NotOperator.selector, abi.encode(relayer, operator));
        vm.prank(relayer);
        payment.settle(id, 3e6, "");
    }

    function test_listingAndStakeMatterOnlyAtOpen() external {
        vm.startPrank(operator);
        d.services.delist(serviceId);
        staking.unbond(operator, 12_000e18);
        vm.stopPrank();
        settle(id, 3e6);
        assertPaid(address(usdc), start, 7e6, 2.55e6, 0.15e6, 0.3e6);
    }

    function _assertRefused(bytes memory signature) private {
        vm.expectRevert(Errors.InvalidSignature.selector);
        vm.prank(operator);
        payment.settle(id, 3e6, signature);
    }
}
