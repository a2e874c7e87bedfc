import json
from pathlib import Path

import pytest
from support.reporting import write_run

from tandem.errors import StorageError
from tandem.reporting.discovery import find_report_inputs
from tandem.reporting.grouping import group_runs
from tandem.reporting.reading import read_run_record


def find_run_names(*paths):
    return sorted(find_report_inputs(map(Path, paths))[0])


def read_tasks():
    directories, _ = find_report_inputs([Path("runs")])
    return group_runs([read_run_record(name, path) for name, path in directories.items()])


def get_partition():
    """Return the names of the runs in each group of each task."""
    return [
        sorted([run.name for run in group.runs] for group in task.groups) for task in read_tasks()
    ]


def test_symbolic_links_are_followed_once(caplog):
    for directory in "runs/local", "storage/first", "storage/nested/second", "unrelated":
        write_run(directory, [1])
    links = {
        "runs/alias": "local",
        "runs/linked": "../storage/first",
        "runs/more": "../storage/nested",
        "runs/parent": "..",
        "runs/self": "self",
        "runs/local/cycle": "../../runs",
        "storage/nested/cycle": "../../runs/more",
        "runs/dangling": "missing",
    }
    for link, target in links.items():
        Path(link).symlink_to(target)
    assert find_run_names("runs") == ["linked", "local", "more/second"]
    assert len(find_run_names("runs", "storage", "runs/alias", "runs/../storage/first")) == 3
    assert "runs/dangling" in caplog.text


def test_each_seed_counts_once_with_its_longest_run():
    write_run("runs/a", [1])
    write_run("runs/b", [1, 2], eval_every=50)
    write_run("runs/c", [1, 2])
    write_run("runs/d", [3, 4], seed=1)
    [task] = read_tasks()
    [group] = task.groups
    assert group.scores == [2, 4]
    assert sorted(run.name for run in group.duplicates) == ["a", "c"]


def test_instance_sets_are_separate_tasks():
    for seed, (name, digest) in enumerate({"a": "00", "b": "ff", "c": "00"}.items()):
        write_run(f"runs/{name}", [1], algorithm="branch", instances=digest, seed=seed)
    assert get_partition() == [[["a", "c"]], [["b"]]]
    assert [task.label for task in read_tasks()] == ["Branching (as in a)", "Branching (as in b)"]


def test_demonstrations_are_compared_by_checksum():
    write_run("runs/a", [1], demos="data", demos_checksum="00")
    write_run("runs/b", [1], demos="moved", demos_checksum="00", seed=1)
    write_run("runs/c", [1], demos="data", demos_checksum="ff", seed=2)
    write_run("runs/d", [1], seed=3)
    assert get_partition() == [[["a", "b"], ["c"], ["d"]]]


def test_evaluation_environments_are_compared_by_identity():
    for seed, (name, gain) in enumerate({"a": 1, "b": 2, "c": 1}.items()):
        identity = json.dumps({"gain": gain})
        write_run(f"runs/{name}", [1], evaluated_in="Plant", eval_env_identity=identity, seed=seed)
    assert get_partition() == [[["a", "c"], ["b"]]]


def test_format_1_run_joins_current_seeds_unless_ambiguous():
    write_run("runs/new", [1], algorithm="qsm", env_identity="{}", history=1)
    write_run("runs/old", [1], algorithm="qsm", gsde=False, smoothness=0.0, seed=1)
    assert get_partition() == [[["new", "old"]]]
    write_run("runs/other", [1], algorithm="qsm", env_identity='{"gain": 2}', seed=2)
    assert get_partition() == [[["new"]], [["old"]], [["other"]]]


@pytest.mark.parametrize("config", [{"steps": "many"}, {"env_identity": "{"}, {"env_kwargs": 3}])
def test_damaged_config_raises_storage_error(config):
    write_run("runs/a", [1], **config)
    with pytest.raises(StorageError, match=r"config\.toml is damaged"):
        read_tasks()
