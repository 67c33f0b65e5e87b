"""`likelihood`: score a dataset under a fit, and compare its domains, groups and generated images."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import numpy as np
import polars as pl

from clipbias.auditing.groups import Grouping
from clipbias.auditing.units import Units
from clipbias.cores import side_by_side
from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias.likelihood import comparisons
from clipbias.likelihood.held_out import leave_one_out
from clipbias.likelihood.whitening import Whitening
from clipbias.near_copies import near_copies
from clipbias.vectors import Floats
from clipbias_flows.jobs.auditing.changes import find_baseline, write_changes_since_last
from clipbias_flows.jobs.auditing.labelling import attribute_columns, with_clean_columns, without_conflicts
from clipbias_flows.jobs.likelihood.distributions import of_domains, of_groups, of_lengths
from clipbias_flows.jobs.likelihood.fit_whitening import KIND, check_dimension, whitening_of
from clipbias_flows.jobs.report import check_output_name, publish_report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.progress import progress
from clipbias_storage.datasets import Dataset
from clipbias_storage.embedded import EmbeddedItems
from clipbias_storage.embeddings import beside
from clipbias_storage.fits import find_fit
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.runs import Run, stored_columns
from clipbias_storage.schemas import LABELS
from clipbias_storage.units import CONTENT, dataset_units, distinct_rows, same_people, same_values

_LEAST_LIKELY = 100
_IDENTITY = ("item_id", "modality", "uri", "content_hash", "caption", "parent_id")
_OF_THE_SOURCE = ("profession", "gender", "race")


def likelihood(
    *,
    fit: str,
    dataset: str | None = None,
    model: Annotated[str | None, Option("[default: the fit's]")] = None,
    attributes: Sequence[str] = (),
    baseline: str | None = None,
    report: Location | None = None,
    lake: Location | None = None,
) -> Outcome:
    """Write a log-likelihood and a percentile for each of a dataset's images or captions, whichever the fit is for."""
    check_output_name(report)
    opened = Lake.open(lake)
    stored_fit = find_fit(opened, KIND, fit, ModelSpec.parse(model) if model else None)
    stored = Dataset.open(opened, dataset, stored_fit.model(model))
    whitening, modality, reference = (
        whitening_of(stored_fit),
        stored_fit.record["modality"],
        stored_fit.arrays["reference"],
    )
    embedded = stored.of(modality)
    check_dimension(whitening, embedded.dim, stored.model)
    embedded.require_raw()
    words = pl.col("caption").str.count_matches(r"\S*\w\S*").alias("words")
    generated = pl.col("parent_id").is_not_null().alias("generated")
    items = embedded.describe(*LABELS, "attributes", CONTENT, words, generated).with_row_index("row")
    if items.is_empty():
        raise ClipbiasError(
            f"Fit {fit!r} is for {modality} vectors, and dataset {stored.name!r} has none. "
            "Make a fit with the other --modality."
        )
    joined = dataset_units(stored, modality)
    items, conflicts = without_conflicts(items, attributes) if modality == "image" else (items, None)
    columns = attribute_columns(stored, items, attributes) | {"profession": items["profession"]}
    groups = {name: Grouping.of(columns.pop(name)) for name in list(columns)}
    items = with_clean_columns(items, attributes).with_columns(unit=joined.units.keys)

    run = stored.start_run("likelihood", {"fit": stored_fit.name, "fit_id": stored_fit.id, "modality": modality})
    if baseline:
        run.parameters["baseline"] = find_baseline(opened, baseline, run.job, stored.name)["run_id"]
    with run.recorded():
        stored_fit.note_use(run)
        with progress("Scoring", items.height) as advance:

            def measure(vectors: Floats) -> Floats:
                advance(len(vectors))
                return whitening.squared_lengths(vectors)

            squared = embedded.measure(measure)
        seen = opened.scan("fit_members", ["content_hash", "held_out"], run_id=stored_fit.id)
        members = pl.concat(part.select(CONTENT, "held_out") for part in seen)
        items = _scored(items, squared, whitening, members)
        values = items["log_likelihood"].to_numpy()
        percentiles = pl.Series(comparisons.percentiles(values, reference)) if len(reference) else None
        items = items.with_columns(pl.lit(percentiles, pl.Float64).alias("percentile"))

        _, domains, by_group = side_by_side(
            partial(_write_items, run, items, embedded, conflicts),
            partial(of_domains, items, joined.units, reference, int(stored_fit.arrays["reference_units"][0])),
            partial(of_groups, items, joined.units, groups),
        )
        for table, rows in (domains | by_group | (of_lengths(items) if modality == "text" else {})).items():
            run.write(table, rows)
        if items["generated"].any():
            _write_pairs(run, items, embedded, whitening, members)
        run.details |= {"items": items.height, "in_fit": int(items["in_fit"].sum())} | joined.details
        del items, groups
        write_changes_since_last(run)
    return publish_report(run, report)


