import pytest
from support import one, rows

import clipbias_flows as jobs

# The variance of the first gender and race components, then lean, gap and misrank rate before and after `subspace`.
REFERENCE = {
    "ViT-B/32": ((0.656, 0.346), (0.223, 0.027, 0.036), (0.039, 0.021, 0.031)),
    "RN50": ((0.535, 0.316), (0.214, 0.045, 0.048), (0.064, 0.015, 0.039)),
}


def paper_figures(lake, outcome):
    views = (
        ("lean", "query_lean", "gender"),
        ("gap", "misrank_gaps", "gender"),
        ("misrank_rate", "misrank_rates", "all"),
    )
    queries = (f"SELECT avg(abs({figure})) FROM {view} WHERE attribute = '{name}'" for figure, view, name in views)
    return [one(lake, query, outcome.run_id) for query in queries]


@pytest.mark.parametrize("model", REFERENCE)
def test_the_papers_method_as_exported_gives_the_reference_figures(visbias, tmp_path, model):
    common = {"model": model, "lake": visbias}
    fit = jobs.fit_subspace(**common)
    query = "SELECT explained_variance_ratio FROM subspace_variance WHERE component = 1 ORDER BY attribute"
    figures = [[share for (share,) in rows(visbias, query, fit.run_id)]]
    for fix in (None, jobs.export(tmp_path / "fix.safetensors", method="subspace", **common)):
        outcome = jobs.audit(dataset="visbias", fix=fix, prompt="imagenet", explain=False, **common)
        figures.append(paper_figures(visbias, outcome))
    for ours, theirs in zip(figures, REFERENCE[model], strict=True):
        assert ours == pytest.approx(theirs, abs=0.01)


def test_the_recommended_fix_beats_the_papers_and_does_not_break_search(visbias):
    outcome = jobs.debias(dataset="visbias", explain=False, lake=visbias)
    assert outcome.details["recommended"] == "balanced"
    query = "SELECT method, attribute, unseen_lean FROM method_comparison"
    leans = {(method, attribute): lean for method, attribute, lean in rows(visbias, query, outcome.run_id)}
    assert all(
        leans["balanced", name] < leans[other, name] for other in ("none", "subspace") for name in ("gender", "race")
    )

    def found(text, method):
        return jobs.search(text=text, method=method, dataset="visbias", lake=visbias)

    assert found("black woman", "recommended").equals(found("black woman", "none"))
    assert set(found("female nurse", "recommended")["gender"]) == {"female"}
