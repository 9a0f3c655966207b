"""The exact tests of whether states hold the evidence, and the rule that makes verdicts of them."""
