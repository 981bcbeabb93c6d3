// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {ReentrancyGuard} from "@openzeppelin/contracts/utils/ReentrancyGuard.sol";
import {BoundedTransfer} from "../libraries/BoundedTransfer.sol";
import {Bounds} from "../libraries/Bounds.sol";
import {ShareMath} from "../libraries/ShareMath.sol";

/// @notice Bonds and jury fees, in the bond token. A payee that the token refuses never keeps a dispute open.
abstract contract DisputeFunds is ReentrancyGuard {
    using SafeCast for uint256;
    using SafeERC20 for IERC20;

    /// @dev Both totals fall as jurors claim, so the last one takes what rounding left. `fee` is zero until the close.
    struct Purse {
        uint128 fee;
        uint128 weight;
        mapping(address juror => uint256) weights;
    }

    IERC20 public immutable bondToken;
    /// @notice What `account` can withdraw, because a transfer to it failed.
    mapping(address account => uint256) public owed;

    mapping(uint256 disputeId => Purse) private _purses;

    event JuryFeeClaimed(uint256 indexed disputeId, address indexed juror, uint256 amount);
    event PaymentDeferred(address indexed account, uint256 amount);
    event Withdrawn(address indexed account, address to, uint256 amount);

    error BondNotReceived(uint256 expected, uint256 received);
    error NoJuryFee(uint256 disputeId, address juror);
    error NothingOwed();

    constructor(IERC20 token) {
        bondToken = token;
    }

    /// @notice Pays the sender its part of a closed dispute's jury fee, whichever way it voted.
    function claimJuryFee(uint256 disputeId) external nonReentrant returns (uint256 amount) {
        amount = juryFeeOf(disputeId, msg.sender);
        require(amount != 0, NoJuryFee(disputeId, msg.sender));

        Purse storage purse = _purses[disputeId];
        purse.fee -= amount.toUint128();
        purse.weight -= purse.weights[msg.sender].toUint128();
        delete purse.weights[msg.sender];
        emit JuryFeeClaimed(disputeId, msg.sender, amount);
        _pay(msg.sender, amount);
    }

    /// @notice Sends all that the sender is owed to `to`.
    function withdraw(address to) external nonReentrant {
        Bounds.checkAddress("to", to);
        uint256 amount = owed[msg.sender];
        require(amount != 0, NothingOwed());

        owed[msg.sender] = 0;
        emit Withdrawn(msg.sender, to, amount);
        bondToken.safeTransfer(to, amount);
    }

    /// @notice What `claimJuryFee` would pay `juror` now. Zero while the dispute is open.
    function juryFeeOf(uint256 disputeId, address juror) public view returns (uint256) {
        Purse storage purse = _purses[disputeId];
        return ShareMath.portionDown(purse.fee, purse.weights[juror], purse.weight);
    }

    function _collect(uint256 amount) internal {
        uint256 held = bondToken.balanceOf(address(this));
        bondToken.safeTransferFrom(msg.sender, address(this), amount);
        uint256 received = bondToken.balanceOf(address(this)) - held;
        require(received >= amount, BondNotReceived(amount, received));
    }

    function _addJuror(uint256 disputeId, address juror, uint256 weight) internal {
        Purse storage purse = _purses[disputeId];
        purse.weight += weight.toUint128();
        purse.weights[juror] += weight;
    }

    /// @return unearned The whole fee if nobody voted.
    function _releaseJuryFee(uint256 disputeId, uint128 fee) internal returns (uint256 unearned) {
        Purse storage purse = _purses[disputeId];
        if (purse.weight == 0) return fee;
        purse.fee = fee;
        return 0;
    }

    function _pay(address to, uint256 amount) internal {
        if (amount == 0 || BoundedTransfer.trySend(address(bondToken), to, amount)) return;
        owed[to] += amount;
        emit PaymentDeferred(to, amount);
    }
}
