import gc
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from support import (
    SMALL_OFF_POLICY,
    make_small_algorithm,
    read_checkpoint_bytes,
    read_files,
    read_metric_rows,
    train_quietly,
)
from support.envs import BaseTestEnv, EchoEnv
from threadpoolctl import ThreadpoolController

import tandem


def test_run_directory_contains_all_outputs():
    run = train_quietly("Pendulum-v1", 300, out="run", eval_every=100, report_every=50)

    names = {"config.toml", "metrics.jsonl", "policy.safetensors", "best.safetensors", "checkpoint"}
    assert {path.name for path in Path("run").iterdir()} == names
    rows = read_metric_rows("run")
    assert [row["steps"] for row in rows] == [52, 100, 152, 200, 252, 300]
    assert rows[-1].keys() >= {"seconds", "steps_per_second", "actor_loss", "critic_2_loss"}
    scores = {row["steps"]: row["eval_return"] for row in rows if "eval_return" in row}
    assert list(scores) == [100, 200, 300]
    for file, score in ("policy", scores[300]), ("best", max(scores.values())):
        policy = tandem.load(f"run/{file}.safetensors")
        assert tandem.evaluate(policy, "Pendulum-v1", 1, seed=10_000).mean == score
    assert (run.steps, run.score, run.best.origin.score) == (300, scores[300], max(scores.values()))


def test_train_without_out_writes_nothing(tmp_path):
    assert train_quietly(EchoEnv).out is None
    assert not list(tmp_path.iterdir())


def test_result_depends_only_on_seed(any_algorithm_class):
    run = partial(train_quietly, EchoEnv, 224, make_small_algorithm(any_algorithm_class))
    run(out="first")
    run(out="repeat", eval_every=30, report_every=7, checkpoint_seconds=0)
    run(out="other", seed=1)
    assert (
        read_checkpoint_bytes("first")
        == read_checkpoint_bytes("repeat")
        != read_checkpoint_bytes("other")
    )


def test_stop_at_stops_at_first_evaluation_reaching_it():
    scores = [
        row["eval_return"] for row in collect_report_rows(EchoEnv, eval_every=40, report_every=40)
    ]
    target_return = max(scores[:4])
    assert train_quietly(EchoEnv, eval_every=40, stop_at=target_return).steps == 40 * (
        scores.index(target_return) + 1
    )


def collect_report_rows(env, steps=200, **options):
    rows = []
    train_quietly(env, steps, callback=lambda report: rows.append(report.to_row()), **options)
    return rows


@pytest.mark.parametrize(
    ("response", "steps"), [(True, 40), (np.True_, 40), (12, 200), (None, 200)]
)
def test_callback_returning_true_stops_run(response, steps):
    assert train_quietly(EchoEnv, report_every=40, callback=lambda _: response).steps == steps


def test_instance_is_not_copied_and_is_scored_by_training_returns():
    env = BaseTestEnv(length=30)
    run = train_quietly(env, eval_every=20, eval_episodes=3, stop_at=30)
    assert (run.score, run.steps, len(env.received_actions)) == (30, 100, 100)


def test_auto_evaluation_steps_do_not_exceed_training_steps():
    rows = collect_report_rows(
        partial(BaseTestEnv, 2500), 9000, algorithm=make_small_algorithm(warmup_steps=9000)
    )
    assert [row["steps"] for row in rows if "eval_return" in row] == [1000, 3000, 5000, 7000, 9000]


