import sys
from pathlib import Path
from weakref import WeakSet

import jax
import numpy as np
import pytest

from tandem.nn import compiled
from tandem.nn.compiled import bounded_jit, count_cached_programs, release_stale_programs

PROGRAM_LIMIT = 3


@pytest.fixture(autouse=True)
def isolate_program_registry(monkeypatch):
    """Keep the programs that other tests share."""
    monkeypatch.setattr(compiled, "_bounded_functions", WeakSet())
    monkeypatch.setattr(compiled, "MAX_CACHED_PROGRAMS", PROGRAM_LIMIT)


def scale_array(array, factor):
    return factor * array


def count_memory_mappings():
    return len(Path("/proc/self/maps").read_bytes().splitlines())


def test_programs_are_cached_until_the_limit_is_exceeded():
    scale = bounded_jit(scale_array, static_argnames="factor")
    for factor in [*range(PROGRAM_LIMIT)] * 2:
        assert scale(2.0, factor) == 2 * factor
        release_stale_programs()
    assert count_cached_programs() == PROGRAM_LIMIT
    scale(2.0, PROGRAM_LIMIT)
    release_stale_programs()
    assert count_cached_programs() == 0
    assert scale(2.0, 1) == 2
    assert count_cached_programs() == 1


def test_release_keeps_the_callers_programs():
    traced_arrays = []
    user_function = jax.jit(traced_arrays.append)
    user_function(1.0)
    scale = bounded_jit(scale_array, static_argnums=1)
    for factor in range(PROGRAM_LIMIT + 1):
        scale(2.0, factor)
    release_stale_programs()
    user_function(1.0)
    assert (count_cached_programs(), len(traced_arrays)) == (0, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/maps")
def test_release_unmaps_the_programs_memory():
    scale, program_count = bounded_jit(scale_array, static_argnums=1), 20
    for factor in range(2, 2 + program_count):
        scale(np.ones(8, np.float32), factor).block_until_ready()
    mapping_count = count_memory_mappings()
    release_stale_programs()
    assert count_memory_mappings() <= mapping_count - program_count
