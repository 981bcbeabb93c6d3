// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {IPaymentManager, Rating, Session, Status} from "./interfaces/IPaymentManager.sol";
import {IReputationRegistry} from "./interfaces/IReputationRegistry.sol";
import {IStakingManager} from "./interfaces/IStakingManager.sol";
import {Bounds} from "./libraries/Bounds.sol";
import {Fading} from "./libraries/Fading.sol";
import {FeeSplit} from "./libraries/FeeSplit.sol";
import {Messages} from "./libraries/Messages.sol";
import {Signatures} from "./libraries/Signatures.sol";

/// @notice Each session earns one rating of its operator, from 0 to 100, which then fades by half every 30 days.
/// A rating weighs what its session cost for good, so praise and blame both have a price, from however many addresses.
contract ReputationRegistry is IReputationRegistry, Ownable {
    using SafeCast for uint256;

    /// @dev One slot, which every settlement writes anyway.
    /// @param weightedScore The sum of each score times its weight.
    /// @param weight The sum of the weights, those of penalties included.
    /// @param day The day since 1970 up to which both sums have faded.
    struct Reputation {
        uint72 weightedScore;
        uint64 weight;
        uint24 day;
        uint32 ratings;
        uint40 settledSessions;
        uint24 penalties;
    }

    uint8 public constant MAX_SCORE = 100;
    /// @notice The most that one session weighs.
    uint256 public constant MAX_WEIGHT = 10e6;
    /// @notice Every operator has a rating of 50 that weighs this much and never fades, so a cheap 100 proves little.
    uint256 public constant PRIOR_WEIGHT = 1e6;

    IStakingManager public immutable staking;

    address public paymentManager;
    /// @notice The least that a session weighs: about what it costs to open, which is all that a failed one costs.
    uint32 public minWeight = 0.01e6;
    /// @notice The protocol fee, in base units of `asset`, that weighs `MAX_WEIGHT`. Until it is set, fees weigh nothing.
    mapping(address asset => uint128) public fullWeightFee;

    mapping(address operator => Reputation) private _reputations;

    event Rated(
        uint256 indexed sessionId, address indexed client, address indexed operator, uint8 score, uint256 weight
    );
    event Penalized(address indexed operator, uint256 weight);
    event PaymentManagerSet(address paymentManager);
    event FullWeightFeeSet(address indexed asset, uint256 fee);
    event MinWeightSet(uint256 minWeight);

    error NotDisputeManager(address caller);
    error NotClient(address caller, address client);
    error InvalidSignature();
    error SessionNotClosed(uint256 sessionId);
    error AlreadyRated(uint256 sessionId);

    constructor(IStakingManager staking_, address owner_) Ownable(owner_) {
        staking = staking_;
    }

    /// @notice Rates a session that is closed, or that its client has asked to close. Its client only.
    function rate(uint256 sessionId, uint8 score) external {
        Session memory session = _sessionOf(sessionId);
        require(msg.sender == session.client, NotClient(msg.sender, session.client));
        _rate(sessionId, session, score);
    }

    /// @notice `rate` on the word of the session's signer, in the payment manager's domain. Anyone may send it.
    function rateBySig(uint256 sessionId, uint8 score, bytes calldata signature) external {
        Session memory session = _sessionOf(sessionId);
        bytes32 digest = MessageHashUtils.toTypedDataHash(
            IPaymentManager(paymentManager).domainSeparator(), Messages.hashRating(sessionId, score)
        );
        require(Signatures.isByKey(session.signer, digest, signature), InvalidSignature());
        _rate(sessionId, session, score);
    }

    /// @inheritdoc IReputationRegistry
    function recordRating(Rating calldata rating, Session calldata session, bytes32 domainSeparator)
        external
        returns (bool counted)
    {
        if (msg.sender != paymentManager || session.status != Status.Settled || session.rated) return false;
        if (session.spent > rating.amount || rating.score > MAX_SCORE) return false;
        bytes32 digest = MessageHashUtils.toTypedDataHash(domainSeparator, Messages.hashSettlementRating(rating));
        // A failure gives the zero address, which signs for no session.
        // slither-disable-next-line unused-return
        (address signer,,) = ECDSA.tryRecover(digest, rating.v, rating.r, rating.s);
        if (signer != session.signer) return false;

        uint256 weight = _weightOf(session.asset, session.spent, session.protocolFeeBps);
        _count(rating.sessionId, session.client, session.operator, rating.score, weight);
        return true;
    }

    /// @inheritdoc IReputationRegistry
    function recordSettlement(address operator, uint256 sessions) external {
        if (msg.sender == paymentManager) _reputations[operator].settledSessions += sessions.toUint40();
    }

    /// @inheritdoc IReputationRegistry
    function penalize(address operator, uint256 weight) external {
        require(msg.sender == staking.disputeManager(), NotDisputeManager(msg.sender));
        _add(operator, 0, weight).penalties += 1;
        emit Penalized(operator, weight);
    }

    function setPaymentManager(address account) external onlyOwner {
        Bounds.checkAddress("paymentManager", account);
        paymentManager = account;
        emit PaymentManagerSet(account);
    }

    /// @notice Puts assets on one scale, for later ratings.
    function setFullWeightFee(address asset, uint128 fee) external onlyOwner {
        Bounds.check("fullWeightFee", fee, 1e4, 1e24);
        fullWeightFee[asset] = fee;
        emit FullWeightFeeSet(asset, fee);
    }

    /// @notice Follows the price of gas, for later ratings.
    function setMinWeight(uint32 weight) external onlyOwner {
        Bounds.check("minWeight", weight, 1, PRIOR_WEIGHT);
        minWeight = weight;
        emit MinWeightSet(weight);
    }

    /// @notice The weighted mean of the operator's ratings and penalties, to the nearest point. 50 if it has none.
    function scoreOf(address operator) external view returns (uint256) {
        Reputation memory reputation = reputationOf(operator);
        uint256 weight = reputation.weight + PRIOR_WEIGHT;
        return (reputation.weightedScore + PRIOR_WEIGHT * MAX_SCORE / 2 + weight / 2) / weight;
    }

    function isRated(uint256 sessionId) external view returns (bool) {
        return _sessionOf(sessionId).rated;
    }

    /// @notice The operator's record, faded up to today.
    function reputationOf(address operator) public view returns (Reputation memory reputation) {
        reputation = _reputations[operator];
        (reputation.weightedScore, reputation.weight) = _faded(_reputations[operator]);
        reputation.day = _today();
    }

    /// @dev A request to close is enough, so that a node cannot put off a bad rating by not settling.
    function _rate(uint256 sessionId, Session memory session, uint8 score) private {
        require(session.closedAt != 0 || session.closeRequested, SessionNotClosed(sessionId));
        Bounds.check("score", score, 0, MAX_SCORE);
        require(!session.rated, AlreadyRated(sessionId));
        uint256 weight = _weightOf(session.asset, session.spent, session.protocolFeeBps);
        _count(sessionId, session.client, session.operator, score, weight);
        IPaymentManager(paymentManager).markRated(sessionId);
    }

    function _count(uint256 sessionId, address client, address operator, uint8 score, uint256 weight) private {
        _add(operator, score, weight).ratings += 1;
        emit Rated(sessionId, client, operator, score, weight);
    }

    function _add(address operator, uint8 score, uint256 weight) private returns (Reputation storage reputation) {
        reputation = _reputations[operator];
        (uint72 weightedScore, uint64 total) = _faded(reputation);
        reputation.weightedScore = (weightedScore + score * weight).toUint72();
        reputation.weight = (total + weight).toUint64();
        reputation.day = _today();
    }

    function _faded(Reputation storage reputation) private view returns (uint72 weightedScore, uint64 weight) {
        (weightedScore, weight) = (reputation.weightedScore, reputation.weight);
        if (weight == 0 || reputation.day == _today()) return (weightedScore, weight);
        uint256 left = Fading.leftAfter(_today() - reputation.day);
        return ((weightedScore * left / Fading.ONE).toUint72(), (weight * left / Fading.ONE).toUint64());
    }

    /// @dev The protocol fee is the one payment that a self-dealer does not get back. A relay's fee can go to anyone.
    function _weightOf(address asset, uint256 spent, uint256 protocolFeeBps) private view returns (uint256) {
        uint256 fullFee = fullWeightFee[asset];
        if (fullFee == 0) return minWeight;
        uint256 fee = Math.min(FeeSplit.partDown(spent, protocolFeeBps), fullFee);
        return Math.max(minWeight, fee * MAX_WEIGHT / fullFee);
    }

    function _sessionOf(uint256 sessionId) private view returns (Session memory) {
        return IPaymentManager(paymentManager).getSession(sessionId);
    }

    function _today() private view returns (uint24) {
        return (block.timestamp / 1 days).toUint24();
    }
}
