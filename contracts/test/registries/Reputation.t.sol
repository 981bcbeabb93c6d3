// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {vm} from "../../script/Vm.sol";
import {ReputationRegistry} from "../../src/ReputationRegistry.sol";
import {ETH, SessionTerms} from "../../src/interfaces/IPaymentManager.sol";
import {Bounds} from "../../src/libraries/Bounds.sol";
import {Digests} from "../base/Digests.sol";
import {Fixture} from "../base/Fixture.sol";
import {HostileToken} from "../base/Mocks.sol";

contract ReputationTest is Fixture {
    ReputationRegistry private reputation;

    function setUp() public override {
        super.setUp();
        reputation = d.reputation;
    }

    function test_aSettledSessionEarnsItsClientOneRating() external {
        vm.assertEq(reputation.scoreOf(operator), 50);
        uint256 id = open();
        expectError(ReputationRegistry.SessionNotClosed.selector, abi.encode(id));
        _rate(id, 100);
        settle(id, 3e6);
        expectError(ReputationRegistry.NotClient.selector, abi.encode(address(this), client));
        reputation.rate(id, 0);
        expectError(Bounds.OutOfBounds.selector, abi.encode("score", 101, 0, 100));
        _rate(id, 101);

        vm.expectEmit(address(reputation));
        emit ReputationRegistry.Rated(id, client, operator, 100, 0.15e6);
        _rate(id, 100);
        // (50 * 1 + 100 * 0.15) / 1.15
        vm.assertEq(reputation.scoreOf(operator), 57);
        expectError(ReputationRegistry.AlreadyRated.selector, abi.encode(id));
        _rate(id, 100);
    }

    function test_aReclaimedSessionEarnsOneThatWeighsWhatItCost() external {
        (uint256 used, uint256 unused) = (open(), open());
        claim(used, 2e6);
        skip(1 days + 1);
        payment.reclaim(used);
        payment.reclaim(unused);
        _rate(used, 0);
        _rate(unused, 0);
        vm.assertEq(reputation.reputationOf(operator).ratings, 2);
        vm.assertEq(reputation.reputationOf(operator).weight, 0.11e6);
    }

    function test_theSessionKeyRatesThroughAnyone() external {
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        terms.sessionKey = stranger;
        uint256 id = open(terms);
        vm.prank(operator);
        payment.settle(id, 0, "");

        bytes32 digest = Digests.rating(address(payment), id, 20);
        vm.expectRevert(ReputationRegistry.InvalidSignature.selector);
        reputation.rateBySig(id, 100, sign(stranger, digest));
        vm.expectRevert(ReputationRegistry.InvalidSignature.selector);
        reputation.rateBySig(id, 20, sign(operator, digest));
        reputation.rateBySig(id, 20, sign(stranger, digest));
        expectError(ReputationRegistry.AlreadyRated.selector, abi.encode(id));
        _rate(id, 20);
    }

    function test_etherAndDollarsWeighOnOneScale() external {
        _payAndRate(ETH, 0.04 ether, 100);
        vm.assertEq(reputation.reputationOf(operator).weight, 5e6);
    }

    function test_feesInAnAssetWithoutAScaleWeighNothing() external {
        HostileToken token = new HostileToken();
        token.mint(client, 100e6);
        vm.prank(client);
        token.approve(address(payment), 100e6);
        vm.prank(timelock);
        payment.setAllowedAsset(address(token), true);
        vm.prank(operator);
        d.services.setAcceptedAsset(serviceId, address(token), PRICE);
        _payAndRate(address(token), 100e6, 100);
        vm.assertEq(reputation.reputationOf(operator).weight, reputation.minWeight());
    }

    function testFuzz_aSessionWeighsItsFeeWithinBounds(uint32[4] memory amounts, uint8[4] memory scores) external {
        uint256 weight = 0;
        for (uint256 i = 0; i < amounts.length; i++) {
            uint256 amount = bound(amounts[i], 0, 300e6);
            uint256 id = open(newTerms(address(usdc), 300e6));
            settle(id, amount);
            _rate(id, scores[i] % 101);
            weight += Math.min(Math.max(amount / 20, 0.01e6), 10e6);
        }
        vm.assertEq(reputation.reputationOf(operator).weight, weight);
    }

    function test_failuresAndTimeWearDownABoughtScore() external {
        _payAndRate(address(usdc), 180e6, 100);
        vm.assertEq(reputation.scoreOf(operator), 95);
        _fail(100);
        vm.assertEq(reputation.scoreOf(operator), 86);

        // The same failures each month, with no new purchase.
        uint8[4] memory expected = [71, 55, 41, 30];
        for (uint256 month = 0; month < expected.length; month++) {
            skip(30 days);
            _fail(100);
            vm.assertEq(reputation.scoreOf(operator), expected[month]);
        }
    }

    function test_aNodeThatFailsEveryCallRanksBelowOneThatServesAThird() external {
        _fail(100);
        uint256 failing = reputation.scoreOf(operator);

        operator = stranger;
        stakeAs(operator, 12_000e18);
        serviceId = listService(operator);
        for (uint256 i = 0; i < 100; i++) {
            _payAndRate(address(usdc), PRICE, 33);
        }
        vm.assertEq(failing, 25);
        vm.assertEq(reputation.scoreOf(operator), 36);
    }

    function test_ratingsAndPenaltiesHalveEvery30DaysHoweverOftenTheyAreTouched() external {
        _payAndRate(address(usdc), 200e6, 100);
        vm.prank(address(d.disputes));
        reputation.penalize(operator, 50e6);
        for (uint256 day = 0; day < 30; day++) {
            skip(1 days);
            vm.prank(address(d.disputes));
            reputation.penalize(operator, 0);
        }
        vm.assertApproxEqAbs(reputation.reputationOf(operator).weight, 30e6, 30);
        skip(60 days);
        vm.assertApproxEqAbs(reputation.reputationOf(operator).weight, 7.5e6, 30);
        vm.assertApproxEqAbs(reputation.reputationOf(operator).weightedScore, 125e6, 30);
        skip(100 * 365 days);
        vm.assertEq(reputation.scoreOf(operator), 50);
    }

    function test_aRivalPaysForAWholeSessionWithEachSmear() external {
        _payAndRate(address(usdc), 180e6, 100);
        client = newAccount("rival");
        fund(client);
        // The deposit comes back, so it buys no weight.
        uint256 id = open(newTerms(address(usdc), 1_000_000e6));
        vm.prank(client);
        payment.requestClose(id);
        _rate(id, 0);
        vm.assertEq(reputation.reputationOf(operator).weight, 9.01e6);
        vm.assertEq(reputation.scoreOf(operator), 95);

        settle(id, 0);
        expectError(ReputationRegistry.AlreadyRated.selector, abi.encode(id));
        _rate(id, 0);
    }

    function test_aPenaltyIsAHeavyZero() external {
        _payAndRate(address(usdc), 200e6, 100);
        vm.prank(address(d.disputes));
        reputation.penalize(operator, 50e6);
        // (50 * 1 + 100 * 10) / 61
        vm.assertEq(reputation.scoreOf(operator), 17);
        vm.assertEq(reputation.reputationOf(operator).penalties, 1);
    }

    function test_eachPrivilegedCallHasOneCallerAndBounds() external {
        bytes memory caller = abi.encode(address(this));
        reputation.recordSettlement(operator, 1);
        vm.assertEq(reputation.reputationOf(operator).settledSessions, 0);
        expectError(ReputationRegistry.NotDisputeManager.selector, caller);
        reputation.penalize(operator, 1);
        expectError(Ownable.OwnableUnauthorizedAccount.selector, caller);
        reputation.setPaymentManager(stranger);
        expectError(Ownable.OwnableUnauthorizedAccount.selector, caller);
        reputation.setFullWeightFee(ETH, 1e6);
        expectError(Ownable.OwnableUnauthorizedAccount.selector, caller);
        reputation.setMinWeight(1);

        vm.startPrank(timelock);
        expectError(Bounds.OutOfBounds.selector, abi.encode("fullWeightFee", 1, 1e4, 1e24));
        reputation.setFullWeightFee(ETH, 1);
        expectError(Bounds.OutOfBounds.selector, abi.encode("minWeight", 0, 1, 1e6));
        reputation.setMinWeight(0);
        reputation.setMinWeight(0.05e6);
        vm.assertEq(reputation.minWeight(), 0.05e6);
        expectError(Bounds.ZeroAddress.selector, abi.encode("paymentManager"));
        reputation.setPaymentManager(address(0));
    }

    function _payAndRate(address asset, uint256 amount, uint8 score) private {
        uint256 id = open(newTerms(asset, amount));
        settle(id, amount);
        _rate(id, score);
    }

    function _fail(uint256 sessions) private {
        for (uint256 i = 0; i < sessions; i++) {
            uint256 id = open();
            settle(id, 0);
            _rate(id, 0);
        }
    }

    function _rate(uint256 id, uint8 score) private {
        vm.prank(client);
        reputation.rate(id, score);
    }
}
