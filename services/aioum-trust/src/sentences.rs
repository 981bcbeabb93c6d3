//! The contracts' errors as sentences.

use aioum_chain::Revert;

use crate::{DisputeStatus, ProposalState, Zai, unit::Unit};

/// `{field}` is one of the error's figures, and `{field:kind}` says how to write it.
#[rustfmt::skip]
const SENTENCES: &[(&str, &str)] = &[
    ("OutOfBounds", "{parameter:name} must be from {min:bound} to {max:bound}, not {value:bound}"),
    ("ZeroAddress", "{parameter:name} cannot be the zero address"),
    ("ZeroAmount", "the amount must be above zero"),
    ("NotAContract", "there is no contract at {account}"),
    ("NothingOwed", "nothing is owed to this account"),
    ("OwnableUnauthorizedAccount", "only governance may do this, not {account}"),

    ("BelowMinSelfStake", "own stake would be {selfStake:zai}, and it must be at least {minSelfStake:zai} or nothing"),
    ("NotAnOperator", "{operator} has too little stake of its own to take delegations"),
    ("SelfDelegation", "an operator adds to its own stake with `aioum stake stake`"),
    ("PoolTooDiluted", "{operator} has been slashed too often to take new delegations"),
    ("InsufficientStake", "{amount:zai} is more than the {staked:zai} that this account has on that node"),
    ("NoRewards", "{holder} has no rewards in the token {asset} on the node of {operator}"),
    ("UnknownUnbonding", "there is no unbonding {id}, or it has been withdrawn"),
    ("NotUnbondingHolder", "unbonding {id} belongs to {holder}"),
    ("StillUnbonding", "unbonding {id} can be withdrawn from {maturesAt:time}"),
    ("HeldByDispute", "unbonding {id} waits for a dispute or a slash against {operator}, or for a case that it judged; see `aioum dispute show` and `aioum juror show`"),
    ("StakeTokenAsReward", "ZAI cannot be a reward asset"),
    ("TooManyRewardAssets", "there can be at most {max} reward assets"),

    ("NotStaked", "{operator} has too little stake of its own to list a service; add some with `aioum stake stake`"),
    ("UnknownService", "there is no service {serviceId}"),
    ("NotServiceOperator", "the service belongs to {operator}, not to {caller}"),
    ("ServiceNotActive", "service {serviceId} has been delisted"),
    ("NotAToken", "{asset} is not a token"),
    ("DecimalsDiffer", "{asset} has {decimals} decimals and not {expected}, so it needs a price of its own"),
    ("StillListed", "service {serviceId} holds its bond until it is delisted"),
    ("BondLocked", "the bond can be withdrawn from {releaseAt:time}"),
    ("NoBond", "the bond of service {serviceId} has been withdrawn already"),

    ("BondNotReceived", "the token delivered {received} units of a bond of {expected}"),
    ("UnknownDispute", "there is no dispute {disputeId}"),
    ("DisputeClosed", "dispute {disputeId} is closed: it was {status:dispute}"),
    ("NotDisputedOperator", "only the disputed operator {operator} or its node key may answer, not {sender}"),
    ("AlreadyEscalated", "dispute {disputeId} is before governance already"),
    ("AlreadyStale", "dispute {disputeId} could be put before governance until {staleAt:time}"),
    ("NotStale", "dispute {disputeId} can be closed as stale from {staleAt:time}"),
    ("VerdictReady", "dispute {disputeId} has a verdict, which the loser may `aioum dispute appeal` and anyone may then `aioum dispute finalize`"),
    ("NoSlashWaiting", "dispute {disputeId} has no slash that waits to be cut"),
    ("SlashMustWait", "the slash of dispute {disputeId} waits for the cap until {readyAt:time}"),
    ("VoteNotOverturned", "{juror} has no vote on dispute {disputeId} that an appeal overturned, or has been slashed for it already"),
    ("NoJuryFee", "{juror} has no fee to claim for dispute {disputeId}; it is paid once, after the close, to those whose votes counted and were not overturned"),

    ("UnknownCase", "this jury has no case for dispute {disputeId}"),
    ("CaseClosed", "dispute {disputeId} is closed: it was {status:dispute}"),
    ("PartyCannotJudge", "{juror} is a party to the dispute, so it cannot judge it"),
    ("JurorStakeTooLow", "a juror needs {minJurorStake:zai} of own stake that has been bonded since before the dispute, and this account has {stake:zai}"),
    ("AlreadyVoted", "the vote of {juror} on dispute {disputeId} has been counted already"),
    ("VotingOver", "voting on dispute {disputeId} ended at {endedAt:time}"),
    ("VotingNotOver", "voting on dispute {disputeId} lasts until {endsAt:time}"),
    ("NoVerdict", "dispute {disputeId} has no verdict, with {upholdWeight:zai} to uphold, {rejectWeight:zai} to reject and a quorum of {quorum:zai}; a party may escalate it"),
    ("NotAParty", "only the client or the operator may escalate, not {sender}"),
    ("NotTheLoser", "only the party that the verdict went against may appeal, not {sender}"),
    ("AppealPeriodNotOver", "the verdict on dispute {disputeId} can be appealed or overturned until {endsAt:time}"),
    ("NotEscalated", "governance can rule on dispute {disputeId} only after it is escalated or appealed"),
    ("CommitPeriodOver", "votes on dispute {disputeId} could be committed until {endedAt:time}"),
    ("RevealNotStarted", "votes on dispute {disputeId} can be revealed from {startsAt:time}"),
    ("AlreadyCommitted", "{juror} has committed a vote on dispute {disputeId} already, and it cannot be changed"),
    ("NotCommitted", "{juror} committed no vote on dispute {disputeId}"),
    ("CommitmentMismatch", "this is not the vote that {juror} committed on dispute {disputeId}"),

    ("UnknownValidation", "there is no validation {id}"),
    ("PartyCannotValidate", "{validator} asked for this validation or is its subject, so it cannot respond"),
    ("ValidatorStakeTooLow", "a validator needs {minValidatorStake:zai} of own stake from before the request, and this account has {stake:zai}"),
    ("AlreadyResponded", "{validator} has responded to validation {id} already"),

    ("MintTooSoon", "ZAI can be minted once a year, and next from {nextMintAt:time}"),
    ("ERC20ExceededCap", "the supply would be {increasedSupply:zai}, above the cap of {cap:zai}"),
    ("GovernorNonexistentProposal", "there is no proposal {proposalId}"),
    ("GovernorInsufficientProposerVotes", "proposing takes votes of {threshold:zai}, and {proposer} has {votes:zai}; ZAI counts only after `aioum gov delegate`"),
    ("GovernorRestrictedProposer", "the description reserves this proposal for another account than {proposer}"),
    ("GovernorAlreadyCastVote", "{voter} has voted on this proposal already"),
    ("GovernorUnexpectedProposalState", "this cannot be done while proposal {proposalId} is {current:proposal}"),
    ("GovernorUnableToCancel", "only its proposer can cancel a proposal, and only before voting starts"),
    ("TimelockUnexpectedOperationState", "the timelock does not hold this proposal as ready"),
];

/// A contract's error as a sentence with its figures, if it is one that a role can meet.
pub fn explain(revert: &Revert) -> Option<String> {
    let unit =
        revert.field("parameter").and_then(|name| Unit::of_parameter(name.trim_matches('"')));
    let own = revert.sentence_from(SENTENCES, |figure, kind| written(figure, kind, unit));
    own.or_else(|| revert.sentence())
}

fn written(figure: &str, kind: &str, unit: Option<Unit>) -> Option<String> {
    Some(match kind {
        "name" => figure.trim_matches('"').to_owned(),
        "zai" => Zai(figure.parse().ok()?).to_string(),
        "bound" => unit?.write(figure.parse().ok()?)?,
        "dispute" => DisputeStatus::from_code(figure.parse().ok()?)?.to_string(),
        "proposal" => ProposalState::from_code(figure.parse().ok()?)?.to_string(),
        _ => return None,
    })
}
