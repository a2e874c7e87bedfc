"""The SCIP plug-in that branches on the variable that the network selects."""

import ctypes
import logging
import sys
import time
from collections.abc import Callable, Generator, Mapping
from types import FrameType
from typing import Any, NoReturn

import numpy as np
from pyscipopt import SCIP_RESULT, Branchrule, Model, Variable

from tandem.branching.model import kernels
from tandem.branching.model.features import build_graph
from tandem.branching.model.network import BipartiteGraph, NetworkWeights
from tandem.branching.model.relaxation import MINIMAL_RELAXATION, SearchState
from tandem.branching.rule import HIGHEST_PRIORITY, RuleSource, load
from tandem.branching.solver.native_reader import build_reader
from tandem.errors import SettingError

type CallbackResult = Mapping[str, object]

PLUGIN_NAME = "tandem"
BRANCHED, DID_NOT_RUN = {"result": SCIP_RESULT.BRANCHED}, {"result": SCIP_RESULT.DIDNOTRUN}

log = logging.getLogger("tandem")
_increment_refcount = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


class Brancher(Branchrule):
    """Branches on the candidate that `select_candidate` returns. SCIP handles nodes without an LP.

    Attributes:
        weights: The network's weights.
        decisions: The number of branching decisions so far.
        seconds: The time spent on feature extraction and inference.
    """

    # The callbacks are built-in methods, because PySCIPOpt discards exceptions from Python frames.
    branchexecps: Any = {False: DID_NOT_RUN, True: DID_NOT_RUN}.get
    branchexecext = branchexecps
    branchexeclp: Any

    def __init__(self, weights: NetworkWeights):
        self.weights = weights
        self.decisions = 0
        self.seconds = 0.0

    def __del__(
        self,
        is_finalising: Callable[[], bool] = sys.is_finalizing,
        increment_refcount: Callable[[object], object] = _increment_refcount,
    ) -> None:
        """Keep this plug-in, and through it the model, alive until the process exits.

        Late in interpreter shutdown PySCIPOpt's finaliser skips `SCIPfree`, which then runs after
        the garbage collector has released the plug-in, and calls into it. The arguments are bound
        as defaults because module globals may already be cleared.
        """
        if is_finalising():
            increment_refcount(self)

    def include_in(self, model: Model) -> None:
        """Compile the network, outside the solve's time limit, and add this plug-in to `model`."""
        self._read_relaxation = build_reader(model)
        graph = build_graph(MINIMAL_RELAXATION, SearchState(0.0, 0.0, 0.0, 0.0, 0.0))
        kernels.compute_logits(self.weights, graph)
        # A pending KeyboardInterrupt is raised on entry to a function, before any `try`. A resumed
        # generator is already inside its `try`.
        next(callback := self._serve_callbacks())
        self.branchexeclp = callback.send
        model.includeBranchrule(self, PLUGIN_NAME, "learned branching", HIGHEST_PRIORITY, -1, 1.0)

    def select_candidate(
        self, graph: BipartiteGraph, logits: np.ndarray, candidates: list[Variable]
    ) -> int:
        """Return the index in `candidates` to branch on.

        Args:
            graph: The network's input.
            logits: The network's output, of shape `(candidate_count,)`.
            candidates: SCIP's candidates. The first `candidate_count` have the highest priority.
        """
        return int(logits.argmax())

    def _serve_callbacks(self) -> Generator[CallbackResult, bool]:
        result: CallbackResult = DID_NOT_RUN
        while True:
            try:
                while True:
                    yield result
                    result = self._branch_node()
            except GeneratorExit:
                raise
            except BaseException as error:
                result = DID_NOT_RUN
                self.model.interruptSolve()
                _raise_in_frame(sys._getframe(1), error)

    def _branch_node(self) -> CallbackResult:
        start_time, model = time.perf_counter(), self.model
        candidates = model.getLPBranchCands()[0]
        if not len((relaxation := self._read_relaxation()).candidates):
            return DID_NOT_RUN
        search = SearchState(
            depth=float(model.getDepth()),
            node_bound=model.getLPObjVal(),
            root_bound=model.getLowerboundRoot(),
            global_bound=model.getLowerbound(),
            cutoff_bound=model.getCutoffbound(),
        )
        graph = build_graph(relaxation, search)
        logits = kernels.compute_logits(self.weights, graph)
        self.seconds += time.perf_counter() - start_time
        model.branchVar(candidates[self.select_candidate(graph, logits, candidates)])
        self.decisions += 1
        return BRANCHED


def _raise_in_frame(frame: FrameType, error: BaseException) -> None:
    """Raise `error` at the next instruction of `frame`, since it cannot propagate through SCIP."""

    def raise_error(*_: object) -> NoReturn:
        raise error

    frame.f_trace, frame.f_trace_opcodes = raise_error, True
    sys.settrace(lambda *_: None)  # Python disables tracing when `raise_error` raises.


def attach(model: Model, policy: RuleSource, *, always: bool = False) -> Brancher:
    """Add a learned rule to a model, before `optimize`. This changes none of its parameters.

    Args:
        model: A PySCIPOpt model that has not been transformed.
        policy: A run directory, a policy file or a loaded rule.
        always: Add the network even if training selected one of SCIP's rules.

    Returns:
        The plug-in, which counts its `decisions` and `seconds`.
    """
    rule = load(policy)
    if not isinstance(model, Model):
        raise SettingError(f"model cannot be a {type(model).__name__}. Pass a pyscipopt.Model.")
    if (stage := model.getStageName()) not in ("INIT", "PROBLEM"):
        raise SettingError(f"model is in stage {stage}. Attach first, or call freeTransform.")
    if f"branching/{PLUGIN_NAME}/priority" in model.getParams():
        raise SettingError("model already has a learned rule. Attach only once.")
    brancher = Brancher(rule.weights)
    if always or rule.chosen == "learned":
        brancher.include_in(model)
    else:
        log.warning(
            "Training chose %s over the learned rule, so this model branches as before. "
            "To use the network anyway, pass always=True.",
            rule.chosen,
        )
    return brancher
