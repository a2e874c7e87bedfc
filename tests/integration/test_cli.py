import json
import os
import pty
import subprocess
import sys
import tomllib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import jax
import pytest
from support import (
    SMALL_FLAGS,
    STORED_RUNS,
    TANDEM_COMMAND,
    TEST_ENVS_FILE,
    read_checkpoint_bytes,
    read_files,
    run_command,
    train_quietly,
)

import tandem
from tandem.cli.main import main
from tandem.envs.arguments import format_env_kwargs

TRAIN_ARGUMENTS = [
    "train",
    "sac",
    "Pendulum-v1",
    "--steps",
    "200",
    "--eval-episodes",
    "1",
    *SMALL_FLAGS,
]


def read_run_config(directory):
    return tomllib.loads(Path(directory, "config.toml").read_text())


def test_help_imports_no_numerical_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *TANDEM_COMMAND[1:], "--help"],
        capture_output=True,
        text=True,
    )
    assert "train" in result.stdout
    assert not any(name in result.stderr for name in ("jax", "numpy", "gymnasium"))


def test_every_setting_has_flag(any_algorithm_class, capsys):
    with pytest.raises(SystemExit):
        main(["train", any_algorithm_class.name, "--help"])
    text = capsys.readouterr().out
    assert all(
        f"--{name.replace('_', '-')}" in text for name in any_algorithm_class.get_field_types()
    )


def test_train_and_eval_match_python_api(capsys):
    assert main(TRAIN_ARGUMENTS) == 0
    (directory,) = Path("runs").iterdir()
    assert f"Policy: {directory / 'policy.safetensors'} (mean return" in capsys.readouterr().out
    train_quietly("Pendulum-v1", out="from-python")
    assert read_checkpoint_bytes(directory) == read_checkpoint_bytes("from-python")

    assert main(["eval", str(directory), "--episodes", "2", "--json"]) == 0
    expected = tandem.evaluate(tandem.load(directory), "Pendulum-v1", episodes=2)
    printed = json.loads(capsys.readouterr().out)
    assert printed == {"mean": expected.mean, "std": expected.std, "returns": expected.returns}


def test_run_config_reproduces_run():
    main(
        [
            *TRAIN_ARGUMENTS,
            "--out",
            "first",
            "--seed=3",
            "--n_step=1",
            "--no-normalise-observations",
        ]
    )
    main(["train", "sac", "Pendulum-v1", "--config", "first/config.toml", "--out", "second"])
    assert read_checkpoint_bytes("first") == read_checkpoint_bytes("second")
    assert "auto" not in (
        read_run_config("first")["envs"],
        read_run_config("first")["warmup_steps"],
    )


def test_flags_override_config_which_overrides_preset():
    Path("custom.toml").write_text("tau = 0.5\ngamma = 0.5\nsteps = 8")
    flags = ["--preset=paper", "--config=custom.toml", "--gamma=0.7", "--stop-at", "-1e9"]
    main(["train", "sac", "Pendulum-v1", *flags, "--out=run", "--eval-episodes=1"])
    expected = {"batch_size": 256, "tau": 0.5, "gamma": 0.7, "steps": 8, "stop_at": -1e9}
    assert read_run_config("run").items() >= expected.items()


@pytest.mark.parametrize("env", [f"{TEST_ENVS_FILE}:EchoEnv", "registering:Custom-v0"])
def test_eval_requires_env_flag_for_user_code(env, capsys):
    Path("registering.py").write_text(
        "import gymnasium\ngymnasium.register('Custom-v0', 'support.envs:EchoEnv')"
    )
    assert main(["train", "sac", env, "--steps=8", "--out=run"]) == 0
    assert main(["eval", "run"]) == 2
    assert "Name its environment with --env" in capsys.readouterr().err
    assert main(["eval", "run", "--env", env]) == 0


