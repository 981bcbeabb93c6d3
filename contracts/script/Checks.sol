// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {TimelockController} from "@openzeppelin/contracts/governance/TimelockController.sol";
import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {ETH} from "../src/interfaces/IPaymentManager.sol";
import {Config, Deployment, PERMIT2} from "./Deployment.sol";
import {Devnet} from "./Devnet.sol";

/// @notice What must hold before and after a deployment. Forge simulates first, so a failure sends nothing.
library Checks {
    error BadConfig(string why);
    error BadDeployment(string what);

    function checkConfig(Config memory config) internal view {
        require(config.guardian != address(0), BadConfig("the guardian is the zero address"));
        require(config.treasury != address(0), BadConfig("the treasury is the zero address"));
        require(config.guardian != config.deployer, BadConfig("the deployer must keep no power, but is the guardian"));
        require(config.treasury != config.deployer, BadConfig("the deployer must keep no power, but is the treasury"));
        require(PERMIT2.code.length != 0, BadConfig("this chain has no Permit2"));
        require(_hasSixDecimals(config.usdc), BadConfig("USDC is not a token with 6 decimals on this chain"));
        require(
            config.usdt == address(0) || _hasSixDecimals(config.usdt),
            BadConfig("USDT is not a token with 6 decimals on this chain")
        );
        if (block.chainid == Devnet.CHAIN_ID) return;

        address[] memory known = Devnet.accounts();
        for (uint256 i = 0; i < known.length; i++) {
            require(
                known[i] != config.deployer && known[i] != config.guardian && known[i] != config.treasury,
                BadConfig("the deployer, guardian or treasury is an Anvil account, whose key is public")
            );
        }
        require(!_isOneKey(config.guardian), BadConfig("the guardian is a single key: use a multisig"));
        require(!_isOneKey(config.treasury), BadConfig("the treasury is a single key: use a multisig"));
    }

    function checkDeployment(Deployment memory d) internal view {
        _checkOwners(d);
        _checkRoles(d);
        _checkPaymentWires(d);
        _checkTrustWires(d);
        _checkAsset(d, ETH);
        _checkAsset(d, d.config.usdc);
        if (d.config.usdt != address(0)) _checkAsset(d, d.config.usdt);
    }

    function _checkOwners(Deployment memory d) private view {
        _ownedByTimelock(d, d.token, "token.owner");
        _ownedByTimelock(d, d.staking, "staking.owner");
        _ownedByTimelock(d, d.services, "services.owner");
        _ownedByTimelock(d, d.reputation, "reputation.owner");
        _ownedByTimelock(d, d.validations, "validations.owner");
        _ownedByTimelock(d, d.payment, "payment.owner");
        _ownedByTimelock(d, d.disputes, "disputes.owner");
        _ownedByTimelock(d, d.commitReveal, "commitReveal.owner");
        _ownedByTimelock(d, d.quorum, "quorum.owner");
    }

    function _checkRoles(Deployment memory d) private view {
        TimelockController timelock = d.timelock;
        bytes32 admin = timelock.DEFAULT_ADMIN_ROLE();
        bytes32 proposer = timelock.PROPOSER_ROLE();
        bytes32 canceller = timelock.CANCELLER_ROLE();
        require(timelock.hasRole(admin, address(timelock)), BadDeployment("timelock is not its own admin"));
        require(timelock.hasRole(timelock.EXECUTOR_ROLE(), address(0)), BadDeployment("execution is not open"));
        require(timelock.hasRole(proposer, address(d.governor)), BadDeployment("governor cannot propose"));
        require(!timelock.hasRole(proposer, d.config.guardian), BadDeployment("guardian can propose"));
        require(timelock.hasRole(canceller, d.config.guardian), BadDeployment("guardian cannot cancel"));
        require(!timelock.hasRole(admin, d.config.guardian), BadDeployment("guardian is admin"));
        require(!timelock.hasRole(admin, d.config.deployer), BadDeployment("deployer is admin"));
        require(!timelock.hasRole(proposer, d.config.deployer), BadDeployment("deployer can propose"));
        require(!timelock.hasRole(canceller, d.config.deployer), BadDeployment("deployer can cancel"));
        require(d.token.balanceOf(d.config.treasury) == d.token.totalSupply(), BadDeployment("treasury lacks the ZAI"));
        _same(d.governor.timelock(), address(timelock), "governor.timelock");
        _same(address(d.governor.token()), address(d.token), "governor.token");
    }

    function _checkPaymentWires(Deployment memory d) private view {
        _same(address(d.payment.services()), address(d.services), "payment.services");
        _same(address(d.payment.staking()), address(d.staking), "payment.staking");
        _same(address(d.payment.reputation()), address(d.reputation), "payment.reputation");
        _same(address(d.payment.endpoints()), address(d.endpoints), "payment.endpoints");
        _same(address(d.payment.permit2()), PERMIT2, "payment.permit2");
        _same(d.payment.treasury(), d.config.treasury, "payment.treasury");
        _same(address(d.services.staking()), address(d.staking), "services.staking");
        _same(address(d.services.bondToken()), address(d.token), "services.bondToken");
        _same(d.reputation.paymentManager(), address(d.payment), "reputation.paymentManager");
        _same(address(d.reputation.staking()), address(d.staking), "reputation.staking");
    }

    function _checkTrustWires(Deployment memory d) private view {
        _same(address(d.staking.token()), address(d.token), "staking.token");
        _same(d.staking.rewarder(), address(d.payment), "staking.rewarder");
        _same(d.staking.disputeManager(), address(d.disputes), "staking.disputeManager");
        _same(address(d.validations.staking()), address(d.staking), "validations.staking");
        _same(address(d.disputes.payment()), address(d.payment), "disputes.payment");
        _same(address(d.disputes.staking()), address(d.staking), "disputes.staking");
        _same(address(d.disputes.reputation()), address(d.reputation), "disputes.reputation");
        _same(address(d.disputes.endpoints()), address(d.endpoints), "disputes.endpoints");
        _same(address(d.disputes.bondToken()), d.config.usdc, "disputes.bondToken");
        _same(d.disputes.treasury(), d.config.treasury, "disputes.treasury");
        _same(d.disputes.arbitrator(), address(d.commitReveal), "disputes.arbitrator");
        _same(address(d.commitReveal.disputeManager()), address(d.disputes), "commitReveal.disputeManager");
        _same(address(d.commitReveal.staking()), address(d.staking), "commitReveal.staking");
        _same(address(d.quorum.disputeManager()), address(d.disputes), "quorum.disputeManager");
        _same(address(d.quorum.staking()), address(d.staking), "quorum.staking");
    }

    function _checkAsset(Deployment memory d, address asset) private view {
        require(d.payment.isAllowedAsset(asset), BadDeployment("an asset cannot be deposited"));
        require(d.staking.isRewardAsset(asset), BadDeployment("an asset cannot reward stakers"));
        require(d.reputation.fullWeightFee(asset) != 0, BadDeployment("an asset gives ratings no weight"));
    }

    function _ownedByTimelock(Deployment memory d, Ownable module, string memory what) private view {
        _same(module.owner(), address(d.timelock), what);
    }

    function _same(address actual, address expected, string memory what) private pure {
        require(actual == expected, BadDeployment(what));
    }

    /// @dev A plain account, one that EIP-7702 has given code, or a Safe that needs one signature. Who controls any
    /// other contract cannot be told from here.
    function _isOneKey(address account) private view returns (bool) {
        // No deployed contract starts with this byte (EIP-3541), and every delegation does.
        if (account.code.length == 0 || account.code[0] == 0xef) return true;
        (bool answered, bytes memory threshold) = account.staticcall(abi.encodeWithSignature("getThreshold()"));
        return answered && threshold.length == 32 && abi.decode(threshold, (uint256)) < 2;
    }

    function _hasSixDecimals(address token) private view returns (bool) {
        (bool found, uint8 decimals) = SafeERC20.tryGetDecimals(IERC20(token));
        return found && decimals == 6;
    }
}
