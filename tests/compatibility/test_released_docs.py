"""The programs in the docs of release 0.1.0, and in today's docs, each run as a process."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RELEASED_DOCS = ROOT / "tests" / "data" / "released_docs"


def collect_examples():
    """Return each distinct Python example by name, the released ones first."""
    names = {
        path.read_text("utf-8"): path.stem for path in sorted(RELEASED_DOCS.glob("*_example.py"))
    }
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
        for index, source in enumerate(blocks):
            names.setdefault(source, f"{page.name}-{index}")
    return {name: source for source, name in names.items()}


EXAMPLES = collect_examples()
# Each compiles another family or network, which the integration tests also cover.
SLOW_EXAMPLES = {
    "accelerators_example",
    "deploying_example",
    "diffusion_example",
    "from_sb3_example",
    "many_runs_example",
    "networks_example",
    "policy_gradients_example",
}


def assert_process_succeeds(*arguments):
    """Run a command with this environment's scripts on `PATH`, and return its output."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = subprocess.run(
        arguments, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=900
    )
    assert process.returncode == 0, process.stderr
    return process.stdout + process.stderr


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow if name in SLOW_EXAMPLES else ())
        for name in EXAMPLES
    ],
)
def test_python_example_exits_with_status_zero(name):
    Path("example.py").write_text(EXAMPLES[name], "utf-8")
    assert assert_process_succeeds(sys.executable, "example.py"), "every example prints output"


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.name, marks=() if "your_environment" in path.name else pytest.mark.slow)
        for path in sorted(RELEASED_DOCS.glob("*_commands.sh"))
    ],
)
def test_shell_commands_exit_with_status_zero(name):
    for file_name in "heater.py", "run_onnx.py":
        shutil.copy(RELEASED_DOCS / file_name, file_name)
    assert_process_succeeds("bash", "-euxo", "pipefail", RELEASED_DOCS / name)
