// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {Address} from "@openzeppelin/contracts/utils/Address.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {ReentrancyGuard} from "@openzeppelin/contracts/utils/ReentrancyGuard.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {IStakingManager} from "../interfaces/IStakingManager.sol";
import {Bounds} from "../libraries/Bounds.sol";
import {StakingConfig} from "./StakingConfig.sol";

/// @notice Commission, and rewards in every asset, shared over a node's bonded stake.
/// @dev A settlement only adds to a running total. The total is shared out just before the node's stake changes, and
/// when someone claims. Amounts are kept multiplied by `SCALE`, so fractions of a base unit are carried.
abstract contract StakingRewards is StakingConfig, ReentrancyGuard {
    using SafeCast for uint256;

    struct Node {
        uint96 selfStake;
        uint96 delegated;
        uint128 shares;
    }

    /// @dev `nextBps` replaces `bps` from `nextAt` on.
    struct Commission {
        uint16 bps;
        uint16 nextBps;
        uint48 nextAt;
    }

    struct Totals {
        uint128 commission;
        uint128 shared;
    }

    /// @dev One node's rewards in one asset.
    struct Book {
        Totals earned;
        Totals distributed;
        uint256 scaledPerShare;
        mapping(address delegator => uint256) scaledPerShareSeen;
        mapping(address holder => uint256) scaledOwed;
    }

    uint256 private constant SCALE = 1e36;
    uint256 private constant BPS = 10_000;
    address private constant ETH = address(0);

    mapping(address operator => Node) internal _nodes;
    mapping(address operator => mapping(address delegator => uint128)) internal _shares;
    mapping(address operator => Commission) private _commissions;
    mapping(address operator => mapping(address asset => Book)) private _books;

    event CommissionSet(address indexed operator, uint256 commissionBps, uint256 effectiveAt);
    event RewardNotified(address indexed operator, address indexed asset, uint256 amount, uint256 commission);
    event RewardsClaimed(address indexed operator, address indexed holder, address indexed asset, uint256 amount);

    error RewardRefused(address sender, address asset);
    error WrongValue(uint256 sent, uint256 expected);
    error NoRewards(address operator, address holder, address asset);

    /// @notice Sets the sender's cut of its stakers' rewards. A rise waits one unbonding period, so delegators can leave.
    function setCommission(uint16 commissionBps) external {
        Bounds.check("commissionBps", commissionBps, 0, _params.maxCommissionBps);
        uint16 current = _currentCommission(msg.sender);
        uint48 effectiveAt = Time.timestamp() + (commissionBps > current ? _params.unbondingPeriod : 0);
        _commissions[msg.sender] = Commission({bps: current, nextBps: commissionBps, nextAt: effectiveAt});
        emit CommissionSet(msg.sender, commissionBps, effectiveAt);
    }

    /// @inheritdoc IStakingManager
    function notifyReward(address operator, address asset, uint256 amount) external payable {
        require(acceptsReward(msg.sender, asset), RewardRefused(msg.sender, asset));
        uint256 expectedValue = asset == ETH ? amount : 0;
        require(msg.value == expectedValue, WrongValue(msg.value, expectedValue));

        RewardAsset storage entry = _rewardAssets[asset];
        uint256 arrived = asset == ETH ? amount : Math.saturatingSub(IERC20(asset).balanceOf(address(this)), entry.owed);
        uint128 credited = Math.min(amount, arrived).toUint128();
        uint128 commission = (uint256(credited) * _currentCommission(operator) / BPS).toUint128();

        entry.owed += credited;
        Totals storage earned = _books[operator][asset].earned;
        earned.commission += commission;
        earned.shared += credited - commission;
        emit RewardNotified(operator, asset, credited, commission);
    }

    /// @notice Sends `to` what the sender has earned in `asset` on the operator's node.
    function claimRewards(address operator, address asset, address to) external nonReentrant returns (uint256 amount) {
        Bounds.checkAddress("to", to);
        _accrueIn(operator, msg.sender, asset);
        mapping(address => uint256) storage scaledOwed = _books[operator][asset].scaledOwed;
        amount = scaledOwed[msg.sender] / SCALE;
        require(amount != 0, NoRewards(operator, msg.sender, asset));

        scaledOwed[msg.sender] %= SCALE;
        _rewardAssets[asset].owed -= amount.toUint128();
        emit RewardsClaimed(operator, msg.sender, asset, amount);

        if (asset == ETH) Address.sendValue(payable(to), amount);
        else SafeERC20.safeTransfer(IERC20(asset), to, amount);
    }

    /// @notice What `claimRewards` would pay `holder` now. An operator's commission is included.
    function pendingRewards(address operator, address holder, address asset) external view returns (uint256) {
        Book storage book = _books[operator][asset];
        Node storage node = _nodes[operator];
        (uint256 perShare, uint256 toOperator) = _undistributed(book, node);
        if (holder == operator) return (book.scaledOwed[holder] + toOperator) / SCALE;

        uint256 unseen = book.scaledPerShare + perShare - book.scaledPerShareSeen[holder];
        return (book.scaledOwed[holder] + unseen * _shares[operator][holder]) / SCALE;
    }

    /// @notice All rewards in `asset` that were credited and not yet claimed.
    function rewardsOwed(address asset) external view returns (uint256) {
        return _rewardAssets[asset].owed;
    }

    /// @notice The commission in force, and the one last asked for with the time from which it applies.
    function commissionOf(address operator) external view returns (uint256 bps, uint256 nextBps, uint256 nextAt) {
        Commission storage commission = _commissions[operator];
        return (_currentCommission(operator), commission.nextBps, commission.nextAt);
    }

    /// @dev Must run before any change to the node's stake.
    function _accrue(address operator, address holder) internal {
        address[] memory assets = _rewardAssetList;
        for (uint256 i = 0; i < assets.length; ++i) {
            _accrueIn(operator, holder, assets[i]);
        }
    }

    function _accrueIn(address operator, address holder, address asset) private {
        Book storage book = _books[operator][asset];
        Node storage node = _nodes[operator];
        (uint256 perShare, uint256 toOperator) = _undistributed(book, node);
        book.distributed = book.earned;
        book.scaledPerShare += perShare;
        book.scaledOwed[operator] += toOperator;
        if (holder == operator) return;

        uint256 reached = book.scaledPerShare;
        book.scaledOwed[holder] += (reached - book.scaledPerShareSeen[holder]) * _shares[operator][holder];
        book.scaledPerShareSeen[holder] = reached;
    }

    /// @dev Both results are scaled. The operator gets whatever the shares do not, so rounding loses nothing.
    function _undistributed(Book storage book, Node storage node)
        private
        view
        returns (uint256 perShare, uint256 toOperator)
    {
        uint256 shared = (book.earned.shared - book.distributed.shared) * SCALE;
        uint256 commission = (book.earned.commission - book.distributed.commission) * SCALE;
        uint256 shares = node.shares;
        if (shares != 0) {
            perShare = Math.mulDiv(shared, node.delegated, (uint256(node.selfStake) + node.delegated) * shares);
        }
        toOperator = commission + shared - perShare * shares;
    }

    function _currentCommission(address operator) private view returns (uint16) {
        Commission memory commission = _commissions[operator];
        uint16 bps = Time.timestamp() >= commission.nextAt ? commission.nextBps : commission.bps;
        // Governance may have lowered the ceiling since. Without commission, a settlement need not read it.
        return bps == 0 ? 0 : Math.min(bps, _params.maxCommissionBps).toUint16();
    }
}
