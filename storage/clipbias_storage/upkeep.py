"""Keeps a lake as quick to read after many runs as after one, beside any readers and writers. No row is dropped.

Every write adds a file, and a scan opens them all. So small files are merged, and a table that has outgrown one file
gets an index of its runs. Each step is a single commit, which a kill leaves either whole or undone.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import cast

import lance

from clipbias_storage import leases
from clipbias_storage.lake import Lake
from clipbias_storage.places import on_s3
from clipbias_storage.schemas import TABLES
from clipbias_storage.tables import FRAGMENT_ROWS

_SMALL_BYTES = 2**19
"""A larger file is left alone, which bounds what one merge writes."""
_MOST_SMALL, _MOST_UNINDEXED = 4, 3
_GRACE = timedelta(days=7)
_INDEX = "run_id_idx"


@contextmanager
def upkeep_meanwhile(lake: Lake) -> Iterator[None]:
    """For a run that is `writing`, which thus waits for it only if it has less to do itself."""
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(lambda: keep_in_shape(lake, (path.stem for path in lake.path.glob("*.lance"))))
        yield
    done.result()


def keep_in_shape(lake: Lake, names: Iterable[str]) -> None:
    # Of two rows of `encoders` the first counts, and merging may change their order.
    names = [name for name in names if name in TABLES and name != "encoders"]
    with ThreadPoolExecutor(8 if on_s3(lake.path) else 1) as threads:
        list(threads.map(lambda name: _keep_table_in_shape(lake, name), names))


def is_due(table: lance.LanceDataset | None) -> bool:
    return table is not None and (_has_small_files(table) or _lacks_index(table))


def _keep_table_in_shape(lake: Lake, name: str) -> None:
    if not is_due(lake.table(name)):
        return
    try:
        with lake.lock(name):
            if _has_small_files(table := lake.ensure_table(name, TABLES[name])):
                large = [fragment.fragment_id for fragment in table.get_fragments() if not _is_small(fragment)]
                table.optimize.compact_files(
                    target_rows_per_fragment=FRAGMENT_ROWS, excluded_fragment_ids=large, num_threads=1
                )
            if _lacks_index(table := lake.ensure_table(name, TABLES[name])):
                if table.describe_indices():
                    table.optimize.optimize_indices()
                else:
                    table.create_scalar_index("run_id", "BITMAP", _INDEX)
        if not on_s3(lake.path):  # There, the old versions shut out stalled writers.
            _keep_recent_versions(table, _GRACE, litter=False)
    except OSError:  # A lake out of shape is only slower, and the next run tries again.
        leases.confirm_held(surely=True)


def drop_old_versions(lake: Lake, name: str, grace: timedelta) -> None:
    """And the files that killed writers left. Call this while `alone`."""
    with lake.outside_runs(name):
        if (table := lake.table(name)) is not None:
            lake.fence(table)
            # On S3 the fence has removed the litter. Were this to stall, it might take another's new file for more.
            _keep_recent_versions(table, grace, litter=not on_s3(lake.path))


def _keep_recent_versions(table: lance.LanceDataset, grace: timedelta, *, litter: bool) -> None:
    """A reader holds the version that was the latest when it began, however old that version is."""
    table.checkout_latest()
    since, versions = datetime.now(UTC) - grace, table.versions() if grace else []
    recent = sum(cast(datetime, version["timestamp"]).astimezone(UTC) > since for version in versions)
    if litter or recent + 1 < len(versions) or not grace:
        table.cleanup_old_versions(retain_versions=recent + 1, delete_unverified=litter)


def _is_small(fragment: lance.LanceFragment) -> bool:
    size = sum(file.file_size_bytes or _SMALL_BYTES for file in fragment.metadata.files)
    return size < _SMALL_BYTES and fragment.physical_rows < FRAGMENT_ROWS // 2


def _has_small_files(table: lance.LanceDataset) -> bool:
    """At its end. Lance merges only neighbours."""
    return len(list(takewhile(_is_small, reversed(table.get_fragments())))) > _MOST_SMALL


def _lacks_index(table: lance.LanceDataset) -> bool:
    fragments = table.get_fragments()
    if "run_id" not in table.schema.names or len(fragments) <= _MOST_UNINDEXED:
        return False
    indexed = {number for index in table.describe_indices() for part in index.segments for number in part.fragment_ids}
    unindexed = [fragment for fragment in fragments if fragment.fragment_id not in indexed]
    return len(unindexed) - len(list(takewhile(_is_small, reversed(unindexed)))) > _MOST_UNINDEXED
