// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEndpointRegistry} from "./interfaces/IEndpointRegistry.sol";
import {Bounds} from "./libraries/Bounds.sol";

/// @notice Where each operator's node answers, and which hot key it runs with. It has no owner.
/// @dev The hot key signs receipts and sends settlements. It cannot unstake, change a listing or redirect a payout.
contract EndpointRegistry is IEndpointRegistry {
    struct SignerRecord {
        address signer;
        uint40 since;
    }

    uint256 public constant MAX_URL_BYTES = 2048;

    /// @notice The base URL of the operator's node, unchecked. Empty if it has none.
    mapping(address operator => string) public endpointOf;
    /// @dev Never shortened, so that a receipt stays provable after its key is replaced.
    mapping(address operator => SignerRecord[]) private _signers;
    /// @dev The last of `_signers` again, so that each settlement by a hot key reads one slot and not two.
    mapping(address operator => address) private _lastSigner;

    event EndpointSet(address indexed operator, string url);
    event NodeSignerSet(address indexed operator, address indexed signer);

    function setEndpoint(string calldata url) external {
        Bounds.check("url length", bytes(url).length, 0, MAX_URL_BYTES);
        endpointOf[msg.sender] = url;
        emit EndpointSet(msg.sender, url);
    }

    /// @notice Replaces the sender's hot key at once. The zero address goes back to the operator's own key.
    function setNodeSigner(address signer) external {
        if (signer == address(0)) signer = msg.sender;
        _signers[msg.sender].push(SignerRecord({signer: signer, since: uint40(block.timestamp)}));
        _lastSigner[msg.sender] = signer;
        emit NodeSignerSet(msg.sender, signer);
    }

    /// @inheritdoc IEndpointRegistry
    function nodeSignerOf(address operator) external view returns (address) {
        address signer = _lastSigner[operator];
        return signer == address(0) ? operator : signer;
    }

    /// @notice The hot key in force at the end of the second `timestamp`.
    function nodeSignerAt(address operator, uint256 timestamp) external view returns (address) {
        SignerRecord[] storage records = _signers[operator];
        // A binary search, so that an operator cannot bury a key under later ones.
        (uint256 low, uint256 high) = (0, records.length);
        while (low < high) {
            uint256 middle = (low + high) / 2;
            if (records[middle].since <= timestamp) low = middle + 1;
            else high = middle;
        }
        return low == 0 ? operator : records[low - 1].signer;
    }

    /// @notice Every key that the operator has named, oldest first. Before the first, it signed for itself.
    function nodeSignerHistory(address operator) external view returns (SignerRecord[] memory) {
        return _signers[operator];
    }
}
