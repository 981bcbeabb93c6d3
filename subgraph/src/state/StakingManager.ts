import { NodeStakeChanged, Slashed } from "../../generated/types/StakingManager/StakingManager";
import { operatorAt } from "../operator";

export function onNodeStakeChanged(event: NodeStakeChanged): void {
  const operator = operatorAt(event.params.operator);
  operator.selfStake = event.params.selfStake;
  operator.delegatedStake = event.params.delegated;
  operator.save();
}

export function onSlashed(event: Slashed): void {
  const operator = operatorAt(event.params.operator);
  operator.slashed = operator.slashed.plus(event.params.amount);
  operator.save();
}
