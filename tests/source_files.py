"""Small sources, written from a dictionary of names and contents."""

import io
import json
import tarfile

import pyarrow as pa
from pyarrow import parquet

from clipbias_storage.items import read_items
from clipbias_storage.sources import SourceOptions


def as_bytes(content):
    if isinstance(content, pa.Table):
        parquet.write_table(content, stream := io.BytesIO())
        return stream.getvalue()
    if isinstance(content, dict | list):
        return json.dumps(content).encode()
    return content.encode() if isinstance(content, str) else content


def write(folder, files):
    """Returns the first file."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder / next(iter(files))


def tar(*members):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(data := as_bytes(content))
            archive.addfile(entry, io.BytesIO(data))
    return stream.getvalue()


def read(source, **options):
    return read_items(source, "staff", SourceOptions(**options))


def images(source, *columns, **options):
    return read(source, **options).items.filter(modality="image").select(columns).rows()


def captions(source, **options):
    return read(source, **options).items.filter(modality="text").select("path", "caption").rows()
