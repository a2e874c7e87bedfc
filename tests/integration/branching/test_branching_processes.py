"""Behaviour that is observable only in a separate interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.milps import build_market_split, make_random_rule, write_model

ATTACH_PROGRAM = """
import atexit, gc, sys
import pyscipopt
from tandem import branching

model = pyscipopt.Model()
model.hideOutput()
model.readProblem("split.lp")
atexit.register(lambda model=model: print(model.getStatus()))
brancher = branching.attach(model, "rule.safetensors")
model.optimize()
assert brancher.decisions and "jax" not in sys.modules
"""
LATE_COLLECTION = """
# Modules that are still referenced have their globals cleared before the last collection.
sys.retained_modules = list(sys.modules.values())
gc.collect()
"""


def run_program(program, **variables):
    write_model(build_market_split(0), "split.lp")
    make_random_rule().save("rule.safetensors")
    Path("program.py").write_text(program)
    command = [sys.executable, "program.py"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


@pytest.mark.parametrize(
    "epilogue",
    [
        LATE_COLLECTION,
        LATE_COLLECTION + "del model",
        pytest.param("sys.retained_model = model", marks=pytest.mark.slow),
        pytest.param(LATE_COLLECTION + "sys.retained_brancher = brancher", marks=pytest.mark.slow),
    ],
    ids=["late collection", "only brancher", "retained model", "retained brancher"],
)
def test_attached_rule_exits_cleanly_without_importing_jax(epilogue):
    # The debug allocator overwrites freed objects, so that a use after free crashes reliably.
    process = run_program(ATTACH_PROGRAM + epilogue, PYTHONMALLOC="debug")
    assert (process.returncode, process.stdout, process.stderr) == (0, "optimal\n", "")


@pytest.mark.parametrize(
    "program",
    [
        "import tandem.branching.solver.brancher",
        pytest.param(ATTACH_PROGRAM, marks=pytest.mark.slow),
    ],
    ids=["import", "solve"],
)
def test_network_compiles_without_writable_cache(program):
    # No directory can be created below a file, even by root.
    process = run_program(
        program,
        NUMBA_CACHE_DIR=str(Path("split.lp", "cache").absolute()),
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
    )
    assert (process.returncode, process.stderr) == (0, "")


def test_solve_command_imports_no_jax_and_names_missing_extra():
    process = run_program("""
import sys
from tandem.cli.main import main
assert main(["branch", "solve", "split.lp", "--policy=rule.safetensors"]) == 0
assert "jax" not in sys.modules
for name in [name for name in sys.modules if "branch" in name]:
    del sys.modules[name]
sys.modules["pyscipopt"] = None
del sys.modules["tandem"].branching
sys.exit(main(["branch", "solve", "x.lp"]))
""")
    assert process.returncode == 2 and 'pip install ".[milp]"' in process.stderr
