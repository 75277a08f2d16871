"""CSV files with a header."""

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from riverlens.core.errors import RiverlensError
from riverlens.core.sized import bounded_lines, read_at_most

MOST_BYTES = 100_000_000
"""A million ships."""
_HEADER_WITHIN_LINES = 100
_START_CHARACTERS = 20
"""UTF-16 and workbooks have a zero byte this early."""
_EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_THOUSANDS = r"-?[1-9]\d{0,2}[.,]\d{3}"
"""1,234 and 1.234 each have two meanings."""
_END = "#\uffff"
"""Read as a last row, unless an open quote has swallowed it."""


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    decimal_commas: bool = False
    """Whether the file has a number whose comma can only be a decimal one."""
    doubled: frozenset[str] = frozenset()
    """Names that several columns have."""

    def text(self, column: str) -> str:
        """Empty for an absent cell too, and for one that says N/A or the like."""
        if column in self.doubled:
            raise self.error(f"two columns are named {column}. Rename or remove one")
        text = self.cells.get(column, "").strip()
        return "" if text.lower() in _EMPTY else text

    def number(self, column: str, default: float | None = None) -> float:
        """An empty or absent cell gives `default`, or an error if there is none."""
        if not (text := self.text(column)) and default is not None:
            return default
        if ("." if self.decimal_commas else ",") in text and re.fullmatch(_THOUSANDS, text):
            whole, _, rest = text.replace(",", ".").partition(".")
            raise self.error(f"{column} is {text!r}, which has two meanings. Write {whole}{rest} or {whole}.{rest}0")
        try:
            if math.isfinite(value := float(text.replace(",", "."))):
                return value
        except ValueError:
            pass
        raise self.error(f"{column} is {self.cells.get(column, '')[:40]!r}. Write a plain number, such as 1234.5")

    def mmsi(self) -> int:
        # A spreadsheet turns 226000210 into 2.26E+08, which would be another ship.
        if not (match := re.fullmatch(r"(\d{1,10})(?:[.,]00?)?", self.text("mmsi"))):
            raise self.error(f"mmsi is {self.cells['mmsi'][:40]!r}. Write all its digits and nothing else")
        return int(match[1])

    def error(self, problem: str) -> RiverlensError:
        return RiverlensError(f"{self.path}, line {self.line}: {problem}.")


def read_rows(path: Path, required: Sequence[str], headless: bool = False) -> Iterator[Row]:
    """The rows below the first line that names the required columns, in any case and order.

    A `headless` file has those columns first, in that order, and any others after them.
    """
    # Text in another encoding does no harm in a column that is not read.
    text = read_at_most(path, MOST_BYTES, "a table").decode("utf-8-sig", "replace")
    if "\0" in text[:_START_CHARACTERS]:
        raise RiverlensError(f"{path} is UTF-16 (Excel's Unicode Text), a workbook, or damaged. Save it as UTF-8 CSV.")
    lines = bounded_lines(io.StringIO(text, newline=None), path)
    if headless:
        rows = (
            Row(path, number, dict(zip(required, line.split(","), strict=False)))
            for number, line in enumerate(lines, 1)
        )
        yield from (row for row in rows if any(map(str.strip, row.cells.values())))
        return
    last = 0
    try:
        above, delimiter, header = _header(path, lines, required)
        last, commas = above, delimiter != "," and _has_decimal_commas(text)
        doubled = frozenset(name for name, count in Counter(header).items() if count > 1)
        reader = csv.reader(itertools.chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            row = Row(path, last + 1, dict(zip(header, cells, strict=False)), commas, doubled)
            if cells and cells[-1].endswith(_END) and cells != [_END]:
                raise row.error("a quote is opened and never closed. Close it, or remove it")
            last = above + reader.line_num
            if any(map(str.strip, cells[len(header) :])):
                raise row.error(
                    "it has more cells than the header. Use a decimal point, and quote text that has commas"
                )
            if any(map(str.strip, cells)) and not cells[0].startswith("#"):
                if not set(required) <= set(row.cells):
                    raise row.error("it has fewer cells than the header. Complete the row or remove it")
                yield row
    except csv.Error:
        problem = f"a cell is over {csv.field_size_limit():,} characters. Look for a quote that is never closed"
        raise Row(path, last + 1, {}).error(problem) from None


def _header(path: Path, lines: Iterator[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """Its line's number, the delimiter, and the columns' names."""
    missing = list(required)
    for number, line in enumerate(itertools.islice(lines, _HEADER_WITHIN_LINES), 1):
        delimiter = max(",;\t|", key=line.count)
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        header = ["_".join(name.lower().split()) for name in cells]
        if not (missing := min(missing, [name for name in required if name not in header], key=len)):
            return number, delimiter, header
    lacks = f" It lacks {', '.join(missing)}." if len(missing) < len(required) else ""
    raise RiverlensError(f"{path} has no header with the columns {', '.join(required)}.{lacks} Save it as UTF-8 CSV.")


def _has_decimal_commas(text: str) -> bool:
    return bool(re.search(rf'(?<![^;\t|\n"]) ?(?!{_THOUSANDS}\b)-?\d{{1,20}},\d{{1,20}}(?![^;\t|\r\n"])', text))
