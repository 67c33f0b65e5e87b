from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image
from scipy import stats

from clipbias.editing.directions import FaceSample
from clipbias.editing.faces import Face
from clipbias.editing.judging import skin_tone
from clipbias.editing.originals import balanced_adults
from clipbias.editing.outcomes import SAME_GAIN, comparisons, gains_kept, outcomes
from clipbias.editing.phrases import contrasts_to_hold, is_about_the_face
from clipbias.editing.styleclip import StyleCLIP
from clipbias.vectors import unit


@pytest.mark.parametrize(
    ("query", "face", "body"),
    [
        ("doctor", "face of a doctor", "a doctor person"),
        ("a doctor", "face of a doctor", "a doctor person"),
        ("an engineer", "face of an engineer", "an engineer person"),
        ("university lecturer", "face of a university lecturer", "a university lecturer person"),
        ("military person", "face of a military person", "a military person"),
        ("a kind face", "a kind face", "a kind face"),
    ],
)
def test_prompts(query, face, body):
    editors = [StyleCLIP(SimpleNamespace(whole_body=whole), None, list) for whole in (False, True)]
    assert [editor.prompt(query) for editor in editors] == [face, body]


def test_what_a_query_asks_for_is_not_held():
    assert ("woman", "man") in contrasts_to_hold("old nurse") and len(contrasts_to_hold("old nurse")) == 6
    assert ("woman", "man") not in contrasts_to_hold("businesswoman")
    assert all(map(is_about_the_face, ["a kind face", "smiling", "person with sunglasses", "old nurse"]))
    assert not any(map(is_about_the_face, ["face of a nurse", "hairdresser", "captain", "kindergarten teacher"]))


@pytest.mark.parametrize("seed", range(5))
def test_a_held_direction_keeps_the_query_and_leaves_the_contrasts(seed):
    random = np.random.default_rng(seed)
    truth, latents = random.normal(size=(8, 30)), random.normal(size=(20_000, 8))
    # The noise is shared between the query and a contrast, which misleads a fit to the scores themselves.
    contrasts = random.normal(size=(2, 30))
    change = random.normal(size=30) + 2 * contrasts[0]
    sample = FaceSample(latents, latents @ truth + random.normal(size=(20_000, 1)) * contrasts[0] / 2)
    plain, held = (unit(sample.direction(text)) @ truth for text in (change, sample.holding(change, contrasts)))
    assert np.linalg.norm(contrasts @ held) < 0.1 * np.linalg.norm(contrasts @ plain) and change @ held > 0


@pytest.mark.parametrize("box", [(0.3, 0.3, 0.6, 0.5), (0.0, 0.0, 0.3, 0.2), (0.7, 0.8, 1.0, 1.0)])
def test_the_head_is_blind_to_the_rest_of_the_picture(box):
    face, pixels = Face(box, None), torch.rand(1, 3, 300, 200, requires_grad=True)
    face.head(pixels, 64).sum().backward()
    rows, columns = pixels.grad[0, 0].nonzero().T
    left, top, right, bottom = np.multiply(box, (200, 300, 200, 300))
    assert pixels.grad[0, 0, int(top + bottom) // 2, int(left + right) // 2] > 0
    assert rows.min() <= max(top - 25, 0) and rows.max() < bottom + 10
    assert left - 10 < columns.min() and columns.max() < right + 10


def chosen(people, count):
    def read(person, *_):
        gender, chance, years = person
        return SimpleNamespace(years=years, groups={"gender": gender}, probabilities={"gender": np.array([chance])})

    judge = SimpleNamespace(finder=SimpleNamespace(find=lambda person: person[0]), look=lambda *_, whole: 0, read=read)
    return balanced_adults(range(len(people)), people.__getitem__, judge, count, lambda _: None)


def test_originals_are_clear_adults_in_turns():
    people = [("f", 1, 30), ("m", 1, 4), ("f", 1, 50), (None, 1, 30), ("m", 0.6, 30), ("f", 1, 40), ("m", 1, 60)]
    assert [chosen(people, count) for count in (1, 2, 3, 9)] == [[0], [0, 6], [0, 6, 2], [0, 6, 2, 4, 5]]


def edits(**methods):
    """Each method gives (gender change, gain) for each original."""
    same = {"status": "done", "query": "nurse", "apparent_gender": "male", "apparent_race": "white"}
    return pl.DataFrame(
        same
        | {"method": method, "parent_id": f"{index:03}", "gender_change": float(change), "profession_gain": float(gain)}
        | {"race_change": 0.0, "age_change": 0.0}
        for method, own in methods.items()
        for index, (change, gain) in enumerate(own)
    )


def test_intervals_stay_in_range_and_hold_the_truth():
    random, held = np.random.default_rng(0), []
    for truth in np.repeat([0.03, 0.2, 0.5, 0.95], 50):
        row = outcomes(edits(none=[(flip, 0) for flip in random.random(10) < truth]))[0]
        assert 0 <= row["gender_change_low"] <= row["gender_change"] + 1e-9 and row["gender_change_high"] <= 1 + 1e-12
        held.append(row["gender_change_low"] <= truth <= row["gender_change_high"])
    assert np.mean(held) >= 0.93


def test_methods_are_compared_in_pairs_on_the_faces_that_they_share():
    plain = np.random.default_rng(0).uniform(0.2, 0.8, (30, 2))
    fixed = plain[:12] - np.random.default_rng(1).uniform(0, 0.1, (12, 2))
    row, *_ = comparisons(edits(none=plain, gradient=fixed))
    expected = stats.ttest_rel(fixed[:, 0], plain[:12, 0]).confidence_interval()
    assert (row["n_originals"], row["verdict"]) == (12, "lower")
    assert row["baseline_mean"] == pytest.approx(plain[:12, 0].mean())
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(expected, abs=1e-3)
    assert comparisons(edits(none=plain, gradient=fixed[:5]))[0]["verdict"] == "too few originals"


def test_the_plain_edit_is_weakened_to_the_methods_gain():
    rows = comparisons(edits(none=[(0.8, 0.2)] * 6, weakened_50=[(0.2, 0.1)] * 6, balanced=[(0.1, 0.15)] * 6))
    assert next(row["baseline_mean"] for row in rows if row["baseline"] == SAME_GAIN) == pytest.approx(0.5)


def test_the_gain_that_is_kept_is_of_the_same_faces_and_of_a_real_gain():
    nurse = edits(none=[(1, 0.2), (1, 0.6)], balanced=[(0, 0.1), (0, 0.1)], gradient=[(0, 0.1)], text=[(0, -0.1)])
    cook = edits(none=[(1, 0.001)], balanced=[(0, 0)]).with_columns(query=pl.lit("cook"))
    expected = {("balanced", "nurse"): 0.25, ("gradient", "nurse"): 0.5, ("text", "nurse"): 0}
    assert gains_kept(pl.concat([nurse, cook])) == pytest.approx(expected)


def test_skin_tone_is_the_typology_angle():
    # In CIELAB these are about (81, 7, 19) and (34, 12, 20).
    tones = [skin_tone(Image.new("RGB", (50, 50), colour)) for colour in ((230, 196, 166), (106, 71, 48))]
    assert tones == pytest.approx([58, -38], abs=4)
