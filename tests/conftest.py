import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import tandem

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# A shell's background job ignores SIGINT, and subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# One cache for the whole suite and its subprocesses, so that each program compiles once.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="module")
def _limit_memory_mappings():
    """Each compiled program maps memory, and Linux allows a process 65,530 mappings."""
    if sys.platform == "linux" and len(Path("/proc/self/maps").read_bytes().splitlines()) > 25_000:
        sys.modules["jax"].clear_caches()


# DDPG is TD3 with other settings.
@pytest.fixture(params=["SAC", "TD3", "QSM", pytest.param("DDPG", marks=pytest.mark.slow)])
def algorithm_class(request):
    """Runs a test for each off-policy algorithm."""
    return getattr(tandem, request.param)


@pytest.fixture(
    params=[
        "SAC",
        "TD3",
        pytest.param("DDPG", marks=pytest.mark.slow),
        "QSM",
        pytest.param("EfficientZero", marks=pytest.mark.slow),
        "Reinforce",
        "A2C",
        "PPO",
    ]
)
def any_algorithm_class(request):
    """Runs a test for each algorithm."""
    return getattr(tandem, request.param)


@pytest.fixture
def full_precision():
    import jax  # After the variables above are set.

    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield
