// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {TimelockController} from "@openzeppelin/contracts/governance/TimelockController.sol";
import {AIOUMGovernor} from "../src/AIOUMGovernor.sol";
import {AIOUMToken} from "../src/AIOUMToken.sol";
import {CommitRevealArbitrator} from "../src/CommitRevealArbitrator.sol";
import {DisputeManager} from "../src/DisputeManager.sol";
import {EndpointRegistry} from "../src/EndpointRegistry.sol";
import {IdentityRegistry} from "../src/IdentityRegistry.sol";
import {PaymentManager} from "../src/PaymentManager.sol";
import {ReputationRegistry} from "../src/ReputationRegistry.sol";
import {ServiceRegistry} from "../src/ServiceRegistry.sol";
import {StakingManager} from "../src/StakingManager.sol";
import {ValidationQuorumArbitrator} from "../src/ValidationQuorumArbitrator.sol";
import {ValidationRegistry} from "../src/ValidationRegistry.sol";
import {Devnet} from "./Devnet.sol";
import {vm} from "./Vm.sol";

address constant PERMIT2 = 0x000000000022D473030F116dDEE9F6B43aC78BA3;

/// @notice What differs from chain to chain.
/// @param usdt The zero address if the chain has none.
struct Config {
    address deployer;
    address guardian;
    address treasury;
    address usdc;
    address usdt;
}

struct Deployment {
    Config config;
    uint256 deployBlock;
    TimelockController timelock;
    AIOUMToken token;
    AIOUMGovernor governor;
    StakingManager staking;
    IdentityRegistry identities;
    EndpointRegistry endpoints;
    ServiceRegistry services;
    ReputationRegistry reputation;
    ValidationRegistry validations;
    PaymentManager payment;
    DisputeManager disputes;
    CommitRevealArbitrator commitReveal;
    ValidationQuorumArbitrator quorum;
}

/// @notice The deployments file, which every program of AIOUM reads.
library DeploymentsFile {
    /// @notice A file may be the only record of a deployment, so only one devnet's replaces another's.
    function mayWrite(string memory path) internal view returns (bool) {
        if (!vm.exists(path)) return true;
        string memory json = vm.readFile(path);
        return block.chainid == Devnet.CHAIN_ID && vm.parseJsonUint(json, ".chainId") == Devnet.CHAIN_ID
            && vm.parseJsonUint(json, ".version") == 1;
    }

    function render(Deployment memory d) internal view returns (string memory json) {
        json = string.concat('{\n  "version": 1,\n  "chainId": ', vm.toString(block.chainid));
        json = string.concat(json, ',\n  "deployBlock": ', vm.toString(d.deployBlock));
        json = _with(json, "usdc", d.config.usdc);
        if (d.config.usdt != address(0)) json = _with(json, "usdt", d.config.usdt);
        json = _with(json, "permit2", PERMIT2);
        json = _with(json, "treasury", d.config.treasury);
        json = _with(json, "aioumToken", address(d.token));
        json = _with(json, "timelock", address(d.timelock));
        json = _with(json, "governor", address(d.governor));
        json = _with(json, "stakingManager", address(d.staking));
        json = _with(json, "identityRegistry", address(d.identities));
        json = _with(json, "endpointRegistry", address(d.endpoints));
        json = _with(json, "serviceRegistry", address(d.services));
        json = _with(json, "reputationRegistry", address(d.reputation));
        json = _with(json, "validationRegistry", address(d.validations));
        json = _with(json, "paymentManager", address(d.payment));
        json = _with(json, "disputeManager", address(d.disputes));
        json = _with(json, "commitRevealArbitrator", address(d.commitReveal));
        json = _with(json, "validationQuorumArbitrator", address(d.quorum));
        return string.concat(json, "\n}\n");
    }

    function _with(string memory json, string memory name, address value) private pure returns (string memory) {
        return string.concat(json, ',\n  "', name, '": "', vm.toString(value), '"');
    }
}
