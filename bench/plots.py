#!/usr/bin/python3
"""Usage: plots.py DIRECTORY, with a JSON list of runs on standard input.

Draws time against memory, and gap percentiles. It is a program of its own so that it runs on the
system's Python, which is the one that Debian's python3-matplotlib serves.
"""

import json
import sys
from pathlib import Path
from typing import Any

from suite import Run
from tables import grouped, having, median
from workloads import Programs

try:
    import matplotlib.figure  # type: ignore[import]
    import matplotlib.ticker  # type: ignore[import]
except ImportError:
    sys.exit("no plots without matplotlib: apt install python3-matplotlib")

PERCENTILES = {"50": "p50_us", "99": "p99_us", "99.9": "p999_us", "99.99": "p9999_us",
               "max": "max_gap_us"}
FAMILY_COLORS = {"ebb": "#0072b2", "mimalloc": "#555555", "boehm": "#d55e00", "go": "#009e73"}
MARKERS = "osD^vP<>X*hp"
LINES = ["-", "--", ":", "-."]
PANEL_INCHES, PANELS_PER_ROW = 2.7, 4


def styles(runs: list[Run]) -> dict[str, dict[str, Any]]:
    """A colour for each family of peers, and a shape for each of its members."""
    present = [peer for peer in Programs.peers if having(runs, peer=peer) and ":" not in peer]
    return {peer: {"color": color, "marker": MARKERS[i % len(MARKERS)], "label": peer,
                   "linestyle": LINES[i % len(LINES)], "zorder": 3 if family == "ebb" else 2}
            for family, color in FAMILY_COLORS.items()
            for i, peer in enumerate(peer for peer in present if peer.startswith(family))}


def draw_time_and_memory(axes: Any, peers: dict[str, list[Run]], style: dict[str, Any]) -> None:
    """A line through each peer's runs with more or less memory, with its default marked."""
    def point(peer: str) -> tuple[float, float]:
        return median(peers[peer], "rss_mib") or 0, median(peers[peer], "wall_ms") or 0

    for peer in style.keys() & peers.keys():
        curve = sorted(point(name) for name in peers
                       if name.partition(":")[0] == peer and not name.endswith(":one-core"))
        axes.plot(*zip(*curve), markevery=[curve.index(point(peer))], **style[peer])
    axes.set_xlim(0, axes.dataLim.x1 * 1.12)
    axes.set_ylim(0, axes.dataLim.y1 * 1.12)


def draw_gaps(axes: Any, peers: dict[str, list[Run]], style: dict[str, Any]) -> None:
    for peer in style.keys() & peers.keys():
        gaps = [(median(peers[peer], key) or 0) / 1e3 for key in PERCENTILES.values()]
        axes.plot(list(PERCENTILES), gaps, markersize=4, **style[peer])
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(matplotlib.ticker.FormatStrFormatter("%g"))


def draw(path: Path, runs: list[Run], panel: Any, x_label: str, y_label: str) -> None:
    workloads = [name for name in Programs.workloads if having(runs, workload=name)]
    if not workloads:
        return
    columns = min(len(workloads), PANELS_PER_ROW)
    rows = -(-len(workloads) // columns)
    figure = matplotlib.figure.Figure((PANEL_INCHES * columns + 2, PANEL_INCHES * rows + 0.5),
                                      layout="constrained")
    style = styles(runs)
    legend: dict[str, Any] = {}
    for index, name in enumerate(workloads, 1):
        axes = figure.add_subplot(rows, columns, index, title=name)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        panel(axes, grouped(having(runs, workload=name), "peer"), style)
        legend |= {line.get_label(): line for line in axes.lines}
    figure.supxlabel(x_label)
    figure.supylabel(y_label)
    figure.legend(handles=[legend[peer] for peer in style], loc="center left",
                  bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(path, dpi=100, bbox_inches="tight")
    print(f"drew {path}", file=sys.stderr)


def main(directory: Path) -> None:
    runs = having((run for run in json.load(sys.stdin) if "error" not in run),
                  suite=Programs.name, scale=1)
    directory.mkdir(parents=True, exist_ok=True)
    draw(directory / "time-and-memory.png", runs, draw_time_and_memory,
         "peak RSS, MiB (lower left is better)", "wall time, ms")
    draw(directory / "gaps.png", [run for run in runs if "max_gap_us" in run], draw_gaps,
         "percentile", "gap seen by the program, ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
