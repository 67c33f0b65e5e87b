import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipbias.errors import ClipbiasError
from clipbias_storage.items import read_items
from clipbias_storage.sources import SourceOptions, default_dataset_name, read_source

CLEAN = "file,profession,gender\nimg/José.jpg,truck driver,female\nimg/b.jpg,nurse,\n"
SAVED = {
    "semicolons": CLEAN.replace(",", ";").encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "title and empty rows": ("Staff photos, 2026\n,,\n" + CLEAN.replace("\n", "\n,,\n\n")).encode(),
    "typed": " Image , Occupation,SEX\n./img/José.jpg , Truck_Driver ,FEMALE \nimg/b.jpg,Nurse,N/A".encode(),
    "repeated": (CLEAN + CLEAN).encode(),
}


def items_of(source, **options):
    return read_items(source, "staff", SourceOptions(**options)).items


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "m.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return items_of(tmp_path / "m.csv", **options)

    return read


@pytest.mark.parametrize("form", SAVED)
def test_a_manifest_as_people_save_it_reads_like_a_clean_one(read, form):
    items = read(SAVED[form])
    assert items.select("path", "profession", "gender").rows() == [
        ("img/José.jpg", "truck driver", "female"),
        ("img/b.jpg", "nurse", None),
    ]
    assert items.equals(read(CLEAN))


@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from(',;"\n'), min_size=1), min_size=1)
)
def test_any_caption_survives(tmp_path_factory, captions):
    path, text = tmp_path_factory.mktemp("captions") / "m.csv", io.StringIO()
    csv.writer(text).writerows([("file", "caption"), *((f"{i}.jpg", caption) for i, caption in enumerate(captions))])
    path.write_bytes(text.getvalue().encode())
    found = ["".join(record.captions) for records in read_source(path) for record in records]
    assert found == [caption.strip() for caption in captions]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,job\na.jpg,nurse", r"no image column \(found: name, job\)"),
        ("pic,caption\na.jpg,a nurse", "no image column"),
        ("image,path\na.jpg,b.jpg", "several columns"),
        ("file,gender,Gender\na.jpg,f,m", "two columns named"),
        ("file,caption\na.jpg,a nurse, smiling", "line 2, has 3 cells"),
        ('file,caption\na.jpg,"a nurse\nb.jpg,a pilot\n', "line 2, has a quote"),
        ("file,parent\na.jpg,b.jpg\na.jpg,c.jpg", "a.jpg is listed twice"),
        ("file,gender\na.jpg,F\nb.jpg,female\nc.jpg,female", "--map gender:f=female"),
        ("file,race\na.jpg,ME\nb.jpg,middle eastern", "--map 'race:me=middle eastern'"),
        ("file,race\na.jpg,Middle-Eastern\nb.jpg,middle eastern", "spelt two ways"),
    ],
)
def test_an_ambiguous_manifest_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ClipbiasError, match=message):
        read(content)


def test_columns_and_labels_can_be_mapped(read):
    items = read("pic,gender\na.jpg,F\nb.jpg,female", columns=["file=pic"], relabel=["gender:F=female"])
    assert items.select("path", "gender").rows() == [("a.jpg", "female"), ("b.jpg", "female")]


def test_an_image_with_several_captions_counts_once(read):
    items = read("file,caption,gender,n\na.jpg,one,male,1\na.jpg,two,male,2\n,alone,,")
    assert items.select("modality", "caption", "attributes").rows() == [
        ("image", None, None),
        ("text", "one", '{"n": "1"}'),
        ("text", "two", '{"n": "2"}'),
        ("text", "alone", None),
    ]


def test_a_layout_labels_a_folder(tmp_path):
    for name in ("CEO/Middle_Eastern_female/1.jpg", "stray.jpg", "CEO/notes.txt", ".git/x.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "CEO/loop").symlink_to(tmp_path)
    items = items_of(tmp_path, layout="{profession}/{race}_{gender}/*").sort("path")
    assert items.select("profession", "race", "gender").rows() == [("ceo", "middle eastern", "female"), (None,) * 3]
    assert "does not fit the layout" in items["reason"][1]
    with pytest.raises(ClipbiasError, match="in two ways"):
        items_of(tmp_path, layout="{profession}/{race}_{domain}/*")


def test_a_coco_file_gives_captions_that_know_their_image(tmp_path):
    document = {"images": [{"id": 7, "file_name": "7.jpg"}], "annotations": [{"image_id": 7, "caption": "A cat.\n"}]}
    (tmp_path / "c.json").write_text(json.dumps(document))
    assert items_of(tmp_path / "c.json").select("modality", "path", "caption").rows() == [("text", "7.jpg", "A cat.")]
    (tmp_path / "c.json").write_text("[1]")
    with pytest.raises(ClipbiasError, match="nor a COCO"):
        items_of(tmp_path / "c.json")


def test_a_dataset_is_named_after_its_source(tmp_path):
    assert default_dataset_name(tmp_path / "staff" / "manifest.csv") == "staff"
    assert default_dataset_name(tmp_path / "q3.csv") == "q3"
