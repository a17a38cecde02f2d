"""One conclusion."""

from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "good", "caution", "alarm"]


@dataclass(frozen=True)
class Finding:
    """A few sentences, under a word that says what they are about."""

    topic: str
    text: str
    tone: Tone = "plain"
