import json

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles, svd
from simulated_people import AXES, DIM, people
from sklearn.decomposition import PCA

from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import Labels
from clipbias.auditing.units import Units
from clipbias.debiasing.differences import group_differences
from clipbias.debiasing.fix import remove_unnamed
from clipbias.debiasing.methods import balanced, subspace_methods
from clipbias.debiasing.mitigation import Mitigation, removing_each
from clipbias.debiasing.subspace import Subspace
from clipbias.debiasing.words import DEFAULT_WORDS, read_word_sets, with_names
from clipbias.errors import ClipbiasError
from clipbias.vectors import principal_axes, unit

seeds = st.integers(0, 10_000)


@given(seeds)
def test_removing_is_a_projection(seed):
    rng = np.random.default_rng(seed)
    directions, queries = rng.normal(size=(3, DIM)), unit(rng.normal(size=(5, DIM)))
    mitigation = Mitigation.removing(np.vstack([directions, directions.sum(0)]))
    once = mitigation.apply(queries)
    np.testing.assert_allclose(once @ directions.T, 0, atol=1e-10)
    np.testing.assert_allclose(mitigation.apply(once), once, atol=1e-10)
    assert np.trace(mitigation.matrix) == pytest.approx(DIM - 3)


@given(seeds, st.sets(st.sampled_from("abc")))
def test_what_is_named_is_kept_exactly_and_the_rest_is_removed(seed, named):
    rng = np.random.default_rng(seed)
    directions, query = {name: rng.normal(size=(2, DIM)) + 1 for name in "abc"}, unit(rng.normal(size=DIM))
    fixed = query - sum(part.taken_from(query) for name, part in removing_each(directions).items() if name not in named)
    for name, own in directions.items():
        np.testing.assert_allclose(own @ fixed, own @ query * (name in named), atol=1e-10)
    np.testing.assert_allclose(remove_unnamed(removing_each(directions), query[None], [named])[0], unit(fixed))


def test_on_a_neutral_query_subspace_is_the_papers_projection():
    rng = np.random.default_rng(0)
    bases, query = {"gender": rng.normal(size=(1, DIM)), "race": rng.normal(size=(2, DIM))}, rng.normal(size=(1, DIM))
    basis = np.linalg.qr(np.vstack(list(bases.values())).T).Q
    fixed = remove_unnamed(subspace_methods(bases)["subspace"], query, [()])
    np.testing.assert_allclose(fixed, unit(query - query @ basis @ basis.T))


def test_the_subspace_is_pca_of_centred_sets():
    vectors = np.random.default_rng(0).normal(size=(6, 3, DIM))
    ours = Subspace.fit(DEFAULT_WORDS["race"], vectors.reshape(-1, DIM))
    theirs = PCA(12).fit((vectors - vectors.mean(1, keepdims=True)).reshape(-1, DIM))
    np.testing.assert_allclose(ours.explained, theirs.explained_variance_ratio_)
    np.testing.assert_allclose(np.abs(ours.basis @ theirs.components_[:2].T), np.eye(2), atol=1e-8)


@given(seeds, st.integers(0, 8))
def test_principal_axes_are_those_of_an_svd_even_where_rows_are_dependent(seed, rank):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(12, rank)) @ rng.normal(size=(rank, DIM))
    (lengths, axes), (_, singular, theirs) = principal_axes(rows), svd(rows, lapack_driver="gesvd")
    np.testing.assert_allclose(lengths, singular[:rank])
    np.testing.assert_allclose(np.abs(axes @ theirs[:rank].T), np.eye(rank), atol=1e-6)


def test_differences_span_the_effects_of_a_weighted_regression():
    vectors, labels = people(0, 300, photos_each=3, unlabelled=0.1)
    vectors, labels = vectors[:-100], labels[np.arange(800)]
    gender, race = (groups.codes + 1 for groups in labels.attributes.values())
    design = np.hstack([np.eye(3)[labels.professions.codes], np.eye(3)[gender][:, 1:], np.eye(4)[race][:, [0, 2, 3]]])
    weights = 1 / labels.units.sizes[labels.units.numbers]
    effects = np.array([sm.WLS(column, design, weights).fit().params[-2:] for column in vectors.T])
    assert subspace_angles(group_differences(vectors, labels)["race"].T, effects).max() < 1e-6


def test_copies_of_some_images_change_no_fit():
    vectors, labels = people(0, 200)
    rows = np.concatenate([np.arange(200), np.repeat(np.arange(5), 40)])
    copied = Labels(labels[rows].professions, labels[rows].attributes, Units.of(rows))
    once, again = group_differences(vectors, labels), group_differences(vectors[rows], copied)
    assert all(subspace_angles(once[name].T, again[name].T).max() < 1e-6 for name in once)


def test_a_two_group_difference_is_rid_of_noise_along_a_loud_axis():
    errors = []
    for seed in range(20):
        rng, gender = np.random.default_rng(seed), np.arange(100) % 2
        vectors = rng.normal(size=(100, DIM)) * np.r_[8, np.ones(DIM - 1)] + np.outer(
            gender, np.r_[0, np.ones(DIM - 1)]
        )
        labels = Labels(Grouping([], np.full(100, -1)), {"gender": Grouping(["f", "m"], gender)})
        plain = vectors[gender == 1].mean(0) - vectors[gender == 0].mean(0)
        errors.append([abs(unit(found)[0]) for found in (group_differences(vectors, labels)["gender"][0], plain)])
    ours, theirs = np.mean(errors, 0)
    assert ours < 0.7 * theirs


@pytest.mark.parametrize("overlap", [0.1, 0])
def test_balanced_keeps_a_profession_that_one_group_dominates(overlap):
    rng = np.random.default_rng(0)
    job = rng.integers(0, 2, 4000)
    gender = np.where(rng.random(4000) < overlap, 1 - job, job)
    vectors = unit(rng.normal(size=(4000, DIM)) * 0.2 + np.outer(job - 0.5, AXES[0]) + np.outer(gender - 0.5, AXES[1]))
    labels = Labels(Grouping(["a", "b"], job), {"gender": Grouping(["f", "m"], gender)})
    removals = balanced(vectors, labels, ["gender"])
    (query,) = remove_unnamed(removals, unit(AXES[[0]] + AXES[1]), [()])
    assert (query[0] > 0.98 and abs(query[1]) < 0.15) if overlap else not removals


def test_word_files_are_read_or_refused_with_a_reason(tmp_path):
    path = tmp_path / "words.toml"
    path.write_text('[Age]\nwords = [["Young", "old"], ["child", "adult", "elder"]]\ncomponents = 2', "utf-8-sig")
    assert read_word_sets(path)["age"].sets == (("young", "old"), ("child", "adult", "elder"))
    for text, reason in {
        "age: young": "not TOML",
        '[a]\nwords = ["x", "y"]': "sets of two",
        '[a]\nwords = [["x", "y"]]\ncomponents = 2': "1 to 1",
    }.items():
        path.write_text(text)
        with pytest.raises(ClipbiasError, match=reason):
            read_word_sets(path)


def test_name_pairs_span_two_groups(tmp_path):
    (tmp_path / "n.json").write_text(json.dumps({group: {f"{group}_{i}": [] for i in range(5)} for group in "abc"}))
    pairs = with_names(DEFAULT_WORDS["race"], tmp_path / "n.json").sets[6:]
    assert len(pairs) == 250 and all(first[0] != second[0] for first, second in pairs)
