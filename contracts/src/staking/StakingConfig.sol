// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {IStakingManager} from "../interfaces/IStakingManager.sol";
import {Bounds} from "../libraries/Bounds.sol";
import {Succession} from "../libraries/Succession.sol";

/// @param minSelfStake An operator's own stake, enough to list services.
/// @param minNodeStake Own and delegated stake at which a node is live.
/// @param tokensPerSession The stake behind each open session.
struct StakingParams {
    uint96 minSelfStake;
    uint96 minNodeStake;
    uint96 tokensPerSession;
    uint32 unbondingPeriod;
    uint16 maxCommissionBps;
}

/// @notice Everything about staking that governance decides.
abstract contract StakingConfig is IStakingManager, Ownable {
    using Succession for Succession.Office;

    /// @param listed Stays true after the asset is disallowed, so that rewards earned in it can still be claimed.
    /// @param owed Credited and not yet claimed.
    struct RewardAsset {
        bool allowed;
        bool listed;
        uint128 owed;
    }

    /// @notice Each change of stake visits every reward asset, so their number is limited.
    uint256 public constant MAX_REWARD_ASSETS = 16;
    uint256 private constant MAX_STAKE_FLOOR = 10_000_000e18;

    IERC20 public immutable token;
    address public rewarder;

    StakingParams internal _params;
    address[] internal _rewardAssetList;
    mapping(address asset => RewardAsset) internal _rewardAssets;
    Succession.Office private _disputeManager;

    event ParamsSet(StakingParams params);
    event RewarderSet(address indexed rewarder);
    event DisputeManagerSet(address indexed disputeManager, uint256 effectiveAt);
    event RewardAssetSet(address indexed asset, bool allowed);

    error StakeTokenAsReward();
    error TooManyRewardAssets(uint256 max);

    constructor(IERC20 aioum, address initialOwner, StakingParams memory initial) Ownable(initialOwner) {
        Bounds.checkAddress("token", address(aioum));
        token = aioum;
        _setParams(initial);
    }

    /// @notice A new unbonding period applies only to stake that starts to unbond afterwards.
    function setParams(StakingParams calldata next) external onlyOwner {
        _setParams(next);
    }

    function setRewarder(address next) external onlyOwner {
        Bounds.checkAddress("rewarder", next);
        rewarder = next;
        emit RewarderSet(next);
    }

    /// @notice Takes effect after 90 days, unless there is none yet. Naming the present one calls a change off.
    function setDisputeManager(address next) external onlyOwner {
        Bounds.checkAddress("disputeManager", next);
        emit DisputeManagerSet(next, _disputeManager.appoint(next));
    }

    function setRewardAsset(address asset, bool allowed) external onlyOwner {
        // Stake and rewards would share one balance.
        require(asset != address(token), StakeTokenAsReward());
        RewardAsset storage entry = _rewardAssets[asset];
        if (allowed && !entry.listed) {
            require(_rewardAssetList.length < MAX_REWARD_ASSETS, TooManyRewardAssets(MAX_REWARD_ASSETS));
            entry.listed = true;
            _rewardAssetList.push(asset);
        }
        entry.allowed = allowed;
        emit RewardAssetSet(asset, allowed);
    }

    /// @inheritdoc IStakingManager
    function disputeManager() public view returns (address) {
        return _disputeManager.holder();
    }

    /// @notice The dispute manager last named, and the time from which it holds the office.
    function nextDisputeManager() external view returns (address next, uint256 effectiveAt) {
        return (_disputeManager.next, _disputeManager.nextAt);
    }

    function params() external view returns (StakingParams memory) {
        return _params;
    }

    /// @notice Every asset in which rewards were ever allowed.
    function rewardAssets() external view returns (address[] memory) {
        return _rewardAssetList;
    }

    /// @inheritdoc IStakingManager
    function unbondingPeriod() external view returns (uint256) {
        return _params.unbondingPeriod;
    }

    /// @inheritdoc IStakingManager
    function isRewardAsset(address asset) external view returns (bool) {
        return _rewardAssets[asset].allowed;
    }

    /// @inheritdoc IStakingManager
    function acceptsReward(address sender, address asset) public view returns (bool) {
        return sender == rewarder && _rewardAssets[asset].allowed;
    }

    function _setParams(StakingParams memory next) private {
        Bounds.check("minSelfStake", next.minSelfStake, 1e18, MAX_STAKE_FLOOR);
        Bounds.check("minNodeStake", next.minNodeStake, next.minSelfStake, MAX_STAKE_FLOOR);
        // A live node always has room for one session.
        Bounds.check("tokensPerSession", next.tokensPerSession, 1e15, next.minNodeStake);
        // Longer than any dispute window, so that stake cannot leave before a client may speak. The notice in
        // `Succession` counts on the upper bound.
        Bounds.check("unbondingPeriod", next.unbondingPeriod, 4 days, 30 days);
        Bounds.check("maxCommissionBps", next.maxCommissionBps, 0, 5000);
        _params = next;
        emit ParamsSet(next);
    }
}
