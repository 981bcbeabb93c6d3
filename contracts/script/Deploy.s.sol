// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20Metadata} from "@openzeppelin/contracts/token/ERC20/extensions/IERC20Metadata.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {AIOUMGovernor} from "../src/AIOUMGovernor.sol";
import {AIOUMToken} from "../src/AIOUMToken.sol";
import {BoundedTimelock} from "../src/BoundedTimelock.sol";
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
import {DevUSDC} from "../src/devnet/DevUSDC.sol";
import {DevUSDT} from "../src/devnet/DevUSDT.sol";
import {JuryParams} from "../src/interfaces/IArbitrator.sol";
import {DisputeParams} from "../src/interfaces/IDisputeManager.sol";
import {ETH} from "../src/interfaces/IPaymentManager.sol";
import {IPermit2} from "../src/interfaces/IPermit2.sol";
import {PaymentSetup} from "../src/payment/PaymentBase.sol";
import {Checks} from "./Checks.sol";
import {Config, Deployment, DeploymentsFile, PERMIT2} from "./Deployment.sol";
import {Devnet} from "./Devnet.sol";
import {Vm, vm} from "./Vm.sol";

/// @notice Deploys AIOUM and hands it to the timelock. docs/deploy.md says how to run it.
contract Deploy {
    /// @dev The sender that forge makes up when it is given none.
    address private constant NO_SIGNER = 0x1804c8AB1F12E6bbf3894d4083f33e07309d1f38;

    function run() external {
        string memory path =
            vm.envOr("AIOUM_DEPLOYMENTS", string.concat("deployments-", vm.toString(block.chainid), ".json"));
        require(DeploymentsFile.mayWrite(path), Checks.BadConfig(string.concat(path, " exists: move it to deploy")));
        Deployment memory d;
        if (block.chainid == Devnet.CHAIN_ID) {
            // No transaction can put code at a chosen address, so Anvil is asked to.
            string memory code = vm.toString(Devnet.permit2Code());
            vm.rpc("anvil_setCode", string.concat('["', vm.toString(PERMIT2), '","', code, '"]'));
            d = deployDevnet();
        } else {
            d = deploy(_configFromEnvironment());
        }
        if (vm.isContext(Vm.ForgeContext.ScriptBroadcast)) vm.writeFile(path, DeploymentsFile.render(d));
    }

    /// @notice Adds what a local chain lacks: Permit2, the two stablecoins, and ZAI for its accounts.
    function deployDevnet() public returns (Deployment memory d) {
        vm.etch(PERMIT2, Devnet.permit2Code());
        address[] memory accounts = Devnet.accounts();
        Config memory config;
        config.deployer = vm.rememberKey(Devnet.key(Devnet.DEPLOYER));
        config.treasury = vm.rememberKey(Devnet.key(Devnet.TREASURY));
        config.guardian = accounts[Devnet.GUARDIAN];

        vm.startBroadcast(config.deployer);
        config.usdc = address(new DevUSDC(accounts, 1_000_000e6));
        config.usdt = address(new DevUSDT(accounts, 1_000_000e6));
        vm.stopBroadcast();

        d = deploy(config);

        vm.startBroadcast(config.treasury);
        for (uint256 i = 0; i < Devnet.STAKERS; i++) {
            SafeERC20.safeTransfer(d.token, accounts[i], 1_000_000e18);
        }
        vm.stopBroadcast();
    }

    function deploy(Config memory config) public returns (Deployment memory d) {
        Checks.checkConfig(config);
        d.config = config;
        d.deployBlock = block.number;

        vm.startBroadcast(config.deployer);
        _deployGovernance(d);
        _deployMarket(d);
        _deployCourt(d);
        _wire(d);
        _handOver(d);
        vm.stopBroadcast();

        Checks.checkDeployment(d);
    }

    function _configFromEnvironment() private returns (Config memory config) {
        // The signer given on forge's command line shows only during a broadcast.
        vm.startBroadcast();
        (, config.deployer,) = vm.readCallers();
        vm.stopBroadcast();
        require(config.deployer != NO_SIGNER, Checks.BadConfig("name the deployer with --account or --sender"));
        config.guardian = vm.envAddress("AIOUM_GUARDIAN");
        config.treasury = vm.envAddress("AIOUM_TREASURY");
        config.usdc = vm.envAddress("AIOUM_USDC");
        // Read as text first, since `envOr` would take a mistyped address for an absent one.
        if (bytes(vm.envOr("AIOUM_USDT", string(""))).length != 0) config.usdt = vm.envAddress("AIOUM_USDT");
    }

    function _deployGovernance(Deployment memory d) private {
        // An executor of zero lets anyone execute.
        d.timelock = new BoundedTimelock(2 days, new address[](0), new address[](1), d.config.deployer);
        d.token = new AIOUMToken(d.config.treasury, address(d.timelock), 100_000_000e18, 1_000_000_000e18);
        d.governor = new AIOUMGovernor(d.token, d.timelock);
    }

    function _deployMarket(Deployment memory d) private {
        d.staking = new StakingManager({
            aioum: d.token,
            initialOwner: d.config.deployer,
            minSelfStake: 100e18,
            minNodeStake: 10_000e18,
            tokensPerSession: 100e18,
            unbonding: 7 days,
            maxCommissionBps: 2000
        });
        d.identities = new IdentityRegistry();
        d.endpoints = new EndpointRegistry();
        d.reputation = new ReputationRegistry(d.staking, d.config.deployer);
        d.services = new ServiceRegistry({
            staking_: d.staking, owner_: address(d.timelock), listingBond_: 100e18, bondUnbonding_: 14 days
        });
        d.validations = new ValidationRegistry(d.staking, 1_000e18, address(d.timelock));
        d.payment = new PaymentManager(
            PaymentSetup({
                services: d.services,
                staking: d.staking,
                reputation: d.reputation,
                endpoints: d.endpoints,
                permit2: IPermit2(PERMIT2),
                owner: d.config.deployer,
                treasury: d.config.treasury,
                protocolFeeBps: 500,
                delegatorShareBps: 1000,
                inactivityTimeout: 1 days
            })
        );
    }

    function _deployCourt(Deployment memory d) private {
        DisputeParams memory params = DisputeParams({
            bondAmount: 10e6,
            juryFee: 2e6,
            slashAmount: 1_000e18,
            slashBps: 1000,
            challengerRewardBps: 2000,
            penaltyWeight: 50e6,
            disputeWindow: 2 days,
            disputeTimeout: 3 days,
            escalationPeriod: 14 days
        });
        d.disputes = new DisputeManager(
            d.payment,
            d.staking,
            d.reputation,
            d.endpoints,
            d.config.deployer,
            d.config.treasury,
            IERC20Metadata(d.config.usdc),
            params
        );
        JuryParams memory jury = JuryParams({minJurorStake: 1_000e18, minQuorum: 20_000e18, quorumBps: 1000});
        d.commitReveal = new CommitRevealArbitrator(d.disputes, d.staking, address(d.timelock), jury);
        d.quorum = new ValidationQuorumArbitrator(d.disputes, d.staking, address(d.timelock), jury);
    }

    function _wire(Deployment memory d) private {
        d.staking.setRewarder(address(d.payment));
        d.staking.setDisputeManager(address(d.disputes));
        d.reputation.setPaymentManager(address(d.payment));
        d.disputes.setArbitrator(address(d.commitReveal));

        _allowAsset(d, d.config.usdc, 10e6);
        if (d.config.usdt != address(0)) _allowAsset(d, d.config.usdt, 10e6);
        _allowAsset(d, ETH, 0.004 ether);
    }

    function _allowAsset(Deployment memory d, address asset, uint128 fullWeightFee) private {
        d.payment.setAllowedAsset(asset, true);
        d.staking.setRewardAsset(asset, true);
        d.reputation.setFullWeightFee(asset, fullWeightFee);
    }

    function _handOver(Deployment memory d) private {
        d.staking.transferOwnership(address(d.timelock));
        d.reputation.transferOwnership(address(d.timelock));
        d.payment.transferOwnership(address(d.timelock));
        d.disputes.transferOwnership(address(d.timelock));
        d.timelock.grantRole(d.timelock.PROPOSER_ROLE(), address(d.governor));
        // The guardian only vetoes. As a proposer it could hand itself every contract before its term ran out.
        d.timelock.grantRole(d.timelock.CANCELLER_ROLE(), d.config.guardian);
        d.timelock.renounceRole(d.timelock.DEFAULT_ADMIN_ROLE(), d.config.deployer);
    }
}
