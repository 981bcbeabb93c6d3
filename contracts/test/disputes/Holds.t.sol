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

        finalize(id);
        vm.assertEq(withdrawAs(operator, exit), 1_800e18);
    }

    function test_aSlashThatWaitsHoldsTheExitUntilItIsCut() external {
        uint256 first = raiseMany(client, 3);
        uint256 exit = unbondAs(operator, 12_000e18);
        judgeFrom(first);
        skip(4 days);
        expectError(StakingUnbonding.HeldByDispute.selector, abi.encode(exit, operator));
        withdrawAs(operator, exit);

        executeSlashes();
        vm.assertEq(withdrawAs(operator, exit), 12_000e18 - 1_200e18 - 1_080e18 - 1_000e18);
    }

    function test_aJurorsVoteHoldsItsOwnExitAndNotItsDelegators() external {
        delegateAs(alice, bigJuror, 1_000e18);
        uint256 id = raise(open());
        vote(id, true);
        appealAs(operator, id);
        vm.prank(bigJuror);
        uint256 own = staking.unbond(bigJuror, 15_000e18);
        vm.prank(alice);
        uint256 delegated = staking.unbond(bigJuror, 1_000e18);

        skip(7 days);
        vm.assertEq(withdrawAs(alice, delegated), 1_000e18);
        expectError(StakingUnbonding.HeldByDispute.selector, abi.encode(own, bigJuror));
        withdrawAs(bigJuror, own);
        finalize(id);
        vm.assertEq(withdrawAs(bigJuror, own), 15_000e18);
    }

    function test_aVoteOnALaterDisputeHoldsNothing() external {
        stakeAs(bigJuror, 1_000e18);
        vm.prank(bigJuror);
        uint256 exit = staking.unbond(bigJuror, 1_000e18);
        skip(7 days);
        vote(raise(open()), true);
        vm.assertEq(withdrawAs(bigJuror, exit), 1_000e18);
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
        uint256 first = raiseMany(client, 2);
        delegateAs(alice, operator, 12_000e18);
        judgeFrom(first);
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
