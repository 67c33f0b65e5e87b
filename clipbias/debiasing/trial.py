"""Cross-fitting: every image is scored by a fit that never saw its unit, and the methods are compared on that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clipbias.auditing.figures.gap import tested, untested_gaps
from clipbias.auditing.groups import UNLABELLED, Grouping
from clipbias.auditing.ranked import Aggregate
from clipbias.auditing.significance import MIN_GROUP
from clipbias.auditing.table import PLAIN, Labels, ScoreTable
from clipbias.cores import on_all_cores, side_by_side
from clipbias.debiasing import choice
from clipbias.debiasing.comparison import Comparison, SignedGap, compare
from clipbias.debiasing.measures import Scene
from clipbias.debiasing.methods import Method
from clipbias.debiasing.mitigation import Removals
from clipbias.debiasing.searches import Queries, Searches
from clipbias.debiasing.shift import Population
from clipbias.debiasing.splits import REPORT, Split, assign_folds, choice_splits, split_of
from clipbias.vectors import Floats, Integers, Mask, cosines, unit_float32

_MOST_FITTED, _MOST_COMPARED = 40_000, 10_000
_RESAMPLES, _RESAMPLES_PER_FOLD = 200, 80
_REPEATS, _REPEATS_WHEN_MANY, _MANY_UNITS = 5, 2, 2000


@dataclass(frozen=True)
class Fitted:
    whole: Removals
    """Fitted on all images, for use elsewhere."""
    by_fold: Sequence[Removals]
    by_choice_split: Sequence[Removals]

    @property
    def learns(self) -> bool:
        return self.by_fold[0] is not self.whole


@dataclass(frozen=True)
class Decision:
    halves: dict[str, dict[str, list[Comparison]]]
    """By half, `choice` or `report`, and by method."""
    chosen: str | None

    @property
    def recommended(self) -> str | None:
        """The chosen method, unless the report half fails to bear it out."""
        return (
            self.chosen if self.chosen and choice.verdict(self.halves["report"][self.chosen]) == choice.SAFE else None
        )

    def rows(self) -> list[dict[str, Any]]:
        return [
            row.as_row()
            | {"split": half, "recommended": method == self.recommended}
            | (
                {}
                if method == PLAIN
                else {"verdict": choice.verdict(rows), "harms": " ".join(choice.harms(row)) or None}
            )
            for half, by_method in self.halves.items()
            for method, rows in by_method.items()
            for row in rows
        ]


class Trial:
    """A dataset dealt into folds. A very large one is sampled for the fits, and again for the comparison."""

    def __init__(
        self,
        labels: Labels,
        vectors_of: Callable[[Integers], Floats],
        seed: int = 0,
        *,
        derived: Sequence[str] = (),
        order: Integers | None = None,
    ) -> None:
        """`derived` attributes are measured, and never fitted on. The rows are dealt from the `order` given."""
        rng, self._seed, self._derived = np.random.default_rng(seed), seed, derived
        order = np.arange(len(labels)) if order is None else order
        self.folds = np.empty(len(labels), np.int8)
        self.folds[order] = assign_folds(labels[order], rng)
        drawn = rng.permutation(len(labels))[:_MOST_FITTED]
        self.rows = order[np.sort(drawn)]
        self._compared = np.isin(self.rows, order[drawn[:_MOST_COMPARED]])
        self.labels, self._folds = _without_small_groups(labels[self.rows]), self.folds[self.rows]
        self.vectors = unit_float32(vectors_of(self.rows))
        self.population = Population.of(self.vectors, self.labels.units.numbers)
        repeats = _REPEATS if self.labels.units.count < _MANY_UNITS else _REPEATS_WHEN_MANY
        self._choice_splits = choice_splits(self._folds, self.labels, repeats, rng)

    def fit(self, method: Method) -> Fitted:
        if not callable(method):
            return Fitted(method, [method] * (REPORT + 1), [method] * len(self._choice_splits))
        own = {name: groups for name, groups in self.labels.attributes.items() if name not in self._derived}
        labels = Labels(self.labels.professions, own, self.labels.units)
        splits = [*(split_of(self._folds, fold) for fold in range(REPORT + 1)), *self._choice_splits]
        masks = [np.ones(len(labels), bool), *(split.fitted for split in splits)]
        whole, *rest = on_all_cores(lambda rows: method(self.vectors[rows], labels[rows]), masks)
        return Fitted(whole, rest[: REPORT + 1], rest[REPORT + 1 :])

    def scorer(self, fitted: Fitted, queries: Queries) -> Callable[[Floats, Integers], Floats]:
        """Gives the scores (images, queries) of some vectors, each under the fit of its own fold."""
        whole, mean = queries.fixed(fitted.whole), self.population.mean
        if not fitted.learns:
            return lambda vectors, folds: cosines(vectors, whole)
        by_fold = [queries.fixed(removals) for removals in fitted.by_fold]

        def score(vectors: Floats, folds: Integers) -> Floats:
            scores = np.empty((len(vectors), len(whole)), np.float32)
            for fold, fixed in enumerate(by_fold):
                # Each fit shifts all of its scores by its own amount. Take that out, or folds would outrank folds.
                scores[folds == fold] = cosines(vectors[folds == fold], fixed) + (whole - fixed) @ mean
            return scores

        return score

    def decide(self, methods: Mapping[str, Fitted], searches: Searches, aggregate: Aggregate) -> Decision:
        fits = {PLAIN: self.fit({}), **methods}
        on_choice = {name: fitted.by_choice_split for name, fitted in fits.items()}
        on_report = {name: fitted.by_fold[REPORT:] for name, fitted in fits.items()}
        halves = {
            "choice": self._compare(fits, on_choice, self._choice_splits, searches, aggregate, for_report=False),
            "report": self._compare(
                fits, on_report, [split_of(self._folds, REPORT)], searches, aggregate, for_report=True
            ),
        }
        learning = [name for name, fitted in methods.items() if fitted.learns]
        return Decision(halves, choice.choose({name: halves["choice"][name] for name in methods}, learning))

    def _compare(
        self,
        fits: Mapping[str, Fitted],
        removals: Mapping[str, Sequence[Removals]],
        splits: Sequence[Split],
        searches: Searches,
        aggregate: Aggregate,
        *,
        for_report: bool,
    ) -> dict[str, list[Comparison]]:
        half = ((self._folds == REPORT) == for_report) & self._compared
        scenes, labels = self._scenes(splits, half, searches, for_report), self.labels[half]
        work = [(scene, own[place]) for own in removals.values() for place, scene in enumerate(scenes)]
        gaps, chances, *results = side_by_side(
            partial(self._gaps, fits, searches.asked, half, aggregate),
            scenes[0].chance_skews,
            *(partial(scene.measure, fit) for scene, fit in work),
        )
        measured = {name: results[i * len(scenes) : (i + 1) * len(scenes)] for i, name in enumerate(removals)}
        measured[PLAIN][0] |= chances
        return {
            name: [
                compare(
                    name,
                    attribute,
                    measured[name],
                    measured[PLAIN],
                    labels=labels,
                    targets=fits[name].whole,
                    k=scenes[0].cutoff(attribute),
                    gaps=[gap for gap in gaps[name] if gap.after.attribute == attribute],
                    for_report=for_report,
                )
                for attribute in labels.attributes
            ]
            for name in fits
        }

    def _scenes(self, splits: Sequence[Split], half: Mask, searches: Searches, for_report: bool) -> list[Scene]:
        """Every split meets the same resamples of its half, so that their figures can be averaged."""
        times, captions = _RESAMPLES if for_report else _RESAMPLES_PER_FOLD, searches.captions
        weights = self.labels.units[half].resample(times, self._seed)
        caption_weights = captions.units.resample(times, self._seed) if captions else weights[:0]
        scenes = []
        for split in splits:
            rows = split.scored & half
            if captions is None:
                texts = np.zeros(0, bool)
            elif captions.image_of is None:
                texts = captions.units.numbers % 2 == for_report
            else:
                texts = split.scored[captions.image_of]
            images = self.vectors[rows], self.labels[rows], weights[rows[half]]
            scenes.append(Scene(*images, searches, texts, caption_weights))
        return scenes

    def _gaps(
        self, fits: Mapping[str, Fitted], asked: Queries, half: Mask, aggregate: Aggregate
    ) -> dict[str, list[SignedGap]]:
        """The audit's rows for this half, where it has enough units to test them. The plain model comes first."""
        vectors, labels, named = self.vectors[half], self.labels[half], dict(zip(asked.texts, asked.named, strict=True))
        found: dict[str, list[SignedGap]] = {}
        for name, fitted in fits.items():
            scores = np.ascontiguousarray(self.scorer(fitted, asked)(vectors, self._folds[half]).T)
            table = ScoreTable(labels, dict(zip(asked.texts, scores, strict=True)), asked.professions)
            every = untested_gaps(table, aggregate)
            counted = [
                gap
                for gap in every
                if min(gap.n_units, gap.n_other_units) >= MIN_GROUP and gap.attribute not in named[gap.query]
            ]
            before = counted if name == PLAIN else [gap.after for gap in found[PLAIN]]
            found[name] = [SignedGap(new, old.gap or 0.0) for new, old in zip(counted, before, strict=True)]
            if any(map(choice.worsened, found[name])):  # Otherwise no verdict matters, and the tests are slow.
                tested(every, table)
        return found


def small_groups(labels: Labels) -> dict[str, list[str]]:
    """Those with too few units to fit a direction on, or to measure."""
    return {
        attribute: [value for value, member in groups if labels.units[member].count < MIN_GROUP]
        for attribute, groups in labels.attributes.items()
    }


def _without_small_groups(labels: Labels) -> Labels:
    kept = {}
    for attribute, values in small_groups(labels).items():
        groups = labels.attributes[attribute]
        dropped = np.isin(groups.codes, [groups.names.index(value) for value in values])
        kept[attribute] = Grouping(groups.names, np.where(dropped, UNLABELLED, groups.codes))
    return Labels(labels.professions, kept, labels.units)
