// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {Case, StakedJury} from "./arbitration/StakedJury.sol";
import {JuryParams} from "./interfaces/IArbitrator.sol";
import {IDisputeManager} from "./interfaces/IDisputeManager.sol";
import {IStakingManager} from "./interfaces/IStakingManager.sol";

/// @notice The default jury. Votes are sealed in the first half of the voting period and revealed in the second, so
/// no juror can follow another.
contract CommitRevealArbitrator is StakedJury {
    /// @notice Zero if the juror has not committed.
    mapping(uint256 disputeId => mapping(address juror => bytes32)) public commitments;

    event Committed(uint256 indexed disputeId, address indexed juror, bytes32 commitment);

    error CommitPeriodOver(uint256 disputeId, uint256 endedAt);
    error RevealNotStarted(uint256 disputeId, uint256 startsAt);
    error EmptyCommitment();
    error AlreadyCommitted(uint256 disputeId, address juror);
    error NotCommitted(uint256 disputeId, address juror);
    error CommitmentMismatch(uint256 disputeId, address juror);

    constructor(IDisputeManager disputes, IStakingManager stakes, address timelock, JuryParams memory initial)
        StakedJury(disputes, stakes, timelock, initial)
    {}

    /// @param commitment As `commitmentOf` gives it. Work it out locally: an RPC provider would see the vote.
    function commit(uint256 disputeId, bytes32 commitment) external {
        uint256 endsAt = commitEndsAt(disputeId);
        require(Time.timestamp() < endsAt, CommitPeriodOver(disputeId, endsAt));
        require(commitment != 0, EmptyCommitment());
        require(commitments[disputeId][msg.sender] == 0, AlreadyCommitted(disputeId, msg.sender));
        // Refuses now whoever could not reveal later.
        jurorWeight(disputeId, msg.sender);

        commitments[disputeId][msg.sender] = commitment;
        emit Committed(disputeId, msg.sender, commitment);
    }

    /// @notice Counts the sender's sealed vote, which earns it a part of the jury fee.
    function reveal(uint256 disputeId, bool uphold, bytes32 salt) external {
        uint256 startsAt = commitEndsAt(disputeId);
        require(Time.timestamp() >= startsAt, RevealNotStarted(disputeId, startsAt));
        bytes32 commitment = commitments[disputeId][msg.sender];
        require(commitment != 0, NotCommitted(disputeId, msg.sender));
        require(
            commitment == commitmentOf(disputeId, msg.sender, uphold, salt), CommitmentMismatch(disputeId, msg.sender)
        );
        _countVote(disputeId, uphold);
    }

    /// @notice The first second in which votes are revealed and no longer committed.
    function commitEndsAt(uint256 disputeId) public view returns (uint256) {
        Case storage trial = _knownCase(disputeId);
        return (uint256(trial.openedAt) + trial.votingEndsAt) / 2;
    }

    /// @notice Binds a vote to one chain, jury, dispute and juror, so that a copied commitment cannot be revealed.
    function commitmentOf(uint256 disputeId, address juror, bool uphold, bytes32 salt) public view returns (bytes32) {
        return keccak256(abi.encode(block.chainid, address(this), disputeId, juror, uphold, salt));
    }
}
