"""`search`: the nearest stored items to a text, an image or another item, among those that pass a filter."""

from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import numpy as np
import polars as pl

from clipbias.auditing.table import PLAIN, SEVERAL
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.prompts import AS_TYPED
from clipbias.errors import ClipbiasError, UsageError
from clipbias.vectors import Floats, Mask, cosines, unit
from clipbias_flows.jobs.report import check_output_name
from clipbias_flows.options import Option
from clipbias_flows.pages.notebooks import PicturedFrame
from clipbias_flows.pages.pictures import open_image, read_image
from clipbias_flows.pages.sheets import SHEET_SUFFIXES, write_sheet
from clipbias_sql.connection import connect_for
from clipbias_sql.filters import matching_in
from clipbias_storage.datasets import attribute_values, is_named, item_among
from clipbias_storage.fixes import search_vector
from clipbias_storage.labels import column_name, query_text
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, locate
from clipbias_storage.queries import check_weights
from clipbias_storage.schemas import LABELS
from clipbias_storage.search import Searcher
from clipbias_storage.upkeep import is_due, keep_in_shape

MAX_LIMIT = 10_000


def search(
    *,
    text: Annotated[str | None, Option("Search by a text.")] = None,
    image: Annotated[Location | None, Option("Search by an image file.", "FILE")] = None,
    like: Annotated[str | None, Option("Search by a stored item's id or path.", "ITEM")] = None,
    where: Annotated[str | None, Option("A filter, like \"gender = 'female' AND percentile < 5\".", "SQL")] = None,
    dataset: Annotated[str | None, Option("[default: every dataset]")] = None,
    modality: str = "image",
    limit: Annotated[int, Option("How many results.")] = 10,
    method: Annotated[str, Option("Debias the text with this method, or `recommended`.", "NAME")] = PLAIN,
    prompt: str = AS_TYPED,
    misranked: Annotated[str | None, Option("Keep to images misranked under this query.", "QUERY")] = None,
    other: Annotated[str | None, Option("Keep to the other groups of this attribute.", "ATTRIBUTE")] = None,
    fit: Annotated[str | None, Option("Whose percentiles --where means.")] = None,
    model: str = DEFAULT_MODEL,
    sheet: Location | None = None,
    device: str | None = None,
    lake: Location | None = None,
) -> pl.DataFrame:
    """Search by one of `text`, `image` and `like`, best first. `where` is SQL, applied before the search.

    With `like`, `misranked` keeps to the images that an audit found misranked under that query. `other` names an
    attribute, and keeps to its other groups instead. Both add each result's score for the query, or else for the
    item's profession, and its difference from the item's. `method` debiases the text or that query, but for
    the attributes that it names.
    """
    _check_options([text, image, like], like, misranked, other, modality, limit)
    check_output_name(sheet, SHEET_SUFFIXES)
    opened, spec = Lake.open(lake), ModelSpec.parse(model)
    searcher = Searcher.current(opened, spec.key)
    item = _item(searcher, like) if like else None
    wording = text or misranked or (item["profession"] if item and other else None)
    if method != PLAIN and wording is None:
        raise UsageError("--method debiases a text. Use it with --text or --misranked.")
    shares = _misranked_shares(opened, spec, query_text(misranked)) if misranked and not other else None

    def allowed() -> Mask:
        if not (kept := _scope(searcher, dataset, modality)).any():
            place = f" in {dataset!r}" if dataset else ""
            raise ClipbiasError(f"There are no {modality} items under {spec.name}{place}. Embed some.")
        if where:
            kept = kept & matching_in(searcher, where, fit)
        if item and other:
            # Another dataset may spell the item's own group in another way.
            kept = kept & _scope(searcher, dataset or item["dataset"], modality)
            kept = kept & _in_other_groups(searcher, item, column_name(other))
        if shares is not None:
            kept = kept & searcher.column("item_id").is_in(shares["item_id"].implode()).to_numpy()
        return kept

    among = searcher.selection((dataset, modality, where, fit, misranked, other, other and like), allowed)
    weights: Floats = np.empty(0)
    if wording:
        wording = text or misranked or wording.replace(SEVERAL, " and ")
        brought = spec.is_external and opened.last_commit("query_vectors")
        weights = searcher.query(
            (wording, prompt, method, dataset, brought),
            partial(_text_vector, opened, spec, wording, prompt, method, dataset, device),
        )
    if item:
        found, vectors = among.nearest(unit(item["vector"]), limit + item["copies"])
        others = np.flatnonzero(found["content_hash"] != item["content_hash"])[:limit]
        found = _with_query_scores(found[others], vectors[others], item, weights) if wording else found[others]
    else:
        found, _ = among.nearest(weights if text else _image_vector(opened, spec, image or "", device), limit)
    if shares is not None:
        found = found.join(shares, on="item_id", how="left", maintain_order="left")
    if sheet:
        _draw(sheet, found, item)
        opened.note_export(locate(sheet))
    return PicturedFrame.of(found)


