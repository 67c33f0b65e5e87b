import pytest
from support import one, rows, save_tiny_model, typed, write_people

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError, UsageError

WEEKLY = """
models = ["{model}"]

[[sources]]
source = "people/manifest.csv"

[[sources]]
source = "reference"

[[steps]]
job = "audit"
dataset = "people"
attributes = ["age"]
explain = false

[[steps]]
job = "fit whitening"
dataset = "reference"
name = "ref"

[[steps]]
job = "likelihood"
dataset = "people"
fit = "ref"

[[steps]]
job = "export"
file = "out/weekly.duckdb"
views = ["misrank_rates"]
"""


@pytest.fixture
def config(tmp_path, tiny, people):
    write_people(tmp_path / "reference", 60, first_seed=100).unlink()
    (tmp_path / "weekly.toml").write_text(WEEKLY.format(model=tiny))
    return tmp_path / "weekly.toml"


def edited(config, old, new):
    assert old in config.read_text()
    config.write_text(config.read_text().replace(old, new, 1))
    return config


def redone(config):
    table = jobs.pipeline(config).table
    return {step.split(" of ")[0] for step in table.filter(status="done")["step"]} - {"embed", "export"}


def test_each_run_does_only_the_new_work(config, tmp_path, lake, tiny):
    assert redone(config) == {"audit", "fit whitening", "likelihood"}
    assert (tmp_path / "out/weekly.duckdb").exists()
    assert redone(config) == set()
    write_people(tmp_path / "people", 15)
    assert redone(config) == {"audit", "likelihood"}
    encoded = (
        "SELECT (details ->> 'encoded')::INT FROM runs WHERE job = 'embed' AND dataset = 'people' ORDER BY started_at"
    )
    assert rows(lake, encoded) == [(12,), (0,), (3,)]
    write_people(tmp_path / "people", 12)
    assert redone(config) == {"audit", "likelihood"}
    write_people(tmp_path / "reference", 61, first_seed=100).unlink()
    assert redone(config) == {"fit whitening", "likelihood"}
    jobs.fit_whitening(dataset="reference", name="ref", shrinkage=0.5, model=tiny, lake=lake)
    assert redone(config) == {"fit whitening", "likelihood"}
    assert redone(edited(config, '["age"]', "[]")) == {"audit"}
    manifest = tmp_path / "people/manifest.csv"
    manifest.write_text(manifest.read_text().replace("female", "male", 1))
    assert redone(config) == {"audit", "likelihood"}


def test_a_gate_fails_every_run_until_it_passes_and_lets_later_steps_run(config, lake):
    edited(config, 'attributes = ["age"]', "fail_above = 0.05")
    for status in ("done", "unchanged"):
        result = typed("pipeline", config)
        assert result.returncode == 4 and "too little evidence" in result.stderr and status in result.stdout
    assert one(lake, "SELECT count(*) FROM likelihoods") == 12


def test_every_gate_that_does_not_pass_is_named(config, tmp_path, tiny):
    other = save_tiny_model(tmp_path / "other", seed=1)
    edited(config, 'attributes = ["age"]', "fail_above = 0.05")
    edited(config, f'"{tiny}"', f'"{tiny}", "{other}"')
    with pytest.raises(ClipbiasError) as raised:
        jobs.pipeline(config)
    assert [line.startswith("audit of people") for line in str(raised.value).splitlines()] == [True, True]


def test_a_failed_source_stops_the_steps_that_would_read_stale_items(config, tmp_path, lake):
    jobs.pipeline(config)
    for path in (tmp_path / "people").glob("*.png"):
        path.unlink()
    with pytest.raises(ClipbiasError, match=r"embed of people .* missing or unreadable") as raised:
        jobs.pipeline(config)
    assert raised.value.exit_status == 1 and raised.value.outcome.table["status"].to_list() == ["failed"]


