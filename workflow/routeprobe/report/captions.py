"""The title and caption of every table and figure."""

from routeprobe.report.names import FLIP_MARK

FLIP_NOTE = f"{FLIP_MARK} Flipped: the signed AUROC was under 50, so Eq. 3 reversed the score and the predictions."
_INTERVALS = "Brackets are 95% intervals over groups."
_BANDS = "Bands are 95% intervals over groups."

TABLES = {
    "verdicts": (
        "Verdicts",
        "A gain is the controlled AUROC with true evidence less that with mismatched evidence, in points, from a "
        "blend of each fold's best layers. The gap is the mean pool's gain less the last token's. A gain under the "
        f"missable size could have gone unseen. {_INTERVALS}",
    ),
    "protocols": (
        "The two protocols",
        "AUROC (%). Shuffled is the paper's protocol on labels shuffled within groups. The other columns are "
        f"controlled, with true evidence, mismatched evidence, no evidence and the claim's words. {_INTERVALS}",
    ),
    "controlled_probes": (
        "Controlled probes",
        "Whole groups are held out, and each fold's layer is chosen on its training claims (%). The p-value is from "
        f"shuffling labels within groups, so a claim's wording alone can make it small. {_INTERVALS}",
    ),
    "differences": (
        "Paired differences",
        "Each format's score less a baseline's, in points. Probes are controlled. Tests are two-sided, and Holm's "
        f"correction runs over the models and formats of each comparison. {_INTERVALS}",
    ),
    "model_scores": (
        "The model's answers, with and without parsing",
        "The margin is log P(Supported) less log P(Refuted) as a forced answer. Its AUROC needs neither a parsed "
        f"response nor an unbiased model (%). {_INTERVALS}",
    ),
    "mcnemar_controlled": (
        "Controlled probe against the model",
        "Accuracy (%) and McNemar's exact test for the controlled mean-pool probe. Only the probe got b claims right, "
        "and only the model c. The test treats claims as independent.",
    ),
    "last_token_probes": (
        "Best last-token probe (the paper's Table 1)",
        f"Corrected AUROC and macro-F1 (%) at the best layer. {_INTERVALS} They leave out the choice of layer.",
    ),
    "model_accuracy": (
        "The model's own answers (the paper's Table 2)",
        "Accuracy and macro-F1 (%). An unparsed answer counts as wrong. Paired claims have every format; "
        f"all claims include those with a table alone. {_INTERVALS}",
    ),
    "cot_ablation": (
        "Chain of thought (the paper's Table 3)",
        f"Accuracy and macro-F1 (%) on basic charts, with the standard and the chain-of-thought prompt. {_INTERVALS}",
    ),
    "claim_only": (
        "Claim-only probes (the paper's Table 4)",
        f"Best corrected mean-pool AUROC (%), without evidence and with the basic chart. {_INTERVALS}",
    ),
    "mcnemar": (
        "Probe against the model (the paper's Section 4)",
        "Accuracy (%) and McNemar's exact test for the best mean-pool probe. Only the probe got b claims right, and "
        "only the model c.",
    ),
    "attention": (
        "Attention to the image (the paper's Sections 4 and B.3)",
        "The last token's attention to the image over the image's share of tokens (%), at the final layer and averaged "
        "over layers. No sink leaves out the first token. Gini and CV are across image tokens, averaged over claims "
        f"and the layers that can see the image. {_INTERVALS}",
    ),
    "logit_lens": (
        "Logit lens",
        "The correct label's margin in logits, and the AUROC (%), at evenly spaced layers. The CSV has all. "
        f"{_INTERVALS}",
    ),
    "knockout": (
        "Attention knockout",
        "For each route, the window that lowers the correct label's margin most, in nats, with its change in accuracy "
        f"(points). The CSV has all windows. {_INTERVALS} They leave out the choice of window.",
    ),
    "patching": (
        "Activation patching",
        "The margin's gap between the two runs in nats, the share of it that the patch closes (%), and how often "
        "the answer follows the source where the runs disagree (%), at evenly spaced layers. The CSV has all. "
        f"{_INTERVALS}",
    ),
}

FIGURES = {
    "protocols": (
        "The two protocols side by side",
        "AUROC with 95% intervals. A paper-protocol score means little where shuffled labels reach it too. A "
        "controlled score shows use of the evidence only where it beats mismatched evidence.",
    ),
    "controlled_by_layer": ("Controlled AUROC by layer", "Signed AUROC with whole groups held out."),
    "auroc_by_layer": (
        "Probe AUROC by layer (the paper's Figures 2 and 6)",
        "Corrected AUROC. Hollow points were flipped by Eq. 3. A layer whose state is the same for all claims is "
        "left out.",
    ),
    "auroc_heatmap": (
        "Last-token AUROC (the paper's Figure 7)",
        f"Corrected AUROC by layer and format. {FLIP_MARK} marks a flipped score. Blank layers are the same for all "
        "claims.",
    ),
    "probe_vs_model": (
        "Probe against model (the paper's Figure 3)",
        f"The best mean-pool probe's accuracy beside the model's. * marks a probe that is ahead, {FLIP_MARK} a "
        "flipped one.",
    ),
    "image_attention": (
        "Attention to the image (the paper's Figure 4)",
        "The last token's attention to the image over the image's share of tokens; 1 is proportional, and under 0.2 is "
        "shaded. Dotted lines leave out the first token, an attention sink.",
    ),
    "attention_concentration": (
        "Concentration of attention (the paper's Figure 8)",
        "How unevenly the last token attends across image tokens, averaged over claims.",
    ),
    "format_similarity": (
        "Table-chart similarity (the paper's Figure 11)",
        "Cosine similarity of mean-pooled states. Dashed lines pair the table with another group's chart: what they "
        "share with the solid lines is not due to the data shown.",
    ),
    "error_examples": (
        "Error examples (the paper's Figure 10)",
        "Seeded samples where the mean-pool probe is right and the model wrong on charts, and the reverse on tables.",
    ),
    "logit_lens": (
        "At which depth does the answer appear?",
        "Each layer's state at the answer position is read through the final norm and the output head. The answer has "
        "appeared where the AUROC leaves 50 and stays away. If that happens for tables and never for charts, the chart "
        "does not reach the answer. A rise that the claim-only line shares can come from the wording alone. Early "
        f"layers may hold the answer in a form that the head can't read. {_BANDS}",
    ),
    "knockout": (
        "Which route does the answer need?",
        "Attention along one route is blocked in a window of layers. A dip below zero shows that the correct answer "
        "needs that route at that depth. A flat line shows no need, though another route may stand in. A dip for "
        f"tables that charts lack is a route that charts don't use. {_BANDS}",
    ),
    "patching": (
        "Where can the answer be moved?",
        "The table run's last-token state, or the twin chart's image-token states, replace the chart run's at one "
        "layer. The table's patch closes the gap from the depth at which the last token holds the answer, and always "
        "at the last layer. The twin's works until the image has been read. A share of a gap that can't be told from "
        f"zero is undefined. {_BANDS}",
    ),
}