def test_eval_does_not_import_module_named_by_policy():
    Path("planted.py").write_text("open('imported', 'w')")
    policy = train_quietly("Pendulum-v1", 8).policy
    replace(policy, origin=replace(policy.origin, env="planted:Env-v0")).save("policy.safetensors")
    assert main(["eval", "policy.safetensors"]) == 2
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean train?"),
        ("train", "ALGORITHM"),
        ("train sca Pendulum-v1", "Did you mean sac?"),
        ("train sac", "ENV"),
        ("train sac Pendulm-v1", "Did you mean Pendulum-v1?"),
        ("train sac Pendulum-v1 --learning-rte 1", "Did you mean --learning-rate?"),
        ("train sac Pendulum-v1 --gamma 2", "gamma cannot be 2"),
        ("train sac Pendulum-v1 --steps many", "steps cannot be 'many'"),
        ("train sac Pendulum-v1 --preset best", "Choose from: default, paper"),
        ("train sac Pendulum-v1 --config none.toml", "Cannot read none.toml"),
        (f"train sac Pendulum-v1 --out {os.devnull}/run", "Cannot write"),
        ("train td3 Pendulum-v1 --config objects.toml", "stands for a Python object"),
        ("train td3 Pendulum-v1 --env-kwargs g", "Give each once, as KEY=VALUE"),
        ("train td3 Pendulum-v1 --env-kwargs gravity=3", "keyword argument 'gravity'"),
        ("train td3 support.envs:EchoEnv --env-kwargs size=3", "keyword argument 'size'"),
        ("train td3 Pendulum-v1 --networks nets", "file.py:name"),
        (
            "train td3 Pendulum-v1 --networks support.envs:nets",
            "support.envs does not define 'nets'",
        ),
        ("train td3 Pendulum-v1 --networks support.envs:EchoEnv", "Pass a tandem.Networks"),
        ("train qsm Pendulum-v1 --gsde", "does not support gSDE"),
        ("check Pendulm-v1", "Did you mean Pendulum-v1?"),
        ("eval nowhere", "There is no policy file at nowhere"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_2(arguments, message, capsys):
    Path("objects.toml").write_text(
        f"env_kwargs = {json.dumps(format_env_kwargs({'g': object()}))}"
    )
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("runs").exists()


def test_device_gpu_trains_or_reports_missing_gpu(capsys):
    status = main([*TRAIN_ARGUMENTS, "--device=gpu", "--out=run"])
    if jax.default_backend() == "gpu":
        assert (status, main([*TRAIN_ARGUMENTS, "--device=cpu", "--out=run", "--steps=300"])) == (
            0,
            0,
        )
    else:
        assert status == 2
        assert "JAX finds no gpu" in capsys.readouterr().err


def test_user_exception_keeps_traceback():
    result = run_command("train", "sac", f"{TEST_ENVS_FILE}:CrashingEnv")
    assert result.returncode == 1
    assert "envs.py" in result.stderr
    assert "ZeroDivisionError: the simulator crashed" in result.stderr


def test_terminal_shows_progress_bar_and_compilation_is_cached(tmp_path):
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100", "HOME": str(tmp_path)}
    for name in "JAX_COMPILATION_CACHE_DIR", "XDG_CACHE_HOME":
        env.pop(name, None)
    controller, terminal = pty.openpty()
    output = b""
    with subprocess.Popen([*TANDEM_COMMAND, *TRAIN_ARGUMENTS], stderr=terminal, env=env) as process:
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(controller, 4096):
                output += chunk
    os.close(controller)
    assert process.returncode == 0
    assert b"\x1b[" in output
    assert b"200/200 steps" in output
    assert list(tmp_path.rglob("tandem/jit_*"))


def test_env_kwargs_are_passed_and_recorded(capsys):
    Path("custom.py").write_text(
        "from support.envs import BaseTestEnv\n"
        "def make_env(length, gains, label, on):\n"
        "    assert (gains, label, on) == ((1, 2.5), 'print(1)', False)\n"
        "    return BaseTestEnv(length)"
    )
    env_flags = [
        "--env-kwargs",
        "length=7",
        "gains=1,2.5",
        "--env-kwargs",
        "label=print(1)",
        "on=false",
    ]
    command = ["train", "td3", "custom.py:make_env", "--out=run"]
    assert main([*command, "--steps=8", *env_flags]) == 0
    assert main([*command, "--config=run/config.toml", "--steps=16"]) == 0
    capsys.readouterr()
    assert main(["eval", "run", "--env=custom.py:make_env", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean"] == 7
    assert main([*command, *(text.replace("=7", "=8") for text in env_flags)]) == 2
    assert "length=7" in capsys.readouterr().err


def test_eval_reuses_env_kwargs_of_registered_id(capsys):
    arguments = {"g": 2.0, "max_episode_steps": 3}
    policy = train_quietly("Pendulum-v1", 8, out="run", env_kwargs=arguments).policy
    assert main(["eval", "run", "--json"]) == 0
    expected = tandem.evaluate(policy, "Pendulum-v1", env_kwargs=arguments)
    assert (json.loads(capsys.readouterr().out)["mean"], expected.lengths[0]) == (expected.mean, 3)


NOISY_ENV_SOURCE = """
import atexit, ctypes, os
import gymnasium

def write_noise():
    print("from Python")
    os.write(1, b"from the descriptor")
    ctypes.CDLL(None).puts(b"from C")

def make_env():
    write_noise()
    return gymnasium.make("Pendulum-v1", max_episode_steps=3)

write_noise()
atexit.register(write_noise)
"""


def test_json_output_excludes_output_of_environment():
    Path("noisy.py").write_text(NOISY_ENV_SOURCE)
    result = run_command("eval", STORED_RUNS / "sac", "--env=noisy.py:make_env", "--json")
    assert len(json.loads(result.stdout)["returns"]) == 10
    for text in "from Python", "from the descriptor", "from C":
        assert result.stderr.count(text) == 3


def test_env_kwargs_flag_overrides_recorded_arguments_individually(capsys):
    def get_mean(*flags):
        capsys.readouterr()
        assert main(["eval", "run", "--episodes=1", "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)["mean"]

    main([*TRAIN_ARGUMENTS, "--out=run", "--env-kwargs", "max_episode_steps=3"])
    assert get_mean() == get_mean("--env-kwargs", "g=10.0") != get_mean("--env-kwargs")
    flags = ["--config=run/config.toml", "--out=other", "--env-kwargs", "g=2.0"]
    main([*TRAIN_ARGUMENTS, *flags])
    assert read_run_config("other")["env_kwargs"] == ["g=2.0", "max_episode_steps=3"]


REMOTE_ENV_SOURCE = """
from support.envs import BaseTestEnv

def make_env(api_key, length):
    assert api_key.startswith("placeholder")
    return BaseTestEnv(length)
"""


def test_secret_argument_is_written_nowhere_and_requested_again(capsys, caplog):
    Path("remote.py").write_text(REMOTE_ENV_SOURCE)
    secret_flags = ["--env-kwargs", "api_key=placeholder-123"]
    command = ["train", "sac", "remote.py:make_env", "--out=run", *SMALL_FLAGS]
    assert main([*command, "--steps=100", *secret_flags, "length=3"]) == 0
    assert main([*command, "--steps=100", *secret_flags, "length=4"]) == 2
    assert main([*command, "--steps=104", "--config=run/config.toml", *secret_flags]) == 0
    assert main(["eval", "run", "--env=remote.py:make_env", *secret_flags]) == 0
    assert main([*command, "api_key=placeholder-123"]) == 2
    assert "placeholder" not in "".join(capsys.readouterr()) + caplog.text
    assert not any(b"placeholder" in content for content in read_files("run").values())

    for arguments in [*command, "--config=run/config.toml"], ["eval", "run", "--env", command[2]]:
        assert main(arguments) == 2
        assert "api_key" in capsys.readouterr().err


def test_tilde_expands_in_every_path_argument(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    assert main([*TRAIN_ARGUMENTS, "--out=~/run"]) == 0
    assert main([*TRAIN_ARGUMENTS, "--out=~/run", "--config=~/run/config.toml"]) == 0
    tandem.load("~/run").save("~/copy.safetensors")
    assert main(["eval", "~/copy.safetensors", "--episodes=1"]) == 0
    assert list(tmp_path.iterdir()) == [home]


def test_summary_reports_untrained_policy_and_no_best(capsys):
    assert main([*TRAIN_ARGUMENTS, "--steps=8", "--out=run"]) == 0
    output = capsys.readouterr().out
    assert "untrained" in output and "warmup_steps=40" in output
    assert "Best" not in output and "Trained" not in output
