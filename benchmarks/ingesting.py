"""`embed` of a million brought vectors, beside loading them into LanceDB with an index of the same recall."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import lancedb
import numpy as np

import clipbias_flows
from benchmarks import baselines
from benchmarks.lakes import HOME, synthetic_source
from benchmarks.measuring import Wait, isolated
from clipbias.encoding.names import DEFAULT_MODEL

_LABELS = ["profession", "gender", "race", "domain"]


def waits(size: int = 1_000_000) -> Iterator[Wait]:
    source = synthetic_source(size)
    np.load(source["vectors"], mmap_mode="r").max()  # Neither side should wait for the disk.
    with tempfile.TemporaryDirectory(dir=HOME.parent) as scratch:
        lake, folder = Path(scratch) / "lake", Path(scratch) / "lancedb"
        embed = partial(
            clipbias_flows.embed, source["source"], vectors=source["vectors"], model=DEFAULT_MODEL, lake=lake
        )
        ours, theirs = isolated(embed, keep=False), isolated(partial(baselines.ingest, source, folder))
        _check_agreement(lake, folder)
    remark = f"{ours.gigabytes:.1f} GB, against {theirs.gigabytes:.1f}"
    yield Wait(f"`embed` of {size:,} vectors", ours.seconds, "LanceDB with IVF_RQ", theirs.seconds, 2, remark)


def _check_agreement(lake: Path, folder: Path) -> None:
    table = lancedb.connect(folder).open_table("items").to_lance()
    size = table.count_rows()
    theirs = table.take(list(range(0, size, size // 20)), ["file", *_LABELS, "vector"]).sort_by("file")
    files = ", ".join(map(repr, theirs["file"].to_pylist()))
    described = f"SELECT item_id, path FROM items WHERE path IN ({files})"
    ours = clipbias_flows.sql(f"FROM embeddings JOIN ({described}) USING (item_id) ORDER BY path", lake=lake)
    assert clipbias_flows.sql("SELECT count(*) FROM items", lake=lake).item() == size
    for name in _LABELS:
        assert ours[name].to_list() == [label.lower() for label in theirs[name].to_pylist()], name
    assert np.array_equal(ours["vector"].to_list(), theirs["vector"].to_pylist())
