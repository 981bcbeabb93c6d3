// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {ETH, SessionTerms} from "../../src/interfaces/IPaymentManager.sol";
import {StakingUnbonding} from "../../src/staking/StakingUnbonding.sol";
import {StakingManager} from "../../src/StakingManager.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

/// @notice A client that is also a delegator, and takes a refund only if its exit is still held meanwhile.
contract Watcher {
    StakingManager private immutable STAKING;

    constructor(StakingManager staking) {
        STAKING = staking;
    }

    receive() external payable {
        require(STAKING.getUnbonding(1).heldByDispute, "free to leave before the slash");
    }
}

/// @notice Which disputes keep unbonded stake from being withdrawn.
contract HoldsTest is TrustFixture {
    function test_aDisputeRaisedBeforeMaturityHoldsTheExitForItsSlash() external {
        uint256 exit = unbondAs(operator, 2_000e18);
        skip(7 days - 1);
        uint256 id = raise(open());
        vote(id, true);
        expectError(StakingUnbonding.HeldByDispute.selector, abi.encode(exit, operator));
        withdrawAs(operator, exit);

        jury.finalize(id);
        vm.assertEq(withdrawAs(operator, exit), 1_800e18);
    }

    function test_aLaterDisputeHoldsNothing() external {
        uint256 exit = unbondAs(operator, 2_000e18);
        skip(7 days);
        raise(open());
        vm.assertEq(withdrawAs(operator, exit), 2_000e18);
    }

    function test_thoseWhoStayDoNotPayForAnExitThatWasFreeToLeave() external {
        delegateAs(alice, operator, 1_000_000e18);
        uint256 exit = unbondAs(alice, 1_000_000e18);
        skip(7 days);
        uint256 id = raise(open());
        withdrawAs(alice, exit);

        judge(id, true);
        vm.assertEq(staking.selfStakeOf(operator), 10_800e18);
    }

    function test_eachDisputeCutsItsPartOfTheStakeThatItFound() external {
        (uint256 first, uint256 second) = (raise(open()), raise(open()));
        delegateAs(alice, operator, 12_000e18);
        skip(2 days);
        vm.startPrank(timelock);
        jury.escalate(first);
        jury.escalate(second);
        jury.rule(first, true);
        jury.rule(second, true);
        vm.assertEq(staking.totalStakeOf(operator), 24_000e18 - 2 * 1_200e18);
    }

    function testFuzz_anExitWaitsForExactlyTheEarlierDisputes(uint256 order) external {
        uint256 exit = unbondAs(operator, 2_000e18);
        skip(7 days - 3);
        uint256[5] memory ids;
        for (uint256 i = 0; i < ids.length; ++i) {
            ids[i] = raise(open());
            skip(1);
        }
        skip(3 days);

        uint256 earlier = 3;
        for (uint256 left = ids.length; left != 0; --left) {
            uint256 pick = order % left;
            order /= left;
            disputes.resolveStale(ids[pick]);
            if (ids[pick] <= 3) --earlier;
            ids[pick] = ids[left - 1];
            vm.assertTrue(staking.getUnbonding(exit).heldByDispute == (earlier != 0));
        }
    }

    function test_stakeCannotLeaveBetweenTheRefundAndTheSlash() external {
        address watcher = address(new Watcher(staking));
        delegateAs(watcher, operator, 8_000e18);
        uint256 exit = unbondAs(watcher, 8_000e18);
        fund(watcher);
        vm.prank(watcher);
        usdc.approve(address(disputes), 12e6);
        skip(6 days);
        SessionTerms memory terms = newTerms(ETH, 1 ether);
        (terms.client, terms.sessionKey) = (watcher, stranger);

        judge(raise(open(terms)), true);
        vm.assertEq(watcher.balance, 1000 ether);
        vm.assertEq(withdrawAs(watcher, exit), 7_200e18);
    }
}
