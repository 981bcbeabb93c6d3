//! The functions and events that the roles use, beyond those in [`aioum_chain::contracts`].
//!
//! A test holds every declaration against the built ABI of the same name.

#![allow(missing_docs, reason = "the contracts document these")]
#![allow(clippy::too_many_arguments, reason = "the contracts set the arguments")]

use alloy_sol_types::sol;

sol! {
    #![sol(abi)]
    #![sol(extra_derives(Debug))]

    interface StakingManager {
        struct StakingParams {
            uint96 minSelfStake; uint96 minNodeStake; uint96 tokensPerSession;
            uint32 unbondingPeriod; uint16 maxCommissionBps;
        }
        struct Unbonding {
            uint256 id; address operator; address holder; uint256 amount; uint256 maturesAt;
            bool heldByDispute;
        }

        function params() external view returns (StakingParams);
        function MAX_LEVERAGE() external view returns (uint256);
        function stakeOf(address operator, address holder) external view returns (uint256);
        function slashCapResetsAt(address operator) external view returns (uint256);
        function operatorsOf(address holder) external view returns (address[]);
        function unbondingsOf(address holder) external view returns (Unbonding[]);
        function rewardAssets() external view returns (address[]);
        function pendingRewards(address operator, address holder, address asset)
            external view returns (uint256);
        function commissionOf(address operator)
            external view returns (uint256 bps, uint256 nextBps, uint256 nextAt);

        function delegate(address operator, uint256 amount) external;
        function unbond(address operator, uint256 amount) external returns (uint256 id);
        function withdraw(uint256 id) external returns (uint256 amount);
        function claimRewards(address operator, address asset, address to)
            external returns (uint256 amount);
        function setCommission(uint16 commissionBps) external;

        event UnbondingStarted(
            uint256 indexed id, address indexed operator, address indexed holder, uint256 amount,
            uint256 maturesAt
        );
    }

    interface ServiceRegistry {
        struct Quote { address operator; bool active; uint16 delegatorShareBps; uint128 price; }
        struct DelayedShare { uint16 bps; uint16 heldBps; bool holdsDefault; uint40 holdUntil; }

        function serviceCount() external view returns (uint64);
        function bondUnbonding() external view returns (uint32);
        function splitOf(uint256 serviceId) external view returns (DelayedShare);
        function quote(uint256 serviceId, address asset, uint16 defaultShareBps)
            external view returns (Quote);

        function setServiceSplit(uint256 serviceId, uint16 delegatorShareBps) external;
        function delist(uint256 serviceId) external;
        function withdrawBond(uint256 serviceId) external;
    }

    interface PaymentManager {
        function delegatorShareBps() external view returns (uint16);
    }

    interface DisputeManager {
        function juryFeeOf(uint256 disputeId, address juror) external view returns (uint256);
        function hasOpenDisputeBefore(address operator, uint256 timestamp)
            external view returns (bool);
        function isOverturned(uint256 disputeId, address juror) external view returns (bool);
        function owed(address account) external view returns (uint256);

        function answerDispute(uint256 disputeId, string answerURI) external;
        function resolveStale(uint256 disputeId) external;
        function executeSlash(uint256 disputeId) external;
        function slashJuror(uint256 disputeId, address juror) external;
        function claimJuryFee(uint256 disputeId) external returns (uint256 amount);
        function withdraw(address to) external;
    }

    /// What is not about sealed votes holds for the other jury too.
    interface CommitRevealArbitrator {
        struct Case {
            address client; uint48 openedAt; uint48 votingEndsAt; address operator;
            uint96 minJurorStake; uint96 upholdWeight; uint96 rejectWeight; bool escalated;
            uint96 quorum;
        }

        function getCase(uint256 disputeId) external view returns (Case);
        function hasVerdict(uint256 disputeId) external view returns (bool);
        function hasVoted(uint256 disputeId, address juror) external view returns (bool);
        function jurorWeight(uint256 disputeId, address juror) external view returns (uint256 weight);
        function commitEndsAt(uint256 disputeId) external view returns (uint256);
        function commitments(uint256 disputeId, address juror) external view returns (bytes32);

        function commit(uint256 disputeId, bytes32 commitment) external;
        function reveal(uint256 disputeId, bool uphold, bytes32 salt) external;
        function finalize(uint256 disputeId) external;
        function appeal(uint256 disputeId) external;
        function escalate(uint256 disputeId) external;
    }

    interface ValidationQuorumArbitrator {
        function vote(uint256 disputeId, bool uphold) external;
    }

    interface ValidationRegistry {
        struct Validation {
            address requester; uint48 requestedAt; uint32 responses; address operator;
            bytes32 resultHash; uint128 okWeight; uint128 notOkWeight; string requestURI;
        }

        function validationCount() external view returns (uint256);
        function getValidation(uint256 id) external view returns (Validation);

        function request(address operator, bytes32 resultHash, string uri)
            external returns (uint256 id);
        function respond(uint256 id, bool ok) external;

        event ValidationRequested(
            uint256 indexed id, address indexed requester, address indexed operator,
            bytes32 resultHash, string requestURI
        );
    }

    interface AIOUMToken {
        function delegates(address account) external view returns (address);
        function getVotes(address account) external view returns (uint256);

        function delegate(address delegatee) external;
    }

    interface AIOUMGovernor {
        function votingDelay() external view returns (uint256);
        function votingPeriod() external view returns (uint256);
        function proposalThreshold() external view returns (uint256);
        function quorum(uint256 timepoint) external view returns (uint256);
        function getVotes(address account, uint256 timepoint) external view returns (uint256);
        function proposalCount() external view returns (uint256);
        function state(uint256 id) external view returns (uint8);
        function proposalProposer(uint256 proposalId) external view returns (address);
        function proposalSnapshot(uint256 proposalId) external view returns (uint256);
        function proposalDeadline(uint256 proposalId) external view returns (uint256);
        function proposalEta(uint256 proposalId) external view returns (uint256);
        function proposalVotes(uint256 proposalId)
            external view returns (uint256 againstVotes, uint256 forVotes, uint256 abstainVotes);
        function proposalDetails(uint256 proposalId) external view returns (
            address[] targets, uint256[] values, bytes[] calldatas, bytes32 descriptionHash
        );
        function proposalDetailsAt(uint256 index) external view returns (
            uint256 proposalId, address[] targets, uint256[] values, bytes[] calldatas,
            bytes32 descriptionHash
        );

        function propose(address[] targets, uint256[] values, bytes[] calldatas, string description)
            external returns (uint256);
        function castVoteWithReason(uint256 proposalId, uint8 support, string reason)
            external returns (uint256);
        function queue(uint256 proposalId) external;
        function execute(uint256 proposalId) external payable;
        function cancel(uint256 proposalId) external;

        event ProposalCreated(
            uint256 proposalId, address proposer, address[] targets, uint256[] values,
            string[] signatures, bytes[] calldatas, uint256 voteStart, uint256 voteEnd,
            string description
        );
    }

    interface TimelockController {
        function getMinDelay() external view returns (uint256);
    }
}
