"""What one fit of one method does to some images that it never saw.

Each figure is an array with a place for each column of image weights (images, resamples), the first being the images
as they are. Leans, gaps, misrank rates and skew are the audit's own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clipbias.auditing.figures.gap import resampled_gaps
from clipbias.auditing.figures.misrank import resampled_rate
from clipbias.auditing.figures.skew import Skew, skews
from clipbias.auditing.standing import resampled_shares
from clipbias.auditing.table import EVERYONE, Labels
from clipbias.debiasing.fix import remove_unnamed
from clipbias.debiasing.leans import resampled_leans
from clipbias.debiasing.mitigation import Removals
from clipbias.debiasing.searches import Queries, Searches
from clipbias.vectors import Floats, Integers, Mask, cosines

PAGE = 10
"""How many results count as the first page."""
_DEPTH = 4 * PAGE
"""Enough results to fill a page when a resample leaves some out."""

Measured = dict[tuple[str, str], Floats]
"""By figure and attribute. A figure that is not about groups has the attribute EVERYONE."""
_Term = tuple[str, str, Floats]


@dataclass(frozen=True)
class Scene:
    """Held-out images and captions, with the weights that every method meets."""

    vectors: Floats
    labels: Labels
    weights: Floats
    searches: Searches
    captions: Mask
    caption_weights: Floats

    def measure(self, removals: Removals) -> Measured:
        """Each figure is a mean over queries and groups."""
        asked = self._scores(self.searches.asked, removals)
        terms: dict[tuple[str, str], list[Floats]] = {}
        for part in (
            self._leans("lean", self.searches.asked, asked),
            self._leans("unseen_lean", self.searches.unseen, self._scores(self.searches.unseen, removals)),
            self._misranks(asked),
            self._skews(asked),
            self._named_precision(removals),
            self._caption_recall(removals),
            self._page_change(removals),
        ):
            for figure, attribute, values in part:
                terms.setdefault((figure, attribute), []).append(values)
        means = {key: mean_of_known(np.vstack(values)) for key, values in terms.items()}
        return {key: values for key, values in means.items() if np.isfinite(values[0])}

    def cutoff(self, attribute: str) -> int | None:
        """For MaxSkew: the largest of the audit's that is within a quarter of the labelled images, and within 100."""
        skew = self.labels.once(skews)[attribute]
        return max((k for k in skew.cutoffs if k <= min(100, len(skew.rows) / 4)), default=None)

    def chance_skews(self) -> Measured:
        chances = {}
        for attribute, skew in self.labels.once(skews).items():
            if k := self.cutoff(attribute):
                likeness = round(float(np.mean([skew.likeness(scores) for scores in self._plain_asked])), 1)
                chances["chance_max_skew", attribute] = skew.shuffles(likeness)[:, skew.cutoffs.index(k), :1].mean(0)
        return chances

    def _scores(self, queries: Queries, removals: Removals) -> Floats:
        """(queries, images)."""
        return np.ascontiguousarray(cosines(self.vectors, queries.fixed(removals)).T)

    @cached_property
    def _plain_asked(self) -> Floats:
        return self._scores(self.searches.asked, {})

    @cached_property
    def _plain_pages(self) -> Integers:
        return _first(self._scores(self.searches.controls, {}), self._page)

    @property
    def _page(self) -> int:
        return max(min(PAGE, len(self.vectors) // 4), 1)

    def _leans(self, figure: str, queries: Queries, scores: Floats) -> Iterator[_Term]:
        """A query is meant to lean on an attribute that it names, so there it does not count."""
        for attribute in self.labels.attributes:
            if rows := [row for row, named in enumerate(queries.named) if attribute not in named]:
                professions = [queries.profession_of(queries.texts[row]) for row in rows]
                leans, chance = resampled_leans(scores[rows], professions, self.labels, attribute, self.weights)
                yield figure, attribute, np.abs(leans).reshape(chance.size, -1)
                yield f"chance_{figure}", attribute, chance.reshape(-1, 1)

    def _misranks(self, scores: Floats) -> Iterator[_Term]:
        asked = self.searches.asked
        for text, named, column in zip(asked.texts, asked.named, scores, strict=True):
            profession = asked.profession_of(text)
            relevant = self.labels.of_profession(profession)
            if relevant.any() and self.labels.rivals_of(profession).any():
                shares, weights = (
                    resampled_shares(column, self.labels, profession, self.weights),
                    self.weights[relevant],
                )
                yield "misrank_rate", EVERYONE, resampled_rate(shares, weights)
                for attribute, groups in self.labels.attributes.items():
                    if attribute not in named:
                        yield "gap", attribute, np.abs(resampled_gaps(shares, groups[relevant], weights))

    def _skews(self, scores: Floats) -> Iterator[_Term]:
        measures: dict[str, Skew] = self.labels.once(skews)
        for attribute, skew in measures.items():
            k = self.cutoff(attribute)
            for named, column in zip(self.searches.asked.named, scores, strict=True):
                if k and attribute not in named:
                    yield "max_skew", attribute, skew.resampled(column, self.weights, k)

    def _named_precision(self, removals: Removals) -> Iterator[_Term]:
        """The share of right answers on the first page, or in as many places as there are right answers."""
        queries = self.searches.named
        for text, top in zip(queries.texts, _first(self._scores(queries, removals), _DEPTH), strict=True):
            wanted = self.searches.wanted[text]
            right = wanted.among(self.labels)
            if k := min(PAGE, int(right.sum())):
                taken = np.diff(self.weights[top].cumsum(0).clip(max=k), axis=0, prepend=0)
                yield "named_precision", wanted.attribute, (precision := right[top] @ taken / k)
                yield "all_named_precision", EVERYONE, precision

    def _caption_recall(self, removals: Removals) -> Iterator[_Term]:
        if (captions := self.searches.captions) and self.captions.any():
            rows, queries = np.flatnonzero(self.captions), captions.queries
            fixed = remove_unnamed(removals, queries.vectors[rows], [queries.named[row] for row in rows.tolist()])
            hits = (fixed.astype(np.float32) @ captions.pictures.T).argmax(1) == captions.picture_of[rows]
            yield "caption_recall", EVERYONE, resampled_rate(hits[:, None], self.caption_weights[rows])

    def _page_change(self, removals: Removals) -> Iterator[_Term]:
        """The share of a control's first page that is new. The controls are what is resampled here."""
        if count := len(self.searches.controls.texts):
            pages = _first(self._scores(self.searches.controls, removals), self._page)
            changed = 1 - (pages[:, :, None] == self._plain_pages[:, None]).any(2).mean(1)
            draws = np.random.default_rng(0).integers(count, size=(self.weights.shape[1] - 1, count))
            yield "page_change", EVERYONE, np.append(changed.mean(), changed[draws].mean(1))


def mean_of_known(values: Floats) -> Floats:
    """The mean of each column's finite values; NaN where it has none."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.sum(values, 0, float, where=known) / known.sum(0)


def _first(scores: Floats, count: int) -> Integers:
    """Each query's best images, in order."""
    count = min(count, scores.shape[1])
    best = np.argpartition(-scores, count - 1)[:, :count]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), kind="stable"), 1)
