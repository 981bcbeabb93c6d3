// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {vm} from "../../script/Vm.sol";
import {StakedJury} from "../../src/arbitration/StakedJury.sol";
import {Dispute, DisputeStatus} from "../../src/interfaces/IDisputeManager.sol";
import {Session, Status} from "../../src/interfaces/IPaymentManager.sol";
import {StakeActions} from "./StakeActions.sol";
import {Outcome} from "./World.sol";

/// @notice What clients, jurors and governance do about disputes. An action that is not possible does nothing.
abstract contract DisputeActions is StakeActions {
    /// @param ballots Two times in three, the jury sits at once.
    function raiseDispute(uint256 which, uint256 ballots) external {
        for (uint256 i = 0; i < sessions.length; ++i) {
            uint256 id = sessions[rotate(which, i, sessions.length)];
            Session memory session = payment.getSession(id);
            bool isOpen = session.status == Status.Open;
            if (disputes.disputeOfSession(id) != 0 || blacklisted[session.client]) continue;
            if (!isOpen && clock >= session.closedAt + 2 days) continue;

            raise(id);
            note(isOpen ? Outcome.Disputed : Outcome.DisputedAfterClose);
            if (ballots % 3 != 0) holdVote(ballots / 3);
            return;
        }
    }

    /// @notice The jury sits on the latest dispute until voting ends. Without the small juror there is no quorum.
    function holdVote(uint256 ballots) public {
        uint256 id = disputes.disputeCount();
        Dispute memory dispute = disputes.getDispute(id);
        if (dispute.status != DisputeStatus.Open || clock >= dispute.raisedAt + 1 days) return;
        uint256 present = ballots % 4 == 0 ? 1 : 2;
        bool[2] memory upholds = [ballots / 4 % 3 != 0, ballots / 12 % 2 == 0];

        if (dispute.arbitrator == address(jury)) {
            for (uint256 i = 0; i < present; ++i) {
                commitAs(jurors[i], id, upholds[i]);
            }
            waitUntil(dispute.raisedAt + 1 days);
        }
        for (uint256 i = 0; i < present; ++i) {
            vm.prank(jurors[i]);
            if (dispute.arbitrator == address(jury)) jury.reveal(id, upholds[i], SALT);
            else d.quorum.vote(id, upholds[i]);
        }
        waitUntil(dispute.raisedAt + 2 days);
    }

    /// @notice Takes each open dispute one step nearer its end, if one can be taken now.
    function advanceDisputes(uint256 first, uint256 ruling) public {
        uint256 count = disputes.disputeCount();
        for (uint256 i = 0; i < count; ++i) {
            uint256 id = rotate(first, i, count) + 1;
            if (disputes.statusOf(id) == DisputeStatus.Open) _advance(id, ruling % 2 == 0);
        }
    }

    function claimJuryFees() public {
        for (uint256 id = 1; id <= disputes.disputeCount(); ++id) {
            for (uint256 i = 0; i < jurors.length; ++i) {
                if (disputes.juryFeeOf(id, jurors[i]) == 0) continue;
                vm.prank(jurors[i]);
                disputes.claimJuryFee(id);
                note(Outcome.JuryFeeClaimed);
            }
        }
    }

    function _advance(uint256 id, bool ruling) private {
        Dispute memory dispute = disputes.getDispute(id);
        StakedJury court = StakedJury(dispute.arbitrator);
        uint256 atRisk = staking.slashableStakeOf(dispute.operator);
        bool unbonding = atRisk != staking.totalStakeOf(dispute.operator);

        if (court.hasVerdict(id)) {
            court.finalize(id);
            if (dispute.arbitrator == address(d.quorum)) note(Outcome.JudgedByOpenVote);
        } else if (clock >= dispute.staleAt) {
            disputes.resolveStale(id);
            note(Outcome.TimedOut);
        } else if (dispute.escalated) {
            vm.prank(timelock);
            court.rule(id, ruling);
            note(Outcome.RuledByGovernance);
        } else if (clock >= dispute.raisedAt + 2 days) {
            vm.prank(ruling ? dispute.client : dispute.operator);
            court.escalate(id);
            note(Outcome.Escalated);
        }

        if (disputes.statusOf(id) == DisputeStatus.Rejected) note(Outcome.Rejected);
        if (disputes.statusOf(id) != DisputeStatus.Upheld) return;
        note(Outcome.Upheld);
        if (unbonding) note(Outcome.UnbondingSlashed);
        if (atRisk != 0) _bookSlash(disputes.getDispute(id), atRisk);
    }

    function _bookSlash(Dispute memory dispute, uint256 atRisk) private {
        address node = dispute.operator;
        vm.assertLe(dispute.slashed, dispute.slashAmount, "no more is cut than the dispute said");
        // Each of the four kinds of stake has its cut rounded down.
        uint256 due = Math.min(dispute.slashed + 3, atRisk);
        vm.assertGe(due, Math.min(1_000e18, atRisk), "at least the fixed amount is cut");
        // The tally can fall short of what the operator had by rounding.
        vm.assertLe(dispute.reward, leastStake[node][node] * due / atRisk + 1000, "the reward is the operator's own");
        if (due == atRisk) note(Outcome.TotalSlash);

        nodeStake[node] -= dispute.slashed;
        address[3] memory holders = holdersOf(node);
        for (uint256 i = 0; i < holders.length; ++i) {
            (, uint256 parts) = positionOf(node, holders[i]);
            uint256 kept = leastStake[node][holders[i]] * (atRisk - due) / atRisk;
            // Each part is rounded down by itself.
            leastStake[node][holders[i]] = kept > parts ? kept - parts : 0;
        }
    }
}
