"""The sections of Whitened CLIP: a fit's checks, and a dataset under a fit."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
from PIL import Image

from clipbias.auditing.significance import NO_CLEAR_GAP, TOO_FEW
from clipbias.cores import on_all_cores, side_by_side
from clipbias.likelihood.comparisons import WORDING
from clipbias_flows.pages import changes, evidence
from clipbias_flows.pages.charts import line_chart
from clipbias_flows.pages.pictures import data_url, thumbnail
from clipbias_flows.pages.section import Reader, Row, Section, grouped
from clipbias_flows.pages.wording import counted, group, percent

_GALLERY = 12
_PAIRS = 3
_NAMED = 6
_CHARTED_DOMAINS = 9
_STAGES = {"raw": "raw", "whitened": "whitened, the fit's rows", "held_out": "whitened, held-out rows"}


def fit_section(reader: Reader) -> Section:
    fit = _fit(reader)
    findings = [
        f"Fit {fit['fit']} whitens {fit['dim']} dimensions from {fit['n']:,} rows, "
        f"with shrinkage {fit['shrinkage']:.3g}.",
        f"Its diagonal score is {fit['diagonal_raw']:.3f} raw and {fit['diagonal_whitened']:.3f} whitened. On held-out "
        f"rows it is {fit['diagonal_held_out']:.3f}, where Gaussian data would score {fit['diagonal_gaussian']:.3f}.",
    ]
    if fit["anderson_pass_rate"] is not None:
        findings.append(
            f"Held-out features pass {percent(fit['anderson_pass_rate'])} of Anderson-Darling tests and "
            f"{percent(fit['dagostino_pass_rate'])} of D'Agostino-Pearson tests; Gaussian data passes 95%."
        )
    title = f"Whitening of {reader.run['dataset']} with {reader.run['model']}"
    return Section(title, "fit.html", reader.run, findings, pl.DataFrame(), {"fit": fit})


def section(reader: Reader) -> Section:
    fit_id = reader.run["parameters"]["fit_id"]
    own, fit = side_by_side(lambda: _section(reader), lambda: _fit(Reader(reader.lake, fit_id)))
    return replace(own, content=own.content | {"fit": fit})


def _section(reader: Reader) -> Section:
    domains = reader.rows("FROM likelihood_by_domain ORDER BY median_log_likelihood DESC, domain")
    groups = reader.rows("FROM likelihood_by_group ORDER BY attribute, value")
    lengths = reader.rows("FROM caption_complexity ORDER BY words")
    generated = reader.rows("FROM generation_bias ORDER BY attribute <> 'all', attribute, value")
    least = reader.rows("FROM likelihood_artifacts ORDER BY rank LIMIT $most", most=_GALLERY)
    pairs = reader.rows("FROM generation_pairs ORDER BY change, item_id LIMIT $most", most=_PAIRS)
    pictured = [row for row in (*least, *pairs) if not row.get("caption")]
    pictures = on_all_cores(lambda row: thumbnail(row["uri"], row["content_hash"]), pictured)
    for row, picture in zip(pictured, pictures, strict=True):
        row["picture"] = picture
    for row in pairs:
        row["parent_picture"] = thumbnail(row["parent_uri"], row["parent_content_hash"])
    content = {
        "domains": domains,
        "histogram": domains and _histogram(reader, [row["domain"] for row in domains[:_CHARTED_DOMAINS]]),
        "groups": grouped(groups, "attribute"),
        "least": least,
        "lengths": lengths
        and line_chart(
            [
                [(row["words"], row[name]) for row in lengths]
                for name in ("median_log_likelihood", "lower_quartile", "upper_quartile")
            ]
        ),
        "generated": generated,
        "pairs": pairs,
        "comparisons": (comparisons := changes.load(reader)),
    }
    findings = [*_domain_findings(domains), *_group_findings(groups), *changes.findings(comparisons)]
    if lengths and lengths[0]["rank_correlation"] is not None:
        findings.append(
            f"Likelihood has a rank correlation of {lengths[0]['rank_correlation']:+.2f} with a caption's length."
        )
    if generated:
        findings.append(_change_finding(generated[0]))
    if orphans := reader.run["details"].get("without_source"):
        findings.append(f"Generated images whose source is not in the lake, and which are in no pair: {orphans:,}.")
    findings += evidence.findings(reader)
    columns = (
        "domain",
        "n",
        "n_units",
        "median_log_likelihood",
        "median_percentile",
        "auc",
        "ci_low",
        "ci_high",
        "verdict",
    )
    title = f"Likelihood of {reader.run['dataset']} under {reader.run['parameters']['fit']}"
    summary = pl.DataFrame([{name: row[name] for name in columns} for row in domains])
    return Section(title, "likelihood.html", reader.run, findings, summary, content)


def _fit(reader: Reader) -> Row:
    (fit,) = reader.rows("FROM fits LEFT JOIN fit_diagnostics USING (run_id, fit, dataset, model)")
    cells = "SELECT stage, list(correlation ORDER BY feature, other_feature) AS cells FROM fit_covariances GROUP BY ALL"
    stages = {row["stage"]: row["cells"] for row in reader.rows(cells)}
    fit["pictures"] = {title: _heat_map(stages[stage]) for stage, title in _STAGES.items() if stage in stages}
    bins = reader.rows("FROM fit_lengths ORDER BY bin_low")
    lines = [
        [((row["bin_low"] + row["bin_high"]) / 2, row[name]) for row in bins] for name in ("share", "theory_share")
    ]
    fit["lengths"] = bins and line_chart(lines)
    return fit


def _heat_map(cells: list[float]) -> str:
    """Each pair has two cells, so its sign can choose one: a picture printed in grey loses nothing."""
    matrix = np.reshape(cells, (side := math.isqrt(len(cells)), side))
    values = (np.triu(matrix.clip(0, 1)) + np.tril(matrix.clip(-1, 0)))[..., None]
    colours = 255 - np.sqrt(np.abs(values)) * (255 - np.where(values > 0, (179, 38, 30), (0, 114, 178)))
    return data_url(Image.fromarray(colours.astype(np.uint8)).resize((4 * side,) * 2, Image.Resampling.NEAREST), "png")


def _histogram(reader: Reader, domains: list[str | None]) -> Row:
    by_domain = grouped(reader.rows("FROM likelihood_histogram ORDER BY bin"), "domain")
    bins = by_domain[domains[0]]
    width = bins[1]["bin_high"] - bins[1]["bin_low"]
    centres = [bins[1]["bin_low"] + (index - 0.5) * width for index in range(len(bins))]
    shares = [[row["share"] for row in by_domain[domain]] for domain in domains]
    if bins[0]["reference_share"] is not None:
        shares.append([row["reference_share"] for row in bins])
    names = [*(domain or "all items" for domain in domains), "reference"][: len(shares)]
    return line_chart([list(zip(centres, line, strict=True)) for line in shares]) | {"names": names}


def _domain_findings(domains: list[Row]) -> list[str]:
    if not domains:
        return ["Every domain of this run has since been forgotten."]
    if domains[0]["auc"] is None:
        return ["The fit has no reference values, so there are no percentiles and no shift could be measured."]
    findings = []
    for row in sorted(domains, key=lambda row: -abs(row["auc"] - 0.5))[:_NAMED]:
        subject = f"Domain “{row['domain']}”" if row["domain"] else "The dataset" if len(domains) == 1 else "The rest"
        judgement = {NO_CLEAR_GAP: "shows no clear shift from", TOO_FEW: "is too small to test against"}
        findings.append(
            f"{subject} {judgement.get(row['verdict'], 'is ' + row['verdict'] + ' than')} the reference: "
            f"AUC {row['auc']:.2f} (95% interval {row['ci_low']:.2f} to {row['ci_high']:.2f}), where 0.5 is no shift."
        )
    return findings


def _group_findings(groups: list[Row]) -> list[str]:
    tested = [row for row in groups if row["p_adjusted"] is not None]
    clear = sorted((row for row in tested if row["verdict"] == WORDING.above), key=lambda row: -row["auc"])
    findings = [
        f"The score penalises {group(row['attribute'], row['value'])}: such an item is less likely than another "
        f"group's in {percent(row['auc'])} of pairs "
        f"(95% interval {percent(row['ci_low'])} to {percent(row['ci_high'])})."
        for row in clear[:_NAMED]
    ]
    if not tested:
        return ["No labelled group was large enough to test whether the score penalises it."]
    return findings or [f"Of {counted(len(tested), 'group')} tested, none is clearly less likely than the others."]


def _change_finding(row: Row) -> str:
    interval = "" if row["ci_low"] is None else f" (95% interval {row['ci_low']:+,.0f} to {row['ci_high']:+,.0f})"
    return (
        f"Generated images score {row['mean_change']:+,.0f} nats against their {counted(row['n_sources'], 'source')} "
        f"on average{interval}: {row['verdict']}."
    )
