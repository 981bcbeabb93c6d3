// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {TimelockController} from "@openzeppelin/contracts/governance/TimelockController.sol";
import {Bounds} from "./libraries/Bounds.sol";

/// @notice OpenZeppelin's TimelockController, whose delay can be neither removed nor made to stop governance for good.
contract BoundedTimelock is TimelockController {
    constructor(uint256 minDelay, address[] memory proposers, address[] memory executors, address admin)
        TimelockController(minDelay, proposers, executors, admin)
    {
        _checkDelay(minDelay);
    }

    /// @inheritdoc TimelockController
    function updateDelay(uint256 newDelay) public override {
        super.updateDelay(newDelay);
        _checkDelay(newDelay);
    }

    function _checkDelay(uint256 delay) private pure {
        Bounds.check("minDelay", delay, 1 days, 30 days);
    }
}
