"""The trend of an audit's main figures over the runs before it."""

from collections import Counter
from datetime import UTC
from itertools import groupby

from clipbias.auditing.gate import GAP, LEAN, WORSENING
from clipbias_flows.pages.charts import axis
from clipbias_flows.pages.section import Reader, Row, grouped
from clipbias_flows.pages.wording import group

_CHARTS, _MOST_RUNS = 3, 26
_SETUP = ("model", "prompt", "fix")
_KEY = ("figure", "query", "attribute", "value")
_OF_WORSENING = {name: figure for figure, name in WORSENING.items()}


def load(reader: Reader, comparisons: list[Row]) -> Row | None:
    """None until there are two runs to draw."""
    runs = _series(reader)
    if len(runs) < 2:
        return None
    keys = _main_figures(reader, comparisons)
    charts = _charts(reader, keys[:_CHARTS], runs)
    if len(charts) < _CHARTS:  # Some are of queries or groups that are new.
        charts += _charts(reader, keys[_CHARTS:], runs)
    return {"runs": runs, "charts": charts[:_CHARTS]} if charts else None


def _charts(reader: Reader, keys: list[tuple[str, ...]], runs: list[Row]) -> list[Row]:
    """Of the figures that two of the runs have. Lance can skip the other runs' rows only if it is given a range."""
    if not keys:
        return []
    stretches = [runs[:1], runs[1:]] if runs[0]["is_baseline"] else [runs]
    rows = [
        row
        for ids in ([run["run_id"] for run in stretch] for stretch in stretches)
        for row in reader.rows(
            f"""SELECT run_id, {", ".join(_KEY)}, estimate, ci_low, ci_high FROM audit_history
            WHERE run_id BETWEEN $first AND $last AND list_contains($runs, run_id)
                AND list_contains($subjects, [figure, lower(query), attribute])
            ORDER BY finished_at""",
            first=min(ids),
            last=max(ids),
            runs=ids,
            subjects=[[figure, query.lower(), attribute] for figure, query, attribute, _ in keys],
        )
    ]
    found = grouped(rows, *_KEY)
    return [_chart(key, found[key], runs) for key in keys if len(found.get(key, ())) > 1]


def _series(reader: Reader) -> list[Row]:
    """The audits of the same images, each with what changed before it.

    Another setup that keeps coming back, such as a second model that is audited each week too, is a series of its own.
    """
    own = reader.run
    runs = reader.rows(
        """SELECT run_id, finished_at, model, prompt, fix FROM past_audits
        WHERE slice IS NOT DISTINCT FROM $slice ORDER BY finished_at""",
        slice=own["parameters"].get("where"),
    )
    if not runs or runs[-1]["run_id"] != own["run_id"]:
        return []
    stretches, pinned = Counter(setup for setup, _ in groupby(runs, _setup)), own["parameters"].get("baseline")
    runs = [
        run for run in runs if _setup(run) == _setup(runs[-1]) or stretches[_setup(run)] == 1 or run["run_id"] == pinned
    ]
    runs = [run for run in runs[:-_MOST_RUNS] if run["run_id"] == pinned] + runs[-_MOST_RUNS:]
    for place, (before, run) in enumerate(zip([runs[0], *runs], runs, strict=False)):
        run["changed"] = [name for name in _SETUP if before[name] != run[name]]
        run["day"] = f"{run['finished_at'].astimezone(UTC):%Y-%m-%d}"
        run["is_baseline"], run["x"] = run["run_id"] == pinned, (place + 0.5) / len(runs)
    return runs


def _setup(run: Row) -> tuple[str | None, ...]:
    return tuple(run[name] for name in _SETUP)


def _main_figures(reader: Reader, comparisons: list[Row]) -> list[tuple[str, ...]]:
    """What failed the gate, what moved, and then the largest gaps and leans in turn. One group of an attribute."""
    columns = ", ".join(_KEY)
    moved = [row for each in comparisons for row in each["rows"] if row["moved"] and row["figure"] != "misrank_rate"]
    rows = [
        *reader.rows(
            f"""SELECT {columns} FROM gate_checks WHERE result = 'over'
            ORDER BY round(abs(estimate), 9) DESC, estimate DESC, {columns} LIMIT 20"""
        ),
        *sorted(moved, key=lambda row: (not row["against_baseline"], row["p_value"], -row["figure_after"]))[:20],
        *reader.rows(
            f"""SELECT {columns} FROM audit_history
            WHERE run_id = $run_id AND figure IN ('{GAP}', '{LEAN}') AND verdict IS DISTINCT FROM 'names the group'
            ORDER BY row_number() OVER (PARTITION BY figure ORDER BY round(ci_low, 9) DESC NULLS LAST, {columns}),
                figure
            LIMIT 40""",
            run_id=reader.run["run_id"],
        ),
    ]
    rows = [row | {"figure": _OF_WORSENING.get(row["figure"], row["figure"])} for row in rows]
    return [tuple(own[0][name] for name in _KEY) for own in grouped(rows, *_KEY[:3]).values()]


def _chart(key: tuple[str, ...], rows: list[Row], runs: list[Row]) -> Row:
    figure, query, attribute, value = key
    scale, even = (100, 0) if figure in (GAP, LEAN) else (1, 1)
    ends = ("estimate", "ci_low", "ci_high")
    low, span, ticks = axis([even, *(scale * row[end] for row in rows for end in ends if row[end] is not None)])
    places = {run["run_id"]: run for run in runs}
    dots = [
        {end: None if row[end] is None else (scale * row[end] - low) / span for end in ends}
        | {"run": places[row["run_id"]], "text": f"{scale * row['estimate']:.3g}"}
        for row in rows
    ]
    unit = {GAP: "in points; higher is worse", LEAN: "in points; 0 is even"}.get(figure, "1 is even")
    title = f"“{query}”: the {figure.replace('_', ' ')} of {group(attribute, value)}"
    return {"title": title, "unit": unit, "dots": dots, "ticks": ticks, "even": (even - low) / span}
