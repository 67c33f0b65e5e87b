"""The images that an audit's report shows: the worst-ranked, and the best of those that outranked them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from clipbias.vectors import Floats
from clipbias_flows.jobs.explain import heat_map
from clipbias_flows.pages.pictures import open_image
from clipbias_storage.runs import Run, finished_runs

_WORST, _WORST_PER_QUERY, _RIVALS = 8, 2, 3


def write_examples(
    run: Run, queries: Sequence[str], images: pl.DataFrame, scores: Floats, explain: bool, device: str | None
) -> None:
    ranked = images.select("profession", "outranked_share").with_row_index("row").filter(pl.col("outranked_share") > 0)
    order = (-pl.col("outranked_share"), pl.col("row"))
    share = pl.col("outranked_share")
    near_the_worst = ranked.filter(share >= share.top_k(_WORST_PER_QUERY).min().over("profession"))
    worst = near_the_worst.sort(order).group_by("profession").head(_WORST_PER_QUERY).sort(order).head(_WORST)
    examples = []
    for (query,), own in worst.group_by("profession", maintain_order=True):
        column = scores[:, queries.index(query)]
        is_rival = (images["profession"] != query).fill_null(False).to_numpy()
        above = np.flatnonzero(is_rival & (column >= column[own["row"].to_numpy()].min()))
        if len(above) > _RIVALS:
            above = above[column[above] >= np.partition(column[above], -_RIVALS)[-_RIVALS]]
        rivals = above[np.argsort(-column[above], kind="stable")[:_RIVALS]]
        for place, row in enumerate([*own["row"], *rivals.tolist()]):
            example = images.drop("scores").row(row, named=True) | {"query": query, "score": float(column[row])}
            examples.append(example | {"explained": explain and place <= own.height})
    _add_heat(run, [example for example in examples if example["explained"]], device)
    run.write("audit_examples", examples)


def _add_heat(run: Run, examples: list[dict[str, Any]], device: str | None) -> None:
    """An earlier run's maps are reused, so a weekly audit with the same worst images loads no model."""
    earlier = [record["run_id"] for record in finished_runs(run.lake, encoder=run.model.key)]
    stored = run.lake.read("audit_examples", ["run_id", "query", "content_hash", "heat"]).drop_nulls("heat")
    known = {
        (query, content): heat for _, query, content, heat in stored.filter(pl.col("run_id").is_in(earlier)).rows()
    }
    for example in examples:
        example["heat"] = known.get((example["query"], example["content_hash"]))
        if example["heat"] is None and (image := open_image(example["uri"], example["content_hash"])):
            heat = heat_map(run.lake, run.model, image, example["query"], device)
            example["heat"] = None if heat is None else heat.ravel().tolist()
