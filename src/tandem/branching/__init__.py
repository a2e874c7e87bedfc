"""Learned branching rules for the MILP solver SCIP."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from tandem.errors import require_extra
from tandem.lazy import make_lazy_getattr

with require_extra("milp"):  # Checks that the packages exist, without importing them.
    for _package_name in "pyscipopt", "numba":
        if not find_spec(_package_name):
            raise ModuleNotFoundError(name=_package_name)

if TYPE_CHECKING:
    from tandem.branching.comparison import Comparison, compare
    from tandem.branching.generators import generate
    from tandem.branching.rule import Rule, load
    from tandem.branching.solver.brancher import attach
    from tandem.branching.solver.solving import Result, solve
    from tandem.branching.training.run import Training, train

__all__ = [
    "Comparison",
    "Result",
    "Rule",
    "Training",
    "attach",
    "compare",
    "generate",
    "load",
    "solve",
    "train",
]

# Imported lazily: only training requires JAX, and only inference requires Numba.
_MODULE_BY_NAME = {
    "attach": "branching.solver.brancher",
    "Comparison": "branching.comparison",
    "compare": "branching.comparison",
    "generate": "branching.generators",
    "Rule": "branching.rule",
    "load": "branching.rule",
    "Result": "branching.solver.solving",
    "solve": "branching.solver.solving",
    "Training": "branching.training.run",
    "train": "branching.training.run",
}

if not TYPE_CHECKING:
    __getattr__ = make_lazy_getattr(__name__, _MODULE_BY_NAME)


def __dir__() -> list[str]:
    return __all__
