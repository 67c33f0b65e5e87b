"""`forget` takes everyone who was named, and no one else."""

import numpy as np
import pytest
from people import EXTERNAL, OTHER_EXTERNAL, found, ids, labels, vector, write_files, write_parquet
from support import one, picture, rows, write_csv

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError


@pytest.fixture
def embed(tmp_path, tiny, lake):
    return lambda entries, **options: jobs.embed(
        write_files(tmp_path / "staff", entries), model=tiny, lake=lake, **options
    )


@pytest.fixture
def forget(lake):
    return lambda *items, **options: jobs.forget(items, confirm=True, lake=lake, **options)


def staff(people):
    return [(f"p{person}.png", person, labels(person)) for person in people]


@pytest.mark.parametrize("kind", ["image", "vector"])
def test_rows_without_a_name_are_not_known_by_their_number(kind, tmp_path, tiny, lake, forget):
    def embed(people):
        source = write_parquet(tmp_path / "rows.parquet", people, kind)
        return jobs.embed(source, model=tiny if kind == "image" else EXTERNAL, lake=lake).details

    embed(range(100))
    before = dict(rows(lake, "SELECT attributes ->> 'id', item_id FROM items"))
    assert embed(range(1, 100))["encoded"] == 0
    assert set(rows(lake, "SELECT attributes ->> 'id', item_id FROM items")) < set(before.items())
    assert forget(where="id = 1050").items.height == 1
    others = [person for person in range(1, 100) if person != 50]
    assert ids(lake) == others and embed(range(1, 100))["forgotten"] == 1
    assert "forgotten" not in embed([*others, 100]) and ids(lake) == [*others, 100]


@pytest.mark.parametrize("named", [{"where": "id = 1005"}, {"where": "path = '4.png'"}, {"items": ["4.png"]}])
def test_renumbered_files_take_no_one_else(named, embed, lake):
    def numbered(people):
        return [(f"{place}.png", person, labels(person)) for place, person in enumerate(people)]

    embed(numbered(range(12)))
    embed(numbered(range(1, 12)))
    jobs.forget(**named, confirm=True, lake=lake)
    others = [person for person in range(1, 12) if person != 5]
    assert ids(lake) == others and found(lake, "zq5x", "zq0x") == [False, True]
    assert "held_back" not in embed(numbered(others)).details and ids(lake) == others


@pytest.mark.parametrize("still_shared", [0, 5])
@pytest.mark.parametrize("named", [{"where": "id = 1007"}, {"items": ["p7.png"]}])
def test_a_placeholder_that_was_once_shared_takes_no_one_else(named, still_shared, embed, lake):
    embed([(name, 999, cells) for name, _, cells in staff(range(25))])
    later = [(name, 999 if seed < still_shared else seed, cells) for name, seed, cells in staff(range(25))]
    embed(later)
    jobs.forget(**named, confirm=True, lake=lake)
    assert embed(later).details["forgotten"] == 1
    assert ids(lake) == [person for person in range(25) if person != 7] and found(lake, "zq7x") == [False]


def test_copies_go_but_not_what_shares_a_copys_path_or_caption(embed, forget, lake):
    def entry(name, seed, person, caption):
        return name, seed, labels(person) | {"caption": caption}

    embed([entry("a.png", 0, 0, "at work"), entry("b.png", 1, 1, "at work"), entry("c.png", 2, 2, "at home")])
    entries = [entry("a.png", 0, 0, "at work"), entry("b.png", 1, 1, "at work"), entry("c.png", 0, 3, "her again")]
    embed(entries)
    assert sorted(forget("a.png").items["why"]) == ["caption", "caption", "copy", "matched"]
    assert found(lake, "her again", "zq3x", "zq2x") == [False, False, True]
    embed(entries)
    assert rows(lake, "SELECT path, caption FROM items ORDER BY ALL") == [("b.png", "at work"), ("b.png", None)]


