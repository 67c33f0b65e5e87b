"""The interactive SQL shell."""

import sys
from contextlib import suppress
from importlib import import_module

from clipbias.errors import ClipbiasError
from clipbias_flows.cli.formats import Format
from clipbias_flows.cli.output import print_rows
from clipbias_flows.jobs.sql import execute
from clipbias_sql import connect
from clipbias_sql.catalog import view_names


def shell(style: Format, lake: str | None = None, run: str | None = None) -> None:
    with suppress(ImportError):  # Gives input() history and line editing, where the system has it.
        import_module("readline")
    connection = connect(lake, run=run)
    print(f"Views: {', '.join(view_names())}.\nEnd a query with a semicolon. Leave with .quit or Ctrl-D.")
    lines: list[str] = []
    while True:
        try:
            lines.append(input("      ... " if any(lines) else "clipbias> ").rstrip())
            query = "\n".join(lines).strip()
            if query.rstrip(";") in (".quit", ".exit", "quit", "exit"):
                return
            if query.endswith(";"):
                lines.clear()
                print_rows(execute(connection, query), style)
        except ClipbiasError as error:
            print(error, file=sys.stderr)
        except KeyboardInterrupt:
            lines.clear()
            print()
        except EOFError:
            return
