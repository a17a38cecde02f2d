"""The cache that holds the toolchain and the compiled programs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from nlmebma.errors import NlmebmaError
from nlmebma.files import locked, new_folder, sweep


def cache_folder() -> Path:
    """Return `NLMEBMA_CACHE`, or else the user's cache."""
    return Path(os.environ.get("NLMEBMA_CACHE") or user_cache_path("nlmebma")).expanduser().resolve()


@contextmanager
def new_entry(entry: Path) -> Iterator[Path | None]:
    """Yield a folder to fill that then becomes the cache's `entry`, or None if another process made it first.

    The lock only saves work. Where a file system's locks do not reach other machines, each fills
    its own copy and the first rename wins.
    """
    try:
        lock = entry.with_name(f"{entry.name}.lock")
        with locked(lock, f"Waiting for another process, which is preparing {entry}."):
            if entry.is_dir():
                yield None
                return
            sweep(entry.parent)
            with new_folder(entry) as partial:
                yield partial
    except OSError as error:
        raise NlmebmaError(
            f"Cannot add {entry.name} to the cache {cache_folder()}: {error.strerror}. Set NLMEBMA_CACHE to "
            "a folder that you can write and that has 3 GB free, or ask its owner to run "
            "`nlmebma doctor ANALYSIS`."
        ) from error
