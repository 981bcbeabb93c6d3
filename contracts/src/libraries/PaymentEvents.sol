// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// @dev Every event that changes a session has its id as the first topic.
library PaymentEvents {
    event SessionOpened(
        uint256 indexed sessionId,
        address indexed client,
        address indexed operator,
        uint256 serviceId,
        address asset,
        uint256 deposited
    );
    event SessionToppedUp(uint256 indexed sessionId, uint256 amount, uint256 deposited);
    /// @dev `spent` is the running total. The three parts are those of this payout alone, here and in `SessionSettled`.
    event SessionClaimed(
        uint256 indexed sessionId,
        uint256 spent,
        uint256 operatorNet,
        uint256 protocolFee,
        uint256 delegatorShare,
        uint256 deadline
    );
    event SessionSettled(
        uint256 indexed sessionId,
        uint256 spent,
        uint256 operatorNet,
        uint256 protocolFee,
        uint256 delegatorShare,
        uint256 refund
    );
    event CloseRequested(uint256 indexed sessionId, uint256 deadline);
    event SessionReclaimed(uint256 indexed sessionId, uint256 refund);
    event SessionDisputed(uint256 indexed sessionId, uint256 deadline);
    event SessionReopened(uint256 indexed sessionId, uint256 deadline);
    event SessionRefunded(uint256 indexed sessionId, uint256 refund);
    /// @param reason The error that the entry would have reverted with on its own.
    event RedemptionSkipped(uint256 indexed sessionId, bytes reason);

    event PaymentDeferred(address indexed account, address indexed asset, uint256 amount);
    event Withdrawn(address indexed account, address indexed asset, address to, uint256 amount);
    event RewardDeferred(address indexed operator, address indexed asset, uint256 amount);
    event RewardReleased(address indexed operator, address indexed asset, uint256 amount);

    event FeesSet(uint256 protocolFeeBps, uint256 delegatorShareBps);
    event TreasurySet(address treasury);
    event InactivityTimeoutSet(uint256 inactivityTimeout);
    event AllowedAssetSet(address indexed asset, bool allowed);
}
