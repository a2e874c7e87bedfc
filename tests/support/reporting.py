"""Run directories with chosen scores, for tests of reports."""

import json
from pathlib import Path

import tomli_w


def write_run(directory, scores, **config):
    """Write a run with one evaluation of each of `scores`, 100 steps apart."""
    Path(directory).mkdir(parents=True)
    config = {"algorithm": "sac", "env": "Toy-v0", "steps": 200, "seed": 0} | config
    Path(directory, "config.toml").write_text(tomli_w.dumps(config))
    rows = [
        {"steps": 100 * index, "seconds": index, "eval_return": score}
        for index, score in enumerate(scores, 1)
    ]
    Path(directory, "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