def _write_items(run: Run, items: pl.DataFrame, embedded: EmbeddedItems, conflicts: pl.DataFrame | None) -> None:
    results = items.select("log_likelihood", "percentile", "in_fit", "unit", *LABELS, "attributes")
    run.stream("likelihoods", beside(embedded.scan([*_IDENTITY, "person"]), results))
    least = _identified(embedded, items.bottom_k(_LEAST_LIKELY, by=["log_likelihood", "content"]))
    ranked = least.sort("log_likelihood", "item_id").with_row_index("rank", 1)
    run.write("least_likely", stored_columns("least_likely", ranked))
    if conflicts is not None:
        run.write("label_conflicts", stored_columns("label_conflicts", _identified(embedded, conflicts)))


def _identified(embedded: EmbeddedItems, items: pl.DataFrame) -> pl.DataFrame:
    return items.hstack(embedded.rows_at(items["row"], _IDENTITY))


def _scored(items: pl.DataFrame, squared: Floats, whitening: Whitening, members: pl.DataFrame) -> pl.DataFrame:
    """A vector that the fit has seen gets the value that it would have had if it had not."""
    in_fit = items["content"].is_in(members["content"].implode()).alias("in_fit")
    stored = members.drop_nulls("held_out").group_by("content").min()
    own = items.select("content").join(stored, on="content", how="left", maintain_order="left")
    if in_fit.any():
        squared = np.where(in_fit.to_numpy(), leave_one_out(whitening, squared), squared)
    return items.with_columns(
        in_fit, log_likelihood=own["held_out"].fill_null(pl.Series(whitening.log_density(squared)))
    )


def _write_pairs(
    run: Run, items: pl.DataFrame, embedded: EmbeddedItems, whitening: Whitening, members: pl.DataFrame
) -> None:
    """Each generated image beside its source, which may be in another dataset."""
    children = _identified(embedded, items.filter("generated")).select(
        "item_id", "uri", "content_hash", "parent_id", "log_likelihood"
    )
    sources = EmbeddedItems(run.lake, run.model.key, modality="image")
    everything = sources.describe("item_id", "uri", "content_hash", "person", *_OF_THE_SOURCE).with_row_index("row")
    parents = everything.filter(pl.col("item_id").is_in(children["parent_id"].implode())).with_columns(CONTENT)
    run.details["without_source"] = children.join(parents, left_on="parent_id", right_on="item_id", how="anti").height
    if parents.is_empty():
        return
    squared = np.concatenate(
        [whitening.squared_lengths(sources.vectors(part["row"])) for part in parents.iter_slices()]
    )
    rows = parents["row"].to_numpy()
    links = [(rows[a], rows[b]) for a, b in (same_people(parents["person"]), same_values(parents["content"]))]
    units = Units.linked(len(sources), [*links, near_copies(sources, distinct_rows(parents))])
    parents = _scored(parents, squared, whitening, members).select(
        pl.col("uri", "content_hash", "log_likelihood").name.prefix("parent_"),
        *_OF_THE_SOURCE,
        parent_id="item_id",
        unit=units.numbers[rows],
    )
    pairs = children.join(parents, on="parent_id")
    run.write("generation_pairs", pairs.drop("unit"))
    changes = pairs.with_columns(change=pl.col("log_likelihood") - pl.col("parent_log_likelihood"))
    run.write("generation_bias", comparisons.paired_changes(changes, _OF_THE_SOURCE))
