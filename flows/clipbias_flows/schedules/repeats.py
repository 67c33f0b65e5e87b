"""Finds the run that a step would only repeat: the same options, on the same items, under the same fits."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata

import polars as pl

from clipbias.encoding.names import ModelSpec
from clipbias_flows.catalog import JOBS, Trait
from clipbias_flows.schedules.plan import Call
from clipbias_storage import files
from clipbias_storage.items import digest
from clipbias_storage.lake import Lake
from clipbias_storage.listings import Listing
from clipbias_storage.runs import finished_runs


@dataclass(frozen=True)
class Attempt:
    """A call, and the state of what it reads just before it starts."""

    lake: Lake
    step: str
    inputs: str

    @classmethod
    def of(cls, call: Call) -> "Attempt | None":
        if Trait.KEPT not in JOBS[call.job].traits:
            return None
        lake, options = Lake.open(call.options["lake"], create=True), call.options
        encoder = ModelSpec.parse(options["model"]).key if "model" in options else None
        runs = [run for run in finished_runs(lake) if run["dataset"] in call.named("dataset")]
        if call.job == "compare":
            state = [run["run_id"] for run in runs if run["job"] in ("audit", "debias", "likelihood")][:1]
        else:
            embeds = [run for run in runs if (run["job"], run["encoder"]) == ("embed", encoder)]
            latest = {run["dataset"]: run for run in reversed(embeds)}
            state = [json.loads(latest[name]["details"]).get("same_since") for name in sorted(latest)]
        if call.job == "audit":
            state += [run["run_id"] for run in runs if run["job"] == "accept"]
        state += [Listing.of(lake, name).changed_in for name in call.named("dataset")]
        stamps = [files.stamp(file) for file in call.input_files]
        inputs = digest(metadata.version("clipbias"), encoder, state, stamps, lake.forgets())
        return cls(lake, digest(call.job, json.dumps(options, sort_keys=True)), inputs)

    def earlier_run(self) -> str | None:
        same = set(self.lake.read("pipeline_steps", step=self.step, inputs=self.inputs)["run_id"])
        runs = finished_runs(self.lake)
        run_id = next((run["run_id"] for run in runs if run["run_id"] in same), None)
        if run_id is None:
            return None
        fits = {row["run_id"]: row for row in self.lake.read("fits").to_dicts()}
        newest: dict[tuple[str, ...], str] = {}
        for run in (run for run in runs if run["run_id"] in fits):
            newest.setdefault((run["encoder"], fits[run["run_id"]]["kind"], fits[run["run_id"]]["fit"]), run["run_id"])
        involved = {run_id, *self.lake.read("used_fits", run_id=run_id)["fit_id"]} & set(fits)
        return run_id if involved <= set(newest.values()) - set(self.lake.read("deleted_fits")["run_id"]) else None

    def note(self, run_id: str, pass_at: datetime) -> None:
        """From now the views show this run, even if it is an earlier one and a one-off run has come between."""
        row = {"run_id": run_id, "step": self.step, "inputs": self.inputs, "pass_at": pass_at}
        with self.lake.writing():
            self.lake.append("pipeline_steps", [pl.DataFrame([row | {"kept_at": datetime.now(UTC)}])])
