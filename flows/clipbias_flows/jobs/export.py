"""`export`: write a mitigation to a file that works without clipbias."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save

from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias_flows.jobs.mitigations import RECOMMENDED, find_mitigation
from clipbias_flows.jobs.report import check_writable
from clipbias_storage.lake import Lake, Location


def export(
    file: Location,
    *,
    method: str = RECOMMENDED,
    dataset: str | None = None,
    model: str = DEFAULT_MODEL,
    run: str | None = None,
    lake: Location | None = None,
) -> Path:
    """Write a mitigation as safetensors: `unit_vector @ matrix + offset`, for the side that its metadata names."""
    check_writable(file, (".safetensors",))
    opened, spec, path = Lake.open(lake), ModelSpec.parse(model), Path(file).expanduser()
    wanted = {column: value for column, value in {"dataset": dataset, "run_id": run}.items() if value}
    name, mitigation = find_mitigation(opened, spec, method, None, **wanted)
    tensors = {"matrix": mitigation.matrix, "offset": mitigation.offset}
    metadata = {"method": name, "model": spec.name, "applies_to": mitigation.side}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(save({key: np.ascontiguousarray(array, np.float32) for key, array in tensors.items()}, metadata))
    opened.note_export(path)
    return path
