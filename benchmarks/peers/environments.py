"""The peers' virtual environments."""

import subprocess
import sys
from pathlib import Path

PEERS_DIRECTORY = Path(__file__).resolve().parents[1] / ".peers"
REQUIREMENTS = {
    "sb3": ["stable-baselines3==2.9.2"],
    "sbx": ["sbx-rl==0.28.0"],
    "rejax": ["rejax==0.1.3", "gymnax==0.0.9"],
    "rltools": ["rltools[mkl]==2.2.1"],
}
TASK_REQUIREMENTS = ["gymnasium[mujoco]", "box2d-py", "pygame-ce", "scipy", "shimmy"]
# dm-control also declares labmaze, which its control suite never imports and which has no wheel.
DM_CONTROL_REQUIREMENTS = ["absl-py", "dm-env", "dm-tree", "h5py", "lxml", "pyparsing", "tqdm"]


def prepare_environment(peer: str) -> Path:
    """Return the prefix of the virtual environment of `peer`, which is installed on first use."""
    prefix = PEERS_DIRECTORY / peer
    if not (prefix / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        install = [prefix / "bin" / "pip", "install", "--quiet"]
        requirements = *REQUIREMENTS[peer], *TASK_REQUIREMENTS, *DM_CONTROL_REQUIREMENTS
        subprocess.run([*install, *requirements], check=True)
        subprocess.run([*install, "--no-deps", "dm-control"], check=True)
        (prefix / "ready").touch()
    return prefix
