// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {SignatureChecker} from "@openzeppelin/contracts/utils/cryptography/SignatureChecker.sol";

library Signatures {
    /// @notice Whether `key` signed `digest`: 65 bytes, low s, v of 27 or 28. The answer can never change.
    function isByKey(address key, bytes32 digest, bytes memory signature) internal pure returns (bool) {
        // The third value only details a failure.
        // slither-disable-next-line unused-return
        (address recovered, ECDSA.RecoverError failure,) = ECDSA.tryRecover(digest, signature);
        return failure == ECDSA.RecoverError.NoError && recovered == key;
    }

    /// @notice Whether `account` signed with its own key, or vouches by ERC-1271. An EIP-7702 account can do either.
    function isByAccount(address account, bytes32 digest, bytes memory signature) internal view returns (bool) {
        return isByKey(account, digest, signature)
            || (account.code.length != 0 && SignatureChecker.isValidERC1271SignatureNow(account, digest, signature));
    }
}
