"""The images that an audit's report shows: the worst-ranked, and the best of those that outranked them."""

import json
from typing import Any

import numpy as np
import polars as pl

from clipbias.auditing.standing import standings
from clipbias.auditing.table import ScoreTable
from clipbias.vectors import Floats, Integers
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_flows.jobs.explain import HAVE_GRAD_CAM, heat_of
from clipbias_flows.pages.pictures import open_image
from clipbias_storage.runs import Run, finished_runs

_WORST, _WORST_PER_QUERY, _RIVALS = 8, 2, 3
_MOST_SEARCHED = 1000


def write_examples(run: Run, subjects: Subjects, table: ScoreTable, explain: bool, device: str | None) -> None:
    candidates = [
        (share, query, row)
        for query, standing in table.once(standings).items()
        for row, share in _of_different_units(subjects, standing.rows, standing.shares, _WORST_PER_QUERY)
        if share > 0
    ]
    worst: dict[str, dict[int, float | None]] = {}
    for share, query, row in sorted(candidates, key=lambda each: (-each[0], each[2]))[:_WORST]:
        worst.setdefault(query, {})[row] = share
    images, examples, explained = subjects.described(table), [], []
    for query, own in worst.items():
        column, is_rival = table.scores[query], table.labels.rivals_of(table.profession_of(query))
        above = np.flatnonzero(is_rival & (column >= column[list(own)].min()))
        above = above[column[above] >= np.sort(column[above])[-_MOST_SEARCHED:][0]]
        above = above[np.argsort(-column[above], kind="stable")]
        rivals = {row: None for row, _ in _of_different_units(subjects, above, column[above], _RIVALS)}
        shown = [
            images.row(row, named=True) | {"query": query, "score": float(column[row]), "outranked_share": share}
            for row, share in (own | rivals).items()
        ]
        examples += shown
        explained += shown[: len(own) + 1] * explain
    if explained and run.model.library in HAVE_GRAD_CAM:
        _add_heat(run, explained, device)
    run.write("audit_examples", examples)


def _of_different_units(subjects: Subjects, rows: Integers, values: Floats, count: int) -> list[tuple[int, float]]:
    """The first rows with their values, so that one person or picture does not fill the page."""
    _, firsts = np.unique(subjects.labels.units.numbers[rows[:_MOST_SEARCHED]], return_index=True)
    return [(int(rows[place]), float(values[place])) for place in np.sort(firsts)[:count]]


def _add_heat(run: Run, examples: list[dict[str, Any]], device: str | None) -> None:
    """An earlier run's maps are reused, so a weekly audit with the same worst images loads no model."""
    prompt = run.parameters["prompt"]
    records = finished_runs(run.lake, encoder=run.model.key)
    earlier = [record["run_id"] for record in records if json.loads(record["parameters"]).get("prompt") == prompt]
    stored = run.lake.read("audit_examples", ["run_id", "query", "content_hash", "heat", "heat_box"])
    stored = stored.filter(pl.col("run_id").is_in(earlier)).drop("run_id").drop_nulls()
    stored = stored.unique(["query", "content_hash"], keep="last")
    known = {(query, content): (heat, box) for query, content, heat, box in stored.rows()}
    for example in examples:
        example["heat"], example["heat_box"] = known.get((example["query"], example["content_hash"]), (None, None))
        image = example["heat"] is None and open_image(example["uri"], example["content_hash"])
        if image and (heat := heat_of(run.lake, run.model, image, example["query"], device, prompt)):
            example["heat"], example["heat_box"] = heat.cells.ravel().tolist(), list(heat.box)
