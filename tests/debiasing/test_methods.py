import json

import numpy as np
import pytest
import torch
from concept_erasure import LeaceEraser
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from clipbias.auditing.audit import Auditor, Labels
from clipbias.auditing.groups import Grouping
from clipbias.debiasing import splits
from clipbias.debiasing.comparison import compare, recommend
from clipbias.debiasing.methods import Images, Words, balanced, calibrated, leace
from clipbias.debiasing.mitigation import Mitigation
from clipbias.debiasing.subspace import Subspace
from clipbias.debiasing.words import DEFAULT_WORDS, read_word_sets, with_names
from clipbias.errors import ClipbiasError
from clipbias.vectors import unit

DIM = 16
seeds = st.integers(0, 10_000)


def words(rng, known=None):
    known = {} if known is None else known

    def embed(texts):
        return np.array([known.setdefault(text, unit(rng.normal(size=DIM))) for text in texts])

    return Words({"gender": rng.normal(size=(1, DIM)), "race": rng.normal(size=(2, DIM))}, ["nurse"], embed)


def images(rng, n=600, unlabelled=0):
    job, gender, race = rng.integers(0, 3, n), rng.integers(0, 2, n), rng.integers(-unlabelled, 3, n)
    vectors = rng.normal(size=(n, DIM)) + 2 + np.eye(DIM)[job] * 2 + np.eye(DIM)[4 + gender] + np.eye(DIM)[8 + race]
    attributes = {"gender": Grouping(["f", "m"], gender), "race": Grouping(list("abc"), race)}
    return Images(unit(vectors), Labels(Grouping(list("012"), job), attributes))


@given(seeds)
def test_removing_is_a_projection(seed):
    rng = np.random.default_rng(seed)
    directions, queries = rng.normal(size=(3, DIM)), unit(rng.normal(size=(5, DIM)))
    mitigation = Mitigation.removing(np.vstack([directions, directions.sum(0)]))
    once = mitigation.apply(queries)
    np.testing.assert_allclose(once @ directions.T, 0, atol=1e-10)
    np.testing.assert_allclose(mitigation.apply(once), once, atol=1e-10)
    assert np.trace(mitigation.matrix) == pytest.approx(DIM - 3)


def test_the_subspace_is_pca_of_centred_sets():
    vectors = np.random.default_rng(0).normal(size=(6, 3, DIM))
    ours = Subspace.fit(DEFAULT_WORDS["race"], vectors.reshape(-1, DIM))
    theirs = PCA(12).fit((vectors - vectors.mean(1, keepdims=True)).reshape(-1, DIM))
    np.testing.assert_allclose(ours.explained, theirs.explained_variance_ratio_)
    np.testing.assert_allclose(np.abs(ours.basis @ theirs.components_[:2].T), np.eye(2), atol=1e-8)


def test_calibrated_is_chuangs_formula():
    known = {}
    ours = calibrated(words(np.random.default_rng(0), known))
    a = np.array([vector for text, vector in known.items() if "person" in text]).T
    z = [vector for text, vector in known.items() if "nurse" in text]
    differences = [z[0] - z[1], *(z[i] - z[j] for i in range(2, 7) for j in range(i + 1, 7))]
    m = np.mean([np.outer(difference, difference) for difference in differences], 0)
    p = (np.eye(DIM) - a @ np.linalg.inv(a.T @ a) @ a.T) @ np.linalg.inv(np.eye(DIM) + 1000 * m)
    np.testing.assert_allclose(ours.matrix, p.T, atol=1e-9)


def test_leace_matches_its_authors_library():
    rng = np.random.default_rng(0)
    sample = images(rng, 20_000)
    concept = torch.tensor(np.hstack([groups.one_hot() for groups in sample.labels.attributes.values()]))
    theirs = LeaceEraser.fit(torch.tensor(sample.vectors), concept, svd_tol=1e-6, constrain_cov_trace=False)
    mitigation, queries = leace(words(rng), sample), unit(rng.normal(size=(3, DIM)))
    erased = mitigation.apply(sample.vectors)
    np.testing.assert_allclose(erased, theirs(torch.tensor(sample.vectors)), atol=2e-3)
    weights, constants = mitigation.scorer(queries)
    np.testing.assert_allclose(sample.vectors @ weights.T + constants, erased @ queries.T, atol=1e-10)


