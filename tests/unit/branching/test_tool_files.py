"""Files that modelling tools wrote. `data/milp/write_fixtures.py` defines their model."""

import re

import pytest
from support.milps import MILP_FIXTURES, solve_bytes

import tandem
from tandem.branching.solver.solving import solve_file

OPTIMUM, OFFSET = 17.5, 7
TOOLS = "pulp3", "pulp4", "pyomo", "ortools", "highs", "gurobi"
NAME_STYLES = "plain", "indexed", "keywords", "symbols"


def solve_fixture(name, sense=None):
    return solve_file(MILP_FIXTURES / name, "stock", sense=sense, include_values=True)


@pytest.mark.parametrize("suffix", ["lp", "mps"])
@pytest.mark.parametrize("name_style", NAME_STYLES)
@pytest.mark.parametrize("tool", TOOLS)
def test_tool_output_gives_known_optimum(tool, name_style, suffix):
    result = solve_fixture(f"{tool}_{name_style}.{suffix}")
    expected = OPTIMUM if tool.startswith("pulp") else OPTIMUM + OFFSET  # PuLP omits the constant.
    assert (result.status, result.sense) == ("optimal", "max")
    assert result.objective == pytest.approx(expected)


@pytest.mark.parametrize("name_style", NAME_STYLES)
def test_python_mip_maximisation(name_style):
    assert solve_fixture(f"mip_{name_style}.lp").objective == pytest.approx(-OPTIMUM)
    as_written = solve_fixture(f"mip_{name_style}.mps.gz")
    assert (as_written.status, as_written.sense) == ("unbounded", "min")
    overridden = solve_fixture(f"mip_{name_style}.mps.gz", "max")
    assert (overridden.objective, overridden.sense) == (pytest.approx(OPTIMUM), "max")


@pytest.mark.parametrize("tool", ["pulp3", "pulp4"])
def test_pulp_sense_is_independent_of_how_it_is_given(tool):
    assert solve_fixture(f"{tool}_plain_objsense.mps").objective == pytest.approx(OPTIMUM)
    assert solve_fixture(f"{tool}_plain.mps", "max").objective == pytest.approx(OPTIMUM)
    for suffix in "lp", "mps":
        assert solve_fixture(f"{tool}_plain.{suffix}", "min").status == "unbounded"


@pytest.mark.parametrize(
    "edit_file",
    [
        lambda data: re.sub(rb"0+e0", b"0", data).replace(b"e1", b"e+1"),
        lambda data: data.replace(b"e1", b"e+01"),
        lambda data: data.replace(b"ROWS", b"OBJSENSE\n MAX\nROWS"),
    ],
    ids=["reformatted numbers", "mixed exponents", "added OBJSENSE"],
)
def test_edited_pulp_maximisation_requires_sense(edit_file):
    data = edit_file((MILP_FIXTURES / "pulp4_plain.mps").read_bytes())
    with pytest.raises(tandem.InstanceError, match=r"is ambiguous.*--sense"):
        solve_bytes("edited.mps", data)
    assert solve_bytes("edited.mps", data, "min").objective == pytest.approx(-OPTIMUM)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("suffix", ["lp", "mps"])
@pytest.mark.parametrize("tool", ["pulp4", "gurobi"])
def test_values_have_source_names(tool, suffix, encoding):
    text = (MILP_FIXTURES / f"{tool}_indexed.{suffix}").read_text("utf-8")
    values = solve_bytes(f"model.{suffix}", text.encode(encoding)).values
    assert {"t[-1]", "y[2027-01-06]", "$cost", "flow(a,b)"} < values.keys()
    assert [values[name] for name in ("x[1,2]", "route_A-B", "größe")] == pytest.approx([5, -4, 1])


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_sos_indicator_quadratic_and_semicontinuous_parts(suffix):
    result = solve_fixture(f"extensions.{suffix}")
    assert result.objective == pytest.approx(25)
    assert len(result.values) == 7, "six variables and Gurobi's range variable, but no slack"
