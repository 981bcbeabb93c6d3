// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC3009} from "@openzeppelin/contracts/interfaces/draft-IERC3009.sol";
import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {vm} from "../../script/Vm.sol";
import {ETH, Redemption, RelayFee, SessionTerms, TopUp} from "../../src/interfaces/IPaymentManager.sol";
import {PaymentTest} from "./PaymentTest.sol";

/// @notice Gas of whole transactions in real USDC, kept in snapshots/GasTest.json.
/// @dev The node has been paid before and holds another open session, so no first write inflates a lone settle.
/// forge-config: default.isolate = true
contract GasTest is PaymentTest {
    Redemption[] private batch;
    uint256 private held;

    function setUp() public override {
        super.setUp();
        settle(open(), 3e6);
        held = open();
        settle(open(newTerms(ETH, 1 ether)), 0);
    }

    /// @dev A newcomer's bound session, with a relay's fee and a rating.
    function test_aDefaultSessionIsTwoTransactionsOfAtMost400000Gas() external {
        vm.assertLe(_defaultSession("default session"), 400_000);
    }

    function test_soIsANodesOnlySession() external {
        settle(held, 0);
        // The escrow holds the deposits of other nodes.
        usdc.mint(address(payment), 1);
        vm.assertLe(_defaultSession("default session, the node's only one"), 400_000);
    }

    function test_soIsOneThatAHotKeySettles() external {
        address hotKey = newAccount("hot key");
        vm.prank(operator);
        d.endpoints.setNodeSigner(hotKey);
        vm.assertLe(_defaultSession("default session, with a hot key"), 400_000);
    }

    function test_opening() external {
        open();
        _record("open, allowance");
        open(newTerms(ETH, 1 ether));
        _record("open, ether");
        SessionTerms memory terms = newTerms(address(usdc), 10e6);
        relayAuthorization(terms, signAuthorization(client, terms));
        _record("open, EIP-3009");
        terms = newTerms(address(usdc), 10e6);
        relayPermit2(terms, signPermit2(client, terms));
        _record("open, Permit2");
        terms = newTerms(address(usdc), 10e6);
        sendPermit(relayer, terms, signPermit(client, terms, 0), signTerms(client, terms));
        _record("open, EIP-2612");
    }

    function test_aSessionsLife() external {
        uint256 id = open();
        vm.prank(client);
        payment.topUp(TopUp({sessionId: id, deposited: 10e6, amount: 5e6}));
        _record("topUp");
        usdc.mint(relayer, 1);
        fee = RelayFee({relay: relayer, amount: 0.01e6});
        TopUp memory more = TopUp({sessionId: id, deposited: 15e6, amount: 5e6});
        payment.topUpWithAuthorization(more, fee, 0, EXPIRY, signTopUpAuthorization(more));
        _record("topUp, EIP-3009 with a fee");
        claim(id, 3e6);
        _record("claim");
        skip(1 days + 1);
        payment.reclaim(id);
        _record("reclaim");
    }

    function test_aBatchOf50CostsUnderHalfAsMuchPerSession() external {
        settle(open(), 3e6);
        uint256 lone = _record("settle");

        for (uint256 i = 0; i < 50; i++) {
            address payer = newAccount(vm.toString(i));
            fund(payer);
            batch.push(entry(sessionKey, open(boundTerms(payer, address(usdc), 10e6)), 3e6, true));
        }
        vm.prank(operator);
        payment.redeemBatch(batch);
        vm.assertLe(_record("redeemBatch, 50 settlements of 50 clients") / 50, lone / 2);
        vm.assertEq(payment.activeSessionCount(operator), 1);
    }

    /// @dev What x402's `exact` scheme sends for each call.
    function test_oneTransferWithAuthorization() external {
        bytes32 typeHash = keccak256(
            "TransferWithAuthorization(address from,address to,uint256 value,"
            "uint256 validAfter,uint256 validBefore,bytes32 nonce)"
        );
        bytes32 nonce = keccak256("nonce");
        bytes32 structHash = keccak256(abi.encode(typeHash, client, operator, PRICE, 0, EXPIRY, nonce));
        (uint8 v, bytes32 r, bytes32 s) =
            ECDSA.parse(sign(client, MessageHashUtils.toTypedDataHash(usdc.DOMAIN_SEPARATOR(), structHash)));
        IERC3009(address(usdc)).transferWithAuthorization(client, operator, PRICE, 0, EXPIRY, nonce, v, r, s);
        _record("USDC transferWithAuthorization");
    }

    function _defaultSession(string memory name) private returns (uint256 gas) {
        address newcomer = newAccount("newcomer");
        usdc.mint(newcomer, 20e6);
        usdc.mint(relayer, 1);
        fee = RelayFee({relay: relayer, amount: 0.01e6});
        SessionTerms memory terms = boundTerms(newcomer, address(usdc), 10e6);
        uint256 id = relayAuthorization(terms, signAuthorization(newcomer, terms));
        gas = _record(string.concat(name, ": open"));
        redeemAndRate(entry(sessionKey, id, 3e6, true), signRating(sessionKey, id, 100, 3e6));
        gas += _record(string.concat(name, ": settle and rate"));
        vm.assertTrue(d.reputation.isRated(id));
    }

    function _record(string memory name) private returns (uint256 gas) {
        gas = vm.lastCallGas().gasTotalUsed;
        vm.snapshotValue(name, gas);
    }
}
