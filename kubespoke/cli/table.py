"""Plain columns that never cut or fold a cell, so that each row can be grepped for."""

from collections.abc import Iterable, Mapping
from typing import Any

from kubespoke.cli.escaping import escaped


def table(columns: Mapping[str, str], entries: Iterable[Mapping[str, Any]]) -> str:
    """`columns` maps each heading to its cells' format. With no entries, the table is empty."""
    rows = [[escaped(cell.format_map(entry)) for cell in columns.values()] for entry in entries]
    if not rows:
        return ""
    rows.insert(0, list(columns))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
