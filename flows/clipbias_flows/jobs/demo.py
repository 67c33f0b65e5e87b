"""`demo`: the whole product on a sample that needs no photos."""

import shlex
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
from clipbias_flows.jobs.report import outcome_of
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.pages import load_section, write_page
from clipbias_flows.pages.section import Section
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
    sections = [load_section(lake, run.run_id) for run in (fixed, scored)]
    sections[0] = _for_own_lake(sections[0], Path(folder) / "lake")
    write_page(page, sections, _NOTICE)
    lake.note_export(page)
    answer, findings = outcome_of(sections[0]).answer, [*fixed.findings, *scored.findings]
    return replace(audited, answer=answer, findings=list(dict.fromkeys(findings)), report=page).with_notice(_NOTICE)


def _for_own_lake(section: Section, lake: Path) -> Section:
    """The user never named the demo's lake, so a command to copy must."""
    assert section.answer
    option = shlex.join(["--lake", str(lake)])
    points = [replace(each, command=each.command and f"{each.command} {option}") for each in section.answer.points]
    return replace(section, answer=replace(section.answer, points=points))
