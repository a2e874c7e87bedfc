"""Runs each measurement in a subprocess pinned to given cores, and stores its result as JSON."""

import json
import os
import pkgutil
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

from benchmarks.libraries import measure_curve
from benchmarks.peers.environments import REQUIREMENTS, prepare_environment

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
RESULTS_ROOT = REPOSITORY_ROOT / "benchmarks" / "results"
WORKER_PROGRAM = "from benchmarks.harness import run_worker; run_worker()"

type Json = Any


class BenchmarkError(Exception):
    """A measurement failed, or cannot run with the given arguments."""


class MissingResultError(BenchmarkError):
    """A result is not stored, and the harness is in `read` mode."""


def get_processor_name() -> str:
    """Return the name of this processor's results directory, such as `amd-epyc-25-1`."""
    cpu_info = Path("/proc/cpuinfo").read_text()
    keys = "model name", "cpu family", "model"
    matches = (re.search(rf"^{key}\s*: (.*)", cpu_info, re.MULTILINE) for key in keys)
    return re.sub(r"\W+", "-", " ".join(match[1] for match in matches if match).lower())


def run_worker() -> None:
    """Call the function that the JSON request on standard input names, and write its result."""
    request = json.load(sys.stdin)
    result = pkgutil.resolve_name(request["function"])(*request["args"], **request["kwargs"])
    Path(request["result_path"]).write_text(json.dumps(result))


@dataclass(frozen=True)
class Harness:
    """How measurements run, and where their results are stored.

    Attributes:
        results_directory: Holds one JSON file per result.
        mode: `refresh` measures everything except reusable results, `resume` measures only
            missing results, and `read` measures nothing.
        cores: Available CPU indices. A subprocess is pinned to the first `core_count` of them.
        core_count: Number of cores of a subprocess.
        library: If its first word names a peer, subprocesses run in that peer's environment.
        interpreter: A Python executable to use in place of this process's.
        variables: Environment variables to add to each subprocess.
        measured_paths: The results measured so far, which `refresh` does not measure twice.
    """

    results_directory: Path
    mode: Literal["refresh", "resume", "read"] = "resume"
    cores: tuple[int, ...] = field(default_factory=lambda: tuple(sorted(os.sched_getaffinity(0))))
    core_count: int = 1
    library: str = "tandem"
    interpreter: Path | None = None
    variables: dict[str, str] = field(default_factory=dict)
    measured_paths: set[Path] = field(default_factory=set)

    def with_options(self, **changes: object) -> Self:
        """Return a copy with the given attributes replaced."""
        return replace(self, **changes)

    def run_python(self, *arguments: object, standard_input: str = "") -> float:
        """Run Python with `arguments` in a temporary directory, and return its wall time."""
        if self.core_count > len(self.cores):
            raise BenchmarkError(
                f"core_count={self.core_count} exceeds the available cores, {self.cores}."
            )
        interpreter, variables = self.interpreter, os.environ | self.variables
        if (peer := self.library.partition("-")[0]) in REQUIREMENTS:
            prefix = prepare_environment(peer)
            interpreter = prefix / "bin" / "python"
            if peer == "rltools":
                # Its compiled module links against MKL and libpython.
                variables["LD_LIBRARY_PATH"] = f"{prefix}/lib:{sys.base_prefix}/lib"
                variables["MKL_NUM_THREADS"] = str(self.core_count)
        # Another interpreter must import its own packages, not those on this process's PYTHONPATH.
        inherited_path = "" if interpreter else variables.get("PYTHONPATH", "")
        import_path = [REPOSITORY_ROOT, *filter(None, inherited_path.split(os.pathsep))]
        variables["PYTHONPATH"] = os.pathsep.join(str(Path(p).absolute()) for p in import_path)
        cpu_list = ",".join(map(str, self.cores[: self.core_count]))
        command = ["taskset", "--cpu-list", cpu_list, interpreter or sys.executable, *arguments]
        with TemporaryDirectory() as working_directory:
            start_time = time.perf_counter()
            process = subprocess.run(
                list(map(str, command)),
                input=standard_input,
                env=variables,
                cwd=working_directory,
                capture_output=True,
                text=True,
            )
            seconds = time.perf_counter() - start_time
        if process.returncode:
            raise BenchmarkError(
                f"{self.library} exited with status {process.returncode}:\n{process.stderr}"
            )
        return seconds

    def call_function(self, function: Callable[..., Json], *args: Json, **kwargs: Json) -> Json:
        """Call a module-level function in a subprocess. Its arguments and result must be JSON."""
        with TemporaryDirectory() as directory:
            result_path = Path(directory) / "result.json"
            request = {
                "function": f"{function.__module__}:{function.__name__}",
                "args": args,
                "kwargs": kwargs,
                "result_path": str(result_path),
            }
            self.run_python("-c", WORKER_PROGRAM, standard_input=json.dumps(request))
            return json.loads(result_path.read_text())

    def load_or_compute(
        self, name: str, compute: Callable[[], Json], reusable: bool = False
    ) -> Json:
        """Return the result `name`, first calling `compute` and storing it if `mode` requires."""
        path = self.results_directory / f"{name}.json"
        is_stale = self.mode == "refresh" and not reusable and path not in self.measured_paths
        if is_stale or not path.exists():
            if self.mode == "read":
                raise MissingResultError(f"{path} does not exist.")
            print(f"measuring {name}", file=sys.stderr, flush=True)
            result = compute()
            path.parent.mkdir(parents=True, exist_ok=True)
            # Rename into place, so that an interrupted queue never leaves a truncated result.
            temporary_path = path.with_suffix(".tmp")
            temporary_path.write_text(json.dumps(result) + "\n")
            temporary_path.replace(path)
            self.measured_paths.add(path)
        return json.loads(path.read_text())

    def load_or_measure(
        self, name: str, function: Callable[..., Json], *args: Json, **kwargs: Json
    ) -> Json:
        """Return the result `name` of `function(*args, **kwargs)`, called in a subprocess."""
        return self.load_or_compute(name, lambda: self.call_function(function, *args, **kwargs))

    def load_or_measure_curve(
        self, group: str, library: str, task_name: str, seed: int, **options: Json
    ) -> list[dict]:
        """Return the points of `measure_curve`. A peer's single-core curve is reusable."""
        harness = self.with_options(library=library)
        result = self.load_or_compute(
            f"{group}/{library}_{task_name}_{seed}",
            lambda: harness.call_function(measure_curve, library, task_name, seed, **options),
            reusable=self.core_count == 1 and not library.startswith("tandem"),
        )
        return result["points"]
