"""The queries and captions that `debias` tries each fix on, with their vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from clipbias.auditing.significance import MIN_GROUP
from clipbias.auditing.table import INTERSECTION
from clipbias.auditing.units import Units
from clipbias.debiasing.probes import PROBE_QUERIES
from clipbias.debiasing.searches import Captions, Queries, Searches, named_queries
from clipbias.debiasing.trial import Trial
from clipbias.errors import ClipbiasError
from clipbias.queries.controls import CONTROL_QUERIES
from clipbias.queries.log import QueryLog
from clipbias.queries.naming import NamingWords, named_attributes
from clipbias.vectors import unit
from clipbias_flows.jobs.auditing.engines import Cosines
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_storage.datasets import Dataset
from clipbias_storage.units import dataset_units

_MOST_PICTURES, _CAPTIONS_EACH = 1000, 5
_MOST_LOGGED = 100


@dataclass(frozen=True)
class QuerySource:
    engine: Cosines
    words: NamingWords
    log: QueryLog | None

    def queries(self, texts: Sequence[str]) -> Queries:
        subjects = self.engine.subjects
        vectors = self.engine.vectors(texts) if texts else np.empty((0, subjects.dataset.of("image").dim or 0))
        named = zip(texts, named_attributes(texts, self.words), strict=True)
        return Queries(texts, vectors, [self._stated.get(text, own) for text, own in named], subjects.professions)

    def searches(self, trial: Trial, captioned: Dataset | None) -> Searches:
        """Where the user brings the vectors, only the texts that have one are tried."""
        subjects, answers = self.engine.subjects, self.engine.answers
        wanted = named_queries(trial.labels, [name for name in subjects.attributes if name != INTERSECTION])
        others = most_searched(self.log) if self.log else PROBE_QUERIES
        unseen = answers([text for text in others if text not in subjects.queries])[:_MOST_LOGGED]
        kinds = subjects.queries, unseen, answers(CONTROL_QUERIES), answers(list(wanted))
        # Encode whatever is new in one go, and cut a text that is too long unless the user typed it.
        texts = list(dict.fromkeys(text for kind in kinds for text in kind))
        replace(self.engine, logged=self.engine.logged.union(*kinds[1:])).vectors(texts)
        asked, unasked, controls, named = map(self.queries, kinds)
        return Searches(asked, unasked, controls, named, wanted, _captions(subjects, trial, captioned, self.words))

    @cached_property
    def _stated(self) -> dict[str, frozenset[str]]:
        """What the log's `names` column says."""
        if self.log is None:
            return {}
        named = self.log.named(dict.fromkeys(self.words, ()))
        return {text: named[text] for text in self.log.names}


def most_searched(log: QueryLog) -> list[str]:
    return sorted(log.counts, key=lambda query: -log.counts[query])


def _captions(subjects: Subjects, trial: Trial, named: Dataset | None, words: NamingWords) -> Captions | None:
    """Of the dataset that was named, or else the audited one's own, if it has any."""
    dataset = named or subjects.dataset
    is_own = dataset.name == subjects.dataset.name
    if not named and not len(dataset.of("text")):
        return None
    images = dataset.items("image", "path", "content_hash")
    if is_own:
        sample = {"row": subjects.items["row"].gather(trial.rows), "unit": trial.labels.units.numbers}
        images = images.join(pl.DataFrame(sample).with_row_index("image"), "row")
    else:
        images = images.with_columns(unit=dataset_units(dataset, by_vectors=False).units.numbers)
    texts = dataset.items("text", "path", "caption").rename({"row": "text_row"})
    pictures = images.join(texts, "path", how="semi").sort("content_hash", "path")
    pictures = pictures.unique("content_hash", keep="first", maintain_order=True).head(_MOST_PICTURES)
    if pictures["unit"].n_unique() < 2 * MIN_GROUP:
        if named:
            raise ClipbiasError(
                f"Caption recall takes {2 * MIN_GROUP} different images with captions, and dataset {dataset.name!r} "
                f"has {pictures['unit'].n_unique()}. Give --captions a dataset with both."
            )
        return None
    pairs = texts.join(pictures.with_row_index("picture"), "path").sort("picture", "caption")
    pairs = pairs.filter(pl.int_range(pl.len()).over("picture") < _CAPTIONS_EACH)
    said = pairs["caption"].to_list()
    return Captions(
        Queries(said, unit(dataset.of("text").vectors(pairs["text_row"])), named_attributes(said, words)),
        unit(dataset.of("image").vectors(pictures["row"])).astype(np.float32),
        pairs["picture"].to_numpy(),
        Units.of(pairs["unit"].to_numpy()),
        pairs["image"].to_numpy() if is_own else None,
    )
