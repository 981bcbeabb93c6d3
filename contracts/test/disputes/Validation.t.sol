// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {vm} from "../../script/Vm.sol";
import {Validation, ValidationRegistry} from "../../src/ValidationRegistry.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

contract ValidationTest is TrustFixture {
    uint256 private id;

    function setUp() public override {
        super.setUp();
        vm.prank(client);
        id = d.validations.request(operator, keccak256("result"), "ipfs://job");
    }

    function test_attestationsAreWeightedByStake() external {
        _respond(bigJuror, true);
        _respond(smallJuror, false);
        Validation memory validation = d.validations.getValidation(id);
        vm.assertEq(validation.resultHash, keccak256("result"));
        vm.assertEq(
            abi.encode(validation.responses, validation.okWeight, validation.notOkWeight),
            abi.encode(2, 15_000e18, 5_000e18)
        );
    }

    function test_stakeAddedOrRemovedSinceTheRequestDoesNotCount() external {
        stakeAs(stranger, 50_000e18);
        vm.prank(smallJuror);
        staking.unbond(smallJuror, 4_500e18);
        skip(1);
        expectError(ValidationRegistry.ValidatorStakeTooLow.selector, abi.encode(0, 1_000e18));
        _respond(stranger, true);
        expectError(ValidationRegistry.ValidatorStakeTooLow.selector, abi.encode(500e18, 1_000e18));
        _respond(smallJuror, true);
    }

    function test_refusesPartiesRepeatsAndUnknownRequests() external {
        expectError(ValidationRegistry.PartyCannotValidate.selector, abi.encode(operator));
        _respond(operator, true);
        expectError(ValidationRegistry.PartyCannotValidate.selector, abi.encode(client));
        _respond(client, false);
        _respond(bigJuror, true);
        expectError(ValidationRegistry.AlreadyResponded.selector, abi.encode(id, bigJuror));
        _respond(bigJuror, true);
        expectError(ValidationRegistry.UnknownValidation.selector, abi.encode(2));
        d.validations.respond(2, true);
        expectOutOfBounds("requestURI length", 0, 1, 2048);
        d.validations.request(operator, 0, "");
    }

    function test_governanceSetsTheFloorWithinBounds() external {
        expectError(Ownable.OwnableUnauthorizedAccount.selector, abi.encode(this));
        d.validations.setMinValidatorStake(6_000e18);
        vm.startPrank(timelock);
        expectOutOfBounds("minValidatorStake", 0, 1e18, 10_000_000e18);
        d.validations.setMinValidatorStake(0);
        d.validations.setMinValidatorStake(6_000e18);
        vm.stopPrank();
        expectError(ValidationRegistry.ValidatorStakeTooLow.selector, abi.encode(5_000e18, 6_000e18));
        _respond(smallJuror, true);
    }

    function _respond(address validator, bool ok) private {
        vm.prank(validator);
        d.validations.respond(id, ok);
    }
}
