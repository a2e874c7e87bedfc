"""Finds the run directories and comparison files under the paths that a report is given."""

import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from tandem.errors import StorageError
from tandem.storage import COMPARISON_FILE, CONFIG_FILE, METRICS_FILE

log = logging.getLogger("tandem")


def find_report_inputs(paths: Iterable[Path]) -> tuple[dict[str, Path], dict[str, Path]]:
    """Return the run directories and the comparison files at or under `paths`, by display name.

    Each is returned once, however many of `paths` and symbolic links lead to it.
    """
    run_directories: dict[Path, Path] = {}
    comparison_files: dict[Path, Path] = {}
    for path in paths:
        if path.suffix.lower() == ".json" and os.path.isfile(path):  # noqa: PTH113
            comparison_files.setdefault(path.resolve(), path)
            continue
        if not (directories := sorted(_iterate_run_directories(path))):
            raise StorageError(
                f"There is no run in {path}. Pass a run directory, or one of its ancestors."
            )
        for directory in directories:
            run_directories.setdefault(directory.resolve(), directory)
            if (file := directory / COMPARISON_FILE).exists():
                comparison_files.setdefault(file.resolve(), file)
    parents = [_normalise_path(path).parent for path in run_directories.values()]
    parents += [_normalise_path(file).parent.parent for file in comparison_files.values()]
    root = Path(os.path.commonpath(parents))

    def index_by_name(paths: Iterable[Path]) -> dict[str, Path]:
        return {str(_normalise_path(path).relative_to(root)): path for path in paths}

    return index_by_name(run_directories.values()), index_by_name(comparison_files.values())


def _normalise_path(path: Path) -> Path:
    """Return an absolute path that keeps the names of symbolic links, unless it contains `..`."""
    return path.resolve() if ".." in path.parts else path.absolute()


def _iterate_run_directories(root: Path) -> Iterator[Path]:
    """Follow symbolic links last, so that a run under `root` is found by its real path."""
    visited_directories: set[Path] = set()
    pending_roots = deque([root])
    while pending_roots:
        for parent, directory_names, file_names in os.walk(pending_roots.popleft()):
            directory = Path(parent)
            if (real_directory := directory.resolve()) in visited_directories:
                directory_names.clear()
                continue
            visited_directories.add(real_directory)
            # A settings file may be named like a run's, but has no metrics beside it.
            if CONFIG_FILE in file_names and METRICS_FILE in file_names:
                yield directory
            for name in sorted([*directory_names, *file_names]):
                if not (link := directory / name).is_symlink():
                    continue
                if not link.exists():
                    log.warning("Skipping the symbolic link %s: its target does not exist.", link)
                # A link to an ancestor is a cycle, and would add runs from outside `root`.
                elif link.is_dir() and not any(
                    path.is_relative_to(link.resolve()) for path in (real_directory, root.resolve())
                ):
                    pending_roots.append(link)
