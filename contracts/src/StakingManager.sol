// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {Checkpoints} from "@openzeppelin/contracts/utils/structs/Checkpoints.sol";
import {EnumerableSet} from "@openzeppelin/contracts/utils/structs/EnumerableSet.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {IStakingManager} from "./interfaces/IStakingManager.sol";
import {ShareMath} from "./libraries/ShareMath.sol";
import {SlashCap} from "./staking/SlashCap.sol";
import {StakingConfig, StakingParams} from "./staking/StakingConfig.sol";
import {StakingRewards} from "./staking/StakingRewards.sol";
import {StakingUnbonding} from "./staking/StakingUnbonding.sol";

/// @notice Holds the ZAI that stands behind each node: the operator's own, and a pool of what others delegate to it.
/// @dev Stake falls only when its owner unbonds it or the dispute manager slashes it.
contract StakingManager is StakingRewards, StakingUnbonding {
    using Checkpoints for Checkpoints.Trace208;
    using EnumerableSet for EnumerableSet.AddressSet;
    using SafeCast for uint256;
    using SafeERC20 for IERC20;
    using SlashCap for SlashCap.History;

    /// @notice Delegated stake backs sessions, and can be slashed, up to this multiple of the operator's own.
    uint256 public constant MAX_LEVERAGE = 9;

    mapping(address operator => SlashCap.History) private _slashes;
    mapping(address operator => Checkpoints.Trace208) private _selfStakeHistory;
    Checkpoints.Trace208 private _totalSelfStakeHistory;
    mapping(address holder => EnumerableSet.AddressSet) private _operatorsOf;

    event Staked(address indexed operator, address indexed holder, uint256 amount);
    event Slashed(address indexed operator, uint256 amount, uint256 ownPart);
    /// @notice Follows every change of bonded stake, so that an indexer needs no share maths.
    event NodeStakeChanged(address indexed operator, uint256 selfStake, uint256 delegated);

    error ZeroAmount();
    error BelowMinSelfStake(uint256 selfStake, uint256 minSelfStake);
    error NotAnOperator(address operator);
    error SelfDelegation();
    error PoolTooDiluted(address operator);
    error InsufficientStake(uint256 amount, uint256 staked);
    error NotDisputeManager(address sender);
    error TimeNotPassed(uint256 timestamp);

    modifier onlyDisputeManager() {
        require(msg.sender == disputeManager(), NotDisputeManager(msg.sender));
        _;
    }

    constructor(
        IERC20 aioum,
        address initialOwner,
        uint96 minSelfStake,
        uint96 minNodeStake,
        uint96 tokensPerSession,
        uint32 unbonding,
        uint16 maxCommissionBps
    )
        StakingConfig(
            aioum,
            initialOwner,
            StakingParams({
                minSelfStake: minSelfStake,
                minNodeStake: minNodeStake,
                tokensPerSession: tokensPerSession,
                unbondingPeriod: unbonding,
                maxCommissionBps: maxCommissionBps
            })
        )
    {}

    /// @notice Bonds the sender's own ZAI to its node. The total must reach `minSelfStake`.
    function stake(uint256 amount) external {
        require(amount != 0, ZeroAmount());
        _accrue(msg.sender, msg.sender);
        _chooseSelfStake(selfStakeOf(msg.sender) + amount);
        _takeStake(msg.sender, amount);
    }

    /// @notice Bonds the sender's ZAI to someone else's node, to share its rewards and its slashes.
    function delegate(address operator, uint256 amount) external {
        require(amount != 0, ZeroAmount());
        require(operator != msg.sender, SelfDelegation());
        require(isOperator(operator), NotAnOperator(operator));
        Node storage node = _nodes[operator];
        require(ShareMath.takesDeposits(node.delegated, node.shares), PoolTooDiluted(operator));

        _accrue(operator, msg.sender);
        uint128 shares = ShareMath.toSharesDown(amount.toUint96(), node.delegated, node.shares).toUint128();
        node.delegated += amount.toUint96();
        node.shares += shares;
        _shares[operator][msg.sender] += shares;
        _takeStake(operator, amount);
    }

    /// @notice Starts to take back the sender's stake on the operator's node, own or delegated.
    /// @dev An operator keeps at least `minSelfStake`, or nothing.
    /// @return id What `withdraw` takes once the unbonding period is over.
    function unbond(address operator, uint256 amount) external returns (uint256 id) {
        require(amount != 0, ZeroAmount());
        uint256 staked = stakeOf(operator, msg.sender);
        require(amount <= staked, InsufficientStake(amount, staked));

        _accrue(operator, msg.sender);
        Node storage node = _nodes[operator];
        if (operator == msg.sender) {
            _chooseSelfStake(staked - amount);
        } else {
            uint128 shares = amount == staked
                ? _shares[operator][msg.sender]
                : ShareMath.toSharesUp(amount, node.delegated, node.shares).toUint128();
            _shares[operator][msg.sender] -= shares;
            node.shares -= shares;
            node.delegated -= amount.toUint96();
        }
        id = _startUnbonding(operator, amount.toUint96());
        emit NodeStakeChanged(operator, node.selfStake, node.delegated);
    }

    /// @inheritdoc IStakingManager
    function slash(address operator, uint256 amount, address recipient)
        external
        onlyDisputeManager
        returns (uint256 slashed, uint256 ownPart)
    {
        uint256 atRisk = slashableStakeOf(operator);
        uint256 cut = _slashes[operator].take(amount, atRisk);
        if (cut == 0) return (0, 0);

        uint256 fromDelegators = ShareMath.portionDown(cut, atRisk - _ownAtRisk(operator), atRisk);
        _accrue(operator, operator);
        ownPart = _slashOwn(operator, cut, atRisk);
        slashed = ownPart + _slashDelegated(operator, fromDelegators);
        _sendSlashed(operator, slashed, ownPart, recipient);
    }

    /// @inheritdoc IStakingManager
    function slashOwn(address operator, uint256 amount, address recipient)
        external
        onlyDisputeManager
        returns (uint256 slashed)
    {
        uint256 atRisk = _ownAtRisk(operator);
        uint256 cut = _slashes[operator].take(amount, atRisk);
        if (cut == 0) return 0;

        _accrue(operator, operator);
        slashed = _slashOwn(operator, cut, atRisk);
        _sendSlashed(operator, slashed, slashed, recipient);
    }

    /// @inheritdoc IStakingManager
    function slashRoomOf(address operator) external view returns (uint256) {
        return _slashes[operator].room(slashableStakeOf(operator));
    }

    /// @inheritdoc IStakingManager
    function slashCapResetsAt(address operator) external view returns (uint256) {
        return _slashes[operator].resetsAt();
    }

    /// @notice Every node on which `holder` has ever had stake, and so may have rewards.
    function operatorsOf(address holder) external view returns (address[] memory) {
        return _operatorsOf[holder].values();
    }

    /// @notice The holder's shares in the node's delegated pool, and all its shares. A slash changes only their worth.
    function sharesOf(address operator, address holder) public view returns (uint256 shares, uint256 totalShares) {
        return (_shares[operator][holder], _nodes[operator].shares);
    }

    /// @notice The holder's bonded stake on the operator's node, own or delegated.
    function stakeOf(address operator, address holder) public view returns (uint256) {
        if (holder == operator) return selfStakeOf(operator);
        (uint256 shares, uint256 totalShares) = sharesOf(operator, holder);
        return ShareMath.portionDown(_nodes[operator].delegated, shares, totalShares);
    }

    /// @inheritdoc IStakingManager
    function selfStakeOf(address operator) public view returns (uint256) {
        return _nodes[operator].selfStake;
    }

    /// @inheritdoc IStakingManager
    function totalStakeOf(address operator) public view returns (uint256) {
        Node storage node = _nodes[operator];
        return uint256(node.selfStake) + node.delegated;
    }

    /// @notice The bonded stake that backs the node's sessions: its own, and up to `MAX_LEVERAGE` times that delegated.
    function backingOf(address operator) public view returns (uint256) {
        Node storage node = _nodes[operator];
        return _counted(node.selfStake, node.delegated);
    }

    /// @inheritdoc IStakingManager
    function slashableStakeOf(address operator) public view returns (uint256) {
        return _counted(_ownAtRisk(operator), _delegatedAtRisk(operator));
    }

    /// @inheritdoc IStakingManager
    function isOperator(address operator) public view returns (bool) {
        return selfStakeOf(operator) >= _params.minSelfStake;
    }

    /// @inheritdoc IStakingManager
    function isActiveNode(address operator) external view returns (bool) {
        return maxConcurrent(operator) != 0;
    }

    /// @inheritdoc IStakingManager
    function maxConcurrent(address operator) public view returns (uint256) {
        uint256 backing = backingOf(operator);
        return isOperator(operator) && backing >= _params.minNodeStake ? backing / _params.tokensPerSession : 0;
    }

    /// @inheritdoc IStakingManager
    function selfStakeAt(address operator, uint48 timestamp) external view returns (uint256) {
        return _lookUp(_selfStakeHistory[operator], timestamp);
    }

    /// @inheritdoc IStakingManager
    function totalSelfStakeAt(uint48 timestamp) external view returns (uint256) {
        return _lookUp(_totalSelfStakeHistory, timestamp);
    }

    function _takeStake(address operator, uint256 amount) private {
        // slither-disable-next-line unused-return (false only if the node is already in the set)
        _operatorsOf[msg.sender].add(operator);
        emit Staked(operator, msg.sender, amount);
        emit NodeStakeChanged(operator, _nodes[operator].selfStake, _nodes[operator].delegated);

        token.safeTransferFrom(msg.sender, address(this), amount);
    }

    /// @dev Cuts the fraction `cut / outOf` from the operator's own stake, bonded and unbonding.
    function _slashOwn(address operator, uint256 cut, uint256 outOf) private returns (uint256) {
        uint256 bonded = selfStakeOf(operator);
        uint256 fromBonded = ShareMath.portionDown(cut, bonded, outOf);
        _setSelfStake(operator, bonded - fromBonded);
        return fromBonded + _slashExits(_ownExits[operator], cut, outOf);
    }

    /// @dev Spreads `cut` over all delegated stake. The cap keeps a slash from emptying the pool.
    function _slashDelegated(address operator, uint256 cut) private returns (uint256) {
        uint256 outOf = _delegatedAtRisk(operator);
        uint256 fromPool = ShareMath.portionDown(cut, _nodes[operator].delegated, outOf);
        _nodes[operator].delegated -= fromPool.toUint96();
        return fromPool + _slashExits(_delegatedExits[operator], cut, outOf);
    }

    function _sendSlashed(address operator, uint256 slashed, uint256 ownPart, address recipient) private {
        emit NodeStakeChanged(operator, _nodes[operator].selfStake, _nodes[operator].delegated);
        emit Slashed(operator, slashed, ownPart);
        token.safeTransfer(recipient, slashed);
    }

    function _ownAtRisk(address operator) private view returns (uint256) {
        return selfStakeOf(operator) + _ownExits[operator].amount;
    }

    function _delegatedAtRisk(address operator) private view returns (uint256) {
        return uint256(_nodes[operator].delegated) + _delegatedExits[operator].amount;
    }

    function _counted(uint256 own, uint256 delegated) private pure returns (uint256) {
        return own + Math.min(delegated, own * MAX_LEVERAGE);
    }

    function _chooseSelfStake(uint256 selfStake) private {
        uint256 floor = _params.minSelfStake;
        require(selfStake == 0 || selfStake >= floor, BelowMinSelfStake(selfStake, floor));
        _setSelfStake(msg.sender, selfStake);
    }

    // slither-disable-next-line unused-return (a push returns the old and new value, both known here)
    function _setSelfStake(address operator, uint256 selfStake) private {
        uint256 total = _totalSelfStakeHistory.latest() + selfStake - _nodes[operator].selfStake;
        _nodes[operator].selfStake = selfStake.toUint96();
        _selfStakeHistory[operator].push(Time.timestamp(), selfStake.toUint208());
        _totalSelfStakeHistory.push(Time.timestamp(), total.toUint208());
    }

    function _lookUp(Checkpoints.Trace208 storage history, uint48 timestamp) private view returns (uint256) {
        require(timestamp < Time.timestamp(), TimeNotPassed(timestamp));
        return history.upperLookupRecent(timestamp);
    }
}
