"""The cache that holds the toolchain and the compiled programs."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from nlmebma.errors import NlmebmaError
from nlmebma.files import new_folder, sweep

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """Return `NLMEBMA_CACHE`, or else the user's cache."""
    return Path(os.environ.get("NLMEBMA_CACHE") or user_cache_path("nlmebma")).expanduser().resolve()


def ensure(entry: Path, fill: Callable[[Path], None]) -> None:
    """Create the cache folder `entry` with `fill`, unless it exists; reading one needs no write access.

    The lock only saves work. Where a file system's locks do not reach other machines, each fills
    its own copy and the first rename wins.
    """
    if entry.is_dir():
        return
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(entry.with_name(f"{entry.name}.lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another process, which is preparing %s.", entry)
            lock.acquire()
        try:
            if not entry.is_dir():
                sweep(entry.parent)
                with new_folder(entry) as partial:
                    fill(partial)
        finally:
            lock.release()
    except OSError as error:
        raise NlmebmaError(
            f"Cannot add {entry.name} to the cache {cache_folder()}: {error}. Set NLMEBMA_CACHE to a folder "
            "that you can write and that has 3 GB free, or ask its owner to run `nlmebma doctor --fix`."
        ) from error
