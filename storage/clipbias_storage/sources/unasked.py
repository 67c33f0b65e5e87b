"""Which of the tables that lie in a folder describe its images."""

from collections.abc import Iterable
from itertools import islice

from clipbias.errors import ClipbiasError
from clipbias_storage.labels import column_name
from clipbias_storage.places import Place, check_is_file
from clipbias_storage.sources import tables
from clipbias_storage.sources.cells import as_rows
from clipbias_storage.sources.finder import Finder
from clipbias_storage.sources.roles import ROLES, Roles, listed

_SELDOM_MANIFESTS = (".txt", ".parquet", "_stats.json")
_LARGEST = 2**28
_MOST_PER_FOLDER, _ROWS_TRIED = 20, 50


def lying_manifests(folder: Place, paths: Iterable[str], present: set[str], roles: Roles) -> list[str]:
    """Those with a column of its files, and one of labels or captions. Dozens of tables in one folder are sidecars."""
    by_parent: dict[str, list[str]] = {}
    for path in paths:
        if path.lower().endswith(tuple(filter(None, tables.SUFFIXES))):
            by_parent.setdefault(path.rpartition("/")[0], []).append(path)
    candidates = [path for group in by_parent.values() if len(group) <= _MOST_PER_FOLDER for path in group]
    manifests = [path for path in candidates if _describes(folder, path, present, roles)]
    if unread := [path for path in candidates if path not in manifests and not path.endswith(_SELDOM_MANIFESTS)]:
        roles.notes.append(f"Tables that were not read: {listed(unread)}. To use one, embed it instead of the folder.")
    return manifests


def _describes(folder: Place, path: str, present: set[str], roles: Roles) -> bool:
    """One that is broken further down is a manifest still, and will stop the run."""
    try:
        file = check_is_file(folder / path)
        if file.stat().st_size > _LARGEST:
            return False
        header, pages, images = tables.open_table(file, roles.is_known)
        rows = as_rows(pages)
        first = list(islice(rows, 1))
    except (ClipbiasError, OSError):
        return False
    chosen = {name: role for role, name in roles.chosen.items()}
    found = [chosen.get(name := column_name(cell)) or ROLES.get(name) for cell in header]
    if images or "file" not in found or "vector" in found or not set(found) - {"file", None}:
        return False
    finder, column = Finder(file.parent, folder), found.index("file")
    names = (cells[column] for part in (first, islice(rows, _ROWS_TRIED)) for _, cells in part)
    return any(isinstance(name, str) and name and finder.find(name)[0] in present for name in names)
