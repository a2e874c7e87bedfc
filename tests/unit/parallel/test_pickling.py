"""Each test runs a script whose definitions a real worker process must execute."""

import subprocess
import sys
from pathlib import Path

import pytest

SERVER = """
import pickle

def serve_functions(requests, respond):
    for pickled_function in requests:
        respond(pickle.loads(pickled_function)())
"""

CALL_IN_WORKER = """
if __name__ == "__main__":
    from tandem.parallel.pickling import pickle_by_value
    from tandem.parallel.process import WorkerProcess, close_workers

    worker = WorkerProcess("server:serve_functions")
    worker.send(pickle_by_value(compute_result, "compute_result"))
    print(worker.receive())
    close_workers([worker])
"""


def run_in_worker(source):
    """Return what the script `source`'s `compute_result()` gives in a worker, as text."""
    Path("server.py").write_text(SERVER)
    Path("script.py").write_text(source + CALL_IN_WORKER)
    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def test_unresolvable_annotations_are_not_evaluated():
    source = """
import dataclasses, functools, math, threading
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from numpy.typing import NDArray

UNPICKLABLE_GLOBAL = threading.Lock()
type Gains = NDArray
type Tree = list[Tree] | int

@dataclasses.dataclass(frozen=True)
class Parameters:
    gain: NDArray
    offset: Gains = 1

class Pair(NamedTuple):
    first: NDArray
    second: Gains

def wrap_function(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)
    return wrapper

class Plant[T: NDArray]:
    state: NDArray
    children: Tree

    @wrap_function
    def step(self, action: T, *, scale: math.missing = 2) -> NDArray:
        return scale * action

    @property
    def gain(self) -> NDArray:
        return sum(dataclasses.astuple(Parameters(10)))

def add_values(pair: Pair, extra: Gains = 0) -> int:
    return sum(pair)

def compute_result():
    return_type = add_values.__annotations__["return"]
    return Plant().step(3), Plant().gain, add_values(Pair(1, 2)), return_type
"""
    assert run_in_worker(source) == "(6, 11, 3, <class 'int'>)"


def test_settings_class_of_script_validates_in_worker():
    source = """
import dataclasses
from typing import TYPE_CHECKING
from tandem.errors import SettingError
from tandem.settings import Count, Settings, setting

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

type Width = Count

@dataclasses.dataclass(frozen=True, kw_only=True)
class CustomSettings(Settings):
    period: Count = setting(2, "Steps.")
    width: Width = setting(3, "Units.")
    dtype: DTypeLike = setting("float32", "Precision.")

settings = CustomSettings(period=5)

def compute_result():
    assert settings.get_defaults() == {"period": 2, "width": 3, "dtype": "float32"}
    rejected_names = []
    for name in "period", "width":
        try:
            settings.replace_values(**{name: 0})
        except SettingError:
            rejected_names.append(name)
    return settings.replace_values(width=4).get_given_values(), rejected_names
"""
    assert run_in_worker(source) == "({'period': 5, 'width': 4}, ['period', 'width'])"


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports require Python 3.15")
def test_lazy_imports_resolve_in_worker():
    source = """
lazy import statistics
lazy import xml.dom.minidom
lazy import xml.etree.ElementTree
lazy import uninstalled_viewer
lazy from fractions import Fraction as Ratio

class Plant:
    def render(self):
        return uninstalled_viewer.show()

def compute_result():
    try:
        Plant().render()
    except ImportError as error:
        message = str(error)
    document = xml.dom.minidom.parseString("<a/>")
    tags = document.firstChild.tagName, xml.etree.ElementTree.XML("<b/>").tag
    return (lambda: statistics.fmean([1, 2]))(), str(Ratio(1, 3)), *tags, message
"""
    expected = 1.5, "1/3", "a", "b", "No module named 'uninstalled_viewer'"
    assert run_in_worker(source) == str(expected)


@pytest.mark.parametrize("start_method", ["forkserver", "spawn"])
def test_script_function_runs_in_multiprocessing_child_of_worker(start_method):
    source = f"""
import dataclasses, multiprocessing

@dataclasses.dataclass
class State:
    position: int

def simulate_step(action):
    return State(2 * action)

def compute_result():
    with multiprocessing.get_context({start_method!r}).Pool(1) as pool:
        return pool.apply_async(simulate_step, [4]).get(60) == State(8)
"""
    assert run_in_worker(source) == "True"
