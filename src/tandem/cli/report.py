"""`tandem report`."""

from collections.abc import Sequence

import tandem
from tandem.cli.parser import Parser


def run_command(arguments: Sequence[str]) -> None:
    """Write the report that the command-line `arguments` describe."""
    parser = Parser(
        prog="tandem report",
        description="Write learning curves and comparisons of runs as one HTML page.",
    )
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="DIR",
        help="Run directories, directories that contain runs, or comparison files.",
    )
    parser.add_argument(
        "--out", default="report.html", metavar="FILE", help="Output file. (default: report.html)"
    )
    print(f"Wrote {tandem.report(**parser.parse_flags(arguments))}.")
