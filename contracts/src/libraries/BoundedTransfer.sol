// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {IPaymentErrors} from "../interfaces/IPaymentErrors.sol";
import {ETH} from "../interfaces/IPaymentManager.sol";

/// @notice Transfers that a payee or token can refuse, but cannot make revert or cost without limit.
library BoundedTransfer {
    /// @dev Several times what a smart account spends on receiving ether.
    uint256 internal constant ETH_GAS = 50_000;
    /// @dev Several times what USDC spends on paying an empty account.
    uint256 internal constant TOKEN_GAS = 200_000;
    /// @dev Covers what CALL charges before it forwards gas: a cold account, a value and a new account.
    uint256 private constant CALL_OVERHEAD = 40_000;

    /// @return sent False if the transfer failed although it had its full gas.
    /// @dev A failure with less gas reverts. Otherwise a caller, or a search for the lowest gas limit that succeeds,
    /// could make an honest payee look like one that refuses.
    function trySend(address asset, address to, uint256 amount) internal returns (bool sent) {
        uint256 available = gasleft();
        sent = asset == ETH ? _sendEther(to, amount) : _sendToken(asset, to, amount);
        if (!sent) {
            // A call keeps back one 64th of the gas (EIP-150).
            uint256 required = (asset == ETH ? ETH_GAS : TOKEN_GAS) * 64 / 63 + CALL_OVERHEAD;
            require(available >= required, IPaymentErrors.InsufficientGas(available, required));
        }
    }

    /// @dev In assembly, here and below, since Solidity would copy a reply of any size into memory.
    function _sendEther(address to, uint256 amount) private returns (bool sent) {
        assembly ("memory-safe") {
            sent := call(ETH_GAS, to, amount, 0, 0, 0, 0)
        }
    }

    function _sendToken(address token, address to, uint256 amount) private returns (bool sent) {
        bytes memory data = abi.encodeCall(IERC20.transfer, (to, amount));
        assembly ("memory-safe") {
            mstore(0, 0)
            sent := call(TOKEN_GAS, token, 0, add(data, 32), mload(data), 0, 32)
            // USDT returns nothing.
            sent := and(sent, or(iszero(returndatasize()), eq(mload(0), 1)))
        }
    }
}
