// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";
import {ERC20Burnable} from "@openzeppelin/contracts/token/ERC20/extensions/ERC20Burnable.sol";
import {ERC20Capped} from "@openzeppelin/contracts/token/ERC20/extensions/ERC20Capped.sol";
import {ERC20Permit} from "@openzeppelin/contracts/token/ERC20/extensions/ERC20Permit.sol";
import {ERC20Votes} from "@openzeppelin/contracts/token/ERC20/extensions/ERC20Votes.sol";
import {Nonces} from "@openzeppelin/contracts/utils/Nonces.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {Bounds} from "./libraries/Bounds.sol";

/// @notice ZAI, which secures nodes and governs the protocol. It is never a payment asset.
contract AIOUMToken is ERC20Burnable, ERC20Capped, ERC20Permit, ERC20Votes, Ownable {
    /// @notice The most that one emission adds to the supply.
    uint256 public constant MAX_MINT_BPS = 500;
    uint48 public constant MINT_INTERVAL = 365 days;

    /// @notice The time from which governance may mint again.
    uint48 public nextMintAt;

    error MintTooSoon(uint256 nextMintAt);

    constructor(address treasury, address timelock, uint256 initialSupply, uint256 supplyCap)
        ERC20("AIOUM", "ZAI")
        ERC20Capped(supplyCap)
        ERC20Permit("AIOUM")
        Ownable(timelock)
    {
        // Stake is stored in 96 bits.
        Bounds.check("cap", supplyCap, 1, type(uint96).max);
        _mint(treasury, initialSupply);
    }

    /// @notice Governance emission: once a year, at most 5% of the supply, and never past `cap()`.
    function mint(address to, uint256 amount) external onlyOwner {
        require(Time.timestamp() >= nextMintAt, MintTooSoon(nextMintAt));
        Bounds.check("amount", amount, 1, totalSupply() * MAX_MINT_BPS / 10_000);
        nextMintAt = Time.timestamp() + MINT_INTERVAL;
        _mint(to, amount);
    }

    /// @notice Votes are counted in seconds, because block times differ from chain to chain.
    function clock() public view override returns (uint48) {
        return Time.timestamp();
    }

    function CLOCK_MODE() public pure override returns (string memory) {
        return "mode=timestamp";
    }

    function nonces(address account) public view override(ERC20Permit, Nonces) returns (uint256) {
        return super.nonces(account);
    }

    function _update(address from, address to, uint256 value) internal override(ERC20, ERC20Capped, ERC20Votes) {
        super._update(from, to, value);
    }
}
