// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {DisputeParams} from "../../src/interfaces/IDisputeManager.sol";
import {DisputeActions} from "./DisputeActions.sol";
import {SessionActions} from "./SessionActions.sol";
import {Outcome} from "./World.sol";

/// @notice Everything that can happen in a run. No action reverts, so a revert is a fault and fails the run.
abstract contract Actions is SessionActions, DisputeActions {
    /// @dev A run is short, so it starts on a network that is already busy.
    function setUp() public virtual override {
        super.setUp();
        for (uint256 i = 0; i < 4; ++i) {
            openSession(i, i, 0.02 ether + 1);
            addStake(2 + i, 3_000e18 * i + 7);
        }
        // Three disputes against one node are more than the cap lets through at once.
        openSession(0, 0, 5e6);
        openSession(1, 1, 5e6);
        unbondStake(0, 1_000e18);
        unbondStake(3, 1_000e18);
        reached[Outcome.Opened] = reached[Outcome.Delegated] = reached[Outcome.Unbonded] = false;
    }

    function wait(uint256 duration) external {
        waitUntil(clock + bound(duration, 1, 2 days));
    }

    /// @notice Governance changes the terms of what comes later, or where rewards go.
    function govern(uint256 fees, uint256 slashing, uint256 wiring) external {
        DisputeParams memory params = disputes.params();
        // forge-lint: disable-start(unsafe-typecast)
        params.slashBps = slashing % 3 == 0 ? 2500 : uint16(bound(slashing, 100, 2500));
        params.bondAmount = uint128(bound(fees, 1, 100e6));
        params.juryFee = uint128(wiring % 10e6);
        vm.startPrank(timelock);
        payment.setFees(uint16(fees % 2001), uint16(fees / 2001 % 8001));
        // forge-lint: disable-end(unsafe-typecast)
        disputes.setParams(params);
        staking.setRewardAsset(assets[wiring % 3], wiring % 5 != 0);
        vm.stopPrank();
    }

    /// @notice Each takes up to four `uint256` arguments.
    function actions() internal pure returns (bytes4[] memory) {
        bytes4[20] memory all = [
            this.openSession.selector,
            this.topUpSession.selector,
            this.redeem.selector,
            this.redeemUnsigned.selector,
            this.leaveSession.selector,
            this.toggleBlacklist.selector,
            this.collectDeferred.selector,
            this.addStake.selector,
            this.unbondStake.selector,
            this.withdrawStake.selector,
            this.claimRewards.selector,
            this.setCommission.selector,
            this.raiseDispute.selector,
            this.raiseManyDisputes.selector,
            this.holdVote.selector,
            this.advanceDisputes.selector,
            this.executeWaitingSlashes.selector,
            this.dischargeJurors.selector,
            this.wait.selector,
            this.govern.selector
        ];
        bytes4[] memory list = new bytes4[](all.length);
        for (uint256 i = 0; i < all.length; ++i) {
            list[i] = all[i];
        }
        return list;
    }
}
