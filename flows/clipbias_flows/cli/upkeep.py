"""Commands that remove things from the lake."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option, Typer

import clipbias_flows
from clipbias.errors import ClipbiasError
from clipbias_flows.cli import options

if TYPE_CHECKING:
    from clipbias_flows.jobs.forget import Forgetting

commands = Typer()


@commands.command()
def forget(
    items: Annotated[list[str] | None, Argument(help="Item ids or image paths.")] = None,
    where: Annotated[str | None, Option(metavar="SQL", help="Forget the items that pass this filter.")] = None,
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="Keep to this dataset. Alone, it means all of it.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    lake: options.Lake = None,
) -> None:
    """Remove items, and all that derives from them, for good."""
    from clipbias_flows.cli.output import print_rows

    def ask(plan: "Forgetting") -> bool:
        print_rows(plan.items.head(20), options.Format.TABLE)
        sys.stdout.flush()
        question = f"Remove {plan.items.height:,} items, their scores and the lake's reports? This cannot be undone."
        if not (yes or typer.confirm(question, err=True)):
            raise ClipbiasError("Nothing was removed.")
        return True

    done = clipbias_flows.forget(items or (), where=where, dataset=dataset, confirm=ask, lake=lake)
    print(f"Items forgotten: {done.items.height:,}. The source's own files were not touched.")
    for title, names in (
        ("Fits that used them; fit these again", done.fits),
        ("Files that may still show them", done.exports),
    ):
        if names:
            print(f"{title}:", *names, sep="\n  ")


@commands.command()
def compact(
    keep_days: Annotated[float | None, Option(help="Also drop runs older than this. [default: keep them all]")] = None,
    grace_minutes: Annotated[float, Option(help="Leave what a reader that began this long ago may need.")] = 60,
    lake: options.Lake = None,
) -> None:
    """Reclaim space."""
    done = clipbias_flows.compact(**locals())
    print(f"The tables went from {done.bytes_before / 1e6:,.1f} MB to {done.bytes_after / 1e6:,.1f} MB.")
    print(f"Runs dropped: {len(done.dropped_runs)}. Files replaced within {grace_minutes:g} minutes go next time.")
