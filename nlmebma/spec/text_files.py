"""Reading the small text files that describe an analysis."""

from pathlib import Path

from nlmebma.errors import InputError

MAX_CHARACTERS = 1_000_000


def read_text(path: Path) -> str:
    """Return the text of an analysis or Stan file."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} has more than {MAX_CHARACTERS:,} characters. Is it the right file?")
    return text
