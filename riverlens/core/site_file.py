"""Reading and writing site files."""

import difflib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import tomlkit
from pydantic import BaseModel, ValidationError
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Site
from riverlens.core.sized import read_at_most

MOST_BYTES = 250_000
"""Thousands of points. The parser takes some seconds for each megabyte."""
_MOST_NAMED = 10
_SLIPS = {
    r"\x00": "It may be UTF-16; save it as UTF-8.",
    r"[\xa0\u2007\u200b\u202f\u3000]": "That line has a no-break or other special space; type it again.",
    r"[‘’“”„«»]": "That line has curly quotes; use straight ones.",
    r"=\s*-?\d+,\d": "That line has a decimal comma; use a point.",
    r"=\s*(True|TRUE|False|FALSE)\b": "Write true and false in lower case.",
    r"=\s*-?\d+(\.\d+)? ?(°|m\b)": "Write the number without its unit, and degrees as one decimal number.",
    r'=\s*"[^"]*\\': "Text with a backslash needs 'single quotes'.",
}
"""By what the line at fault holds."""
_TEMPLATE = Path(__file__).with_name("site_template.toml")
_GONE = "riverlens removes this table"


def _section_keys(kind: type[BaseModel]) -> dict[str, list[str]]:
    return {
        name: list(model.model_fields)
        for name, field in kind.model_fields.items()
        for model in (*get_args(field.annotation), field.annotation)[:1]
        if isinstance(model, type) and issubclass(model, BaseModel)
    }


def load_site(path: Path, environment: Mapping[str, str] = os.environ) -> Site:
    try:
        return load_file(Site, path, environment)
    except FileNotFoundError:
        raise RiverlensError(f"There is no site file {path}. Write one with `riverlens init`.") from None


def load_file[File: BaseModel](kind: type[File], path: Path, environment: Mapping[str, str]) -> File:
    """A site file or a hub file, overridden by `RIVERLENS_<SECTION>__<KEY>` variables."""
    try:
        text = read_at_most(path, MOST_BYTES, "a site file or a hub file").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RiverlensError(f"{path} is UTF-16, in a Windows code page, or not text. Save it as UTF-8.") from None
    return _parsed(kind, re.sub(r"\r\n?", "\n", text), path, environment)


def _parsed[File: BaseModel](kind: type[File], text: str, path: Path, environment: Mapping[str, str]) -> File:
    try:
        values = tomlkit.parse(text).unwrap()
    except (TOMLKitError, RecursionError) as error:
        cause = re.sub(r'(?<=^Invalid key) ".*"', "", str(error).rstrip("."))  # it quotes the line, password and all
        line = "".join(text.split("\n")[getattr(error, "line", 1) - 1 :][:1])
        fix = next((fix for slip, fix in _SLIPS.items() if re.search(slip, line)), "Text needs straight quotes.")
        raise RiverlensError(f"{path} is not valid TOML: {cause}. {fix}") from None
    for variable, value in environment.items():
        section, _, key = variable.removeprefix("RIVERLENS_").lower().partition("__")
        # A secret for a device that this site does not have must not bring the device into being.
        secret = key in ("username", "password") and section not in ("web", "global_camera")
        known = kind.model_fields.get(section)
        wanted = section in values or (known and (known.is_required() or not secret))
        if variable.startswith("RIVERLENS_") and key and wanted and isinstance(values.setdefault(section, {}), dict):
            values[section][key] = value
    return _validated(kind, values, path)


def write_site(path: Path, sections: Mapping[str, Mapping[str, Any]], header: str = "") -> None:
    """Writes the commented template with these values set. A value of None stays a comment."""
    given = {name: {key: value for key, value in keys.items() if value is not None} for name, keys in sections.items()}
    _validated(Site, {name: keys for name, keys in given.items() if keys}, path)
    lines, values = [], dict[str, Any]()
    for line in _TEMPLATE.read_text(encoding="utf-8").splitlines():
        setting, _, comment = line.removeprefix("# ").partition("  # ")
        key = setting.partition(" = ")[0]
        if setting.startswith("["):
            values = given.get(setting.strip("[] "), {})
            line = setting if values else line
        elif key in values:
            line = f"{key} = {tomlkit.item(values[key]).as_string()}"
            line = f"{line:<43}  # {comment}" if comment else line
        lines.append(line)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)  # it will hold passwords
    path.write_text(header + "\n".join(lines) + "\n", encoding="utf-8")


def why_read_only(path: Path) -> str | None:
    """A new file takes its place, so its folder must be writable too. Root respects a file that is marked read-only."""
    path = path.resolve()
    if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        return f"The site file {path} is read-only. Make it writable for riverlens, or edit it by hand."
    if not os.access(path.parent, os.W_OK):
        return f"The site file's folder {path.parent} is read-only. Make it writable for riverlens, or edit by hand."
    return None


