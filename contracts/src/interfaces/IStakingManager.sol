// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";

/// @notice What the other contracts need from the StakingManager.
interface IStakingManager {
    /// @notice The ZAI token.
    function token() external view returns (IERC20);

    /// @notice The only account that may slash, freeze a session or penalise. It changes with 90 days' notice.
    function disputeManager() external view returns (address);

    /// @notice Seconds from asking for stake back until it can be withdrawn.
    function unbondingPeriod() external view returns (uint256);

    /// @notice Whether `operator` has bonded enough of its own to list services.
    function isOperator(address operator) external view returns (bool);

    /// @notice Whether `operator` is an operator whose own and counted delegated stake reach the node floor.
    function isActiveNode(address operator) external view returns (bool);

    /// @notice How many sessions `operator` may have open. Zero if and only if it is not an active node.
    function maxConcurrent(address operator) external view returns (uint256);

    /// @notice The operator's own bonded stake.
    function selfStakeOf(address operator) external view returns (uint256);

    /// @notice Own and delegated bonded stake.
    function totalStakeOf(address operator) external view returns (uint256);

    /// @notice What a slash is measured against: own stake and up to nine times that delegated, bonded or unbonding.
    function slashableStakeOf(address operator) external view returns (uint256);

    /// @notice The most that `slash` would cut now. Slashes take at most a quarter of a stake in any 14 days.
    function slashRoomOf(address operator) external view returns (uint256);

    /// @notice The time from which a whole quarter can be cut again.
    function slashCapResetsAt(address operator) external view returns (uint256);

    /// @notice The operator's own bonded stake at the end of the second `timestamp`, which must be over.
    function selfStakeAt(address operator, uint48 timestamp) external view returns (uint256);

    /// @notice The sum of `selfStakeAt` over all operators.
    function totalSelfStakeAt(uint48 timestamp) external view returns (uint256);

    /// @notice Whether governance allows rewards in `asset`. ETH is address(0).
    function isRewardAsset(address asset) external view returns (bool);

    /// @notice Whether `notifyReward` would accept `asset` from `sender`: it is the rewarder and the asset is allowed.
    function acceptsReward(address sender, address asset) external view returns (bool);

    /// @notice Credits a reward to the operator's stakers. Rewarder only.
    /// @dev Transfer a token first; send ETH as the call's value. No more than has arrived is credited.
    /// The state of the node never makes it revert: a node without stake leaves the reward to its operator.
    function notifyReward(address operator, address asset, uint256 amount) external payable;

    /// @notice Cuts up to `amount` pro rata from all slashable stake and sends it to `recipient`. Dispute manager only.
    /// @return slashed What was cut: less than `amount` if the cap leaves less, or by rounding.
    /// @return ownPart The part of `slashed` that was the operator's own.
    function slash(address operator, uint256 amount, address recipient)
        external
        returns (uint256 slashed, uint256 ownPart);

    /// @notice As `slash`, under the same cap, but from the operator's own stake alone.
    function slashOwn(address operator, uint256 amount, address recipient) external returns (uint256 slashed);
}
