"""The baseline that needs no model: a probe on the words of the claim."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline


def bag_of_words_scores(claims: np.ndarray, labels: np.ndarray, folds: np.ndarray, C: float) -> np.ndarray:
    """Return held-out scores, (claims,), from which words each claim holds.

    The counts are left unscaled, as scaling would favour rare words.
    """
    words = CountVectorizer(binary=True, token_pattern=r"\w+|[^\w\s]")
    probe = make_pipeline(words, LogisticRegression(C=C, tol=1e-8, max_iter=10_000))
    return cross_val_predict(probe, list(claims), labels, cv=PredefinedSplit(folds), method="decision_function")
