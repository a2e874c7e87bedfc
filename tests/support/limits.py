"""Resource limits for tests of failed writes."""

import resource
from contextlib import contextmanager


@contextmanager
def limit_file_size(max_bytes):
    """Make writes past `max_bytes` fail in this process and its children, as on a full disk."""
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
