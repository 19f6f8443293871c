# SPDX-License-Identifier: MIT
"""usage: chart.py RESULTS.json OUT.svg

Draws the results of race.py.
"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The background is transparent, so each colour has to stand out from both white and near black.
OURS, PEERS, TEXT = "#2f81f7", "#9198a1", "#737c87"
TITLES = {
    "models": "Model to tensors",
    "pretrained": "from_pretrained",
    "archives": "PyTorch file to tensors",
    "raw": "File to buffer",
    "records": "Shuffled records",
}
FAULTS = {"wrong": "wrong result", "failed": "did not run", "skipped": "not measured"}
BAR_INCHES = 0.21
TITLE_BARS = 1.9

Row = dict[str, Any]


def _draw_row(axes: Axes, row: Row, top_rate: float, named: bool) -> None:
    entries = row["entries"]
    for place, entry in enumerate(entries):
        rate = entry.get("gb_per_s", 0)
        ours = entry.get("peer") is False
        label = FAULTS.get(entry["status"]) or f"{rate:.{1 if rate >= 10 else 2}f}"
        if "ratio_to_best_peer" in entry:
            label += f" ({entry['ratio_to_best_peer']:.2f}\N{MULTIPLICATION SIGN})"
        colour, weight = (OURS, "bold") if ours else (TEXT, "normal")
        axes.barh(place, rate, height=0.72, color=OURS if ours else PEERS, linewidth=0)
        axes.text(rate + top_rate / 40, place, label, va="center", color=colour, weight=weight)
        if named:
            name = entry["contender"]
            axes.text(-top_rate / 25, place, name, va="center", ha="right", color=colour)
    title = f"{TITLES[row['section']]}, {row['condition']}"
    axes.text(0, -1.1, title, va="center", color=TEXT, weight="bold")
    axes.set_xlim(0, top_rate * 1.65)
    axes.set_ylim(len(entries) - 0.5, -0.5 - TITLE_BARS)
    axes.set_axis_off()


def _figure(results: dict[str, Any]) -> Figure:
    sections: dict[str, list[Row]] = {}
    for row in results["rows"]:
        sections.setdefault(row["section"], []).append(row)
    heights = [len(rows[0]["entries"]) + TITLE_BARS for rows in sections.values()]
    inches = BAR_INCHES * sum(heights) + 0.4
    figure = Figure(figsize=(8.6, inches))
    grid = figure.add_gridspec(len(sections), 3, height_ratios=heights, hspace=0, wspace=0.03)
    grid.update(left=0.18, right=1, top=1, bottom=0.4 / inches)
    rates = [entry.get("gb_per_s", 0) for row in results["rows"] for entry in row["entries"]]
    for line, rows in enumerate(sections.values()):
        for column, row in enumerate(rows):
            _draw_row(figure.add_subplot(grid[line, column]), row, max(rates) or 1, column == 0)
    caption = f"GB/s to {results['machine']['device']}, set-up included. "
    caption += "In brackets: against the best peer."
    figure.text(0.18, 0.1 / inches, caption, color=TEXT)
    return figure


def draw(results: dict[str, Any], path: Path) -> None:
    with matplotlib.rc_context():
        matplotlib.rcParams["font.size"] = 9
        matplotlib.rcParams["font.sans-serif"] = ["Helvetica", "Arial", "DejaVu Sans"]
        matplotlib.rcParams["svg.fonttype"] = "none"
        matplotlib.rcParams["svg.hashsalt"] = "race"
        unstamped = {"Date": None, "Creator": None, "Format": None, "Type": None}
        _figure(results).savefig(path, format="svg", transparent=True, metadata=unstamped)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    draw(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
