// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {EIP7702Utils} from "@openzeppelin/contracts/account/utils/EIP7702Utils.sol";
import {RelayFee, SessionTerms, Status, TopUp} from "../interfaces/IPaymentManager.sol";
import {Quote} from "../interfaces/IServiceRegistry.sol";
import {Deposit, Deposits, Permit} from "../libraries/Deposits.sol";
import {Messages} from "../libraries/Messages.sol";
import {PaymentEvents} from "../libraries/PaymentEvents.sol";
import {Signatures} from "../libraries/Signatures.sol";
import {Escrow, Slots, Tariff} from "./Escrow.sol";
import {Payouts} from "./Payouts.sol";

/// @notice Money in: opening a session and adding to it.
abstract contract Funding is Payouts {
    using Deposits for Deposit;

    /// @notice The salt that the client's next `openSession` tries first.
    mapping(address client => uint256) public nextSalt;

    mapping(bytes32 hash => uint96 tariffId) private _tariffIds;
    uint96 private _tariffCount;

    /// @notice Opens a plain session for the sender at the listed price, whatever that is up to the deposit.
    function openSession(uint256 serviceId, address asset, uint256 deposit)
        external
        payable
        nonReentrant
        returns (uint256 sessionId)
    {
        SessionTerms memory terms = SessionTerms({
            client: msg.sender,
            serviceId: serviceId,
            operator: services.quote(serviceId, asset, 0).operator,
            asset: asset,
            deposit: deposit,
            sessionKey: address(0),
            maxPrice: deposit,
            salt: 0
        });
        // The client may have chosen the same salt itself, on another path.
        do {
            terms.salt = bytes32(nextSalt[msg.sender]++);
            sessionId = sessionIdOf(terms);
        } while (_sessions[sessionId].status != Status.None);
        _open(terms).takeFromSender();
    }

    /// @notice The sender is the client, and pays with the call's value or on its allowance.
    function openSessionWithTerms(SessionTerms calldata terms) external payable nonReentrant returns (uint256) {
        Deposit memory deposit = _open(terms);
        deposit.takeFromSender();
        return uint256(deposit.digest);
    }

    /// @notice Pays with an EIP-2612 permit for exactly the deposit.
    /// @param termsSignature The client's `OpenSession` of `terms` and `deadline`. Ignored if the client is the sender.
    function openSessionWithPermit(
        SessionTerms calldata terms,
        uint256 deadline,
        uint8 v,
        bytes32 r,
        bytes32 s,
        bytes calldata termsSignature
    ) external nonReentrant returns (uint256) {
        Deposit memory deposit = _open(terms);
        if (msg.sender != deposit.client) {
            bytes32 digest = _hashTypedDataV4(Messages.hashOpen(deposit.structHash, deadline));
            require(Signatures.isByAccount(deposit.client, digest, termsSignature), InvalidTermsSignature());
        }
        deposit.takeWithPermit(Permit({deadline: deadline, v: v, r: r, s: s}));
        return uint256(deposit.digest);
    }

    /// @notice Pays with an EIP-3009 `ReceiveWithAuthorization`. Anyone may send it.
    /// @param fee Without one, the nonce is the session's id.
    function openSessionWithAuthorization(
        SessionTerms calldata terms,
        RelayFee calldata fee,
        uint256 validAfter,
        uint256 validBefore,
        bytes calldata signature
    ) external nonReentrant returns (uint256 sessionId) {
        Deposit memory deposit = _open(terms);
        sessionId = uint256(deposit.digest);
        _withFee(deposit, fee).takeWithAuthorization(validAfter, validBefore, signature);
        _payRelay(deposit, fee);
    }

    /// @notice Pays through Permit2, with `terms` as witness. Anyone may send it.
    /// @param fee Without one, the nonce is the session's id.
    function openSessionWithPermit2(
        SessionTerms calldata terms,
        RelayFee calldata fee,
        uint256 deadline,
        bytes calldata signature
    ) external nonReentrant returns (uint256 sessionId) {
        Deposit memory deposit = _open(terms);
        sessionId = uint256(deposit.digest);
        _withFee(deposit, fee).takeWithPermit2(permit2, deadline, Messages.TERMS_WITNESS_TYPE, signature);
        _payRelay(deposit, fee);
    }

    /// @notice The sender is the client, and pays with the call's value or on its allowance.
    function topUp(TopUp calldata request) external payable nonReentrant {
        _topUp(request).takeFromSender();
    }

    /// @notice Pays with an EIP-3009 `ReceiveWithAuthorization`.
    /// @param fee Without one, the nonce is the digest of `request`.
    function topUpWithAuthorization(
        TopUp calldata request,
        RelayFee calldata fee,
        uint256 validAfter,
        uint256 validBefore,
        bytes calldata signature
    ) external nonReentrant {
        Deposit memory deposit = _topUp(request);
        _withFee(deposit, fee).takeWithAuthorization(validAfter, validBefore, signature);
        _payRelay(deposit, fee);
    }

    /// @notice Pays through Permit2, with `request` as witness.
    /// @param fee Without one, the nonce is the digest of `request`.
    function topUpWithPermit2(TopUp calldata request, RelayFee calldata fee, uint256 deadline, bytes calldata signature)
        external
        nonReentrant
    {
        Deposit memory deposit = _topUp(request);
        _withFee(deposit, fee).takeWithPermit2(permit2, deadline, Messages.TOP_UP_WITNESS_TYPE, signature);
        _payRelay(deposit, fee);
    }

    function sessionIdOf(SessionTerms memory terms) public view returns (uint256) {
        return uint256(_hashTypedDataV4(Messages.hashTerms(terms)));
    }

    /// @dev Records the session. The caller must take the deposit that this returns.
    function _open(SessionTerms memory terms) private returns (Deposit memory deposit) {
        deposit = _deposit(terms.client, terms.asset, terms.deposit, Messages.hashTerms(terms));
        uint256 sessionId = uint256(deposit.digest);
        Escrow storage session = _sessions[sessionId];
        require(session.status == Status.None, SessionExists(sessionId));
        require(isAllowedAsset[terms.asset], AssetNotAllowed(terms.asset));
        bool bound = terms.sessionKey != address(0);
        require(bound || _hasKey(terms.client), SessionKeyRequired(terms.client));
        uint96 deposited = _toEscrowAmount(terms.deposit);
        uint96 tariffId = _tariffFor(terms);
        Slots storage slots = _slots[terms.operator];
        uint128 held = slots.held + 1;
        slots.held = held;
        slots.used = true;
        _requireStake(terms.operator, held);

        session.openedAt = _now();
        session.deadline = _now() + inactivityTimeout;
        session.status = Status.Open;
        session.bound = bound;
        session.client = terms.client;
        session.deposited = deposited;
        session.signer = bound ? terms.sessionKey : terms.client;
        session.tariffId = tariffId;
        emit PaymentEvents.SessionOpened(
            sessionId, terms.client, terms.operator, terms.serviceId, terms.asset, terms.deposit
        );
    }

    /// @dev Records the new total. The caller must take the deposit that this returns.
    function _topUp(TopUp calldata request) private returns (Deposit memory) {
        Escrow storage session = _sessionIn(Status.Open, request.sessionId);
        Tariff storage tariff = _tariffOf(session);
        require(request.deposited == session.deposited, StaleTopUp(request.deposited, session.deposited));
        require(request.amount != 0, ZeroAmount());
        require(!session.closeRequested, CloseAlreadyRequested(request.sessionId));
        require(block.timestamp <= session.deadline, DeadlinePassed(session.deadline));
        address asset = tariff.asset;
        require(isAllowedAsset[asset], AssetNotAllowed(asset));
        _requireStake(tariff.operator, _slots[tariff.operator].held);

        session.deposited = _toEscrowAmount(request.deposited + _toEscrowAmount(request.amount));
        emit PaymentEvents.SessionToppedUp(request.sessionId, request.amount, session.deposited);
        return _deposit(session.client, asset, request.amount, Messages.hashTopUp(request));
    }

    /// @dev Changes `deposit` to what the client signs for when it also pays a relay.
    function _withFee(Deposit memory deposit, RelayFee calldata fee) private view returns (Deposit memory) {
        if (fee.amount != 0) {
            deposit.amount += fee.amount;
            deposit.digest = _hashTypedDataV4(Messages.hashRelayFee(deposit.digest, fee));
        }
        return deposit;
    }

    /// @dev The fee is the named relay's, so a stranger gains nothing by sending first. But a client that had to send
    /// the deposit itself keeps it, so a relay gains nothing by stalling.
    function _payRelay(Deposit memory deposit, RelayFee calldata fee) private {
        _pay(msg.sender == deposit.client ? msg.sender : fee.relay, deposit.asset, fee.amount);
    }

    /// @dev Checks the listing against the terms, and finds or stores the tariff in force.
    function _tariffFor(SessionTerms memory terms) private returns (uint96 id) {
        Quote memory quote = services.quote(terms.serviceId, terms.asset, delegatorShareBps);
        require(quote.active, ServiceNotActive(terms.serviceId));
        require(quote.operator == terms.operator, OperatorMismatch(terms.operator, quote.operator));
        require(quote.price != 0, AssetNotAccepted(terms.serviceId, terms.asset));
        require(terms.deposit >= quote.price, DepositBelowPrice(terms.deposit, quote.price));
        require(quote.price <= terms.maxPrice, PriceAboveMax(quote.price, terms.maxPrice));

        Tariff memory tariff = Tariff({
            operator: terms.operator,
            // The registry counts up from one, and knows this id.
            serviceId: uint40(terms.serviceId),
            protocolFeeBps: protocolFeeBps,
            delegatorShareBps: quote.delegatorShareBps,
            // At most 30 days.
            // forge-lint: disable-next-line(unsafe-typecast)
            timeout: uint24(inactivityTimeout),
            asset: terms.asset,
            // No more than the deposit, which has this width.
            price: uint96(quote.price)
        });
        bytes32 hash = keccak256(abi.encode(tariff));
        id = _tariffIds[hash];
        if (id == 0) {
            id = _tariffIds[hash] = ++_tariffCount;
            _tariffs[id] = tariff;
        }
    }

    /// @dev Money comes in only while the operator's stake covers all its open sessions.
    function _requireStake(address operator, uint256 held) private view {
        uint256 capacity = staking.maxConcurrent(operator);
        require(capacity != 0, NodeNotActive(operator));
        require(held <= capacity, NodeAtCapacity(operator, capacity));
    }

    function _deposit(address client, address asset, uint256 amount, bytes32 structHash)
        private
        view
        returns (Deposit memory)
    {
        return Deposit({
            client: client, asset: asset, amount: amount, structHash: structHash, digest: _hashTypedDataV4(structHash)
        });
    }

    /// @dev An EIP-7702 account has code and still has its key.
    function _hasKey(address account) private view returns (bool) {
        return account.code.length == 0 || EIP7702Utils.fetchDelegate(account) != address(0);
    }

    function _toEscrowAmount(uint256 amount) private pure returns (uint96) {
        require(amount <= type(uint96).max, DepositTooLarge(amount, type(uint96).max));
        // forge-lint: disable-next-line(unsafe-typecast)
        return uint96(amount);
    }
}
