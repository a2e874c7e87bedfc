"""Tests on a real Ray cluster of two nodes, on loopback."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import (
    SMALL_FLAGS,
    TANDEM_COMMAND,
    TEST_ENVS_FILE,
    read_checkpoint_bytes,
    read_metric_rows,
    run_command,
    train_quietly,
    wait_until,
)
from support.envs import EchoEnv

from tandem import branching
from tandem.storage.comparison_file import ComparisonFile

ENV_SOURCE = """
from pathlib import Path
from sibling_envs import SlowEnv

class DataFileEnv(SlowEnv):
    def __init__(self):
        super().__init__(int(Path("data/length.txt").read_text()))
"""

CLUSTER_PROGRAM = """
import sys
from ray.cluster_utils import Cluster

node = dict(node_ip_address="127.0.0.1", num_cpus=1, object_store_memory=200_000_000)
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
second_node = cluster.add_node(**node)
print(cluster.address, second_node.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
"""


def kill_process_tree(root):
    with suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class LoopbackCluster:
    def __init__(self, home_directory):
        # With this file, the head node does not query cloud metadata services.
        Path(home_directory, "ray_bootstrap_config.yaml").write_text("{}")
        self.variables = os.environ | {
            "HOME": home_directory,
            "RAY_TMPDIR": home_directory,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Otherwise Ray replaces 127.0.0.1.
        }
        self.root_process = psutil.Popen(
            [sys.executable, "-c", CLUSTER_PROGRAM],
            env=self.variables,
            cwd=home_directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def wait_until_ready(self):
        self.address, second_node_pid = self.root_process.stdout.readline().split()
        self.second_node = psutil.Process(int(second_node_pid))
        assert self.address.startswith("127.0.0.1:")

    def find_workers(self):
        workers = []
        for process in self.root_process.children(recursive=True):
            with suppress(psutil.Error):
                if "serve_requests(" in " ".join(process.cmdline()):
                    workers.append(process)
        return workers


@pytest.fixture(scope="module")
def cluster():
    # Unix socket paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray") as home_directory:
        cluster = LoopbackCluster(home_directory)
        try:
            cluster.wait_until_ready()
            yield cluster
        finally:
            kill_process_tree(cluster.root_process)
            cluster.root_process.communicate()


@pytest.mark.slow
def test_branching_retries_solve_of_killed_worker(cluster):
    branching.generate("setcover", "milps", count=2, rows=100, columns=200)
    flags = "milps", f"--ray={cluster.address}", "--no-progress"
    training = run_command(
        "branch", "train", *flags, "--minutes=0.1", "--out=run", env=cluster.variables
    )
    assert training.returncode == 0, training.stderr
    command = [*TANDEM_COMMAND, "branch", "compare", *flags, "--policy=run", "--out=rules.json"]
    with subprocess.Popen(command, env=cluster.variables) as process:
        wait_until(cluster.find_workers)[0].kill()
    assert process.returncode == 0
    rules = ComparisonFile.read_file(Path("rules.json")).rules
    assert [len(rule.solve_seconds) for rule in rules.values()] == [2] * 4


@pytest.mark.slow
def test_sweep_resumes_exactly_after_node_loss(cluster):
    Path("data").mkdir()
    Path("data/length.txt").write_text("7")
    Path("plant.py").write_text(ENV_SOURCE)
    Path("sibling_envs.py").write_text(TEST_ENVS_FILE.read_text())
    flags = ["plant.py:DataFileEnv", "--files=data", f"--ray={cluster.address}", "--seeds=2"]
    flags += ["--steps=1200", "--report-every=100", "--checkpoint-seconds=0.2", "--out=sweep"]
    with subprocess.Popen(
        [*TANDEM_COMMAND, "sweep", "sac", *flags, *SMALL_FLAGS],
        env=cluster.variables,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        wait_until(lambda: len(list(Path().glob("sweep/*/policy.safetensors"))) == 2)
        working_directories = {Path(worker.cwd()) for worker in cluster.find_workers()}
        assert len(working_directories - {Path.cwd()}) == 2, "no directory is shared"
        kill_process_tree(cluster.second_node)
        assert "Retrying: attempt 2 of 3" in process.stderr.read()
    assert process.returncode == 0
    for seed in 0, 1:
        run_directory = f"sweep/seed-{seed}"
        train_quietly(lambda: EchoEnv(7), 1200, seed=seed, out=f"single-{seed}")
        assert read_checkpoint_bytes(run_directory) == read_checkpoint_bytes(f"single-{seed}")
        reported_steps = [row["steps"] for row in read_metric_rows(run_directory)]
        assert reported_steps == list(range(100, 1201, 100))
