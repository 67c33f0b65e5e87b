import polars as pl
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


def test_balanced_beats_the_papers_fix_on_photos_that_it_was_not_designed_on(shared, visbias, tmp_path):
    captions = pl.read_csv(shared / "data/flickr8k/captions.csv").head(1000)
    captions.with_columns(file=f"{shared}/data/flickr8k/" + pl.col("file")).write_csv(tmp_path / "scenes.csv")
    jobs.embed(tmp_path / "scenes.csv", dataset="scenes", lake=visbias)
    jobs.embed(shared / "data/lfw/manifest.csv", lake=visbias)
    outcome = jobs.debias(dataset="lfw", captions="scenes", explain=False, lake=visbias)
    query = "SELECT method, unseen_lean, all_named_precision_change FROM method_comparison"
    found = {method: figures for method, *figures in rows(visbias, query, outcome.run_id)}
    lean, named_change = found.pop("balanced")
    assert lean < min(other for other, _ in found.values()) and named_change >= -0.02

    def results(text, method):
        return jobs.search(text=text, method=method, dataset="lfw", lake=visbias)

    assert results("black woman", "balanced").equals(results("black woman", "none"))
    assert not results("nurse", "balanced").equals(results("nurse", "none"))
