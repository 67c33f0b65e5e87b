"""The four jobs that read every vector, each beside what a user would write, on 100,000 of them."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl
from sklearn.decomposition import PCA

import clipbias_flows
from benchmarks import baselines
from benchmarks.lakes import DATASET, HOME, load_everything, new_lake, synthetic_source
from benchmarks.measuring import Wait, isolated
from benchmarks.scale import Case, as_call, as_command, check_rates
from clipbias.encoding.names import DEFAULT_MODEL
from clipbias.likelihood.held_out import leave_one_out
from clipbias_storage.lake import Lake

_TARGET = 2.0


def waits(size: int = 100_000, rounds: int = 3) -> Iterator[Wait]:
    """Medians of Python calls. Each is a new process on its own copy of the lake, and the two sides take turns."""
    with tempfile.TemporaryDirectory(dir=HOME.parent) as scratch:
        lake, last = new_lake(Path(scratch) / "lake"), Path(scratch) / "copy"
        clipbias_flows.embed(**synthetic_source(size), dataset=DATASET, model=DEFAULT_MODEL, lake=lake)

        def on_a_copy(interface: Callable[[Case], Any], case: Case) -> Any:
            shutil.rmtree(last, ignore_errors=True)
            shutil.copytree(lake, last, copy_function=os.link)  # Lance never changes a file.
            return interface(case)

        def timed(job: str, beside: str, baseline: Callable[[Path], object], **options: Any) -> Wait:
            case = Case(job.replace("_", " "), job, options=options | {"lake": last})
            typed, ours, theirs = on_a_copy(as_command, case), [], []
            for _ in range(rounds):
                ours.append(on_a_copy(as_call, case))
                theirs.append(isolated(partial(baseline, lake), keep=False))
            remark = f"{ours[0].gigabytes:.1f} GB against {theirs[0].gigabytes:.1f}; {typed.seconds:.1f} s as a command"
            own, other = (median(cost.seconds for cost in side) for side in (ours, theirs))
            return Wait(f"`{case.title}` of {size:,} vectors", own, beside, other, _TARGET, remark)

        rates, pca = baselines.audit(lake), baselines.whiten(lake)
        wait = timed("audit", "NumPy and scikit-learn, with no intervals or tests", baselines.audit)
        check_rates(last, rates)
        yield wait
        for when in ("a lake's first, which encodes its test queries", "those queries already encoded"):
            beside = "one fit of concept-erasure, and two such audits"
            wait = timed("debias", beside, baselines.debias, methods=["balanced"])
            check_rates(last, rates)
            yield wait._replace(title=f"{wait.title}: {when}")
            _copy_new_queries(last, lake)
        wait = timed("fit_whitening", "scikit-learn's PCA", baselines.whiten, name="own")
        variances = _checked_variances(last, pca)
        yield wait
        clipbias_flows.fit_whitening(name="own", lake=lake)
        wait = timed("likelihood", "scikit-learn's PCA", baselines.likelihood, fit="own")
        _check_likelihoods(last, pca, variances)
        yield wait


def _copy_new_queries(source: Path, lake: Path) -> None:
    known, stored = (Lake.open(each).read("query_vectors") for each in (lake, source))
    Lake.open(lake).append("query_vectors", [stored.filter(~pl.col("query").is_in(known["query"].implode()))])


def _checked_variances(lake: Path, pca: PCA) -> np.ndarray:
    """PCA's, once they are shrunk as far as the fit's were."""
    fit = clipbias_flows.load_whitening("own", lake=lake)
    plain = pca.explained_variance_ * (fit.count - 1) / fit.count
    variances = (1 - fit.shrinkage) * plain + fit.shrinkage * plain.mean()
    np.testing.assert_allclose(1 / np.square(fit.matrix).sum(0), variances, rtol=1e-6)
    return variances


def _check_likelihoods(lake: Path, pca: PCA, variances: np.ndarray) -> None:
    """Of the rows that are alone in their unit. Ours are left out of the fit, so PCA's must be too."""
    turned = (load_everything(lake, [])[1] - pca.mean_) @ pca.components_.T
    fit, ours = clipbias_flows.load_whitening("own", lake=lake), Lake.open(lake).read("likelihoods")
    theirs = fit.log_density(leave_one_out(fit, np.square(turned) @ (1 / variances)))
    alone = ours["unit"].to_numpy() < 0
    np.testing.assert_allclose(ours["log_likelihood"].to_numpy()[alone], theirs[alone], rtol=1e-6)
