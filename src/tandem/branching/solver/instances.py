"""Lists, reads and writes the files of mixed-integer programs."""

import gzip
import hashlib
import os
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from pyscipopt import Model

from tandem.branching.formats.lp import translate_lp
from tandem.branching.formats.mps import translate_mps
from tandem.branching.formats.translation import FormatError, Sense, Translation, split_lines
from tandem.errors import InstanceError
from tandem.storage import expand_path

type InstancePath = str | os.PathLike[str]
type InstancePaths = InstancePath | Iterable[InstancePath]

MAX_BYTES = 2**30
FILE_NAME = re.compile(r"[^.].*\.(mps|lp)(\.gz)?", re.IGNORECASE | re.DOTALL)
SUFFIXES = ".mps, .lp, .mps.gz or .lp.gz"
_SCIP_ERROR = re.compile(r"ERROR:\s*(?:Syntax error in line \d+(?: \(.*?\))?:?)?(.*)")
"""Omits the line number and the token, which refer to the translation."""


class Instance(NamedTuple):
    """A mixed-integer program that has been read into SCIP."""

    model: Model
    variable_names: dict[str, str]
    """Maps the names of the variables in `model` to their names in the file."""


def list_instance_files(instances: InstancePaths) -> list[Path]:
    """Return the files in `instances`. A directory contributes its instances, sorted by name."""
    if not isinstance(instances, str | os.PathLike):
        files = [file for path in instances for file in list_instance_files(path)]
    elif (directory := expand_path(instances)).is_dir():
        with _translate_read_errors(directory):
            files = sorted(
                file
                for file in directory.iterdir()
                if FILE_NAME.fullmatch(file.name) and not file.is_dir()
            )
    else:
        return [validate_instance_file(instances)]
    if not files:
        raise InstanceError(f"There is no {SUFFIXES} file in {instances}. Check the path.")
    return files


def validate_instance_file(path: InstancePath) -> Path:
    """Return `path`, after checking that it is readable and has a supported suffix."""
    with _translate_read_errors(file := expand_path(path)):
        file.open("rb").close()
        if not FILE_NAME.fullmatch(file.name):
            raise FormatError(f"its name does not end in {SUFFIXES}")
    return file


def read_instance_bytes(file: Path) -> bytes:
    """Return the decompressed contents of `file`."""
    open_file = gzip.open if file.suffix.lower() == ".gz" else open
    with _translate_read_errors(file), open_file(file, "rb") as stream:
        if len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise FormatError(f"it exceeds the limit of {MAX_BYTES:,} bytes")
    return data


def compute_digest(file: Path) -> str:
    """Return a hash of the contents of `file`, independent of its path and compression."""
    return hashlib.blake2b(read_instance_bytes(file), digest_size=8).hexdigest()


def read_instance(file: Path, sense: Sense | None = None) -> Instance:
    """Read an instance into a model with hidden output. Call this in a worker: SCIP may crash.

    Args:
        file: An MPS or LP file, optionally gzipped.
        sense: Overrides the file's objective sense, unless it is None.
    """
    extension = file.name.lower().removesuffix(".gz").rpartition(".")[2]
    translate = translate_mps if extension == "mps" else translate_lp
    with _translate_read_errors(file):
        translation = translate(split_lines(read_instance_bytes(file)), sense)
        if not translation.variable_names:
            raise FormatError("it declares no variable")
        model = _parse_problem(translation, extension)
    if translation.objective_offset:
        model.addObjoffset(translation.objective_offset)
    model.hideOutput()
    return Instance(model, translation.variable_names)


def serialise_model(model: Model) -> bytes:
    """Return `model` in LP format."""
    with tempfile.NamedTemporaryFile(suffix=".lp") as file:
        model.writeProblem(file.name, verbose=False)
        return file.read()


def _parse_problem(translation: Translation, extension: str) -> Model:
    model = Model()
    with tempfile.NamedTemporaryFile() as file, tempfile.TemporaryFile() as log_file:
        file.write(translation.text.encode())
        file.flush()
        try:
            with _redirect_output(log_file):
                model.readProblem(file.name, extension)
        except Exception as error:  # PySCIPOpt has no exception class of its own.
            log_file.seek(0)
            match = _SCIP_ERROR.search(log_file.read().decode(errors="replace"))
            cause = match[1].strip(". ") if match else str(error)
            names = translation.variable_names
            cause = re.sub(r" <(\w+)>", lambda m: f" {names[m[1]]}" if m[1] in names else "", cause)
            raise FormatError(f"SCIP rejects it: {cause}") from None
    return model


@contextmanager
def _redirect_output(log_file: IO[bytes]) -> Iterator[None]:
    original_descriptors = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        for descriptor in original_descriptors:
            os.dup2(log_file.fileno(), descriptor)
        yield
    finally:
        for descriptor, original in original_descriptors.items():
            os.dup2(original, descriptor)
            os.close(original)


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise InstanceError(f"Cannot read {path}: {error}.") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InstanceError(f"Cannot read {path}: {cause}. Check the path and the file.") from None
