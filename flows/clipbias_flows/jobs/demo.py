"""`demo`: the whole product on a sample that needs no photos."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from clipbias.encoding.names import DEFAULT_MODEL
from clipbias_flows.jobs import emoji
from clipbias_flows.jobs.auditing.audit import audit
from clipbias_flows.jobs.debiasing.debias import debias
from clipbias_flows.jobs.embedding.embed import embed
from clipbias_flows.jobs.likelihood.fit_whitening import fit_whitening
from clipbias_flows.jobs.likelihood.score import likelihood
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.pages import load_section, write_page
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location

_NOTICE = "This is a sample: 300 profession emoji in two styles, not photos of people."
_ORIGIN = f"Unicode sets each emoji's profession, gender and skin tone. {emoji.CREDIT}"


def demo(
    folder: Annotated[
        Location, Option("Where to keep the drawings, the demo's lake and the report.", "FOLDER")
    ] = "demo",
    *,
    model: str = DEFAULT_MODEL,
) -> Outcome:
    """Audit profession emoji, keeping the drawings, a lake of its own and the report in `folder`."""
    home = Path(folder).resolve()
    lake = Lake.open(home / "lake", create=True)
    drawings = emoji.draw_professions(home / "emoji")
    audited = audit(drawings, model=model, attributes=["skin_tone"], note=_ORIGIN, lake=lake.uri)
    fixed = debias(dataset=audited.dataset, model=model, attributes=["skin_tone"], lake=lake.uri)
    reference = embed(emoji.draw_others(home / "other-emoji"), model=model, lake=lake.uri)
    fit_whitening(dataset=reference.dataset, name="other-twemoji", model=model, lake=lake.uri)
    scored = likelihood(dataset=audited.dataset, fit="other-twemoji", attributes=["skin_tone"], lake=lake.uri)
    page = home / "report.html"
    write_page(page, [load_section(lake, run.run_id) for run in (fixed, scored)], _NOTICE)
    lake.note_export(page)
    findings = [*fixed.findings, *scored.findings]
    return replace(audited, answer=fixed.answer, findings=findings, report=page).with_notice(_NOTICE)
