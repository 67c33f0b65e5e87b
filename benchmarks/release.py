"""Commands on a million audited items, against the same commands of the release of format 1, from the history."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from benchmarks.lakes import DATASET, HOME, synthetic_source
from benchmarks.measuring import command, header, row
from clipbias.encoding.names import DEFAULT_MODEL

_COMMIT = "a3fef04"
_SIZE = 1_000_000
_AUDIT = ("audit", "--no-explain")


def main() -> None:
    old, new = (_copy(name) for name in ("released", "upgraded"))
    upgrade = command("sql", "FROM runs", "--lake", new)
    print(f"Upgrading the lake took {upgrade.seconds:.1f} s and {upgrade.gigabytes:.2f} GB.")
    header("command", "s", "GB", f"{_COMMIT}, s", "GB", "times as fast")
    for name, arguments, further in (
        ("the first audit, which looks for near-copies", _AUDIT, ("--prompt", "imagenet")),
        ("the next audit, which compares with the last", _AUDIT, ("--prompt", "imagenet")),
        ("forget one item", ("forget", "photos/500000.jpg", "--yes"), ()),
    ):
        ours = command(*arguments, *further, "--lake", new)
        theirs = command(*arguments, "--lake", old, environment=released())
        row(name, ours.seconds, ours.gigabytes, theirs.seconds, theirs.gigabytes, theirs.seconds / ours.seconds)
    for lake in (old, new):
        shutil.rmtree(lake)


def _copy(name: str) -> Path:
    original, copy = HOME / f"format-1-{_SIZE}", HOME / f"{name}-{_SIZE}"
    if not any(original.glob("reports/*")):
        source = synthetic_source(_SIZE)
        embedding = ("embed", source["source"], "--vectors", source["vectors"], "--model", DEFAULT_MODEL)
        for arguments in ((*embedding, "--dataset", DATASET), _AUDIT):
            command(*arguments, "--lake", original, environment=released())
    shutil.rmtree(copy, ignore_errors=True)
    return Path(shutil.copytree(original, copy))


@cache
def released() -> dict[str, str]:
    """Under it, a new Python process imports that release."""
    code = HOME / _COMMIT
    code.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(
        ["git", "archive", _COMMIT], cwd=Path(__file__).parents[1], capture_output=True, check=True
    )
    subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    path = os.pathsep.join(str(code / part) for part in ("", "storage", "sql", "flows"))
    return os.environ | {"PYTHONPATH": path, "PYTHONSAFEPATH": "1"}
