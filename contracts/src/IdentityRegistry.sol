// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {ERC721} from "@openzeppelin/contracts/token/ERC721/ERC721.sol";
import {ERC721URIStorage} from "@openzeppelin/contracts/token/ERC721/extensions/ERC721URIStorage.sol";
import {EIP712} from "@openzeppelin/contracts/utils/cryptography/EIP712.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {Signatures} from "./libraries/Signatures.sol";

/// @notice The identity registry of ERC-8004: each agent is an ERC-721 token whose URI is its registration file.
/// @dev It has no owner, and no other contract of the protocol depends on it.
contract IdentityRegistry is ERC721URIStorage, EIP712 {
    struct MetadataEntry {
        string metadataKey;
        bytes metadataValue;
    }

    string private constant WALLET_KEY = "agentWallet";
    uint256 private constant MAX_DEADLINE_DELAY = 5 minutes;
    bytes32 private constant WALLET_TYPEHASH =
        keccak256("AgentWalletSet(uint256 agentId,address newWallet,address owner,uint256 deadline)");

    /// @notice The agent that `owner` last registered, if it still owns it, or else zero. Ids start at 1.
    /// @dev A token that someone else sends never becomes the recipient's identity.
    mapping(address owner => uint256 agentId) public agentOf;

    uint256 private _lastAgentId;
    mapping(uint256 agentId => mapping(string key => bytes)) private _metadata;

    event Registered(uint256 indexed agentId, string agentURI, address indexed owner);
    event URIUpdated(uint256 indexed agentId, string newURI, address indexed updatedBy);
    event MetadataSet(
        uint256 indexed agentId, string indexed indexedMetadataKey, string metadataKey, bytes metadataValue
    );

    error ReservedMetadataKey(string metadataKey);
    error DeadlineOutOfRange(uint256 deadline, uint256 earliest, uint256 latest);
    error InvalidWalletSignature(address wallet);

    modifier onlyAuthorized(uint256 agentId) {
        _checkAuthorized(_ownerOf(agentId), msg.sender, agentId);
        _;
    }

    constructor() ERC721("AIOUM Agent", "AGENT") EIP712("ERC8004IdentityRegistry", "1") {}

    function register() external returns (uint256 agentId) {
        return register("", new MetadataEntry[](0));
    }

    function register(string calldata agentURI) external returns (uint256 agentId) {
        return register(agentURI, new MetadataEntry[](0));
    }

    function register(string memory agentURI, MetadataEntry[] memory metadata) public returns (uint256 agentId) {
        agentId = ++_lastAgentId;
        agentOf[msg.sender] = agentId;
        // The sender asked for the token, so it needs no receiver hook.
        _mint(msg.sender, agentId);
        _setTokenURI(agentId, agentURI);
        emit Registered(agentId, agentURI, msg.sender);

        _store(agentId, WALLET_KEY, abi.encodePacked(msg.sender));
        for (uint256 i = 0; i < metadata.length; ++i) {
            _storeUnreserved(agentId, metadata[i].metadataKey, metadata[i].metadataValue);
        }
    }

    function setAgentURI(uint256 agentId, string calldata newURI) external onlyAuthorized(agentId) {
        _setTokenURI(agentId, newURI);
        emit URIUpdated(agentId, newURI, msg.sender);
    }

    function setMetadata(uint256 agentId, string calldata metadataKey, bytes calldata metadataValue)
        external
        onlyAuthorized(agentId)
    {
        _storeUnreserved(agentId, metadataKey, metadataValue);
    }

    /// @param signature The new wallet's consent, by ECDSA or ERC-1271.
    function setAgentWallet(uint256 agentId, address newWallet, uint256 deadline, bytes calldata signature)
        external
        onlyAuthorized(agentId)
    {
        uint256 time = Time.timestamp();
        uint256 latest = time + MAX_DEADLINE_DELAY;
        require(deadline >= time && deadline <= latest, DeadlineOutOfRange(deadline, time, latest));
        bytes32 digest =
            _hashTypedDataV4(keccak256(abi.encode(WALLET_TYPEHASH, agentId, newWallet, ownerOf(agentId), deadline)));
        require(Signatures.isByAccount(newWallet, digest, signature), InvalidWalletSignature(newWallet));
        _store(agentId, WALLET_KEY, abi.encodePacked(newWallet));
    }

    function unsetAgentWallet(uint256 agentId) external onlyAuthorized(agentId) {
        _store(agentId, WALLET_KEY, "");
    }

    function getMetadata(uint256 agentId, string calldata metadataKey) external view returns (bytes memory) {
        return _metadata[agentId][metadataKey];
    }

    /// @notice Zero once the wallet is unset or the agent changes hands.
    function getAgentWallet(uint256 agentId) external view returns (address) {
        return address(bytes20(_metadata[agentId][WALLET_KEY]));
    }

    function DOMAIN_SEPARATOR() external view returns (bytes32) {
        return _domainSeparatorV4();
    }

    function _update(address to, uint256 agentId, address auth) internal override returns (address from) {
        from = super._update(to, agentId, auth);
        if (from == address(0)) return from;
        _store(agentId, WALLET_KEY, "");
        if (from != to && agentOf[from] == agentId) delete agentOf[from];
    }

    function _storeUnreserved(uint256 agentId, string memory key, bytes memory value) private {
        require(keccak256(bytes(key)) != keccak256(bytes(WALLET_KEY)), ReservedMetadataKey(key));
        _store(agentId, key, value);
    }

    function _store(uint256 agentId, string memory key, bytes memory value) private {
        _metadata[agentId][key] = value;
        emit MetadataSet(agentId, key, key, value);
    }
}
