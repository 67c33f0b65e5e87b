"""The reference of the views, made from their comments: `python -m clipbias_sql.reference > docs/views.md`."""

import tempfile

from clipbias_sql.catalog import view_names
from clipbias_sql.connection import connect
from clipbias_storage.lake import Lake

_HEAD = """# Views

`make reference` writes this page from the comments on the views and columns. [SQL](sql.md) says how to query them.
"""


def reference() -> str:
    with tempfile.TemporaryDirectory() as folder, connect(Lake.open(folder, create=True).uri) as connection:
        comments = dict(connection.sql("SELECT view_name, comment FROM duckdb_views()").fetchall())
        columns = connection.sql(
            "SELECT table_name, column_name, data_type, comment FROM duckdb_columns() ORDER BY column_index"
        ).fetchall()
    lines = [_HEAD, ", ".join(f"[`{view}`](#{view})" for view in view_names())]
    for view in view_names():
        lines += ["", f"## {view}", "", comments[view], "", "| column | type | meaning |", "|---|---|---|"]
        lines += [f"| `{name}` | {kind} | {comment} |" for table, name, kind, comment in columns if table == view]
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference())
