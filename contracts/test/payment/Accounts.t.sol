// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Create2} from "@openzeppelin/contracts/utils/Create2.sol";
import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {ETH, SessionTerms} from "../../src/interfaces/IPaymentManager.sol";
import {Wallet} from "../base/Mocks.sol";
import {PaymentTest} from "./PaymentTest.sol";

/// @notice Clients that are not plain keys: ERC-1271, not yet deployed, and EIP-7702.
contract AccountsTest is PaymentTest {
    address private owner = newAccount("wallet owner");
    address private wallet;

    function setUp() public override {
        super.setUp();
        wallet = address(new Wallet(owner));
        fund(wallet);
    }

    function test_aContractPaysByEveryPath() external {
        _assertPaysByEveryPath(wallet, owner);
    }

    function test_aContractsSignatureMayHaveAnyLength() external {
        SessionTerms memory terms = boundTerms(wallet, address(usdc), 10e6);
        _assertSettles(relayAuthorization(terms, bytes.concat(signAuthorization(owner, terms), "more")), wallet);
        terms = boundTerms(wallet, address(usdc), 10e6);
        _assertSettles(relayPermit2(terms, bytes.concat(signPermit2(owner, terms), "more")), wallet);
    }

    function test_aContractThatDoesNotVouchPaysNothing() external {
        SessionTerms memory terms = boundTerms(wallet, address(usdc), 10e6);
        vm.expectRevert(Errors.InvalidTermsSignature.selector);
        sendPermit(relayer, terms, signPermit(owner, terms, 0), signTerms(stranger, terms));
        vm.expectRevert(bytes("FiatTokenV2: invalid signature"));
        relayAuthorization(terms, signAuthorization(stranger, terms));
        vm.expectRevert(abi.encodeWithSignature("InvalidContractSignature()"));
        relayPermit2(terms, signPermit2(stranger, terms));
    }

    function test_aContractCannotOpenAPlainSession() external {
        expectError(Errors.SessionKeyRequired.selector, abi.encode(wallet));
        vm.prank(wallet);
        payment.openSession(serviceId, address(usdc), 10e6);
    }

    function test_aContractIsNotAskedAboutVouchers() external {
        uint256 id = open(boundTerms(wallet, address(usdc), 10e6));
        vm.expectRevert(Errors.InvalidSignature.selector);
        vm.prank(operator);
        payment.settle(id, 3e6, voucher(owner, id, 3e6));

        // Whatever the account becomes, the node keeps what was signed.
        vm.etch(wallet, hex"fe");
        _assertSettles(id, wallet);
    }

    function test_anUndeployedAccountPaysOnceDeployed() external {
        bytes memory code = bytes.concat(type(Wallet).creationCode, abi.encode(owner));
        address account = Create2.computeAddress(0, keccak256(code));
        usdc.mint(account, 10e6);
        SessionTerms memory terms = boundTerms(account, address(usdc), 10e6);
        bytes memory signature = signAuthorization(owner, terms);
        vm.expectRevert(bytes("FiatTokenV2: invalid signature"));
        relayAuthorization(terms, signature);

        Create2.deploy(0, 0, code);
        _assertSettles(relayAuthorization(terms, signature), account);
    }

    function test_aDelegatedAccountPaysByEveryPath() external {
        _delegateClientTo(address(new Wallet(client)));
        _assertPaysByEveryPath(client, client);
    }

    function test_aDelegatedAccountStillSignsPlainVouchers() external {
        _delegateClientTo(wallet);
        uint256 id = open(newTerms(ETH, 1 ether));
        Balances memory start = balances(ETH);
        settle(id, 0.2 ether);
        assertPaid(ETH, start, 0.8 ether, 0.17 ether, 0.01 ether, 0.02 ether);
    }

    function test_delegatingAfterTheOpenRevokesNoVoucher() external {
        uint256 id = open();
        _delegateClientTo(wallet);
        settle(id, 3e6);
        vm.assertEq(usdc.balanceOf(operator), 2.55e6);
    }

    function _delegateClientTo(address code) private {
        vm.etch(client, abi.encodePacked(hex"ef0100", code));
    }

    function _assertPaysByEveryPath(address account, address signer) private {
        _assertSettles(open(boundTerms(account, address(usdc), 10e6)), account);
        SessionTerms memory terms = boundTerms(account, address(usdc), 10e6);
        _assertSettles(sendPermit(relayer, terms, signPermit(signer, terms, 0), signTerms(signer, terms)), account);
        terms = boundTerms(account, address(usdc), 10e6);
        _assertSettles(relayAuthorization(terms, signAuthorization(signer, terms)), account);
        terms = boundTerms(account, address(usdc), 10e6);
        _assertSettles(relayPermit2(terms, signPermit2(signer, terms)), account);
    }

    /// @dev The refund goes to the account, never to its session key.
    function _assertSettles(uint256 id, address account) private {
        uint256 start = usdc.balanceOf(account);
        vm.prank(operator);
        payment.settle(id, 3e6, voucher(sessionKey, id, 3e6));
        vm.assertEq(usdc.balanceOf(account) - start, 7e6);
    }
}
