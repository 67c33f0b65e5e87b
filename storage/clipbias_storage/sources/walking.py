"""The files under a folder, on a disk or on S3, without the clutter and without going round in circles."""

import os
from collections import deque
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from clipbias.errors import ClipbiasError
from clipbias_storage import s3
from clipbias_storage.lake import MARKER
from clipbias_storage.places import Place
from clipbias_storage.sources.names import is_clutter


def files_under(folder: Place) -> list[str]:
    """Their paths within it. A folder's own files come before those of its subfolders."""
    paths = _files(folder.resolve()) if isinstance(folder, Path) else _objects(folder)
    return sorted(paths, key=lambda path: (path.split("/")[:-1], path))


def _files(root: Path) -> Iterator[str]:
    entries = cache(_entries)

    @cache
    def reached_from(start: Path) -> set[Path]:
        reached, waiting = {start}, [start]
        while waiting:
            here = waiting.pop()
            new = {target for _, target, _ in entries(here)[1] if not root.is_relative_to(target)} - reached
            reached |= new
            waiting += new
        return reached

    waiting, seen = deque([("", root, False)]), {root}
    while waiting:
        prefix, here, through_link = waiting.popleft()
        names, folders = entries(here)
        yield from (prefix + name for name in names)
        for name, target, is_link in folders:
            if is_link and (here.is_relative_to(target) or root.is_relative_to(target)):
                continue
            # A link may show a folder a second time, as under another label. It must not lead back, or on to others.
            again = is_link and (target in seen or target.is_relative_to(root))
            if not again or not (through_link or here in reached_from(target)):
                seen.add(target)
                waiting.append((f"{prefix}{name}/", target, through_link or is_link))


def _entries(folder: Path) -> tuple[list[str], list[tuple[str, Path, bool]]]:
    """Its files' names, and each subfolder's name, real place and whether it is a link."""
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError as error:
        raise ClipbiasError(f"{folder} cannot be listed: {error.strerror}.") from None
    names, folders = [], []
    for entry in entries if all(entry.name != MARKER for entry in entries) else ():
        if is_clutter(entry.name):
            continue
        if entry.is_symlink() and Path(entry.path).is_dir():
            folders.append((entry.name, Path(entry.path).resolve(), True))
        elif entry.is_dir(follow_symlinks=False):
            folders.append((entry.name, Path(entry.path), False))
        else:
            names.append(entry.name)
    return names, folders


def _objects(folder: Place) -> list[str]:
    paths = s3.entries_under(folder)
    lakes = tuple(path.removesuffix(MARKER) for path in paths if path.rpartition("/")[2] == MARKER)
    return [path for path in paths if not path.startswith(lakes) and not any(map(is_clutter, path.split("/")))]
