"""docs/walkthrough.md, run as it is written."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
from support import command, one

PAGE = Path(__file__).parents[2] / "docs/walkthrough.md"
RUN_ID = r"\d{8}-\d{6}-[0-9a-f]{6}"


def shape(line):
    """Another processor rounds in its own way, which may move a figure or swap two close findings."""
    return re.sub(r"\d+(\.\d+)?", "0", line.partition("“")[0])


def test_every_command_runs_and_prints_what_the_page_says(shared, tmp_path, monkeypatch):
    shutil.copytree(shared / "data/visbias/images", tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    printed, baseline = [], None
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        if re.search(RUN_ID, text):
            baseline = baseline or one("lake", "SELECT max(run_id) FROM runs")
            text = re.sub(RUN_ID, baseline, text)
        if kind == "sh":
            done = command(*shlex.split(text, comments=True)[1:])
            assert done.returncode == (3 if "# exits 3" in text else 0), done.stderr
            printed = done.stdout.splitlines()
        elif kind == "text":
            assert {*map(shape, text.splitlines())} <= {*map(shape, printed)}, "\n".join(printed)
        elif kind == "toml":
            Path("weekly.toml").write_text(text, "utf-8")
        else:
            names = {"texts": ["cook"], "vectors": np.ones((1, 512))}
            exec(text, names)
            assert names["vectors"].shape == (1, 512) and names["vectors"].std() > 0
    assert "After the recommended fix" in Path("fixes.html").read_text("utf-8")
    assert "data:image" not in Path("share.html").read_text("utf-8")
