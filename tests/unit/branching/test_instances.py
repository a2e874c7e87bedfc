import codecs
import gzip
import re
from pathlib import Path

import pytest
from support.milps import FIXED_MPS, FREE_MPS, LP, write_file

import tandem
from tandem.branching.solver import instances
from tandem.branching.solver.solving import solve_file

SAMPLES = {"fixed.mps": (FIXED_MPS, 12), "free.mps": (FREE_MPS, 11), "plain.lp": (LP, 11)}
VARIANTS = {
    "unchanged": lambda name, data: (name, data),
    "upper-case name": lambda name, data: (name.upper(), data),
    "gzipped": lambda name, data: (name + ".GZ", gzip.compress(data)),
    "lower case": lambda name, data: (name, data.lower()),
    "upper case": lambda name, data: (name, data.upper()),
    "BOM and CRLF": lambda name, data: (name, codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n")),
    "empty lines": lambda name, data: (name, b"\n" + data.replace(b"\n", b"\n\n")),
    "no final newline": lambda name, data: (name, data.rstrip()),
    "non-ASCII name": lambda name, data: (f"día 1.v2 {name}", data),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_file_variant_gives_same_optimum(sample, variant):
    data, expected = SAMPLES[sample]
    write_file(*VARIANTS[variant](sample, data))
    [file] = instances.list_instance_files(".")
    assert solve_file(file, "stock").objective == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("wide.lp", LP.decode().encode("utf-16"), "not UTF-8"),
        ("plain.lp.gz", LP, "Not a gzipped file"),
        ("truncated.lp.gz", gzip.compress(LP, mtime=0)[:-12], "ended before"),
        ("quadratic.lp", LP.replace(b"5 a", b"[ a ^2 ]"), "SCIP rejects it: .*quadratic"),
    ],
    ids=["UTF-16", "not gzip", "truncated gzip", "SCIP error"],
)
def test_unreadable_file_is_rejected_with_name_and_cause(name, data, cause, capfd):
    with pytest.raises(tandem.InstanceError, match=f"{re.escape(name)}: .*{cause}"):
        instances.read_instance(write_file(name, data))
    assert capfd.readouterr() == ("", "")


def test_size_limit_applies_to_decompressed_bytes(monkeypatch):
    monkeypatch.setattr(instances, "MAX_BYTES", 1000)
    with pytest.raises(tandem.InstanceError, match="limit of 1,000 bytes"):
        instances.read_instance(write_file("large.lp.gz", gzip.compress(b" " * 5000 + LP)))


def test_directory_lists_only_instances():
    for name in "b.LP", "a.mps.gz", "notes.txt", "._a.mps", "a.sol":
        write_file(name, b"")
    assert [file.name for file in instances.list_instance_files(".")] == ["a.mps.gz", "b.LP"]
    Path("empty").mkdir()
    for path, cause in ("empty", "There is no"), ("absent.lp", "No such"), ("notes.txt", "not end"):
        with pytest.raises(tandem.InstanceError, match=cause):
            instances.list_instance_files(path)
