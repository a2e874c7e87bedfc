"""For each family: kills at random moments, a full disk, and corruption of each file of a run."""

import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import (
    STORED_RUNS,
    TANDEM_COMMAND,
    parametrize_first_fast,
    read_checkpoint_bytes,
    read_files,
    read_metric_rows,
    wait_until,
)

from tandem import storage
from tandem.cli.main import main

STEP_BUDGET_RUNS = "sac", "td3", "qsm", "efficient-zero", "ppo"
STATE_FILE = Path("run/checkpoint/state.safetensors")


def build_resume_arguments(name, out, extra_budget):
    """Return the command that extends a stored run by `extra_budget` steps or centiseconds."""
    last_row, config = (
        read_metric_rows(STORED_RUNS / name)[-1],
        f"--config={STORED_RUNS / name}/config.toml",
    )
    if name == "branch":
        minutes = (last_row["seconds"] + extra_budget / 100) / 60
        return [
            "branch",
            "train",
            str(STORED_RUNS / "instances"),
            config,
            f"--out={out}",
            f"--minutes={minutes}",
        ]
    return [
        "train",
        name,
        "Pendulum-v1",
        config,
        f"--out={out}",
        f"--steps={last_row['steps'] + extra_budget}",
    ]


def read_saved_progress():
    metadata = storage.read_payload(STATE_FILE, "checkpoint").metadata
    return (
        metadata["trainer"]["tally"]["samples"]
        if "tally" in metadata["trainer"]
        else metadata["run"]["steps"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [*STEP_BUDGET_RUNS, "branch"])
def test_run_survives_twenty_random_kills(name):
    shutil.copytree(STORED_RUNS / name, "run")
    rng, saved_steps = np.random.default_rng(0), [read_saved_progress()]
    frequent_checkpoints = [] if name == "branch" else ["--checkpoint-seconds=0.02"]
    for kill_index in range(20):
        modification_time = STATE_FILE.stat().st_mtime_ns
        with subprocess.Popen(
            [*TANDEM_COMMAND, *build_resume_arguments(name, "run", 10**6), *frequent_checkpoints]
        ) as process:
            wait_until(lambda: STATE_FILE.stat().st_mtime_ns > modification_time or process.poll())  # noqa: B023
            if kill_index % 2:  # The other kills mostly occur during start-up.
                wait_until(lambda: read_saved_progress() > saved_steps[-1])
            time.sleep(rng.uniform(0, 0.3))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        saved_steps.append(read_saved_progress())
    assert saved_steps == sorted(saved_steps) and saved_steps[-1] > saved_steps[0]
    if name == "branch":
        seconds = storage.read_payload(STATE_FILE, "checkpoint").metadata["trainer"]["tally"][
            "seconds"
        ]
        assert main(build_resume_arguments(name, "run", 100 * seconds + 300)) == 0
        assert read_saved_progress() > saved_steps[-1]
        return
    shutil.copytree(STORED_RUNS / name, "reference")
    for out in "run", "reference":
        assert main(build_resume_arguments(name, out, saved_steps[-1])) == 0
    assert read_checkpoint_bytes("run") == read_checkpoint_bytes("reference")
    assert [row["steps"] for row in read_metric_rows("run")] == [
        row["steps"] for row in read_metric_rows("reference")
    ]


@parametrize_first_fast("name", *STEP_BUDGET_RUNS, "branch")
def test_file_size_limit_raises_storage_error_and_keeps_files(name):
    shutil.copytree(STORED_RUNS / name, "run")
    before = read_files("run")
    # Python ignores the signal, so a write past this size fails as on a full disk.
    shell_script = f'ulimit -f {STATE_FILE.stat().st_size // 2048}; exec "$@"'
    program = [
        "sh",
        "-c",
        shell_script,
        "sh",
        *TANDEM_COMMAND,
        *build_resume_arguments(name, "run", 200),
    ]
    result = subprocess.run(program, capture_output=True, text=True)
    assert result.returncode == 2, result.stderr
    assert "error: Cannot write run" in result.stderr
    assert read_files("run").items() >= before.items()
    assert main(build_resume_arguments(name, "run", 200)) == 0


CORRUPTIONS = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "flipped": lambda content: content[:-9] + bytes([content[-9] ^ 0x80]) + content[-8:],
    "deleted": None,
}


@parametrize_first_fast("name", *STEP_BUDGET_RUNS, "branch")
def test_corrupting_any_file_is_reported_or_harmless(name, capsys):
    shutil.copytree(STORED_RUNS / name, "reference")
    assert main(build_resume_arguments(name, "reference", 20)) == 0
    for file, content in read_files(shutil.copytree(STORED_RUNS / name, "run")).items():
        for corruption, corrupt in CORRUPTIONS.items():
            shutil.rmtree("run")
            shutil.copytree(STORED_RUNS / name, "run")
            file.write_bytes(corrupt(content)) if corrupt else file.unlink()
            before = read_files("run")
            if main(build_resume_arguments(name, "run", 20)):
                stderr = capsys.readouterr().err
                assert file.name in stderr or "no checkpoint" in stderr, (file, corruption)
                assert read_files("run").items() >= before.items(), (file, corruption)
            elif name != "branch":
                assert read_checkpoint_bytes("run") == read_checkpoint_bytes("reference"), (
                    file,
                    corruption,
                )
