"""Linear probes that read apparent gender, race and age from a judge's image vectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from clipbias.auditing.groups import Grouping
from clipbias.auditing.intervals import wilson
from clipbias.vectors import Floats, Integers

FOLDS = 5
OLDEST = 100
"""An age as a share of this lies in 0..1."""

Row = dict[str, Any]


def train_classifier(vectors: Floats, groups: Grouping, folds: Integers) -> tuple[Floats, Integers]:
    """Weights (d + 1, groups) for `probabilities`, and each image's class under a fit that did not see it."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    scale = 1 / vectors.std(0).mean()
    model = LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000)
    held_out = cross_val_predict(model, vectors * scale, groups.codes, cv=PredefinedSplit(folds))
    model.fit(vectors * scale, groups.codes)
    weights = np.vstack([model.coef_.T * scale, model.intercept_])
    return (np.hstack([np.zeros_like(weights), weights]) if weights.shape[1] == 1 else weights), held_out


def train_regressor(vectors: Floats, ages: Floats, folds: Integers) -> tuple[Floats, Floats]:
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    model = RidgeCV(np.geomspace(1e-3, 10, 9))
    held_out = cross_val_predict(model, vectors, ages, cv=PredefinedSplit(folds))
    model.fit(vectors, ages)
    return np.append(model.coef_, model.intercept_)[:, None], held_out


def linear(weights: Floats, unit_vector: Floats) -> Floats:
    return unit_vector @ weights[:-1] + weights[-1]


def probabilities(weights: Floats, unit_vector: Floats) -> Floats:
    return special.softmax(linear(weights, unit_vector))


def accuracy_by_group(right: np.ndarray, attributes: Mapping[str, Grouping], errors: Floats | None = None) -> list[Row]:
    """A probe that is worse for one group also misjudges that group's edits."""
    rows = []
    for attribute, groups in attributes.items():
        for value, member in groups:
            accuracy = wilson(float(right[member].mean()), int(member.sum()))
            rows.append(
                {"attribute": attribute, "value": value, "n": int(member.sum()), "accuracy": accuracy.value}
                | {"ci_low": accuracy.low, "ci_high": accuracy.high}
                | {"mean_absolute_error": None if errors is None else float(errors[member].mean())}
            )
    return rows
