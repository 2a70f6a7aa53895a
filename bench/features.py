"""The suite made of c/features: references, finalization and monitors in great numbers."""

import peers
from suite import Command, Run, Settings, Suite
from tables import CPU, LONGEST_PAUSE, OVER_GOAL, RSS, WALL, Column, by_peer, grouped

IN_BOEHM = ["weak", "finalizers"]
IN_JAVA = [*IN_BOEHM, "cleaners", "monitor",
           "young-plain", "young-weak", "young-weak-map", "young-finalizers"]
IN_SMALL_HEAP = ["backlog", "soft"]
SMALL_HEAP_MIB = 64
EBB_SOURCES = [f"features/{name}.c"
               for name in ("main", "lifetime", "ephemerons", "young", "locks", "tight")]

# By the first word of the workload's name.
COLUMNS = {
    "monitor": [Column("ns to enter and exit", "pair_ns")],
    "tight": [Column("share of its speed at 87% full", "speed_kept")],
    "young": [Column("µs per young collection", "young_us")],
    "ephemerons": [Column("ns per link", "link_ns"),
                   Column("ns per link at a quarter of the length", "quarter_link_ns"),
                   LONGEST_PAUSE],
}


class Features(Suite):
    name = "features"
    workloads = [*IN_JAVA, "young-handles", "young-coroutines", *IN_SMALL_HEAP,
                 "ephemerons-forward", "ephemerons-backward", "ephemerons-shuffled",
                 "tight-buffers", "tight-arrays", "tight-lists", "tight-keys"]
    default_peers = ["ebb", "pthread", "boehm-nointerior", "java-serial",
                     "java-parallel", "java-g1"]
    peers = [*default_peers, "ebb-none", "ebb-incremental", "boehm"]

    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        arguments: peers.Arguments = [workload, settings.scale]
        if peer in peers.EBB:
            heap_mib = SMALL_HEAP_MIB * settings.scale if workload in IN_SMALL_HEAP else None
            return peers.c_command(peer, "features", EBB_SOURCES, arguments, peers.Memory(heap_mib))
        if peer == "pthread" and workload == "monitor":
            return peers.c_command("ebb", "features", EBB_SOURCES, ["mutex", settings.scale])
        if peer in peers.JVMS and workload in IN_JAVA:
            return peers.java_command(peer, ["Features", *arguments])
        if peer in peers.C_PEERS and workload in IN_BOEHM:
            sources = ["features/main.c", "features/boehm.c"]
            return peers.c_command(peer, "features", sources, arguments)
        return None

    def report(self, runs: list[Run]) -> str:
        usual = [WALL, CPU, RSS, LONGEST_PAUSE, OVER_GOAL]
        return "\n\n".join(f"### {name}\n\n{by_peer(own, COLUMNS.get(name.split('-')[0], usual))}"
                           for name, own in grouped(runs, "workload").items())
