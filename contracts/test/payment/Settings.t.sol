// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {vm} from "../../script/Vm.sol";
import {IPaymentErrors as Errors} from "../../src/interfaces/IPaymentErrors.sol";
import {Bounds} from "../../src/libraries/Bounds.sol";
import {PaymentTest} from "./PaymentTest.sol";

contract SettingsTest is PaymentTest {
    function test_anOpenSessionKeepsItsTermsAndANewOneGetsTheNew() external {
        uint256 old = open();
        vm.startPrank(timelock);
        payment.setFees(2000, 8000);
        payment.setInactivityTimeout(1 hours);
        vm.stopPrank();
        uint256 fresh = open();

        Balances memory start = balances(address(usdc));
        claim(old, 3e6);
        assertPaid(address(usdc), start, 0, 2.55e6, 0.15e6, 0.3e6);
        vm.assertEq(payment.getSession(old).deadline, block.timestamp + 1 days);

        start = balances(address(usdc));
        claim(fresh, 3e6);
        assertPaid(address(usdc), start, 0, 0, 0.6e6, 2.4e6);
        vm.assertEq(payment.getSession(fresh).deadline, block.timestamp + 1 hours);
    }

    function test_aServicesOwnSplitIsCopiedAtOpen() external {
        vm.prank(operator);
        d.services.setServiceSplit(serviceId, 3000);
        uint256 id = open();
        vm.prank(operator);
        d.services.setServiceSplit(serviceId, 5000);
        Balances memory start = balances(address(usdc));
        settle(id, 10e6);
        assertPaid(address(usdc), start, 0, 6.5e6, 0.5e6, 3e6);
    }

    function test_noRewiringStopsOrShortsASettlement() external {
        uint256 id = open();
        vm.startPrank(timelock);
        payment.setAllowedAsset(address(usdc), false);
        staking.setRewarder(stranger);
        d.reputation.setPaymentManager(stranger);
        vm.stopPrank();

        Balances memory start = balances(address(usdc));
        settle(id, 3e6);
        // Staking takes nothing from this escrow any more, so its share falls to the treasury.
        assertPaid(address(usdc), start, 7e6, 2.55e6, 0.45e6, 0);
    }

    function test_feesGoToTheCurrentTreasury() external {
        uint256 id = open();
        vm.prank(timelock);
        payment.setTreasury(stranger);
        settle(id, 3e6);
        vm.assertEq(usdc.balanceOf(stranger), 0.15e6);
    }

    function test_everySetterHasBounds() external {
        vm.startPrank(timelock);
        expectError(Bounds.OutOfBounds.selector, abi.encode("protocolFeeBps", 2001, 0, 2000));
        payment.setFees(2001, 0);
        expectError(Bounds.OutOfBounds.selector, abi.encode("delegatorShareBps", 8001, 0, 8000));
        payment.setFees(0, 8001);
        expectError(Bounds.OutOfBounds.selector, abi.encode("inactivityTimeout", 1 hours - 1, 1 hours, 30 days));
        payment.setInactivityTimeout(1 hours - 1);
        expectError(Bounds.OutOfBounds.selector, abi.encode("inactivityTimeout", 30 days + 1, 1 hours, 30 days));
        payment.setInactivityTimeout(30 days + 1);
        expectError(Errors.InvalidAddress.selector, abi.encode(address(0)));
        payment.setTreasury(address(0));
        expectError(Errors.InvalidAddress.selector, abi.encode(payment));
        payment.setTreasury(address(payment));
        expectError(Errors.InvalidAddress.selector, abi.encode(stranger));
        payment.setAllowedAsset(stranger, true);
        expectError(Errors.AssetNotAllowed.selector, abi.encode(zai));
        payment.setAllowedAsset(address(zai), true);
    }

    function test_theDeployerCanSetNothing() external {
        bytes memory refusal = abi.encodeWithSelector(Ownable.OwnableUnauthorizedAccount.selector, deployer);
        vm.startPrank(deployer);
        vm.expectRevert(refusal);
        payment.setFees(0, 0);
        vm.expectRevert(refusal);
        payment.setTreasury(deployer);
        vm.expectRevert(refusal);
        payment.setInactivityTimeout(1 hours);
        vm.expectRevert(refusal);
        payment.setAllowedAsset(usdt, false);
    }
}
