// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {StakedJury} from "./arbitration/StakedJury.sol";
import {JuryParams} from "./interfaces/IArbitrator.sol";
import {IDisputeManager} from "./interfaces/IDisputeManager.sol";
import {IStakingManager} from "./interfaces/IStakingManager.sol";

/// @notice The drop-in jury with open votes: one transaction for each validator, who can see how the others voted.
contract ValidationQuorumArbitrator is StakedJury {
    constructor(IDisputeManager disputes, IStakingManager stakes, address timelock, JuryParams memory initial)
        StakedJury(disputes, stakes, timelock, initial)
    {}

    /// @notice Counts the sender's vote, which earns it a part of the jury fee.
    function vote(uint256 disputeId, bool uphold) external {
        _countVote(disputeId, uphold);
    }
}
