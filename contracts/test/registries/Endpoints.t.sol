// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {EndpointRegistry} from "../../src/EndpointRegistry.sol";
import {Bounds} from "../../src/libraries/Bounds.sol";
import {Test} from "../base/Test.sol";

contract EndpointsTest is Test {
    EndpointRegistry private endpoints = new EndpointRegistry();
    address private operator = address(this);

    function test_anOperatorSetsItsOwnUrl() external {
        endpoints.setEndpoint("https://node.example");
        vm.prank(newAccount("stranger"));
        endpoints.setEndpoint("https://other.example");
        vm.assertEq(endpoints.endpointOf(operator), "https://node.example");

        expectError(Bounds.OutOfBounds.selector, abi.encode("url length", 2049, 0, 2048));
        endpoints.setEndpoint(string(new bytes(2049)));
    }

    function test_withoutAHotKeyTheOperatorSigns() external {
        vm.assertEq(endpoints.nodeSignerOf(operator), operator);
        endpoints.setNodeSigner(vm.addr(1));
        vm.assertEq(endpoints.nodeSignerOf(operator), vm.addr(1));
        endpoints.setNodeSigner(address(0));
        vm.assertEq(endpoints.nodeSignerOf(operator), operator);
        vm.assertEq(endpoints.nodeSignerHistory(operator)[0].signer, vm.addr(1));
    }

    function testFuzz_oldKeysStayOnRecord(uint8[7] memory waits, uint256 asked) external {
        asked = bound(asked, 0, 20);
        address expected = operator;
        for (uint256 i = 0; i < waits.length; i++) {
            skip(waits[i] % 4);
            endpoints.setNodeSigner(vm.addr(i + 1));
            if (vm.getBlockTimestamp() <= asked) expected = vm.addr(i + 1);
        }
        vm.assertEq(endpoints.nodeSignerAt(operator, asked), expected);
        vm.assertEq(endpoints.nodeSignerHistory(operator).length, waits.length);
    }
}
