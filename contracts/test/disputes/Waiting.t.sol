// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {vm} from "../../script/Vm.sol";
import {DisputeManager} from "../../src/DisputeManager.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

/// @notice Slashes that do not fit under the cap. Of four upheld disputes the first two do, and leave 9,720 ZAI.
contract WaitingTest is TrustFixture {
    uint256 private spare;

    function setUp() public override {
        super.setUp();
        spare = open();
        judgeFrom(raiseMany(client, 4));
    }

    function test_theRefundDoesNotWaitForTheSlash() external view {
        vm.assertEq(disputes.getDispute(4).refund, 10e6);
        vm.assertEq(disputes.getDispute(4).slashWaiting, 1_000e18);
        vm.assertEq(staking.selfStakeOf(operator), 9_720e18);
    }

    function test_allThatWaitAreCutTogetherOnceTheCapIsFree() external {
        skip(14 days - 1);
        expectError(DisputeManager.SlashMustWait.selector, abi.encode(4, vm.getBlockTimestamp() + 1));
        disputes.executeSlash(4);
        skip(1);
        disputes.executeSlash(4);
        vm.assertEq(staking.selfStakeOf(operator), 7_720e18);

        disputes.executeSlash(3);
        vm.assertEq(staking.selfStakeOf(operator), 7_720e18);
        vm.assertEq(disputes.getDispute(3).reward, 200e18);
        vm.assertEq(zai.balanceOf(address(disputes)), 0);
        expectError(DisputeManager.NoSlashWaiting.selector, abi.encode(3));
        disputes.executeSlash(3);
    }

    function test_aLaterSlashCannotJumpTheQueue() external {
        skip(14 days);
        judge(raise(spare), true);
        vm.assertEq(staking.selfStakeOf(operator), 9_720e18);
        disputes.executeSlash(5);
        vm.assertEq(disputes.getDispute(5).slashed, 9_720e18 / 4 / 3);
    }

    function test_governanceCanPardonOnlyWhatHasNotBeenCut() external {
        expectError(Ownable.OwnableUnauthorizedAccount.selector, abi.encode(this));
        disputes.pardon(3);
        vm.startPrank(timelock);
        expectError(DisputeManager.NoSlashWaiting.selector, abi.encode(2));
        disputes.pardon(2);

        skip(14 days);
        disputes.executeSlash(3);
        expectError(DisputeManager.NoSlashWaiting.selector, abi.encode(4));
        disputes.pardon(4);
    }

    function test_aPardonLeavesTheOthersWaiting() external {
        vm.prank(timelock);
        disputes.pardon(3);
        vm.assertTrue(disputes.hasOpenDisputeBefore(operator, vm.getBlockTimestamp()));
        executeSlashes();
        vm.assertEq(staking.selfStakeOf(operator), 8_720e18);
    }
}
