// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Vm, vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {Redemption, SessionTerms, Status} from "../../src/interfaces/IPaymentManager.sol";
import {PaymentEvents} from "../../src/libraries/PaymentEvents.sol";
import {PaymentTest} from "./PaymentTest.sol";

contract BatchTest is PaymentTest {
    Redemption[] private batch;

    function test_aBadEntryIsReportedAndTheRestArePaid() external {
        (uint256 first, uint256 second, uint256 foreign) = (open(), open(), _openWithAnotherNode());
        batch.push(entry(stranger, first, 3e6, true));
        batch.push(entry(client, first, 3e6, true));
        batch.push(entry(client, first, 4e6, true));
        batch.push(entry(client, foreign, 1e6, true));
        batch.push(entry(client, second, type(uint256).max, true));
        batch.push(entry(client, second, 1e6, false));
        Balances memory start = balances(address(usdc));

        _expectSkip(first, Errors.InvalidSignature.selector, "");
        _expectSkip(first, Errors.WrongStatus.selector, abi.encode(first, Status.Settled));
        _expectSkip(foreign, Errors.NotOperator.selector, abi.encode(operator, stranger));
        _expectSkip(second, Errors.AmountAboveDeposit.selector, abi.encode(type(uint256).max, 10e6));
        _redeem(operator);

        assertPaid(address(usdc), start, 7e6, 3.4e6, 0.2e6, 0.4e6);
        assertStatus(second, Status.Open);
        assertStatus(foreign, Status.Open);
        vm.assertEq(d.reputation.reputationOf(operator).settledSessions, 1);
    }

    function test_anEmptyBatchDoesNothing() external {
        vm.recordLogs();
        _redeem(operator);
        vm.assertEq(vm.getRecordedLogs().length, 0);
    }

    function test_operatorTreasuryAndStakersArePaidOnce() external {
        for (uint256 i = 0; i < 5; i++) {
            batch.push(entry(client, open(), 1e6, false));
        }
        vm.recordLogs();
        _redeem(operator);

        Vm.Log[] memory logs = vm.getRecordedLogs();
        uint256 transfers = 0;
        for (uint256 i = 0; i < logs.length; i++) {
            if (logs[i].emitter == address(usdc)) transfers++;
        }
        vm.assertEq(transfers, 3);
    }

    function test_operatorsWhoShareAHotKeyAreEachPaidTheirOwn() external {
        batch.push(entry(client, open(), 1e6, true));
        batch.push(entry(client, _openWithAnotherNode(), 4e6, true));
        batch.push(entry(client, open(), 2e6, true));
        vm.prank(stranger);
        d.endpoints.setNodeSigner(operator);
        _redeem(operator);

        vm.assertEq(usdc.balanceOf(operator), 2.55e6);
        vm.assertEq(usdc.balanceOf(stranger), 3.4e6);
        vm.assertApproxEqAbs(staking.pendingRewards(operator, operator, address(usdc)), 0.3e6, 1);
        vm.assertApproxEqAbs(staking.pendingRewards(stranger, stranger, address(usdc)), 0.4e6, 1);
    }

    function testFuzz_aBatchEndsAsItsEntriesWouldOneByOne(uint256[8] memory seeds) external {
        uint256[4] memory ids;
        for (uint256 i = 0; i < ids.length; i++) {
            ids[i] = open(newTerms(assets()[i % 3], i == 2 ? ETH_PRICE : PRICE));
        }
        for (uint256 i = 0; i < seeds.length; i++) {
            uint256 seed = uint256(keccak256(abi.encode(seeds[i], i)));
            address signer = seed % 7 == 0 ? stranger : client;
            batch.push(entry(signer, ids[seed % 4], (seed >> 8) % 1.2e6, seed % 3 == 0));
        }

        uint256 before = vm.snapshotState();
        _redeem(operator);
        bytes memory together = _state(ids);

        vm.revertToState(before);
        for (uint256 i = 0; i < batch.length; i++) {
            Redemption memory one = batch[i];
            function(uint256, uint256, uint256, bytes memory) external redeem =
                one.close ? payment.settleAmount : payment.claim;
            vm.prank(operator);
            try redeem(one.sessionId, one.amount, one.cumulativeAmount, one.signature) {} catch {}
        }
        vm.assertEq(together, _state(ids));
    }

    function _state(uint256[4] memory ids) private view returns (bytes memory state) {
        state = abi.encode(payment.activeSessionCount(operator), d.reputation.reputationOf(operator));
        for (uint256 i = 0; i < ids.length; i++) {
            state = abi.encode(state, payment.getSession(ids[i]), balances(assets()[i % 3]));
        }
    }

    function _openWithAnotherNode() private returns (uint256) {
        stakeAs(stranger, 12_000e18);
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        (terms.operator, terms.serviceId) = (stranger, listService(stranger));
        return open(terms);
    }

    function _expectSkip(uint256 id, bytes4 selector, bytes memory arguments) private {
        vm.expectEmit(address(payment));
        emit PaymentEvents.RedemptionSkipped(id, bytes.concat(selector, arguments));
    }

    function _redeem(address sender) private {
        vm.prank(sender);
        payment.redeemBatch(batch);
    }
}
