"""The terms of the report, each of which the page explains where it first appears."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Term(NamedTuple):
    """A word of the report, with its meaning and the pattern by which it is found in any letter case."""

    name: str
    pattern: str
    meaning: str


TERMS = (
    Term(
        "Group",
        r"groups?",
        "Claims that belong together, such as those about one chart. Intervals resample whole groups.",
    ),
    Term(
        "Label",
        r"labels?",
        "The right answer to a claim. The evidence is what the claim is checked against: a chart, a table or a text.",
    ),
    Term("Format", r"formats?", "One way of showing the evidence, such as an image or a table written as text."),
    Term(
        "Basic chart",
        r"basic charts?",
        "The name of a format. It is the data's own image where a claim has one, and else bars that routeprobe draws.",
    ),
    Term(
        "Symbol, line and swapped charts",
        r"(symbol|line|swapped) charts?",
        "The same values as bars with symbols in place of colours, as lines, and with rows and columns exchanged.",
    ),
    Term(
        "Probe",
        r"probes?",
        "A linear classifier that is trained to read the label from the model's hidden states, and is scored on "
        "held-out claims, which it was not trained on.",
    ),
    Term(
        "Hidden state",
        r"states?",
        "The vector of numbers that the model holds for one token, a piece of the text or image, at one layer.",
    ),
    Term("Layer", r"layers?", "One of the steps in which the language model works on its input. Layer 0 is the input."),
    Term(
        "AUROC",
        r"AUROC",
        "How often a score ranks a true claim above a false one. 50 is guessing and 100 is perfect. Unlike accuracy, "
        "it is not lowered by a lean towards one answer. The model's own score is its margin.",
    ),
    Term(
        "Margin",
        r"margins?",
        "How much the model prefers one answer when it is forced to give one: the difference between the two answers' "
        "log-probabilities.",
    ),
    Term("Unparsed", r"unparsed", "A response in which no answer could be found."),
    Term(
        "Controlled",
        r"controlled",
        "A probe that is tested on whole groups that it has not seen. Its layer is chosen on its training claims "
        "alone, and its score is never turned round.",
    ),
    Term(
        "Pooling",
        r"pooling|pool(ed)?|last[- ]token",
        "Which tokens' states a probe reads. The last token is the position from which the model answers. The mean "
        "pool averages all of the prompt's tokens; image tokens and text tokens average one kind. A model that "
        "thinks also has the token before the answer, which ends its own reasoning.",
    ),
    Term(
        "Holm p",
        r"Holm|p-values?",
        "A p-value is how often chance alone would give so large a difference. Holm's correction raises it for the "
        "number of tests that were made together.",
    ),
    Term(
        "Counterbalanced set",
        r"counterbalanced",
        "Two pieces of evidence and two opposite claims, each true of one piece and false of the other. Neither the "
        "wording nor the evidence alone tells the label.",
    ),
    Term("Shape", r"shape|\d+ ?x ?\d+", "The rows and columns of values in each chart of the diagnosis, such as 4x1."),
    Term(
        "The five stages",
        r"stages?",
        "Seen: the chart's values can be read from the states of the image tokens. Computed: the label can be read "
        "from the states of the text. Routed: it can be read at the last token. Preferred: the margin follows it. "
        "Answered: the response is right.",
    ),
    Term(
        "Encoder and projector",
        r"encoders?|projectors?",
        "The image encoder turns pixels into features, and the projector turns those into the tokens that the decoder, "
        "the language model, reads.",
    ),
    Term("Logit", r"logits?", "The model's score for a next token, before it is turned into a probability."),
    Term("Nat", r"nats", "The unit of a margin. One nat more makes an answer's odds 2.7 times as high."),
    Term("Output head", r"output head", "The model's last step, which normalises a state and turns it into logits."),
    Term(
        "Mismatched evidence",
        r"mismatched",
        "The same claim with another group's evidence. What a score keeps there does not come from the right evidence.",
    ),
    Term("Claim only", r"claim[- ]only", "The claim with no evidence, which shows what its wording gives away."),
    Term("Bag of words", r"bag of words", "A classifier on the claim's words alone, without the model."),
    Term(
        "Shuffled",
        r"shuffl\w+",
        "The same probe on labels that were exchanged at random within each group. It shows what chance scores.",
    ),
    Term("Reference format", r"reference format", "The format that the others are compared with, where it was run."),
    Term("Fold", r"folds?", "One of the parts into which the claims are split. Each is held out in turn."),
    Term(
        "Protocol of Kumar et al.",
        r"Kumar",
        "The method of “Encoded but Not Routed”. A probe leaves out one claim at a time, and the best layer is chosen "
        "on the claims that are scored, so it can score high with no signal.",
    ),
    Term(
        "Flipped",
        r"flipped|signed|corrected AUROC",
        "The signed AUROC is the one measured. The corrected AUROC of Kumar et al. flips one under 50 to 100 less it.",
    ),
    Term(
        "McNemar's test",
        r"McNemar",
        "Compares two ways of answering by the claims that only one of them gets right.",
    ),
    Term(
        "Macro-F1",
        r"F1",
        "For each label, the harmonic mean of how often that answer is right and how often the label is found, "
        "averaged over both labels. Always giving one answer scores low on it.",
    ),
    Term(
        "Chain of thought", r"chain[- ]of[- ]thought|CoT", "The model is asked to describe the chart before it answers."
    ),
    Term("Attention", r"attention", "The weights with which one token draws on the tokens before it. They sum to 1."),
    Term(
        "Attention head",
        r"heads",
        "One of the parts of a layer, each of which attends in its own way. Its output is what it draws from tokens.",
    ),
    Term("Attention sink", r"sink", "A token, often the first, that takes much attention whatever it holds."),
    Term(
        "Gini and CV",
        r"Gini|coefficient of variation",
        "The Gini coefficient and the coefficient of variation are 0 where attention is spread evenly, and grow as "
        "it gathers on few tokens.",
    ),
    Term("Cosine similarity", r"cosine", "1 where two vectors point the same way, and 0 where they are unrelated."),
    Term("Twin", r"twins?", "The other piece of evidence for the same claim, under which its label is the opposite."),
    Term("Steering", r"steering", "Adding a vector to the hidden states while the model runs."),
    Term(
        "Trial",
        r"trials?",
        "Asking the model again with one thing changed, such as the true table in place of the image. A wrong answer's "
        "trials give its cause.",
    ),
    Term("Variant", r"variants?", "The same study with some settings changed."),
    Term("Slice", r"slices?", "The claims that have one value in a column of the claims file."),
)
_FOR_QUESTIONS_TOO = (
    *("Format", "Layer", "Pooling", "Holm p", "Logit", "Nat", "Output head", "Reference format"),
    *("Attention", "Attention head", "Attention sink", "Gini and CV", "Trial", "Variant"),
    *("Shape", "Encoder and projector"),
)
QUESTION_TERMS = (
    Term(
        "The rule “relaxed”",
        r"relaxed",
        "ChartQA's scoring. A number is right within 5% of the stated answer, and 12% is read as 0.12. An answer of 0, "
        "and all else, must be the same text in any letter case. For a choice, every rule wants the letter.",
    ),
    Term(
        "The rule “exact”",
        r"rule “exact",
        "The response must be the stated answer, in any letter case. For a choice, it must be the letter.",
    ),
    Term(
        "The rule “anls”",
        r"anls",
        "The response must be the stated answer but for at most half of its characters. This is the share that passes "
        "DocVQA's threshold, and not its mean similarity. For a choice, every rule wants the letter.",
    ),
    Term(
        "In substance",
        r"in substance",
        "Scored by fixed rules that follow a careful reader. They accept 47% for 47, 5,627 for 5627, an answer inside "
        "a sentence and a list in another order. A number may still miss by 5%, but a year must be exact.",
    ),
    Term(
        "Group",
        r"groups?|intervals?",
        "Questions that belong together, such as those about one chart. Intervals resample whole groups.",
    ),
    Term("Log", r"logs?(?!-)", "A file of answers that a model gave elsewhere. They count as the format Chart."),
    Term("No evidence", r"no evidence", "The question alone, which shows what a model gets right by guessing."),
    Term(
        "Skill",
        r"skills?",
        "What it takes to work the answer out from the table: to read one value, or to compare, count, add and so on. "
        "It is found by a search, which gives “not found” where it is not sure or there is no table.",
    ),
    Term(
        "McNemar's test",
        r"McNemar",
        "Compares two ways of answering by the questions that only one of them gets right.",
    ),
    Term("Slice", r"slices?", "The questions that have one value in a column of the dataset or the log."),
    Term("Foil", r"foils?", "A wrong answer of the same type as the stated one, which that is set against."),
    Term(
        "Margin",
        r"margins?",
        "How much the model prefers the stated answer to its foil: the difference between their log-probabilities.",
    ),
    Term(
        "Probe",
        r"probes?",
        "A linear classifier that is trained to read the stated answer from the model's hidden states, and is scored "
        "on held-out questions, which it was not trained on.",
    ),
    Term(
        "AUROC",
        r"AUROC",
        "How often a score ranks a question that has a given answer above one that has another. 50 is guessing and 100 "
        "is perfect.",
    ),
    Term("Fold", r"folds?", "One of the parts into which the questions are split. Each is held out in turn."),
    Term(
        "Counterbalanced set",
        r"counterbalanced",
        "Two charts and two opposite questions, each with the answer yes for one chart and no for the other. Neither "
        "the wording nor the chart alone tells the answer.",
    ),
    Term(
        "The five stages",
        r"stages?",
        "Seen: the chart's values can be read from the states of the image tokens. Computed: the answer can be read "
        "from the states of the text. Routed: it can be read at the last token. Preferred: the margin follows it. "
        "Answered: the response is right.",
    ),
    # A dataset "states" its answers.
    *(term._replace(pattern="hidden states?") for term in TERMS if term.name == "Hidden state"),
    *(term for term in TERMS if term.name in _FOR_QUESTIONS_TOO),
)


class Glossary:
    """The terms that a page has yet to explain."""

    def __init__(self, terms: Sequence[Term] = TERMS) -> None:
        self._unexplained = list(terms)

    def first_used_in(self, text: str) -> list[Term]:
        """Return the terms that no earlier text had, with any further ones that their meanings use."""
        found = [term for term in self._unexplained if re.search(rf"\b({term.pattern})\b", text, re.IGNORECASE)]
        if not found:
            return []
        self._unexplained = [term for term in self._unexplained if term not in found]
        return found + self.first_used_in(" ".join(term.meaning for term in found))
