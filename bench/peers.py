"""The peers: each is a memory manager with one set of options."""

import os
from dataclasses import replace
from typing import NamedTuple

import build
from suite import Command

Arguments = list[str | int]


class Memory(NamedTuple):
    """How much a peer is given. With neither, it sizes itself."""

    heap_mib: float | None = None
    room_percent: int | None = None  # Over the live data.


# The kind of C build, and its options or environment.
EBB = {
    "ebb": ("ebb", ""),
    "ebb-none": ("ebb", "pause=none"),
    "ebb-incremental": ("ebb", "gc_threads=0"),
    "ebb-conservative": ("conservative", ""),
}
LIBGC = "ebb-libgc"  # Boehm's build, under ebb-run.
C_PEERS: dict[str, tuple[str, dict[str, str]]] = {
    **{peer: (kind, {"EBB_OPTIONS": options}) for peer, (kind, options) in EBB.items()},
    "mimalloc": ("malloc", {}),
    "boehm": ("boehm", {}),
    "boehm-nointerior": ("boehm", {"PEER_NO_INTERIOR": "1"}),
    "boehm-incremental": ("boehm", {"PEER_INCREMENTAL": "1"}),
    LIBGC: ("boehm", {"PEER_NO_INTERIOR": "1"}),
}
JVMS = {
    "java-serial": ["-XX:+UseSerialGC"],
    "java-parallel": ["-XX:+UseParallelGC"],
    "java-g1": ["-XX:+UseG1GC"],
    "java-zgc": ["-XX:+UseZGC"],
    "java-shenandoah": ["-XX:+UseShenandoahGC", "-XX:ShenandoahGCMode=generational"],
    "java-shenandoah-nongen": ["-XX:+UseShenandoahGC"],
}


def c_command(peer: str, program: str, sources: list[str], arguments: Arguments,
              memory: Memory = Memory()) -> Command:
    """`sources` are patterns under c/."""
    kind, env = C_PEERS[peer]
    heap_mib, room = memory
    if peer in EBB and (heap_mib or room):
        size = f"heap_max={round(heap_mib * 1024)}K" if heap_mib else f"headroom={room}%"
        env = {"EBB_OPTIONS": f"{size} {EBB[peer][1]}"}
    elif heap_mib:  # No maximum, at which Boehm would fail sooner than collect again.
        env = env | {"GC_INITIAL_HEAP_SIZE": f"{heap_mib:.0f}M"}
    elif room:  # It leaves twice what it scans, over this.
        env = env | {"GC_FREE_SPACE_DIVISOR": str(round(200 / room))}
    files = tuple(file for pattern in sources for file in sorted(build.C.glob(pattern)))
    prefix = [build.ebb_run()] if peer == LIBGC else []
    return Command([*prefix, build.c_program(program, kind, files), *arguments], env)


def java_command(peer: str, arguments: Arguments, heap_mib: float | None = None,
                 huge_pages: bool = False) -> Command:
    java, version, classes = build.java()
    flags = [f"-X{limit}{heap_mib:.0f}m" for limit in ("ms", "mx") if heap_mib]
    if huge_pages:
        flags.append("-XX:+UseTransparentHugePages")
    return Command([java, *JVMS[peer], *flags, "-cp", classes, *arguments], version=version)


def go_command(arguments: Arguments, memory: Memory = Memory()) -> Command:
    program, version = build.go()
    heap_mib, room = memory
    env = ({"GOGC": "off", "GOMEMLIMIT": f"{heap_mib:.0f}MiB"} if heap_mib
           else {"GOGC": str(room)} if room else {})
    return Command([program, *arguments], env, version)


def on_one_core(command: Command) -> Command:
    return replace(command, argv=["taskset", "-c", min(os.sched_getaffinity(0)), *command.argv])
