// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IPaymentManager, Rating, Redemption, Status} from "../interfaces/IPaymentManager.sol";
import {FeeSplit, Split} from "../libraries/FeeSplit.sol";
import {Messages} from "../libraries/Messages.sol";
import {PaymentEvents} from "../libraries/PaymentEvents.sol";
import {Signatures} from "../libraries/Signatures.sol";
import {Escrow, Tariff} from "./Escrow.sol";
import {Payouts} from "./Payouts.sol";

/// @notice The node's side: turning vouchers into money. The operator or its node signer calls these.
abstract contract Redeeming is Payouts {
    /// @dev What one call owes on account of one operator in one asset.
    struct Tally {
        address operator;
        address asset;
        uint256 operatorNet;
        uint256 protocolFee;
        uint256 delegatorShare;
        uint256 settled;
    }

    /// @notice Takes the whole voucher, refunds the rest and closes the session.
    function settle(uint256 sessionId, uint256 cumulativeAmount, bytes calldata signature) external nonReentrant {
        _redeemOne(sessionId, cumulativeAmount, cumulativeAmount, signature, true);
    }

    /// @notice Takes a running total of `amount`, refunds the rest and closes the session.
    /// @dev With `amount` equal to what is already spent, zero included, the voucher is ignored.
    function settleAmount(uint256 sessionId, uint256 amount, uint256 cumulativeAmount, bytes calldata signature)
        external
        nonReentrant
    {
        _redeemOne(sessionId, amount, cumulativeAmount, signature, true);
    }

    /// @notice Takes a running total of `amount` and leaves the session open.
    /// @dev Renews the deadline, unless that has passed, the client has asked to close, or the node has more open
    /// sessions than its stake allows.
    function claim(uint256 sessionId, uint256 amount, uint256 cumulativeAmount, bytes calldata signature)
        external
        nonReentrant
    {
        _redeemOne(sessionId, amount, cumulativeAmount, signature, false);
    }

    /// @notice Claims or settles many sessions, paying operator, treasury and stakers once per operator and asset.
    /// @dev A bad entry is skipped. Entries are checked, not tried, so a shortage of gas cannot pass for a bad one.
    function redeemBatch(Redemption[] calldata batch) external nonReentrant {
        _redeemBatch(batch);
    }

    /// @notice `redeemBatch`, with the ratings that clients gave for its settlements. A void rating is ignored.
    /// @dev A node can leave a rating out but cannot spend it: the client then sends one to the registry itself.
    function redeemAndRate(Redemption[] calldata batch, Rating[] calldata ratings) external nonReentrant {
        _redeemBatch(batch);
        for (uint256 i = 0; i < ratings.length; i++) {
            Rating calldata rating = ratings[i];
            uint256 id = rating.sessionId;
            // The guard is held, and the registry is fixed.
            // slither-disable-next-line reentrancy-no-eth,reentrancy-eth
            if (reputation.recordRating(rating, getSession(id), _domainSeparatorV4())) _sessions[id].rated = true;
        }
    }

    /// @inheritdoc IPaymentManager
    function markRated(uint256 sessionId) external {
        require(msg.sender == address(reputation), NotReputationRegistry(msg.sender));
        _sessions[sessionId].rated = true;
    }

    function _redeemBatch(Redemption[] calldata batch) private {
        Tally[] memory tallies = new Tally[](batch.length);
        for (uint256 i = 0; i < batch.length; i++) {
            Redemption memory entry = batch[i];
            bytes memory refusal = _refusalOf(entry);
            if (refusal.length == 0) _book(entry, _tallyFor(_sessions[entry.sessionId], tallies));
            else emit PaymentEvents.RedemptionSkipped(entry.sessionId, refusal);
        }
        for (uint256 i = 0; i < tallies.length && tallies[i].operator != address(0); i++) {
            _payOut(tallies[i]);
        }
    }

    function _redeemOne(uint256 sessionId, uint256 amount, uint256 signed, bytes calldata signature, bool close)
        private
    {
        Redemption memory entry = Redemption({
            sessionId: sessionId, amount: amount, cumulativeAmount: signed, signature: signature, close: close
        });
        bytes memory refusal = _refusalOf(entry);
        if (refusal.length != 0) {
            assembly ("memory-safe") {
                revert(add(refusal, 32), mload(refusal))
            }
        }
        Tally memory tally = _tallyFor(_sessions[sessionId], new Tally[](1));
        _book(entry, tally);
        _payOut(tally);
    }

    /// @return The encoded error that forbids `entry`, or nothing if the sender may redeem it.
    function _refusalOf(Redemption memory entry) private view returns (bytes memory) {
        Escrow storage session = _sessions[entry.sessionId];
        if (session.status != Status.Open) {
            return abi.encodeWithSelector(WrongStatus.selector, entry.sessionId, session.status);
        }
        address operator = _tariffOf(session).operator;
        if (msg.sender != operator && msg.sender != endpoints.nodeSignerOf(operator)) {
            return abi.encodeWithSelector(NotOperator.selector, msg.sender, operator);
        }
        uint256 spent = session.spent;
        if (entry.amount < spent) {
            return abi.encodeWithSelector(AmountBelowSpent.selector, entry.amount, spent);
        }
        if (entry.amount == spent) {
            return entry.close ? bytes("") : abi.encodeWithSelector(NothingToClaim.selector, spent);
        }
        uint256 signed = entry.cumulativeAmount;
        if (entry.amount > signed) {
            return abi.encodeWithSelector(AmountAboveVoucher.selector, entry.amount, signed);
        }
        // The voucher itself may be higher: a reorg can undo the top-up under it.
        if (entry.amount > session.deposited) {
            return abi.encodeWithSelector(AmountAboveDeposit.selector, entry.amount, session.deposited);
        }
        bytes32 digest = _hashTypedDataV4(Messages.hashVoucher(entry.sessionId, signed));
        if (!Signatures.isByKey(session.signer, digest, entry.signature)) {
            return abi.encodeWithSelector(InvalidSignature.selector);
        }
        return "";
    }

    /// @dev Applies an entry that `_refusalOf` has passed: adds its payouts to `tally` and sends any refund.
    function _book(Redemption memory entry, Tally memory tally) private {
        Escrow storage session = _sessions[entry.sessionId];
        Tariff storage tariff = _tariffOf(session);
        // No more than `deposited`, which has this width.
        uint96 total = uint96(entry.amount);
        Split memory split = FeeSplit.between(session.spent, total, tariff.protocolFeeBps, tariff.delegatorShareBps);
        session.spent = total;
        tally.operatorNet += split.operatorNet;
        tally.protocolFee += split.protocolFee;
        tally.delegatorShare += split.delegatorShare;

        if (entry.close) {
            tally.settled += 1;
            uint256 refund = _close(session, Status.Settled);
            emit PaymentEvents.SessionSettled(
                entry.sessionId, total, split.operatorNet, split.protocolFee, split.delegatorShare, refund
            );
            _pay(session.client, tally.asset, refund);
        } else {
            bool renews = !session.closeRequested && block.timestamp <= session.deadline
                && _slots[tally.operator].held <= staking.maxConcurrent(tally.operator);
            if (renews) session.deadline = _now() + tariff.timeout;
            emit PaymentEvents.SessionClaimed(
                entry.sessionId, total, split.operatorNet, split.protocolFee, split.delegatorShare, session.deadline
            );
        }
    }

    // Every caller holds the reentrancy guard.
    // slither-disable-next-line reentrancy-eth
    function _payOut(Tally memory tally) private {
        if (tally.settled != 0) reputation.recordSettlement(tally.operator, tally.settled);
        _payStakers(tally.operator, tally.asset, tally.delegatorShare);
        _pay(treasury, tally.asset, tally.protocolFee);
        _pay(tally.operator, tally.asset, tally.operatorNet);
    }

    /// @dev Finds the tally of the session's operator and asset, or starts it in the first unused place.
    function _tallyFor(Escrow storage session, Tally[] memory tallies) private view returns (Tally memory tally) {
        Tariff storage tariff = _tariffOf(session);
        address operator = tariff.operator;
        address asset = tariff.asset;
        uint256 i = 0;
        while (tallies[i].operator != address(0) && (tallies[i].operator != operator || tallies[i].asset != asset)) i++;
        tally = tallies[i];
        (tally.operator, tally.asset) = (operator, asset);
    }
}
