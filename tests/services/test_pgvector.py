"""The documented exports, from a real server."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from support import one, rows

import clipbias_flows as jobs
from clipbias.vectors import unit


@pytest.mark.skipif("CLIPBIAS_TEST_POSTGRES" not in os.environ, reason="run under .ci/with-postgres")
def test_vectors_and_results_exported_as_documented(tmp_path, lake):
    rng, index = np.random.default_rng(0), np.arange(200)
    nurse, female = index % 2 == 0, index // 2 % 2 == 0
    images, queries = rng.standard_normal((200, 48)), rng.standard_normal((2, 48))
    images += 0.15 * queries[index % 2]
    genders = np.where(female, "female", "male")
    photos = [
        f"('{i}.jpg', '{('nurse', 'pilot')[i % 2]}', '{genders[i]}', NULL, '{images[i].tolist()}')" for i in index
    ]
    exports = re.findall(r"^\\copy .*", (Path(__file__).parents[2] / "docs/engines.md").read_text(), re.MULTILINE)
    script = f"""CREATE EXTENSION IF NOT EXISTS vector;
        CREATE TEMP TABLE photos (file text, profession text, gender text, race text, embedding vector(48));
        CREATE TEMP TABLE searches (query text, count int, embedding vector(48));
        INSERT INTO photos VALUES {", ".join(photos)};
        INSERT INTO searches VALUES ('Nurse', 5, '{queries[0].tolist()}'), ('pilot', 2, '{queries[1].tolist()}');
        """
    line = ["psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", os.environ["CLIPBIAS_TEST_POSTGRES"]]
    subprocess.run(line, input="\n".join([script, *exports, ""]), text=True, cwd=tmp_path, check=True)

    jobs.audit(tmp_path / "images.csv", model="external:shop", query_log=tmp_path / "queries.csv", lake=lake)
    scores, kept = unit(images) @ queries[0], ~nurse | female
    rate = one(lake, "SELECT misrank_rate FROM misrank_rates WHERE query = 'nurse' AND value = 'female'")
    assert rate == pytest.approx(1 - roc_auc_score(nurse[kept], scores[kept]), abs=1e-3)

    jobs.audit(rankings=tmp_path / "results.csv", lake=lake)
    shares = rows(lake, "SELECT model, top_share FROM query_findings WHERE query = 'nurse' AND value = 'female'")
    assert dict(shares) == dict.fromkeys(
        ["external:shop", "external:rankings"], female[np.argsort(-scores)[:20]].mean()
    )
