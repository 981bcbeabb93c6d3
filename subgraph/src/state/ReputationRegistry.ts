import { Rated } from "../../generated/types/ReputationRegistry/ReputationRegistry";
import { Rating } from "../../generated/types/schema";

export function onRated(event: Rated): void {
  const rating = new Rating(event.params.sessionId.toString());
  rating.session = rating.id;
  rating.operator = event.params.operator;
  rating.score = event.params.score;
  rating.weight = event.params.weight;
  rating.ratedAt = event.block.timestamp;
  rating.save();
}
