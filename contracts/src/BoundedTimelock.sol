// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {TimelockController} from "@openzeppelin/contracts/governance/TimelockController.sol";
import {Bounds} from "./libraries/Bounds.sol";

/// @notice OpenZeppelin's TimelockController, whose delay can be neither removed nor made to stop governance for good,
/// and whose veto expires.
contract BoundedTimelock is TimelockController {
    /// @notice From this time nobody can cancel, so a guardian cannot block its own removal for ever.
    uint256 public immutable vetoEndsAt = block.timestamp + 365 days;

    error VetoExpired(uint256 endedAt);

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

    /// @inheritdoc TimelockController
    function cancel(bytes32 id) public override {
        require(block.timestamp < vetoEndsAt, VetoExpired(vetoEndsAt));
        super.cancel(id);
    }

    function _checkDelay(uint256 delay) private pure {
        Bounds.check("minDelay", delay, 1 days, 30 days);
    }
}
