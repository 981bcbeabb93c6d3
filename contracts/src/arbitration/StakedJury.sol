// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {IArbitrator, JuryParams} from "../interfaces/IArbitrator.sol";
import {DisputeStatus, IDisputeManager, Party} from "../interfaces/IDisputeManager.sol";
import {IStakingManager} from "../interfaces/IStakingManager.sol";
import {Bounds} from "../libraries/Bounds.sol";

/// @param openedAt Weight is own stake at the end of the second before this one, if it is still bonded.
/// @param votingEndsAt The first second in which no vote counts: two thirds into the dispute's timeout.
/// @param escalated Whether governance may rule, after an appeal or for lack of a verdict.
/// @param quorum The weight that must vote.
struct Case {
    address client;
    uint48 openedAt;
    uint48 votingEndsAt;
    address operator;
    uint96 minJurorStake;
    uint96 upholdWeight;
    uint96 rejectWeight;
    bool escalated;
    uint96 quorum;
}

/// @notice A jury of operators, weighted by their own stake. Subclasses decide how a vote is cast.
/// @dev Its periods are fractions of the dispute's timeout, so no setting can make a dispute go stale during the vote.
abstract contract StakedJury is IArbitrator, Ownable {
    using SafeCast for uint256;

    uint256 private constant MAX_STAKE = 10_000_000e18;

    IDisputeManager public immutable disputeManager;
    IStakingManager public immutable staking;

    /// @notice Whether the juror's vote has been counted.
    mapping(uint256 disputeId => mapping(address juror => bool)) public hasVoted;

    JuryParams private _params;
    mapping(uint256 disputeId => Case) internal _cases;

    event ParamsSet(JuryParams params);
    event CaseOpened(uint256 indexed disputeId, uint256 votingEndsAt, uint256 quorum);
    event VoteCounted(uint256 indexed disputeId, address indexed juror, bool uphold, uint256 weight);
    event Escalated(uint256 indexed disputeId, address indexed by);
    event Appealed(uint256 indexed disputeId, address indexed by);
    event Ruled(uint256 indexed disputeId, bool upheld, bool byGovernance);

    error NotDisputeManager(address sender);
    error UnknownCase(uint256 disputeId);
    error CaseClosed(uint256 disputeId, DisputeStatus status);
    error PartyCannotJudge(address juror);
    error JurorStakeTooLow(uint256 stake, uint256 minJurorStake);
    error AlreadyVoted(uint256 disputeId, address juror);
    error VotingOver(uint256 disputeId, uint256 endedAt);
    error VotingNotOver(uint256 disputeId, uint256 endsAt);
    error NoVerdict(uint256 disputeId, uint256 upholdWeight, uint256 rejectWeight, uint256 quorum);
    error VerdictReady(uint256 disputeId);
    error NotAParty(address sender);
    error NotTheLoser(address sender);
    error AppealPeriodNotOver(uint256 disputeId, uint256 endsAt);
    error NotEscalated(uint256 disputeId);

    constructor(IDisputeManager disputes, IStakingManager stakes, address timelock, JuryParams memory initial)
        Ownable(timelock)
    {
        Bounds.checkAddress("disputeManager", address(disputes));
        Bounds.checkAddress("staking", address(stakes));
        disputeManager = disputes;
        staking = stakes;
        _setParams(initial);
    }

    /// @notice Applies to cases opened from now on.
    function setParams(JuryParams calldata next) external onlyOwner {
        _setParams(next);
    }

    /// @inheritdoc IArbitrator
    function openCase(uint256 disputeId, address client, address operator, uint32 timeout) external {
        require(msg.sender == address(disputeManager), NotDisputeManager(msg.sender));
        uint48 snapshot = Time.timestamp() - 1;
        uint256 eligible = staking.totalSelfStakeAt(snapshot) - staking.selfStakeAt(operator, snapshot);
        if (client != operator) eligible -= staking.selfStakeAt(client, snapshot);

        Case storage trial = _cases[disputeId];
        trial.client = client;
        trial.operator = operator;
        trial.openedAt = Time.timestamp();
        trial.votingEndsAt = Time.timestamp() + timeout * 2 / 3;
        trial.minJurorStake = _params.minJurorStake;
        trial.quorum = Math.max(_params.minQuorum, eligible * _params.quorumBps / 10_000).toUint96();
        emit CaseOpened(disputeId, trial.votingEndsAt, trial.quorum);
    }

    /// @notice Carries out the jury's verdict. Anyone may call it once the time to appeal, or to rule on one, is over.
    function finalize(uint256 disputeId) external {
        bool upheld = _verdict(disputeId);
        uint256 endsAt = disputeManager.staleAtOf(disputeId);
        require(Time.timestamp() >= endsAt, AppealPeriodNotOver(disputeId, endsAt));
        emit Ruled(disputeId, upheld, false);
        disputeManager.resolve(disputeId, upheld);
    }

    /// @notice The loser asks governance to overturn the verdict, which stands if no ruling comes.
    function appeal(uint256 disputeId) external {
        Party loser = _verdict(disputeId) ? Party.Operator : Party.Client;
        require(disputeManager.partyOf(disputeId, msg.sender) == loser, NotTheLoser(msg.sender));
        _cases[disputeId].escalated = true;
        emit Appealed(disputeId, msg.sender);
        disputeManager.extendTimeout(disputeId, loser, true);
    }

    /// @notice Asks governance to rule, after a tie or too few votes, and gives it the time to.
    /// @dev Not open to strangers, who could otherwise delay every dispute for free.
    function escalate(uint256 disputeId) external {
        Case storage trial = _votedCase(disputeId);
        Party party = disputeManager.partyOf(disputeId, msg.sender);
        require(party != Party.None, NotAParty(msg.sender));
        require(!hasVerdict(disputeId), VerdictReady(disputeId));
        trial.escalated = true;
        emit Escalated(disputeId, msg.sender);
        disputeManager.extendTimeout(disputeId, party, false);
    }

    /// @notice Governance's verdict, on a case that a party has brought to it.
    function rule(uint256 disputeId, bool upheld) external onlyOwner {
        require(_liveCase(disputeId).escalated, NotEscalated(disputeId));
        emit Ruled(disputeId, upheld, true);
        disputeManager.resolve(disputeId, upheld);
    }

    function params() external view returns (JuryParams memory) {
        return _params;
    }

    function getCase(uint256 disputeId) external view returns (Case memory) {
        return _knownCase(disputeId);
    }

    /// @inheritdoc IArbitrator
    function hasVerdict(uint256 disputeId) public view returns (bool) {
        Case storage trial = _cases[disputeId];
        return Time.timestamp() >= trial.votingEndsAt && trial.upholdWeight != trial.rejectWeight
            && uint256(trial.upholdWeight) + trial.rejectWeight >= trial.quorum;
    }

    /// @notice The weight of the juror's vote. Reverts with the reason if it may not sit on this case.
    function jurorWeight(uint256 disputeId, address juror) public view returns (uint256 weight) {
        Case storage trial = _knownCase(disputeId);
        require(juror != trial.client && juror != trial.operator, PartyCannotJudge(juror));
        weight = Math.min(staking.selfStakeAt(juror, trial.openedAt - 1), staking.selfStakeOf(juror));
        require(weight >= trial.minJurorStake, JurorStakeTooLow(weight, trial.minJurorStake));
    }

    function _countVote(uint256 disputeId, bool uphold) internal {
        Case storage trial = _liveCase(disputeId);
        require(Time.timestamp() < trial.votingEndsAt, VotingOver(disputeId, trial.votingEndsAt));
        require(!hasVoted[disputeId][msg.sender], AlreadyVoted(disputeId, msg.sender));
        uint96 weight = jurorWeight(disputeId, msg.sender).toUint96();

        hasVoted[disputeId][msg.sender] = true;
        if (uphold) trial.upholdWeight += weight;
        else trial.rejectWeight += weight;
        emit VoteCounted(disputeId, msg.sender, uphold, weight);
        disputeManager.recordJuror(disputeId, msg.sender, weight, uphold);
    }

    function _knownCase(uint256 disputeId) internal view returns (Case storage trial) {
        trial = _cases[disputeId];
        require(trial.client != address(0), UnknownCase(disputeId));
    }

    function _liveCase(uint256 disputeId) internal view returns (Case storage trial) {
        trial = _knownCase(disputeId);
        DisputeStatus status = disputeManager.statusOf(disputeId);
        require(status == DisputeStatus.Open, CaseClosed(disputeId, status));
    }

    function _verdict(uint256 disputeId) private view returns (bool upheld) {
        Case storage trial = _votedCase(disputeId);
        require(hasVerdict(disputeId), NoVerdict(disputeId, trial.upholdWeight, trial.rejectWeight, trial.quorum));
        return trial.upholdWeight > trial.rejectWeight;
    }

    function _votedCase(uint256 disputeId) private view returns (Case storage trial) {
        trial = _liveCase(disputeId);
        require(Time.timestamp() >= trial.votingEndsAt, VotingNotOver(disputeId, trial.votingEndsAt));
    }

    function _setParams(JuryParams memory next) private {
        Bounds.check("minJurorStake", next.minJurorStake, 1e18, MAX_STAKE);
        Bounds.check("minQuorum", next.minQuorum, next.minJurorStake, MAX_STAKE);
        Bounds.check("quorumBps", next.quorumBps, 100, 5000);
        _params = next;
        emit ParamsSet(next);
    }
}
