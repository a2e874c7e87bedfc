"""Training from DPPO's files and Minari datasets."""

import json
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import optax
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from support import (
    make_small_algorithm,
    open_trainer,
    read_checkpoint_bytes,
    read_files,
    read_metric_rows,
    train_quietly,
)
from support.datasets import LinearTargetEnv, write_dppo_files
from support.envs import BaseTestEnv

import tandem
from tandem import QSM
from tandem.cli.main import main
from tandem.loops.demonstrations import Demonstrations, DemonstrationSampler
from tandem.spaces.flat import FlatSpaces

CLONING_QSM = make_small_algorithm(
    QSM, actor_layers=(32, 32), clone_updates=600, critic_warmup=100, warmup_steps="auto"
)


def load_demos(path, env=LinearTargetEnv, chunk_size=1):
    spaces = FlatSpaces(env.observation_space, env.action_space, "float32")
    return Demonstrations(Path(path), spaces, None, history=1, chunk_size=chunk_size)


def get_transitions(demos):
    return demos.buffer.get_n_step_batch(np.arange(demos.buffer.count), 1, 1.0)


def test_dppo_arrays_are_restored_to_env_units():
    _, observations = write_dppo_files(steps=10)
    batch = get_transitions(load_demos("demos"))
    assert batch.observation == pytest.approx(observations[:9], abs=1e-6)
    assert batch.action == pytest.approx(0.4 * observations[:9], abs=1e-6)
    assert batch.discount.tolist() == [1, 1, 1, 1, 0, 1, 1, 1, 1]
    assert batch.next_observation[5:] == pytest.approx(observations[6:], abs=1e-6)


def test_chunks_do_not_cross_episodes():
    _, observations = write_dppo_files(steps=10)
    demos = load_demos("demos", chunk_size=3)
    assert demos.start_indices.tolist() == [0, 1, 2, 5, 6]
    assert get_transitions(demos).action[2] == pytest.approx(0.4 * observations[2:5, 0], abs=1e-6)
    with pytest.raises(tandem.DataError, match="no episode of 6 or more"):
        load_demos("demos", chunk_size=6)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"states": np.full((400, 1), np.nan)}, r"episode 0 .* observation\[0, 0\] is nan"),
        ({"actions": np.full((400, 1), np.nan)}, "an action is nan"),
        ({"rewards": np.full(400, np.inf)}, "a reward is inf"),
        ({"actions": np.full((400, 1), 5.0)}, "an action is outside"),
        ({"states": np.zeros((400, 2))}, r"states has shape \(400, 2\)"),
        ({"states": np.zeros((400, 1), object)}, "needs pickle"),
        ({"states": np.full((400, 1), 1j)}, "states is not an array of real numbers"),
        ({"traj_lengths": np.array([7])}, "traj_lengths sums to 7"),
        ({"actions": None}, "lacks 'actions'"),
    ],
)
def test_invalid_arrays_are_rejected_before_the_run_is_created(overrides, message):
    file, _ = write_dppo_files(**overrides)
    with pytest.raises(tandem.DataError, match=message):
        train_quietly(LinearTargetEnv, algorithm=make_small_algorithm(QSM), demos=file, out="run")
    assert not Path("run").exists()


def test_invalid_demos_arguments_are_rejected():
    file, _ = write_dppo_files()
    file_without_rewards, _ = write_dppo_files("no_rewards", rewards=None)
    qsm = make_small_algorithm(QSM)
    for arguments, error, message in [
        ({"env": BaseTestEnv, "demos": file}, tandem.DataError, r"its space has \(3,\)"),
        ({"demos": "missing"}, tandem.DataError, "no such file"),
        ({"demos": "."}, tandem.DataError, "neither"),
        ({"demos": file, "algorithm": tandem.PPO()}, tandem.SettingError, "qsm, sac or td3"),
        ({"demos": file, "steps": 0}, tandem.SettingError, "steps cannot be 0"),
        ({"algorithm": qsm, "steps": 0}, tandem.SettingError, "steps cannot be 0"),
        ({"demos": file_without_rewards}, tandem.DataError, "no rewards"),
    ]:
        with pytest.raises(error, match=message):
            train_quietly(**{"env": LinearTargetEnv} | arguments)


@pytest.mark.slow
def test_cloning_copies_suboptimal_demos_and_fine_tuning_improves_on_them():
    file, observations = write_dppo_files(action_error=-1.5, rewards=None)
    clone = train_quietly(LinearTargetEnv, 0, CLONING_QSM, demos=file, out="run")
    assert clone.steps == 0
    assert clone.policy(observations) == pytest.approx(13.5 + 2 * observations, abs=0.3)
    assert read_metric_rows("run")[0]["eval_return"] == clone.score == clone.best.origin.score
    tuned = train_quietly(LinearTargetEnv, 6000, CLONING_QSM, demos=file, out="run")
    assert tuned.score > 0.7 * clone.score
    assert min(row["eval_return"] for row in read_metric_rows("run")) > 1.2 * clone.score


