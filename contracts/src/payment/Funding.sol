// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {EIP7702Utils} from "@openzeppelin/contracts/account/utils/EIP7702Utils.sol";
import {Session, SessionTerms, Status, TopUp} from "../interfaces/IPaymentManager.sol";
import {Quote} from "../interfaces/IServiceRegistry.sol";
import {Deposit, Deposits, Permit} from "../libraries/Deposits.sol";
import {Messages} from "../libraries/Messages.sol";
import {PaymentEvents} from "../libraries/PaymentEvents.sol";
import {PaymentBase} from "./PaymentBase.sol";

/// @notice Money in: opening a session and adding to it.
abstract contract Funding is PaymentBase {
    using Deposits for Deposit;

    /// @notice The salt that the client's next `openSession` tries first.
    mapping(address client => uint256) public nextSalt;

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
    /// @param termsSignature The client's signature on `terms`. Ignored if the client is the sender.
    function openSessionWithPermit(
        SessionTerms calldata terms,
        uint256 deadline,
        uint8 v,
        bytes32 r,
        bytes32 s,
        bytes calldata termsSignature
    ) external nonReentrant returns (uint256) {
        Deposit memory deposit = _open(terms);
        deposit.takeWithPermit(Permit({deadline: deadline, v: v, r: r, s: s}), termsSignature);
        return uint256(deposit.digest);
    }

    /// @notice Pays with an EIP-3009 `ReceiveWithAuthorization` whose nonce is the session's id. Anyone may send it.
    function openSessionWithAuthorization(
        SessionTerms calldata terms,
        uint256 validAfter,
        uint256 validBefore,
        bytes calldata signature
    ) external nonReentrant returns (uint256) {
        Deposit memory deposit = _open(terms);
        deposit.takeWithAuthorization(validAfter, validBefore, signature);
        return uint256(deposit.digest);
    }

    /// @notice Pays through Permit2, with `terms` as witness and the session's id as nonce. Anyone may send it.
    function openSessionWithPermit2(SessionTerms calldata terms, uint256 deadline, bytes calldata signature)
        external
        nonReentrant
        returns (uint256)
    {
        Deposit memory deposit = _open(terms);
        deposit.takeWithPermit2(permit2, deadline, Messages.termsWitnessType(), signature);
        return uint256(deposit.digest);
    }

    /// @notice The sender is the client, and pays with the call's value or on its allowance.
    function topUp(TopUp calldata request) external payable nonReentrant {
        _topUp(request).takeFromSender();
    }

    /// @notice Pays with an EIP-3009 `ReceiveWithAuthorization` whose nonce is the digest of `request`.
    function topUpWithAuthorization(
        TopUp calldata request,
        uint256 validAfter,
        uint256 validBefore,
        bytes calldata signature
    ) external nonReentrant {
        _topUp(request).takeWithAuthorization(validAfter, validBefore, signature);
    }

    /// @notice Pays through Permit2, with `request` as witness and its digest as nonce.
    function topUpWithPermit2(TopUp calldata request, uint256 deadline, bytes calldata signature)
        external
        nonReentrant
    {
        _topUp(request).takeWithPermit2(permit2, deadline, Messages.topUpWitnessType(), signature);
    }

    function sessionIdOf(SessionTerms memory terms) public view returns (uint256) {
        return uint256(_hashTypedDataV4(Messages.hashTerms(terms)));
    }

    /// @dev Records the session. The caller must take the deposit that this returns.
    function _open(SessionTerms memory terms) private returns (Deposit memory deposit) {
        deposit = _deposit(terms.client, terms.asset, terms.deposit, Messages.hashTerms(terms));
        uint256 sessionId = uint256(deposit.digest);
        require(_sessions[sessionId].status == Status.None, SessionExists(sessionId));
        require(isAllowedAsset[terms.asset], AssetNotAllowed(terms.asset));
        bool bound = terms.sessionKey != address(0);
        require(bound || _hasKey(terms.client), SessionKeyRequired(terms.client));
        Quote memory quote = _quoteFor(terms);
        _takeSlot(terms.operator);

        _sessions[sessionId] = Session({
            spent: 0,
            deadline: _now() + inactivityTimeout,
            closedAt: 0,
            status: Status.Open,
            closeRequested: false,
            bound: bound,
            client: terms.client,
            openedAt: _now(),
            timeout: inactivityTimeout,
            operator: terms.operator,
            // The registry counts up from one, and knows this id.
            serviceId: uint64(terms.serviceId),
            protocolFeeBps: protocolFeeBps,
            delegatorShareBps: quote.delegatorShareBps,
            asset: terms.asset,
            signer: bound ? terms.sessionKey : terms.client,
            deposited: _toEscrowAmount(terms.deposit),
            price: quote.price
        });
        emit PaymentEvents.SessionOpened(
            sessionId, terms.client, terms.operator, terms.serviceId, terms.asset, terms.deposit
        );
    }

    /// @dev Records the new total. The caller must take the deposit that this returns.
    function _topUp(TopUp calldata request) private returns (Deposit memory) {
        Session storage session = _sessionIn(Status.Open, request.sessionId);
        require(request.deposited == session.deposited, StaleTopUp(request.deposited, session.deposited));
        require(request.amount != 0, ZeroAmount());
        require(!session.closeRequested, CloseAlreadyRequested(request.sessionId));
        require(block.timestamp <= session.deadline, DeadlinePassed(session.deadline));
        require(isAllowedAsset[session.asset], AssetNotAllowed(session.asset));

        session.deposited = _toEscrowAmount(request.deposited + _toEscrowAmount(request.amount));
        emit PaymentEvents.SessionToppedUp(request.sessionId, request.amount, session.deposited);
        return _deposit(session.client, session.asset, request.amount, Messages.hashTopUp(request));
    }

    function _quoteFor(SessionTerms memory terms) private view returns (Quote memory quote) {
        quote = services.quote(terms.serviceId, terms.asset, delegatorShareBps);
        require(quote.active, ServiceNotActive(terms.serviceId));
        require(quote.operator == terms.operator, OperatorMismatch(terms.operator, quote.operator));
        require(quote.price != 0, AssetNotAccepted(terms.serviceId, terms.asset));
        require(terms.deposit >= quote.price, DepositBelowPrice(terms.deposit, quote.price));
        require(quote.price <= terms.maxPrice, PriceAboveMax(quote.price, terms.maxPrice));
    }

    function _takeSlot(address operator) private {
        uint256 capacity = staking.maxConcurrent(operator);
        require(capacity != 0, NodeNotActive(operator));
        require(activeSessionCount[operator]++ < capacity, NodeAtCapacity(operator, capacity));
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

    function _toEscrowAmount(uint256 amount) private pure returns (uint128) {
        require(amount <= type(uint128).max, DepositTooLarge(amount, type(uint128).max));
        // forge-lint: disable-next-line(unsafe-typecast)
        return uint128(amount);
    }
}
