"""Medians of runs, and Markdown tables of them."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from suite import Run

BASE = "ebb"
MIB = 1 << 20


class Column(NamedTuple):
    title: str
    key: str
    divisor: float = 1
    with_ratio: bool = True


WALL = Column("wall ms", "wall_ms")
CPU = Column("CPU ms", "cpu_ms")
RSS = Column("peak RSS MiB", "rss_mib")
LONGEST_PAUSE = Column("longest pause ms", "pause_max_ns", 1e6, False)
OVER_GOAL = Column("pauses over goal", "pauses_over_goal", 1, False)


def grouped(runs: Iterable[Run], key: str) -> dict[Any, list[Run]]:
    groups: dict[Any, list[Run]] = {}
    for run in runs:
        groups.setdefault(run[key], []).append(run)
    return groups


def having(runs: Iterable[Run], **fields: object) -> list[Run]:
    return [run for run in runs if all(run[key] == value for key, value in fields.items())]


def median(runs: Iterable[Run], key: str) -> float | None:
    values = [run[key] for run in runs if key in run]
    return float(statistics.median(values)) if values else None


def ratio(runs: list[Run], base: list[Run], key: str) -> float | None:
    value, base_value = median(runs, key), median(base, key)
    return value / base_value if value is not None and base_value else None


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def cell(column: Column, runs: list[Run], base: list[Run]) -> str:
    value, times = median(runs, column.key), ratio(runs, base, column.key)
    text = "" if value is None else number(value / column.divisor)
    if column.with_ratio and times is not None and runs is not base:
        text += f" ({times:.2f}×)"
    return text


def run_count(runs: list[Run]) -> str:
    errors = [run["error"] for run in runs if "error" in run]
    return f"{len(runs) - len(errors)} of {len(runs)}: {errors[0]}" if errors else str(len(runs))


def by_peer(runs: list[Run], columns: Sequence[Column]) -> str:
    """One workload's medians, with ratios against ebb. Columns that nobody has are left out."""
    peers = grouped(runs, "peer")
    columns = [column for column in columns if median(runs, column.key) is not None]
    rows = [[peer, run_count(own), *(cell(c, own, peers.get(BASE, [])) for c in columns)]
            for peer, own in peers.items()]
    return markdown(["peer", "runs", *(column.title for column in columns)], rows)
