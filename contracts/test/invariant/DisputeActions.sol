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
    /// @dev A node's stake before a call that may slash it.
    struct Exposure {
        address node;
        uint256 atRisk;
        uint256 own;
        uint256 held;
    }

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

    /// @notice Every open session of one node is disputed, and the jury upholds them all.
    function raiseManyDisputes(uint256 who) external {
        uint256 first = disputes.disputeCount() + 1;
        for (uint256 i = 0; i < sessions.length; ++i) {
            Session memory session = payment.getSession(sessions[i]);
            if (session.operator != operators[who % 2] || session.status != Status.Open) continue;
            if (disputes.disputeOfSession(sessions[i]) == 0 && !blacklisted[session.client]) raise(sessions[i]);
        }
        _sit(first, 2, [true, true]);
    }

    /// @notice The jury sits on the latest dispute until voting ends. Without the small juror there is no quorum.
    function holdVote(uint256 ballots) public {
        uint256 id = disputes.disputeCount();
        Dispute memory dispute = disputes.getDispute(id);
        if (dispute.status != DisputeStatus.Open || clock >= dispute.raisedAt + 1 days) return;
        _sit(id, ballots % 4 == 0 ? 1 : 2, [ballots / 4 % 3 != 0, ballots / 12 % 2 == 0]);
    }

    /// @notice Takes each open dispute one or two steps nearer its end, if voting is over.
    function advanceDisputes(uint256 first, uint256 choice) public {
        uint256 count = disputes.disputeCount();
        for (uint256 i = 0; i < count; ++i) {
            uint256 id = rotate(first, i, count) + 1;
            Dispute memory dispute = disputes.getDispute(id);
            if (dispute.status != DisputeStatus.Open || clock < dispute.raisedAt + 2 days) continue;
            bool contests = clock < dispute.staleAt && !dispute.escalated && choice % 2 == 0;
            if (contests) _contest(id, choice / 2 % 2 == 0);
            if (!contests || choice / 4 % 2 == 0) _conclude(id, choice / 8);
        }
    }

    /// @notice Waits for the cap where a slash waits, and carries it out.
    function executeWaitingSlashes() public {
        bool[2] memory cutNow;
        for (uint256 id = 1; id <= disputes.disputeCount(); ++id) {
            Dispute memory dispute = disputes.getDispute(id);
            if (dispute.slashWaiting == 0) continue;
            // What is left of a cut is paid out at once.
            if (!cutNow[dispute.operator == operator ? 0 : 1]) waitUntil(staking.slashCapResetsAt(dispute.operator));
            cutNow[dispute.operator == operator ? 0 : 1] = true;
            Exposure memory before = _exposureOf(dispute.operator);
            disputes.executeSlash(id);
            _bookSlash(before);
            note(Outcome.SlashExecuted);
        }
    }

    /// @notice Each juror is paid or slashed for each closed case. One that is slashed stakes as much again.
    function dischargeJurors() public {
        for (uint256 id = 1; id <= disputes.disputeCount(); ++id) {
            for (uint256 i = 0; i < jurors.length; ++i) {
                if (disputes.isOverturned(id, jurors[i])) {
                    waitUntil(Math.min(staking.slashCapResetsAt(jurors[i]), disputes.getDispute(id).raisedAt + 14 days));
                    uint256 staked = staking.selfStakeOf(jurors[i]);
                    disputes.slashJuror(id, jurors[i]);
                    uint256 lost = staked - staking.selfStakeOf(jurors[i]);
                    _bookCut(jurors[i], lost, staked);
                    if (lost != 0) stakeAs(jurors[i], lost);
                    note(Outcome.JurorSlashed);
                } else if (disputes.juryFeeOf(id, jurors[i]) != 0) {
                    vm.prank(jurors[i]);
                    disputes.claimJuryFee(id);
                    note(Outcome.JuryFeeClaimed);
                }
            }
        }
    }

    /// @dev Votes on every dispute from `first` on. They were raised at the same time.
    function _sit(uint256 first, uint256 present, bool[2] memory upholds) private {
        uint256 last = disputes.disputeCount();
        if (first > last) return;
        Dispute memory dispute = disputes.getDispute(first);
        bool sealedVotes = dispute.arbitrator == address(jury);
        for (uint256 id = first; sealedVotes && id <= last; ++id) {
            for (uint256 i = 0; i < present; ++i) {
                commitAs(jurors[i], id, upholds[i]);
            }
        }
        if (sealedVotes) waitUntil(dispute.raisedAt + 1 days);
        for (uint256 id = first; id <= last; ++id) {
            for (uint256 i = 0; i < present; ++i) {
                vm.prank(jurors[i]);
                if (sealedVotes) jury.reveal(id, upholds[i], SALT);
                else d.quorum.vote(id, upholds[i]);
            }
        }
        waitUntil(dispute.raisedAt + 2 days);
    }

    function _contest(uint256 id, bool byClient) private {
        Dispute memory dispute = disputes.getDispute(id);
        StakedJury court = StakedJury(dispute.arbitrator);
        if (!court.hasVerdict(id)) {
            vm.prank(byClient ? dispute.client : dispute.operator);
            court.escalate(id);
            note(Outcome.Escalated);
            return;
        }
        bool upheld = court.getCase(id).upholdWeight > court.getCase(id).rejectWeight;
        if (!upheld && blacklisted[dispute.client]) return;
        vm.prank(upheld ? dispute.operator : dispute.client);
        court.appeal(id);
        note(Outcome.Appealed);
    }

    function _conclude(uint256 id, uint256 choice) private {
        Dispute memory dispute = disputes.getDispute(id);
        StakedJury court = StakedJury(dispute.arbitrator);
        Exposure memory before = _exposureOf(dispute.operator);
        bool unbonding = before.own != staking.selfStakeOf(dispute.operator);

        if (dispute.escalated && clock < dispute.staleAt && choice % 4 != 0) {
            vm.prank(timelock);
            court.rule(id, choice / 4 % 2 == 0);
            note(Outcome.RuledByGovernance);
        } else if (court.hasVerdict(id)) {
            waitUntil(dispute.staleAt);
            court.finalize(id);
            if (dispute.appealed) note(Outcome.AppealLapsed);
            if (dispute.arbitrator == address(d.quorum)) note(Outcome.JudgedByOpenVote);
        } else {
            waitUntil(dispute.staleAt);
            disputes.resolveStale(id);
            note(Outcome.TimedOut);
        }

        dispute = disputes.getDispute(id);
        if (dispute.status == DisputeStatus.Upheld) {
            note(Outcome.Upheld);
            if (dispute.slashWaiting != 0) note(Outcome.SlashDeferred);
            if (dispute.slashed != 0 && unbonding) note(Outcome.UnbondingSlashed);
            _bookSlash(before);
        } else {
            if (dispute.status == DisputeStatus.Rejected) note(Outcome.Rejected);
            if (dispute.frozeEscrow) _checkTheNodeCollects(dispute.sessionId, choice / 8 % 2 == 0);
        }
    }

    /// @param atOnce Otherwise the session is left to the other actions.
    function _checkTheNodeCollects(uint256 id, bool atOnce) private {
        Session memory session = payment.getSession(id);
        assertStatus(id, Status.Open);
        vm.assertGe(session.deadline, clock + 1 days, "the node has a whole timeout to collect");
        if (!atOnce) return;

        uint256 signed = highestSigned[id];
        vm.prank(session.operator);
        payment.settle(id, signed, voucher(session.client, id, signed));
        vm.assertEq(payment.getSession(id).spent, signed, "without an upheld dispute a node collects every voucher");
        if (signed > session.spent) note(Outcome.CollectedAfterDispute);
    }

    function _exposureOf(address node) private view returns (Exposure memory exposure) {
        exposure.node = node;
        exposure.atRisk = staking.slashableStakeOf(node);
        (exposure.own,) = positionOf(node, node);
        exposure.held = zai.balanceOf(address(staking));
    }

    function _bookSlash(Exposure memory before) private {
        address node = before.node;
        uint256 slashed = before.held - zai.balanceOf(address(staking));
        if (before.atRisk == 0) return;
        _bookCut(node, slashed, before.atRisk);
        nodeStake[node] -= slashed;
        (uint256 own,) = positionOf(node, node);
        ownLoss[node] += before.own - own;

        // Each of the four kinds of stake has its cut rounded down, and so has the delegators' part.
        uint256 due = Math.min(slashed + 4, before.atRisk);
        address[3] memory holders = holdersOf(node);
        for (uint256 i = 0; i < holders.length; ++i) {
            (, uint256 parts) = positionOf(node, holders[i]);
            uint256 kept = leastStake[node][holders[i]] * (before.atRisk - due) / before.atRisk;
            // Each part is rounded down by itself.
            leastStake[node][holders[i]] = kept > parts ? kept - parts : 0;
        }
    }

    function _bookCut(address node, uint256 slashed, uint256 outOf) private {
        cuts[node].push(Cut({time: clock, fraction: slashed * 1e18 / outOf}));
    }
}
