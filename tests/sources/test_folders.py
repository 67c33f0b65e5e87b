import io
import ntpath
import os
from pathlib import PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from source_files import captions, images, read, write

from clipbias.errors import ClipbiasError, UsageError
from clipbias_flows.jobs.embedding.preview import preview_source
from clipbias_storage.sources import finder

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def paths(source, **options):
    return [path for (path,) in images(source, "path", **options)]


def test_clutter_and_masks_are_not_people(tmp_path):
    clutter = ["@eaDir/a.jpg/S.jpg", "#recycle/a.jpg", "$Recycle.Bin/a.jpg", "@Recycle/a.jpg", "#snapshot/1/a.jpg"]
    clutter += ["x Previews.lrdata/a.jpg", "System Volume Information/a", "a.jpg:Zone.Identifier", "a.mask.png"]
    write(tmp_path, dict.fromkeys(["a.jpg", "@ann/b.jpg", *clutter], "x"))
    assert paths(tmp_path) == ["a.jpg", "@ann/b.jpg"]


def test_folders_that_link_to_each_other_are_read_once(tmp_path):
    names = [f"{index:02}" for index in range(12)]
    write(tmp_path / "in", {f"{name}/a.jpg": "x" for name in names})
    for name in names:
        for other in names:
            (tmp_path / "in" / name / f"to{other}").symlink_to(tmp_path / "in" / other)
    assert paths(tmp_path / "in") == [f"{name}/a.jpg" for name in names]
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path / "in/00")
    assert len(paths(tmp_path / "out")) == len(names)


def test_a_link_may_show_a_folder_under_a_label(tmp_path):
    write(tmp_path, {"raw/a.jpg": "x", "by/notes.md": ""})
    (tmp_path / "by/female").symlink_to(tmp_path / "raw")
    assert images(tmp_path, "path", "gender", layout="by/{gender}/*")[0] == ("by/female/a.jpg", "female")


@pytest.mark.parametrize("name", ["a.json", "a.txt", "labels.csv", "metadata.csv", "0.tar", "0.parquet"])
def test_a_pipe_is_never_opened(tmp_path, name):
    write(tmp_path, {"a.jpg": "x"})
    os.mkfifo(tmp_path / name)
    if name.startswith(("a.", "labels")):
        assert [bool(reason) for (reason,) in images(tmp_path, "reason")] == [name != "labels.csv"]
    else:
        with pytest.raises(ClipbiasError, match="not an ordinary file"):
            read(tmp_path)


def test_sidecars_of_each_kind_are_read(tmp_path):
    files = {"a.txt": "a café".encode("cp1252"), "b.png.json": {"Sex": "f"}, "c.txt": "0 0.5 0.5 0.2 0.1\n"}
    files |= {"d.json": [{"job": "vet", "sex": "m"}, {"job": "cook", "sex": "m"}], "e.json": "[" * 5000, "f.json": [7]}
    write(tmp_path, files | {f"{stem}.png": "x" for stem in "abcdef"})
    assert captions(tmp_path) == [("a.png", "a café")]
    assert images(tmp_path, "gender", "profession")[1::2] == [("f", None), ("m", "cook;vet"), (None, None)]
    assert [bool(reason) for (reason,) in images(tmp_path, "reason")] == [False] * 4 + [True, False]
    for rule in ("race=tone", "file=job", "vector=job"):
        with pytest.raises(UsageError, match=f"--column {rule}"):
            read(tmp_path, columns=[rule])


def test_a_manifest_that_lies_in_the_folder_is_used_or_named(tmp_path):
    write(tmp_path, {"f/a.jpg": "x", "f/b.jpg": "x", "staff.csv": "file,race\nf/a.jpg,asian", "costs.csv": "a,b\n1,2"})
    write(tmp_path, {"texts.json": [{"image": "f/b.jpg", "text": "a vet"}], "notes.txt": "my photo", "x.json": "{"})
    assert images(tmp_path, "race") == [("asian",), (None,)] and captions(tmp_path) == [("f/b.jpg", "a vet")]
    unread, used = read(tmp_path).notes
    assert "costs.csv, x.json" in unread and "staff.csv, texts.json" in used
    assert "Not read" in read(tmp_path, layout="{gender}/*").notes[1]
    write(tmp_path, {"staff (old).csv": "file,race\nf/a.jpg,white"})
    with pytest.raises(ClipbiasError, match="both give the race"):
        read(tmp_path)


def test_clip_retrievals_folder_gives_each_part_its_own_vectors(tmp_path):
    for part in (2, 10):
        for kind, sign in (("img_emb", 1), ("text_emb", -1)):
            np.save(stream := io.BytesIO(), np.full((1, 3), sign * part, np.float16))
            write(tmp_path, {f"{kind}/{kind}_{part}.npy": stream.getvalue()})
        table = pa.table({"image_path": [f"k{part}"], "url": ["http://127.0.0.1/"], "caption": ["a vet"]})
        write(tmp_path, {f"metadata/metadata_{part}.parquet": table})
    source = read(tmp_path)
    found = {
        (path, kind): source.vectors.take(np.array([row]))[0, 0]
        for row, path, kind in source.items["vector", "path", "modality"].rows()
    }
    assert found == {("k2", "image"): 2, ("k2", "text"): -2, ("k10", "image"): 10, ("k10", "text"): -10}


