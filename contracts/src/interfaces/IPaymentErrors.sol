// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Status} from "./IPaymentManager.sol";

/// @dev Inherited, so that the ABI also lists the errors that a batch only reports.
interface IPaymentErrors {
    // Opening and topping up.
    error SessionExists(uint256 sessionId);
    error AssetNotAllowed(address asset);
    error ServiceNotActive(uint256 serviceId);
    error AssetNotAccepted(uint256 serviceId, address asset);
    error OperatorMismatch(address named, address listed);
    error DepositBelowPrice(uint256 deposit, uint256 price);
    error DepositTooLarge(uint256 deposit, uint256 limit);
    error PriceAboveMax(uint256 price, uint256 maxPrice);
    error NodeNotActive(address operator);
    error NodeAtCapacity(address operator, uint256 capacity);
    /// @notice A contract has no key, so no voucher of a plain session could ever be signed.
    error SessionKeyRequired(address client);
    error StaleTopUp(uint256 named, uint256 deposited);
    error ZeroAmount();

    // Funding.
    error WrongValue(uint256 sent, uint256 required);
    /// @notice Ether cannot be pulled with a signature.
    error TokenRequired();
    error DepositNotReceived(uint256 expectedBalance, uint256 balance);
    error InvalidTermsSignature();
    error PermitExpired(uint256 deadline);

    // Redeeming and closing.
    error WrongStatus(uint256 sessionId, Status status);
    error NotClient(address caller, address client);
    error NotOperator(address caller, address operator);
    error NotDisputeManager(address caller);
    error NotReputationRegistry(address caller);
    error InvalidSignature();
    error AmountBelowSpent(uint256 amount, uint256 spent);
    error NothingToClaim(uint256 spent);
    error AmountAboveVoucher(uint256 amount, uint256 cumulativeAmount);
    error AmountAboveDeposit(uint256 amount, uint256 deposited);
    error CloseAlreadyRequested(uint256 sessionId);
    error DeadlinePassed(uint256 deadline);
    error DeadlineNotPassed(uint256 deadline);

    // Paying out.
    /// @notice A transfer failed with less gas than every payee is due, so the fault may be the caller's.
    error InsufficientGas(uint256 available, uint256 required);
    error NothingOwed();
    error InvalidAddress(address account);
}
