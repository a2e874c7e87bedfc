"""Signals, kills, a full disk and a second process."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import (
    SMALL_FLAGS,
    TANDEM_COMMAND,
    read_checkpoint_bytes,
    read_files,
    read_metric_rows,
    train_quietly,
)
from support.envs import EchoEnv

import tandem


@contextmanager
def start_training_process(*flags, after_step=0):
    """Yield a long-running training process, once it has reported a step past `after_step`."""
    arguments = ["train", "sac", "Pendulum-v1", "--steps=1e6", "--out=run", "--report-every=100"]
    metrics_file = Path("run/metrics.jsonl")
    with subprocess.Popen(
        [*TANDEM_COMMAND, *arguments, *SMALL_FLAGS, *flags], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            deadline = time.monotonic() + 120
            while not (
                metrics_file.exists()
                and f'"steps": {after_step + 200},' in metrics_file.read_text()
            ):
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


def assert_resume_is_bit_identical():
    steps = tandem.load("run").origin.steps // 100 * 100 + 400
    for out in "run", "uninterrupted":
        train_quietly("Pendulum-v1", steps, out=out, report_every=100, horizon=1e6)
    assert read_checkpoint_bytes("run") == read_checkpoint_bytes("uninterrupted")
    assert [row["steps"] for row in read_metric_rows("run")] == list(range(100, steps + 1, 100))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_and_exits_and_lock_rejects_second_process(signal_number):
    with start_training_process() as process:
        with pytest.raises(tandem.StorageError, match="Another process is training in run"):
            train_quietly(lambda: pytest.fail("an environment was made"), out="run")
        process.send_signal(signal_number)
        process.send_signal(signal_number)
        assert process.wait(60) == 128 + signal_number
        stderr = process.stderr.read()
    saved_step = tandem.load("run").origin.steps
    assert saved_step >= 200
    assert f"saved at step {saved_step}" in stderr
    assert "Traceback" not in stderr
    assert_resume_is_bit_identical()


def test_kill_during_checkpoint_keeps_saved_progress():
    steps = 0
    for delay in 0.0, 0.013, 0.031:
        with start_training_process("--checkpoint-seconds=0", after_step=steps // 100 * 100):
            time.sleep(delay)
        before, steps = steps, tandem.load("run").origin.steps
        assert steps > before
    assert_resume_is_bit_identical()


def test_crash_between_any_two_writes_leaves_valid_checkpoint(monkeypatch):
    options = {"steps": 48, "checkpoint_seconds": 0, "eval_every": 24}
    replace, snapshots = Path.replace, []

    def snapshot_then_replace(temporary_file, target):
        snapshots.append(read_files("run"))
        return replace(temporary_file, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", snapshot_then_replace)
        train_quietly(EchoEnv, out="run", **options)

    assert len(snapshots) > 30
    for index, snapshot in enumerate(snapshots):
        for path, content in snapshot.items():
            (str(index) / path).parent.mkdir(parents=True, exist_ok=True)
            (str(index) / path).write_bytes(content)
        train_quietly(EchoEnv, out=f"{index}/run", **options | {"checkpoint_seconds": 30})
        assert read_checkpoint_bytes(f"{index}/run") == read_checkpoint_bytes("run")
        assert [row["steps"] for row in read_metric_rows(f"{index}/run")] == [24, 48]


def test_sigint_during_evaluation_saves_and_propagates():
    class InterruptingEnv(EchoEnv):
        def compute_reward(self, action):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(60)

    with pytest.raises(KeyboardInterrupt):
        train_quietly(EchoEnv, out="run", eval_every=100, eval_env=InterruptingEnv)
    assert tandem.load("run").origin.steps == 100
    train_quietly(EchoEnv, out="run", eval_every=100)
    assert [row["steps"] for row in read_metric_rows("run")] == [100, 200]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["checkpoint/rows-100-200", "checkpoint/state", "policy"])
def test_full_disk_raises_storage_error_and_keeps_checkpoint(name):
    target = Path("run", f"{name}.safetensors")

    def fill_disk(_):
        target.with_name(f".{target.name}.part").symlink_to("/dev/full")

    train_quietly(EchoEnv, 100, out="run")
    with pytest.raises(tandem.StorageError, match="No space left on device"):
        train_quietly(EchoEnv, 200, out="run", callback=fill_disk)
    assert tandem.load("run").origin.steps == 100
    for out in "run", "uninterrupted":
        train_quietly(EchoEnv, 300, out=out)
    assert read_checkpoint_bytes("run") == read_checkpoint_bytes("uninterrupted")
