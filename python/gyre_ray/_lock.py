"""Keeps two runs out of one folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from ._storage import Folder


@contextmanager
def locked(folder: Folder) -> Iterator[None]:
    """Has no effect on a bucket, or on a file system without locks."""
    if folder.remote:
        yield
        return
    descriptor = os.open(folder.path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RuntimeError(
                f"another run is writing to {folder.path}; wait for it, or choose another name"
            ) from None
        except OSError:
            pass
        yield
    finally:
        os.close(descriptor)
