"""`debias`: audit a dataset under each mitigation, compare them, and recommend one or none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np

from clipbias.auditing.audit import Labels
from clipbias.cores import on_all_cores
from clipbias.debiasing import comparison, splits
from clipbias.debiasing.comparison import PLAIN
from clipbias.debiasing.methods import Images, available, pick
from clipbias.debiasing.mitigation import Mitigation
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats, Integers, Mask, cosines, unit
from clipbias_flows.jobs.auditing.audit import write_plain_audit
from clipbias_flows.jobs.auditing.scoring import INTERSECTION, Subjects
from clipbias_flows.jobs.debiasing.fit_subspace import subspace_fit
from clipbias_flows.jobs.debiasing.mitigations import words_of, write_mitigations
from clipbias_flows.jobs.report import check_output_name, publish_report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.progress import progress
from clipbias_storage.datasets import Dataset
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.runs import Run

MIN_IMAGES = 40
_MOST_FITTED = 40_000
_MOST_COMPARED = 5000


def debias(
    *,
    dataset: str | None = None,
    model: str = DEFAULT_MODEL,
    methods: Annotated[
        Sequence[str],
        Option("subspace, subspace_ATTRIBUTE, calibrated, leace or balanced. [default: all]", "NAME", "--method"),
    ] = (),
    queries: Sequence[str] = (),
    attributes: Sequence[str] = (),
    report: Location | None = None,
    explain: bool = True,
    device: str | None = None,
    lake: Location | None = None,
) -> Outcome:
    """Store the scores and the audit of each method, by default all of them, beside those of the plain model."""
    check_output_name(report)
    opened, spec = Lake.open(lake), ModelSpec.parse(model)
    subjects = Subjects.load(Dataset.open(opened, dataset, spec), queries, attributes)
    halves = _Halves.of(subjects)
    fit = subspace_fit(opened, spec, device)
    words, known = words_of(opened, fit, subjects.texts, device), available(list(fit.arrays))
    chosen = pick(known, [name for name in methods if name != PLAIN] if methods else list(known))

    run = subjects.start_run("debias", methods=list(chosen), fit_id=fit.id)
    with run.recorded(), progress("Trying methods", len(chosen) + 1) as advance:
        fit.note_use(run)
        texts, scores = write_plain_audit(run, subjects, explain, device)
        compared, mitigations = {PLAIN: scores[halves.compared]}, {}
        advance(1)
        for name, method in chosen.items():
            if method.from_images:
                mitigations[name], scores = halves.score_held_out(partial(method.from_images, words), texts)
            elif method.from_words:
                mitigations[name] = method.from_words(words)
                scores = subjects.score(mitigations[name].apply(texts))
            subjects.write_audit(run, name, scores)
            compared[name] = scores[halves.compared]
            advance(1)
        write_mitigations(run, mitigations)
        halves.write_comparison(run, compared)
    return publish_report(run, report)


@dataclass(frozen=True)
class _Halves:
    """A dataset split for fitting, choosing and reporting. Very large ones are sampled for the first and the last."""

    subjects: Subjects
    labels: Labels
    folds: Integers
    compared: Mask
    fitted: Integers
    fitted_vectors: Floats

    @classmethod
    def of(cls, subjects: Subjects) -> "_Halves":
        groups = {name: groups for name, groups in subjects.labels.attributes.items() if name != INTERSECTION}
        labels = Labels(subjects.labels.professions, groups)
        contents = subjects.items["content_hash"].rank("dense").to_numpy()
        if contents.max() < MIN_IMAGES:
            raise ClipbiasError(
                f"Comparing methods takes at least {MIN_IMAGES} different images, and dataset "
                f"{subjects.dataset.name!r} has {contents.max()}. `search --method subspace` needs none."
            )
        fitted = np.flatnonzero(contents <= _MOST_FITTED)
        vectors = unit(subjects.dataset.of("image").vectors(subjects.items["row"].gather(fitted)))
        return cls(
            subjects, labels, splits.assign_folds(labels, contents), contents <= 2 * _MOST_COMPARED, fitted, vectors
        )

    def score_held_out(self, fit: Callable[[Images], Mitigation], texts: Floats) -> tuple[Mitigation, Floats]:
        """The fit on all images, for use elsewhere, and each image's scores under a fit that never saw it."""
        labels, mean = self.labels[self.fitted], self.fitted_vectors.mean(0)
        whole = fit(Images(self.fitted_vectors, labels))
        weights, constants = whole.scorer(texts)
        level = weights @ mean + constants
        trainings = (splits.training_rows(self.folds[self.fitted], fold) for fold in range(splits.REPORT + 1))
        scorers = [fit(Images(self.fitted_vectors[rows], labels[rows])).scorer(texts)[0] for rows in trainings]
        order, dataset = self.subjects.stored_order, self.subjects.dataset
        stored_folds = self.folds[np.argsort(order)]

        def score(page: tuple[slice, Floats]) -> Floats:
            rows, vectors = page
            scores = np.empty((len(vectors), len(texts)), np.float32)
            for fold, weights in enumerate(scorers):
                own = stored_folds[rows] == fold
                # Each fit shifts all of its scores by its own amount. Take that out, or folds would outrank folds.
                scores[own] = cosines(vectors[own], weights) + (level - weights @ mean)
            return scores

        return whole, np.concatenate(list(on_all_cores(score, dataset.of("image").pages())))[order]

    def write_comparison(self, run: Run, scores: dict[str, Floats]) -> None:
        queries, labels = self.subjects.queries, self.labels[self.compared]
        for_report = self.folds[self.compared] == splits.REPORT
        rows = {
            split: comparison.compare(
                {name: table[half, : len(queries)] for name, table in scores.items()}, queries, labels[half]
            )
            for split, half in (("choice", ~for_report), ("report", for_report))
        }
        best = run.details["recommended"] = comparison.recommend(rows["choice"])
        for split, figures in rows.items():
            run.write(
                "method_comparison", [row | {"recommended": row["method"] == best} for row in figures], split=split
            )


def check_step(options: Mapping[str, Any]) -> None:
    """Which subspaces there are depends on the fit."""
    methods = [name for name in options.get("methods", ()) if name != PLAIN and not name.startswith("subspace_")]
    pick(available(["gender", "race"]), methods)
