// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {vm} from "../../script/Vm.sol";
import {ETH} from "../../src/interfaces/IPaymentManager.sol";
import {TrustFixture} from "../base/TrustFixture.sol";

/// @notice What an action can achieve. A test shows that random runs achieve each.
enum Outcome {
    Opened,
    ToppedUp,
    Claimed,
    Settled,
    ForgeryRefused,
    Reclaimed,
    PaymentDeferred,
    DeferredPaid,
    Staked,
    Delegated,
    Unbonded,
    Withdrawn,
    WithdrawalHeld,
    RewardsClaimed,
    Disputed,
    DisputedAfterClose,
    Upheld,
    Rejected,
    TimedOut,
    Escalated,
    RuledByGovernance,
    JudgedByOpenVote,
    UnbondingSlashed,
    Appealed,
    AppealLapsed,
    JurorSlashed,
    SlashDeferred,
    SlashExecuted,
    CollectedAfterDispute,
    JuryFeeClaimed
}

/// @notice The cast of the invariant runs, and the tallies that they keep apart from the contracts.
abstract contract World is TrustFixture {
    /// @param fraction Of the stake at risk, in parts of 1e18.
    struct Cut {
        uint256 time;
        uint256 fraction;
    }

    address[2] internal operators;
    uint256[2] internal services;
    address[2] internal clients;
    address[2] internal jurors;
    address[3] internal assets;
    /// @dev Everyone who can hold a payment asset.
    address[] internal accounts;

    uint256[] internal sessions;
    mapping(Outcome => bool) internal reached;
    /// @dev What the time should be. Were a warp to be lost between calls, no run would see a deadline pass.
    uint256 internal clock;

    mapping(address asset => uint256) internal supply;
    mapping(uint256 sessionId => uint256) internal highestSigned;
    /// @dev Deposits, less withdrawals and what upheld disputes cut.
    mapping(address node => uint256) internal nodeStake;
    /// @dev The same for one holder, rounded against it.
    mapping(address node => mapping(address holder => uint256)) internal leastStake;
    mapping(address node => Cut[]) internal cuts;
    /// @dev What slashes took from the operator's own stake.
    mapping(address node => uint256) internal ownLoss;
    mapping(address account => bool) internal blacklisted;

    function setUp() public virtual override {
        super.setUp();
        operators = [operator, newAccount("second operator")];
        clients = [client, newAccount("second client")];
        jurors = [bigJuror, smallJuror];
        assets = [address(usdc), usdt, ETH];

        stakeAs(operators[1], 12_000e18);
        services = [serviceId, listService(operators[1])];
        fund(clients[1]);
        vm.prank(clients[1]);
        usdc.approve(address(disputes), type(uint256).max);
        for (uint256 i = 0; i < operators.length; ++i) {
            nodeStake[operators[i]] = leastStake[operators[i]][operators[i]] = 12_000e18;
            accounts.push(operators[i]);
            accounts.push(clients[i]);
            accounts.push(jurors[i]);
        }
        address[6] memory others = [treasury, address(staking), address(payment), address(disputes), alice, stranger];
        for (uint256 i = 0; i < others.length; ++i) {
            accounts.push(others[i]);
        }
        for (uint256 i = 0; i < assets.length; ++i) {
            supply[assets[i]] = heldByAll(assets[i]);
        }
        // The open jury takes over a few days into each run.
        vm.prank(timelock);
        disputes.setArbitrator(address(d.quorum));
        skip(86 days);
        clock = vm.getBlockTimestamp();
    }

    function note(Outcome outcome) internal {
        reached[outcome] = true;
    }

    function waitUntil(uint256 time) internal {
        if (time > clock) vm.warp(clock = time);
    }

    function holdersOf(address node) internal view returns (address[3] memory) {
        return [node, alice, bob];
    }

    /// @notice Whether the token would let `account` send or receive.
    function canMove(address asset, address account) internal view returns (bool) {
        return asset != address(usdc) || !blacklisted[account];
    }

    function heldByAll(address asset) internal view returns (uint256 total) {
        for (uint256 i = 0; i < accounts.length; ++i) {
            total += balanceOf(asset, accounts[i]);
        }
    }

    /// @notice One of `count` choices, and after it, as `offset` rises, each of the others.
    function rotate(uint256 seed, uint256 offset, uint256 count) internal pure returns (uint256) {
        return (seed % count + offset) % count;
    }
}
