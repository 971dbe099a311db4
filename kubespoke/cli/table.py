"""Plain columns that never cut or fold a cell, so that each row can be grepped for."""

from collections.abc import Iterable, Mapping
from typing import Any

from kubespoke.cli.escaping import escaped


def table(columns: Mapping[str, str], entries: Iterable[Mapping[str, Any]]) -> str:
    """`columns` maps each heading to its cells' format. With no entries, the table is empty."""
    rows = [[cell.format_map(entry) for cell in columns.values()] for entry in entries]
    return "\n".join(aligned([columns.keys(), *rows])) if rows else ""


def aligned(rows: Iterable[Iterable[str]]) -> list[str]:
    """A line for each row of cells."""
    cells = [list(map(escaped, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
