import os
import subprocess
import sys
from compression import zstd
from pathlib import Path

from tandem.cli.compilation_cache import prune_cache

COMPILE_SCRIPT = """
import jax
from tandem.cli.compilation_cache import enable_compilation_cache
enable_compilation_cache()
jax.jit(lambda x: 2 * x)(1.0)
"""


def test_truncated_entry_is_recompiled_without_warning(tmp_path):
    variables = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    del variables["JAX_COMPILATION_CACHE_DIR"]
    command = [sys.executable, "-W", "error::UserWarning", "-c", COMPILE_SCRIPT]
    subprocess.run(command, env=variables, check=True)
    (entry,) = tmp_path.rglob("*lambda*-cache")
    content = entry.read_bytes()
    prune_cache(entry.parent)
    assert entry.read_bytes() == content

    entry.write_bytes(content[:100])
    subprocess.run(command, env=variables, check=True)
    assert zstd.decompress(entry.read_bytes())


def test_least_recently_used_entries_are_evicted():
    content = zstd.compress(b"program")
    for name, access_time in ("a", 3), ("b", 1), ("c", 2):
        Path(f"{name}-cache").write_bytes(content)
        os.utime(f"{name}-cache", (access_time, 0))
    Path("empty-cache").touch()
    prune_cache(Path(), max_bytes=2 * len(content))
    assert {file.name for file in Path().glob("*-cache")} == {"a-cache", "c-cache"}
