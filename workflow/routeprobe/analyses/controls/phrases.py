"""Sentences that explain a term in several captions, which must be clear without the report around them."""

AUROC = "An AUROC is the chance that a true claim is ranked above a false one, so 50% is guessing."
POOLINGS = (
    "A probe is a linear classifier of the model's states, either averaged over all tokens (mean pool) or at the "
    "token that answers (last token)."
)
REASONING = "A model that thinks is also probed before the answer, where a probe can read the text of its reasoning."
CONTROLLED = (
    "A controlled probe is scored on held-out groups (claims that share evidence), at a layer chosen without them."
)
KUMAR = (
    "The protocol of Kumar et al. holds out claims singly or in folds, takes the best layer, and flips an AUROC "
    "under 50% to 100% less it."
)
MISMATCHED = "Mismatched evidence is another group's."
UNPARSED = "An answer that could not be parsed counts as wrong."
MARGIN = "The margin is how far the model's log-probabilities favour one answer over the other."
