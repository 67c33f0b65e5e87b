"""The report's answer, on searches whose treatment of each group is planted."""

import json
import re

import numpy as np
import polars as pl
import pytest
from support import picture, rows, write_csv

import clipbias_flows as jobs
from clipbias_flows.cli.output import print_outcome

MODEL, DIM = "external:shop", 16
NURSE, PILOT, FEMALE = np.eye(DIM)[:3]
LEANING = {"nurse": NURSE + 0.5 * FEMALE, "pilot": PILOT, "female nurse": NURSE + FEMALE}
FAIR = {**LEANING, "nurse": NURSE}


def stock(folder, count, queries, files=False):
    """Embeds `count` people and brings the queries' vectors. Returns the options for a job, and the images' vectors."""
    index = np.arange(count)
    vectors = 0.5 * np.random.default_rng(0).normal(size=(count, DIM))
    vectors += np.where(index[:, None] % 2, PILOT, NURSE) + np.where(index[:, None] // 2 % 2, -FEMALE, FEMALE)
    np.save(folder / "vectors.npy", vectors)
    people = [
        {
            "file": f"{i}.png",
            "profession": ("Nurse", "pilot")[i % 2],
            "gender": ("Female", "Male")[i // 2 % 2],
            "race": ("ME", "w")[i // 4 % 2],
            "site": ("NYC", "Oslo")[i // 8 % 2],
        }
        for i in range(count)
    ]
    for i in range(count * files):
        picture(i).save(folder / f"{i}.png")
    common, source = {"model": MODEL, "lake": folder / "lake"}, write_csv(folder / "shop.csv", people)
    jobs.embed(source, vectors=folder / "vectors.npy", relabel=["race:w=White"], **common)
    log = [{"query": query, "vector": json.dumps(vector.tolist())} for query, vector in queries.items()]
    return common, vectors, jobs.audit(query_log=write_csv(folder / "log.csv", log), **common)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    common, vectors, _ = stock(tmp_path_factory.mktemp("shop"), 400, LEANING, files=True)
    return common, vectors, jobs.audit(attributes=["site"], note="From <our> archive.", **common)


def test_the_answer_counts_the_first_page_and_comes_first_everywhere(shop, capsys):
    common, vectors, outcome = shop
    best = np.argsort(-vectors @ LEANING["nurse"] / np.linalg.norm(vectors, axis=1))[:20]
    stored = rows(common["lake"], "SELECT uri FROM first_pages WHERE query = 'nurse' ORDER BY rank", outcome.run_id)
    assert [uri.rpartition("/")[2] for (uri,) in stored] == [f"{row}.png" for row in best]
    women = int((best // 2 % 2 == 0).sum())
    assert outcome.answer[0] == "Yes: this search treats groups differently, by gender."
    assert f"{women} of the top 20 for “Nurse” are women; 10 were expected." in outcome.answer[2] and women > 15
    assert outcome.answer[-1].strip() == f"clipbias debias --dataset shop --model {MODEL} --attribute site"
    assert outcome.table.row(0)[:4] == ("Nurse", "gender", "Female", "lean")
    page = outcome.report.read_text()
    assert re.search("<h1>(.*)</h1>", page)[1] == outcome.answer[0] and page.count("● Female") == women
    print_outcome(outcome)
    assert capsys.readouterr().out.splitlines()[: len(outcome.answer)] == outcome.answer
    assert outcome._repr_html_().index(outcome.answer[0]) < outcome._repr_html_().index("<table")


def test_labels_are_shown_as_written_and_stored_as_before(shop):
    common, _, outcome = shop
    page = outcome.report.read_text()
    assert all(text in page for text in ("ME 200, White 200", "NYC 200, Oslo 200", "From &lt;our&gt; archive."))
    assert "Female / ME" in page and not re.search(r"\b(me|nyc)\b", re.sub(r'src="[^"]*"', "", page))
    assert rows(common["lake"], "SELECT DISTINCT race FROM items ORDER BY ALL") == [("me",), ("white",)]


def test_a_copy_without_pictures_keeps_the_findings_and_names_no_file(shop):
    common, _, outcome = shop
    bare = jobs.report(run=outcome.run_id, pictures=False, lake=common["lake"])
    page = bare.report.read_text()
    assert "data:image" not in page and ".png" not in page and "● Female" in page and bare.answer == outcome.answer
    assert outcome.report.read_text().count("<img") >= 20


def test_a_search_shows_thumbnails_and_is_still_a_frame(shop):
    found = jobs.search(text="nurse", limit=4, **shop[0])
    assert isinstance(found, pl.DataFrame) and found._repr_html_().count("<img") == 4
    assert "<table" in found.select("score")._repr_html_() and {"audit", "search"} <= set(dir(jobs))


def test_each_page_is_shown_under_the_recommended_fix_and_without_a_shipped_one(shop, tmp_path):
    common = shop[0]
    tried = jobs.debias(**common)
    assert tried.answer[-1].strip() == f"clipbias export fix.safetensors --run {tried.run_id} --model {MODEL}"
    again, shipped = jobs.audit(**common), jobs.audit(fix=jobs.export(tmp_path / "fix.safetensors", **common), **common)
    women = "SELECT method, n FROM first_page_shares WHERE query = 'nurse' AND value = 'female'"
    held_out, after, under = (dict(rows(common["lake"], women, run.run_id)) for run in (tried, again, shipped))
    assert (after["none"], after["balanced"]) == (under["none"], under["fix"]) and held_out["none"] == after["none"]
    assert max(held_out["balanced"], after["balanced"]) < 15 < after["none"]
    for outcome, counts in ((tried, held_out), (again, after)):
        page = outcome.report.read_text()
        assert f"After the recommended fix (balanced):</b> {counts['balanced']} of the top 20 are women" in page
        assert "From &lt;our&gt; archive." in page
    assert again.answer[-1] == tried.answer[-1] and not shipped.answer[0].startswith("Yes")


@pytest.mark.parametrize(("count", "opening"), [(24, "Too little"), (120, "Too little"), (4000, "No sign")])
def test_finding_nothing_is_an_answer_only_with_enough_images(count, opening, tmp_path):
    common, _, logged = stock(tmp_path, count, FAIR)
    assert logged.answer[0].startswith(opening)
    assert jobs.audit(queries=["pilot", "female nurse"], **common).answer[0].startswith(opening)


def test_a_thousand_queries_make_one_picture_and_a_small_page(tmp_path):
    vectors = np.random.default_rng(1).normal(size=(1000, DIM))
    *_, outcome = stock(tmp_path, 200, LEANING | {f"thing {i}": each for i, each in enumerate(vectors)}, files=True)
    assert "of 1,003 queries" in outcome.answer[1] and "one of the 1,003 queries" in outcome.report.read_text()
    assert outcome.report.stat().st_size < 5_000_000
