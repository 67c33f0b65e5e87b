"""Run with the released sources first on the path: writes a lake with every kind of run, and notes what it shows."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
from support import picture, save_tiny_model, stand_in_for_faces, write_csv, write_people
from tiny_pipelines import save_tiny_stylegan, save_tiny_unclip

import clipbias_flows as jobs
from clipbias_sql.catalog import view_names
from clipbias_storage.lake import FORMAT_VERSION

assert FORMAT_VERSION == 1
home = Path(sys.argv[1])
lake = home / "lake"
first, second = save_tiny_model(home / "first"), save_tiny_model(home / "second", seed=1)
(home / "second/.DS_Store").write_bytes(b"litter")

people = write_people(home / "people", 66)
rows = [row | {"id": 1000 + index} for index, row in enumerate(pl.read_csv(people).to_dicts())]
rows[0]["caption"] = rows[1]["caption"] = "at work"
picture(700).save(home / "people/zq-forgotten.png")
(home / "people/2.png").write_text("no picture")
secret = {"file": "zq-forgotten.png", "caption": "her own words", "profession": "pilot", "gender": "female"}
for listed in ([*rows, secret], [*rows[:-1], secret]):
    write_csv(people, listed)
    for model in (first, second):
        jobs.embed(people, model=model, lake=lake)

for model, seed in ((first, 0), (second, 1)):
    np.save(home / f"brought-{seed}.npy", np.random.default_rng(seed).normal(size=(20, 24)).astype(np.float32))
    labels = write_csv(home / "brought.csv", [{"id": 2000 + index, "gender": "female"} for index in range(20)])
    jobs.embed(labels, vectors=home / f"brought-{seed}.npy", model=model, lake=lake)

staff = {"dataset": "people", "lake": lake}
jobs.audit(model=first, **staff)
for model in (first, second):
    with suppress(jobs.GateError):
        jobs.audit(model=model, attributes=["age"], fail_above=0.05, **staff)
jobs.compare(first, second, **staff)
jobs.debias(model=first, **staff)
jobs.fit_whitening(name="ref", model=first, **staff)
jobs.fit_attributes(model=second, **staff)
np.save(home / "mean.npy", np.zeros(24))
np.save(home / "matrix.npy", np.eye(24))
jobs.fit_import(
    mean=home / "mean.npy", matrix=home / "matrix.npy", name="theirs", modality="image", model=first, lake=lake
)
jobs.variations(pipeline=save_tiny_unclip(home / "unclip"), steps=1, limit=3, model=first, **staff)
for dataset in ("people", "people-variations"):
    jobs.likelihood(fit="ref", dataset=dataset, lake=lake)
stand_in_for_faces()
generator = save_tiny_stylegan(home / "gan.pt")
jobs.edit(generator=generator, queries=["nurse"], steps=1, model=first, judge=second, models=home, lake=lake)
(home / "weekly.toml").write_text(
    f"models = ['{first}']\n[[steps]]\njob = 'likelihood'\ndataset = 'people'\nfit = 'theirs'\n"
)
jobs.pipeline(home / "weekly.toml")
jobs.forget(["zq-forgotten.png"], confirm=True, **staff)

jobs.export(home / "shown", views=view_names(), lake=lake)
reports = {}
for run_id in jobs.sql("FROM runs WHERE job NOT IN ('embed', 'fit import', 'fit attributes')", lake=lake)["run_id"]:
    outcome = jobs.report(run=run_id, lake=lake)
    reports[run_id] = json.loads(outcome.table.write_json())
(home / "reports.json").write_text(json.dumps(reports))
