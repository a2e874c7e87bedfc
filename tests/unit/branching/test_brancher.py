import _thread
import signal
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyscipopt import SCIP_PARAMSETTING, quicksum
from support.milps import build_market_split, compute_min_deviation, make_random_rule

import tandem
from tandem import branching
from tandem.branching.model import kernels
from tandem.branching.solver.brancher import Brancher


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), maximise=st.booleans(), upper_bound=st.sampled_from([1, 2]))
def test_any_network_reaches_optimum(seed, maximise, upper_bound):
    model = build_market_split(seed, 8, maximise, upper_bound)
    deviation, parameters = compute_min_deviation(seed, 8, upper_bound), model.getParams()
    branching.attach(model, make_random_rule(seed))
    assert parameters.items() <= model.getParams().items()
    model.optimize()
    assert model.getObjVal() == pytest.approx(7 - deviation if maximise else deviation, abs=1e-5)


def test_attach_accepts_path_and_supports_second_solve():
    make_random_rule().save("rule.safetensors")
    brancher = branching.attach(model := build_market_split(0, 18), "rule.safetensors")
    model.optimize()
    first_count = brancher.decisions
    model.freeTransform()
    model.addCons(quicksum(v for v in model.getVars() if "x" in v.name) <= 8)
    model.optimizeNogil()
    assert 0 < first_count < brancher.decisions
    assert sum(model.getVal(v) for v in model.getVars() if "x" in v.name) < 8.5


def test_nodes_without_lp_use_scip_rules():
    brancher = branching.attach(model := build_market_split(0), make_random_rule())
    model.setParam("lp/solvefreq", 2)
    model.optimize()
    assert model.getObjVal() == pytest.approx(compute_min_deviation(0)) and brancher.decisions


def test_branching_priorities_restrict_candidates():
    model, checks = build_market_split(0), []

    class CheckingBrancher(Brancher):
        def select_candidate(self, graph, logits, candidates):
            names = [variable.name for variable in candidates]
            checks.append("t_x3" not in names or names[: len(logits)] == ["t_x3"])
            return super().select_candidate(graph, logits, candidates)

    model.setPresolve(SCIP_PARAMSETTING.OFF)  # Presolve would substitute x3.
    model.chgVarBranchPriority(next(v for v in model.getVars() if v.name == "x3"), 10)
    CheckingBrancher(make_random_rule().weights).include_in(model)
    model.optimize()
    assert len(checks) > 5 and all(checks)


def test_attach_follows_chosen_rule_unless_always(caplog):
    for always in False, True:
        model = build_market_split(0)
        brancher = branching.attach(model, make_random_rule(chosen="pscost"), always=always)
        model.optimize()
        assert bool(brancher.decisions) == always
    assert caplog.text.count("Training chose pscost") == 1


def test_attach_rejects_invalid_model():
    branching.attach(model := build_market_split(0, size=5), make_random_rule())
    with pytest.raises(tandem.SettingError, match="only once"):
        branching.attach(model, make_random_rule())
    model.optimize()
    with pytest.raises(tandem.SettingError, match="Attach first"):
        branching.attach(model, make_random_rule())
    with pytest.raises(tandem.SettingError, match=r"pyscipopt\.Model"):
        branching.attach("model.lp", make_random_rule())


@pytest.mark.parametrize("error_class", [ZeroDivisionError, KeyboardInterrupt])
def test_callback_exception_propagates_from_optimize(error_class, monkeypatch, capfd):
    def raise_error(*_):
        raise error_class("from the callback")

    branching.attach(model := build_market_split(0, size=40), make_random_rule())
    monkeypatch.setattr(kernels, "compute_logits", raise_error)
    with pytest.raises(error_class, match="from the callback"):
        model.optimize()
    assert capfd.readouterr() == ("", "") and sys.gettrace() is None


def test_interrupt_inside_scip_propagates_from_optimize():
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    branching.attach(model := build_market_split(0, size=60), make_random_rule())
    model.setParams({"misc/catchctrlc": False, "limits/time": 30})
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.optimizeNogil()
    signal.signal(signal.SIGINT, previous_handler)
    assert model.getStatus() == "userinterrupt"
