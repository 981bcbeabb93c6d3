// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {IERC20Errors} from "@openzeppelin/contracts/interfaces/draft-IERC6093.sol";
import {vm} from "../../script/Vm.sol";
import {ServiceRegistry} from "../../src/ServiceRegistry.sol";
import {ETH} from "../../src/interfaces/IPaymentManager.sol";
import {Bounds} from "../../src/libraries/Bounds.sol";
import {Fixture} from "../base/Fixture.sol";

contract ServicesTest is Fixture {
    ServiceRegistry private services;
    address[] private assets;

    function setUp() public override {
        super.setUp();
        services = d.services;
        assets.push(address(usdc));
    }

    function test_aListingHasAPriceInEachAssetAndHoldsABond() external view {
        ServiceRegistry.Service memory service = services.getService(serviceId);
        vm.assertEq(service.operator, operator);
        vm.assertTrue(service.active);
        vm.assertEq(service.category, "mcp:demo-tools");
        vm.assertEq(service.pricePerCall, PRICE);
        vm.assertEq(abi.encodePacked(service.acceptedAssets), abi.encode(usdc, usdt, ETH));
        vm.assertEq(abi.encodePacked(service.prices), abi.encode(PRICE, PRICE, ETH_PRICE));
        vm.assertEq(service.bond, 100e18);
        vm.assertEq(zai.balanceOf(address(services)), 100e18);
        vm.assertEq(services.getService(2).operator, address(0));
    }

    function test_theOwnFloorListsAndTheNodeFloorGoesLive() external {
        expectError(ServiceRegistry.NotStaked.selector, abi.encode(stranger));
        vm.prank(stranger);
        services.registerService("api", "", PRICE, assets);

        stakeAs(stranger, 100e18);
        uint256 id = listService(stranger);
        vm.assertEq(abi.encodePacked(services.servicesOf(stranger)), abi.encode(2));
        vm.assertFalse(services.isLive(id));
        stakeAs(stranger, 9_900e18);
        vm.assertTrue(services.isLive(id));
    }

    function test_refusesAMalformedOrUnbondedListing() external {
        vm.startPrank(operator);
        _expectBounds("category length", 0, 1, 128);
        services.registerService("", "", PRICE, assets);
        _expectBounds("descriptorURI length", 2049, 0, 2048);
        services.registerService("api", string(new bytes(2049)), PRICE, assets);
        _expectBounds("pricePerCall", 0, 1, type(uint128).max);
        services.registerService("api", "", 0, assets);
        _expectBounds("asset count", 0, 1, 16);
        services.registerService("api", "", PRICE, new address[](0));
        expectError(IERC20Errors.ERC20InsufficientAllowance.selector, abi.encode(services, 0, 100e18));
        services.registerService("api", "", PRICE, assets);

        assets.push(ETH);
        expectError(ServiceRegistry.DecimalsDiffer.selector, abi.encode(ETH, 18, 6));
        services.registerService("api", "", PRICE, assets);
        expectError(ServiceRegistry.NotAToken.selector, abi.encode(stranger));
        services.setAcceptedAsset(serviceId, stranger, PRICE);
    }

    function test_assetsCanBeRepricedRemovedAndAddedUpToALimit() external {
        vm.startPrank(operator);
        services.setAcceptedAsset(serviceId, usdt, 2e6);
        vm.assertEq(services.priceOf(serviceId, usdt), 2e6);
        services.setAcceptedAsset(serviceId, usdt, 0);
        services.setAcceptedAsset(serviceId, usdt, 0);
        vm.assertFalse(services.isAcceptedAsset(serviceId, usdt));
        vm.assertEq(abi.encodePacked(services.getService(serviceId).acceptedAssets), abi.encode(usdc, ETH));

        for (uint256 count = 3; count <= 17; count++) {
            address token = vm.addr(count);
            vm.etch(token, usdt.code);
            if (count == 17) _expectBounds("asset count", 17, 1, 16);
            services.setAcceptedAsset(serviceId, token, PRICE);
        }
    }

    function test_onlyItsOperatorChangesAListing() external {
        vm.prank(operator);
        services.setDescriptor(serviceId, "ipfs://new");
        vm.assertEq(services.getService(serviceId).descriptorURI, "ipfs://new");

        vm.startPrank(timelock);
        bytes memory refusal = abi.encodeWithSelector(ServiceRegistry.NotServiceOperator.selector, timelock, operator);
        vm.expectRevert(refusal);
        services.setAcceptedAsset(serviceId, usdt, 1);
        vm.expectRevert(refusal);
        services.setDescriptor(serviceId, "");
        vm.expectRevert(refusal);
        services.setServiceSplit(serviceId, 0);
        vm.expectRevert(refusal);
        services.delist(serviceId);
        vm.expectRevert(refusal);
        services.withdrawBond(serviceId);
        expectError(ServiceRegistry.UnknownService.selector, abi.encode(2));
        services.delist(2);
    }

    function test_theBondThatWasPaidComesBackOnceAfterTheWait() external {
        vm.startPrank(operator);
        expectError(ServiceRegistry.StillListed.selector, abi.encode(serviceId));
        services.withdrawBond(serviceId);
        services.delist(serviceId);
        vm.assertFalse(services.isLive(serviceId));
        expectError(ServiceRegistry.ServiceNotActive.selector, abi.encode(serviceId));
        services.delist(serviceId);

        vm.startPrank(timelock);
        services.setBondParams(500e18, 90 days);
        vm.startPrank(operator);
        skip(14 days - 1);
        expectError(ServiceRegistry.BondLocked.selector, abi.encode(vm.getBlockTimestamp() + 1));
        services.withdrawBond(serviceId);
        skip(1);
        services.withdrawBond(serviceId);
        vm.assertEq(zai.balanceOf(operator), 100e18);
        expectError(ServiceRegistry.NoBond.selector, abi.encode(serviceId));
        services.withdrawBond(serviceId);
    }

    function test_bondSettingsAreGovernancesAndBounded() external {
        expectError(Ownable.OwnableUnauthorizedAccount.selector, abi.encode(address(this)));
        services.setBondParams(1e18, 1 days);
        vm.startPrank(timelock);
        _expectBounds("listingBond", 0, 1e18, 100_000e18);
        services.setBondParams(0, 1 days);
        _expectBounds("bondUnbonding", 91 days, 1 days, 90 days);
        services.setBondParams(1e18, 91 days);
    }

    function test_aCutFromTheDefaultShareWaitsOneUnbondingPeriod() external {
        vm.startPrank(operator);
        _expectBounds("delegatorShareBps", 8001, 0, 8000);
        services.setServiceSplit(serviceId, 8001);
        services.setServiceSplit(serviceId, 0);
        vm.assertEq(services.splitOf(serviceId).holdUntil, vm.getBlockTimestamp() + 7 days);
        skip(7 days - 1);
        vm.assertEq(_share(), 1000);
        skip(1);
        vm.assertEq(_share(), 0);
    }

    /// @dev Whatever the operator does, stakers get at least every share that it promised in the last seven days.
    function testFuzz_noSeriesOfChangesCutsSooner(uint16[6] memory shares, uint32[6] memory waits) external {
        uint256[7] memory promised;
        uint256[7] memory until;
        promised[0] = 1000;
        vm.startPrank(operator);
        for (uint256 i = 0; i < shares.length; i++) {
            uint16 share = shares[i] % 8001;
            services.setServiceSplit(serviceId, share);
            (until[i], promised[i + 1]) = (vm.getBlockTimestamp() + 7 days, share);
            skip(waits[i] % 10 days);

            vm.assertGe(_share(), share);
            for (uint256 j = 0; j <= i; j++) {
                if (vm.getBlockTimestamp() < until[j]) vm.assertGe(_share(), promised[j]);
            }
        }
        skip(7 days);
        vm.assertEq(_share(), promised[6]);
    }

    function _share() private view returns (uint256) {
        return services.quote(serviceId, ETH, 1000).delegatorShareBps;
    }

    function _expectBounds(string memory name, uint256 value, uint256 min, uint256 max) private {
        expectError(Bounds.OutOfBounds.selector, abi.encode(name, value, min, max));
    }
}
