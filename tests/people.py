"""Sources of people whose every trace can be told apart, and a search for those traces."""

import numpy as np
import polars as pl
from support import encoded, picture, rows, write_csv

from clipbias_storage.lake import Lake

EXTERNAL, OTHER_EXTERNAL = "external:first", "external:second"


def vector(seed, model=EXTERNAL):
    return np.random.default_rng([seed, len(model)]).normal(size=16).astype(np.float32)


def labels(person):
    return {"id": str(1000 + person), "name": f"Zq{person}x", "gender": ("female", "male")[person % 2]}


def write_files(folder, entries):
    """Each entry is a file's name, its picture's seed and its labels."""
    folder.mkdir(exist_ok=True)
    for path in folder.glob("*.png"):
        path.unlink()
    for name, seed, _ in entries:
        picture(seed).save(folder / name)
    return write_csv(folder / "manifest.csv", [{"file": name} | cells for name, _, cells in entries])


def write_parquet(path, people, kind, model=EXTERNAL):
    """Rows without a file name, which hold an image or a vector."""
    cells = [vector(person, model).tolist() if kind == "vector" else encoded(picture(person)) for person in people]
    pl.DataFrame(map(labels, people)).with_columns(pl.Series(kind, cells)).write_parquet(path)
    return path


def ids(lake):
    query = "SELECT DISTINCT (attributes ->> 'id')::INT - 1000 FROM items WHERE modality = 'image' ORDER BY ALL"
    return [person for (person,) in rows(lake, query)]


def traces(lake):
    """The lake's bytes, and every version of every table spelt out, since a file may be compressed."""
    opened = Lake.open(lake, to_forget=True)
    parts = [path.read_bytes() for path in lake.rglob("*") if path.is_file()]
    for table in map(opened.table, opened.table_names()):
        for version in table.versions():
            then = table.checkout_version(version["version"])
            stored = then.to_table(with_row_id=True, include_deleted_rows=True)
            parts.append(str(stored.to_pydict()).encode())
            if "vector" in stored.column_names:
                parts.append(stored["vector"].combine_chunks().flatten().to_numpy().tobytes())
    return b"".join(parts).lower()


def found(lake, *needles):
    content = traces(lake)
    as_bytes = (
        needle.encode() if isinstance(needle, str) else np.asarray(needle, np.float32).tobytes() for needle in needles
    )
    return [needle.lower() in content for needle in as_bytes]