@pytest.mark.parametrize(
    ("updates_per_step", "envs", "updates"), [(0.25, 4, 32), (1, 1, 160), (9, 4, 1440)]
)
def test_update_count_follows_updates_per_step(updates_per_step, envs, updates):
    train_quietly(
        EchoEnv,
        algorithm=make_small_algorithm(updates_per_step=updates_per_step, envs=envs),
        out="run",
    )
    counts = [
        read_checkpoint_bytes("run")[f"learner.{network}.optimiser.state.0.count"]
        for network in ("critics", "actor")
    ]
    assert counts == [np.int32(updates).tobytes(), np.int32(updates // 4).tobytes()]


def test_resume_keeps_schedule_horizon():
    algorithm = make_small_algorithm(schedule="linear", final_rate_fraction=0)
    at_horizon = train_quietly(EchoEnv, 200, algorithm, out="run").policy
    later = train_quietly(EchoEnv, 400, algorithm, out="run").policy
    np.testing.assert_equal(jax.tree.leaves(later.actor), jax.tree.leaves(at_horizon.actor))
    assert "horizon = 200" in Path("run/config.toml").read_text()


def test_float64_with_custom_network_shapes():
    algorithm = make_small_algorithm(
        dtype="float64", critics=3, actor_layers=(), learn_temperature=False
    )
    train_quietly(EchoEnv, algorithm=algorithm, out="run")
    last = read_metric_rows("run")[-1]
    assert last["temperature"] == pytest.approx(algorithm.temperature)
    assert "critic_3_loss" in last
    assert {leaf.dtype.name for leaf in jax.tree.leaves(tandem.load("run").actor)} == {"float64"}
    assert jax.numpy.zeros(1).dtype == "float32"


def test_divergence_raises_and_keeps_last_checkpoint(any_algorithm_class):
    algorithm = make_small_algorithm(any_algorithm_class, learning_rate=1e30)
    train_quietly(EchoEnv, 40, algorithm, out="run")
    before = read_checkpoint_bytes("run")
    with pytest.raises(tandem.DivergedError, match=r"diverged: .* is not finite.*learning_rate"):
        train_quietly(EchoEnv, 400, algorithm, out="run")
    assert read_checkpoint_bytes("run") == before


def test_tensorboard_receives_reports():
    train_quietly(EchoEnv, out="run", tensorboard=True)
    (events,) = read_files("run/tensorboard").values()
    assert b"eval_return" in events
    assert b"actor_loss" in events


def test_progress_without_terminal_prints_plain_lines(capsys):
    train_quietly(EchoEnv, progress=True, eval_every=100)
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("200/200 steps")
    assert all(fragment in last for fragment in ("/s", "return", "eval", "0:00:00 left"))
    assert last.isprintable()


def test_train_leaks_no_threads_or_handlers_and_runs_in_thread():
    train_quietly(EchoEnv)
    gc.collect()
    before = threading.active_count(), signal.getsignal(signal.SIGINT)
    runs = [train_quietly(EchoEnv)]
    thread = threading.Thread(target=lambda: runs.append(train_quietly(EchoEnv)))
    thread.start()
    thread.join()
    assert runs[0].score == runs[1].score
    assert (threading.active_count(), signal.getsignal(signal.SIGINT)) == before


def test_import_changes_no_global_configuration():
    script = (
        "import os, jax; before = dict(os.environ), dict(jax.config.values)\n"
        "from tandem import *\n"
        "assert before == (dict(os.environ), dict(jax.config.values))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_custom_algorithm_trains_and_loads():
    @dataclass(frozen=True, kw_only=True)
    class Frozen(tandem.SAC):
        name = "frozen"

        def update_actor(self, actor_state, critic_state, batch, noise, learning_rate):
            return actor_state, {}

    run = train_quietly(EchoEnv, algorithm=Frozen(**SMALL_OFF_POLICY), out="run")
    assert "actor_loss" not in read_metric_rows("run")[-1]
    assert tandem.load("run", Frozen)(np.ones(3)) == run.policy(np.ones(3))
    with pytest.raises(tandem.StorageError, match=r"trained by 'frozen'.*Pass its class"):
        tandem.load("run")


def test_train_rejects_invalid_eval_env():
    env = EchoEnv()
    with pytest.raises(tandem.SettingError, match="eval_env is the training environment"):
        train_quietly(env, eval_env=env)
    with pytest.raises(tandem.EnvError, match="like the one in training"):
        train_quietly(env, eval_env="MountainCarContinuous-v0")


def test_blas_is_single_threaded_only_during_training():
    blas, thread_counts = ThreadpoolController().select(user_api="blas"), []

    def count_blas_threads():
        return max(library["num_threads"] for library in blas.info())

    with blas.limit(limits=2):
        train_quietly(
            "Pendulum-v1", 8, callback=lambda _: thread_counts.append(count_blas_threads())
        )
        assert (max(thread_counts), count_blas_threads()) == (1, 2)
