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
import {JuryBook} from "./disputes/JuryBook.sol";
import {OpenDisputes} from "./disputes/OpenDisputes.sol";
import {WaitingSlashes} from "./disputes/WaitingSlashes.sol";
import {IArbitrator} from "./interfaces/IArbitrator.sol";
import {Dispute, DisputeParams, DisputeStatus, IDisputeManager, Party} from "./interfaces/IDisputeManager.sol";
import {IEndpointRegistry} from "./interfaces/IEndpointRegistry.sol";
import {IPaymentManager, Session, Status} from "./interfaces/IPaymentManager.sol";
import {IReputationRegistry} from "./interfaces/IReputationRegistry.sol";
import {IStakingManager} from "./interfaces/IStakingManager.sol";
import {Bounds} from "./libraries/Bounds.sol";
import {SlashCap} from "./staking/SlashCap.sol";

/// @notice Where a client challenges a node. It freezes the escrow, and carries out whatever the arbitrator decides.
contract DisputeManager is IDisputeManager, DisputeConfig, DisputeFunds {
    using JuryBook for JuryBook.Book;
    using OpenDisputes for OpenDisputes.List;
    using SafeCast for uint256;
    using SafeERC20 for IERC20;
    using WaitingSlashes for WaitingSlashes.Rounds;

    /// @dev `slashAmount` and `slashBps` as they were when a dispute was raised.
    struct SlashTerms {
        uint96 minimum;
        uint16 bps;
    }

    uint256 public constant MAX_URI_BYTES = 2048;
    /// @notice How long a ready verdict holds off `resolveStale`. It ends, so that a broken arbitrator locks nothing.
    uint256 public constant VERDICT_GRACE = 30 days;
    /// @notice What an operator's appeal adds to the slash if it fails. A node's hot key has no token to post as a bond.
    uint256 public constant FAILED_APPEAL_BPS = 1000;
    uint256 private constant BPS = 10_000;

    IPaymentManager public immutable payment;
    IStakingManager public immutable staking;
    IReputationRegistry public immutable reputation;
    IEndpointRegistry public immutable endpoints;

    /// @notice Ids run from 1 to this.
    uint128 public disputeCount;
    /// @notice Zero if the session was never disputed.
    mapping(uint256 sessionId => uint256 disputeId) public disputeOfSession;

    mapping(uint256 disputeId => Dispute) private _disputes;
    mapping(uint256 disputeId => SlashTerms) private _slashTerms;
    mapping(address client => uint256[]) private _raisedBy;
    mapping(address operator => OpenDisputes.List) private _openAgainst;
    JuryBook.Book private _juries;
    WaitingSlashes.Rounds private _waiting;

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
    event SlashDeferred(uint256 indexed disputeId, uint256 amount);
    event SlashExecuted(uint256 indexed disputeId, address indexed operator, uint256 slashed, uint256 reward);
    event SlashPardoned(uint256 indexed disputeId);
    event JuryFeeClaimed(uint256 indexed disputeId, address indexed juror, uint256 amount);
    event JurorSlashed(uint256 indexed disputeId, address indexed juror, uint256 amount);

    error NoArbitrator();
    error UnknownSession(uint256 sessionId);
    error NotSessionClient(address sender, address client);
    error AlreadyDisputed(uint256 sessionId);
    error DisputeWindowClosed(uint256 sessionId, uint256 closedAt, uint256 endedAt);
    error UnknownDispute(uint256 disputeId);
    error DisputeClosed(uint256 disputeId, DisputeStatus status);
    error NotDisputedOperator(address sender, address operator);
    error NotArbitrator(address sender, address arbitrator);
    error AlreadyEscalated(uint256 disputeId);
    error AlreadyStale(uint256 disputeId, uint256 staleAt);
    error NotStale(uint256 disputeId, uint256 staleAt);
    error VerdictReady(uint256 disputeId);
    error NoSlashWaiting(uint256 disputeId);
    error SlashMustWait(uint256 disputeId, uint256 readyAt);
    error NoJuryFee(uint256 disputeId, address juror);
    error VoteNotOverturned(uint256 disputeId, address juror);

    constructor(
        IPaymentManager payments,
        IStakingManager stakes,
        IReputationRegistry reputations,
        IEndpointRegistry nodeKeys,
        address initialOwner,
        address initialTreasury,
        IERC20Metadata token,
        DisputeParams memory initial
    ) DisputeConfig(initialOwner, initialTreasury, token.decimals(), initial) DisputeFunds(token) {
        payment = payments;
        staking = stakes;
        reputation = reputations;
        endpoints = nodeKeys;
    }

    /// @notice Challenges the sender's session, once, taking the bond and the jury fee on its allowance.
    /// @param evidenceURI Should carry the hash of its content, since jurors cannot trust what may have been swapped.
    function raiseDispute(uint256 sessionId, string calldata evidenceURI)
        external
        nonReentrant
        returns (uint256 disputeId)
    {
        require(arbitrator() != address(0), NoArbitrator());
        Bounds.check("evidenceURI length", bytes(evidenceURI).length, 1, MAX_URI_BYTES);
        Session memory session = _disputableSession(sessionId);

        disputeId = ++disputeCount;
        disputeOfSession[sessionId] = disputeId;
        _raisedBy[msg.sender].push(disputeId);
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
        IArbitrator(dispute.arbitrator).openCase(disputeId, msg.sender, session.operator, _params.disputeTimeout);
        _collect(msg.sender, uint256(dispute.bond) + dispute.juryFee);
    }

    /// @notice Puts the operator's side before the jury. The operator or its hot key.
    /// @dev A later answer replaces the earlier, so that a person can add to what the node filed by itself.
    function answerDispute(uint256 disputeId, string calldata answerURI) external {
        Dispute storage dispute = _openDispute(disputeId);
        require(_speaksFor(dispute.operator, msg.sender), NotDisputedOperator(msg.sender, dispute.operator));
        Bounds.check("answerURI length", bytes(answerURI).length, 1, MAX_URI_BYTES);
        dispute.answerURI = answerURI;
        emit DisputeAnswered(disputeId, answerURI);
    }

    /// @inheritdoc IDisputeManager
    function resolve(uint256 disputeId, bool upheld) external nonReentrant {
        _close(disputeId, _judgedBySender(disputeId), upheld ? DisputeStatus.Upheld : DisputeStatus.Rejected);
    }

    /// @notice Closes a dispute that got no verdict in time. The session reopens, so that the node can collect for what
    /// it served and the rest is refunded. Anyone may call it.
    function resolveStale(uint256 disputeId) external nonReentrant {
        Dispute storage dispute = _openDispute(disputeId);
        uint256 staleAt = dispute.staleAt;
        // Escalating costs an operator nothing, so it cannot make the client wait.
        if (dispute.escalatedBy == Party.Operator && msg.sender == dispute.client) staleAt -= dispute.escalationPeriod;
        require(Time.timestamp() >= staleAt, NotStale(disputeId, staleAt));
        if (Time.timestamp() < dispute.staleAt + VERDICT_GRACE) {
            require(!IArbitrator(dispute.arbitrator).hasVerdict(disputeId), VerdictReady(disputeId));
        }
        _close(disputeId, dispute, DisputeStatus.TimedOut);
    }

    /// @inheritdoc IDisputeManager
    function recordJuror(uint256 disputeId, address juror, uint256 weight, bool uphold) external {
        _judgedBySender(disputeId);
        Bounds.check("weight", weight, 1, type(uint96).max);
        _juries.seat(disputeId, juror, weight, uphold);
    }

    /// @inheritdoc IDisputeManager
    function extendTimeout(uint256 disputeId, Party by, bool appeal) external nonReentrant {
        Dispute storage dispute = _judgedBySender(disputeId);
        require(!dispute.escalated, AlreadyEscalated(disputeId));
        require(Time.timestamp() < dispute.staleAt, AlreadyStale(disputeId, dispute.staleAt));
        dispute.escalated = true;
        dispute.escalatedBy = by;
        dispute.appealed = appeal;
        dispute.staleAt += dispute.escalationPeriod;
        emit TimeoutExtended(disputeId, dispute.staleAt);

        if (!appeal) return;
        if (by == Party.Operator) {
            dispute.slashAmount = _withFailedAppeal(dispute.slashAmount).toUint128();
        } else {
            uint128 bond = dispute.bond;
            dispute.bond += bond;
            _collect(dispute.client, bond);
        }
    }

    /// @notice Carries out a slash that waited for the cap. Anyone may call it, from `staking.slashCapResetsAt`.
    /// @dev The first call cuts the stake for all that wait against the node. Each call pays out one dispute's part.
    // slither-disable-next-line reentrancy-no-eth (it calls only ZAI and this protocol's own contracts, under the guard)
    function executeSlash(uint256 disputeId) external nonReentrant {
        Dispute storage dispute = _disputes[disputeId];
        uint128 due = dispute.slashWaiting;
        require(due != 0, NoSlashWaiting(disputeId));
        dispute.slashWaiting = 0;

        if (!_waiting.isCut(dispute.operator, disputeId)) _cutRound(disputeId, dispute.operator);
        (uint256 slashed, uint256 ownPart) = _waiting.takePart(disputeId, due);
        _shareSlash(dispute, slashed, ownPart);
        emit SlashExecuted(disputeId, dispute.operator, slashed, dispute.reward);
    }

    /// @notice Governance drops a slash that still waits.
    function pardon(uint256 disputeId) external onlyOwner {
        Dispute storage dispute = _disputes[disputeId];
        require(dispute.slashWaiting != 0 && !_waiting.isCut(dispute.operator, disputeId), NoSlashWaiting(disputeId));
        _waiting.drop(dispute.operator, dispute.slashWaiting);
        dispute.slashWaiting = 0;
        emit SlashPardoned(disputeId);
    }

    /// @notice Pays the sender its part of a closed dispute's jury fee, which is nothing after a timeout.
    function claimJuryFee(uint256 disputeId) external nonReentrant returns (uint256 amount) {
        bool seated = _juries.voteOf(disputeId, msg.sender).weight != 0;
        require(seated && !_isAtRisk(disputeId, msg.sender), NoJuryFee(disputeId, msg.sender));
        amount = _juries.discharge(disputeId, msg.sender);
        emit JuryFeeClaimed(disputeId, msg.sender, amount);
        _pay(msg.sender, amount);
    }

    /// @notice Takes `slashBps` of its weight, and its fee, from a juror who voted for a verdict that an appeal
    /// overturned. Both go to the treasury. Anyone may call it, and the juror's exits are held until someone does.
    function slashJuror(uint256 disputeId, address juror) external nonReentrant {
        require(isOverturned(disputeId, juror), VoteNotOverturned(disputeId, juror));
        // Slashes from before the case must leave the cap first: a juror could have filled it while its stake was tiny.
        uint256 readyAt = Math.min(staking.slashCapResetsAt(juror), _disputes[disputeId].raisedAt + SlashCap.PERIOD);
        require(Time.timestamp() >= readyAt, SlashMustWait(disputeId, readyAt));

        uint256 due = uint256(_juries.voteOf(disputeId, juror).weight) * _slashTerms[disputeId].bps / BPS;
        uint256 fee = _juries.discharge(disputeId, juror);
        emit JurorSlashed(disputeId, juror, staking.slashOwn(juror, due, treasury));
        _pay(treasury, fee);
    }

    /// @notice What `claimJuryFee` would pay `juror` now.
    function juryFeeOf(uint256 disputeId, address juror) external view returns (uint256) {
        return _isAtRisk(disputeId, juror) ? 0 : _juries.feeOf(disputeId, juror);
    }

    /// @notice The ids of the disputes that `client` raised, oldest first.
    function disputesOf(address client) external view returns (uint256[] memory) {
        return _raisedBy[client];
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
    function staleAtOf(uint256 disputeId) external view returns (uint256) {
        return _disputes[disputeId].staleAt;
    }

    /// @inheritdoc IDisputeManager
    function partyOf(uint256 disputeId, address account) external view returns (Party) {
        Dispute storage dispute = _disputes[disputeId];
        if (account == dispute.client) return Party.Client;
        return _speaksFor(dispute.operator, account) ? Party.Operator : Party.None;
    }

    /// @inheritdoc IDisputeManager
    function hasOpenDisputeBefore(address operator, uint256 timestamp) external view returns (bool) {
        uint256 oldest = _openAgainst[operator].oldest();
        if (oldest != 0 && _disputes[oldest].raisedAt < timestamp) return true;
        return _waiting.hasUncut(operator) && _waiting.uncutRound(operator).raisedAt < timestamp;
    }

    /// @inheritdoc IDisputeManager
    /// @dev The first vote at risk decides. Stake that weighed in a later vote was bonded then, so it matures later still.
    function hasVoteAtRiskBefore(address juror, uint256 timestamp) external view returns (bool) {
        OpenDisputes.List storage cases = _juries.cases[juror];
        for (uint128 id = cases.oldest(); id != 0; id = cases.next(id)) {
            if (_isAtRisk(id, juror)) return _disputes[id].raisedAt < timestamp;
        }
        return false;
    }

    /// @notice Whether `slashJuror` would succeed.
    function isOverturned(uint256 disputeId, address juror) public view returns (bool) {
        Dispute storage dispute = _disputes[disputeId];
        if (!_appealWon(dispute)) return false;
        JuryBook.Vote memory vote = _juries.voteOf(disputeId, juror);
        return vote.weight != 0 && vote.uphold != (dispute.status == DisputeStatus.Upheld);
    }

    function _fixTerms(uint256 disputeId, Dispute storage dispute) private {
        DisputeParams memory terms = _params;
        _slashTerms[disputeId] = SlashTerms({minimum: terms.slashAmount, bps: terms.slashBps});
        dispute.slashAmount = _slashOnPresentStake(disputeId).toUint128();
        dispute.raisedAt = Time.timestamp();
        dispute.staleAt = Time.timestamp() + terms.disputeTimeout;
        dispute.arbitrator = arbitrator();
        dispute.bond = terms.bondAmount;
        dispute.juryFee = terms.juryFee;
        dispute.challengerRewardBps = terms.challengerRewardBps;
        dispute.penaltyWeight = terms.penaltyWeight;
        dispute.escalationPeriod = terms.escalationPeriod;
    }

    function _close(uint256 disputeId, Dispute storage dispute, DisputeStatus outcome) private {
        dispute.status = outcome;
        bool upheld = outcome == DisputeStatus.Upheld;
        // A timeout pays no juror, or a client that stalls could vote from another address and get its fee back.
        bool feeEarned = outcome != DisputeStatus.TimedOut && _juries.award(disputeId, dispute.juryFee);

        // Anyone can end a freeze at the escrow if nobody closes the dispute for months.
        if (dispute.frozeEscrow && payment.getSession(dispute.sessionId).status == Status.Disputed) {
            dispute.refund = payment.resolveDispute(dispute.sessionId, upheld).toUint128();
        }
        if (upheld) _punish(disputeId, dispute);
        // Only now may stake leave: a refund in ETH runs the client's code, which could have withdrawn before the slash.
        _openAgainst[dispute.operator].remove(disputeId.toUint128());
        emit DisputeResolved(
            disputeId, dispute.sessionId, dispute.operator, outcome, dispute.refund, dispute.slashed, dispute.reward
        );

        bool bondLost = outcome == DisputeStatus.Rejected || (!upheld && dispute.escalatedBy == Party.Client);
        _pay(bondLost ? dispute.operator : dispute.client, dispute.bond);
        if (!feeEarned) _pay(treasury, dispute.juryFee);
    }

    // slither-disable-next-line reentrancy-no-eth (it calls only ZAI and this protocol's own contracts, under the guard)
    function _punish(uint256 disputeId, Dispute storage dispute) private {
        address operator = dispute.operator;
        reputation.penalize(operator, dispute.penaltyWeight);

        // An exit that matured before the dispute may leave during it. Those who stay do not pay its part.
        uint256 due = _slashOnPresentStake(disputeId);
        if (dispute.appealed && dispute.escalatedBy == Party.Operator) due = _withFailedAppeal(due);
        due = Math.min(due, dispute.slashAmount);

        // With the whole cap free, waiting would gain nothing.
        bool fits = due <= staking.slashRoomOf(operator) || Time.timestamp() >= staking.slashCapResetsAt(operator);
        if (fits && !_waiting.hasUncut(operator)) {
            (uint256 slashed, uint256 ownPart) = staking.slash(operator, due, address(this));
            _shareSlash(dispute, slashed, ownPart);
        } else {
            dispute.slashWaiting = due.toUint128();
            _waiting.join(operator, disputeId, dispute.slashWaiting, dispute.raisedAt);
            emit SlashDeferred(disputeId, due);
        }
    }

    function _cutRound(uint256 disputeId, address operator) private {
        uint256 readyAt = staking.slashCapResetsAt(operator);
        require(Time.timestamp() >= readyAt, SlashMustWait(disputeId, readyAt));
        (uint256 slashed, uint256 ownPart) = staking.slash(operator, _waiting.uncutRound(operator).due, address(this));
        _waiting.recordCut(operator, slashed, ownPart);
    }

    /// @dev The reward comes out of the operator's own part, so it gains nothing from what its delegators lose.
    function _shareSlash(Dispute storage dispute, uint256 slashed, uint256 ownPart) private {
        uint256 reward = ownPart * dispute.challengerRewardBps / BPS;
        dispute.slashed = slashed.toUint128();
        dispute.reward = reward.toUint128();

        IERC20 zai = staking.token();
        zai.safeTransfer(dispute.client, reward);
        zai.safeTransfer(treasury, slashed - reward);
    }

    function _slashOnPresentStake(uint256 disputeId) private view returns (uint256) {
        SlashTerms storage terms = _slashTerms[disputeId];
        return Math.max(terms.minimum, staking.slashableStakeOf(_disputes[disputeId].operator) * terms.bps / BPS);
    }

    function _withFailedAppeal(uint256 slash) private pure returns (uint256) {
        return slash + slash * FAILED_APPEAL_BPS / BPS;
    }

    function _appealWon(Dispute storage dispute) private view returns (bool) {
        DisputeStatus sought = dispute.escalatedBy == Party.Client ? DisputeStatus.Upheld : DisputeStatus.Rejected;
        return dispute.appealed && dispute.status == sought;
    }

    function _isAtRisk(uint256 disputeId, address juror) private view returns (bool) {
        return _disputes[disputeId].status == DisputeStatus.Open || isOverturned(disputeId, juror);
    }

    function _speaksFor(address operator, address account) private view returns (bool) {
        return account == operator || account == endpoints.nodeSignerOf(operator);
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
