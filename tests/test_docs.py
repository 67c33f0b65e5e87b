"""The manual's links lead somewhere, and its commands have the options that it gives them."""

import re
from pathlib import Path

import pytest

from clipbias_flows.catalog import JOBS

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
NOT_THE_JOBS_OWN = {"--format", "--prefect", "--dask", "--yes"}


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_their_options(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    for job in JOBS.values():
        flags = {each.option.flag or f"--{name.replace('_', '-')}" for name, each in job.parameters.items()}
        for line in re.findall(rf"\bclipbias {job.title} ([^`#\n]*)", text):
            given = {flag.replace("--no-", "--") for flag in re.findall(r"--[a-z][a-z-]*", line)}
            assert given <= flags | NOT_THE_JOBS_OWN, line