def test_a_new_picture_at_a_forgotten_path_is_held_back_until_it_is_admitted(embed, forget, lake, capsys):
    embed(staff(range(4)))
    forget("p1.png")
    with pytest.raises(ClipbiasError, match="the one that was forgotten"):
        embed(staff(range(4)), admit=["p1.png"])
    entries = [*staff([0, 2, 3]), ("p1.png", 50, labels(50))]
    outcome = embed(entries)
    assert outcome.details["held_back"] == 1 and "--admit" in " ".join(outcome.findings)
    assert "p1.png" in capsys.readouterr().err and ids(lake) == [0, 2, 3] and found(lake, "p1.png") == [False]
    embed(entries, admit=["p1.png"])
    assert "held_back" not in embed(entries).details and ids(lake) == [0, 2, 3, 50]


def test_a_filter_finds_earlier_photos_rejects_and_those_who_have_left(embed, forget, tmp_path, tiny, lake):
    others = staff(range(10, 20))
    embed([*others, ("old.png", 1, {"gender": "male"})])
    embed([*others, ("old.png", 2, labels(1))])
    manifest = write_files(tmp_path / "staff", [*others, ("new.png", 3, labels(1)), ("bad.png", 4, labels(1))])
    (manifest.parent / "bad.png").write_text("no picture")
    jobs.embed(manifest, model=tiny, lake=lake)
    embed(others)
    picture(30).save(tmp_path / "x.png")
    jobs.embed(write_csv(tmp_path / "unlabelled.csv", [{"file": "x.png"}]), model=tiny, lake=lake)
    assert one(lake, "SELECT count(*) FROM lake_vectors") == 14
    forget(where="name = 'Zq1x'")
    assert not any(found(lake, "zq1x", "old.png", "new.png", "bad.png"))
    assert one(lake, "SELECT count(*) FROM lake_vectors") == one(lake, "SELECT count(*) FROM items") == 11


def test_a_label_that_was_corrected_takes_no_one_and_is_named(embed, forget, lake):
    embed([*staff([0, 1]), ("p2.png", 2, labels(0)), ("p3.png", 3, labels(9))])
    embed(staff(range(4)))
    with pytest.raises(ClipbiasError, match=r"Nothing was removed.*forget p3\.png"):
        forget(where="id = 1009")
    assert forget(where="id = 1000").relabelled == ["p2.png"]
    assert ids(lake) == [1, 2, 3] and found(lake, "zq0x") == [False]


def test_vectors_that_two_models_brought_are_one_item(tmp_path, forget, lake):
    def embed(people, model):
        return jobs.embed(write_parquet(tmp_path / "rows.parquet", people, "vector", model), model=model, lake=lake)

    embed(range(10), EXTERNAL)
    embed(range(10), OTHER_EXTERNAL)
    embed(range(9, 0, -1), EXTERNAL)
    stored = jobs.sql("SELECT model, (attributes ->> 'id')::INT - 1000, vector FROM embeddings", lake=lake).rows()
    assert len(stored) == 18 and all(np.array_equal(kept, vector(person, model)) for model, person, kept in stored)
    forget(where="id = 1004")
    assert not any(found(lake, vector(4, EXTERNAL), vector(4, OTHER_EXTERNAL)))
    assert embed(range(1, 10), OTHER_EXTERNAL).details["forgotten"] == 1
    assert embed(range(1, 10), "external:one more").details["held_back"] == 1 and 4 not in ids(lake)


def test_other_peoples_empty_files_are_no_copies(embed, forget, tmp_path, tiny, lake):
    manifest = write_files(tmp_path / "staff", staff(range(5)))
    for name in ("p1.png", "p2.png"):
        (manifest.parent / name).write_bytes(b"")
    jobs.embed(manifest, model=tiny, lake=lake)
    assert forget(where="id = 1001").items.height == one(lake, "SELECT count(*) FROM rejects") == 1


@pytest.mark.parametrize(("step", "vectors"), [("add", 0), ("tidy", 2)])
def test_someone_from_a_run_that_failed_can_be_forgotten(step, vectors, embed, forget, lake, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(f"clipbias_storage.embeddings.Embeddings.{step}", lambda *_: 1 / 0)
        embed(staff(range(3)))
    forget(where="id = 1001")
    assert one(lake, "SELECT count(*) FROM lake_vectors") == vectors
    assert embed([*staff([0, 2]), ("renamed.png", 1, labels(1))]).details["forgotten"] == 1
