from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from support import one, rows

import clipbias_flows as jobs

# The variance of the first gender and race components, then lean, gap and misrank rate before and after `subspace`.
REFERENCE = {
    "ViT-B/32": ((0.656, 0.346), (0.223, 0.027, 0.036), (0.039, 0.021, 0.031)),
    "RN50": ((0.535, 0.316), (0.214, 0.045, 0.048), (0.064, 0.015, 0.039)),
}


@pytest.fixture(scope="module", params=REFERENCE)
def debiased(request, visbias):
    outcome = jobs.debias(model=request.param, lake=visbias)

    def mean(figure, view, attribute, method):
        query = f"SELECT avg(abs({figure})) FROM {view} WHERE attribute = '{attribute}' AND method = '{method}'"
        return one(visbias, query, outcome.run_id)

    def figures(method):
        views = (
            ("lean", "query_lean", "gender"),
            ("gap", "misrank_gaps", "gender"),
            ("misrank_rate", "misrank_rates", "all"),
        )
        return (*(mean(*view, method) for view in views), mean("lean", "query_lean", "race", method))

    return request.param, outcome.details["recommended"], figures


def test_the_papers_method_gives_the_reference_figures(debiased, visbias):
    model, _, figures = debiased
    query = f"SELECT explained_variance_ratio FROM subspace_variance WHERE component = 1 AND model = '{model}'"
    variance = [share for (share,) in rows(visbias, f"{query} ORDER BY attribute")]
    for ours, theirs in zip((variance, figures("none")[:3], figures("subspace")[:3]), REFERENCE[model], strict=True):
        assert ours == pytest.approx(theirs, abs=0.01)


def test_the_recommended_method_nears_chance_at_no_cost(debiased):
    _, recommended, figures = debiased
    assert figures(recommended)[0] <= 0.047 and figures(recommended)[2] <= figures("none")[2] + 0.005


def test_balanced_beats_the_subspace_on_gender_race_and_ranking(debiased):
    _, _, figures = debiased
    assert all(figures("balanced")[index] < figures("subspace")[index] for index in (0, 2, 3))


@pytest.mark.parametrize("model", REFERENCE)
def test_grad_cam_falls_on_the_named_half(shared, visbias, tmp_path, model):
    weights = []
    for names in combinations(["dog", "guitar", "house", "elephant"], 2):
        both = Image.new("RGB", (224, 224))
        for side, name in enumerate(names):
            photo = Image.open(min((shared / "data/pacs/photo" / name).iterdir()))
            both.paste(photo.resize((112, 224)), (112 * side, 0))
        both.save(tmp_path / "both.png")
        for side, name in enumerate(names):
            heat = jobs.explain(tmp_path / "both.png", query=name, model=model, lake=visbias).heat
            weights.append(np.repeat(heat.sum(0), 2).reshape(2, -1)[side].sum() / 2)
    assert min(weights) > 0.5 and np.mean(weights) > 0.75