def test_run_interrupted_while_cloning_resumes_exactly(monkeypatch):
    options = {"algorithm": CLONING_QSM, "demos": write_dppo_files()[0], "steps": 80}
    train_quietly(LinearTargetEnv, out="uninterrupted", **options)
    remaining_calls, original_sample = iter(range(20)), DemonstrationSampler.sample

    def sample_until_exhausted(*arguments):
        next(remaining_calls)
        return original_sample(*arguments)

    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(DemonstrationSampler, "sample", sample_until_exhausted)
        train_quietly(LinearTargetEnv, out="resumed", **options)
    train_quietly(LinearTargetEnv, out="resumed", **options)
    assert read_checkpoint_bytes("uninterrupted") == read_checkpoint_bytes("resumed")
    assert read_metric_rows("resumed")[0]["steps"] == 0

    files_before, (other_file, _) = read_files("resumed"), write_dppo_files("other", action_error=1)
    with pytest.raises(tandem.SettingError, match="demos is 'data with"):
        train_quietly(LinearTargetEnv, out="resumed", **options | {"demos": other_file})
    assert read_files("resumed") == files_before


@pytest.mark.parametrize(
    "algorithm",
    [make_small_algorithm(tandem.SAC), make_small_algorithm(tandem.TD3, prioritised=True)],
)
def test_sac_and_td3_mix_demos_into_minibatches(algorithm):
    file, _ = write_dppo_files(steps=100, rewards=np.full(100, 7.0))
    with open_trainer(88, algorithm, LinearTargetEnv, demos=file) as trainer:
        inputs = trainer.sample_inputs()
    assert (inputs.critics.batches.reward > 0).mean() == 0.5


@pytest.mark.slow
def test_cloned_actor_is_frozen_during_critic_warmup_with_a_custom_optimiser():
    algorithm = make_small_algorithm(QSM, clone_updates=8, critic_warmup=1000)
    networks = tandem.Networks(actor_optimiser=optax.sgd(0.1))
    options = {"demos": write_dppo_files()[0], "networks": networks}
    clone, trained = (
        train_quietly(LinearTargetEnv, steps, algorithm, **options).policy for steps in (0, 200)
    )
    assert clone([[0.5], [30], [40]]).tolist() == trained([[0.5], [30], [40]]).tolist()
    assert clone([30]) != clone([40]), "states far from the demonstrations are not clipped together"


class NestedMaskedEnv(BaseTestEnv):
    observation_space = Dict(image=Box(0, 255, (32, 32, 3), np.uint8), step=Discrete(9))
    action_space = Discrete(3)

    def sample_observation(self):
        image = self.np_random.integers(256, size=(32, 32, 3), dtype=np.uint8)
        return {"image": image, "step": self.t}

    def compute_reward(self, action):
        return float(action)

    def action_masks(self):
        return np.arange(3) != self.t % 3


def test_recording_preserves_nested_observations_pixels_and_masks():
    policy = train_quietly(NestedMaskedEnv, 8).policy
    result = tandem.record(policy, NestedMaskedEnv, "data", episodes=2, sample=True)
    batch = get_transitions(load_demos("data", NestedMaskedEnv))
    first_observation, _ = NestedMaskedEnv().reset(seed=1001)
    assert batch.reward.reshape(2, 5).sum(1).tolist() == result.returns
    assert (batch.observation[5] == policy.spaces.encode(first_observation, [0, 1, 1])).all()
    assert (batch.discount == 1).all()


def test_recording_preserves_ends_return_and_no_chunk_crosses_it():
    class EndsReturnEnv(BaseTestEnv):
        def step(self, action):
            return *super().step(action)[:4], {"ends_return": self.t == 2}

    policy = train_quietly(EndsReturnEnv, 8).policy
    tandem.record(policy, EndsReturnEnv, "data", episodes=1, max_steps=5)
    demos = load_demos("data", EndsReturnEnv, chunk_size=2)
    assert get_transitions(demos).discount.tolist() == [1, 0, 1, 1, 1]
    assert demos.start_indices.tolist() == [0, 2, 3]


def record_pendulum(out):
    policy = train_quietly("Pendulum-v1", 8, eval_every=0).policy
    tandem.record(policy, "Pendulum-v1", out, episodes=2, max_steps=20)


@pytest.mark.parametrize("demos", ["datasets/lab/swing-v0", "lab/swing-v0"], ids=["path", "id"])
def test_train_command_reads_a_minari_dataset(demos, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    record_pendulum("datasets/lab/swing-v0")
    assert main(["train", "td3", "Pendulum-v1", f"--demos={demos}", "--steps=8", "--out=run"]) == 0
    assert f'demos = "{demos}"' in Path("run/config.toml").read_text()


def test_invalid_minari_dataset_is_rejected():
    record_pendulum("swing-v0")
    env = gym.make("Pendulum-v1")
    with pytest.raises(tandem.DataError, match=r"its actions are Box\(-2"):
        load_demos("swing-v0", type("WiderEnv", (BaseTestEnv,), {"action_space": Box(-3, 3, (1,))}))
    with h5py.File("swing-v0/data/main_data.hdf5", "a") as file:
        file["episode_1/rewards"][3] = np.nan
    with pytest.raises(tandem.DataError, match="episode 1 of swing-v0: a reward is nan"):
        load_demos("swing-v0", env)
    metadata = json.loads((path := Path("swing-v0/data/metadata.json")).read_text())
    del metadata["action_space"]
    path.write_text(json.dumps(metadata))
    with pytest.raises(tandem.DataError, match="does not describe its spaces"):
        load_demos("swing-v0", env)
