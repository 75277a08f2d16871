"""Removes a deleted vessel's identifiers from stored JSON and from free text."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from riverlens.core.events import Identity, Value
from riverlens.store.database import fold

DELETED_REASON = "it concerned a vessel that has since been deleted"
_PLACEHOLDER = "[deleted]"
_MIN_LISTED_MMSI = 100_000
"""A smaller number in a list may be a size in pixels."""
_MIN_NAME_LENGTH = 3
"""In ASCII characters. A shorter name, such as "A" or "12", cannot be told from a word or a number in free text."""
_WORD_CHARACTER = r"[^\W_\u0e00-\u0eff\u2e80-\U0010ffff]"
"""A letter or digit, except in Thai, Lao and the East Asian scripts, where no space need follow a name."""
_STATION_PHRASES = r"\b(?:type (?:to )?|undid correction )\w+|\bnot a ship\b"
"""Parts of a reason that could be taken for a vessel named "tug", "101" or "ship"."""
_NOTE_SEPARATOR = ": "
"""In a `reason`, between the station's text and the operator's note."""


class Redaction(Value):
    """What identifies the deleted vessels. The store has it only until their deletion is complete."""

    vessels: frozenset[str] = frozenset()
    mmsis: frozenset[int] = frozenset()
    names: frozenset[str] = frozenset()
    """Every name and ENI number that they have had."""
    kept_names: frozenset[str] = frozenset()
    """Other vessels' names that equal or contain one of `names`, as ANNA MARIA contains ANNA. They stay in text."""

    def merge_with(self, later: "Redaction") -> "Redaction":
        """Return the union with a `later` deletion, which may be that of a vessel whose name this one keeps."""
        fields = {field: getattr(self, field) | getattr(later, field) for field in Redaction.model_fields}
        kept_names = exclude_names(self.kept_names, later.names) | later.kept_names
        return Redaction.model_validate(fields | {"kept_names": kept_names})

    def redact_note(self, note: str) -> str:
        """Replace each name and MMSI in any case. A note that has one with other accents is replaced whole."""
        note = self._note_pattern.sub(lambda match: match[0] if match.lastindex else _PLACEHOLDER, note)
        has_mention = any(not match.lastindex for match in self._note_pattern.finditer(fold(note)))
        return _PLACEHOLDER if has_mention else note

    def redact_reason(self, reason: str) -> str:
        text, separator, note = reason.partition(_NOTE_SEPARATOR)
        # A name may contain the separator, so the whole reason is searched.
        if any(not match.lastindex and match.start() < len(text) for match in self._reason_pattern.finditer(reason)):
            return DELETED_REASON
        return text + separator + self.redact_note(note)

    def redact_json(self, text: str) -> str:
        """Redact an event, an operator's override or a journalled vessel. Without a match, return `text` itself."""
        folded_text = fold(text)
        if not any(term in folded_text for term in self._search_terms):
            return text
        redacted = json.loads(text, object_hook=self._redact_object)
        return text if redacted == json.loads(text) else json.dumps(redacted, separators=(",", ":"), ensure_ascii=False)

    def redact_value[Model: Value](self, value: Model) -> Model:
        return value.model_validate_json(self.redact_json(value.to_json()))

    def _redact_object(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Called for each JSON object, innermost first. A candidate is left to the identity that lists it."""
        if "candidates" in fields:
            fields["candidates"] = [
                candidate
                for candidate in fields["candidates"]
                if candidate["vessel"] not in self.vessels and candidate["mmsi"] not in self.mmsis
            ]
        if fields.get("mmsi") in self.mmsis and "likeness" not in fields:
            fields |= {key: None for key in ("mmsi", "eni") if key in fields}
            fields |= {"name": None} if fields.get("name") in self.names else {}
        if "other_mmsis" in fields:
            fields["other_mmsis"] = [mmsi for mmsi in fields["other_mmsis"] if mmsi not in self.mmsis]
        if (fields.get("identity") or {}).get("vessel") in self.vessels:
            fields["identity"] = Identity().model_dump(mode="json")
            fields |= {"reason": DELETED_REASON} if "reason" in fields else {}
        if "reason" in fields:
            fields["reason"] = self.redact_reason(fields["reason"])
        return fields

    @cached_property
    def _mmsi_texts(self) -> set[str]:
        return {text for mmsi in self.mmsis for text in (str(mmsi), f"{mmsi:09d}")}

    @cached_property
    def _search_terms(self) -> set[str]:
        terms = {*self.vessels, *self.names, *self._mmsi_texts}
        return {fold(json.dumps(term, ensure_ascii=False)[1:-1]) for term in terms}

    @cached_property
    def _note_pattern(self) -> re.Pattern[str]:
        terms = {*self.names, *map(fold, self.names), *self._mmsi_texts}
        kept_names = {*self.kept_names, *map(fold, self.kept_names)}
        return _compile_terms(terms, kept_names, re.escape(_PLACEHOLDER), re.IGNORECASE)

    @cached_property
    def _reason_pattern(self) -> re.Pattern[str]:
        """Case matters here, or a vessel named "Hull" would match the station's own words."""
        return _compile_terms({*self.names, *self._mmsi_texts}, self.kept_names, _STATION_PHRASES, re.NOFLAG)


def exclude_names(names: Iterable[str], excluded_names: Iterable[str]) -> frozenset[str]:
    """Return `names` without `excluded_names`, whatever their case and accents."""
    folded_names = set(map(fold, excluded_names))
    return frozenset(name for name in names if fold(name) not in folded_names)


def _compile_terms(
    terms: Iterable[str], kept_names: Iterable[str], kept_pattern: str, flags: re.RegexFlag
) -> re.Pattern[str]:
    """Match the longest of `terms`, `kept_names` and `kept_pattern`. Only the last two set `Match.lastindex`."""
    alternatives = [(name, f"({_build_term_pattern(name)})") for name in kept_names]
    alternatives += [
        (term, _build_term_pattern(term)) for term in terms if len(term) >= _MIN_NAME_LENGTH or not term.isascii()
    ]
    alternatives.sort(key=lambda alternative: -len(alternative[0]))
    return re.compile("|".join([f"({kept_pattern})", *(pattern for _, pattern in alternatives)]), flags)


def _build_term_pattern(term: str) -> str:
    """Match `term` as a whole. Chinese text has no spaces, and an MMSI may follow letters, so `\\b` would miss both."""
    boundary = r"\d" if term.isdecimal() else _WORD_CHARACTER
    return f"(?<!{boundary}){re.escape(term)}(?!{boundary})"


def redact_metadata(value: Any, is_deleted: Callable[[int], bool], key: object = None) -> Any:
    """Return a `meta` value with null for each deleted MMSI: one under the key `mmsi`, or in a list, as in a tuple."""
    if isinstance(value, dict):
        return {name: redact_metadata(item, is_deleted, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_metadata(item, is_deleted) for item in value]
    may_be_mmsi = isinstance(value, int) and (key == "mmsi" or (key is None and value >= _MIN_LISTED_MMSI))
    return None if may_be_mmsi and is_deleted(value) else value
