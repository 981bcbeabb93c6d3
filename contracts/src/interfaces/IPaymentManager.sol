// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

// Stands for ether wherever an asset is named.
address constant ETH = address(0);

enum Status {
    None,
    Open,
    Settled,
    Reclaimed,
    Disputed,
    Refunded
}

/// @notice What a client agrees to. Its EIP-712 digest is the session's id.
/// @param sessionKey Signs the vouchers. With the zero address the client signs them itself.
/// @param maxPrice The highest price per call that the client accepts.
struct SessionTerms {
    address client;
    uint256 serviceId;
    address operator;
    address asset;
    uint256 deposit;
    address sessionKey;
    uint256 maxPrice;
    bytes32 salt;
}

/// @param deposited The session's total before this top-up, so that a repeat deposits once.
struct TopUp {
    uint256 sessionId;
    uint256 deposited;
    uint256 amount;
}

/// @notice What a client pays a relay for sending a deposit. It is pulled with the deposit, and never enters escrow.
/// @dev With a fee, the signed transfer is for both amounts, and its nonce is the digest of a `RelayFee` message.
struct RelayFee {
    address relay;
    uint256 amount;
}

/// @notice A rating that the session's signer gives the node to send with the settlement.
/// @param amount It is void if the node takes more than this in all, so an overcharge can still be rated as one.
struct Rating {
    uint256 sessionId;
    uint8 score;
    uint256 amount;
    uint8 v;
    bytes32 r;
    bytes32 s;
}

/// @param amount The running total to take, at most `cumulativeAmount`.
/// @param cumulativeAmount The amount in the voucher.
/// @param close Whether to settle the session, or only claim and leave it open.
struct Redemption {
    uint256 sessionId;
    uint256 amount;
    uint256 cumulativeAmount;
    bytes signature;
    bool close;
}

/// @param spent The running total paid out.
/// @param deadline After this time anyone may reclaim the rest for the client.
/// @param closedAt Zero until the session is settled, reclaimed or refunded.
/// @param bound Whether `signer` is a session key.
/// @param rated Whether its one rating has been given. It is kept here, in a slot that is paid for already.
struct Session {
    uint128 spent;
    uint40 deadline;
    uint40 closedAt;
    Status status;
    bool closeRequested;
    bool bound;
    address client;
    uint40 openedAt;
    uint32 timeout;
    address operator;
    uint64 serviceId;
    uint16 protocolFeeBps;
    uint16 delegatorShareBps;
    address asset;
    address signer;
    uint128 deposited;
    uint128 price;
    bool rated;
}

/// @notice What the other contracts need of the escrow.
interface IPaymentManager {
    /// @notice An unknown id gives a session with `Status.None`.
    function getSession(uint256 sessionId) external view returns (Session memory);

    /// @notice The operator's open sessions. A frozen one holds no slot.
    function activeSessionCount(address operator) external view returns (uint256);

    /// @notice The EIP-712 domain separator of everything that a session's signer signs.
    function domainSeparator() external view returns (bytes32);

    /// @notice Sets a session's `rated`. Reputation registry only.
    function markRated(uint256 sessionId) external;

    /// @notice Freezes an open session and frees its slot: no claim, settlement, top-up or reclaim. Dispute manager only.
    /// @dev A closed session has no escrow to freeze, so it reverts with `WrongStatus`.
    function markDisputed(uint256 sessionId) external;

    /// @notice Ends a freeze. Only the dispute manager that froze it, even once replaced. No payee can make it revert.
    /// After 180 days anyone may call it to reopen the session.
    /// @param refundClient True closes the session and refunds its unclaimed escrow. False reopens it for one
    /// timeout with its close requested, so the node collects what it served and the rest is refunded.
    /// @return refund What went to the client, or became withdrawable by it.
    function resolveDispute(uint256 sessionId, bool refundClient) external returns (uint256 refund);
}
