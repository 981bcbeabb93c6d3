// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20Metadata} from "@openzeppelin/contracts/token/ERC20/extensions/IERC20Metadata.sol";
import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {DisputeConfig} from "./disputes/DisputeConfig.sol";
import {DisputeFunds} from "./disputes/DisputeFunds.sol";
import {OpenDisputes} from "./disputes/OpenDisputes.sol";
import {IArbitrator} from "./interfaces/IArbitrator.sol";
import {Dispute, DisputeParams, DisputeStatus, IDisputeManager} from "./interfaces/IDisputeManager.sol";
import {IPaymentManager, Session, Status} from "./interfaces/IPaymentManager.sol";
import {IReputationRegistry} from "./interfaces/IReputationRegistry.sol";
import {IStakingManager} from "./interfaces/IStakingManager.sol";
import {Bounds} from "./libraries/Bounds.sol";

/// @notice Where a client challenges a node. It freezes the escrow, and carries out whatever the arbitrator decides.
contract DisputeManager is IDisputeManager, DisputeConfig, DisputeFunds {
    using OpenDisputes for OpenDisputes.List;
    using SafeCast for uint256;
    using SafeERC20 for IERC20;

    /// @dev What a dispute's slash is worked out from, as it was when the dispute was raised.
    struct SlashBasis {
        uint96 minimum;
        uint16 bps;
        uint96 stake;
        uint256 withdrawn;
    }

    uint256 public constant MAX_URI_BYTES = 2048;
    /// @notice How long a ready verdict holds off `resolveStale`. It ends, so that a broken arbitrator locks nothing.
    uint256 public constant VERDICT_GRACE = 30 days;
    uint256 private constant BPS = 10_000;

    IPaymentManager public immutable payment;
    IStakingManager public immutable staking;
    IReputationRegistry public immutable reputation;

    /// @notice Ids run from 1 to this.
    uint128 public disputeCount;
    /// @notice Zero if the session was never disputed.
    mapping(uint256 sessionId => uint256 disputeId) public disputeOfSession;

    mapping(uint256 disputeId => Dispute) private _disputes;
    mapping(uint256 disputeId => SlashBasis) private _slashBases;
    mapping(address operator => OpenDisputes.List) private _openAgainst;

    event DisputeRaised(
        uint256 indexed disputeId,
        uint256 indexed sessionId,
        address indexed operator,
        address client,
        string evidenceURI
    );
    event DisputeAnswered(uint256 indexed disputeId, string answerURI);
    event TimeoutExtended(uint256 indexed disputeId, uint256 staleAt);
    event DisputeResolved(
        uint256 indexed disputeId,
        uint256 indexed sessionId,
        address indexed operator,
        DisputeStatus status,
        uint256 refund,
        uint256 slashed,
        uint256 reward
    );

    error NoArbitrator();
    error UnknownSession(uint256 sessionId);
    error NotSessionClient(address sender, address client);
    error AlreadyDisputed(uint256 sessionId);
    error DisputeWindowClosed(uint256 sessionId, uint256 closedAt, uint256 endedAt);
    error UnknownDispute(uint256 disputeId);
    error DisputeClosed(uint256 disputeId, DisputeStatus status);
    error NotDisputedOperator(address sender, address operator);
    error AlreadyAnswered(uint256 disputeId);
    error NotArbitrator(address sender, address arbitrator);
    error AlreadyEscalated(uint256 disputeId);
    error AlreadyStale(uint256 disputeId, uint256 staleAt);
    error NotStale(uint256 disputeId, uint256 staleAt);
    error VerdictReady(uint256 disputeId);

    constructor(
        IPaymentManager payments,
        IStakingManager stakes,
        IReputationRegistry reputations,
        address initialOwner,
        address initialTreasury,
        IERC20Metadata token,
        DisputeParams memory initial
    ) DisputeConfig(initialOwner, initialTreasury, token.decimals(), initial) DisputeFunds(token) {
        payment = payments;
        staking = stakes;
        reputation = reputations;
    }

    /// @notice Challenges the sender's session, once, taking the bond and the jury fee on its allowance.
    /// @param evidenceURI Should carry the hash of its content, since jurors cannot trust what may have been swapped.
    function raiseDispute(uint256 sessionId, string calldata evidenceURI)
        external
        nonReentrant
        returns (uint256 disputeId)
    {
        require(arbitrator != address(0), NoArbitrator());
        Bounds.check("evidenceURI length", bytes(evidenceURI).length, 1, MAX_URI_BYTES);
        Session memory session = _disputableSession(sessionId);

        disputeId = ++disputeCount;
        disputeOfSession[sessionId] = disputeId;
        _openAgainst[session.operator].append(disputeCount);
        Dispute storage dispute = _disputes[disputeId];
        dispute.sessionId = sessionId;
        dispute.client = msg.sender;
        dispute.operator = session.operator;
        dispute.status = DisputeStatus.Open;
        dispute.frozeEscrow = session.status == Status.Open;
        dispute.evidenceURI = evidenceURI;
        _fixTerms(disputeId, dispute);
        emit DisputeRaised(disputeId, sessionId, session.operator, msg.sender, evidenceURI);

        if (dispute.frozeEscrow) payment.markDisputed(sessionId);
        IArbitrator(arbitrator).openCase(disputeId, msg.sender, session.operator, _params.disputeTimeout);
        _collect(uint256(dispute.bond) + dispute.juryFee);
    }

    /// @notice Puts the operator's side before the jury, once.
    function answerDispute(uint256 disputeId, string calldata answerURI) external {
        Dispute storage dispute = _openDispute(disputeId);
        require(msg.sender == dispute.operator, NotDisputedOperator(msg.sender, dispute.operator));
        require(bytes(dispute.answerURI).length == 0, AlreadyAnswered(disputeId));
        Bounds.check("answerURI length", bytes(answerURI).length, 1, MAX_URI_BYTES);
        dispute.answerURI = answerURI;
        emit DisputeAnswered(disputeId, answerURI);
    }

    /// @inheritdoc IDisputeManager
    function resolve(uint256 disputeId, bool upheld) external nonReentrant {
        _close(disputeId, _judgedBySender(disputeId), upheld ? DisputeStatus.Upheld : DisputeStatus.Rejected);
    }

    /// @notice Closes a dispute that got no verdict in time: escrow and bond go back to the client, and nobody is
    /// slashed. Anyone may call it.
    function resolveStale(uint256 disputeId) external nonReentrant {
        Dispute storage dispute = _openDispute(disputeId);
        require(Time.timestamp() >= dispute.staleAt, NotStale(disputeId, dispute.staleAt));
        if (Time.timestamp() < dispute.staleAt + VERDICT_GRACE) {
            require(!IArbitrator(dispute.arbitrator).hasVerdict(disputeId), VerdictReady(disputeId));
        }
        _close(disputeId, dispute, DisputeStatus.TimedOut);
    }

    /// @inheritdoc IDisputeManager
    function recordJuror(uint256 disputeId, address juror, uint256 weight) external {
        _judgedBySender(disputeId);
        _addJuror(disputeId, juror, weight);
    }

    /// @inheritdoc IDisputeManager
    function extendTimeout(uint256 disputeId) external {
        Dispute storage dispute = _judgedBySender(disputeId);
        require(!dispute.escalated, AlreadyEscalated(disputeId));
        require(Time.timestamp() < dispute.staleAt, AlreadyStale(disputeId, dispute.staleAt));
        dispute.escalated = true;
        dispute.staleAt += dispute.escalationPeriod;
        emit TimeoutExtended(disputeId, dispute.staleAt);
    }

    /// @notice An unknown id gives a dispute with `DisputeStatus.None`.
    function getDispute(uint256 disputeId) external view returns (Dispute memory) {
        return _disputes[disputeId];
    }

    /// @inheritdoc IDisputeManager
    function statusOf(uint256 disputeId) external view returns (DisputeStatus) {
        return _disputes[disputeId].status;
    }

    /// @inheritdoc IDisputeManager
    function hasOpenDisputeBefore(address operator, uint256 timestamp) external view returns (bool) {
        uint256 oldest = _openAgainst[operator].oldest();
        return oldest != 0 && _disputes[oldest].raisedAt < timestamp;
    }

    function _fixTerms(uint256 disputeId, Dispute storage dispute) private {
        DisputeParams memory terms = _params;
        _slashBases[disputeId] = SlashBasis({
            minimum: terms.slashAmount,
            bps: terms.slashBps,
            stake: staking.slashableStakeOf(dispute.operator).toUint96(),
            withdrawn: staking.withdrawnFrom(dispute.operator)
        });
        dispute.slashAmount = _slashDue(disputeId).toUint128();
        dispute.raisedAt = Time.timestamp();
        dispute.staleAt = Time.timestamp() + terms.disputeTimeout;
        dispute.arbitrator = arbitrator;
        dispute.bond = terms.bondAmount;
        dispute.juryFee = terms.juryFee;
        dispute.challengerRewardBps = terms.challengerRewardBps;
        dispute.penaltyWeight = terms.penaltyWeight;
        dispute.escalationPeriod = terms.escalationPeriod;
    }

    function _close(uint256 disputeId, Dispute storage dispute, DisputeStatus outcome) private {
        dispute.status = outcome;
        uint256 toClient = _releaseJuryFee(disputeId, dispute.juryFee);
        bool rejected = outcome == DisputeStatus.Rejected;

        // The escrow ends a freeze by itself if nobody closes the dispute for months.
        if (dispute.frozeEscrow && payment.getSession(dispute.sessionId).status == Status.Disputed) {
            dispute.refund = payment.resolveDispute(dispute.sessionId, !rejected).toUint128();
        }
        if (outcome == DisputeStatus.Upheld) _punish(dispute, _slashDue(disputeId));
        // Only now may stake leave: a refund in ETH runs the client's code, which could have withdrawn before the slash.
        _openAgainst[dispute.operator].remove(disputeId.toUint128());
        emit DisputeResolved(
            disputeId, dispute.sessionId, dispute.operator, outcome, dispute.refund, dispute.slashed, dispute.reward
        );

        if (rejected) _pay(dispute.operator, dispute.bond);
        else toClient += dispute.bond;
        _pay(dispute.client, toClient);
    }

    function _punish(Dispute storage dispute, uint256 due) private {
        (uint256 slashed, uint256 ownPart) = staking.slash(dispute.operator, due, address(this));
        uint256 reward = dispute.refund == 0 ? slashed : slashed * dispute.challengerRewardBps / BPS;
        // An operator that disputes itself must not gain from what its delegators lose.
        reward = Math.min(reward, ownPart);
        dispute.slashed = slashed.toUint128();
        dispute.reward = reward.toUint128();

        reputation.penalize(dispute.operator, dispute.penaltyWeight);
        IERC20 zai = staking.token();
        zai.safeTransfer(dispute.client, reward);
        zai.safeTransfer(treasury, slashed - reward);
    }

    /// @dev An exit that matured before the dispute may leave during it. Those who stay do not pay its part.
    function _slashDue(uint256 disputeId) private view returns (uint256) {
        SlashBasis storage basis = _slashBases[disputeId];
        uint256 left = staking.withdrawnFrom(_disputes[disputeId].operator) - basis.withdrawn;
        return Math.max(basis.minimum, Math.saturatingSub(basis.stake, left) * basis.bps / BPS);
    }

    function _disputableSession(uint256 sessionId) private view returns (Session memory session) {
        session = payment.getSession(sessionId);
        require(session.status != Status.None, UnknownSession(sessionId));
        require(msg.sender == session.client, NotSessionClient(msg.sender, session.client));
        // The status tells of disputes that an earlier manager heard.
        require(
            disputeOfSession[sessionId] == 0 && session.status != Status.Disputed && session.status != Status.Refunded,
            AlreadyDisputed(sessionId)
        );
        if (session.status != Status.Open) {
            uint256 endsAt = uint256(session.closedAt) + _params.disputeWindow;
            require(Time.timestamp() < endsAt, DisputeWindowClosed(sessionId, session.closedAt, endsAt));
        }
    }

    function _openDispute(uint256 disputeId) private view returns (Dispute storage dispute) {
        dispute = _disputes[disputeId];
        require(dispute.status != DisputeStatus.None, UnknownDispute(disputeId));
        require(dispute.status == DisputeStatus.Open, DisputeClosed(disputeId, dispute.status));
    }

    function _judgedBySender(uint256 disputeId) private view returns (Dispute storage dispute) {
        dispute = _openDispute(disputeId);
        require(msg.sender == dispute.arbitrator, NotArbitrator(msg.sender, dispute.arbitrator));
    }
}
