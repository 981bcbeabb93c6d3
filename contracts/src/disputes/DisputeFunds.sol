// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {ReentrancyGuard} from "@openzeppelin/contracts/utils/ReentrancyGuard.sol";
import {BoundedTransfer} from "../libraries/BoundedTransfer.sol";
import {Bounds} from "../libraries/Bounds.sol";

/// @notice Bonds and jury fees, in the bond token. A payee that the token refuses never keeps a dispute open.
abstract contract DisputeFunds is ReentrancyGuard {
    using SafeERC20 for IERC20;

    IERC20 public immutable bondToken;
    /// @notice What `account` can withdraw, because a transfer to it failed.
    mapping(address account => uint256) public owed;

    event PaymentDeferred(address indexed account, uint256 amount);
    event Withdrawn(address indexed account, address to, uint256 amount);

    error BondNotReceived(uint256 expected, uint256 received);
    error NothingOwed();

    constructor(IERC20 token) {
        bondToken = token;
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

    function _collect(address client, uint256 amount) internal {
        uint256 held = bondToken.balanceOf(address(this));
        // slither-disable-next-line arbitrary-send-erc20 (the client raised the dispute, or appealed it)
        bondToken.safeTransferFrom(client, address(this), amount);
        uint256 received = bondToken.balanceOf(address(this)) - held;
        require(received >= amount, BondNotReceived(amount, received));
    }

    function _pay(address to, uint256 amount) internal {
        if (amount == 0 || BoundedTransfer.trySend(address(bondToken), to, amount)) return;
        owed[to] += amount;
        emit PaymentDeferred(to, amount);
    }
}
