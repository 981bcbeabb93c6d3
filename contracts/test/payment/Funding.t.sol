// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {IERC3009} from "@openzeppelin/contracts/interfaces/draft-IERC3009.sol";
import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {ETH, SessionTerms, Status} from "../../src/interfaces/IPaymentManager.sol";
import {Digests} from "../base/Digests.sol";
import {PaymentTest} from "./PaymentTest.sol";

/// @notice The four funding paths in the three assets, against USDC's and Permit2's own code.
contract FundingTest is PaymentTest {
    bytes private constant BAD_AUTHORIZATION = "FiatTokenV2: invalid signature";
    bytes4 private constant BAD_PERMIT2 = bytes4(keccak256("InvalidSigner()"));

    function testFuzz_direct(uint256 asset, uint256 deposit) external {
        SessionTerms memory terms = _fuzzedTerms(assets()[asset % 3], deposit);
        _assertFunded(open(terms), terms);
    }

    function testFuzz_permitFromTheClient(uint256 deposit) external {
        SessionTerms memory terms = _fuzzedTerms(address(usdc), deposit);
        _dropAllowance();
        _assertFunded(sendPermit(client, terms, signPermit(client, terms, 0), ""), terms);
    }

    function testFuzz_permitRelayed(uint256 deposit) external {
        SessionTerms memory terms = _fuzzedTerms(address(usdc), deposit);
        _dropAllowance();
        _assertFunded(sendPermit(relayer, terms, signPermit(client, terms, 0), signTerms(client, terms)), terms);
    }

    function testFuzz_authorization(uint256 deposit) external {
        SessionTerms memory terms = _fuzzedTerms(address(usdc), deposit);
        _dropAllowance();
        _assertFunded(relayAuthorization(terms, signAuthorization(client, terms)), terms);
    }

    function testFuzz_permit2(bool inUsdt, uint256 deposit) external {
        SessionTerms memory terms = _fuzzedTerms(inUsdt ? usdt : address(usdc), deposit);
        _dropAllowance();
        _assertFunded(relayPermit2(terms, signPermit2(client, terms)), terms);
    }

    function test_etherHasNoSignedPath() external {
        SessionTerms memory terms = newTerms(ETH, 1 ether);
        vm.expectRevert(Errors.TokenRequired.selector);
        sendPermit(client, terms, signPermit(client, terms, 0), "");
        vm.expectRevert(Errors.TokenRequired.selector);
        relayAuthorization(terms, signAuthorization(client, terms));
        vm.expectRevert(Errors.TokenRequired.selector);
        relayPermit2(terms, signPermit2(client, terms));
    }

    function test_usdtHasNoPermitOrAuthorization() external {
        SessionTerms memory terms = newTerms(usdt, 10e6);
        vm.expectRevert();
        relayAuthorization(terms, signAuthorization(client, terms));
        vm.startPrank(client);
        SafeERC20.forceApprove(IERC20(usdt), address(payment), 0);
        vm.stopPrank();
        vm.expectRevert();
        sendPermit(relayer, terms, signPermit(client, terms, 0), signTerms(client, terms));
    }

    function test_aFrontRunPermitStillOpens() external {
        _dropAllowance();
        for (uint256 nonce = 0; nonce < 2; nonce++) {
            SessionTerms memory terms = newTerms(address(usdc), 10e6);
            bytes memory permit = signPermit(client, terms, nonce);
            (uint8 v, bytes32 r, bytes32 s) = ECDSA.parse(permit);
            usdc.permit(client, address(payment), 10e6, EXPIRY, v, r, s);
            assertStatus(
                sendPermit(nonce == 0 ? relayer : client, terms, permit, signTerms(client, terms)), Status.Open
            );
        }
    }

    function test_aRelayedPermitNeedsTheClientsSignatureOnTheTerms() external {
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        vm.expectRevert(Errors.InvalidTermsSignature.selector);
        sendPermit(relayer, terms, signPermit(client, terms, 0), "");
        vm.expectRevert(Errors.InvalidTermsSignature.selector);
        sendPermit(relayer, terms, signPermit(client, terms, 0), signTerms(relayer, terms));
    }

    function test_oldTermsOpenNothingWithANewPermit() external {
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        bytes memory signedLastYear = signTerms(client, terms);
        skip(365 days);
        uint256 deadline = vm.getBlockTimestamp() + 1 hours;
        bytes memory fields = abi.encode(client, payment, terms.deposit, 0, deadline);
        (uint8 v, bytes32 r, bytes32 s) = ECDSA.parse(sign(client, Digests.usdcPermit(address(usdc), fields)));

        vm.expectRevert(Errors.InvalidTermsSignature.selector);
        payment.openSessionWithPermit(terms, deadline, v, r, s, signedLastYear);
        // Nor does the client's standing allowance make them good.
        expectError(Errors.PermitExpired.selector, abi.encode(EXPIRY));
        payment.openSessionWithPermit(terms, EXPIRY, v, r, s, signedLastYear);
    }

    function test_everySignedOpenExpires() external {
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        vm.warp(EXPIRY + 1);
        expectError(Errors.PermitExpired.selector, abi.encode(EXPIRY));
        sendPermit(relayer, terms, signPermit(client, terms, 0), signTerms(client, terms));
        vm.expectRevert(bytes("FiatTokenV2: authorization is expired"));
        relayAuthorization(terms, signAuthorization(client, terms));
        vm.expectRevert(abi.encodeWithSignature("SignatureExpired(uint256)", EXPIRY));
        relayPermit2(terms, signPermit2(client, terms));
    }

    function test_aRelayerCannotChangeAnyTerm() external {
        stakeAs(stranger, 12_000e18);
        (uint256 strangersService, uint256 secondService) = (listService(stranger), listService(operator));
        SessionTerms memory signed = newTerms(address(usdc), 10e6);

        for (uint256 change = 0; change < 6; change++) {
            SessionTerms memory terms = abi.decode(abi.encode(signed), (SessionTerms));
            if (change == 0) (terms.serviceId, terms.operator) = (strangersService, stranger);
            if (change == 1) terms.serviceId = secondService;
            if (change == 2) terms.sessionKey = relayer;
            if (change == 3) terms.maxPrice += 1;
            if (change == 4) terms.deposit -= 1;
            if (change == 5) terms.salt = 0;

            vm.expectRevert(BAD_AUTHORIZATION);
            relayAuthorization(terms, signAuthorization(client, signed));
            vm.expectRevert(BAD_PERMIT2);
            relayPermit2(terms, signPermit2(client, signed));
            vm.expectRevert(Errors.InvalidTermsSignature.selector);
            sendPermit(relayer, terms, signPermit(client, signed, 0), signTerms(client, signed));
        }
    }

    function test_anAuthorizationCannotBeSpentOutsideAnOpen() external {
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        (uint8 v, bytes32 r, bytes32 s) = ECDSA.parse(signAuthorization(client, terms));
        bytes32 nonce = bytes32(idOf(terms));
        IERC3009 token = IERC3009(address(usdc));

        vm.expectRevert(bytes("FiatTokenV2: caller must be the payee"));
        token.receiveWithAuthorization(client, address(payment), 10e6, 0, EXPIRY, nonce, v, r, s);
        vm.expectRevert(BAD_AUTHORIZATION);
        token.transferWithAuthorization(client, address(payment), 10e6, 0, EXPIRY, nonce, v, r, s);
    }

    function test_realUsdcRefusesTheBlankSignature() external {
        vm.expectRevert(bytes("ECRecover: invalid signature 'v' value"));
        relayAuthorization(newTerms(address(usdc), 10e6), new bytes(65));
    }

    function test_termsSignedForTwoPathsDepositOnce() external {
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        uint256 id = relayAuthorization(terms, signAuthorization(client, terms));
        expectError(Errors.SessionExists.selector, abi.encode(id));
        relayPermit2(terms, signPermit2(client, terms));
    }

    function _fuzzedTerms(address asset, uint256 deposit) private returns (SessionTerms memory) {
        return newTerms(asset, bound(deposit, asset == ETH ? ETH_PRICE : PRICE, balanceOf(asset, client)));
    }

    function _dropAllowance() private {
        vm.prank(client);
        usdc.approve(address(payment), 0);
    }

    function _assertFunded(uint256 id, SessionTerms memory terms) private view {
        vm.assertEq(id, idOf(terms));
        vm.assertEq(payment.getSession(id).client, client);
        vm.assertEq(payment.getSession(id).deposited, terms.deposit);
        vm.assertEq(balanceOf(terms.asset, address(payment)), terms.deposit);
        vm.assertEq(balanceOf(terms.asset, client) + terms.deposit, terms.asset == ETH ? 1000 ether : 1_000_000e6);
    }
}