def test_steps_run_for_each_model_and_can_compare_them(config, tmp_path, tiny, lake):
    save_tiny_model(tmp_path / "other", seed=1)
    edited(config, f'"{tiny}"', f'"{tiny}", "other"')
    edited(
        config,
        'job = "export"\nfile = "out/weekly.duckdb"\nviews = ["misrank_rates"]',
        f'job = "compare"\ndataset = "people"\nbefore = "{tiny}"\nafter = "other"',
    )
    assert "compare" in redone(config) and redone(config) == set()
    assert one(lake, "SELECT count(DISTINCT model) FROM likelihoods") == 2
    figures = {figure for (figure,) in rows(lake, "SELECT figure FROM run_comparison")}
    assert figures == {"misrank_rate", "gap", "percentile", "percentile_spread"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("attributes =", "atributes =", r"step 1 \(audit\): `atributes` is unknown. Did you mean `attributes`"),
        ('["age"]', '"age"', "square brackets"),
        ('["age"]', '["height"]', r"no 'height' labels \(found: age"),
        ('["age"]', "[]\nfail_above = 5", "like 0.05"),
        ('["age"]', '[]\nfail_above = "5%"', "valid number"),
        ('["age"]', '[]\nfail_above = 0.1\ngate_on = ["age"]', "cannot be on 'age'"),
        ('["age"]', '[]\nlake = "elsewhere"', "top of the file"),
        ('"audit"\ndataset = "people"\nattributes = ["age"]', '"audit"', "'reference' has no gender or race"),
        ('"audit"', '"audits"', "`job` must be one of"),
        ('fit = "ref"', 'fit = "reff"', r"makes a fit 'reff' .*there are: ref"),
        ('fit = "ref"', "", "`fit` is missing"),
        ('dataset = "reference"\n', "", "say which dataset"),
        ('dataset = "people"', 'dataset = "peple"', "makes a dataset 'peple'"),
        ("people/manifest.csv", "people/absent.csv", "absent.csv does not exist"),
        ('source = "reference"', 'source = "reference"\nlayout = "*"', "must name each label"),
        ('source = "reference"', 'source = "people"', "also called 'people'"),
        ('source = "reference"', 'source = "reference"\nreplace = true', "`replace` is unknown"),
        ("models = [", 'models = ["ViT-B/99", ', "not a model name"),
        ("models = [", 'models = ["ViT-B-32:opneai", ', "pretrained"),
        ("[[sources]]", '[schedule]\ncron = "every monday"\n[[sources]]', r"\[schedule\]: Invalid cron"),
        ("[[sources]]", '[schedule]\ncron = "0 6 * * 1"\ntimezone = "Berlin"\n[[sources]]', "timezone"),
        ("[[sources]]", "[schedule]\nevery_seconds = 0\n[[sources]]", r"\[schedule\]"),
        ("weekly.duckdb", "weekly.xlsx", "should be a .duckdb"),
        (
            '"export"\nfile = "out/weekly.duckdb"\nviews = ["misrank_rates"]',
            '"debias"\ndataset = "people"\nmethods = ["lease"]',
            "'lease' is unknown",
        ),
        ('"export"\nfile = "out/weekly.duckdb"\nviews = ["misrank_rates"]', '"edit"\nsamples = 0', "as low as 0"),
        ('"reference"', "reference", "line 8"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(config, lake, old, new, message):
    with pytest.raises(UsageError, match=message):
        jobs.pipeline(edited(config, old, new))
    assert not lake.exists()


def test_mistakes_are_named_together(config):
    result = typed("serve", edited(edited(config, "attributes", "atributes"), "name =", "nmae ="))
    assert result.returncode == 2 and "`atributes`" in result.stderr and "`nmae`" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_plans_the_same(config, encoding, lake):
    planned = jobs.pipeline(config, dry_run=True).table
    text = config.read_text().replace('"people/manifest.csv"', r"'people\manifest.csv'")
    config.write_text(text, encoding, newline="\r\n")
    assert jobs.pipeline(config, dry_run=True).table.equals(planned) and planned.height == 6 and not lake.exists()
