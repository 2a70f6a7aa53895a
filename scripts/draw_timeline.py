#!/usr/bin/python3
"""Usage: draw_timeline.py TRACE.json PICTURE. Draws a timeline for docs/diagnostics.md."""

import json
import sys
from pathlib import Path

import matplotlib.figure  # type: ignore[import]

COLORS = {"pause": "#d55e00", "stopped": "#e69f00", "pacing": "#cc79a7", "marking": "#0072b2",
          "clearing references": "#000000", "sweeping": "#56b4e9", "evacuating": "#009e73"}


def main(trace: str, picture: str) -> None:
    events = json.loads(Path(trace).read_text())
    start = min(each["ts"] for each in events if each["ph"] != "M")
    tracks = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    figure = matplotlib.figure.Figure(figsize=(9, 3.6), layout="constrained")
    spans, sizes = figure.subplots(2, sharex=True)
    for name, color in COLORS.items():
        chosen = [each for each in events if each["name"] == name]
        if chosen:
            spans.barh([list(tracks).index(each["tid"]) for each in chosen],
                       [each["dur"] / 1000 for each in chosen],
                       left=[(each["ts"] - start) / 1000 for each in chosen],
                       color=color, edgecolor=color, linewidth=0.4, label=name)
    spans.set_yticks(range(len(tracks)), tracks.values())
    spans.legend(ncol=len(COLORS), loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False,
                 fontsize="small")
    heap = [each for each in events if each["name"] == "heap"]
    sizes.plot([(each["ts"] - start) / 1000 for each in heap],
               [each["args"]["bytes"] / 2**20 for each in heap], color="#555555", linewidth=0.8)
    sizes.set(xlabel="ms", ylabel="heap, MiB")
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])
