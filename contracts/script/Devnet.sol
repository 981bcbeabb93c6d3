// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {PERMIT2} from "./Deployment.sol";
import {vm} from "./Vm.sol";

/// @notice Facts about the local chain.
library Devnet {
    uint256 internal constant CHAIN_ID = 31337;
    uint32 internal constant ACCOUNTS = 22;
    uint32 internal constant DEPLOYER = 0;
    uint32 internal constant TREASURY = 9;
    uint32 internal constant GUARDIAN = 10;
    /// @dev The accounts below this index get ZAI.
    uint32 internal constant STAKERS = 9;

    string private constant MNEMONIC = "test test test test test test test test test test test junk";
    string private constant PERMIT2_SOURCE =
        "node_modules/@uniswap/v4-periphery/lib/permit2/test/utils/DeployPermit2.sol";
    string private constant PERMIT2_STALE_SEPARATOR =
        "d5a17abc3865df5c1400c0299bd4ce2eefc8114aec5f9d3dded1745783e57b98";

    function key(uint32 index) internal pure returns (uint256) {
        return vm.deriveKey(MNEMONIC, index);
    }

    function accounts() internal pure returns (address[] memory list) {
        list = new address[](ACCOUNTS);
        for (uint32 i = 0; i < ACCOUNTS; i++) {
            list[i] = vm.addr(key(i));
        }
    }

    /// @notice Uniswap's own build of Permit2. It caches the domain separator of another address, which this mends.
    function permit2Code() internal view returns (bytes memory) {
        string memory code = vm.split(vm.split(vm.readFile(PERMIT2_SOURCE), 'hex"')[1], '"')[0];
        bytes32 typeHash = keccak256("EIP712Domain(string name,uint256 chainId,address verifyingContract)");
        bytes32 separator = keccak256(abi.encode(typeHash, keccak256("Permit2"), CHAIN_ID, PERMIT2));
        string memory digits = vm.replace(vm.toString(abi.encode(separator)), "0x", "");
        return vm.parseBytes(vm.replace(code, PERMIT2_STALE_SEPARATOR, digits));
    }
}
