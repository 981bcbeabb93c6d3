// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {DisputeParams} from "../interfaces/IDisputeManager.sol";
import {Bounds} from "../libraries/Bounds.sol";
import {Succession} from "../libraries/Succession.sol";

/// @notice Everything about disputes that governance decides. No change reaches the terms of an open dispute.
abstract contract DisputeConfig is Ownable {
    using Succession for Succession.Office;

    address public treasury;

    DisputeParams internal _params;
    Succession.Office private _arbitrator;
    /// @dev 10,000 whole bond tokens. A higher price would close the court to those it is for.
    uint256 private immutable MAX_PRICE;

    event ArbitratorSet(address indexed arbitrator, uint256 effectiveAt);
    event TreasurySet(address indexed treasury);
    event ParamsSet(DisputeParams params);

    error NotAContract(address account);

    constructor(address initialOwner, address initialTreasury, uint8 bondDecimals, DisputeParams memory initial)
        Ownable(initialOwner)
    {
        MAX_PRICE = 10_000 * 10 ** bondDecimals;
        _setTreasury(initialTreasury);
        _setParams(initial);
    }

    /// @notice Takes effect after 90 days, unless there is none yet. Naming the present one calls a change off.
    function setArbitrator(address next) external onlyOwner {
        require(next.code.length != 0, NotAContract(next));
        emit ArbitratorSet(next, _arbitrator.appoint(next));
    }

    function setTreasury(address next) external onlyOwner {
        _setTreasury(next);
    }

    function setParams(DisputeParams calldata next) external onlyOwner {
        _setParams(next);
    }

    function setDisputeTimeout(uint32 disputeTimeout) external onlyOwner {
        DisputeParams memory next = _params;
        next.disputeTimeout = disputeTimeout;
        _setParams(next);
    }

    /// @notice Judges the disputes raised now.
    function arbitrator() public view returns (address) {
        return _arbitrator.holder();
    }

    /// @notice The arbitrator last named, and the time from which it holds the office.
    function nextArbitrator() external view returns (address next, uint256 effectiveAt) {
        return (_arbitrator.next, _arbitrator.nextAt);
    }

    function params() external view returns (DisputeParams memory) {
        return _params;
    }

    function _setTreasury(address next) private {
        Bounds.checkAddress("treasury", next);
        treasury = next;
        emit TreasurySet(next);
    }

    function _setParams(DisputeParams memory next) private {
        Bounds.check("bondAmount", next.bondAmount, 1, MAX_PRICE);
        Bounds.check("juryFee", next.juryFee, 0, MAX_PRICE);
        Bounds.check("slashAmount", next.slashAmount, 1e18, 1_000_000e18);
        Bounds.check("slashBps", next.slashBps, 100, 2500);
        // Under half, so that an operator that disputes itself loses most of what is cut.
        Bounds.check("challengerRewardBps", next.challengerRewardBps, 0, 4000);
        Bounds.check("penaltyWeight", next.penaltyWeight, 1, 10_000e6);
        // Shorter than the shortest unbonding period.
        Bounds.check("disputeWindow", next.disputeWindow, 1 hours, 3 days);
        // The notice in `Succession` counts on these two upper bounds.
        Bounds.check("disputeTimeout", next.disputeTimeout, 1 days, 7 days);
        Bounds.check("escalationPeriod", next.escalationPeriod, 1 days, 30 days);
        _params = next;
        emit ParamsSet(next);
    }
}
