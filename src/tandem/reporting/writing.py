"""`report`: reads runs and writes their HTML page."""

import os
from collections.abc import Iterable
from pathlib import Path

from tandem import storage
from tandem.errors import SettingError
from tandem.reporting.discovery import find_report_inputs
from tandem.reporting.reading import read_run_record


def report(
    runs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] = "report.html",
) -> Path:
    """Write a self-contained HTML page that compares runs, and return its path.

    Args:
        runs: One or more run directories, directories that contain runs, or comparison files.
        out: The output file, which must end in `.html`.
    """
    from tandem.reporting.page import render_page  # Requires the `report` extra.

    paths = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    if not paths:
        raise SettingError("runs is empty. Pass at least one run directory.")
    run_directories, comparison_files = find_report_inputs(map(storage.expand_path, paths))
    records = [read_run_record(name, directory) for name, directory in run_directories.items()]
    page = render_page(records, comparison_files)
    output_file = storage.prepare_output_file(out, ".html")
    storage.write_atomically(output_file, page.encode(errors="replace"))
    return output_file
