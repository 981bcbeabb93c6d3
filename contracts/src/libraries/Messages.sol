// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {SessionTerms, TopUp} from "../interfaces/IPaymentManager.sol";

/// @notice The EIP-712 struct hashes of everything that a client or its session key signs.
library Messages {
    string private constant TERMS_TYPE = "SessionTerms(address client,uint256 serviceId,address operator,address asset,"
        "uint256 deposit,address sessionKey,uint256 maxPrice,bytes32 salt)";
    string private constant TOP_UP_TYPE = "TopUp(uint256 sessionId,uint256 deposited,uint256 amount)";
    string private constant PERMISSIONS_TYPE = "TokenPermissions(address token,uint256 amount)";

    bytes32 private constant TERMS_TYPEHASH = keccak256(bytes(TERMS_TYPE));
    bytes32 private constant TOP_UP_TYPEHASH = keccak256(bytes(TOP_UP_TYPE));
    bytes32 private constant VOUCHER_TYPEHASH = keccak256("PaymentVoucher(uint256 sessionId,uint256 cumulativeAmount)");
    bytes32 private constant CLOSE_TYPEHASH = keccak256("CloseSession(uint256 sessionId)");
    bytes32 private constant RATE_TYPEHASH = keccak256("RateSession(uint256 sessionId,uint8 score)");

    function hashTerms(SessionTerms memory terms) internal pure returns (bytes32) {
        return keccak256(abi.encode(TERMS_TYPEHASH, terms));
    }

    function hashTopUp(TopUp calldata request) internal pure returns (bytes32) {
        return keccak256(abi.encode(TOP_UP_TYPEHASH, request));
    }

    function hashVoucher(uint256 sessionId, uint256 cumulativeAmount) internal pure returns (bytes32) {
        return keccak256(abi.encode(VOUCHER_TYPEHASH, sessionId, cumulativeAmount));
    }

    function hashClose(uint256 sessionId) internal pure returns (bytes32) {
        return keccak256(abi.encode(CLOSE_TYPEHASH, sessionId));
    }

    function hashRating(uint256 sessionId, uint8 score) internal pure returns (bytes32) {
        return keccak256(abi.encode(RATE_TYPEHASH, sessionId, score));
    }

    /// @dev The end of Permit2's type string. EIP-712 lists referenced types by name, hence the two orders.
    function termsWitnessType() internal pure returns (string memory) {
        return string.concat("SessionTerms witness)", TERMS_TYPE, PERMISSIONS_TYPE);
    }

    function topUpWitnessType() internal pure returns (string memory) {
        return string.concat("TopUp witness)", PERMISSIONS_TYPE, TOP_UP_TYPE);
    }
}
