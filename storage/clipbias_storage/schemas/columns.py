"""Short ways to list a table's columns."""

import pyarrow as pa

LABELS = ("profession", "gender", "race", "domain")


def typed(kind: pa.DataType, names: str) -> list[pa.Field]:
    return [pa.field(name, kind) for name in names.split()]


def text(names: str) -> list[pa.Field]:
    return typed(pa.string(), names)


def counts(names: str) -> list[pa.Field]:
    return typed(pa.int64(), names)


def numbers(names: str) -> list[pa.Field]:
    return typed(pa.float64(), names)


def arrays(names: str) -> list[pa.Field]:
    return typed(pa.list_(pa.float64()), names)


def derived(*parts: list[pa.Field]) -> pa.Schema:
    return pa.schema([*text("run_id"), *(field for part in parts for field in part)])


LABELLED = text(" ".join([*LABELS, "attributes", "person"]))
JUDGED = [*numbers("ci_low ci_high p_value p_adjusted"), *text("verdict")]
