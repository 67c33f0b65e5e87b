"""The same twelve labelled images give the same items from every kind of source."""

import io
import json
import tarfile

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet
from support import one, rows

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError

ITEMS = """SELECT content_hash, profession, gender, race, attributes ->> 'age'
    FROM items WHERE dataset = '{}' AND modality = 'image' ORDER BY ALL"""


def as_table(suffix, write):
    def make(table, folder):
        write(table, folder / f"list{suffix}")
        return folder / f"list{suffix}"

    return make


def workbook(table, path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("notes").write("A1", "Taken in spring")
        sheet = book.add_worksheet("photos")
        sheet.write("B1", "Staff photos")
        for index, row in enumerate([[name.upper() for name in table.columns], *table.rows()]):
            sheet.write_row(index + 2, 1, row)


def image_folder(table, folder):
    table.rename({"file": "file_name"}).write_ndjson(folder / "metadata.jsonl")
    return folder


def embedded_parquet(table, folder):
    names = table["profession"].unique().sort().to_list()
    images = pa.array([{"bytes": (folder / name).read_bytes(), "path": None} for name in table["file"]])
    arrow = (
        table.drop("file")
        .with_columns(pl.col("profession").rank("dense") - 1)
        .to_arrow()
        .append_column("image", images)
    )
    features = {"info": {"features": {"profession": {"names": names, "_type": "ClassLabel"}}}}
    (folder / "hub").mkdir()
    arrow = arrow.replace_schema_metadata({"huggingface": json.dumps(features)})
    parquet.write_table(arrow, folder / "hub" / "train-0.parquet", row_group_size=5)
    return folder / "hub"


def samples(table, folder):
    for index, row in enumerate(table.to_dicts()):
        yield f"{index:05}.png", (folder / row.pop("file")).read_bytes()
        yield f"{index:05}.json", json.dumps(row | {"key": f"{index:05}"}).encode()
        yield f"{index:05}.txt", f"caption {index}".encode()


def web_dataset(table, folder):
    with tarfile.open(folder / "00000.tar", "w") as archive:
        for name, data in samples(table, folder):
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return folder / "00000.tar"


def img2dataset(table, folder):
    (folder / "out" / "00000").mkdir(parents=True)
    for name, data in samples(table, folder):
        (folder / "out" / "00000" / name).write_bytes(data)
    pl.DataFrame({"caption": ["x"], "url": ["y"]}).write_parquet(folder / "out" / "00000.parquet")
    return folder / "out"


KINDS = {
    "tsv": as_table(".tsv", lambda table, path: table.write_csv(path, separator="\t")),
    "jsonl": as_table(".jsonl", pl.DataFrame.write_ndjson),
    "parquet": as_table(".parquet", pl.DataFrame.write_parquet),
    "xlsx": as_table(".xlsx", workbook),
    **{make.__name__: make for make in (image_folder, embedded_parquet, web_dataset, img2dataset)},
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_the_same_items(people, tiny, lake, kind):
    jobs.embed(KINDS[kind](pl.read_csv(people), people.parent), dataset="other", model=tiny, lake=lake)
    assert jobs.embed(people, model=tiny, lake=lake).details["encoded"] == 0
    assert rows(lake, ITEMS.format("other")) == rows(lake, ITEMS.format("people"))
    assert one(lake, "SELECT count(caption) FROM items") == 12 * (kind in ("web_dataset", "img2dataset"))
    assert rows(lake, "FROM rejects") == []


def test_a_coco_file_with_its_images(people, tiny, lake):
    notes = [{"image_id": 1, "caption": text} for text in ("one", "two")]
    images = [{"id": index, "file_name": f"{index}.png"} for index in (1, 2)]
    (people.parent / "coco.json").write_text(json.dumps({"images": images, "annotations": notes}))
    jobs.embed(people.parent / "coco.json", images=people.parent, model=tiny, lake=lake)
    assert dict(rows(lake, "SELECT modality, count(*) FROM items GROUP BY ALL")) == {"image": 2, "text": 2}


def test_precomputed_vectors_audit_like_the_images(people, tiny, lake, tmp_path):
    jobs.audit(people, model=tiny, lake=lake)
    vectors = np.stack(
        jobs.sql("SELECT vector FROM embeddings ORDER BY parse_filename(uri, true)::INT", lake=lake)["vector"]
    )
    np.save(tmp_path / "unit.npy", vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    pl.read_csv(people).drop("file").with_columns(embedding=vectors).write_parquet(tmp_path / "raw.parquet")
    with pytest.raises(ClipbiasError, match="which model"):
        jobs.embed(tmp_path / "raw.parquet", lake=lake)
    with pytest.raises(ClipbiasError, match="24 and 1024"):
        jobs.embed(tmp_path / "raw.parquet", model="RN50", lake=lake)
    jobs.audit(tmp_path / "raw.parquet", model=tiny, lake=lake)
    jobs.audit(people, dataset="unit", vectors=tmp_path / "unit.npy", model=tiny, lake=lake)
    distinct = "SELECT count(*), count(DISTINCT misrank_rate) FROM misrank_rates GROUP BY query, attribute, value"
    assert set(rows(lake, distinct)) == {(3, 1)}
    with pytest.raises(ClipbiasError, match="unit length"):
        jobs.fit_whitening(dataset="unit", name="x", model=tiny, lake=lake)
    np.save(tmp_path / "short.npy", vectors[:5])
    with pytest.raises(ClipbiasError, match="must match"):
        jobs.embed(people, dataset="short", vectors=tmp_path / "short.npy", model=tiny, lake=lake)


def test_a_dry_run_counts_groups_and_stores_nothing(people, lake):
    (people.parent / "0.png").unlink()
    outcome = jobs.audit(people, dry_run=True, lake=lake)
    assert {("gender", "female", 6), ("race", "(unlabelled)", 2)} <= set(outcome.table.rows())
    assert "Other columns: age" in outcome.findings[1] and "0.png: file not found" in outcome.findings[2]
    assert not lake.exists()
