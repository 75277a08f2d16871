"""What a test found."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from riverlens.core.errors import RiverlensError
from riverlens.core.urls import redacted

Verdict = Literal["ok", "warning", "failed", "skipped"]


class Finding(NamedTuple):
    test: str
    status: Verdict
    found: str
    fix: str | None = None

    def line(self) -> str:
        """For a terminal. Devices supply some of the words, so control characters are spelt out."""
        text = f"{self.status:<8} {self.test:<14} {self.found}." + (f" Fix: {self.fix}" if self.fix else "")
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def judged(test: str, found: str, doubts: Iterable[tuple[bool, str, str]]) -> Finding:
    """A warning if any doubt holds. Each has whether it does, what is wrong, and the fix."""
    held = [(fault, fix) for holds, fault, fix in doubts if holds]
    if not held:
        return Finding(test, "ok", found)
    faults, fixes = zip(*held, strict=True)
    return Finding(test, "warning", "; ".join((found, *faults)), " ".join(fixes))


def failure(test: str, error: Exception, fix: str) -> Finding:
    """Our own errors give the cause and then, most of them, the fix. `fix` is for the others."""
    if isinstance(error, RiverlensError):
        cause, _, own_fix = str(error).rstrip(".").partition(". ")
        return Finding(test, "failed", cause, f"{own_fix}." if own_fix else fix)
    return Finding(test, "failed", redacted(str(error)).rstrip(".") or type(error).__name__, fix)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
