import csv
import io
import json
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from source_files import captions, images, read, write
from support import encoded, picture

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage import files
from clipbias_storage.sources.tables import read_table
from clipbias_storage.sources.text import as_text

PHOTO, MASK = encoded(picture(0)), encoded(picture(1))
TWO = [("x.jpg", "female"), ("y.jpg", "male")]


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\ufeff"), max_size=4), st.integers(1, 99))
def test_valid_utf8_is_read_as_that(word, rows):
    text = "file,profession\n" + "".join(f"photos/{row}.jpg,{word}\n" for row in range(rows))
    assert as_text(text.encode()) == text


def test_an_accent_far_down_a_file_decides_its_encoding():
    text = "a.jpg,a nurse\n" * 30_000 + "b.jpg,Zoë at a café\n"
    assert as_text(text.encode()) == as_text(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    ("word", "encoding"), [("медсестра", "cp1251"), ("νοσοκόμα", "cp1253"), ("護士", "gbk"), ("רופא", "cp1255")]
)
@pytest.mark.parametrize("others", [0, 50])
def test_another_code_page_is_refused(tmp_path, word, encoding, others):
    text = f"file,job\na.jpg,{word}\n" + "photos/b.jpg,nurse\n" * others
    with pytest.raises(ClipbiasError, match="as CSV UTF-8"):
        read(write(tmp_path, {"m.csv": text.encode(encoding)}))


@pytest.mark.parametrize(
    "texts",
    [['"Well', "so", '12" single'], ['"Well', "so", 'a 12"'], ['"Hi" she said', '"never closed', "b"], ['"a', 'b"']],
)
def test_stray_quotes_in_a_tsv_are_text(tmp_path, texts):
    rows = "".join(f"{index}\t{text}\tf\n" for index, text in enumerate(texts))
    source = write(tmp_path, {"m.tsv": f"file\tcaption\tgender\n{rows}"})
    assert captions(source) == [(str(index), text) for index, text in enumerate(texts)]
    assert images(source, "gender") == [("f",)] * len(texts)


def test_a_tsv_that_is_quoted_properly_keeps_its_meaning(tmp_path):
    rows = [("file", "caption", "gender"), ("a.jpg", 'two\n"lines"', "f"), ("b.jpg", "a\ttab", "m")]
    csv.writer(text := io.StringIO(), delimiter="\t").writerows(rows)
    assert captions(write(tmp_path, {"m.tsv": text.getvalue()})) == [("a.jpg", 'two "lines"'), ("b.jpg", "a tab")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('file,caption,gender\na.jpg,"Well,f\nb.jpg,so,f\nc.jpg,a 12",m\n', "line 2, has a quote"),
        ('file,caption,gender\na.jpg,so,f\nb.jpg,"Well,f\n', "line 3, has a quote"),
        ("file,gender,race\na.jpg,f,asian\nb.jpg,asian\n", "line 3, has 2 cells"),
        ("file,gender,race\na.jpg,f,asian\nb.jpg,white\n", "line 3, has 2 cells"),
        ("file,caption,gender\na.jpg,a vet at her work,f\nb.jpg,m\n", "line 3, has 2 cells"),
        ("file,gender,race\na.jpg,0,1\nb.jpg,1\n", "line 3, has 2 cells"),
        ("a.jpg,photo\nb.jpg,sketch\n", "has no header"),
        ("a.jpg 17\nb.jpg 18\n", "has no header"),
        ("image_id,gender\na.jpg,f\n", "--column file=image_id"),
    ],
)
def test_cells_never_move_to_another_row_or_column(tmp_path, content, message):
    with pytest.raises(ClipbiasError, match=message):
        read(write(tmp_path, {"m.csv": content}))


def test_a_row_that_plainly_lacks_only_its_last_cells_is_read(tmp_path):
    source = write(tmp_path, {"m.csv": "file,gender,race,\na.jpg,f,asian,\nb.jpg,f\nc.jpg\n"})
    assert images(source, "gender", "race") == [("f", "asian"), ("f", None), (None, None)]


