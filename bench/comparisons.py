"""ebb beside each peer over all the programs: the figures that the README's headline rests on."""

import statistics

from suite import Run
from tables import BASE, CPU, RSS, WALL, grouped, having, markdown, number, ratio

BOEHM = "boehm-nointerior"
COMPARISONS = {
    "Boehm, given ebb's memory": (BASE, f"{BOEHM}:held"),
    "Boehm, with ebb held to its memory": (f"{BASE}:held", BOEHM),
    "Boehm, as it sizes itself": (BASE, BOEHM),
    "Boehm, both on one core": (f"{BASE}:one-core", f"{BOEHM}:one-core"),
    "mimalloc": (BASE, "mimalloc"),
    "Go, given ebb's memory": (BASE, "go:held"),
    "Go, as it sizes itself": (BASE, "go"),
    "OpenJDK's G1, given ebb's memory": (BASE, "java-g1:held"),
    "ebb's libgc": (BASE, "ebb-libgc"),
}


def ratios(runs: list[Run], above: str, below: str, key: str) -> dict[str, float]:
    """By workload, for those that both completed."""
    found = {workload: ratio(having(own, peer=above), having(own, peer=below), key)
             for workload, own in grouped(runs, "workload").items()}
    return {workload: value for workload, value in found.items() if value}


def mean(values: dict[str, float]) -> str:
    return number(statistics.geometric_mean(values.values()))


def comparison_tables(runs: list[Run]) -> list[str]:
    summary, columns = [], {}
    for title, (ours, theirs) in COMPARISONS.items():
        if not (speeds := ratios(runs, theirs, ours, WALL.key)):
            continue
        columns[ours if theirs == BOEHM and ours != BASE else theirs] = speeds
        worst = min(speeds, key=lambda workload: speeds[workload])
        summary.append([title, str(len(speeds)), mean(speeds), f"{number(speeds[worst])} ({worst})",
                        *(mean(ratios(runs, ours, theirs, c.key)) for c in (RSS, CPU))])
    if not summary:
        return []
    each = [[workload, *(number(speeds.get(workload)) for speeds in columns.values())]
            for workload in grouped(runs, "workload")]
    return ["### ebb's speed as a multiple of each peer's", markdown(["", *columns], each),
            "### ebb over each peer, in geometric mean",
            markdown(["beside", "workloads", "speed", "at worst", "RSS", "CPU time"], summary)]
