import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given
from hypothesis import strategies as st
from support import make_small_algorithm, train_quietly
from support.envs import CountingEnv, EchoEnv, make_env_class

import tandem
from tandem import storage

OBSERVATION_SPACE = Dict(gear=Discrete(3, start=-1), position=Box(5, 9, (2,)))
ACTION_SPACE = Box(np.float32([-1, 10]), np.float32([0, 30]))
OBSERVATION, OBSERVATION_BATCH = (
    {"gear": -1, "position": [6, 7]},
    {"gear": [1, -1], "position": [[5, 5], [6, 7]]},
)


@pytest.fixture(scope="module", params=[tandem.SAC, tandem.TD3, tandem.DDPG, tandem.PPO])
def policy(request):
    return train_quietly(
        make_env_class(OBSERVATION_SPACE, ACTION_SPACE),
        algorithm=make_small_algorithm(request.param),
    ).policy


@pytest.fixture(scope="module")
def policy_file(policy, tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.safetensors"
    policy.save(path)
    return path


def test_policy_accepts_single_observation_or_batch(policy):
    assert ACTION_SPACE.contains(policy(OBSERVATION))
    np.testing.assert_allclose(policy(OBSERVATION_BATCH)[1], policy(OBSERVATION), rtol=1e-5)


def test_policy_samples_only_with_sample_true(policy):
    assert (policy(OBSERVATION) == policy(OBSERVATION)).all()
    policy.reset(seed=3)
    first, second = policy(OBSERVATION, sample=True), policy(OBSERVATION, sample=True)
    policy.reset(seed=3)
    assert (policy(OBSERVATION, sample=True) == first).all()
    assert (first != second).any()


def test_policy_rejects_invalid_input(policy):
    with pytest.raises(tandem.EnvError, match=r"observation\['position'\]\[0\] is nan"):
        policy({"gear": 0, "position": [np.nan, 6]})
    with pytest.raises(tandem.SettingError, match="mask"):
        policy(OBSERVATION, mask=[True])


def test_save_and_load_round_trip_without_pickle(policy, policy_file, monkeypatch):
    for name in "load", "loads", "dump", "dumps":
        monkeypatch.setattr(pickle, name, None)
    tandem.load(policy_file).save("copy.safetensors")
    loaded = tandem.load("copy.safetensors")
    assert (loaded(OBSERVATION_BATCH) == policy(OBSERVATION_BATCH)).all()
    assert (loaded.spaces.observation, loaded.origin) == (OBSERVATION_SPACE, policy.origin)


@given(st.data())
def test_load_rejects_truncated_or_corrupt_file(policy, policy_file, data):
    content = bytearray(policy_file.read_bytes())
    offset = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[offset:]
    else:
        content[offset] ^= data.draw(st.sampled_from([1, 2, 16, 128]))
    corrupt_file = policy_file.with_name("damaged.safetensors")
    corrupt_file.write_bytes(content)
    with pytest.raises(tandem.StorageError, match=r"damaged\.safetensors"):
        tandem.load(corrupt_file)


def test_load_rejects_foreign_and_missing_files():
    safetensors.numpy.save_file({"weight": np.zeros(3)}, "model.safetensors")
    Path("model.pkl").write_bytes(pickle.dumps({"weight": 1}))
    for name in "model.safetensors", "model.pkl":
        with pytest.raises(tandem.StorageError, match=f"{name}.* not a tandem policy file"):
            tandem.load(name)
    for name in "nothing", ".":
        with pytest.raises(tandem.StorageError, match="There is no policy file"):
            tandem.load(name)


def test_load_rejects_newer_format_version(policy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage.formats, "FORMAT_VERSION", 99)
        policy.save("newer.safetensors")
    with pytest.raises(tandem.StorageError, match=r"format version 99.*Upgrade tandem"):
        tandem.load("newer.safetensors")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gsde": True, "gsde_period": 1},
        {"algorithm_class": tandem.PPO, "log_std": -3},
        {"algorithm_class": tandem.A2C, "gsde": True, "gsde_log_std": -4},
        {"algorithm_class": tandem.TD3, "noise_std": 0.05},
        {"algorithm_class": tandem.TD3, "gsde": True, "gsde_log_std": -4},
        {
            "algorithm_class": tandem.DDPG,
            "noise": "ou",
            "noise_std": 0.05,
            "ou_theta": 1,
            "ou_dt": 0.5,
        },
    ],
)
def test_score_and_noise_scale_match_sample_statistics(settings):
    policy = train_quietly(
        make_env_class(OBSERVATION_SPACE, ACTION_SPACE), 8, make_small_algorithm(**settings)
    ).policy
    repeated_observations = {key: [value] * 6000 for key, value in OBSERVATION.items()}
    policy.reset(seed=0)
    *_, samples = (policy(repeated_observations, sample=True) for _ in range(8))
    log_prob, entropy = policy.score(repeated_observations, samples)

    assert samples.std(0) == pytest.approx(policy.noise_scale(OBSERVATION), rel=0.04)
    assert -log_prob.mean() == pytest.approx(entropy[0], abs=0.04)
    assert policy.score(OBSERVATION, samples[0]) == pytest.approx(
        (log_prob[0], entropy[0]), abs=1e-3
    )
    grid = np.stack(np.meshgrid(*np.linspace(ACTION_SPACE.low, ACTION_SPACE.high, 102)[1:-1].T), -1)
    grid_observations = {key: [value] * 100**2 for key, value in OBSERVATION.items()}
    density = np.exp(policy.score(grid_observations, grid.reshape(-1, 2)).log_prob)
    assert density.sum() * 20 / 101**2 == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ([0.5, 20], "outside Box"),
        ([0], r"has shape \(1,\)"),
        ([[0, 20]] * 2, "one action for each"),
    ],
)
def test_score_rejects_invalid_action(policy, action, message):
    with pytest.raises(tandem.EnvError, match=message):
        policy.score(OBSERVATION, action)