RECORDS = [{"file": file, "gender": gender} for file, gender in TWO]
SHAPES = {
    "count and spaces.txt": "2\nSmiling   gender \nx.jpg  1  female\ny.jpg -1 male\n",
    "spaces.txt": "file gender\nx.jpg female\ny.jpg male\n",
    "hash cell.txt": "# made in May\n#\tfile\tgender\nx.jpg\tfemale\ny.jpg\tmale\n",
    "hash column.csv": "#,file,gender\n1,x.jpg,female\n2,y.jpg,male\n",
    "numpy.csv": "# file,gender\nx.jpg,female\ny.jpg,male\n",
    "list.json": RECORDS,
    "wrapped.json": {"version": 2, "data": RECORDS},
    "splits.json": {"train": RECORDS[:1], "test": RECORDS[1:]},
    "by name.json": {file: {"gender": gender} for file, gender in TWO},
    "by id.json": dict(zip("ab", RECORDS, strict=True)),
    "columns.json": {"file": ["x.jpg", "y.jpg"], "gender": ["female", "male"]},
    "pandas.json": {"file": {"0": "x.jpg", "1": "y.jpg"}, "gender": {"0": "female", "1": "male"}},
    "pandas split.json": {"columns": ["file", "gender"], "index": [0, 1], "data": TWO},
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "bytes for text.parquet": pa.table({"file": [b"x.jpg", b"y.jpg"], "gender": [b"female", b"male"]}),
    "checksum.parquet": pa.Table.from_pylist([row | {"md5": b"\xff\xfe" * 8} for row in RECORDS]),
}


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_of_table_gives_the_same_items(tmp_path, name):
    assert images(write(tmp_path, {name: SHAPES[name]}), "path", "gender") == TWO


def test_one_column_with_spaces_is_not_split(tmp_path):
    assert images(write(tmp_path, {"m.txt": "file\nmy cat.jpg\nher dog.jpg\n"}), "path") == [
        ("my cat.jpg",),
        ("her dog.jpg",),
    ]


@pytest.mark.parametrize("name", ["m.json", "m.parquet"])
def test_a_nested_field_can_be_named(tmp_path, name):
    rows = [{"data": {"url": "x.jpg"}, "faces": [{"sex": "f", "job": "vet"}, {"sex": "m", "job": "cook"}]}]
    source = write(tmp_path, {name: rows if name == "m.json" else pa.Table.from_pylist(rows)})
    rules = ["file=data.url", "gender=faces.sex", "profession=faces.job"]
    assert images(source, "path", "gender", "profession", columns=rules) == [("x.jpg", None, "cook;vet")]


def test_karpathys_splits_give_each_sentence(tmp_path):
    sentences = [{"raw": "A vet.", "tokens": ["a", "vet"]}, {"raw": "A dog."}]
    entry = {"filepath": "val", "filename": "x.jpg", "split": "test", "sentences": sentences}
    source = write(tmp_path, {"k.json": {"dataset": "coco", "images": [entry]}})
    assert captions(source) == [("val/x.jpg", "A vet."), ("val/x.jpg", "A dog.")]
    assert images(source, "attributes") == [('{"split": "test"}',)]


def test_a_coco_file_gives_labels_or_refuses_the_option(tmp_path):
    document = {
        "images": [{"id": 1, "file_name": "x.jpg", "site": "Oslo"}, {"id": 2, "file_name": "y.jpg"}],
        "categories": [{"id": 5, "name": "vet"}],
        "annotations": [
            {"image_id": image, "category_id": 5, "attributes": {"sex": sex}} for image, sex in ((1, "f"), (2, "m"))
        ],
    }
    source, folder = write(tmp_path, {"c.json": document}), str(tmp_path)
    rules = ["profession=category", "domain=site"]
    assert images(source, "gender", "profession", "domain", images=folder, columns=rules) == [
        ("f", "vet", "oslo"),
        ("m", "vet", None),
    ]
    for rule in ("race=tone", "file=site"):
        with pytest.raises(UsageError, match=f"--column {rule}"):
            read(source, images=folder, columns=[rule])


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: data and {"bytes": data, "path": None}])
def test_parquet_images_are_found_whatever_the_first_row_and_the_other_columns_hold(tmp_path, wrap):
    photos, masks = [None, *[wrap(PHOTO + bytes([row])) for row in range(99)]], [wrap(MASK)] * 100
    parquet.write_table(pa.table({"image": photos, "mask": masks}), tmp_path / "m.parquet", row_group_size=70)
    source = read(tmp_path / "m.parquet")
    assert source.roles["file"] == ["image"] and "column mask were left out" in source.notes[0]
    assert "no file" in source.items["reason"][0]
    assert [files.read(uri) for uri in source.items["uri"][1:]] == [PHOTO + bytes([row]) for row in range(99)]
    assert files.read(images(tmp_path / "m.parquet", "uri", columns=["file=mask"])[0][0]) == MASK
    with pytest.raises(ClipbiasError, match="several columns that could be the file: before, after"):
        read(write(tmp_path, {"n.parquet": pa.table({"before": photos, "after": masks})}))


