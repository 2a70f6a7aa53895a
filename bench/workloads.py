"""The suites made of c/workloads: whole programs, timed from start to end."""

import statistics
from dataclasses import replace

import build
import peers
from suite import Command, Run, Settings, Suite
from tables import (BASE, CPU, LONGEST_PAUSE, MIB, OVER_GOAL, RSS, WALL, Column, by_peer, grouped,
                    having, markdown, median, number, ratio)

# The most that is live at once, in MiB at scale 1, with a header word on each object.
LIVE_MIB = {
    "trees": 24, "gcbench": 16, "ring": 245, "cache": 283,
    "persistent": 27, "rewire": 42, "buffers": 55, "parse": 22, "pipeline": 22, "phases": 55,
}
CLASSIC = ["trees", "gcbench", "ring", "cache"]
VARIED = ["persistent", "rewire", "buffers", "parse", "pipeline", "phases"]
TIGHT_FACTOR = 1.3
SMALL_CAP_MIB, LARGE_CAP_MIB = 128, 768
STARTS = 21

FIGURES = [
    WALL, CPU, RSS,
    Column("gap p99.9 µs", "p999_us", 1, False), Column("gap p99.99 µs", "p9999_us", 1, False),
    Column("longest gap ms", "max_gap_us", 1e3),
]
COLLECTOR_FIGURES = [
    LONGEST_PAUSE, OVER_GOAL,
    Column("all pauses ms", "pause_total_ns", 1e6, False),
    Column("last marking ms", "mark_ns", 1e6, False),
    Column("young", "young_collections", 1, False), Column("full", "full_collections", 1, False),
    Column("live MiB", "live_bytes", MIB, False), Column("moved MiB", "moved_bytes", MIB, False),
    Column("stalls", "memory_stalls", 1, False), Column("compactions", "compactions", 1, False),
]


def heap_limit(mode: str, workload: str, settings: Settings) -> float | None:
    """In MiB, for the part of a peer's name after the colon."""
    if not mode:
        return None
    if mode == "tight":
        return TIGHT_FACTOR * LIVE_MIB[workload] * settings.scale
    if mode == "held":
        own = having(settings.history, workload=workload, peer=BASE, scale=settings.scale)
        rss = median(own, "rss_mib")
        if rss is None:
            raise build.Missing("it is held to ebb's RSS, so run ebb too, or into the same --log")
        return rss
    is_small = 2 * LIVE_MIB[workload] <= SMALL_CAP_MIB
    return (SMALL_CAP_MIB if is_small else LARGE_CAP_MIB) * settings.scale


def c_workload(peer: str, arguments: peers.Arguments, heap_mib: float | None) -> Command:
    return peers.c_command(peer, "workloads", ["workloads/*.c"], arguments, heap_mib)


def workload_tables(runs: list[Run], columns: list[Column]) -> list[str]:
    parts = []
    for workload, own in grouped(runs, "workload").items():
        parts += [f"### {workload}", by_peer(own, columns)]
        if counted := [run for run in own if LONGEST_PAUSE.key in run]:
            parts.append(by_peer(counted, COLLECTOR_FIGURES))
    return parts


def summary(runs: list[Run], column: Column) -> list[str]:
    workloads = list(grouped(runs, "workload"))
    rows = []
    for peer, own in grouped(runs, "peer").items():
        times = {name: ratio(having(own, workload=name), having(runs, workload=name, peer=BASE),
                             column.key) for name in workloads}
        varied = [value for name in VARIED if (value := times.get(name))]
        mean = statistics.geometric_mean(varied) if len(varied) == len(VARIED) else None
        if peer != BASE and any(times.values()):
            rows.append([peer, *map(number, times.values()), number(mean)])
    if not rows or len(workloads) == 1:
        return []
    return [f"### {column.title}, as a multiple of ebb's",
            markdown(["peer", *workloads, "geometric mean of the varied six"], rows)]


