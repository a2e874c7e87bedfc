import pytest
from pyscipopt import Model
from support.milps import LP, solve_bytes, write_model

import tandem
from tandem.branching.solver.solving import solve_file

PULP_TEMPLATE = (
    b"\\* model *\\\nMinimize\nOBJ: 3 %s + 5 %s\nSubject To\n_C1: %s >= 2\n_C2: %s >= 1\nEnd\n"
)


def add_bounds(text):
    return LP.replace(b"Generals", b"Bounds\n %s\nGenerals" % text)


VALID_FILES = {
    "British": (LP.replace(b"Maximize", b"Maximise"), 11),
    "sense with colon": (LP.replace(b"Maximize\n profit", b"max"), 11),
    "comments": (b"\\ the end\n" + b"\\" * 60 + b"\n" + LP + b"\\ \xe9\n", 11),
    "compact": (b"max\nprofit:5a+b\nst\nroom:3a+b<=7\nb-a<=0\nbounds\n0<=a<=9\ngen\na\nend", 11),
    "compact under a comment": (b"\\* plan *\\\n" + LP.replace(b"3 a + b", b"3a+b"), 11),
    "one line": (LP.replace(b"\n", b" "), 11),
    "spaced label": (LP.replace(b"room:", b"room :"), 11),
    "label with hyphen": (LP.replace(b"room:", b"max-room:"), 11),
    "difference": (LP.replace(b"Generals", b" a-b <= 0\nGenerals"), 9),
    "constants": (LP.replace(b"5 a + b", b"2 + 5 a - 0.5 + b + 1"), 13.5),
    "repeated term": (LP.replace(b"5 a", b"2 a + 3 a").replace(b": 3 a", b": a + 2 a"), 11),
    "range": (LP.replace(b"Generals", b" -9 <= a - b <= 0\nGenerals"), 9),
    "range below": (LP.replace(b"Generals", b" 0 <= b - a <= 9\nGenerals"), 9),
    "no objective": (LP[LP.index(b"Subject") :], 0),
    "unused binary": (LP.replace(b"End", b"Binaries\n unused\nEnd"), 11),
    "unused general": (LP.replace(b"End", b" unused\nEnd"), 11),
    "bounds on one line": (add_bounds(b"a <= 1 2 >= b"), 7),
    "fixed": (add_bounds(b"a = 1"), 9),
    "free after upper bound": (add_bounds(b"b <= -5\n b Free\n a <= 3"), 10),
    "infinite bounds": (add_bounds(b"-Infinity <= b <= +inf\n a <= 3"), 13),
    "semi-continuous": (
        add_bounds(b"2 <= b <= 3").replace(b"End", b"semi-continuous\n b\nEnd"),
        10,
    ),
    "quadratic objective": (LP.replace(b"5 a + b", b"4 a + [ - 2 a ^ 2 ] / 2"), 4),
    "lazy": (LP.replace(b"Generals", b"Lazy Constraints\n a <= 1\nGenerals"), 9),
}
INVALID_FILES = [
    (b"", "does not finish with End"),
    (LP[: LP.index(b"Generals")], "does not finish with End"),
    (b"This is the end\n", "does not begin with Min"),
    (b"Minimize\nEnd\n", "no variable"),
    (LP + LP, "End before the end"),
    (LP.replace(b"<= 7", b"<= x"), "line 4"),
    (LP.replace(b"<= 7", b"<= 7,5"), "line 4"),
    (LP.replace(b"<= 7", b"<= 7 - b\n + a >= 0"), "line 4"),
    (LP.replace(b"b <=", b"b + 1 <="), "line 4"),
    (LP.replace(b"5 a +", b"5 a"), "line 2"),
    (LP.replace(b"5 a", "\u2212a".encode()), "line 2"),
    (LP.replace(b"+ b\n", b"+ inf\n"), "infinite constant"),
    (LP.replace(b"room:", b"1 >="), "not a range"),
    (add_bounds(b"2b <= 1"), "not a bound"),
    (add_bounds(b"a-b <= 1"), "not a bound"),
    (LP.replace(b" b", b" route_A-B"), "route_A-B is either one name or an expression"),
    (PULP_TEMPLATE % (b"A", b"B", b"A-B", b"B"), "A-B is either one name or an expression"),
    (b"Max\n2 bin\nst\nc: bin <= 1.5\nGenerals\nbin\nEnd", "both a variable and a heading"),
    (LP.replace(b"End", b"General Constraints\n c: a = ABS ( b )\nEnd"), "does not support"),
    (LP.replace(b"End", b"SOS\n s: S1:: a b\nEnd"), "not a set"),
]


@pytest.mark.parametrize("case", VALID_FILES)
def test_lp_dialect_gives_known_optimum(case):
    data, expected = VALID_FILES[case]
    assert solve_bytes("model.lp", data).objective == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("data", "cause"), INVALID_FILES, ids=[c for _, c in INVALID_FILES])
def test_malformed_or_ambiguous_lp_is_rejected(data, cause, capfd):
    with pytest.raises(tandem.InstanceError, match=rf"model\.lp: .*{cause}"):
        solve_bytes("model.lp", data)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "name",
    ["x[1,2]", "t[-1]", "x(a-b)", "x[a[1]]", "route_A-B", "é", "nan", "$a", "x" * 70_000],
    ids=lambda name: name[:10],
)
def test_declared_name_round_trips(name):
    assert solve_bytes("model.lp", LP.replace(b" a", f" {name}".encode())).values == {
        name: 2,
        "b": 1,
    }


@pytest.mark.parametrize(
    "names", [("A-B", "B-A"), ("day-1", "day-2"), ("2x", "age<30"), ("a\\b", "-c")]
)
def test_undeclared_pulp_name_round_trips(names):
    result = solve_bytes("model.lp", PULP_TEMPLATE % tuple(name.encode() for name in names * 2))
    assert (result.objective, result.values) == (11, dict(zip(names, (2, 1), strict=True)))


def test_negative_upper_bound_keeps_lower_bound_of_zero():
    assert solve_bytes("model.lp", add_bounds(b"b <= -2")).status == "infeasible"


@pytest.mark.parametrize("suffix", ["mps", "lp"])
def test_scip_output_with_extensions_round_trips(suffix):
    model = Model()
    a, b, c, d = (model.addVar(name, lb=0, ub=10, obj=1) for name in "abcd")
    switch = model.addVar("switch", "B", obj=8)
    model.addConsSOS1([a, b], [1, 2])
    model.addConsIndicator(c <= 3, switch)
    model.addCons(d * d <= 16)
    model.setMaximize()
    result = solve_file(write_model(model, f"mixed.{suffix}"), "stock")
    assert result.objective == pytest.approx(10 + 3 + 8 + 4)
