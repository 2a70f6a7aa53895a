"""The peers: each is a memory manager with one set of options."""

import build
from suite import Command

Arguments = list[str | int]

# The kind of C build, and its options or environment.
EBB = {
    "ebb": ("ebb", ""),
    "ebb-none": ("ebb", "pause=none"),
    "ebb-incremental": ("ebb", "gc_threads=0"),
    "ebb-conservative": ("conservative", ""),
}
C_PEERS: dict[str, tuple[str, dict[str, str]]] = {
    **{peer: (kind, {"EBB_OPTIONS": options}) for peer, (kind, options) in EBB.items()},
    "mimalloc": ("malloc", {}),
    "boehm": ("boehm", {}),
    "boehm-nointerior": ("boehm", {"PEER_NO_INTERIOR": "1"}),
    "boehm-incremental": ("boehm", {"PEER_INCREMENTAL": "1"}),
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
              heap_mib: float | None = None) -> Command:
    """`sources` are patterns under c/."""
    kind, env = C_PEERS[peer]
    if heap_mib and peer in EBB:
        env = {"EBB_OPTIONS": f"heap_max={round(heap_mib * 1024)}K {EBB[peer][1]}"}
    elif heap_mib:
        env = env | {f"GC_{k}_HEAP_SIZE": f"{heap_mib:.0f}M" for k in ("INITIAL", "MAXIMUM")}
    files = tuple(file for pattern in sources for file in sorted(build.C.glob(pattern)))
    return Command([build.c_program(program, kind, files), *arguments], env)


def java_command(peer: str, arguments: Arguments, heap_mib: float | None = None,
                 huge_pages: bool = False) -> Command:
    java, version, classes = build.java()
    flags = [f"-X{limit}{heap_mib:.0f}m" for limit in ("ms", "mx") if heap_mib]
    if huge_pages:
        flags.append("-XX:+UseTransparentHugePages")
    return Command([java, *JVMS[peer], *flags, "-cp", classes, *arguments], version=version)


def go_command(arguments: Arguments, heap_mib: float | None = None) -> Command:
    program, version = build.go()
    env = {"GOGC": "off", "GOMEMLIMIT": f"{heap_mib:.0f}MiB"} if heap_mib else {}
    return Command([program, *arguments], env, version)
