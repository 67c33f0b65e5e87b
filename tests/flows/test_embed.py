import os
import shutil

import pytest
from support import one, picture, rows, save_tiny_model, write_csv, write_people

from clipbias.encoding import pool
from clipbias.errors import ClipbiasError
from clipbias_flows import embed
from clipbias_flows.jobs.embedding import shards
from clipbias_storage.embeddings import Embeddings


@pytest.fixture
def run(tiny, lake):
    return lambda source, **options: embed(source, **{"model": tiny, "lake": lake} | options).details


def test_an_unchanged_source_loads_no_model_even_with_rejects(run, people, monkeypatch):
    (people.parent / "3.png").write_text("not a picture")
    assert run(people)["encoded"] == 11
    monkeypatch.setattr(pool, "shared_encoder", lambda *_: pytest.fail("the model was loaded"))
    assert run(people).items() >= {"items": 11, "encoded": 0, "reused": 11, "rejected": 1, "truncated": 0}.items()


def test_vectors_are_reused_across_renames_relabels_and_datasets(run, people, lake):
    run(people)
    before = rows(lake, "SELECT vector FROM embeddings ORDER BY ALL")
    for image in people.parent.glob("*.png"):
        image.rename(image.with_suffix(".jpg"))
    people.write_text(people.read_text().replace(".png", ".jpg").replace("pilot", "chef"))
    assert run(people)["encoded"] == run(people, dataset="it's a \\ copy")["encoded"] == 0
    assert rows(lake, "SELECT vector FROM embeddings WHERE dataset = 'people' ORDER BY ALL") == before
    assert one(lake, "SELECT count(*) FROM items WHERE profession = 'chef'") == 8


def test_new_changed_and_removed_files_are_taken_up(run, people, lake):
    folder = people.parent
    run(folder)
    old = (folder / "0.png").stat()
    picture(100).save(folder / "0.png")
    os.utime(folder / "0.png", ns=(old.st_atime_ns, old.st_mtime_ns))
    picture(101).save(folder / "new.png")
    shutil.copy(folder / "new.png", folder / "twin.png")
    (folder / "1.png").rename(folder.parent / "1.png")
    assert run(folder)["encoded"] == 2
    assert rows(lake, "SELECT count(*), count(DISTINCT item_id), bool_or(path = '1.png') FROM items") == [
        (13, 13, False)
    ]
    (folder.parent / "1.png").rename(folder / "1.png")
    assert run(folder)["encoded"] == 0


def test_float32_serves_a_default_run_but_not_the_reverse(run, people, lake):
    assert [run(people, precision=precision)["encoded"] for precision in ("auto", "float32", "auto")] == [12, 12, 0]
    assert rows(lake, 'SELECT "precision", count(*) FROM items GROUP BY ALL') == [("float32", 12)]


def test_a_new_decoding_version_encodes_again(run, people, monkeypatch):
    run(people)
    monkeypatch.setattr("clipbias_storage.reuse.DECODING_VERSION", 2)
    assert run(people)["encoded"] == 12


def test_rejects_have_reasons_and_are_counted_by_group(run, people, lake):
    (people.parent / "0.png").unlink()
    (people.parent / "2.png").write_bytes(b"")
    (people.parent / "4.png").write_bytes((people.parent / "4.png").read_bytes()[:200])
    run(people)
    reasons = [reason.split(":")[0] for (reason,) in rows(lake, "SELECT reason FROM rejects ORDER BY uri")]
    assert reasons == ["file not found", "empty file", "damaged image"]
    assert rows(lake, "SELECT inputs, embedded, rejected FROM coverage WHERE value = 'female'") == [(6, 3, 3)]


def test_a_run_that_embeds_nothing_fails(run, tmp_path, lake):
    with pytest.raises(ClipbiasError, match=r"Nothing .* could be embedded.*file not found"):
        run(write_csv(tmp_path / "gone.csv", [{"file": "a.jpg", "caption": "a nurse"}]))
    assert rows(lake, "SELECT status FROM runs") == [("failed",)]
    assert rows(lake, "FROM items") == []


def test_vectors_that_are_not_finite_never_reach_the_lake(run, people, tmp_path, lake):
    broken = save_tiny_model(tmp_path / "nan", change=lambda weights: weights["visual.proj"].fill_(float("nan")))
    with pytest.raises(ClipbiasError, match="not finite"):
        run(people, model=broken)
    assert not list(lake.glob("vectors_*"))


def test_a_mostly_missing_source_leaves_the_dataset_alone(run, people, lake):
    run(people)
    for index in range(7):
        (people.parent / f"{index}.png").unlink()
    with pytest.raises(ClipbiasError, match="7 of the 12"):
        run(people)
    assert one(lake, "SELECT count(*) FROM items") == 12
    assert run(people, replace=True)["items"] == 5


def test_a_dataset_is_bound_to_its_source(run, people, tmp_path, lake):
    other_model = save_tiny_model(tmp_path / "other", seed=1)
    run(people)
    assert run(people, model=other_model)["encoded"] == 12
    other = write_people(tmp_path / "elsewhere" / "people", 3, first_seed=50)
    with pytest.raises(ClipbiasError, match="--replace"):
        run(other)
    run(other, replace=True)
    assert one(lake, "SELECT count(*) FROM items") == 3


def test_a_folder_remembers_its_layout(run, tmp_path, lake):
    (tmp_path / "shots" / "female").mkdir(parents=True)
    picture(0).save(tmp_path / "shots" / "female" / "a.png")
    run(tmp_path / "shots", layout="{gender}/*")
    run(tmp_path / "shots")
    assert one(lake, "SELECT gender FROM items") == "female"


def test_long_captions_are_flagged(run, tmp_path, lake):
    assert run(write_csv(tmp_path / "c.csv", [{"caption": "a cat"}, {"caption": "cat " * 90}]))["truncated"] == 1
    assert rows(lake, "SELECT token_count, truncated FROM items ORDER BY ALL") == [(4, False), (92, True)]


def test_an_interrupted_run_shows_nothing_and_keeps_its_work(run, people, lake, monkeypatch):
    add, calls = Embeddings.add, iter(range(100))

    def fill_the_disk(self, rows, vectors):
        if next(calls):
            raise OSError("No space left on device")
        add(self, rows, vectors)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setitem(shards._SHARD_ROWS, "image", 6)
        patch.setattr("clipbias_flows.scheduler.CONCURRENT_SHARDS", 1)
        patch.setattr(Embeddings, "add", fill_the_disk)
        run(people)
    assert rows(lake, "FROM items") == []
    assert run(people)["encoded"] == 6


def test_changed_weights_under_one_name_are_refused(run, people, tmp_path, monkeypatch):
    run(people)
    picture(99).save(people.parent / "0.png")
    load = pool.shared_encoder
    impostor = pool.ModelSpec.parse(save_tiny_model(tmp_path / "other", seed=1))
    monkeypatch.setattr(pool, "shared_encoder", lambda spec, device: load(impostor, device))
    with pytest.raises(ClipbiasError, match="have changed"):
        run(people)
