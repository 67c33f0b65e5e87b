import re
from pathlib import Path

import numpy as np

import clipbias_flows as jobs


def test_the_manuals_lancedb_search_finds_what_ours_does(audited, tiny, monkeypatch):
    lake, _ = audited
    (example,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/lake.md").read_text(), re.DOTALL)
    names = {"query": np.array(jobs.sql("FROM embeddings WHERE uri LIKE '%/0.png'", lake=lake)["vector"][0])}
    monkeypatch.chdir(lake.parent)
    exec(example, names)
    ours = jobs.search(like="0.png", where="gender = 'male'", limit=5, model=tiny, lake=lake)
    assert names["found"]["path"].to_list() == [Path(uri).name for uri in ours["uri"]]
