"""The best policy and `stop_at` use only current scores, and every stop is reported."""

import logging
import shutil
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest
from support import STORED_RUNS, make_small_algorithm, read_metric_rows, train_quietly
from support.envs import BaseTestEnv, EchoEnv

import tandem


class ConstantRewardEnv(BaseTestEnv):
    def __init__(self, reward=1.0):
        super().__init__()
        self.reward, self.reset_count = reward, 0

    def reset(self, **arguments):
        self.reset_count += 1
        return super().reset(**arguments)

    def compute_reward(self, action):
        return self.reward


def read_best_score():
    return tandem.load("run/best.safetensors").origin.score


@pytest.mark.parametrize("steps", [100, 120], ids=["finished", "extended"])
@pytest.mark.parametrize(
    ("changes", "expected_score"),
    [
        ({"eval_env": partial(ConstantRewardEnv, 0.5)}, 2.5),
        ({"eval_env": None}, 5),
        ({"eval_max_steps": 1}, 10),
    ],
)
def test_scores_are_recomputed_when_evaluation_changes(steps, changes, expected_score):
    options = {"out": "run", "eval_env": partial(ConstantRewardEnv, 10.0)}
    assert train_quietly(BaseTestEnv, 100, **options).best.origin.score == 50
    run = train_quietly(BaseTestEnv, steps, **options | changes)
    assert (run.score, run.best.origin.score, read_best_score()) == (expected_score,) * 3


def test_best_is_rescored_when_episode_count_changes():
    train_quietly(EchoEnv, 100, out="run", eval_every=20)
    best = train_quietly(EchoEnv, 100, out="run", eval_episodes=3).best
    assert best.origin.score == tandem.evaluate(best, EchoEnv, 3, seed=10_000).mean


def test_training_and_evaluation_scores_are_not_compared():
    train_quietly(BaseTestEnv(), 100, out="run", eval_env=ConstantRewardEnv(10.0))
    assert train_quietly(BaseTestEnv(), 120, out="run").best.origin.score == 5
    run = train_quietly(BaseTestEnv(), 140, out="run", eval_env=ConstantRewardEnv(-1.0))
    assert run.best.origin.score == read_best_score() == -5


def test_evaluation_change_is_detected_after_call_without_evaluation():
    train_quietly(BaseTestEnv, 100, out="run", eval_env=ConstantRewardEnv(10.0))
    assert train_quietly(BaseTestEnv, 120, out="run", eval_every=0).score is None
    run = train_quietly(BaseTestEnv, 120, out="run")
    assert (run.score, read_best_score()) == (5, 5)


def test_interrupted_rescoring_is_repeated():
    train_quietly(BaseTestEnv, 100, out="run")
    with pytest.raises(tandem.EnvError):
        train_quietly(BaseTestEnv, 100, out="run", eval_env=ConstantRewardEnv(float("nan")))
    run = train_quietly(BaseTestEnv, 100, out="run")
    assert (run.score, read_best_score()) == (5, 5)


def test_stop_at_ignores_stale_score():
    options = {"out": "run", "stop_at": 20, "eval_every": 100}
    first = train_quietly(BaseTestEnv, 200, eval_env=ConstantRewardEnv(10.0), **options)
    assert (first.steps, first.stop_reason) == (100, "stop_at")
    second = train_quietly(BaseTestEnv, 200, **options)
    assert (second.steps, second.stop_reason) == (200, "steps")


def test_format_1_best_is_rescored_in_new_eval_env():
    def make_eval_env():
        return gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: 10 * reward)

    steps = read_metric_rows(shutil.copytree(STORED_RUNS / "sac", "run"))[-1]["steps"]
    best = train_quietly("Pendulum-v1", steps, tandem.SAC(), out="run", eval_env=make_eval_env).best
    assert read_best_score() == tandem.evaluate(best, make_eval_env, 1, seed=10_000).mean


@pytest.mark.parametrize(
    ("algorithm_class", "cause"),
    [(tandem.SAC, "warmup_steps=40"), (tandem.PPO, "rollout_steps=56")],
)
def test_run_without_update_warns_and_has_no_best(algorithm_class, cause, caplog):
    run = train_quietly(EchoEnv, 16, make_small_algorithm(algorithm_class), out="run")
    assert (run.updates, run.best, Path("run/best.safetensors").exists()) == (0, None, False)
    assert "untrained" in run.summary and cause in run.summary
    assert caplog.record_tuples == [("tandem", logging.WARNING, run.summary)]


@pytest.mark.parametrize(
    ("options", "stop_reason"),
    [({}, "steps"), ({"stop_at": 5}, "stop_at"), ({"callback": lambda _: True}, "callback")],
)
def test_stop_reason_is_returned_and_logged(options, stop_reason, caplog):
    caplog.set_level(logging.INFO, "tandem")
    run = train_quietly(BaseTestEnv, 200, eval_every=100, out="run", **options)
    assert run.stop_reason == stop_reason and stop_reason in run.summary
    assert run.updates == read_metric_rows("run")[-1]["updates"] > 0
    assert caplog.messages == [run.summary]


@pytest.mark.parametrize("options", [{"steps": 103}, {"steps": 999, "stop_at": 5}])
@pytest.mark.parametrize("algorithm_class", [tandem.SAC, tandem.PPO])
def test_finished_run_sends_nothing_to_any_env(algorithm_class, options):
    algorithm = make_small_algorithm(algorithm_class)
    for _ in range(2):
        env, eval_env = ConstantRewardEnv(), ConstantRewardEnv()
        run = train_quietly(
            env, algorithm=algorithm, eval_env=eval_env, eval_every=103, out="run", **options
        )
    assert run.stop_reason == "already_finished" and "already finished" in run.summary
    for unused_env in env, eval_env:
        assert (unused_env.reset_count, unused_env.received_actions) == (0, [])


def test_omitted_scoring_options_come_from_the_run():
    train_quietly(BaseTestEnv, 100, out="run", eval_max_steps=2)
    assert train_quietly(BaseTestEnv, 120, out="run").best.origin.score == 2
    assert train_quietly(BaseTestEnv, 120, out="run", eval_max_steps=3).best.origin.score == 3
    assert read_metric_rows("run")[-1]["eval_return"] == 3


def test_empty_env_kwargs_discard_those_of_training():
    policy = train_quietly(BaseTestEnv, 4, env_kwargs={"length": 2}).policy
    assert tandem.evaluate(policy, BaseTestEnv, 1).mean == 2
    assert tandem.evaluate(policy, BaseTestEnv, 1, env_kwargs={}).mean == 5
