import multiprocessing
import sys
from pathlib import Path

import pytest

from tandem.errors import EnvError
from tandem.importing import import_user_module


@pytest.fixture(autouse=True)
def _restore_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write_module(path, value):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"def get_value():\n    return {value!r}\n")
    return path


@pytest.mark.parametrize("start_method", ["forkserver", "spawn"])
def test_multiprocessing_child_imports_user_files(start_method):
    # Equal stems, the name of a standard module, and a stem that is not an identifier.
    paths = ["first/plant.py", "second/plant.py", "first/random.py", "first/my-plant.v2.py"]
    modules = [import_user_module(write_module(path, path), EnvError) for path in paths]
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        assert [pool.apply_async(module.get_value).get(60) for module in modules] == paths


def test_file_is_executed_once_for_each_version():
    first_module = import_user_module(write_module("plant.py", 1), EnvError)
    assert import_user_module(write_module("plant.py", 2), EnvError).get_value() == 2
    assert import_user_module(write_module("plant.py", 1), EnvError) is first_module
    assert sys.modules[first_module.__name__] is first_module


def test_home_directory_is_expanded(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write_module("home/plant.py", 3)
    assert import_user_module("~/plant.py", EnvError).get_value() == 3


@pytest.mark.parametrize(
    ("reference", "message"),
    [("missing.py", "no file missing.py"), ("missing.module", "no module 'missing.module'")],
)
def test_missing_module_raises_given_error(reference, message):
    with pytest.raises(EnvError, match=message):
        import_user_module(reference, EnvError)
