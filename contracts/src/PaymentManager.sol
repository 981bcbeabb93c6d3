// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IPaymentManager, Status} from "./interfaces/IPaymentManager.sol";
import {Messages} from "./libraries/Messages.sol";
import {PaymentEvents} from "./libraries/PaymentEvents.sol";
import {Signatures} from "./libraries/Signatures.sol";
import {Escrow, Tariff} from "./payment/Escrow.sol";
import {Funding} from "./payment/Funding.sol";
import {PaymentBase, PaymentSetup} from "./payment/PaymentBase.sol";
import {Redeeming} from "./payment/Redeeming.sol";

/// @notice Prepaid sessions, drawn down by vouchers that the client signs off the chain.
/// A deposit can leave only to the session's client, or against a voucher to its operator, the stakers and the treasury.
/// @dev `Funding` takes money in and `Redeeming` pays the node. Here are the ways out that do not need the node.
contract PaymentManager is Funding, Redeeming {
    /// @notice After this long anyone can reopen a frozen session, so no dispute manager can hold escrow for good.
    uint32 public constant MAX_FREEZE = 180 days;

    /// @notice The dispute manager that froze a session, and that alone can end the freeze.
    mapping(uint256 sessionId => address) public frozenBy;

    constructor(PaymentSetup memory setup) PaymentBase(setup) {}

    /// @notice Stops claims from renewing the deadline, so the refund is at most one timeout away. Client only.
    function requestClose(uint256 sessionId) external nonReentrant {
        Escrow storage session = _sessionIn(Status.Open, sessionId);
        require(msg.sender == session.client, NotClient(msg.sender, session.client));
        _requestClose(sessionId, session);
    }

    /// @notice `requestClose` on the word of the session's signer. Anyone may send it.
    function requestCloseBySig(uint256 sessionId, bytes calldata signature) external nonReentrant {
        Escrow storage session = _sessionIn(Status.Open, sessionId);
        bytes32 digest = _hashTypedDataV4(Messages.hashClose(sessionId));
        require(Signatures.isByKey(session.signer, digest, signature), InvalidSignature());
        _requestClose(sessionId, session);
    }

    /// @notice After the deadline, returns the unclaimed escrow to the client. Anyone may call it.
    function reclaim(uint256 sessionId) external nonReentrant {
        Escrow storage session = _sessionIn(Status.Open, sessionId);
        require(block.timestamp > session.deadline, DeadlineNotPassed(session.deadline));

        uint256 refund = _close(session, Status.Reclaimed);
        emit PaymentEvents.SessionReclaimed(sessionId, refund);
        _pay(session.client, _tariffOf(session).asset, refund);
    }

    /// @inheritdoc IPaymentManager
    function markDisputed(uint256 sessionId) external nonReentrant {
        require(msg.sender == staking.disputeManager(), NotDisputeManager(msg.sender));
        Escrow storage session = _sessionIn(Status.Open, sessionId);
        // Only once, or a manager could renew the freeze for ever.
        require(frozenBy[sessionId] == address(0), WrongStatus(sessionId, Status.Disputed));
        session.status = Status.Disputed;
        session.deadline = _now() + MAX_FREEZE;
        _freeSlot(session);
        frozenBy[sessionId] = msg.sender;
        emit PaymentEvents.SessionDisputed(sessionId, session.deadline);
    }

    /// @inheritdoc IPaymentManager
    function resolveDispute(uint256 sessionId, bool refundClient) external nonReentrant returns (uint256 refund) {
        Escrow storage session = _sessionIn(Status.Disputed, sessionId);
        bool abandoned = block.timestamp > session.deadline;
        require(msg.sender == frozenBy[sessionId] || (abandoned && !refundClient), NotDisputeManager(msg.sender));

        if (refundClient) {
            refund = _close(session, Status.Refunded);
            emit PaymentEvents.SessionRefunded(sessionId, refund);
            _pay(session.client, _tariffOf(session).asset, refund);
        } else {
            // The node could not collect while frozen, so it gets a whole timeout to do so.
            Tariff storage tariff = _tariffOf(session);
            session.status = Status.Open;
            session.deadline = _now() + tariff.timeout;
            _slots[tariff.operator].held += 1;
            emit PaymentEvents.SessionReopened(sessionId, session.deadline);
            if (!session.closeRequested) _requestClose(sessionId, session);
        }
    }

    function _requestClose(uint256 sessionId, Escrow storage session) private {
        require(!session.closeRequested, CloseAlreadyRequested(sessionId));
        session.closeRequested = true;
        emit PaymentEvents.CloseRequested(sessionId, session.deadline);
    }
}
