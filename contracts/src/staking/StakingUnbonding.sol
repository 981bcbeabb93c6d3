// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {EnumerableSet} from "@openzeppelin/contracts/utils/structs/EnumerableSet.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {IDisputeManager} from "../interfaces/IDisputeManager.sol";
import {ShareMath} from "../libraries/ShareMath.sol";
import {StakingConfig} from "./StakingConfig.sol";

/// @notice Stake on its way out. It earns nothing and backs no session, but can be slashed until it is withdrawn.
/// @param amount What `withdraw` would pay, after every slash so far.
/// @param heldByDispute Whether a dispute raised before `maturesAt` can still cut it.
struct Unbonding {
    uint256 id;
    address operator;
    address holder;
    uint256 amount;
    uint256 maturesAt;
    bool heldByDispute;
}

/// @notice The queue between bonded stake and its owner's wallet.
/// @dev A slash does not visit the tickets. It is logged, and each ticket replays the slashes that came after it.
abstract contract StakingUnbonding is StakingConfig {
    using EnumerableSet for EnumerableSet.UintSet;
    using SafeCast for uint256;

    struct Ticket {
        address operator;
        uint96 amount;
        address holder;
        uint48 maturesAt;
        uint48 firstSlash;
    }

    /// @dev The fraction of stake that a slash left.
    struct Survival {
        uint96 kept;
        uint96 outOf;
    }

    /// @dev Rounding makes `amount` at least the sum of the tickets.
    struct Queue {
        uint96 amount;
        Survival[] slashes;
    }

    mapping(address operator => Queue) internal _ownExits;
    mapping(address operator => Queue) internal _delegatedExits;
    uint256 private _lastTicketId;
    mapping(uint256 id => Ticket) private _tickets;
    mapping(address holder => EnumerableSet.UintSet) private _ticketIds;

    event UnbondingStarted(
        uint256 indexed id, address indexed operator, address indexed holder, uint256 amount, uint256 maturesAt
    );
    event Withdrawn(uint256 indexed id, address indexed operator, address indexed holder, uint256 amount);

    error UnknownUnbonding(uint256 id);
    error NotUnbondingHolder(uint256 id, address holder);
    error StillUnbonding(uint256 id, uint256 maturesAt);
    error HeldByDispute(uint256 id, address operator);

    /// @notice Pays out stake that has finished unbonding.
    function withdraw(uint256 id) external returns (uint256 amount) {
        Unbonding memory exit = getUnbonding(id);
        require(msg.sender == exit.holder, NotUnbondingHolder(id, exit.holder));
        require(Time.timestamp() >= exit.maturesAt, StillUnbonding(id, exit.maturesAt));
        require(!exit.heldByDispute, HeldByDispute(id, exit.operator));

        amount = exit.amount;
        delete _tickets[id];
        assert(_ticketIds[msg.sender].remove(id));
        _queueOf(exit.operator, msg.sender).amount -= amount.toUint96();
        emit Withdrawn(id, exit.operator, msg.sender, amount);

        SafeERC20.safeTransfer(token, msg.sender, amount);
    }

    /// @notice All that `holder` has not yet withdrawn, in no particular order.
    function unbondingsOf(address holder) external view returns (Unbonding[] memory exits) {
        uint256[] memory ids = _ticketIds[holder].values();
        exits = new Unbonding[](ids.length);
        for (uint256 i = 0; i < ids.length; ++i) {
            exits[i] = getUnbonding(ids[i]);
        }
    }

    function getUnbonding(uint256 id) public view returns (Unbonding memory) {
        Ticket memory ticket = _tickets[id];
        require(ticket.holder != address(0), UnknownUnbonding(id));

        Survival[] storage slashes = _queueOf(ticket.operator, ticket.holder).slashes;
        uint256 amount = ticket.amount;
        for (uint256 i = ticket.firstSlash; i < slashes.length && amount != 0; ++i) {
            amount = ShareMath.portionDown(amount, slashes[i].kept, slashes[i].outOf);
        }
        return Unbonding({
            id: id,
            operator: ticket.operator,
            holder: ticket.holder,
            amount: amount,
            maturesAt: ticket.maturesAt,
            heldByDispute: _isHeld(ticket)
        });
    }

    function _startUnbonding(address operator, uint96 amount) internal returns (uint256 id) {
        Queue storage queue = _queueOf(operator, msg.sender);
        queue.amount += amount;

        id = ++_lastTicketId;
        uint48 maturesAt = Time.timestamp() + _params.unbondingPeriod;
        _tickets[id] = Ticket({
            operator: operator,
            amount: amount,
            holder: msg.sender,
            maturesAt: maturesAt,
            firstSlash: queue.slashes.length.toUint48()
        });
        assert(_ticketIds[msg.sender].add(id));
        emit UnbondingStarted(id, operator, msg.sender, amount, maturesAt);
    }

    /// @dev Cuts the fraction `cut / outOf` from every exit in the queue.
    function _slashExits(Queue storage queue, uint256 cut, uint256 outOf) internal returns (uint256 slashed) {
        if (cut == 0) return 0;
        slashed = ShareMath.portionDown(cut, queue.amount, outOf);
        queue.amount -= slashed.toUint96();
        queue.slashes.push(Survival({kept: (outOf - cut).toUint96(), outOf: outOf.toUint96()}));
    }

    function _queueOf(address operator, address holder) private view returns (Queue storage) {
        return holder == operator ? _ownExits[operator] : _delegatedExits[operator];
    }

    /// @dev All stake answers for the node's service. Only the operator's own answers for its votes as a juror.
    function _isHeld(Ticket memory ticket) private view returns (bool) {
        IDisputeManager disputes = IDisputeManager(disputeManager());
        if (address(disputes) == address(0)) return false;
        return disputes.hasOpenDisputeBefore(ticket.operator, ticket.maturesAt)
            || (ticket.holder == ticket.operator && disputes.hasVoteAtRiskBefore(ticket.holder, ticket.maturesAt));
    }
}
