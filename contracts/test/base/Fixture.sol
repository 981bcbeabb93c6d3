// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {Deploy} from "../../script/Deploy.s.sol";
import {Config, Deployment, PERMIT2} from "../../script/Deployment.sol";
import {Devnet} from "../../script/Devnet.sol";
import {vm} from "../../script/Vm.sol";
import {AIOUMToken} from "../../src/AIOUMToken.sol";
import {PaymentManager} from "../../src/PaymentManager.sol";
import {StakingManager} from "../../src/StakingManager.sol";
import {ETH, SessionTerms, Status} from "../../src/interfaces/IPaymentManager.sol";
import {Digests} from "./Digests.sol";
import {FiatToken, IFiatToken} from "./FiatToken.sol";
import {Test} from "./Test.sol";

/// @notice The whole system as the deploy script leaves it, with the real USDC and Permit2, and one live node.
/// @dev The test contract can mint, blacklist and pause `usdc`. Governance is `vm.prank(timelock)`.
abstract contract Fixture is Test {
    using SafeERC20 for IERC20;

    uint256 internal constant PRICE = 1e6;
    uint256 internal constant ETH_PRICE = 0.001 ether;

    Deployment internal d;
    PaymentManager internal payment;
    StakingManager internal staking;
    AIOUMToken internal zai;
    IFiatToken internal usdc;
    address internal usdt;
    address internal timelock;

    address internal deployer = newAccount("deployer");
    address internal guardian = newAccount("guardian");
    address internal treasury = newAccount("treasury");
    address internal operator = newAccount("operator");
    address internal client = newAccount("client");
    address internal stranger = newAccount("stranger");
    /// @dev The operator's service, which accepts all three assets.
    uint256 internal serviceId;

    uint256 private _salt;

    function setUp() public virtual {
        vm.warp(1_800_000_000);
        vm.etch(PERMIT2, Devnet.permit2Code());
        usdc = FiatToken.deploy();
        address[] memory holders = new address[](1);
        holders[0] = address(this);
        // By name, so that no test contract carries the creation code.
        usdt = vm.deployCode("DevUSDT.sol:DevUSDT", abi.encode(holders, type(uint192).max));
        d = Deploy(vm.deployCode("Deploy.s.sol:Deploy")).deploy(config());
        (payment, staking, zai, timelock) = (d.payment, d.staking, d.token, address(d.timelock));

        stakeAs(operator, 12_000e18);
        serviceId = listService(operator);
        fund(client);
    }

    function config() internal view returns (Config memory) {
        return Config({deployer: deployer, guardian: guardian, treasury: treasury, usdc: address(usdc), usdt: usdt});
    }

    function giveZai(address account, uint256 amount) internal {
        vm.prank(treasury);
        IERC20(zai).safeTransfer(account, amount);
    }

    function stakeAs(address account, uint256 amount) internal {
        giveZai(account, amount);
        vm.startPrank(account);
        zai.approve(address(staking), amount);
        staking.stake(amount);
        vm.stopPrank();
    }

    /// @notice Lists a service at `PRICE` in USDC and USDT, and at `ETH_PRICE` in ether.
    function listService(address account) internal returns (uint256 id) {
        address[] memory assets = new address[](2);
        (assets[0], assets[1]) = (address(usdc), usdt);
        giveZai(account, d.services.listingBond());
        vm.startPrank(account);
        zai.approve(address(d.services), d.services.listingBond());
        id = d.services.registerService("mcp:demo-tools", "https://node.example/tools.json", PRICE, assets);
        d.services.setAcceptedAsset(id, ETH, ETH_PRICE);
        vm.stopPrank();
    }

    /// @notice Gives a million of each stablecoin and 1,000 ether, and approves the escrow and Permit2.
    function fund(address account) internal {
        vm.deal(account, 1000 ether);
        usdc.mint(account, 1_000_000e6);
        IERC20(usdt).safeTransfer(account, 1_000_000e6);
        vm.startPrank(account);
        usdc.approve(address(payment), type(uint256).max);
        usdc.approve(PERMIT2, type(uint256).max);
        IERC20(usdt).forceApprove(address(payment), type(uint256).max);
        IERC20(usdt).forceApprove(PERMIT2, type(uint256).max);
        vm.stopPrank();
    }

    /// @notice The terms of a new plain session between `client` and `operator`.
    function newTerms(address asset, uint256 deposit) internal returns (SessionTerms memory) {
        return SessionTerms({
            client: client,
            serviceId: serviceId,
            operator: operator,
            asset: asset,
            deposit: deposit,
            sessionKey: address(0),
            maxPrice: asset == ETH ? ETH_PRICE : PRICE,
            salt: bytes32(++_salt)
        });
    }

    function open(SessionTerms memory terms) internal returns (uint256 sessionId) {
        vm.prank(terms.client);
        return payment.openSessionWithTerms{value: terms.asset == ETH ? terms.deposit : 0}(terms);
    }

    /// @notice A plain session of 10 USDC.
    function open() internal returns (uint256 sessionId) {
        return open(newTerms(address(usdc), 10e6));
    }

    function voucher(address signer, uint256 sessionId, uint256 amount) internal view returns (bytes memory) {
        return sign(signer, Digests.voucher(address(payment), sessionId, amount));
    }

    /// @notice `operator` settles a voucher of `client`.
    function settle(uint256 sessionId, uint256 amount) internal {
        vm.prank(operator);
        payment.settle(sessionId, amount, voucher(client, sessionId, amount));
    }

    /// @notice `operator` claims a voucher of `client`.
    function claim(uint256 sessionId, uint256 amount) internal {
        vm.prank(operator);
        payment.claim(sessionId, amount, amount, voucher(client, sessionId, amount));
    }

    function balanceOf(address asset, address account) internal view returns (uint256) {
        return asset == ETH ? account.balance : IERC20(asset).balanceOf(account);
    }

    function assertStatus(uint256 sessionId, Status expected) internal view {
        vm.assertEq(uint8(payment.getSession(sessionId).status), uint8(expected), "session status");
    }
}
