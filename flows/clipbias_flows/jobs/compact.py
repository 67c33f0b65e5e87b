"""`compact`: merge small files, and drop what no one can read any more."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from clipbias.errors import UsageError
from clipbias_flows.options import Option
from clipbias_storage import compaction
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location


@dataclass(frozen=True)
class Compaction:
    bytes_before: int
    bytes_after: int
    dropped_runs: list[str]
    bytes_in_use: int

    @property
    def findings(self) -> list[str]:
        before, after, in_use = (
            f"{size / 1e6:,.1f} MB" for size in (self.bytes_before, self.bytes_after, self.bytes_in_use)
        )
        sizes = f"The tables went from {before} to {after}."
        if self.bytes_after > max(1.2 * self.bytes_in_use, self.bytes_before):
            sizes = (
                f"The tables' rows take {in_use}. Someone may still be reading the files that were replaced, "
                f"so the tables take {after} until a later `compact` frees those."
            )
        return [sizes, f"Runs dropped: {len(self.dropped_runs)}."]


def compact(
    *,
    keep_days: Annotated[float | None, Option("Also drop runs older than this. [default: keep them all]")] = None,
    grace_minutes: Annotated[float, Option("Leave what a reader that began this long ago may need.")] = 60,
    lake: Location | None = None,
) -> Compaction:
    """Reclaim space. Runs are dropped only past `keep_days`, and never a fit, a baseline or one that a view shows.

    Files that a reader may have opened within `grace_minutes` are left for a later compaction.
    """
    if grace_minutes < 0 or (keep_days or 0) < 0:
        raise UsageError("--keep-days and --grace-minutes cannot be negative.")
    opened = Lake.open(lake)
    with opened.alone():
        before = opened.table_bytes()
        dropped = set() if keep_days is None else compaction.expired_runs(opened, timedelta(days=keep_days))
        compaction.compact(opened, dropped, timedelta(minutes=grace_minutes))
        return Compaction(before, opened.table_bytes(), sorted(dropped), opened.bytes_in_use())
