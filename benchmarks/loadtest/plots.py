"""Columns of a part's rows, drawn against its first."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import leather

from benchmarks.loadtest.report import Row


def draw(rows: Sequence[Row], titles: Mapping[str, str], file: Path) -> None:
    """One SVG, with a chart for each column that has a title."""
    grid, across = leather.Grid(), next(iter(rows[0]))
    for column, title in titles.items():
        chart, points = leather.Chart(title), [(row[across], row[column]) for row in rows]
        top = max(float(value) for _, value in points)
        chart.add_y_scale(0, 1.1 * top or 1)
        if isinstance(points[0][0], str):
            chart.add_columns(points)
        else:
            chart.add_x_scale(0, 1.05 * float(points[-1][0]))
            chart.add_line(points, stroke_color="#1f77b4")
            chart.add_dots(points, fill_color="#1f77b4")
        chart.add_x_axis(name=across.replace("_", " "))
        grid.add_one(chart)
    grid.to_svg(str(file))
