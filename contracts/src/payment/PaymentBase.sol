// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {ReentrancyGuardTransient} from "@openzeppelin/contracts/utils/ReentrancyGuardTransient.sol";
import {EIP712} from "@openzeppelin/contracts/utils/cryptography/EIP712.sol";
import {IEndpointRegistry} from "../interfaces/IEndpointRegistry.sol";
import {IPaymentErrors} from "../interfaces/IPaymentErrors.sol";
import {ETH, IPaymentManager, Session, Status} from "../interfaces/IPaymentManager.sol";
import {IPermit2} from "../interfaces/IPermit2.sol";
import {IReputationRegistry} from "../interfaces/IReputationRegistry.sol";
import {IServiceRegistry} from "../interfaces/IServiceRegistry.sol";
import {IStakingManager} from "../interfaces/IStakingManager.sol";
import {Bounds} from "../libraries/Bounds.sol";
import {FeeSplit} from "../libraries/FeeSplit.sol";
import {PaymentEvents} from "../libraries/PaymentEvents.sol";
import {Escrow, Slots, Tariff} from "./Escrow.sol";

struct PaymentSetup {
    IServiceRegistry services;
    IStakingManager staking;
    IReputationRegistry reputation;
    IEndpointRegistry endpoints;
    IPermit2 permit2;
    address owner;
    address treasury;
    uint16 protocolFeeBps;
    uint16 delegatorShareBps;
    uint32 inactivityTimeout;
}

/// @notice The escrow's state and settings. Fees and timeout are copied at open, so no setter reaches an open session's.
abstract contract PaymentBase is IPaymentManager, IPaymentErrors, EIP712, Ownable, ReentrancyGuardTransient {
    /// @dev A node must outlast an outage, and a client must not wait for ever.
    uint32 internal constant MIN_TIMEOUT = 1 hours;
    uint32 internal constant MAX_TIMEOUT = 30 days;

    IServiceRegistry public immutable services;
    IStakingManager public immutable staking;
    IReputationRegistry public immutable reputation;
    IEndpointRegistry public immutable endpoints;
    IPermit2 public immutable permit2;

    address public treasury;
    uint16 public protocolFeeBps;
    /// @notice The stakers' share of a service that has not chosen its own.
    uint16 public delegatorShareBps;
    uint32 public inactivityTimeout;
    mapping(address asset => bool) public isAllowedAsset;

    mapping(address operator => Slots) internal _slots;
    mapping(uint256 sessionId => Escrow) internal _sessions;
    mapping(uint256 tariffId => Tariff) internal _tariffs;

    constructor(PaymentSetup memory setup) EIP712("AIOUM", "2") Ownable(setup.owner) {
        services = setup.services;
        staking = setup.staking;
        reputation = setup.reputation;
        endpoints = setup.endpoints;
        permit2 = setup.permit2;
        _setTreasury(setup.treasury);
        _setFees(setup.protocolFeeBps, setup.delegatorShareBps);
        _setInactivityTimeout(setup.inactivityTimeout);
    }

    function setFees(uint16 newProtocolFeeBps, uint16 newDelegatorShareBps) external onlyOwner {
        _setFees(newProtocolFeeBps, newDelegatorShareBps);
    }

    function setTreasury(address newTreasury) external onlyOwner {
        _setTreasury(newTreasury);
    }

    function setInactivityTimeout(uint32 newTimeout) external onlyOwner {
        _setInactivityTimeout(newTimeout);
    }

    /// @notice Allows or stops new deposits in `asset`. Money already in escrow leaves as before.
    /// @dev Allow only tokens whose balances change by transfers alone: one that rebases downwards breaks the escrow.
    function setAllowedAsset(address asset, bool allowed) external onlyOwner {
        require(asset == ETH || asset.code.length != 0, InvalidAddress(asset));
        // ZAI secures nodes and never pays for calls.
        require(asset != address(staking.token()), AssetNotAllowed(asset));
        isAllowedAsset[asset] = allowed;
        emit PaymentEvents.AllowedAssetSet(asset, allowed);
    }

    /// @inheritdoc IPaymentManager
    function getSession(uint256 sessionId) public view returns (Session memory) {
        Escrow storage session = _sessions[sessionId];
        Tariff storage tariff = _tariffOf(session);
        return Session({
            spent: session.spent,
            deadline: session.deadline,
            closedAt: session.closedAt,
            status: session.status,
            closeRequested: session.closeRequested,
            bound: session.bound,
            client: session.client,
            openedAt: session.openedAt,
            timeout: tariff.timeout,
            operator: tariff.operator,
            serviceId: tariff.serviceId,
            protocolFeeBps: tariff.protocolFeeBps,
            delegatorShareBps: tariff.delegatorShareBps,
            asset: tariff.asset,
            signer: session.signer,
            deposited: session.deposited,
            price: tariff.price,
            rated: session.rated
        });
    }

    /// @inheritdoc IPaymentManager
    function activeSessionCount(address operator) external view returns (uint256) {
        return _slots[operator].held;
    }

    /// @inheritdoc IPaymentManager
    function domainSeparator() external view returns (bytes32) {
        return _domainSeparatorV4();
    }

    function _sessionIn(Status status, uint256 sessionId) internal view returns (Escrow storage session) {
        session = _sessions[sessionId];
        require(session.status == status, WrongStatus(sessionId, session.status));
    }

    function _tariffOf(Escrow storage session) internal view returns (Tariff storage) {
        return _tariffs[session.tariffId];
    }

    function _freeSlot(Escrow storage session) internal {
        _slots[_tariffOf(session).operator].held -= 1;
    }

    function _now() internal view returns (uint40) {
        return uint40(block.timestamp);
    }

    function _setFees(uint16 feeBps, uint16 shareBps) private {
        Bounds.check("protocolFeeBps", feeBps, 0, FeeSplit.MAX_PROTOCOL_FEE_BPS);
        Bounds.check("delegatorShareBps", shareBps, 0, FeeSplit.MAX_DELEGATOR_SHARE_BPS);
        protocolFeeBps = feeBps;
        delegatorShareBps = shareBps;
        emit PaymentEvents.FeesSet(feeBps, shareBps);
    }

    function _setTreasury(address account) private {
        require(account != address(0) && account != address(this), InvalidAddress(account));
        treasury = account;
        emit PaymentEvents.TreasurySet(account);
    }

    function _setInactivityTimeout(uint32 timeout) private {
        Bounds.check("inactivityTimeout", timeout, MIN_TIMEOUT, MAX_TIMEOUT);
        inactivityTimeout = timeout;
        emit PaymentEvents.InactivityTimeoutSet(timeout);
    }
}
