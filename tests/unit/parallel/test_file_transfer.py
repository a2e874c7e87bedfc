import sys
from pathlib import Path

import pytest
from support import TEST_ENVS_FILE, envs

from tandem.errors import EnvError, SettingError
from tandem.importing import import_user_module
from tandem.parallel.file_transfer import FileBundle


def test_bundle_has_user_modules_and_no_hidden_or_installed_files(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in "data/mesh.txt", "data/.secret", "code/plant.py", "code/sibling.py":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("5")
    import_user_module("code/plant.py", EnvError)
    bundle = FileBundle.from_paths([Path("data")])
    assert Path(envs.__file__) == TEST_ENVS_FILE
    assert TEST_ENVS_FILE in bundle.files
    assert not [file for file in bundle.files if "site-packages" in file.parts]

    working_directory, import_paths = bundle.unpack_files(Path("node").absolute())
    unpacked_names = sorted(file.name for file in working_directory.rglob("*.*"))
    assert unpacked_names == ["mesh.txt", "plant.py", "sibling.py"]
    assert str(working_directory / "code") in import_paths


def test_missing_path_is_rejected():
    with pytest.raises(SettingError, match="meshes to the cluster: the path does not exist"):
        FileBundle.from_paths([Path("meshes")])
