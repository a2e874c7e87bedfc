"""The command line's persistent cache of compiled programs."""

import json
import os
from compression import zstd
from contextlib import suppress
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from tandem import storage
from tandem.errors import StorageError

MAX_CACHE_BYTES = 256 * 2**20
INDEX_FILE = "verified.json"

type CacheIndex = dict[str, tuple[int, int]]
"""The size and modification time that each entry had when it was verified."""


def enable_compilation_cache() -> None:
    """Enable JAX's compilation cache. It is process-global, so only the command line does this."""
    import jax  # Deferred: some commands do not need JAX.

    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return  # The user manages that directory.
    # Without a writable cache directory, every program is compiled.
    with suppress(OSError, StorageError):
        directory = user_cache_path("tandem", ensure_exists=True)
        prune_cache(directory)
        jax.config.update("jax_compilation_cache_dir", str(directory))


def prune_cache(directory: Path, max_bytes: int = MAX_CACHE_BYTES) -> None:
    """Delete the corrupt entries in `directory`, and the least recently used beyond `max_bytes`.

    JAX writes entries non-atomically and never replaces one. Its own size limit is not used
    because it takes a lock for each access, which the workers of a sweep would contend for.
    """
    old_index: CacheIndex = {}
    with suppress(OSError, ValueError):
        old_index = msgspec.json.decode((directory / INDEX_FILE).read_bytes(), type=CacheIndex)
    entries = {}
    for file in directory.glob("*-cache"):
        with suppress(FileNotFoundError):  # Another process may be pruning.
            entries[file] = file.stat()
    index: CacheIndex = {}
    total_bytes = 0
    for file, status in sorted(entries.items(), key=lambda entry: -entry[1].st_atime):
        signature = status.st_size, status.st_mtime_ns
        is_within_limit = total_bytes + status.st_size <= max_bytes
        if is_within_limit and (old_index.get(file.name) == signature or _is_intact(file)):
            index[file.name] = signature
            total_bytes += status.st_size
        else:
            file.unlink(missing_ok=True)
    if index != old_index:
        with suppress(StorageError):  # The index only saves time.
            storage.write_atomically(directory / INDEX_FILE, json.dumps(index).encode())


def _is_intact(file: Path) -> bool:
    try:
        return bool(zstd.decompress(file.read_bytes()))
    except OSError, zstd.ZstdError:
        return False
