"""`tandem train`."""

from collections.abc import Sequence

from tandem.cli.compilation_cache import enable_compilation_cache
from tandem.cli.training_flags import build_training_arguments, build_training_parser
from tandem.runs.training import train
from tandem.storage import BEST_POLICY_FILE, LATEST_POLICY_FILE


def run_command(arguments: Sequence[str]) -> None:
    """Train or resume a run, and print its summary."""
    algorithm_class, parser = build_training_parser("train", arguments)
    keywords = build_training_arguments(algorithm_class, parser.parse_flags(arguments[1:]))
    enable_compilation_cache()
    run = train(**keywords)
    print(run.summary)
    print(f"Policy: {keywords['out'] / LATEST_POLICY_FILE}{_format_score(run.score)}")
    if run.best:
        print(f"Best: {keywords['out'] / BEST_POLICY_FILE}{_format_score(run.best.origin.score)}")


def _format_score(score: float | None) -> str:
    return "" if score is None else f" (mean return {score:,.2f})"
