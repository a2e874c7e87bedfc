"""Installation as users do it: the core alone, and each extra in an environment of its own."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
from support import ROOT, STORED_RUNS

import tandem

STORED_RUN = shlex.quote(str(STORED_RUNS / "sac"))
STORED_INSTANCE = shlex.quote(str(STORED_RUNS / "instances" / "0.lp"))
STORED_RULE = shlex.quote(str(STORED_RUNS / "branch"))
SHORT_RUN = "--steps 8 --eval-episodes 1 --eval-max-steps 4 --no-progress"

# The first command of each extra fails if the extra is missing.
EXTRA_COMMANDS = {
    "mujoco": [f"train sac Hopper-v5 {SHORT_RUN}"],
    "dm-control": [
        f"train sac DMC/cheetah-run-v0 {SHORT_RUN} --out control",
        f"train sac DMC/cheetah-run-v0 {SHORT_RUN} --out control --steps 16",
    ],
    "atari": [f"train ppo Atari/Pong-v0 --envs 1 {SHORT_RUN}"],
    "minatar": [f"train ppo MinAtar/Breakout-v1 {SHORT_RUN}"],
    "gymnax": [f"train ppo gymnax/CartPole-v1 {SHORT_RUN}"],
    "milp": [
        f"branch solve {STORED_INSTANCE} --policy {STORED_RULE}",
        "branch generate knapsack instances --count 4 --items 40 --bins 4",
        "branch train instances --method imitate --minutes 0.1 --workers 1 --out rule",
    ],
    "minari": [
        f"record {STORED_RUN} recorded --episodes 1",
        f"train sac Pendulum-v1 --demos recorded {SHORT_RUN}",
    ],
    "tensorboard": [f"train sac Pendulum-v1 --tensorboard {SHORT_RUN}"],
    "export": [f"export {STORED_RUN} policy.onnx"],
    "watch": [
        f"watch {STORED_RUN} --video video.{suffix} --episodes 1 --max-steps 10"
        for suffix in ("mp4", "gif")
    ],
    "report": [f"report {STORED_RUN}"],
    "search": [f"sweep sac Pendulum-v1 --search gamma=0.5..1 --trials 2 {SHORT_RUN}"],
    "ray": ["sweep sac Pendulum-v1 --ray 127.0.0.1:PORT"],
}
EXTRA_MODULES = """mujoco dm_control shimmy ale_py cv2 minatar gymnax flax pyscipopt numba minari
h5py PIL tensorboardX jax2onnx onnx onnxruntime pygame imageio_ffmpeg jinja2 matplotlib optuna
ray"""
HIDE_EXTRAS = f"import sys; sys.modules.update(dict.fromkeys({EXTRA_MODULES.split()}))"
MISSING_EXTRAS_PROGRAM = f"""
import shlex, socket, sys
from tandem import *
from tandem.cli.main import main
server = socket.create_server(("127.0.0.1", 0))
port = str(server.getsockname()[1])
for extra, commands in {EXTRA_COMMANDS}.items():
    print(extra, file=sys.stderr, end=" ")
    assert main(shlex.split(commands[0].replace(":PORT", ":" + port))) == 2
assert main("train sac Pendulum-v1 --steps 8 --no-progress".split()) == 0
"""
RAY_PROGRAM = """
import subprocess, sys
from ray.cluster_utils import Cluster
node = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "object_store_memory": 200_000_000}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
command = [sys.executable, "-m", "tandem", *sys.argv[1:], "--ray", cluster.address]
subprocess.run(command, check=True)
"""


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_checked(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", directory, ROOT)
    (path,) = directory.glob("*.whl")
    return path


@pytest.fixture
def install_environment(monkeypatch):
    """Yield a function that installs a requirement with pip into the new environment `venv`."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)

    def install_requirement(requirement, python=sys.executable):
        run_checked(python, "-m", "venv", "--without-pip", "venv")
        run_pip("install", "--no-compile", requirement)

    yield install_requirement
    shutil.rmtree("venv", ignore_errors=True)  # pytest would keep hundreds of megabytes.


def run_checked(*arguments, **options):
    process = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def run_pip(*arguments):
    run_checked(sys.executable, "-m", "pip", "--python", "venv/bin/python", *arguments)


def run_installed_commands(commands):
    for command in commands:
        run_checked("venv/bin/tandem", *shlex.split(command))


def assert_errors_name_extras(*python_command):
    lines = run_checked(*python_command).stderr.splitlines()[: len(EXTRA_COMMANDS)]
    for extra, line in zip(EXTRA_COMMANDS, lines, strict=True):
        assert line.startswith(f"{extra} error: ") and f'pip install ".[{extra}]"' in line
        assert ("pip install --no-deps dm-control" in line) == (extra == "dm-control")


def test_every_extra_has_a_command():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    untested = project["optional-dependencies"].keys() - EXTRA_COMMANDS.keys()
    assert untested == {"bench", "cuda", "dev"}


def test_errors_name_extras_when_modules_are_hidden():
    assert_errors_name_extras(sys.executable, "-c", HIDE_EXTRAS + MISSING_EXTRAS_PROGRAM)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_core_trains_outside_checkout(source, wheel_path, install_environment):
    install_environment(wheel_path if source == "wheel" else f"git+{ROOT.as_uri()}")
    run_installed_commands(["train sac Pendulum-v1 --steps 1000 --out run"])
    assert tandem.load("run").origin.steps == 1000
    assert list(Path("venv").glob("lib/*/site-packages/tandem/py.typed"))
    assert_errors_name_extras("venv/bin/python", "-c", MISSING_EXTRAS_PROGRAM)


@pytest.mark.slow
@pytest.mark.parametrize("extra", [extra for extra in EXTRA_COMMANDS if extra != "ray"])
def test_extra_works_alone(extra, wheel_path, install_environment):
    install_environment(f"{wheel_path}[{extra}]")
    if extra == "dm-control":
        run_pip("install", "--no-deps", "dm-control")
    run_installed_commands(EXTRA_COMMANDS[extra])


@pytest.mark.slow
def test_ray_extra_works_alone(wheel_path, install_environment):
    install_environment(f"{wheel_path}[ray]")
    # Ray's socket paths must be short, so the directory is not under `tmp_path`.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # With this file the head node does not query a cloud provider's metadata service.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {"HOME": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"}
        variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(32).hex()}
        variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Keeps Ray on 127.0.0.1.
        arguments = f"sweep sac Pendulum-v1 --seeds 1 --out seeds {SHORT_RUN}".split()
        run_checked("venv/bin/python", "-c", RAY_PROGRAM, *arguments, env=os.environ | variables)
    assert tandem.load("seeds/seed-0").origin.steps == 8


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("python3.15"), reason="requires Python 3.15")
def test_core_with_mujoco_and_milp_trains_on_python_3_15(wheel_path, install_environment):
    install_environment(f"{wheel_path}[mujoco,milp]", "python3.15")
    training = "train sac Hopper-v5 --steps 400 --warmup-steps 100 --out run"
    run_installed_commands([training, *EXTRA_COMMANDS["milp"]])
    assert tandem.load("run").origin.steps == 400
