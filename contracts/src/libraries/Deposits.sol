// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC3009} from "@openzeppelin/contracts/interfaces/draft-IERC3009.sol";
import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {IERC20Permit} from "@openzeppelin/contracts/token/ERC20/extensions/IERC20Permit.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {IERC3009Bytes} from "../interfaces/IERC3009Bytes.sol";
import {IPaymentErrors} from "../interfaces/IPaymentErrors.sol";
import {ETH} from "../interfaces/IPaymentManager.sol";
import {IPermit2} from "../interfaces/IPermit2.sol";

/// @notice Money that a client has agreed to put in escrow.
/// @param structHash The EIP-712 struct hash of that agreement, and Permit2's witness.
/// @param digest Its digest, or that of the relay's fee for it. This is the nonce of a signed transfer, so a signature
/// funds this agreement and no other.
struct Deposit {
    address client;
    address asset;
    uint256 amount;
    bytes32 structHash;
    bytes32 digest;
}

struct Permit {
    uint256 deadline;
    uint8 v;
    bytes32 r;
    bytes32 s;
}

/// @notice The four ways into escrow. Each raises the balance by exactly the deposit, or reverts.
library Deposits {
    using SafeERC20 for IERC20;

    /// @notice Takes the call's value, or tokens on the client's allowance.
    // Only payable functions call it.
    // slither-disable-next-line msg-value-in-nonpayable
    function takeFromSender(Deposit memory deposit) internal {
        require(msg.sender == deposit.client, IPaymentErrors.NotClient(msg.sender, deposit.client));
        uint256 value = deposit.asset == ETH ? deposit.amount : 0;
        require(msg.value == value, IPaymentErrors.WrongValue(msg.value, value));
        if (deposit.asset == ETH) return;

        uint256 expected = _balanceAfter(deposit);
        IERC20(deposit.asset).safeTransferFrom(msg.sender, address(this), deposit.amount);
        _requireBalance(deposit, expected);
    }

    /// @notice EIP-2612. A permit names no terms, so the caller must know that the client agrees to them.
    // slither-disable-next-line arbitrary-send-erc20-permit
    function takeWithPermit(Deposit memory deposit, Permit memory permit) internal {
        uint256 expected = _balanceAfter(deposit);
        require(block.timestamp <= permit.deadline, IPaymentErrors.PermitExpired(permit.deadline));

        // Anyone who sees a permit can submit it first, which leaves the allowance in place.
        try IERC20Permit(deposit.asset)
            .permit(deposit.client, address(this), deposit.amount, permit.deadline, permit.v, permit.r, permit.s) {}
            catch {}
        IERC20(deposit.asset).safeTransferFrom(deposit.client, address(this), deposit.amount);
        _requireBalance(deposit, expected);
    }

    /// @notice EIP-3009. Only the payee can submit `receiveWithAuthorization`, so nobody can spend it outside an open.
    function takeWithAuthorization(
        Deposit memory deposit,
        uint256 validAfter,
        uint256 validBefore,
        bytes calldata signature
    ) internal {
        uint256 expected = _balanceAfter(deposit);
        if (signature.length == 65) {
            _receiveWithKeySignature(deposit, validAfter, validBefore, signature);
        } else {
            IERC3009Bytes(deposit.asset)
                .receiveWithAuthorization(
                    deposit.client, address(this), deposit.amount, validAfter, validBefore, deposit.digest, signature
                );
        }
        _requireBalance(deposit, expected);
    }

    function takeWithPermit2(
        Deposit memory deposit,
        IPermit2 permit2,
        uint256 deadline,
        string memory witnessType,
        bytes calldata signature
    ) internal {
        uint256 expected = _balanceAfter(deposit);
        permit2.permitWitnessTransferFrom(
            IPermit2.PermitTransferFrom({
                permitted: IPermit2.TokenPermissions({token: deposit.asset, amount: deposit.amount}),
                nonce: uint256(deposit.digest),
                deadline: deadline
            }),
            IPermit2.SignatureTransferDetails({to: address(this), requestedAmount: deposit.amount}),
            deposit.client,
            deposit.structHash,
            witnessType,
            signature
        );
        _requireBalance(deposit, expected);
    }

    function _receiveWithKeySignature(
        Deposit memory deposit,
        uint256 validAfter,
        uint256 validBefore,
        bytes memory signature
    ) private {
        (uint8 v, bytes32 r, bytes32 s) = ECDSA.parse(signature);
        IERC3009(deposit.asset)
            .receiveWithAuthorization(
                deposit.client, address(this), deposit.amount, validAfter, validBefore, deposit.digest, v, r, s
            );
    }

    function _balanceAfter(Deposit memory deposit) private view returns (uint256) {
        require(deposit.asset != ETH, IPaymentErrors.TokenRequired());
        return IERC20(deposit.asset).balanceOf(address(this)) + deposit.amount;
    }

    function _requireBalance(Deposit memory deposit, uint256 expected) private view {
        uint256 balance = IERC20(deposit.asset).balanceOf(address(this));
        // Both balances are read in this call, so an earlier gift changes nothing.
        // slither-disable-next-line incorrect-equality
        require(balance == expected, IPaymentErrors.DepositNotReceived(expected, balance));
    }
}
