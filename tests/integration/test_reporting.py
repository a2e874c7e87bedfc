import json
import os
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support import train_quietly
from support.envs import EchoEnv
from support.reporting import write_run

import tandem
from tandem.cli.main import main
from tandem.storage.comparison_file import ComparisonFile, RuleSummary

MARKUP_NAME = "<img src=x onerror=alert(1)> $x^2 {{ 7 }} &amp; \u00e9"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("requires Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def open_report(browser, path="report.html"):
    """Open `path` offline, and assert that all charts render without errors or other requests."""
    page, unexpected_events = browser.new_context(offline=True).new_page(), []
    for event_name in "console", "dialog", "pageerror", "requestfailed":
        page.on(event_name, lambda event: unexpected_events.append(event))
    page.goto(Path(path).absolute().as_uri())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
    assert not unexpected_events
    return page


def read_table(page, class_name):
    rows = page.locator(f"table.{class_name} tr").all()
    return [[cell.strip() for cell in row.locator("th, td").all_text_contents()] for row in rows]


@contextmanager
def limit_file_size(byte_count):
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    previous_handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
        signal.signal(signal.SIGXFSZ, previous_handler)


def test_report_groups_seeds_and_compares_settings(browser):
    for seed, score in enumerate([1, 20, 30, 1000]):
        write_run(f"runs/a/{seed}", [0, score], seed=seed, gamma=0.9, eval_every=seed)
    write_run("runs/b", [50], gamma=0.5)
    shutil.copytree("runs/b", "runs/copy")
    assert main(["report", "runs", "runs/b"]) == 0
    page = open_report(browser)
    first_group, second_group = read_table(page, "groups")[1:]
    assert first_group == ["sac gamma=0.5", "1 (1 unfinished)", "100", "50", ""]
    assert second_group[:4] == ["sac gamma=0.9", "4", "200", "25"]
    assert read_table(page, "settings")[1:] == [["gamma", "0.5", "0.9"]]
    notes = {row[0]: row[-1] for row in read_table(page, "runs")[1:] if row[-1]}
    assert notes == {"copy": "Duplicate seed: excluded from the statistics."}
    assert page.get_by_alt_text("eval_return against seconds").is_visible()


def test_report_aggregates_normalised_scores_over_tasks(browser):
    for env, scale in ("Big-v0", 1000), ("Small-v0", 1):
        for algorithm, score in ("sac", 3), ("td3", -1):
            config = {"env": env, "algorithm": algorithm, "warmup_steps": scale}
            write_run(f"{env}/{algorithm}", [scale * score], **config)
    tandem.report(".")
    first_section = open_report(browser).locator("section").first
    assert first_section.locator("td").all_inner_texts() == ["sac", "1", "1", "td3", "0", "0"]


def test_report_reads_run_in_progress_and_escapes_names(browser):
    def write_report(report):
        if report.steps == 100:
            with Path(MARKUP_NAME, "metrics.jsonl").open("a") as file:
                file.write(json.dumps({"steps": 101, MARKUP_NAME: 1}) + '\n{"steps": 102, "sec')
            tandem.report(MARKUP_NAME, "early.html")

    train_quietly(EchoEnv, 120, out=MARKUP_NAME, callback=write_report, report_every=20)
    page = open_report(browser, "early.html")
    assert read_table(page, "runs")[1][:3] == [MARKUP_NAME, "0", "101"]
    assert read_table(page, "runs")[1][-1] == ""
    assert {MARKUP_NAME, "critic_1_loss"} <= set(page.locator("figcaption").all_inner_texts())


def test_report_separates_factories_and_marks_untrained_runs(browser):
    def create_short_env():
        return EchoEnv(3)

    def create_long_env():
        return EchoEnv(9)

    for seed, factory in enumerate([create_short_env, create_long_env, create_short_env]):
        train_quietly(factory, 8, seed=seed, out=f"runs/{seed}")
    tandem.report("runs")
    page = open_report(browser)
    assert page.locator("h2").all_inner_texts() == ["EchoEnv (as in 0)", "EchoEnv (as in 1)"]
    seed_counts = [row[1] for row in read_table(page, "groups")]
    assert seed_counts == ["Seeds", "2 (2 untrained)", "Seeds", "1 (1 untrained)"]
    assert read_table(page, "runs")[1][-1] == "No update was made: the policy is untrained."


def test_report_lists_empty_runs_and_more_groups_than_colours(browser):
    write_run(os.fsdecode(b"new-\xff"), [], env="Other-v0")
    for index in range(12):
        write_run(f"trial-{index}", [index], gamma=index / 20)
    tandem.report(".")
    assert len(read_table(open_report(browser), "groups")) == 2 + 13


def test_report_shows_branching_comparison(browser):
    rules = {"learned": RuleSummary(1.5, 30, 2, [0.5, 2.0]), "stock": RuleSummary(9, 80, 0, [])}
    ComparisonFile(3, rules).write_file(Path("rules.json"))
    tandem.report("rules.json")
    page = open_report(browser)
    assert read_table(page, "rules")[1] == ["learned", "2 of 3", "1.5", "30", "2"]
    assert page.get_by_alt_text("Instances solved against time").is_visible()


def test_report_omits_secrets_of_format_1_runs():
    for seed in 0, 1:
        write_run(
            f"runs/{seed}",
            [1],
            seed=seed,
            env=f"Toy-v0(api_key='hidden-{seed}', g=2)",
            env_kwargs=[f"api_key='hidden-{seed}'", "client={'password': 'hidden'}", "g=2"],
            evaluated_in=f"Toy-v0(token='hidden', g={seed})",
        )
    html = tandem.report("runs").read_text()
    assert "hidden" not in html
    assert html.count("<h2>Toy-v0(g=2)") == 1


def test_report_expands_home_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write_run("home/run", [])
    assert tandem.report("~/run", "~/pages/report.html") == tmp_path / "home/pages/report.html"


def test_failed_write_keeps_previous_report():
    write_run("run", [])
    previous_html = tandem.report("run").read_text()
    with limit_file_size(100), pytest.raises(tandem.StorageError, match=r"write report\.html"):
        tandem.report("run")
    assert sorted(path.name for path in Path().iterdir()) == ["report.html", "run"]
    assert Path("report.html").read_text() == previous_html


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "no run in nothing"),
        (["other.json"], "not a tandem comparison file"),
        (["run", "--out=run/config.toml"], "ends in .html"),
    ],
)
def test_invalid_arguments_exit_with_status_2(arguments, message, capsys):
    write_run("run", [])
    Path("other.json").write_text("[]")
    assert main(["report", *arguments]) == 2
    assert message in capsys.readouterr().err