def test_vectors_are_never_silently_taken_for_the_captions(tmp_path):
    table = {"url": ["http://127.0.0.1/1", "http://127.0.0.1/2"], "text": ["a vet"] * 2, "emb": np.eye(2).tolist()}
    source = write(tmp_path, {"m.parquet": pa.table(table)})
    with pytest.raises(ClipbiasError, match="--column file=url"):
        read(source)
    found = read(source, columns=["file=url"])
    stored = found.items.filter(modality="image")
    assert found.items["vector"].to_list() == [0, None, 1, None] and stored["uri"].to_list() == table["url"]
    assert found.items["reason"].null_count() == 4
    with pytest.raises(ClipbiasError, match="two different vectors"):
        read(source, columns=["file="])


@pytest.mark.parametrize("text", ["[0.5,-1,2e-1]", "{0.5, -1, 0.2}", "[ 0.5 -1.   0.2]"])
def test_a_vector_may_be_written_as_text(tmp_path, text):
    [vector] = read(write(tmp_path, {"m.csv": f'file,embedding\na.jpg,"{text}"'})).vectors.take(np.array([0]))
    assert vector == pytest.approx([0.5, -1, 0.2])
    with pytest.raises(ClipbiasError, match="row 2: a vector"):
        read(write(tmp_path, {"m.csv": "file,embedding\na.jpg,[0.5 ... 0.2]"}))


@pytest.mark.parametrize("name", ["m.json", "m.jsonl"])
@pytest.mark.parametrize("depth", [900, 5000])
def test_deep_json_gives_no_traceback(tmp_path, name, depth):
    source = write(tmp_path, {name: '{"file": "a.jpg", "x": ' + '[{"y":' * depth + "1" + "}]" * depth + "}"})
    with pytest.raises(ClipbiasError, match="nested too deeply"):
        read(source)


def test_a_new_key_in_each_row_is_refused_early(tmp_path):
    source = write(tmp_path, {"m.jsonl": "".join(f'{{"file": "a.jpg", "k{row}": 1}}\n' for row in range(5000))})
    with pytest.raises(ClipbiasError, match="different keys by row 1000"):
        read(source)


def test_an_overlong_caption_is_a_reject(tmp_path):
    items = read(write(tmp_path, {"m.csv": f'file,caption\na.jpg,"{"so, " * 50_000}"\nb.jpg,fine\n'})).items
    assert items["reason"].to_list() == [None, "caption of more than 20,000 characters", None, None]


@pytest.mark.parametrize("stray", ["C90000", "XFD1048576", "AZ1048576"])
def test_a_stray_cell_in_a_workbook_costs_little(tmp_path, stray):
    with xlsxwriter.Workbook(tmp_path / "m.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("B3", ["file", "gender"])
        sheet.write_column("B4", ["x.jpg", "y.jpg"])
        sheet.merge_range("C4:C5", "f")
        sheet.write(stray, "z")
    if stray == "C90000":
        rows = list(read_table(tmp_path / "m.xlsx", lambda name: name == "file")[1])
        assert rows == [(4, ["x.jpg", "f"]), (5, ["y.jpg", "f"]), (90000, ["", "z"])]
    else:
        with pytest.raises(ClipbiasError, match=f"column {stray[:-7]} and row 1048576"):
            read(tmp_path / "m.xlsx")


def test_an_error_spells_out_terminal_escapes(tmp_path):
    with pytest.raises(ClipbiasError) as caught:
        read(write(tmp_path, {"m.csv": "\x1b[2Jname,\x9b1mage\na,b\n"}))
    assert "\\x1b[2Jname, \\x9b1mage" in str(caught.value)


KEYS = st.sampled_from(["file", "caption", "job", "sex", "person", "parent", "emb", "images", "annotations", "id", "x"])
LEAVES = st.sampled_from(
    [None, True, 7, 10**400, float("inf"), "", "a.jpg", "\ud800", "\0", "/" + "x" * 300 + "/a", "file://["]
)
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=10) | st.dictionaries(KEYS, inner, max_size=4))


@settings(max_examples=150)
@given(st.lists(st.dictionaries(KEYS, VALUES), max_size=2) | VALUES, st.booleans())
def test_any_json_is_read_or_refused(tmp_path_factory, document, is_sidecar):
    source = write(tmp_path_factory.mktemp("json"), {"a.json": json.dumps(document), "a.jpg": "x"})
    with suppress(ClipbiasError):
        assert read(source.parent if is_sidecar else source).items.height > 0


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*',;\t "\n\r#', "file", "gender", "caption", "a.jpg", "b", "1"]), max_size=25))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    with suppress(ClipbiasError):
        assert read(write(tmp_path_factory.mktemp("text"), {"m.csv": "".join(pieces)})).items.height > 0
