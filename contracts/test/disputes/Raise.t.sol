// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {vm} from "../../script/Vm.sol";
import {DisputeManager} from "../../src/DisputeManager.sol";
import {DisputeConfig} from "../../src/disputes/DisputeConfig.sol";
import {DisputeFunds} from "../../src/disputes/DisputeFunds.sol";
import {DisputeParams, DisputeStatus} from "../../src/interfaces/IDisputeManager.sol";
import {Status} from "../../src/interfaces/IPaymentManager.sol";
import {HostileToken, Misbehaving} from "../base/Mocks.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

contract RaiseTest is TrustFixture {
    function test_takesBondAndFeeAndFreezesTheSession() external {
        uint256 session = open();
        uint256 id = raise(session);
        assertStatus(session, Status.Disputed);
        assertOutcome(id, DisputeStatus.Open);
        vm.assertEq(usdc.balanceOf(address(disputes)), 12e6);
        vm.assertEq(disputes.disputeOfSession(session), id);
        vm.assertEq(disputes.getDispute(id).evidenceURI, EVIDENCE);
        vm.assertEq(abi.encode(disputes.disputesOf(client)), abi.encode(32, 1, id));
    }

    function test_onlyTheClientDisputesAndOnlyOnce() external {
        uint256 session = open();
        expectError(DisputeManager.UnknownSession.selector, abi.encode(7));
        disputes.raiseDispute(7, EVIDENCE);
        expectError(DisputeManager.NotSessionClient.selector, abi.encode(this, client));
        disputes.raiseDispute(session, EVIDENCE);

        judge(raise(session), false);
        vm.prank(client);
        expectError(DisputeManager.AlreadyDisputed.selector, abi.encode(session));
        disputes.raiseDispute(session, EVIDENCE);
    }

    function test_evidenceIsNeededAndLimited() external {
        uint256 session = open();
        vm.startPrank(client);
        expectOutOfBounds("evidenceURI length", 0, 1, 2048);
        disputes.raiseDispute(session, "");
        expectOutOfBounds("evidenceURI length", 2049, 1, 2048);
        disputes.raiseDispute(session, string(new bytes(2049)));
    }

    function test_aClosedSessionCanBeDisputedWithinTheWindow() external {
        (uint256 inTime, uint256 late) = (open(), open());
        uint256 closedAt = vm.getBlockTimestamp();
        settle(inTime, PRICE);
        settle(late, PRICE);

        skip(2 days - 1);
        assertOutcome(raise(inTime), DisputeStatus.Open);
        assertStatus(inTime, Status.Settled);
        skip(1);
        vm.prank(client);
        expectError(DisputeManager.DisputeWindowClosed.selector, abi.encode(late, closedAt, closedAt + 2 days));
        disputes.raiseDispute(late, EVIDENCE);
    }

    function test_theOperatorAnswersAndCanReplaceItsAnswer() external {
        uint256 id = raise(open());
        expectError(DisputeManager.NotDisputedOperator.selector, abi.encode(this, operator));
        disputes.answerDispute(id, "ipfs://forged");

        vm.startPrank(operator);
        disputes.answerDispute(id, "ipfs://answer");
        vm.assertEq(disputes.getDispute(id).answerURI, "ipfs://answer");
        disputes.answerDispute(id, "ipfs://another");
        vm.assertEq(disputes.getDispute(id).answerURI, "ipfs://another");
    }

    function test_refusesWithNoArbitratorOrAShortBond() external {
        HostileToken token = new HostileToken();
        bytes memory setup =
            abi.encode(payment, staking, d.reputation, d.endpoints, this, treasury, token, disputes.params());
        DisputeManager other = DisputeManager(vm.deployCode("DisputeManager.sol:DisputeManager", setup));
        uint256 session = open();
        settle(session, PRICE);
        vm.expectRevert(DisputeManager.NoArbitrator.selector);
        other.raiseDispute(session, EVIDENCE);

        // The token accepts any call, so it will do as an arbitrator.
        other.setArbitrator(address(token));
        token.mint(client, 12e6);
        token.setHabit(Misbehaving.Habit.TakeFee);
        vm.startPrank(client);
        token.approve(address(other), 12e6);
        expectError(DisputeFunds.BondNotReceived.selector, abi.encode(12e6, 11.88e6));
        other.raiseDispute(session, EVIDENCE);
    }

    function test_onlyGovernanceChangesSettings() external {
        bytes[4] memory calls = [
            abi.encodeCall(disputes.setParams, (disputes.params())),
            abi.encodeCall(disputes.setArbitrator, (address(d.quorum))),
            abi.encodeCall(disputes.setTreasury, (stranger)),
            abi.encodeCall(disputes.setDisputeTimeout, (6 days))
        ];
        for (uint256 i = 0; i < calls.length; ++i) {
            (bool allowed, bytes memory reply) = address(disputes).call(calls[i]);
            vm.assertFalse(allowed);
            vm.assertEq(reply, abi.encodeWithSelector(Ownable.OwnableUnauthorizedAccount.selector, this));
            vm.prank(timelock);
            (bool done,) = address(disputes).call(calls[i]);
            vm.assertTrue(done);
        }
        skip(90 days);
        vm.assertEq(disputes.arbitrator(), address(d.quorum));
        vm.assertEq(disputes.treasury(), stranger);
        vm.assertEq(disputes.params().disputeTimeout, 6 days);
    }

    function test_settingsHaveBounds() external {
        _refuses(0, "bondAmount", 1, 10_000e6);
        _refuses(1, "juryFee", 0, 10_000e6);
        _refuses(2, "slashAmount", 1e18, 1_000_000e18);
        _refuses(3, "slashBps", 100, 2500);
        _refuses(4, "challengerRewardBps", 0, 4000);
        _refuses(5, "penaltyWeight", 1, 10_000e6);
        _refuses(6, "disputeWindow", 1 hours, 3 days);
        _refuses(7, "disputeTimeout", 1 days, 7 days);
        _refuses(8, "escalationPeriod", 1 days, 30 days);

        vm.prank(timelock);
        expectError(DisputeConfig.NotAContract.selector, abi.encode(stranger));
        disputes.setArbitrator(stranger);
    }

    function _refuses(uint256 field, string memory name, uint256 min, uint256 max) private {
        uint256[9] memory fields = abi.decode(abi.encode(disputes.params()), (uint256[9]));
        fields[field] = max + 1;
        expectOutOfBounds(name, max + 1, min, max);
        setDisputeParams(abi.decode(abi.encode(fields), (DisputeParams)));
    }
}
