import polars as pl
import pytest
from support import one, picture, rows, write_csv, write_people

import clipbias_flows as jobs
from clipbias.errors import UsageError


def test_sheets_read_back_as_labels_and_add_up(tmp_path, tiny, lake):
    truth = pl.read_csv(people := write_people(tmp_path / "people", 60)).drop("race", "age")
    known = (pl.col("profession") == "pilot") & (pl.int_range(60) < 30)
    truth.with_columns(gender=pl.when(known).then("gender")).write_csv(people)
    jobs.embed(people, model=tiny, lake=lake)
    for number, labelled in ((1, 22), (2, 34)):
        sheet = tmp_path / f"{number}.csv"
        jobs.label(sheet, count=12, sheet=tmp_path / "faces.png", lake=lake)
        blank = pl.read_csv(sheet)
        assert blank.columns == ["file", "gender"] and not blank["gender"].count()
        filled = blank.select("file", name=pl.col("file").str.strip_prefix("./")).join(
            truth, left_on="name", right_on="file"
        )
        assert number == 2 or dict(filled["profession"].value_counts().rows()) == {"Nurse": 6, "truck_driver": 6}
        filled.select("file", "gender").write_csv(sheet, separator=";")
        jobs.embed(people, labels=sheet, model=tiny, lake=lake)
        assert one(lake, "SELECT count(gender) FROM items") == labelled
    jobs.embed(people, model=tiny, lake=lake)
    found = rows(lake, "SELECT path, gender FROM items WHERE gender IS NOT NULL")
    assert len(found) == 34 and set(found) <= set(truth.select("file", "gender").rows())
    with pytest.raises(UsageError, match="someone's labels"):
        jobs.label(sheet, lake=lake)


def test_a_folder_with_no_labels_gets_them_and_its_names_stay_text(tmp_path, tiny, lake):
    (folder := tmp_path / "photos").mkdir()
    for seed, name in enumerate(["=SUM(1).png", "Jose\u0301.png"]):
        picture(seed).save(folder / name)
    jobs.embed(folder, model=tiny, lake=lake)
    jobs.label(sheet := tmp_path / "next.csv", lake=lake)
    assert set(pl.read_csv(sheet)["file"]) == {"./=SUM(1).png", "Jose\u0301.png"}
    with pytest.raises(UsageError, match="names no image"):
        jobs.embed(
            folder, labels=write_csv(tmp_path / "other.csv", [{"file": "x.png", "race": "a"}]), model=tiny, lake=lake
        )
    pl.read_csv(sheet).with_columns(pl.col("file").str.normalize("NFC"), gender=pl.lit("Female")).write_csv(sheet)
    jobs.embed(folder, labels=sheet, model=tiny, lake=lake)
    assert rows(lake, "SELECT gender, race FROM items") == [("female", None)] * 2