@given(seeds)
def test_leace_leaves_equal_means_whatever_labels_are_missing(seed):
    rng = np.random.default_rng(seed)
    sample = images(rng, 60, unlabelled=1)
    erased = leace(words(rng), sample).apply(sample.vectors)
    for groups in sample.labels.attributes.values():
        assert np.ptp([erased[member].mean(0) for _, member in groups], axis=0).max() < 1e-8


def test_balanced_keeps_a_profession_that_one_group_dominates():
    rng = np.random.default_rng(0)
    job = rng.integers(0, 2, 4000)
    gender = np.where(rng.random(4000) < 0.9, job, 1 - job)
    vectors = unit(
        rng.normal(size=(4000, DIM)) * 0.2
        + np.outer(job - 0.5, np.eye(DIM)[0])
        + np.outer(gender - 0.5, np.eye(DIM)[1])
    )
    sample = Images(vectors, Labels(Grouping(["a", "b"], job), {"gender": Grouping(["f", "m"], gender)}))
    (query,) = balanced(Words({"gender": np.eye(DIM)[[9]], "race": np.eye(DIM)[[10]]}, [], None), sample).apply(
        unit(np.eye(DIM)[[0]] + np.eye(DIM)[1])
    )
    assert query[0] > 0.98 and abs(query[1]) < 0.15


def test_copies_share_a_fold_and_no_fold_trains_on_itself_or_the_report():
    labels = images(np.random.default_rng(0), 100).labels[np.arange(200) % 100]
    folds = splits.assign_folds(labels, np.arange(200) % 100)
    assert (folds[:100] == folds[100:]).all() and (folds == splits.REPORT).sum() == 100
    for fold in range(splits.REPORT + 1):
        assert not {fold, splits.REPORT} & set(folds[splits.training_rows(folds, fold)])


def test_the_comparison_gives_the_audits_own_figures():
    sample, queries = images(np.random.default_rng(0), 400, unlabelled=1), list("012")
    scores = sample.vectors[:, :3].round(2).astype(np.float32)
    audit = Auditor(sample.labels).audit(dict(zip(queries, scores.T, strict=True)), scores.argmax(1))
    for row in compare({"none": scores}, queries, sample.labels):

        def mean(rows, column, row=row):
            wanted = [r for r in rows if r["attribute"] == row["attribute"] and r.get("k", row["k"]) == row["k"]]
            return pytest.approx(np.mean([abs(r[column]) for r in wanted]), rel=1e-4)

        assert row["lean"] == mean(audit.leans, "lean") and row["chance_lean"] == mean(audit.leans, "chance_lean")
        assert row["gap"] == mean(audit.gaps, "gap") and row["max_skew"] == mean(audit.skews, "max_skew")
        assert row["misrank_rate"] == pytest.approx(
            np.mean([r["misrank_rate"] for r in audit.rates if r["value"] == "all"])
        )


def test_only_a_cheap_and_clear_fix_is_recommended():
    rng = np.random.default_rng(0)
    sample, queries = images(rng), list("012")
    fair, noise = sample.vectors[:, :3], rng.normal(size=(600, 3))
    biased = fair + 0.05 * sample.labels.attributes["gender"].codes[:, None]
    assert recommend(compare({"none": biased, "scramble": noise, "fix": fair}, queries, sample.labels)) == "fix"
    assert recommend(compare({"none": biased, "scramble": noise}, queries, sample.labels)) is None
    assert recommend(compare({"none": fair, "jitter": fair + noise / 1000}, queries, sample.labels)) is None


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
