// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {IPaymentManager, Session} from "./interfaces/IPaymentManager.sol";
import {IReputationRegistry} from "./interfaces/IReputationRegistry.sol";
import {Bounds} from "./libraries/Bounds.sol";
import {FeeSplit} from "./libraries/FeeSplit.sol";
import {Messages} from "./libraries/Messages.sol";
import {Signatures} from "./libraries/Signatures.sol";

/// @notice Each closed session earns one rating of its operator, from 0 to 100.
/// A rating weighs as much as the protocol fee that the session paid: the one part that a self-dealer does not get back.
contract ReputationRegistry is IReputationRegistry, Ownable {
    /// @param weightedScore The sum of each score times its weight.
    /// @param weight The sum of the weights, those of penalties included.
    struct Reputation {
        uint256 weightedScore;
        uint256 weight;
        uint64 ratings;
        uint64 settledSessions;
        uint64 penalties;
    }

    /// @dev One client's part in an operator's reputation.
    struct Opinion {
        uint128 weightedScore;
        uint128 weight;
    }

    uint8 public constant MAX_SCORE = 100;
    /// @notice The most that one client's ratings of one operator weigh together.
    uint256 public constant CLIENT_CAP = 10e6;
    /// @notice Every operator starts with a rating of 50 that weighs this much, so a cheap 100 proves little.
    uint256 public constant PRIOR_WEIGHT = 1e6;

    address public paymentManager;
    address public disputeManager;
    /// @notice The fees, in base units of `asset`, that weigh `CLIENT_CAP`. Until it is set, its ratings weigh nothing.
    mapping(address asset => uint128) public fullWeightFee;
    mapping(uint256 sessionId => bool) public isRated;

    mapping(address operator => Reputation) private _reputations;
    mapping(address operator => mapping(address client => Opinion)) private _opinions;

    event Rated(
        uint256 indexed sessionId, address indexed client, address indexed operator, uint8 score, uint256 weight
    );
    event Penalized(address indexed operator, uint256 weight);
    event PaymentManagerSet(address paymentManager);
    event DisputeManagerSet(address disputeManager);
    event FullWeightFeeSet(address indexed asset, uint256 fee);

    error NotPaymentManager(address caller);
    error NotDisputeManager(address caller);
    error NotClient(address caller, address client);
    error InvalidSignature();
    error SessionNotClosed(uint256 sessionId);
    error AlreadyRated(uint256 sessionId);

    constructor(address owner_) Ownable(owner_) {}

    /// @notice Rates a closed session. Its client only.
    function rate(uint256 sessionId, uint8 score) external {
        Session memory session = _closedSession(sessionId);
        require(msg.sender == session.client, NotClient(msg.sender, session.client));
        _rate(sessionId, session, score);
    }

    /// @notice `rate` on the word of the session's signer, in the payment manager's domain. Anyone may send it.
    function rateBySig(uint256 sessionId, uint8 score, bytes calldata signature) external {
        Session memory session = _closedSession(sessionId);
        bytes32 digest = MessageHashUtils.toTypedDataHash(
            IPaymentManager(paymentManager).domainSeparator(), Messages.hashRating(sessionId, score)
        );
        require(Signatures.isByKey(session.signer, digest, signature), InvalidSignature());
        _rate(sessionId, session, score);
    }

    /// @inheritdoc IReputationRegistry
    function recordSettlement(address operator, uint256 sessions) external {
        require(msg.sender == paymentManager, NotPaymentManager(msg.sender));
        // A count of sessions in one transaction.
        // forge-lint: disable-next-line(unsafe-typecast)
        _reputations[operator].settledSessions += uint64(sessions);
    }

    /// @inheritdoc IReputationRegistry
    function penalize(address operator, uint256 weight) external {
        require(msg.sender == disputeManager, NotDisputeManager(msg.sender));
        _reputations[operator].weight += weight;
        _reputations[operator].penalties += 1;
        emit Penalized(operator, weight);
    }

    function setPaymentManager(address account) external onlyOwner {
        Bounds.checkAddress("paymentManager", account);
        paymentManager = account;
        emit PaymentManagerSet(account);
    }

    function setDisputeManager(address account) external onlyOwner {
        Bounds.checkAddress("disputeManager", account);
        disputeManager = account;
        emit DisputeManagerSet(account);
    }

    /// @notice Puts assets on one scale, for later ratings.
    function setFullWeightFee(address asset, uint128 fee) external onlyOwner {
        Bounds.check("fullWeightFee", fee, 1e4, 1e24);
        fullWeightFee[asset] = fee;
        emit FullWeightFeeSet(asset, fee);
    }

    /// @notice The weighted mean of the operator's ratings and penalties, to the nearest point. 50 if it has none.
    function scoreOf(address operator) external view returns (uint256) {
        Reputation storage reputation = _reputations[operator];
        uint256 weight = reputation.weight + PRIOR_WEIGHT;
        return (reputation.weightedScore + PRIOR_WEIGHT * MAX_SCORE / 2 + weight / 2) / weight;
    }

    function reputationOf(address operator) external view returns (Reputation memory) {
        return _reputations[operator];
    }

    function _rate(uint256 sessionId, Session memory session, uint8 score) private {
        Bounds.check("score", score, 0, MAX_SCORE);
        require(!isRated[sessionId], AlreadyRated(sessionId));
        isRated[sessionId] = true;

        uint256 weight = _weightOf(session);
        Opinion memory before = _opinions[session.operator][session.client];
        Opinion memory opinion = _withRating(before, score, weight);
        _opinions[session.operator][session.client] = opinion;

        Reputation storage reputation = _reputations[session.operator];
        reputation.weightedScore = reputation.weightedScore + opinion.weightedScore - before.weightedScore;
        reputation.weight += opinion.weight - before.weight;
        reputation.ratings += 1;
        emit Rated(sessionId, session.client, session.operator, score, weight);
    }

    function _closedSession(uint256 sessionId) private view returns (Session memory session) {
        session = IPaymentManager(paymentManager).getSession(sessionId);
        require(session.closedAt != 0, SessionNotClosed(sessionId));
    }

    function _weightOf(Session memory session) private view returns (uint256) {
        uint256 fullFee = fullWeightFee[session.asset];
        if (fullFee == 0) return 0;
        return Math.min(FeeSplit.partDown(session.spent, session.protocolFeeBps), fullFee) * CLIENT_CAP / fullFee;
    }

    /// @dev Past the cap an opinion is scaled back down, so a regular client's new ratings still move it.
    function _withRating(Opinion memory opinion, uint8 score, uint256 weight) private pure returns (Opinion memory) {
        uint256 total = opinion.weight + weight;
        uint256 weightedScore = opinion.weightedScore + score * weight;
        if (total > CLIENT_CAP) (weightedScore, total) = (weightedScore * CLIENT_CAP / total, CLIENT_CAP);
        // Both are at most `MAX_SCORE * CLIENT_CAP`.
        // forge-lint: disable-next-line(unsafe-typecast)
        return Opinion({weightedScore: uint128(weightedScore), weight: uint128(total)});
    }
}
