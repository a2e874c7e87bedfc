from pathlib import Path

import pytest

from tandem.errors import StorageError
from tandem.sweeps.directory_sync import DirectoryDelta, DirectoryMonitor


def test_deltas_replicate_writes_and_deletions():
    Path("run/checkpoint").mkdir(parents=True)
    for name in "config.toml", "checkpoint/rows-0", "checkpoint/lock":
        Path("run", name).write_text(name)
    monitor = DirectoryMonitor(Path("run"))
    monitor.collect_delta().apply_to(Path("copy"))
    assert not monitor.has_new_checkpoint()

    Path("run/checkpoint/rows-0").unlink()
    Path("run/checkpoint/state.safetensors").write_text("state")
    assert monitor.has_new_checkpoint()
    delta = monitor.collect_delta()
    assert list(delta.written_files) == [Path("checkpoint/state.safetensors")]
    delta.apply_to(Path("copy"))
    copied_names = sorted(file.name for file in Path("copy").rglob("*") if file.is_file())
    assert copied_names == ["config.toml", "state.safetensors"]


def test_failed_write_raises_storage_error_and_leaves_no_partial_file():
    Path("copy/config.toml").mkdir(parents=True)
    with pytest.raises(StorageError, match="Cannot write"):
        DirectoryDelta({Path("config.toml"): b"steps = 1"}, []).apply_to(Path("copy"))
    assert [path.name for path in Path("copy").iterdir()] == ["config.toml"]
