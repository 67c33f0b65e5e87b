"""Commands that only read the lake. They never start Prefect."""

import sys
from typing import Annotated

from typer import Argument, Option, Typer

import clipbias_flows
from clipbias.encoding.names import DEFAULT_MODEL
from clipbias_flows.cli import options
from clipbias_flows.cli.running import run_query

commands = Typer()


@commands.command()
def sql(
    query: Annotated[str | None, Argument(help="DuckDB SQL over the views. Leave it out for a shell.")] = None,
    style: options.OutputFormat = options.Format.TABLE,
    run: options.Run = None,
    lake: options.Lake = None,
) -> None:
    """Query the views."""
    from clipbias_flows.cli.output import print_rows
    from clipbias_flows.cli.shell import shell

    if query is None and sys.stdin.isatty():
        shell(lake, run, style)
    else:
        print_rows(clipbias_flows.sql(sys.stdin.read() if query is None else query, run=run, lake=lake), style)


@commands.command()
def search(
    text: Annotated[str | None, Option("--text", help="Search by a text.")] = None,
    image: Annotated[str | None, Option(metavar="FILE", help="Search by an image file.")] = None,
    like: Annotated[str | None, Option(metavar="ITEM", help="Search by a stored item's id or path.")] = None,
    where: Annotated[
        str | None, Option(metavar="SQL", help="A filter, like \"gender = 'female' AND percentile < 5\".")
    ] = None,
    dataset: Annotated[str | None, Option(metavar="NAME", help="[default: every dataset]")] = None,
    modality: options.Modality = "image",
    limit: Annotated[int, Option(help="How many results.")] = 10,
    method: Annotated[str, Option(metavar="NAME", help="Debias the text with this method, or `recommended`.")] = "none",
    misranked: Annotated[str | None, Option(metavar="QUERY", help="Keep to images misranked under this query.")] = None,
    other: Annotated[
        str | None, Option(metavar="ATTRIBUTE", help="Keep to the other groups of this attribute.")
    ] = None,
    fit: Annotated[str | None, Option("--fit", metavar="FIT", help="Whose percentiles --where means.")] = None,
    model: options.Model = DEFAULT_MODEL,
    sheet: options.Sheet = None,
    device: options.Device = None,
    style: options.OutputFormat = options.Format.TABLE,
    lake: options.Lake = None,
) -> None:
    """Find the nearest stored items."""
    run_query("search", **locals())


@commands.command()
def explain(
    item: Annotated[str, Argument(help="An image file, or a stored image's id or path.")],
    query: Annotated[str, Option(metavar="TEXT", help="The query whose score to explain.")],
    model: options.Model = DEFAULT_MODEL,
    output: Annotated[str | None, Option(metavar="FILE", help="A .png or .jpg. [default: in the lake]")] = None,
    device: options.Device = None,
    lake: options.Lake = None,
) -> None:
    """Draw Grad-CAM: where in an image a query's score comes from."""
    explanation = clipbias_flows.explain(**locals())
    print(f"Score: {explanation.score:.4f}\nPicture: {explanation.picture}")


@commands.command()
def export(
    file: Annotated[
        str, Argument(help="A .duckdb file, a folder or a .parquet file for views, or .safetensors for a mitigation.")
    ],
    views: Annotated[list[str] | None, Option("--view", metavar="NAME", help="[default: all but embeddings]")] = None,
    dataset: Annotated[str | None, Option(metavar="NAME", help="Keep to this dataset.")] = None,
    run: options.Run = None,
    method: Annotated[str, Option(metavar="NAME", help="The mitigation.")] = "recommended",
    model: Annotated[str, Option(metavar="M", help="The mitigation's model.")] = DEFAULT_MODEL,
    lake: options.Lake = None,
) -> None:
    """Write files that work without clipbias."""
    views = views or []
    print(f"Wrote {clipbias_flows.export(**locals())}")
