"""The safetensors and JSON formats, which carry a file type and a format version."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import safetensors.numpy

from tandem.errors import StorageError
from tandem.settings import JsonObject
from tandem.storage.files import (
    Arrays,
    expand_path,
    read_bytes,
    translate_format_errors,
    validate_file_size,
    write_atomically,
)
from tandem.storage.migrations import FORMAT_VERSION, migrate_payload

NUMPY_DTYPES = {
    "BOOL",
    "F16",
    "F32",
    "F64",
    "C64",
    *(f"{s}{n}" for s in "IU" for n in (8, 16, 32, 64)),
}
"""The safetensors dtypes that NumPy can represent."""


class Payload(NamedTuple):
    """The contents of a safetensors file."""

    metadata: JsonObject
    arrays: Arrays


@dataclass(frozen=True)
class _Header:
    """The field names are the stored keys."""

    kind: str
    format_version: int
    checksum: int
    notes: JsonObject


def write_payload(path: Path, file_type: str, payload: Payload) -> None:
    """Atomically write `payload` to `path`, with its checksum."""
    path = expand_path(path)
    arrays = {name: np.asarray(array, order="C") for name, array in payload.arrays.items()}
    checksum = _compute_checksum(payload.metadata, arrays)
    header = _Header(file_type, FORMAT_VERSION, checksum, payload.metadata)
    # safetensors orders several metadata keys randomly, and equal runs must give equal files.
    data = safetensors.numpy.save(arrays, {"tandem": json.dumps(vars(header))})
    validate_file_size(path, file_type, len(data))
    write_atomically(path, data)


def read_payload(path: Path, file_type: str) -> Payload:
    """Read and verify the `file_type` file at `path`, and migrate it to the current format."""
    try:
        validate_file_size(path, file_type, path.stat().st_size)
        with safetensors.safe_open(path, "numpy") as file, translate_format_errors(path):
            document = json.loads((file.metadata() or {}).get("tandem", "{}"))
            _validate_type_and_version(path, document, file_type)
            header, names = msgspec.convert(document, _Header), file.keys()
            if not {file.get_slice(name).get_dtype() for name in names} <= NUMPY_DTYPES:
                raise ValueError("an array has an unsupported dtype")
            arrays = {name: file.get_tensor(name) for name in names}
            if header.checksum != _compute_checksum(header.notes, arrays):
                raise ValueError("its checksum is wrong")
            return Payload(*migrate_payload(file_type, header.format_version, header.notes, arrays))
    except FileNotFoundError:
        raise StorageError(
            f"There is no {file_type} file at {path}. Check the path, or restore the file."
        ) from None
    except (safetensors.SafetensorError, OSError) as error:
        raise StorageError(
            f"Cannot read {path}: it is truncated, or is not a tandem {file_type} file ({error}). "
            "Use another copy."
        ) from None


def write_json(path: Path, file_type: str, record: object) -> None:
    """Atomically write the fields of the dataclass or dict `record` to `path`."""
    document = {"kind": file_type, "format_version": FORMAT_VERSION, **msgspec.to_builtins(record)}
    write_atomically(expand_path(path), json.dumps(document, indent=1).encode())


def read_json(path: Path, file_type: str) -> JsonObject:
    """Return the `file_type` document at `path`, including its key `format_version`."""
    with translate_format_errors(path):
        document = json.loads(read_bytes(path, file_type))
        _validate_type_and_version(path, document, file_type)
    return document


def _validate_type_and_version(path: Path, document: object, file_type: str) -> None:
    if not isinstance(document, dict) or document.get("kind") != file_type:
        raise StorageError(f"{path} is not a tandem {file_type} file. Name one that tandem wrote.")
    if not 1 <= (version := msgspec.convert(document["format_version"], int)) <= FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {version}, and this release "
            f"reads versions 1 to {FORMAT_VERSION}. Upgrade tandem."
        )


def _compute_checksum(metadata: JsonObject, arrays: Arrays) -> int:
    checksum = zlib.crc32(json.dumps(metadata).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].data, checksum)
    return checksum
