"""Sentences that explain the causal tests' terms. Each caption has them, as it may stand alone in a paper."""

FORCED = "Answers are forced: the model's answer is the label whose tokens it finds more probable."
MARGIN = "The margin is the correct label's log-probability less the other's, in nats, with both labels weighed alike."
