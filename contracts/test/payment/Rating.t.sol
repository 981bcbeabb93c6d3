// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {ReputationRegistry} from "../../src/ReputationRegistry.sol";
import {IPaymentErrors} from "../../src/interfaces/IPaymentErrors.sol";
import {Rating, Status} from "../../src/interfaces/IPaymentManager.sol";
import {Digests} from "../base/Digests.sol";
import {PaymentTest} from "./PaymentTest.sol";

/// @notice The rating that rides with a settlement, in the hands of the node that it rates.
contract RatingTest is PaymentTest {
    ReputationRegistry private reputation;
    uint256 private id;

    function setUp() public override {
        super.setUp();
        reputation = d.reputation;
        id = open(boundTerms(client, address(usdc), 10e6));
    }

    function test_oneTransactionPaysEveryoneAndRatesOnce() external {
        Balances memory start = balances(address(usdc));
        vm.expectEmit(address(reputation));
        emit ReputationRegistry.Rated(id, client, operator, 100, 0.15e6);
        _settle(3e6, signRating(sessionKey, id, 100, 3e6));
        assertPaid(address(usdc), start, 7e6, 2.55e6, 0.15e6, 0.3e6);

        _settle(3e6, signRating(sessionKey, id, 100, 3e6));
        vm.assertEq(reputation.reputationOf(operator).ratings, 1);
        expectError(ReputationRegistry.AlreadyRated.selector, abi.encode(id));
        _rateBySig(0);
    }

    function test_aNodeThatOverchargesCannotUseTheGoodRating() external {
        _settle(3e6, signRating(sessionKey, id, 100, 2e6));
        _assertSettledAndLeftToTheClient();
    }

    function test_aNodeCannotForgeOrChangeARating() external {
        _settle(3e6, signRating(operator, id, 100, 3e6));
        Rating memory changed = signRating(sessionKey, id, 0, 3e6);
        changed.score = 100;
        _settle(3e6, changed);
        changed = signRating(sessionKey, id, 100, 2e6);
        changed.amount = 3e6;
        _settle(3e6, changed);
        _assertSettledAndLeftToTheClient();
    }

    function test_aClientCannotHoldUpPaymentWithABadOne() external {
        _settle(3e6, signRating(sessionKey, id, 101, 3e6));
        _assertSettledAndLeftToTheClient();
    }

    function test_itCountsOnlyOnceTheSessionIsSettled() external {
        redeemAndRate(entry(sessionKey, id, 1e6, false), signRating(sessionKey, id, 100, 1e6));
        vm.assertFalse(reputation.isRated(id));
    }

    function test_nobodyElseRecordsOneOrUsesItUp() external {
        vm.prank(operator);
        payment.settle(id, 0, "");
        vm.assertFalse(
            reputation.recordRating(
                signRating(sessionKey, id, 100, 0), payment.getSession(id), payment.domainSeparator()
            )
        );
        expectError(IPaymentErrors.NotReputationRegistry.selector, abi.encode(operator));
        vm.prank(operator);
        payment.markRated(id);
        _assertSettledAndLeftToTheClient();
    }

    function test_aNodeCannotPutOffABadRatingByNotSettling() external {
        payment.requestCloseBySig(id, sign(sessionKey, Digests.close(address(payment), id)));
        _rateBySig(0);
        _settle(0, signRating(sessionKey, id, 100, 0));
        vm.assertEq(reputation.reputationOf(operator).ratings, 1);
        vm.assertEq(reputation.reputationOf(operator).weightedScore, 0);
    }

    function _settle(uint256 amount, Rating memory rating) private {
        redeemAndRate(entry(sessionKey, id, amount, true), rating);
    }

    function _rateBySig(uint8 score) private {
        reputation.rateBySig(id, score, sign(sessionKey, Digests.rating(address(payment), id, score)));
    }

    function _assertSettledAndLeftToTheClient() private {
        assertStatus(id, Status.Settled);
        vm.assertEq(reputation.reputationOf(operator).ratings, 0);
        _rateBySig(0);
        vm.assertTrue(reputation.isRated(id));
    }
}
