// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {vm} from "../../script/Vm.sol";
import {ETH, Rating, Redemption, RelayFee, SessionTerms, TopUp} from "../../src/interfaces/IPaymentManager.sol";
import {Digests} from "../base/Digests.sol";
import {Fixture} from "../base/Fixture.sol";

/// @notice The signed ways to open a session, and a view of where money went.
abstract contract PaymentTest is Fixture {
    struct Balances {
        uint256 client;
        uint256 operator;
        uint256 treasury;
        uint256 stakers;
        uint256 escrow;
    }

    uint256 internal constant EXPIRY = 1_800_003_600;

    address internal relayer = newAccount("relayer");
    address internal sessionKey = newAccount("session key");
    /// @dev What the signed deposits below pay, unless a test sets one: nothing.
    RelayFee internal fee;

    function assets() internal view returns (address[3] memory) {
        return [address(usdc), usdt, ETH];
    }

    function boundTerms(address payer, address asset, uint256 deposit) internal returns (SessionTerms memory terms) {
        terms = newTerms(asset, deposit);
        (terms.client, terms.sessionKey) = (payer, sessionKey);
    }

    function idOf(SessionTerms memory terms) internal view returns (uint256) {
        return uint256(Digests.terms(address(payment), terms));
    }

    function signTerms(address signer, SessionTerms memory terms) internal view returns (bytes memory) {
        return sign(signer, Digests.open(address(payment), terms, EXPIRY));
    }

    function signPermit(address signer, SessionTerms memory terms, uint256 nonce) internal view returns (bytes memory) {
        bytes memory fields = abi.encode(terms.client, payment, terms.deposit, nonce, EXPIRY);
        return sign(signer, Digests.usdcPermit(terms.asset, fields));
    }

    function signAuthorization(address signer, SessionTerms memory terms) internal view returns (bytes memory) {
        bytes32 nonce = Digests.withFee(address(payment), bytes32(idOf(terms)), fee);
        bytes memory fields = abi.encode(terms.client, payment, terms.deposit + fee.amount, 0, EXPIRY, nonce);
        return sign(signer, Digests.usdcAuthorization(terms.asset, fields));
    }

    function signPermit2(address signer, SessionTerms memory terms) internal view returns (bytes memory) {
        return sign(signer, Digests.permit2Open(address(payment), terms, fee, EXPIRY));
    }

    function signTopUpAuthorization(TopUp memory request) internal view returns (bytes memory) {
        bytes32 nonce = Digests.withFee(address(payment), Digests.topUp(address(payment), request), fee);
        bytes memory fields = abi.encode(client, payment, request.amount + fee.amount, 0, EXPIRY, nonce);
        return sign(client, Digests.usdcAuthorization(address(usdc), fields));
    }

    function signTopUpPermit2(address asset, TopUp memory request) internal view returns (bytes memory) {
        return sign(client, Digests.permit2TopUp(address(payment), asset, request, fee, EXPIRY));
    }

    function sendPermit(address sender, SessionTerms memory terms, bytes memory permit, bytes memory termsSignature)
        internal
        returns (uint256)
    {
        (uint8 v, bytes32 r, bytes32 s) = ECDSA.parse(permit);
        vm.prank(sender);
        return payment.openSessionWithPermit(terms, EXPIRY, v, r, s, termsSignature);
    }

    function relayAuthorization(SessionTerms memory terms, bytes memory signature) internal returns (uint256) {
        vm.prank(relayer);
        return payment.openSessionWithAuthorization(terms, fee, 0, EXPIRY, signature);
    }

    function relayPermit2(SessionTerms memory terms, bytes memory signature) internal returns (uint256) {
        vm.prank(relayer);
        return payment.openSessionWithPermit2(terms, fee, EXPIRY, signature);
    }

    function entry(address signer, uint256 id, uint256 amount, bool close) internal view returns (Redemption memory) {
        return Redemption({
            sessionId: id,
            amount: amount,
            cumulativeAmount: amount,
            signature: voucher(signer, id, amount),
            close: close
        });
    }

    function signRating(address signer, uint256 id, uint8 score, uint256 amount) internal view returns (Rating memory) {
        bytes32 digest = Digests.settlementRating(address(payment), id, score, amount);
        (uint8 v, bytes32 r, bytes32 s) = ECDSA.parse(sign(signer, digest));
        return Rating({sessionId: id, score: score, amount: amount, v: v, r: r, s: s});
    }

    /// @notice `operator` sends one redemption with one rating.
    function redeemAndRate(Redemption memory redemption, Rating memory rating) internal {
        Redemption[] memory redemptions = new Redemption[](1);
        redemptions[0] = redemption;
        Rating[] memory ratings = new Rating[](1);
        ratings[0] = rating;
        vm.prank(d.endpoints.nodeSignerOf(operator));
        payment.redeemAndRate(redemptions, ratings);
    }

    function balances(address asset) internal view returns (Balances memory) {
        return Balances({
            client: balanceOf(asset, client),
            operator: balanceOf(asset, operator),
            treasury: balanceOf(asset, treasury),
            stakers: balanceOf(asset, address(staking)),
            escrow: balanceOf(asset, address(payment))
        });
    }

    /// @notice Checks what each payee gained since `start`, and that the escrow lost exactly their sum.
    function assertPaid(address asset, Balances memory start, uint256 refund, uint256 net, uint256 cut, uint256 share)
        internal
        view
    {
        Balances memory end = balances(asset);
        vm.assertEq(end.client - start.client, refund, "refund");
        vm.assertEq(end.operator - start.operator, net, "operator");
        vm.assertEq(end.treasury - start.treasury, cut, "treasury");
        vm.assertEq(end.stakers - start.stakers, share, "stakers");
        vm.assertEq(start.escrow - end.escrow, refund + net + cut + share, "escrow");
    }
}
