"""Shuts out a writer that stalled on S3 and lost its lease, wherever in a write it stopped.

It may wake at any time, so no check of its own can stop it. The store has to refuse what it then sends.
"""

import lance

from clipbias_storage import s3


def fence(table: lance.LanceDataset) -> None:
    """Make every write fail that began before now, and delete the files that those have written.

    Lance refuses a commit across a Restore, for as long as that version is kept. So fence before dropping old ones.
    """
    files = s3.entries_under(f"{table.uri}/data")
    table.checkout_latest()
    kept = last = table.version
    # A Restore would undo a commit that got in just before it, so that one is restored in turn.
    while (fenced := table.commit(table, lance.LanceOperation.Restore(kept), last).version) != last + 1:
        kept, last = fenced - 1, fenced
    table.checkout_latest()
    in_use = set(table.tracked_files().read_all()["path"].to_pylist())
    if unused := [entry["name"] for name, entry in files.items() if f"data/{name}" not in in_use]:
        s3.store().rm(unused)
