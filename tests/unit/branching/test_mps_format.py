import pytest
from support.milps import FIXED_MPS, FREE_MPS, solve_bytes

import tandem


def add_bounds(*lines):
    return FREE_MPS.replace(b"ENDATA", b"".join(b" %s\n" % line for line in lines) + b"ENDATA")


def add_ranges(*lines):
    return FREE_MPS.replace(b"BOUNDS", b"RANGES\n %s\nBOUNDS" % b"\n ".join(lines))


VALID_FILES = {
    "indented": (FREE_MPS.replace(b"\n ", b"\n    ").replace(b"profit", b"p"), 11),
    "unindented": (FREE_MPS.replace(b"\n    ", b"\n").replace(b"\n ", b"\n"), 11),
    "tabs": (FREE_MPS.replace(b" ", b"\t"), 11),
    "inline sense": (FREE_MPS.replace(b"NAME small\nOBJSENSE\n", b"OBJSENSE"), 11),
    "sense comment and section": (b"*SENSE:Maximize\n" + FREE_MPS, 11),
    "Fortran exponent": (FREE_MPS.replace(b"room 7", b"room 0.7D+01"), 11),
    "unnamed sets": (FREE_MPS.replace(b" rhs", b"").replace(b" bound", b""), 11),
    "no RHS": (FREE_MPS.replace(b"RHS\n rhs room 7\n", b""), 0),
    "second free row": (
        FREE_MPS.replace(b" L", b" N more\n L").replace(b"RHS", b" z more 9\nRHS"),
        11,
    ),
    "constant": (FREE_MPS.replace(b"room 7", b"room 7 profit -4"), 15),
    "range": (FIXED_MPS.replace(b"BOUNDS", b"RANGES\n r at_least 0.5\nBOUNDS"), 12),
    "comments": (b"* \xe9\n" + FREE_MPS.replace(b"room 7", b"room 7 $ litres"), 11),
    "dollar names": (FREE_MPS.replace(b"room", b"$room").replace(b"a_long", b"$a"), 11),
    "long name": (FREE_MPS.replace(b"loose", b"x" * 5000), 11),
    "repeated equal bound": (add_bounds(b"UP bound loose 0.5", b"UP bound loose 0.5"), 10.5),
    "refined free bound": (add_bounds(b"FR bound loose", b"UP bound loose -30"), 20),
    "negative upper before lower": (add_bounds(b"UP bound loose -2", b"LO bound loose -9"), 17),
    "negative upper before MI": (add_bounds(b"UP bound loose -30", b"MI bound loose"), 20),
}
INVALID_FILES = {
    "no ENDATA": FREE_MPS[: FREE_MPS.index(b"BOUNDS")],
    "rooms, which is not among the rows": FREE_MPS.replace(b"rhs room", b"rhs rooms"),
    "rom, which is not among the rows": FREE_MPS.replace(b"1 room", b"1 rom"),
    "not among the columns": FREE_MPS.replace(b"bound a_", b"bound "),
    "7,5 where a number": FREE_MPS.replace(b"room 7", b"room 7,5"),
    "line 11.* one where a number": FREE_MPS.replace(b"profit 1", b"profit one"),
    "line 5": FIXED_MPS.replace(b" G  at least", b" G"),
    "has ended": FREE_MPS.replace(b"RHS\n", b" a_long_name_of_a_variable room 1\n"),
    "repeats the coefficient": FREE_MPS.replace(b"RHS\n", b" loose room 1\nRHS\n"),
    "two values for row room": FREE_MPS.replace(b"profit 1 room", b"room 1 room"),
    "second RHS value": FREE_MPS.replace(b"room 7", b"room 7\n rhs room 8"),
    "second RANGES value": add_ranges(b"r room 1", b"r room 2"),
    "second upper bound": add_bounds(b"UP bound loose 1", b"FX bound loose 2"),
    "second lower bound": add_bounds(b"LO bound loose 1", b"MI bound loose"),
    "second RHS set": FREE_MPS.replace(b"room 7", b"room 7\n RHS profit 1"),
    "second RANGES set": add_ranges(b"r room 1", b"s room 1"),
    "second BOUNDS set": add_bounds(b"UP other loose 1"),
    "loose has the negative upper bound -3": add_bounds(b"UP bound loose -3"),
    "loose has the negative upper bound -4": add_bounds(b"UI bound loose -4"),
    "variable loose is not binary": FREE_MPS.replace(
        b"ENDATA", b"INDICATORS\n IF room loose 1\nENDATA"
    ),
    "OBJNAME cost": FREE_MPS.replace(b"ROWS", b"OBJNAME cost\nROWS"),
    "lose, which is not among": FREE_MPS.replace(b"ENDATA", b"SOS\n S1 set\n lose 1\nENDATA"),
}


@pytest.mark.parametrize("case", VALID_FILES)
def test_mps_dialect_gives_known_optimum(case):
    data, expected = VALID_FILES[case]
    assert solve_bytes("model.mps", data).objective == pytest.approx(expected)


@pytest.mark.parametrize("cause", INVALID_FILES)
def test_malformed_or_ambiguous_mps_is_rejected(cause, capfd):
    with pytest.raises(tandem.InstanceError, match=rf"model\.mps: .*{cause}"):
        solve_bytes("model.mps", INVALID_FILES[cause])
    assert capfd.readouterr() == ("", "")


def test_spaces_in_fixed_format_names_become_underscores():
    assert solve_bytes("model.mps", FIXED_MPS).values == {"big_box": 2, "loose": 1}


def test_sense_overrides_objsense():
    assert solve_bytes("model.mps", FREE_MPS, "min").objective == 0
