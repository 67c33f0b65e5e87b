"""Where an audit's scores come from: vectors, or the results of another engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl

from clipbias.cores import on_all_cores
from clipbias.debiasing.fix import Fix
from clipbias.encoding.prompts import templates_of
from clipbias.errors import ClipbiasError
from clipbias.queries.findings import Results
from clipbias.queries.log import QueryLog
from clipbias.vectors import Floats, unit
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_flows.progress import progress
from clipbias_storage.queries import bring_vectors, known_vectors, query_vectors
from clipbias_storage.rankings import Rankings

_SCORES_HELD = 80_000_000
_IMAGES_PER_PRODUCT = 4096
_TEXTS_PER_STEP = 2500


class Engine(Protocol):
    def answers(self, queries: Sequence[str], *, whole: bool = False) -> list[str]:
        """Those that it has results for. With `whole`, those for which it ranks every image."""

    def scores(self, queries: Sequence[str]) -> Floats:
        """(images, queries), for the few queries whose scores are stored."""

    def results(self, queries: Sequence[str]) -> Iterator[Results]:
        """For any number of queries, in bounded memory."""


@dataclass
class Cosines:
    """The stored images' vectors against those of the queries."""

    subjects: Subjects
    prompt: str
    device: str | None
    given: Mapping[str, Floats] = field(default_factory=dict)
    """The user's own query vectors. Where there are some, the model encodes nothing."""
    logged: frozenset[str] = frozenset()
    """Queries that users typed, which are cut to the model's length as their engine would, and never refused."""
    fix: Callable[[Sequence[str], Floats], Floats] | None = None
    """Takes queries and their vectors, and gives the vectors to search with."""

    @classmethod
    def of(cls, subjects: Subjects, log: QueryLog | None, prompt: str, device: str | None) -> "Cosines":
        """An external model's query vectors are kept in the lake, for later jobs."""
        if log is None:
            return cls(subjects, prompt, device)
        if log.vectors:
            check_size(subjects, len(next(iter(log.vectors.values()))))
            if (dataset := subjects.dataset).model.is_external:
                with dataset.lake.writing():
                    bring_vectors(dataset.lake, dataset.model, list(log.vectors), np.array(list(log.vectors.values())))
        return cls(subjects, prompt, device, log.vectors, frozenset(log.counts))

    def answers(self, queries: Sequence[str], *, whole: bool = False) -> list[str]:
        lake, model = self.subjects.dataset.lake, self.subjects.dataset.model
        if not (model.is_external or self.given):
            return list(queries)
        known = known_vectors(lake, model, queries) if model.is_external else self.given
        return [query for query in queries if query in known]

    def scores(self, queries: Sequence[str]) -> Floats:
        return self.subjects.score(self.vectors(queries))

    def results(self, queries: Sequence[str]) -> Iterator[Results]:
        if not queries:
            return
        vectors, images = self.vectors(queries), self.subjects.dataset.of("image")
        step, order = max(_SCORES_HELD // len(images), 1), self.subjects.stored_order.astype(np.intp)
        held = np.empty((min(step, len(queries)), len(images)), np.float32)
        with progress("Scoring queries", len(queries)) as advance:
            for start in range(0, len(queries), step):
                block = vectors[start : start + step].astype(np.float32)

                def score(first: int, block: Floats = block) -> None:
                    rows = np.arange(first, min(first + _IMAGES_PER_PRODUCT, len(images)))
                    page = images.vectors(rows)
                    page = page / np.sqrt(np.vecdot(page, page))[:, None]
                    np.matmul(block, page.T, out=held[: len(block), first : first + len(rows)])

                list(on_all_cores(score, range(0, len(images), _IMAGES_PER_PRODUCT)))
                for query, scores in zip(queries[start : start + step], held, strict=False):
                    yield Results(query, scores.take(order))
                advance(len(block))

    def vectors(self, queries: Sequence[str]) -> Floats:
        plain = self._plain_vectors(queries)
        return self.fix(queries, plain) if self.fix else plain

    def _plain_vectors(self, queries: Sequence[str]) -> Floats:
        dataset = self.subjects.dataset
        if self.given and not dataset.model.is_external:
            if missing := [query for query in queries if query not in self.given]:
                raise ClipbiasError(f"The file of --queries has no vector for {missing[0]!r}. Add its row.")
            return unit(np.array([self.given[query] for query in queries]))
        found = known_vectors(dataset.lake, dataset.model, queries, self.prompt)
        if unknown := [query for query in queries if query not in found]:
            typed = [query for query in unknown if query in self.logged]
            steps = [[query for query in unknown if query not in self.logged]]
            size = _TEXTS_PER_STEP // len(templates_of(self.prompt))
            steps += [typed[start : start + size] for start in range(0, len(typed), size)]
            with progress("Embedding queries", len(typed)) as advance:
                for texts in filter(None, steps):
                    cut = texts[0] in self.logged
                    vectors = query_vectors(
                        dataset.lake, dataset.model, texts, self.device, prompt=self.prompt, cut=cut
                    )
                    found.update(zip(texts, vectors, strict=True))
                    advance(len(texts) * cut)
        check_size(self.subjects, len(found[queries[0]]))
        return unit(np.array([found[query] for query in queries]))


def through(fix: Fix, log: QueryLog | None) -> Callable[[Sequence[str], Floats], Floats]:
    """A fix as `Cosines` takes it. A log's `names` column overrules the fix's words."""
    stated = log.names if log else {}
    return lambda texts, vectors: fix.apply(texts, vectors, [stated.get(text) for text in texts])


def check_size(subjects: Subjects, size: int) -> None:
    if size != (dim := subjects.dataset.of("image").dim):
        raise ClipbiasError(
            f"The queries' vectors have {size} numbers, and those of dataset {subjects.dataset.name!r} have {dim}. "
            f"Both must be of {subjects.dataset.model.name}."
        )


@dataclass
class Ranked:
    rankings: Rankings

    @classmethod
    def of(cls, subjects: Subjects, name: str, results: pl.DataFrame) -> "Ranked":
        labels, files = subjects.labels, subjects.dataset.items("image", "path", "uri", "item_id")
        labelled = np.any([groups.labelled for groups in (labels.professions, *labels.attributes.values())], 0)
        return cls(Rankings.match(name, results, files, subjects.stored_order, labelled))

    def answers(self, queries: Sequence[str], *, whole: bool = False) -> list[str]:
        listed = (query for query in queries if query in self.rankings.lists)
        return [query for query in listed if not whole or self.rankings.is_whole(query)]

    def scores(self, queries: Sequence[str]) -> Floats:
        if lacking := set(queries) - set(self.answers(queries, whole=True)):
            raise ClipbiasError(
                f"The rankings do not list every image for {min(lacking)!r}, so it has no misrank rate. Drop --query."
            )
        return np.stack([scores for _, scores, _ in self.results(queries) if scores is not None], 1)

    def results(self, queries: Sequence[str]) -> Iterator[Results]:
        return map(self.rankings.results, queries)
