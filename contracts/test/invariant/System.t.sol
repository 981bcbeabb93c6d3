// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {Invariants} from "./Invariants.sol";
import {Outcome} from "./World.sol";

/// @notice Random runs of every action against the whole deployed system.
contract SystemTest is Invariants {
    struct FuzzSelector {
        address addr;
        bytes4[] selectors;
    }

    /// @dev forge prints this event under `-vv`.
    event log_named_uint(string key, uint256 value);

    function targetContracts() external view returns (address[] memory targets) {
        targets = new address[](1);
        targets[0] = address(this);
    }

    function targetSelectors() external view returns (FuzzSelector[] memory targets) {
        targets = new FuzzSelector[](1);
        targets[0] = FuzzSelector({addr: address(this), selectors: actions()});
    }

    /// @dev One function for all, since forge makes separate runs for each.
    function invariant_moneyAndStakeAreAccountedFor() external view {
        checkInvariants();
    }

    function afterInvariant() external {
        checkNothingIsLocked();
    }

    /// @notice Runs that only ever skip would prove nothing. These draw actions as forge does, and count what they did.
    function test_randomRunsReachEveryOutcome() external {
        vm.pauseGasMetering();
        bytes4[] memory selectors = actions();
        uint256[] memory runsThatReached = new uint256[](uint256(type(Outcome).max) + 1);
        uint256 start = vm.snapshotState();
        bytes32 seed;
        for (uint256 run = 0; run < 200; ++run) {
            for (uint256 step = 0; step < 32; ++step) {
                bytes memory call = abi.encodePacked(selectors[uint256(seed) % selectors.length]);
                for (uint256 i = 0; i < 4; ++i) {
                    call = bytes.concat(call, seed = keccak256(abi.encode(seed)));
                }
                seed = keccak256(abi.encode(seed));
                (bool done,) = address(this).call(call);
                vm.assertTrue(done, "an action reverted");
            }
            for (uint256 i = 0; i < runsThatReached.length; ++i) {
                if (reached[Outcome(i)]) ++runsThatReached[i];
            }
            vm.assertTrue(vm.revertToState(start));
        }
        for (uint256 i = 0; i < runsThatReached.length; ++i) {
            emit log_named_uint(vm.toString(i), runsThatReached[i]);
            vm.assertGe(runsThatReached[i], 1, string.concat("no run reached Outcome ", vm.toString(i)));
        }
    }
}
