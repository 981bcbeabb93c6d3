// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {PERMIT2} from "../../script/Deployment.sol";
import {RelayFee, SessionTerms, TopUp} from "../../src/interfaces/IPaymentManager.sol";

/// @notice What a wallet would sign, worked out apart from the contracts and with no call to them.
library Digests {
    string private constant TERMS = "SessionTerms(address client,uint256 serviceId,address operator,address asset,"
        "uint256 deposit,address sessionKey,uint256 maxPrice,bytes32 salt)";
    string private constant TOP_UP = "TopUp(uint256 sessionId,uint256 deposited,uint256 amount)";
    string private constant PERMISSIONS = "TokenPermissions(address token,uint256 amount)";
    string private constant TRANSFER =
        "PermitWitnessTransferFrom(TokenPermissions permitted,address spender,uint256 nonce,uint256 deadline,";

    function terms(address manager, SessionTerms memory t) internal view returns (bytes32) {
        return _digest("AIOUM", manager, _hash(TERMS, abi.encode(t)));
    }

    function open(address manager, SessionTerms memory t, uint256 deadline) internal view returns (bytes32) {
        string memory kind = string.concat("OpenSession(SessionTerms terms,uint256 deadline)", TERMS);
        return _digest("AIOUM", manager, _hash(kind, abi.encode(_hash(TERMS, abi.encode(t)), deadline)));
    }

    /// @param deposit The digest of the terms or of the top-up.
    /// @return The nonce of the signed transfer.
    function withFee(address manager, bytes32 deposit, RelayFee memory fee) internal view returns (bytes32) {
        if (fee.amount == 0) return deposit;
        string memory kind = "RelayFee(bytes32 deposit,address relay,uint256 amount)";
        return _digest("AIOUM", manager, _hash(kind, abi.encode(deposit, fee)));
    }

    function topUp(address manager, TopUp memory t) internal view returns (bytes32) {
        return _digest("AIOUM", manager, _hash(TOP_UP, abi.encode(t)));
    }

    function voucher(address manager, uint256 id, uint256 amount) internal view returns (bytes32) {
        string memory kind = "PaymentVoucher(uint256 sessionId,uint256 cumulativeAmount)";
        return _digest("AIOUM", manager, _hash(kind, abi.encode(id, amount)));
    }

    function close(address manager, uint256 id) internal view returns (bytes32) {
        return _digest("AIOUM", manager, _hash("CloseSession(uint256 sessionId)", abi.encode(id)));
    }

    function rating(address manager, uint256 id, uint8 score) internal view returns (bytes32) {
        return _digest("AIOUM", manager, _hash("RateSession(uint256 sessionId,uint8 score)", abi.encode(id, score)));
    }

    function settlementRating(address manager, uint256 id, uint8 score, uint256 amount)
        internal
        view
        returns (bytes32)
    {
        string memory kind = "RateSettlement(uint256 sessionId,uint8 score,uint256 amount)";
        return _digest("AIOUM", manager, _hash(kind, abi.encode(id, score, amount)));
    }

    /// @param fields The ABI encoding of owner, spender, value, nonce and deadline.
    function usdcPermit(address token, bytes memory fields) internal view returns (bytes32) {
        string memory kind = "Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)";
        return _digest("USD Coin", token, _hash(kind, fields));
    }

    /// @param fields The ABI encoding of from, to, value, validAfter, validBefore and nonce.
    function usdcAuthorization(address token, bytes memory fields) internal view returns (bytes32) {
        string memory kind = "ReceiveWithAuthorization(address from,address to,uint256 value,"
            "uint256 validAfter,uint256 validBefore,bytes32 nonce)";
        return _digest("USD Coin", token, _hash(kind, fields));
    }

    function permit2Open(address manager, SessionTerms memory t, RelayFee memory fee, uint256 deadline)
        internal
        view
        returns (bytes32)
    {
        bytes32 permitted = _hash(PERMISSIONS, abi.encode(t.asset, t.deposit + fee.amount));
        bytes32 nonce = withFee(manager, terms(manager, t), fee);
        bytes memory fields = abi.encode(permitted, manager, nonce, deadline, _hash(TERMS, abi.encode(t)));
        return _permit2Digest(_hash(string.concat(TRANSFER, "SessionTerms witness)", TERMS, PERMISSIONS), fields));
    }

    function permit2TopUp(address manager, address asset, TopUp memory t, RelayFee memory fee, uint256 deadline)
        internal
        view
        returns (bytes32)
    {
        bytes32 permitted = _hash(PERMISSIONS, abi.encode(asset, t.amount + fee.amount));
        bytes32 nonce = withFee(manager, topUp(manager, t), fee);
        bytes memory fields = abi.encode(permitted, manager, nonce, deadline, _hash(TOP_UP, abi.encode(t)));
        return _permit2Digest(_hash(string.concat(TRANSFER, "TopUp witness)", PERMISSIONS, TOP_UP), fields));
    }

    function _permit2Digest(bytes32 structHash) private view returns (bytes32) {
        string memory kind = "EIP712Domain(string name,uint256 chainId,address verifyingContract)";
        bytes32 domain = _hash(kind, abi.encode(keccak256("Permit2"), block.chainid, PERMIT2));
        return keccak256(abi.encodePacked(hex"1901", domain, structHash));
    }

    function _digest(bytes memory name, address verifier, bytes32 structHash) private view returns (bytes32) {
        string memory kind = "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)";
        bytes32 domain = _hash(kind, abi.encode(keccak256(name), keccak256("2"), block.chainid, verifier));
        return keccak256(abi.encodePacked(hex"1901", domain, structHash));
    }

    function _hash(string memory kind, bytes memory fields) private pure returns (bytes32) {
        return keccak256(bytes.concat(keccak256(bytes(kind)), fields));
    }
}