def update_site(
    path: Path, section: str, values: Mapping[str, Any], zones: Sequence[Mapping[str, Any]] | None = None
) -> None:
    """Sets these keys and leaves the rest as it is, comments and line endings too. The file is never half written.

    A value of None removes its key. `zones` replace the file's.
    """
    path = path.resolve()
    with path.open(encoding="utf-8") as file:
        before, ending = file.read(), file.newlines if isinstance(file.newlines, str) else "\n"
    if problem := why_read_only(path):
        raise RiverlensError(problem)
    text = before.removeprefix("\ufeff").removesuffix("\n") + "\n"
    document = tomlkit.parse(_with_lines_for(text, section, [key for key in values if values[key] is not None]))
    table: Any = document.setdefault(section, {})
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
    after = document.as_string() if zones is None else _with_zones(document, zones)
    content = ("\ufeff" * before.startswith("\ufeff") + after).replace("\n", ending).encode()
    if len(content) > MOST_BYTES:
        raise RiverlensError(f"The site file would pass its limit of {MOST_BYTES:,} bytes. Draw fewer points.")
    _parsed(Site, after, path, os.environ)
    try:
        _replace(path, content)
    except OSError as error:
        raise RiverlensError(
            f"The site file {path} cannot be written, and is unchanged: {error.strerror}. "
            "Check the disk and the file's owner, or edit it by hand."
        ) from None


def _replace(path: Path, content: bytes) -> None:
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as draft:
            draft.write(content)
            draft.flush()
            os.fsync(handle)
        shutil.copymode(path, name)
        os.chown(name, path.stat().st_uid, path.stat().st_gid)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def _with_lines_for(text: str, section: str, keys: Iterable[str]) -> str:
    """Gives each new key its commented-out line, or one after the key before it, or after the section's heading.

    Left alone, tomlkit would put it below the comments that belong to the next section.
    """
    heading = re.search(rf"^[ \t]*\[{section}\].*$", text, re.MULTILINE)
    if not heading:
        return text
    # A line of an array of points also begins with a bracket.
    own, *rest = re.split(r"^(?=[ \t]*\[+[ \t]*[a-z\"'])", text[heading.end() :], maxsplit=1, flags=re.MULTILINE)
    after = 0
    for key in keys:
        line = re.compile(rf"^[ \t]*[\"']?{key}[\"']?[ \t]*=.*$", re.MULTILINE)
        if not line.search(own):
            commented = rf"^# ({key} = )(?:[-\d.]+|\[[-\d.,\[\] ]*\])(?= +#| *$)"
            own, found = re.subn(commented, r"\g<1>0", own, count=1, flags=re.MULTILINE)
            own = own if found else f"{own[:after]}\n{key} = 0{own[after:]}"
        after = next(line.finditer(own)).end()
    return "".join((text[: heading.end()], own, *rest))


def _with_zones(document: tomlkit.TOMLDocument, zones: Sequence[Mapping[str, Any]]) -> str:
    """A zone that is unchanged keeps its table, and one that is changed takes a table that is left over."""
    tables: Any = document.get("zones", [])
    if isinstance(tables, Array):
        document["zones"] = [_inline(zone) for zone in zones]
        return document.as_string()
    new = list(zones)
    left_over = []
    for table in tables:
        if table.unwrap() in new:
            new.remove(table.unwrap())
        else:
            left_over.append(table)
    for table in left_over:
        zone = new.pop(0) if new else {}
        for key in table.keys() - zone.keys():
            del table[key]
        table.update(zone)
        if not zone:
            table.comment(_GONE)  # only its heading goes: the comments under it may be the next table's
    kept = "".join(line for line in document.as_string().splitlines(keepends=True) if _GONE not in line)
    return kept + "".join(f"\n[[zones]]\n{tomlkit.dumps(zone)}" for zone in new)


def _inline(values: Mapping[str, Any]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _validated[File: BaseModel](kind: type[File], values: dict[str, Any], path: Path) -> File:
    try:
        return kind.model_validate(values, context={"folder": path.resolve().parent})
    except ValidationError as error:
        problems = error.errors()
        # A misspelt key is also a missing one, and the spelling is the cause.
        unknown = [problem for problem in problems if problem["type"] == "extra_forbidden"]
        raise RiverlensError(
            f"{path}: " + " ".join(_explained(kind, problem) for problem in (unknown or problems)[:_MOST_NAMED])
        ) from None


def _explained(kind: type[BaseModel], problem: Mapping[str, Any]) -> str:
    place = problem["loc"]
    name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place)[1:]
    if problem["type"] == "missing":
        needs = {"station": " with an id"} | dict.fromkeys(("database", "mqtt"), " with a url")
        return f"Add a [{name}] section{needs[name]}." if name in needs else f"{name} is missing; add it."
    if problem["type"] != "extra_forbidden":
        return f"{name}: {problem['msg'].removeprefix('Value error, ')}."
    sections = _section_keys(kind)
    siblings = list(sections) if len(place) == 1 else sections[place[0]]
    elsewhere = [f"{section}.{place[-1]}" for section, keys in sections.items() if place[-1] in keys]
    nearest = elsewhere or difflib.get_close_matches(place[-1].lower(), siblings, n=1, cutoff=0)
    return f"Unknown key {name}. Did you mean {' or '.join(nearest)}?"
