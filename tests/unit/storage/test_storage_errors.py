import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tandem
from tandem import storage
from tandem.runs.loggers import TensorBoard

REQUIRES_DEV_FULL = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.mark.parametrize("error_class", [AttributeError, TypeError, AssertionError])
def test_programming_errors_are_not_reported_as_corruption(error_class):
    with pytest.raises(error_class), storage.translate_format_errors(Path("file")):
        raise error_class


@pytest.mark.parametrize(
    "changes", [{"notes": []}, {"checksum": None}, {"format_version": "1"}, {"format_version": []}]
)
def test_read_payload_rejects_malformed_header(changes):
    header = {"kind": "policy", "format_version": 1, "checksum": 0, "notes": {}} | changes
    safetensors.numpy.save_file({"weight": np.zeros(1)}, "file", {"tandem": json.dumps(header)})
    with pytest.raises(tandem.StorageError, match="file is damaged"):
        storage.read_payload(Path("file"), "policy")


@pytest.mark.parametrize("target", [".", "directory", "missing/file"])
def test_failed_write_raises_storage_error_and_leaves_no_file(target):
    Path("directory").mkdir()
    with pytest.raises(tandem.StorageError, match="Cannot write"):
        storage.write_payload(Path(target), "policy", storage.Payload({}, {}))
    assert list(Path().rglob("*")) == [Path("directory")]


@REQUIRES_DEV_FULL
def test_append_to_full_disk_raises_storage_error():
    Path("metrics").symlink_to("/dev/full")
    with pytest.raises(tandem.StorageError, match="No space left"):
        storage.append_bytes(Path("metrics"), b"row\n")


def test_tensorboard_write_error_raises_storage_error():
    resource = pytest.importorskip("resource")
    writer, limits = TensorBoard(Path("events"), 0), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        with pytest.raises(tandem.StorageError, match="Cannot write events"):
            writer.write_row({"steps": 1, "loss": 0.5})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        writer.close()
