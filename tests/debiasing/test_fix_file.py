import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from simulated_people import DIM, WORDS, people

from clipbias import load_fix
from clipbias.debiasing.fix import Fix
from clipbias.debiasing.fix_file import fix_as_bytes
from clipbias.debiasing.methods import balanced
from clipbias.debiasing.shift import MAX_SHIFT, Population
from clipbias.errors import ClipbiasError
from clipbias.vectors import unit

VECTORS, LABELS = people(0)
FIX = Fix(balanced(VECTORS, LABELS, WORDS), WORDS, {"method": "balanced"}, Population.of(VECTORS, np.arange(400)))
QUERY = np.random.default_rng(0).normal(size=(1, DIM))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("fix") / "fix.safetensors"
    path.write_bytes(fix_as_bytes(FIX))
    return path


@pytest.fixture(scope="module")
def documented(file):
    page = (Path(__file__).parents[2] / "docs/debiasing.md").read_text("utf-8")
    (code,) = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "safe_open" in block]
    names = {}
    exec(code.replace('"fix.safetensors"', repr(str(file))), names)
    return names["fixed"]


@given(st.lists(st.sampled_from(["nurse", "Woman", "BLACK", "middle", "eastern", "ｍａｎ", "'s", "-", "_", " ", "é"])))  # noqa: RUF001
def test_the_file_and_the_documented_lines_do_what_the_fix_does(file, documented, parts):
    for text in ("".join(parts), " ".join(parts)):
        expected = FIX.apply([text], QUERY)
        np.testing.assert_allclose(load_fix(file).apply([text], QUERY), expected, atol=1e-6)
        np.testing.assert_allclose(documented(text, QUERY[0]), expected[0], atol=1e-6)


def test_matrix_and_offset_are_for_neutral_queries_and_names_can_overrule_the_words(file):
    tensors, fix = load_file(file), load_fix(file)
    neutral = unit(unit(QUERY) @ tensors["matrix"] + tensors["offset"])
    np.testing.assert_allclose(fix.apply(["nurse"], QUERY), neutral, atol=1e-6)
    np.testing.assert_allclose(fix.apply(["black woman"], QUERY, [()]), neutral, atol=1e-6)
    np.testing.assert_array_equal(fix.apply(["mujer negra"], QUERY, [["gender", "race"]]), unit(unit(QUERY)))


def test_loading_needs_neither_torch_nor_a_lake(file):
    code = f"""import sys, clipbias; clipbias.load_fix({str(file)!r}).apply(["nurse"], [[1] * {DIM}])
assert not {{"torch", "lance", "duckdb", "polars", "scipy"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("side", ["query", "image"])
def test_a_file_of_version_0_1_ranks_as_its_manual_says(tmp_path, side):
    rng = np.random.default_rng(0)
    matrix, offset = rng.normal(size=(DIM, DIM)), rng.normal(size=DIM) * (side == "image")
    save_file({"matrix": matrix, "offset": offset}, tmp_path / "old", {"applies_to": side})
    scores = VECTORS @ (QUERY[0] @ matrix) if side == "query" else (VECTORS @ matrix + offset) @ QUERY[0]
    assert (np.argsort(VECTORS @ load_fix(tmp_path / "old").apply(["woman"], QUERY)[0]) == np.argsort(scores)).all()


def test_bad_files_and_vectors_are_refused_with_a_reason(file, tmp_path):
    with safe_open(file, "numpy") as opened:
        tensors, about = load_file(file), opened.metadata()
    (tmp_path / "cut").write_bytes(file.read_bytes()[:-9])
    save_file({"weight": QUERY}, tmp_path / "weights")
    save_file(tensors | {"matrix": tensors["matrix"] * np.nan}, tmp_path / "nan", about)
    save_file(tensors | {"restore.race": QUERY}, tmp_path / "sizes", about)
    save_file(tensors, tmp_path / "words", about | {"words": '{"race": "black"}'})
    reasons = {"gone": "cannot be read", "cut": "not a fix", "weights": "no 'matrix'", "nan": "not finite"}
    for name, reason in (reasons | {"sizes": "differ in size", "words": "not a list"}).items():
        with pytest.raises(ClipbiasError, match=reason):
            load_fix(tmp_path / name)
    for texts, vectors in ((["a"], QUERY[:, 1:]), (["a", "b"], QUERY), ("a", QUERY), (["a"], 0 * QUERY)):
        with pytest.raises(ClipbiasError, match="vector"):
            load_fix(file).apply(texts, vectors)


def test_a_shift_is_seen_and_a_small_sample_is_not_one(file):
    fitted_on = load_fix(file).fitted_on
    for seed in range(1, 20):
        vectors, labels = people(seed, 8, photos_each=20)
        assert fitted_on.shift_to(Population.of(vectors, labels.units.numbers)) < MAX_SHIFT
    assert fitted_on.shift_to(Population.of(unit(VECTORS + 0.1), np.arange(400))) > MAX_SHIFT
