// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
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

    function test_aReclaimedSessionEarnsOneThatWeighsWhatWasPaid() external {
        (uint256 used, uint256 unused) = (open(), open());
        claim(used, 2e6);
        skip(1 days + 1);
        payment.reclaim(used);
        payment.reclaim(unused);
        _rate(used, 0);
        _rate(unused, 0);
        vm.assertEq(reputation.reputationOf(operator).ratings, 2);
        vm.assertEq(reputation.reputationOf(operator).weight, 0.1e6);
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

    function test_anAssetWithoutAScaleWeighsNothing() external {
        HostileToken token = new HostileToken();
        token.mint(client, 100e6);
        vm.prank(client);
        token.approve(address(payment), 100e6);
        vm.prank(timelock);
        payment.setAllowedAsset(address(token), true);
        vm.prank(operator);
        d.services.setAcceptedAsset(serviceId, address(token), PRICE);
        _payAndRate(address(token), 100e6, 100);
        vm.assertEq(reputation.scoreOf(operator), 50);
    }

    function test_aClientAtItsCapCanStillChangeItsMind() external {
        _payAndRate(address(usdc), 100_000e6, 100);
        vm.assertEq(reputation.scoreOf(operator), 95);
        _payAndRate(address(usdc), 100_000e6, 0);
        vm.assertEq(reputation.scoreOf(operator), 50);

        client = newAccount("second client");
        fund(client);
        _payAndRate(address(usdc), 100_000e6, 0);
        vm.assertEq(reputation.reputationOf(operator).weight, 20e6);
    }

    function testFuzz_oneClientWeighsItsFeesUpToTheCap(uint32[4] memory amounts, uint8[4] memory scores) external {
        uint256 fees = 0;
        for (uint256 i = 0; i < amounts.length; i++) {
            uint256 amount = bound(amounts[i], PRICE, 150e6);
            _payAndRate(address(usdc), amount, scores[i] % 101);
            fees += amount / 20;
        }
        vm.assertEq(reputation.reputationOf(operator).weight, fees < 10e6 ? fees : 10e6);
        vm.assertLe(reputation.scoreOf(operator), 95);
        vm.assertGe(reputation.scoreOf(operator), 5);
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
        expectError(ReputationRegistry.NotPaymentManager.selector, caller);
        reputation.recordSettlement(operator, 1);
        expectError(ReputationRegistry.NotDisputeManager.selector, caller);
        reputation.penalize(operator, 1);
        expectError(Ownable.OwnableUnauthorizedAccount.selector, caller);
        reputation.setPaymentManager(stranger);
        expectError(Ownable.OwnableUnauthorizedAccount.selector, caller);
        reputation.setDisputeManager(stranger);
        expectError(Ownable.OwnableUnauthorizedAccount.selector, caller);
        reputation.setFullWeightFee(ETH, 1e6);

        vm.startPrank(timelock);
        expectError(Bounds.OutOfBounds.selector, abi.encode("fullWeightFee", 1, 1e4, 1e24));
        reputation.setFullWeightFee(ETH, 1);
        expectError(Bounds.ZeroAddress.selector, abi.encode("paymentManager"));
        reputation.setPaymentManager(address(0));
    }

    function _payAndRate(address asset, uint256 amount, uint8 score) private {
        uint256 id = open(newTerms(asset, amount));
        settle(id, amount);
        _rate(id, score);
    }

    function _rate(uint256 id, uint8 score) private {
        vm.prank(client);
        reputation.rate(id, score);
    }
}
