"""Environments in worker processes."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
from support import (
    SMALL_FLAGS,
    TEST_ENVS_FILE,
    read_checkpoint_bytes,
    run_command,
    train_quietly,
)
from support.envs import CrashingEnv, EchoEnv, FaultyEnv

import tandem


def list_worker_processes():
    return [
        child
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE
        and "tandem.envs.batched.workers" in " ".join(child.cmdline())
    ]


def test_workers_learn_the_same_and_resume_exactly(caplog):
    gym.register("Local-v0", lambda length: EchoEnv(length), kwargs={"length": 7})
    local_run = train_quietly("Local-v0", out="local", eval_episodes=3)
    for steps in 100, 200:
        worker_run = train_quietly("Local-v0", steps, out="workers", workers=2, eval_episodes=3)
    assert read_checkpoint_bytes("workers") == read_checkpoint_bytes("local")
    assert worker_run.score == pytest.approx(local_run.score)
    assert not caplog.text
    assert not list_worker_processes()


def test_dead_worker_is_reported_and_the_run_is_saved():
    def kill_worker(report):
        os.kill(list_worker_processes()[-1].pid, signal.SIGKILL)

    options = {"workers": 2, "eval_every": 0, "report_every": 100, "horizon": 200}
    with pytest.raises(tandem.EnvError, match=r"Worker . of EchoEnv died, with signal 'Killed'"):
        train_quietly(EchoEnv, out="run", callback=kill_worker, **options)
    assert tandem.load("run").origin.steps == 100
    assert not list_worker_processes()
    train_quietly(EchoEnv, out="run", **options)
    train_quietly(EchoEnv, out="uninterrupted", **options | {"workers": 0})
    assert read_checkpoint_bytes("run") == read_checkpoint_bytes("uninterrupted")


def test_subprocess_of_dead_worker_is_terminated():
    class ForkingEnv(EchoEnv):
        def compute_reward(self, action):
            if not (child_pid := os.fork()):
                signal.pause()
            Path("child_pid").write_text(str(child_pid))
            os._exit(3)

    with pytest.raises(tandem.EnvError, match="died, with exit status 3"):
        train_quietly(ForkingEnv, workers=1, eval_every=0)
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int(Path("child_pid").read_text()))
        psutil.wait_procs([child], timeout=2)
        assert child.status() == psutil.STATUS_ZOMBIE


def test_errors_in_a_worker_propagate():
    with pytest.raises(ZeroDivisionError, match="simulator crashed") as raised:
        train_quietly(CrashingEnv, workers=1, eval_every=0)
    assert str(TEST_ENVS_FILE) in raised.value.__notes__[0]
    with pytest.raises(tandem.EnvError, match=r"environment 0 of FaultyEnv, at its step 37"):
        train_quietly(FaultyEnv, workers=2, eval_every=0)


def test_env_count_is_a_multiple_of_worker_count():
    assert train_quietly(EchoEnv, 8, workers=3, eval_every=0).policy.origin.settings["envs"] == 6


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (EchoEnv(), "Workers create their own environments"),
        (partial(lambda lock: EchoEnv(), threading.Lock()), "cannot be sent to a worker"),
    ],
)
def test_environment_that_cannot_reach_a_worker_is_rejected(env, message):
    with pytest.raises(tandem.Error, match=message):
        train_quietly(env, workers=2)


def test_script_needs_no_main_guard_and_workers_may_print():
    Path("script.py").write_text(
        f"import sys; sys.path.append({str(TEST_ENVS_FILE.parent)!r})\n"
        "import tandem, envs\n"
        "class PrintingEnv(envs.EchoEnv):\n"
        "    def close(self): print('closed', 'jax' in sys.modules)\n"
        "import gymnasium; gymnasium.register('Printing-v0', '__main__:PrintingEnv')\n"
        "print(tandem.train(tandem.TD3(), 'Printing-v0', 8, workers=2, eval_every=0).steps)"
    )
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert result.stdout.splitlines() == ["closed True", "8"]
    assert result.stderr.count("False") == 4


def test_file_reference_and_env_kwargs_reach_the_workers():
    flags = "--steps=8", "--workers=2", "--env-kwargs", "length=9", *SMALL_FLAGS
    result = run_command("train", "td3", f"{TEST_ENVS_FILE}:BaseTestEnv", *flags)
    assert "mean return 9.00" in result.stdout
