"""The suites made of c/workloads: whole programs, timed from start to end."""

from dataclasses import replace

import build
import peers
from comparisons import BOEHM, COMPARISONS, comparison_tables
from suite import Command, Run, Settings, Suite
from tables import (BASE, CPU, LONGEST_PAUSE, MIB, OVER_GOAL, RSS, WALL, Column, by_peer, grouped,
                    having, markdown, median, number, ratio)

IN_EVERY_LANGUAGE = ["trees", "gcbench", "ring", "cache", "persistent", "rewire", "buffers",
                     "parse", "pipeline", "phases", "tables", "lists", "timers"]
NEVER_FREED = ["documents", "server", "hamt"]  # Their objects are shared, or form cycles.
ROOMS = [25, 100, 200]  # For the curves of time against memory.
BOEHM_HEAP_PER_RSS = 0.92  # Its tables come on top of its heap.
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


def earlier_figure(key: str, workload: str, peer: str, settings: Settings) -> float:
    value = median(having(settings.history, workload=workload, peer=peer, scale=settings.scale),
                   key)
    if value is None:
        raise build.Missing(f"it depends on {peer}'s figures for `{workload}`, so run that too, "
                            "or into the same --log")
    return value


def memory_for(peer: str, mode: str, workload: str, settings: Settings) -> peers.Memory:
    """`mode` is the part of a peer's name after the colon."""
    if mode.startswith("room"):
        return peers.Memory(room_percent=int(mode.removeprefix("room")))
    if not mode.startswith("held"):
        return peers.Memory()
    rss = earlier_figure(RSS.key, workload, BOEHM if peer == BASE else BASE, settings)
    return peers.Memory(rss * BOEHM_HEAP_PER_RSS if peer == BOEHM else rss)


def c_workload(peer: str, arguments: peers.Arguments,
               memory: peers.Memory = peers.Memory()) -> Command:
    return peers.c_command(peer, "workloads", ["workloads/*.c"], arguments, memory)


def workload_tables(runs: list[Run], columns: list[Column]) -> list[str]:
    parts = []
    for workload, own in grouped(runs, "workload").items():
        parts += [f"### {workload}", by_peer(own, columns)]
        if counted := [run for run in own if LONGEST_PAUSE.key in run]:
            parts.append(by_peer(counted, COLLECTOR_FIGURES))
    return parts


class Programs(Suite):
    """Every peer, in every language."""

    name = "programs"
    workloads = IN_EVERY_LANGUAGE + NEVER_FREED
    curves = [f"{peer}:room{room}" for peer in (BASE, BOEHM, "go") for room in ROOMS]
    # One that is held to another's memory comes after it.
    peers = [*peers.C_PEERS, "go", *(f"{peer}:{mode}" for mode in ("held", "one-core")
                                     for peer in (BASE, BOEHM, "go")),
             *(jvm + mode for jvm in peers.JVMS for mode in ("", ":held", ":held-thp")), *curves]
    default_peers = [*{peer for pair in COMPARISONS.values() for peer in pair}, *curves]

    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        if workload in NEVER_FREED and peer.startswith(("mimalloc", "java")):
            return None
        if peer in self.curves and settings.round_number:
            return None  # A point of a curve is run once.
        peer, _, mode = peer.partition(":")
        arguments: peers.Arguments = [workload, settings.scale]
        if peer in peers.JVMS:
            build.java()  # Its absence matters more than that of a run of ebb.
        memory = memory_for(peer, mode, workload, settings)
        if peer in peers.JVMS:
            return peers.java_command(peer, ["Workloads", *arguments], memory.heap_mib,
                                      mode == "held-thp")
        command = (peers.go_command(arguments, memory) if peer == "go"
                   else c_workload(peer, arguments, memory))
        return peers.on_one_core(command) if mode == "one-core" else command

    def report(self, runs: list[Run]) -> str:
        runs = [run for run in runs if run["peer"] not in self.curves]
        return "\n\n".join(workload_tables(runs, FIGURES) + comparison_tables(runs))


class Arrivals(Suite):
    """`server`, with requests that arrive at half the rate that Boehm can serve."""

    name = "arrivals"
    workloads = ["latency"]
    peers = [*(peer for peer in peers.C_PEERS if peer != "mimalloc"), "go"]
    default_peers = [BASE, BOEHM, "go"]

    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        period = round(2 * earlier_figure("request_ns", "server", BOEHM, settings))
        arguments: peers.Arguments = ["server", settings.scale, period]
        return peers.go_command(arguments) if peer == "go" else c_workload(peer, arguments)

    def report(self, runs: list[Run]) -> str:
        quantiles = {"median": "p50_us", "p99": "p99_us", "p99.9": "p999_us",
                     "longest": "max_gap_us"}
        columns = [Column(f"{title} ms", key, 1e3) for title, key in quantiles.items()]
        return "\n\n".join(workload_tables(runs, [*columns, RSS]))


class Strain(Suite):
    """Threads, one huge array, fragmentation and a huge old heap, for the peers in C."""

    name = "strain"
    workloads = ["threads1", "threads2", "threads4", "array", "fragment", "beside"]
    peers = list(peers.C_PEERS)
    default_peers = ["ebb", "mimalloc", "boehm-nointerior"]

    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        if workload in ("fragment", "beside"):
            command = c_workload(peer, [workload, settings.scale, settings.seconds])
            return replace(command, extra_seconds=settings.seconds)
        name = workload.rstrip("0123456789")
        threads = workload.removeprefix(name)
        return c_workload(peer, [name, settings.scale, *([threads] if threads else [])])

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
