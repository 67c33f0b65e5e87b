import io
import tarfile

import pytest
from source_files import captions, images, read, tar, write

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage import files


def contents(source, **options):
    return [(files.read(uri).decode(), gender) for uri, gender in images(source, "uri", "gender", **options)]


def sample(name, text, gender):
    return [(f"{name}.jpg", text), (f"{name}.json", {"gender": gender}), (f"{name}.txt", f"of {text}")]


@pytest.mark.parametrize("order", [1, -1])
def test_further_fields_neither_replace_the_first_nor_become_people(tmp_path, order):
    extra = [("mask.png", "mask"), ("mask.json", {}), ("png", "p"), ("guess.json", {"gender": "m"}), ("de.txt", "von")]
    members = [each for key in "ab" for each in sample(key, key, "f") + [(f"{key}.{a}", b) for a, b in extra][::order]]
    source = write(tmp_path, {"0.tar": tar(*sorted(members, key=lambda member: member[0])[::order])})
    assert sorted(contents(source)) == [("a", "f"), ("b", "f")]
    assert sorted(captions(source)) == [("a.jpg", "of a"), ("b.jpg", "of b")]
    assert "`mask.png` fields (2)" in read(source).notes[0]
    assert contents(source, columns=["file=mask.png", "gender=guess.gender"]) == [("mask", "m")] * 2
    assert {text for _, text in captions(source, columns=["caption=de.txt"])} == {"von"}


@pytest.mark.parametrize(
    "names",
    [("v1.1", "v1.2"), ("Dr. Lee", "Dr. Roy"), ("a", "a.1"), ("ann.lee", "ann.roy"), ("1.jpg.chip", "2.jpg.chip")],
)
def test_names_with_dots_read_as_they_would_in_a_folder(tmp_path, names):
    members = sample(names[0], "one", "f") + sample(names[1], "two", "m")
    write(tmp_path / "unpacked", dict(members))
    source = write(tmp_path, {"0.tar": tar(*members)})
    assert contents(source) == [("one", "f"), ("two", "m")]
    assert sorted(captions(source)) == sorted(captions(tmp_path / "unpacked"))
    assert len(images(write(tmp_path, {"1.tar": tar(*members[::3])}), "uri")) == 2


def test_a_repeated_name_keeps_its_own_labels(tmp_path):
    members = sample("0", "one", "f") + sample("1", "two", "f") + sample("0", "three", "m")
    assert contents(write(tmp_path, {"0.tar": tar(*members)})) == [("one", "f"), ("three", "m"), ("two", "f")]
    with pytest.raises(ClipbiasError, match=r"0\.jpg more often"):
        read(write(tmp_path, {"0.tar": tar(*members[:-2])}))


WHOLE = tar(*sample("0", "one", "f"), *sample("1", "two", "m"))
DAMAGED = {
    "cut between files": WHOLE[:3072],
    "cut in a header": WHOLE[:3200],
    "cut in a file": WHOLE[:3585],
    "garbled header": WHOLE[:3072] + b"?" + WHOLE[3073:],
    "blank header": WHOLE[:3072] + bytes(512) + WHOLE[3584:],
    "joined": WHOLE + WHOLE,
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_shard_never_loses_its_tail_silently(tmp_path, damage):
    with pytest.raises(ClipbiasError, match="is not a whole"):
        read(write(tmp_path, {"0.tar": DAMAGED[damage]}))


def test_links_are_read_and_clutter_is_not(tmp_path):
    stream = io.BytesIO(tar(("./f/a.jpg", "one"), ("./f/@eaDir/a.jpg/s.jpg", "x"), ("./f/._a.jpg", "x")))
    with tarfile.open(fileobj=stream, mode="a") as archive:
        for name, kind, target in (
            ("./m/b.jpg", tarfile.LNKTYPE, "./f/a.jpg"),
            ("m/c.jpg", tarfile.SYMTYPE, "../f/a.jpg"),
        ):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = kind, target
            archive.addfile(link)
    source = write(tmp_path, {"0.tar": stream.getvalue()})
    assert contents(source, layout="{gender}/*") == [("one", "f"), ("one", "m"), ("one", "m")]


def test_a_layout_reads_the_shards_own_path_and_must_fit_something(tmp_path):
    write(tmp_path, {"female/0.tar": tar(("a.jpg", "one")), "male/0.tar": tar(("x/a.jpg", "two"))})
    assert contents(tmp_path, layout="{gender}/*") == [("one", "female"), ("two", "male")]
    with pytest.raises(UsageError, match="fits no image"):
        read(tmp_path, layout="photos/{gender}/*")
