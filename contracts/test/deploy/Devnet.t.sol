// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {ERC3009} from "@openzeppelin/contracts/token/ERC20/extensions/draft-ERC3009.sol";
import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {Deploy} from "../../script/Deploy.s.sol";
import {Deployment} from "../../script/Deployment.sol";
import {Devnet} from "../../script/Devnet.sol";
import {vm} from "../../script/Vm.sol";
import {DevUSDC} from "../../src/devnet/DevUSDC.sol";
import {DevUSDT} from "../../src/devnet/DevUSDT.sol";
import {Digests} from "../base/Digests.sol";
import {Wallet} from "../base/Mocks.sol";
import {Test} from "../base/Test.sol";

contract DevnetTest is Test {
    uint256 private constant NEVER = 2 ** 48;

    Deployment private d;
    DevUSDC private usdc;
    DevUSDT private usdt;
    address private payer = newAccount("payer");
    address private payee = address(this);

    function setUp() external {
        d = Deploy(vm.deployCode("Deploy.s.sol:Deploy")).deployDevnet();
        (usdc, usdt) = (DevUSDC(d.config.usdc), DevUSDT(d.config.usdt));
    }

    function test_accountsStartWithStablecoinsAndTheFirstNineWithZai() external view {
        address[] memory accounts = Devnet.accounts();
        for (uint256 i = 0; i < 22; i++) {
            vm.assertEq(usdc.balanceOf(accounts[i]), 1_000_000e6);
            vm.assertEq(usdt.balanceOf(accounts[i]), 1_000_000e6);
            if (i < 9) vm.assertEq(d.token.balanceOf(accounts[i]), 1_000_000e18);
        }
        vm.assertEq(d.payment.treasury(), accounts[9]);
    }

    function test_usdcTakesARealOrBlankAuthorizationOnce() external {
        _giveUsdc(payer);
        vm.expectRevert(ERC3009.ERC3009InvalidSignature.selector);
        _receive(payer, 0, _authorization(newAccount("thief"), payer));
        _receive(payer, 0, _authorization(payer, payer));
        expectError(ERC3009.ERC3009UsedAuthorization.selector, abi.encode(payer, 0));
        _receive(payer, 0, new bytes(65));

        usdc.receiveWithAuthorization(payer, payee, 1e6, 0, NEVER, "next", 0, 0, 0);
        vm.assertEq(usdc.balanceOf(payee), 2e6);
        vm.expectRevert();
        usdc.receiveWithAuthorization(payer, payer, 1e6, 0, NEVER, "not the payee", 0, 0, 0);
    }

    function test_usdcAsksAContractByErc1271() external {
        address wallet = address(new Wallet(payer));
        _giveUsdc(wallet);
        _receive(wallet, 0, _authorization(payer, wallet));
        vm.assertEq(usdc.balanceOf(payee), 1e6);
    }

    function test_usdcTakesARealPermitOnceAndInTime() external {
        bytes32 digest = Digests.usdcPermit(address(usdc), abi.encode(payer, payee, 5e6, 0, NEVER));
        (uint8 v, bytes32 r, bytes32 s) = ECDSA.parse(sign(payer, digest));
        usdc.permit(payer, payee, 5e6, NEVER, v, r, s);
        vm.assertEq(usdc.allowance(payer, payee), 5e6);
        vm.expectRevert(DevUSDC.InvalidPermit.selector);
        usdc.permit(payer, payee, 5e6, NEVER, v, r, s);
        expectError(DevUSDC.PermitExpired.selector, abi.encode(0));
        usdc.permit(payer, payee, 5e6, 0, v, r, s);
    }

    function test_usdcExistsOnNoOtherChain() external {
        vm.chainId(8453);
        expectError(DevUSDC.NotDevnet.selector, abi.encode(8453));
        new DevUSDC(new address[](0), 0);
    }

    function test_usdtReturnsNothingAndGuardsItsAllowance() external {
        address holder = d.config.treasury;
        vm.prank(holder);
        (bool ok, bytes memory reply) = address(usdt).call(abi.encodeCall(IERC20.approve, (payee, 5e6)));
        vm.assertTrue(ok && reply.length == 0);
        usdt.transferFrom(holder, payee, 2e6);

        expectError(DevUSDT.ERC20InsufficientAllowance.selector, abi.encode(payee, 3e6, 4e6));
        usdt.transferFrom(holder, payee, 4e6);
        expectError(DevUSDT.ERC20InsufficientBalance.selector, abi.encode(payee, 2e6, 3e6));
        usdt.transfer(holder, 3e6);
        expectError(DevUSDT.AllowanceNotZero.selector, abi.encode(3e6));
        vm.prank(holder);
        usdt.approve(payee, 1);
    }

    function _giveUsdc(address account) private {
        vm.prank(d.config.treasury);
        vm.assertTrue(usdc.transfer(account, 10e6));
    }

    function _authorization(address signer, address from) private view returns (bytes memory) {
        return sign(signer, Digests.usdcAuthorization(address(usdc), abi.encode(from, payee, 1e6, 0, NEVER, 0)));
    }

    function _receive(address from, bytes32 nonce, bytes memory signature) private {
        usdc.receiveWithAuthorization(from, payee, 1e6, 0, NEVER, nonce, signature);
    }
}
