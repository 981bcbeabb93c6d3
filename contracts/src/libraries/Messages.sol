// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Rating, RelayFee, SessionTerms, TopUp} from "../interfaces/IPaymentManager.sol";

/// @notice The EIP-712 struct hashes of everything that a client or its session key signs.
library Messages {
    /// @dev The ends of Permit2's type string. EIP-712 lists referenced types by name, hence the two orders.
    string internal constant TERMS_WITNESS_TYPE = "SessionTerms witness)"
        "SessionTerms(address client,uint256 serviceId,address operator,address asset,"
        "uint256 deposit,address sessionKey,uint256 maxPrice,bytes32 salt)"
        "TokenPermissions(address token,uint256 amount)";
    string internal constant TOP_UP_WITNESS_TYPE = "TopUp witness)TokenPermissions(address token,uint256 amount)"
        "TopUp(uint256 sessionId,uint256 deposited,uint256 amount)";

    bytes32 private constant TERMS_TYPEHASH = keccak256(
        "SessionTerms(address client,uint256 serviceId,address operator,address asset,"
        "uint256 deposit,address sessionKey,uint256 maxPrice,bytes32 salt)"
    );
    bytes32 private constant TOP_UP_TYPEHASH = keccak256("TopUp(uint256 sessionId,uint256 deposited,uint256 amount)");
    bytes32 private constant VOUCHER_TYPEHASH = keccak256("PaymentVoucher(uint256 sessionId,uint256 cumulativeAmount)");
    bytes32 private constant CLOSE_TYPEHASH = keccak256("CloseSession(uint256 sessionId)");
    bytes32 private constant RATE_TYPEHASH = keccak256("RateSession(uint256 sessionId,uint8 score)");
    bytes32 private constant RATE_SETTLEMENT_TYPEHASH =
        keccak256("RateSettlement(uint256 sessionId,uint8 score,uint256 amount)");
    bytes32 private constant RELAY_FEE_TYPEHASH = keccak256("RelayFee(bytes32 deposit,address relay,uint256 amount)");
    bytes32 private constant OPEN_TYPEHASH = keccak256(
        "OpenSession(SessionTerms terms,uint256 deadline)"
        "SessionTerms(address client,uint256 serviceId,address operator,address asset,"
        "uint256 deposit,address sessionKey,uint256 maxPrice,bytes32 salt)"
    );

    function hashOpen(bytes32 termsHash, uint256 deadline) internal pure returns (bytes32) {
        return keccak256(abi.encode(OPEN_TYPEHASH, termsHash, deadline));
    }

    /// @param deposit The digest of the terms or of the top-up.
    function hashRelayFee(bytes32 deposit, RelayFee calldata fee) internal pure returns (bytes32) {
        return keccak256(abi.encode(RELAY_FEE_TYPEHASH, deposit, fee.relay, fee.amount));
    }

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

    function hashSettlementRating(Rating calldata rating) internal pure returns (bytes32) {
        return keccak256(abi.encode(RATE_SETTLEMENT_TYPEHASH, rating.sessionId, rating.score, rating.amount));
    }
}
