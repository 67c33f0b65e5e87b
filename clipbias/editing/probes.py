"""Linear probes that read apparent gender, race and age from a judge's image vectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from clipbias.auditing.groups import Grouping
from clipbias.auditing.intervals import share_interval
from clipbias.auditing.units import Units
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats, Integers

FOLDS = 5
OLDEST = 100
"""An age as a share of this lies in 0..1."""

Row = dict[str, Any]


def train_classifier(vectors: Floats, groups: Grouping, folds: Integers) -> tuple[Floats, Integers]:
    """Weights (d + 1, groups) for `probabilities`, and each image's class under a fit that did not see it."""
    from sklearn.linear_model import LogisticRegression

    # Centring changes only the intercept, and CLIP's vectors lie so far from zero that the solver crawls without it.
    mean, scale = vectors.mean(0), 1 / vectors.std(0).mean()
    features = ((vectors - mean) * scale).astype(np.float32)

    def fit_without(fold: int) -> Any:
        model = LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000)
        return model.fit(features[folds != fold], groups.codes[folds != fold])

    with threadpool_limits(1):  # NumPy's and SciPy's own threads would fight over the cores at every step.
        *trials, whole = on_all_cores(fit_without, range(FOLDS + 1))
    held_out = np.empty_like(groups.codes)
    for fold, model in enumerate(trials):
        held_out[folds == fold] = model.predict(features[folds == fold])
    weights = np.vstack([whole.coef_.T * scale, whole.intercept_ - whole.coef_ @ mean * scale])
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


def accuracy_by_group(
    right: np.ndarray, attributes: Mapping[str, Grouping], units: Units, errors: Floats | None = None
) -> list[Row]:
    """A probe that is worse for one group also misjudges that group's edits."""
    rows = []
    for attribute, groups in attributes.items():
        for value, member in groups:
            accuracy = share_interval(right[member], units[member])
            rows.append(
                {"attribute": attribute, "value": value, "n": int(member.sum()), "accuracy": accuracy.value}
                | {"ci_low": accuracy.low, "ci_high": accuracy.high}
                | {"mean_absolute_error": None if errors is None else float(errors[member].mean())}
            )
    return rows
