"""`embed`: bring a dataset in the lake up to date with its source."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import polars as pl

from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec, check_precision
from clipbias.errors import ClipbiasError, UsageError
from clipbias.vectors import Floats
from clipbias_flows.jobs.embedding.preview import preview
from clipbias_flows.jobs.embedding.shards import encode_and_store
from clipbias_flows.outcome import Outcome
from clipbias_flows.progress import progress
from clipbias_storage import precomputed, reuse
from clipbias_storage.coverage import count_coverage
from clipbias_storage.embeddings import Embeddings
from clipbias_storage.forgetting import forgotten, without_forgotten
from clipbias_storage.items import collect_items, digest
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, Place, locate
from clipbias_storage.runs import Run, finished_runs
from clipbias_storage.schemas import LABELS
from clipbias_storage.search import keep_indexed
from clipbias_storage.sources import Reading, default_dataset_name, locate_source, read_source


def embed(
    source: Location,
    *,
    dataset: str | None = None,
    model: str | None = None,
    layout: str | None = None,
    columns: Sequence[str] = (),
    relabel: Sequence[str] = (),
    images: Location | None = None,
    vectors: Location | None = None,
    precision: str = "auto",
    device: str | None = None,
    replace: bool = False,
    dry_run: bool = False,
    lake: Location | None = None,
) -> Outcome:
    """Embed a source's new and changed images and captions, and take up its labels.

    `model` is ViT-B/32 unless the source brings its own vectors, whose model must be named. The options from `layout`
    to `images` are remembered for the dataset until they are given again. `dry_run` only says what was understood.
    """
    check_precision(precision)
    spec = ModelSpec.parse(model or DEFAULT_MODEL)
    path = locate_source(source)
    name = default_dataset_name(path) if dataset is None else dataset.strip()
    if not name:
        raise UsageError("The dataset needs a name. Give one with --dataset.")
    folders = (str(locate(extra).resolve()) if extra else None for extra in (images, vectors))
    reading = Reading(layout, columns, relabel, *folders)
    if Lake.exists(lake) and not replace:
        reading = _bind(Lake.open(lake), name, path, reading)
    items, brought = collect_items(read_source(path, reading), name, reading.relabel)
    if items.is_empty():
        raise ClipbiasError(f"{path} has no images and no captions. If it is on a drive, is that mounted?")
    if dry_run:
        return preview(name, items, len(brought))
    if brought and model is None:
        raise UsageError(f"{path.name} brings its own vectors. Say which model made them with --model.")
    opened = Lake.open(lake, create=True)
    run = Run(opened, "embed", spec, name, asdict(reading) | {"precision": precision, "replace": replace}, str(path))
    run.items_run_id = run.id
    with opened.lock(f"dataset {name}"):
        if not replace:  # Another run may have bound the name while this one waited.
            _bind(opened, name, path, reading)
        with run.recorded():
            _update(run, items.with_columns(model=pl.lit(spec.name)), brought, precision, device, replace)
    return Outcome(run.id, name, _findings(run), details=run.details)


def _bind(lake: Lake, dataset: str, source: Place, reading: Reading) -> Reading:
    """Hold the dataset to its source, and return how to read that."""
    earlier = next(iter(finished_runs(lake, job="embed", dataset=dataset)), None)
    if earlier is None:
        return reading
    if earlier["source"] != str(source):
        raise ClipbiasError(
            f"Dataset {dataset!r} comes from {earlier['source']}, not {source}. "
            "Choose another name with --dataset, or pass --replace."
        )
    remembered = json.loads(earlier["parameters"])
    remembered["vectors"] = None  # They belong to one model, so they are never assumed.
    return Reading(**{option: value or remembered[option] for option, value in asdict(reading).items()})


def _update(
    run: Run, listed: pl.DataFrame, brought: dict[str, Floats], precision: str, device: str | None, replace: bool
) -> None:
    assert run.dataset is not None
    embeddings = Embeddings(run.lake, run.model.key)
    stored = embeddings.describe()
    with progress("Checking files", listed.height) as advance:
        items = reuse.identify(precomputed.describe(listed, brought, embeddings.dim or run.model.dim), stored, advance)
    items = without_forgotten(items, forgotten(run.lake))
    if items.height < listed.height:
        run.details["forgotten"] = listed.height - items.height
    if items.is_empty():
        raise ClipbiasError(f"Everything in {run.source} has been forgotten, so there is nothing to embed.")
    if not replace:
        _check_still_there(run, items, stored)

    new = reuse.needing_vectors(items, stored, precision)
    precomputed.store(embeddings, new.drop_nulls("brought"), brought)
    new = new.filter(pl.col("brought").is_null())
    reasons = encode_and_store(run, new, precision, device)
    failed = pl.col("content_hash").replace_strict(reasons, default=None, return_dtype=pl.String)
    items = items.with_columns(reason=pl.coalesce("reason", failed))
    kept, rejects = items.filter(pl.col("reason").is_null()), items.drop_nulls("reason")
    if kept.is_empty() or ("image" in rejects["modality"] and "image" not in kept["modality"]):
        reason, count = Counter(rejects["reason"]).most_common(1)[0]
        example = rejects.filter(reason=reason)["uri"][0] or "a caption"
        raise ClipbiasError(
            f"Nothing in {run.source} could be embedded. {count} of its inputs, such as {example}: {reason}."
        )
    if not replace:
        _check_still_there(run, items, stored)

    embeddings = Embeddings(run.lake, run.model.key)
    kept = reuse.store_all(embeddings, kept, precision)
    run.write("rejects", rejects)
    run.write("coverage", count_coverage(kept, rejects))
    embeddings.publish(run.dataset, kept)
    keep_indexed(embeddings)
    if replace:
        _retire_other_sources(run)
    run.details |= _sameness(run, kept, rejects)
    encoded = new.height - len(reasons)
    run.details |= {"items": kept.height, "encoded": encoded, "reused": kept.height - encoded}
    run.details |= {"rejected": rejects.height, "truncated": int(kept["truncated"].sum())}


def _sameness(run: Run, kept: pl.DataFrame, rejects: pl.DataFrame) -> dict[str, str]:
    """`same_since` is the embed run that last changed the dataset. Figures from after it are still current."""
    assert run.dataset is not None
    described = ("uri", "parent_id", *LABELS, "attributes")
    hashes = (
        kept.select("row_id", *described).hash_rows(),
        rejects.select("item_id", "reason", *described).hash_rows(),
    )
    state = digest(*(part.sum() for part in hashes))
    earlier = finished_runs(run.lake, job="embed", dataset=run.dataset, encoder=run.model.key)
    last = json.loads(earlier[0]["details"]) if earlier else {}
    return {"state": state, "same_since": last["same_since"] if last.get("state") == state else run.id}


def _check_still_there(run: Run, items: pl.DataFrame, stored: pl.DataFrame) -> None:
    """An unmounted drive must not read as a dataset that has shrunk. Renamed and changed files are still there."""
    before = stored.filter("in_dataset", dataset=run.dataset)
    if "image" in before["modality"]:
        before = before.filter(modality="image")
    now = items.filter(pl.col("reason").is_null())
    gone = before.join(now, on="item_id", how="anti").join(now, on="content_hash", how="anti").height
    if 2 * gone > before.height:
        raise ClipbiasError(
            f"{gone} of the {before.height} items of dataset {run.dataset!r} are missing or unreadable in "
            f"{run.source}, so it was left as it was. If that is meant, pass --replace."
        )


def _retire_other_sources(run: Run) -> None:
    """Other models' items must not stay under the name of a dataset that now has another source."""
    assert run.dataset is not None
    sources = {
        earlier["encoder"]: earlier["source"]
        for earlier in finished_runs(run.lake, job="embed", dataset=run.dataset)[::-1]
    }
    for encoder, source in sources.items():
        if encoder != run.model.key and source != run.source:
            Embeddings(run.lake, encoder).publish(run.dataset, None)


def _findings(run: Run) -> list[str]:
    counts = run.details
    findings = [
        f"Dataset {run.dataset} has {counts['items']:,} items under {run.model.name}: "
        f"{counts['encoded']:,} encoded, {counts['reused']:,} reused."
    ]
    if counts["rejected"]:
        findings.append(f"Inputs left out: {counts['rejected']:,}. The `rejects` view says why.")
    if "forgotten" in counts:
        findings.append(f"Inputs that were forgotten, and stay out: {counts['forgotten']:,}.")
    if counts["truncated"]:
        findings.append(f"Captions cut to the model's length: {counts['truncated']:,}. See `truncated` in `items`.")
    return findings