class Programs(Suite):
    """Every peer, in every language."""

    name = "programs"
    workloads = CLASSIC + VARIED
    peers = [*peers.C_PEERS, "ebb:tight", "boehm:cap", "boehm-nointerior:cap", "go", "go:cap",
             *(jvm + mode for jvm in peers.JVMS for mode in ("", ":held", ":cap", ":cap-thp"))]
    default_peers = ["ebb", "mimalloc", "boehm-nointerior", "go", "java-g1:held"]

    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        peer, _, mode = peer.partition(":")
        arguments: peers.Arguments = [workload, settings.scale]
        if peer in peers.JVMS:
            build.java()  # Its absence matters more than that of a run of ebb.
            heap_mib = heap_limit(mode, workload, settings)
            return peers.java_command(peer, ["Workloads", *arguments], heap_mib, mode == "cap-thp")
        if peer == "go":
            return peers.go_command(arguments, heap_limit(mode, workload, settings))
        return c_workload(peer, arguments, heap_limit(mode, workload, settings))

    def report(self, runs: list[Run]) -> str:
        summaries = [part for column in (WALL, CPU, RSS) for part in summary(runs, column)]
        return "\n\n".join(workload_tables(runs, FIGURES) + summaries)


class Collected(Suite):
    """Programs whose objects are shared or form cycles, for the collectors in C."""

    name = "collected"
    workloads = ["documents", "server", "hamt"]
    peers = [peer for peer in peers.C_PEERS if peer != "mimalloc"]
    default_peers = ["ebb", "boehm-nointerior"]

    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        return c_workload(peer, [workload, settings.scale], None)

    def report(self, runs: list[Run]) -> str:
        return "\n\n".join(workload_tables(runs, FIGURES))


class Strain(Suite):
    """Threads, one huge array, fragmentation and a huge old heap, for the peers in C."""

    name = "strain"
    workloads = ["threads1", "threads2", "threads4", "array", "fragment", "beside"]
    peers = list(peers.C_PEERS)
    default_peers = ["ebb", "mimalloc", "boehm-nointerior"]

    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        if workload in ("fragment", "beside"):
            command = c_workload(peer, [workload, settings.scale, settings.seconds], None)
            return replace(command, extra_seconds=settings.seconds)
        name = workload.rstrip("0123456789")
        threads = workload.removeprefix(name)
        return c_workload(peer, [name, settings.scale, *([threads] if threads else [])], None)

    def report(self, runs: list[Run]) -> str:
        runs = [run | {"rss_per_live": run["rss_mib"] / run["live_mib"]} if "live_mib" in run
                else run for run in runs]
        parts = workload_tables(runs, [*FIGURES, Column("RSS / live", "rss_per_live", 1, False),
                                       Column("allocated MiB", "made_mib"),
                                       Column("slowest 100 ms", "slowest_share", 1, False),
                                       Column("median 100 ms", "median_share", 1, False)])
        rows = []
        for peer, own in grouped(runs, "peer").items():
            speeds = [ratio(having(own, workload="threads1"), having(own, workload=name), WALL.key)
                      for name in ("threads2", "threads4")]
            if any(speeds):
                rows.append([peer, *map(number, speeds)])
        if rows:
            parts += ["### Speed, as a multiple of one thread's",
                      markdown(["peer", "2 threads", "4 threads"], rows)]
        return "\n\n".join(parts)


class StartUp(Suite):
    """A whole process that allocates one object."""

    name = "start-up"
    workloads = ["hello"]
    peers = [*peers.C_PEERS, "go", *peers.JVMS]
    default_peers = ["ebb", "mimalloc", "boehm-nointerior", "go", "java-serial"]

    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        if peer in peers.JVMS:
            command = peers.java_command(peer, ["Hello"])
        elif peer == "go":
            command = peers.go_command([workload])
        else:
            command = peers.c_command(peer, workload, ["hello.c"], [])
        return replace(command, repeats=STARTS)

    def report(self, runs: list[Run]) -> str:
        return "\n\n".join(workload_tables(runs, [Column("wall ms", "process_ms"), CPU, RSS]))


def growth(runs: list[Run]) -> str:
    """Time and memory per object at each larger scale, against scale 1."""
    rows = []
    for scale, scaled in grouped(having(runs, suite=Programs.name), "scale").items():
        for workload, own in grouped(scaled, "workload").items():
            for peer, large in grouped(own, "peer").items():
                small = having(runs, workload=workload, peer=peer, scale=1)
                times, memory = ratio(large, small, WALL.key), ratio(large, small, RSS.key)
                if scale > 1 and times and memory:
                    rows.append([workload, peer, str(scale), number(times / scale),
                                 number(memory / scale)])
    header = ["workload", "peer", "scale", "time per object", "memory per object"]
    return f"## Growth, as a multiple of scale 1\n\n{markdown(header, rows)}" if rows else ""