def test_noise_scale_rejects_deterministic_policy():
    with pytest.raises(tandem.SettingError, match="no noise to measure"):
        train_quietly(EchoEnv, 8, make_small_algorithm(tandem.TD3, noise_std=0)).policy.noise_scale(
            np.zeros(3)
        )


def test_discrete_sampling_matches_score_and_respects_mask():
    policy = train_quietly(make_env_class(Box(0, 1, ()), Discrete(3, start=5))).policy
    policy.reset(seed=0)
    zeros = np.zeros(9000)
    probabilities = np.exp(policy.score(zeros[:3], [5, 6, 7]).log_prob)
    assert np.bincount(policy(zeros, sample=True))[5:] / 9000 == pytest.approx(
        probabilities, abs=0.02
    )
    assert policy(0) == 5 + probabilities.argmax()
    assert set(policy(zeros, mask=[1, 0, 1], sample=True)) == {5, 7}
    assert policy(zeros[:3], mask=np.eye(3, dtype=bool)).tolist() == [5, 6, 7]
    for mask, message in (
        ([0, 0, 0], "allows no action"),
        ([1], "not 3 flags"),
        ([0, 2, 1], "flags"),
    ):
        with pytest.raises(tandem.EnvError, match=message):
            policy(0, mask=mask)


def test_history_persists_until_reset():
    env, algorithm = (
        CountingEnv(length=6),
        make_small_algorithm(tandem.TD3, history=3, noise_std=0, warmup_steps=0),
    )
    policy = train_quietly(env, 12, algorithm, out="run").policy
    second_episode = [[0, 1, t] for t in range(6)]

    for candidate in policy, tandem.load("run"):
        candidate(np.ones(3))
        candidate.reset()
        actions = [candidate(observation) for observation in second_episode[:3]]
        tandem.evaluate(candidate, EchoEnv, episodes=1)
        actions += [candidate(observation) for observation in second_episode[3:]]
        np.testing.assert_allclose(actions, env.received_actions[6:], rtol=1e-6)
    with pytest.raises(tandem.EnvError, match="batch size changed from 1 to 2"):
        policy(np.zeros((2, 3)))


def test_score_treats_batch_as_episode_with_history():
    policy = train_quietly(
        EchoEnv, 8, make_small_algorithm(tandem.TD3, history=3, noise_std=0.5)
    ).policy
    episode = np.random.default_rng(0).normal(size=(5, 3))
    mode_log_probs = policy.score(
        episode, [policy(observation) for observation in episode]
    ).log_prob
    assert mode_log_probs == pytest.approx([-0.9189385] * 5, abs=1e-6)
