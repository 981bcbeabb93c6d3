// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Checks} from "../../script/Checks.sol";
import {Deploy} from "../../script/Deploy.s.sol";
import {Config, DeploymentsFile, PERMIT2} from "../../script/Deployment.sol";
import {Devnet} from "../../script/Devnet.sol";
import {vm} from "../../script/Vm.sol";
import {Fixture} from "../base/Fixture.sol";

/// @notice The one function of a Safe that the script reads.
contract Multisig {
    uint256 public getThreshold;

    constructor(uint256 threshold) {
        getThreshold = threshold;
    }
}

/// @notice The script on a chain that is not the devnet.
contract DeployTest is Fixture {
    Deploy private script;

    function setUp() public override {
        super.setUp();
        script = Deploy(vm.deployCode("Deploy.s.sol:Deploy"));
    }

    function test_deploysWithoutUsdt() external {
        vm.chainId(8453);
        vm.roll(1234);
        Config memory chosen = _withMultisigs();
        chosen.usdt = address(0);
        d = script.deploy(chosen);

        string memory file = DeploymentsFile.render(d);
        vm.assertEq(vm.parseJsonUint(file, ".chainId"), 8453);
        vm.assertEq(vm.parseJsonUint(file, ".deployBlock"), 1234);
        vm.assertEq(vm.parseJsonAddress(file, ".paymentManager"), address(d.payment));
        vm.assertFalse(vm.keyExistsJson(file, ".usdt"));
        vm.assertFalse(d.payment.isAllowedAsset(usdt));
    }

    function test_onlyADevnetsFileIsReplacedAndOnlyByAnother() external {
        string memory path = "../.build/test-deployments.json";
        vm.writeFile(path, DeploymentsFile.render(d));
        vm.assertTrue(DeploymentsFile.mayWrite(path));
        vm.chainId(8453);
        vm.assertFalse(DeploymentsFile.mayWrite(path));
        vm.writeFile(path, DeploymentsFile.render(d));
        vm.chainId(31337);
        vm.assertFalse(DeploymentsFile.mayWrite(path));
    }

    function test_refusesAnvilsKeysOffTheDevnet() external {
        vm.chainId(8453);
        for (uint256 role = 0; role < 3; role++) {
            Config memory chosen = config();
            if (role == 0) chosen.deployer = vm.addr(Devnet.key(0));
            if (role == 1) chosen.guardian = vm.addr(Devnet.key(21));
            if (role == 2) chosen.treasury = vm.addr(Devnet.key(9));
            _assertRefused(chosen, "the deployer, guardian or treasury is an Anvil account, whose key is public");
        }
    }

    function test_refusesASingleKeyOffTheDevnet() external {
        vm.chainId(8453);
        vm.etch(stranger, abi.encodePacked(hex"ef0100", new Multisig(2)));
        address[3] memory keys = [client, stranger, address(new Multisig(1))];
        for (uint256 i = 0; i < keys.length; i++) {
            Config memory chosen = _withMultisigs();
            chosen.treasury = keys[i];
            _assertRefused(chosen, "the treasury is a single key: use a multisig");
            chosen.guardian = keys[i];
            _assertRefused(chosen, "the guardian is a single key: use a multisig");
        }
    }

    function test_refusesToLeaveTheDeployerInPower() external {
        Config memory chosen = config();
        chosen.treasury = deployer;
        _assertRefused(chosen, "the deployer must keep no power, but is the treasury");
        chosen.guardian = deployer;
        _assertRefused(chosen, "the deployer must keep no power, but is the guardian");
    }

    function test_refusesWrongTokensAndAChainWithoutPermit2() external {
        Config memory chosen = config();
        chosen.usdt = address(zai);
        _assertRefused(chosen, "USDT is not a token with 6 decimals on this chain");
        chosen.usdc = stranger;
        _assertRefused(chosen, "USDC is not a token with 6 decimals on this chain");
        vm.etch(PERMIT2, "");
        _assertRefused(chosen, "this chain has no Permit2");
    }

    function test_theFinalCheckCatchesAWrongWireRoleOrOwner() external {
        d = script.deploy(config());
        vm.startPrank(address(d.timelock));
        d.staking.setRewarder(deployer);
        _assertCaught("staking.rewarder");
        d.timelock.grantRole(d.timelock.PROPOSER_ROLE(), deployer);
        _assertCaught("deployer can propose");
        d.payment.transferOwnership(deployer);
        _assertCaught("payment.owner");
    }

    function checkDeployment() external view {
        Checks.checkDeployment(d);
    }

    function _withMultisigs() private returns (Config memory chosen) {
        chosen = config();
        chosen.guardian = address(new Multisig(2));
        chosen.treasury = address(new Multisig(2));
    }

    function _assertRefused(Config memory chosen, string memory why) private {
        expectError(Checks.BadConfig.selector, abi.encode(why));
        script.deploy(chosen);
    }

    function _assertCaught(string memory what) private {
        expectError(Checks.BadDeployment.selector, abi.encode(what));
        this.checkDeployment();
    }
}
