import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from source_files import images, read, tar, write

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.items import read_items
from clipbias_storage.labels import label
from clipbias_storage.sources import SourceOptions

TWO_PROFESSIONS = {
    "semicolon": {"m.csv": "file,job\na.jpg,Nurse ; doctor;"},
    "rows": {"m.csv": "file,job\na.jpg,nurse\na.jpg,doctor\na.jpg,nurse"},
    "printed by pandas": {"m.csv": "file,job\na.jpg,\"['nurse', 'doctor']\""},
    "printed by NumPy": {"m.csv": "file,job\na.jpg,['nurse' 'doctor']"},
    "JSON Lines": {"m.jsonl": {"file": "a.jpg", "job": ["nurse", "doctor", "n/a"]}},
    "Parquet": {"m.parquet": pa.table({"file": ["a.jpg"], "job": [["nurse", "doctor"]]})},
    "shard": {"m.tar": tar(("a.jpg", "x"), ("a.json", {"job": ["nurse", "doctor"]}))},
}


@pytest.mark.parametrize("form", TWO_PROFESSIONS)
def test_several_professions_are_one_sorted_string_and_each_can_be_mapped(tmp_path, form):
    source = write(tmp_path, TWO_PROFESSIONS[form])
    assert images(source, "profession") == [("doctor;nurse",)]
    assert images(source, "profession", relabel=["profession:doctor=surgeon"]) == [("nurse;surgeon",)]


def test_spellings_are_checked_for_each_profession(tmp_path):
    with pytest.raises(ClipbiasError, match="--map profession:nurses=nurse"):
        read(write(tmp_path, {"m.csv": "file,job\na.jpg,doctor;nurses\nb.jpg,nurse\nc.jpg,cook;nurse"}))


@given(st.lists(st.tuples(st.sampled_from(["cook", "vet;cook", "NA"]), st.sampled_from(["f", "m", ""])), min_size=1))
def test_the_order_of_an_images_rows_makes_no_difference(tmp_path_factory, rows):
    def labels(rows):
        text = "file,job,gender\n" + "".join(f"a.jpg,{job},{gender}\n" for job, gender in rows)
        return images(write(tmp_path_factory.mktemp("rows"), {"m.csv": text}), "profession", "gender")

    assert labels(rows) == labels(sorted(rows))


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"m.csv": "file,Shoot\na.jpg,S1"}, {}),
        ({"m.tar": tar(("a.jpg", "x"), ("a.json", {"Shoot": "S1"}))}, {}),
        ({"f/a.jpg": "x", "f/a.json": {"Shoot": "S1"}}, {}),
        ({"f/S1/a.jpg": "x"}, {"layout": "{shoot}/*"}),
    ],
)
def test_any_column_can_say_who_is_pictured_and_keeps_its_own_name(tmp_path, files, options):
    write(tmp_path, files)
    [(person, others)] = images(next(tmp_path.iterdir()), "person", "attributes", columns=["person=shoot"], **options)
    assert (person, json.loads(others)["shoot"]) == ("s1", "S1")


def test_a_person_column_is_found_unless_it_is_turned_off(tmp_path):
    source = write(tmp_path, {"m.csv": "file,person_id\na.jpg,7.0"})
    assert images(source, "person") == [("7",)] and images(source, "person", columns=["person="]) == [(None,)]


def test_an_image_whose_people_differ_is_unlabelled_there_and_counted(tmp_path):
    rows = "file,person,job,gender,race\na.jpg,1,vet,f,asian\na.jpg,2,cook,m,asian\na.jpg,3,cook,f,\nb.jpg,4,vet,m,"
    source = read(write(tmp_path, {"m.csv": rows}))
    assert source.items.select("person", "profession", "gender", "race").rows() == [
        ("1;2;3", "cook;vet", None, "asian"),
        ("4", "vet", "m", None),
    ]
    assert "1 in gender" in source.notes[0]
    listed = write(tmp_path, {"m.jsonl": {"file": "a.jpg", "gender": ["f", "m"], "race": ["Asian", "asian"]}})
    assert images(listed, "gender", "race") == [(None, "asian")]


def test_a_number_is_one_group_however_it_is_written(tmp_path):
    source = write(tmp_path, {"m.csv": "file,race\na,1\nb,1.0e+00\nc,10\nd,10.00\ne,1.5\nf,-1.0"})
    assert [race for (race,) in images(source, "race")] == ["1", "1", "10", "10", "1.5", "-1"]
    assert images(source, "race", relabel=["race:1=light"])[:3] == [("light",), ("light",), ("10",)]
    with pytest.raises(ClipbiasError, match="spelt two ways"):
        read(write(tmp_path, {"m.csv": "file,race\na,01\nb,1"}))


@pytest.mark.parametrize("word", ["None", "<NA>", "NaT", "\\N", "NULL", "#REF!", "undefined"])
def test_words_for_a_missing_value_are_counted_and_can_be_kept(tmp_path, word):
    source = write(tmp_path, {"m.csv": f"file,race,region\na,{word},{word}\nb,{word},\nc,white,"})
    assert images(source, "race") == [(None,), (None,), ("white",)]
    assert f"2 `{word}` in race, 1 `{word}` in region" in read(source).notes[0]
    kept = read(source, relabel=[f"race:{word}={word}", f"region:{word}={word}"])
    assert kept.items["race"][0] == word.lower() and not kept.notes
    assert label(json.loads(kept.items["attributes"][0])["region"]) == f'"{word.lower()}"'


@pytest.mark.parametrize(("rule", "found"), [("gendre:f=female", "gender"), ("gender:w=female", "f, m")])
def test_a_map_that_matches_nothing_is_refused_unless_it_was_only_remembered(tmp_path, rule, found):
    source = write(tmp_path, {"m.csv": "file,gender\na,f\nb,m"})
    with pytest.raises(UsageError, match=f"--map {rule} matches nothing.*found: {found}"):
        read(source, relabel=[rule])
    assert "matches nothing" in read_items(source, "d", SourceOptions(relabel=[rule]), ["relabel"]).notes[0]
