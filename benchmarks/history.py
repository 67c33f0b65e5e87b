"""An audit in a lake that has had many, against the first in a new one."""

import shutil
import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import clipbias_flows
from benchmarks.lakes import DATASET, HOME, new_lake, synthetic_source
from benchmarks.measuring import Wait, seconds
from clipbias.encoding.names import DEFAULT_MODEL
from clipbias_flows.outcome import Outcome
from clipbias_storage.lake import Lake
from clipbias_storage.runs import finished_runs

_ROUNDS = 8


def audit_after_many(earlier: int = 200, size: int = 1000) -> Iterator[Wait]:
    """The mean of several in turn, so that those which also merge files count. A small audit shows the most."""
    new, used = HOME / f"history-{size}-0", HOME / f"history-{size}-{earlier}"
    for lake, audits in ((new, 0), (used, earlier)):
        if not (Lake.exists(lake) and finished_runs(Lake.open(lake), job="embed")):
            clipbias_flows.embed(**synthetic_source(size), dataset=DATASET, model=DEFAULT_MODEL, lake=new_lake(lake))
        for _ in range(audits - len(finished_runs(Lake.open(lake), job="audit"))):
            _audit(lake)
    with tempfile.TemporaryDirectory() as folder:
        late = shutil.copytree(used, Path(folder) / "used")
        fresh = [shutil.copytree(new, Path(folder) / f"new-{index}") for index in range(_ROUNDS + 1)]
        assert _audit(fresh.pop()).table.equals(_audit(late).table)
        firsts, lates = zip(*([seconds(partial(_audit, lake)) for lake in (each, late)] for each in fresh), strict=True)
    title = f"an audit of {size:,} images after {earlier} others"
    remark = "only the later one has a run to compare with, and a history to draw"
    yield Wait(title, statistics.mean(lates), "the first", statistics.mean(firsts), 1 / 1.3, remark)


def _audit(lake: Path) -> Outcome:
    return clipbias_flows.audit(explain=False, lake=lake)
