// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {vm} from "../../script/Vm.sol";
import {PaymentManager} from "../../src/PaymentManager.sol";
import {RelayFee, SessionTerms} from "../../src/interfaces/IPaymentManager.sol";
import {FeeSplit, Split} from "../../src/libraries/FeeSplit.sol";
import {Messages} from "../../src/libraries/Messages.sol";
import {Signatures} from "../../src/libraries/Signatures.sol";
import {Digests} from "../base/Digests.sol";
import {Fixture} from "../base/Fixture.sol";

/// @notice Replays the vectors that Rust, Python and C replay.
contract VectorsTest is Fixture {
    using SafeCast for uint256;

    /// @param path Where in `json` the vector is.
    struct Vector {
        string json;
        string path;
    }

    function test_vouchers() external {
        _forEach("vouchers", _checkAccepted);
    }

    function test_rejectedSignatures() external {
        _forEach("rejectedSignatures", _checkRejected);
    }

    function test_sessions() external {
        _forEach("sessions", _checkSession);
    }

    function test_splits() external {
        _forEach("splits", _checkSplit);
    }

    function _checkAccepted(Vector memory v) private {
        vm.assertTrue(_isSigned(v), v.path);
    }

    function _checkRejected(Vector memory v) private {
        vm.assertTrue(!_isSigned(v), v.path);
    }

    function _checkSession(Vector memory v) private {
        SessionTerms memory terms = SessionTerms({
            client: _address(v, "terms.client"),
            serviceId: _uint(v, "terms.serviceId"),
            operator: _address(v, "terms.operator"),
            asset: _address(v, "terms.asset"),
            deposit: _uint(v, "terms.deposit"),
            sessionKey: _address(v, "terms.sessionKey"),
            maxPrice: _uint(v, "terms.maxPrice"),
            salt: _hash(v, "terms.salt")
        });
        PaymentManager manager = _manager(v);
        uint256 id = manager.sessionIdOf(terms);
        vm.assertEq(id, _uint(v, "sessionId"), v.path);

        // The funding tests show that USDC, Permit2 and the escrow accept what `Digests` gives.
        uint256 expires = _uint(v, "expires");
        _checkTransfers(v, terms, RelayFee({relay: address(0), amount: 0}), "");
        RelayFee memory fee = RelayFee({relay: _address(v, "withFee.relay"), amount: _uint(v, "withFee.amount")});
        _checkTransfers(v, terms, fee, "withFee.");
        vm.assertEq(Digests.open(address(manager), terms, expires), _hash(v, "openDigest"));
        bytes memory fields = abi.encode(terms.client, manager, terms.deposit, 0, expires);
        vm.assertEq(Digests.usdcPermit(terms.asset, fields), _hash(v, "permitDigest"));
    }

    function _checkTransfers(Vector memory v, SessionTerms memory terms, RelayFee memory fee, string memory prefix)
        private
        view
    {
        address manager = _address(v, "paymentManager");
        uint256 expires = _uint(v, "expires");
        bytes32 nonce = Digests.withFee(manager, Digests.terms(manager, terms), fee);
        bytes memory fields = abi.encode(terms.client, manager, terms.deposit + fee.amount, 0, expires, nonce);
        vm.assertEq(Digests.usdcAuthorization(terms.asset, fields), _hash(v, string.concat(prefix, "eip3009Digest")));
        vm.assertEq(Digests.permit2Open(manager, terms, fee, expires), _hash(v, string.concat(prefix, "permit2Digest")));
    }

    function _checkSplit(Vector memory v) private pure {
        Split memory split = FeeSplit.between(
            0,
            _uint(v, "gross").toUint128(),
            _uint(v, "protocolFeeBps").toUint16(),
            _uint(v, "delegatorShareBps").toUint16()
        );
        vm.assertEq(split.operatorNet, _uint(v, "operator"), v.path);
        vm.assertEq(split.protocolFee, _uint(v, "treasury"), v.path);
        vm.assertEq(split.delegatorShare, _uint(v, "stakers"), v.path);
    }

    function _isSigned(Vector memory v) private returns (bool) {
        bytes32 structHash = Messages.hashVoucher(_uint(v, "sessionId"), _uint(v, "cumulativeAmount"));
        bytes32 digest = MessageHashUtils.toTypedDataHash(_manager(v).domainSeparator(), structHash);
        vm.assertEq(digest, _hash(v, "digest"));
        bytes memory signature = vm.parseJsonBytes(v.json, string.concat(v.path, ".signature"));
        return Signatures.isByKey(_address(v, "signer"), digest, signature);
    }

    /// @dev Puts the escrow's code at the vector's address, on the vector's chain.
    function _manager(Vector memory v) private returns (PaymentManager manager) {
        manager = PaymentManager(_address(v, "paymentManager"));
        vm.etch(address(manager), address(payment).code);
        vm.chainId(_uint(v, "chainId"));
    }

    function _forEach(string memory list, function(Vector memory) internal check) private {
        string memory json = vm.readFile("../vectors/vectors.json");
        for (uint256 i = 0;; i++) {
            string memory path = string.concat(".", list, "[", vm.toString(i), "]");
            if (i != 0 && !vm.keyExistsJson(json, path)) return;
            check(Vector({json: json, path: path}));
        }
    }

    function _uint(Vector memory v, string memory key) private pure returns (uint256) {
        return vm.parseJsonUint(v.json, string.concat(v.path, ".", key));
    }

    function _address(Vector memory v, string memory key) private pure returns (address) {
        return vm.parseJsonAddress(v.json, string.concat(v.path, ".", key));
    }

    function _hash(Vector memory v, string memory key) private pure returns (bytes32) {
        return vm.parseJsonBytes32(v.json, string.concat(v.path, ".", key));
    }
}