def _check_options(
    starts: list[Any], like: str | None, misranked: str | None, other: str | None, modality: str, limit: int
) -> None:
    if sum(start is not None for start in starts) != 1 or "" in starts:
        raise UsageError("Search by exactly one of --text, --image and --like.")
    if (misranked or other) and not like:
        raise UsageError("--misranked and --other start from an item. Name it with --like.")
    if modality not in ("image", "text") or not 1 <= limit <= MAX_LIMIT:
        raise UsageError(f"--modality is image or text, and --limit is from 1 to {MAX_LIMIT:,}.")


def _item(searcher: Searcher, name: str) -> dict[str, Any]:
    names = searcher.columns(*set(is_named(name).meta.root_names()))
    item = item_among(searcher.items, names.select(is_named(name)).to_series(), name)
    return item | {"copies": (searcher.column("content_hash") == item["content_hash"]).sum()}


def _scope(searcher: Searcher, dataset: str | None, modality: str) -> Mask:
    kept = searcher.column("modality") == modality
    return (kept & (searcher.column("dataset") == dataset) if dataset else kept).to_numpy()


def _text_vector(lake: Lake, *how: Any) -> Floats:
    """Each new text adds a file to the lake's cache, and there may never be a run to merge them."""
    before, vector = lake.last_commit("query_vectors"), search_vector(lake, *how)
    if lake.last_commit("query_vectors") != before and is_due(lake.table("query_vectors")):
        with suppress(OSError, ClipbiasError), lake.writing():  # A search needs no right to write.
            keep_in_shape(lake, ["query_vectors"])
    return vector


def _image_vector(lake: Lake, model: ModelSpec, file: Location, device: str | None) -> Floats:
    from clipbias.encoding.pool import EncoderPool

    picture, pool = read_image(file)[0], EncoderPool(model, device=device)
    check_weights(lake, model, pool.encoder.fingerprint)
    return unit(pool.encoder.encode_images([picture], "float32")[0])


def _in_other_groups(searcher: Searcher, item: dict[str, Any], attribute: str) -> Mask:
    values = (
        searcher.column(attribute)
        if attribute in LABELS
        else attribute_values(searcher.column("attributes").to_frame(), attribute)
    )
    own = values.filter(searcher.column("item_id") == item["item_id"])[0]
    if own is None:
        raise ClipbiasError(f"Item {item['item_id']} has no {attribute} label, so it has no other group.")
    return (values != own).fill_null(False).to_numpy()


def _misranked_shares(lake: Lake, model: ModelSpec, query: str) -> pl.DataFrame:
    with connect_for("misranked_images", lake.uri) as connection:
        shares = connection.sql(
            """SELECT item_id, outranked_share FROM misranked_images
            WHERE method = 'none' AND query = $query
            AND run_id IN (SELECT run_id FROM shown_runs WHERE encoder = $key)""",
            params={"query": query, "key": model.key},
        ).pl()
    if shares.is_empty():
        raise ClipbiasError(f"No audit with {model.name} has images of the profession {query!r}. Run one first.")
    return shares.filter(pl.col("outranked_share") > 0)


def _with_query_scores(found: pl.DataFrame, vectors: Floats, item: dict[str, Any], weights: Floats) -> pl.DataFrame:
    own, *theirs = cosines(np.vstack([item["vector"], vectors]), weights[None])[:, 0]
    scores = pl.Series(theirs, dtype=pl.Float32)
    return found.with_columns(query_score=scores, score_difference=scores - own)


def _draw(sheet: Location, found: pl.DataFrame, item: dict[str, Any] | None) -> None:
    rows, titles = [*([item] if item else []), *found.to_dicts()], []
    for row in rows:
        figures = f"{row['score']:.3f}" if "score" in row else "start"
        if "score_difference" in row:
            figures += f", query {row['score_difference']:+.3f}"
        titles.append(f"{figures}\n{row['caption'] or ', '.join(filter(None, (row[name] for name in LABELS)))}")
    write_sheet(sheet, [open_image(row["uri"], row["content_hash"]) for row in rows], titles)
