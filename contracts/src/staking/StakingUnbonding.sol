// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {EnumerableSet} from "@openzeppelin/contracts/utils/structs/EnumerableSet.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {IDisputeManager} from "../interfaces/IDisputeManager.sol";
import {IStakingManager} from "../interfaces/IStakingManager.sol";
import {ShareMath} from "../libraries/ShareMath.sol";
import {StakingConfig} from "./StakingConfig.sol";

/// @notice Stake on its way out. It earns nothing and backs no session, but can be slashed until it is withdrawn.
/// @param amount What `withdraw` would pay, after every slash so far.
/// @param heldByDispute Whether a dispute raised before `maturesAt` is still open.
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

    /// @dev Rounding makes `own` and `delegated` at least the sum of their tickets.
    struct Queue {
        uint96 own;
        uint96 delegated;
        Survival[] slashes;
    }

    /// @inheritdoc IStakingManager
    mapping(address operator => uint256) public withdrawnFrom;

    mapping(address operator => Queue) internal _queues;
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
        if (msg.sender == exit.operator) _queues[exit.operator].own -= amount.toUint96();
        else _queues[exit.operator].delegated -= amount.toUint96();
        withdrawnFrom[exit.operator] += amount;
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

        Survival[] storage slashes = _queues[ticket.operator].slashes;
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
            heldByDispute: disputeManager != address(0)
                && IDisputeManager(disputeManager).hasOpenDisputeBefore(ticket.operator, ticket.maturesAt)
        });
    }

    function _startUnbonding(address operator, uint96 amount) internal returns (uint256 id) {
        Queue storage queue = _queues[operator];
        if (msg.sender == operator) queue.own += amount;
        else queue.delegated += amount;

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

    /// @dev Cuts the fraction `cut / outOf` from everything that is unbonding from the operator's node.
    function _slashUnbonding(address operator, uint256 cut, uint256 outOf)
        internal
        returns (uint256 fromOwn, uint256 fromDelegated)
    {
        Queue storage queue = _queues[operator];
        fromOwn = ShareMath.portionDown(cut, queue.own, outOf);
        fromDelegated = ShareMath.portionDown(cut, queue.delegated, outOf);
        queue.own -= fromOwn.toUint96();
        queue.delegated -= fromDelegated.toUint96();
        queue.slashes.push(Survival({kept: (outOf - cut).toUint96(), outOf: outOf.toUint96()}));
    }
}