@pytest.mark.parametrize(
    "name",
    [
        "42",
        "0042",
        "deep/0042.JPG",
        "pics/deep/0042.jpg",
        "D:\\kim\\deep\\0042.jpg",
        "/srv/x/deep/0042.jpg",
        "0042.jpg",
        "http://127.0.0.1/deep/0042.jpg?size=2",
    ],
)
def test_images_may_lie_in_another_folder(tmp_path, name):
    source = write(tmp_path, {"lists/m.csv": f"file\n{name}", "pics/deep/0042.jpg": "x", "pics/0043.jpg": "x"})
    found = images(source, "path", "uri", "reason", images=str(tmp_path / "pics"))
    assert found == [("deep/0042.jpg", f"{tmp_path}/pics/deep/0042.jpg", None)]


def test_no_file_is_guessed(tmp_path):
    source = write(
        tmp_path, {"m.csv": "file\nval/1.jpg\n2", "train/1.jpg": "x", "train/2.jpg": "x", "train/2.png": "x"}
    )
    (first, _), (_, reason) = images(source, "uri", "reason", images=str(tmp_path / "train"))
    assert first.endswith("train/val/1.jpg") and "several files" in reason
    with pytest.raises(ClipbiasError, match="would both be"):
        read(write(tmp_path, {"n.csv": "file\nC:/vet/1.jpg\nC:/cook/1.jpg"}), images=str(tmp_path / "train"))
    with pytest.raises(UsageError, match="--images does nothing"):
        read(write(tmp_path, {"c.csv": "caption\na vet"}), images=str(tmp_path))


@pytest.mark.parametrize(("written", "stored"), [("\u00e9", "e\u0301"), ("e\u0301", "\u00e9")])
def test_accents_match_in_either_form(tmp_path, written, stored):
    source = write(
        tmp_path, {"m.csv": f"file,gender\nR{written}/Ren{written}.jpg,f", f"R{stored}/Ren{stored}.jpg": "x"}
    )
    assert os.path.exists(images(source, "uri")[0][0])  # noqa: PTH110
    assert images(tmp_path, "gender") == [("f",)]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("https://127.0.0.1/a.jpg", "downloads no images"),
        ("gs://bucket/a.jpg", "downloads no images"),
        ("E:\\photos\\a.jpg", "another system"),
        ("\\\\server\\share\\a.jpg", "another system"),
        ("/Users/nobody/a.jpg", "another system"),
        ("gone.jpg", "--images"),
        ("pointer.jpg", "git lfs pull"),
    ],
)
def test_a_dry_run_names_why_a_file_cannot_be_read(tmp_path, name, cause):
    source = write(tmp_path, {"m.csv": f"photo\n{name}", "pointer.jpg": POINTER})
    findings = " ".join(preview_source("staff", read(source)).findings)
    assert cause in findings and "file from photo" in findings


def test_containers_that_cannot_be_read_are_named(tmp_path):
    with pytest.raises(ClipbiasError, match="git lfs pull"):
        read(write(tmp_path / "hub", {"train.parquet": POINTER}).parent)
    write(tmp_path / "saved", {"train/data-0.arrow": "x", "dataset_dict.json": {"splits": ["train"]}})
    assert "save_to_disk" in images(tmp_path / "saved", "reason")[0][0]


def test_absolute_paths_work_on_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "isabs", ntpath.isabs)
        names = finder.Finder(PureWindowsPath("C:/staff"))
        found = [
            names.as_named(name)[:2] for name in ("C:\\staff\\a.jpg", "a.jpg", "D:\\b.jpg", "file:///C:/staff/a.jpg")
        ]
    assert found == [("a.jpg", "C:/staff/a.jpg")] * 2 + [("D:/b.jpg", "D:/b.jpg"), ("a.jpg", "C:/staff/a.jpg")]


def test_two_slashes_in_a_key_stay(monkeypatch):
    monkeypatch.setattr(finder.s3, "store", lambda: SimpleNamespace(isfile=lambda uri: "real" in uri))
    names = finder.Finder(SimpleNamespace(as_posix=lambda: "s3://b/x//y"))
    written = ["s3://c/a//1.jpg", "./1.jpg", "real//1.jpg", "typo//1.jpg", "../z/1.jpg"]
    keys = ["c/a//1.jpg", "b/x//y/1.jpg", "b/x//y/real//1.jpg", "b/x//y/typo/1.jpg", "b/x//z/1.jpg"]
    assert [names.find(name)[1] for name in written] == [f"s3://{key}" for key in keys]
