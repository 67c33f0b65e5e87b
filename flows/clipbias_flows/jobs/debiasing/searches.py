"""The queries and captions that `debias` tries each fix on, with their vectors."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from clipbias.auditing.significance import MIN_GROUP
from clipbias.auditing.units import Units
from clipbias.debiasing.probes import PROBE_QUERIES
from clipbias.debiasing.searches import Captions, Queries, Searches, named_queries
from clipbias.debiasing.trial import Trial
from clipbias.errors import ClipbiasError
from clipbias.queries.controls import CONTROL_QUERIES
from clipbias.queries.naming import NamingWords, named_attributes
from clipbias.vectors import unit
from clipbias_flows.jobs.auditing.labelling import INTERSECTION
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_storage.datasets import Dataset
from clipbias_storage.queries import known_vectors, query_vectors
from clipbias_storage.units import dataset_units

_MOST_PICTURES, _CAPTIONS_EACH = 1000, 5


def gather_searches(
    subjects: Subjects, trial: Trial, words: NamingWords, captioned: Dataset | None, prompt: str, device: str | None
) -> Searches:
    """A model that cannot be loaded is tried on those of the built-in texts whose vectors the user brought."""
    lake, model = subjects.dataset.lake, subjects.dataset.model
    asked = query_vectors(lake, model, subjects.queries, device, prompt=prompt)
    wanted = named_queries(trial.labels, [name for name in subjects.attributes if name != INTERSECTION])
    kinds = [text for text in PROBE_QUERIES if text not in subjects.queries], CONTROL_QUERIES, list(wanted)
    texts = list(dict.fromkeys(text for kind in kinds for text in kind))
    if model.is_external:
        vectors = known_vectors(lake, model, texts)
    else:
        vectors = dict(zip(texts, query_vectors(lake, model, texts, device, prompt=prompt, cut=True), strict=True))

    def queries(kind: Sequence[str]) -> Queries:
        known = [text for text in kind if text in vectors]
        rows = np.reshape([vectors[text] for text in known], (len(known), asked.shape[1]))
        return Queries(known, unit(rows), named_attributes(known, words))

    own = Queries(subjects.queries, asked, named_attributes(subjects.queries, words), subjects.professions)
    unseen, controls, named = map(queries, kinds)
    return Searches(own, unseen, controls, named, wanted, _captions(subjects, trial, captioned, words))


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
