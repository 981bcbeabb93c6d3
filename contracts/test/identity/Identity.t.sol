// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC721Errors} from "@openzeppelin/contracts/interfaces/draft-IERC6093.sol";
import {IERC721} from "@openzeppelin/contracts/token/ERC721/IERC721.sol";
import {vm} from "../../script/Vm.sol";
import {IdentityRegistry} from "../../src/IdentityRegistry.sol";
import {Wallet} from "../base/Mocks.sol";
import {Test} from "../base/Test.sol";

/// @notice ERC-8004's identity registry, as the ABI in agent0-sdk 1.7.1 has it. The tests call through this alone.
interface IERC8004Identity is IERC721 {
    struct Entry {
        string key;
        bytes value;
    }

    event Registered(uint256 indexed agentId, string agentURI, address indexed owner);
    event URIUpdated(uint256 indexed agentId, string newURI, address indexed updatedBy);
    event MetadataSet(uint256 indexed agentId, string indexed indexedKey, string key, bytes value);

    function register() external returns (uint256);
    function register(string calldata agentURI) external returns (uint256);
    function register(string calldata agentURI, Entry[] calldata metadata) external returns (uint256);
    function setAgentURI(uint256 agentId, string calldata newURI) external;
    function setMetadata(uint256 agentId, string calldata key, bytes calldata value) external;
    function setAgentWallet(uint256 agentId, address newWallet, uint256 deadline, bytes calldata signature) external;
    function unsetAgentWallet(uint256 agentId) external;
    function tokenURI(uint256 agentId) external view returns (string memory);
    function getMetadata(uint256 agentId, string calldata key) external view returns (bytes memory);
    function getAgentWallet(uint256 agentId) external view returns (address);
    function DOMAIN_SEPARATOR() external view returns (bytes32);
}

contract IdentityTest is Test {
    IERC8004Identity private registry = IERC8004Identity(vm.deployCode("IdentityRegistry.sol:IdentityRegistry"));
    address private other = newAccount("other");
    uint256 private id;

    function setUp() external {
        vm.warp(1_800_000_000);
        id = registry.register("ipfs://agent");
    }

    function test_registersInAllThreeForms() external {
        vm.assertEq(registry.ownerOf(id), address(this));
        vm.assertEq(registry.tokenURI(id), "ipfs://agent");
        vm.assertEq(registry.getAgentWallet(id), address(this));
        vm.assertEq(registry.getMetadata(id, "agentWallet"), abi.encodePacked(this));
        vm.assertEq(registry.tokenURI(registry.register()), "");

        vm.expectEmit(address(registry));
        emit IERC8004Identity.Registered(3, "ipfs://third", address(this));
        vm.expectEmit(address(registry));
        emit IERC8004Identity.MetadataSet(3, "name", "name", "value");
        registry.register("ipfs://third", _entry("name"));
        vm.assertEq(registry.getMetadata(3, "name"), bytes("value"));
        vm.assertEq(_agentOf(address(this)), 3);
    }

    function test_onlyTheOwnerAndItsOperatorsEdit() external {
        bytes[4] memory edits = [
            abi.encodeCall(registry.setAgentURI, (id, "")),
            abi.encodeCall(registry.setMetadata, (id, "name", "")),
            abi.encodeCall(registry.setAgentWallet, (id, other, 0, "")),
            abi.encodeCall(registry.unsetAgentWallet, (id))
        ];
        for (uint256 i = 0; i < edits.length; ++i) {
            vm.prank(other);
            (bool allowed, bytes memory reply) = address(registry).call(edits[i]);
            vm.assertFalse(allowed);
            vm.assertEq(reply, abi.encodeWithSelector(IERC721Errors.ERC721InsufficientApproval.selector, other, id));
        }

        registry.setApprovalForAll(other, true);
        vm.startPrank(other);
        vm.expectEmit(address(registry));
        emit IERC8004Identity.URIUpdated(id, "ipfs://new", other);
        registry.setAgentURI(id, "ipfs://new");
        registry.setMetadata(id, "name", "value");
        registry.unsetAgentWallet(id);
        vm.assertEq(registry.tokenURI(id), "ipfs://new");
        vm.assertEq(registry.getMetadata(id, "name"), bytes("value"));
        vm.assertEq(registry.getAgentWallet(id), address(0));
    }

    function test_theWalletKeyIsReserved() external {
        expectError(IdentityRegistry.ReservedMetadataKey.selector, abi.encode("agentWallet"));
        registry.setMetadata(id, "agentWallet", abi.encodePacked(other));
        expectError(IdentityRegistry.ReservedMetadataKey.selector, abi.encode("agentWallet"));
        registry.register("", _entry("agentWallet"));
    }

    function test_aNewWalletConsentsByKeyOrByErc1271() external {
        uint256 deadline = vm.getBlockTimestamp() + 5 minutes;
        address[2] memory wallets = [other, address(new Wallet(other))];
        // Code of its own, as under EIP-7702, does not take an account's key away.
        vm.etch(other, hex"00");
        for (uint256 i = 0; i < wallets.length; ++i) {
            registry.setAgentWallet(id, wallets[i], deadline, _consent(wallets[i], deadline));
            vm.assertEq(registry.getAgentWallet(id), wallets[i]);
        }
    }

    function test_refusesForeignStaleAndLongLivedConsent() external {
        uint256 time = vm.getBlockTimestamp();
        bytes memory consent = _consent(other, time);
        expectError(IdentityRegistry.InvalidWalletSignature.selector, abi.encode(address(0)));
        registry.setAgentWallet(id, address(0), time, "");
        uint256 second = registry.register();
        expectError(IdentityRegistry.InvalidWalletSignature.selector, abi.encode(other));
        registry.setAgentWallet(second, other, time, consent);
        expectError(IdentityRegistry.DeadlineOutOfRange.selector, abi.encode(time - 1, time, time + 300));
        registry.setAgentWallet(id, other, time - 1, consent);
        expectError(IdentityRegistry.DeadlineOutOfRange.selector, abi.encode(time + 301, time, time + 300));
        registry.setAgentWallet(id, other, time + 301, consent);
    }

    function test_aTransferClearsTheWalletAndForcesNoIdentityOnAnyone() external {
        registry.transferFrom(address(this), other, id);
        vm.assertEq(registry.getAgentWallet(id), address(0));
        vm.assertEq(_agentOf(address(this)), 0);
        vm.assertEq(_agentOf(other), 0);
    }

    function _consent(address wallet, uint256 deadline) private view returns (bytes memory) {
        bytes32 kind = keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");
        bytes32 domain =
            keccak256(abi.encode(kind, keccak256("ERC8004IdentityRegistry"), keccak256("1"), block.chainid, registry));
        vm.assertEq(registry.DOMAIN_SEPARATOR(), domain);
        kind = keccak256("AgentWalletSet(uint256 agentId,address newWallet,address owner,uint256 deadline)");
        bytes32 message = keccak256(abi.encode(kind, id, wallet, this, deadline));
        return sign(other, keccak256(abi.encodePacked(hex"1901", domain, message)));
    }

    function _entry(string memory key) private pure returns (IERC8004Identity.Entry[] memory entries) {
        entries = new IERC8004Identity.Entry[](1);
        entries[0] = IERC8004Identity.Entry({key: key, value: "value"});
    }

    function _agentOf(address owner) private view returns (uint256) {
        return IdentityRegistry(address(registry)).agentOf(owner);
    }
}
