"""Unmodified programs on Debian's Boehm collector, and under ebb-run.

As a script, `libgc.py COMMAND...` samples the command with perf and prints the CPU time that all
its threads spent in libgc.so.1 and in memset, with which both libraries clear memory.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import build
from suite import Command, Run, Settings, Suite
from tables import CPU, RSS, Column, grouped, having, markdown, median, number, ratio

CLIENTS = build.ROOT / "compat" / "libgc" / "clients"
# Each client's program, and its Debian package.
PROGRAMS = {"w3m": ("w3m", "w3m"), "poke": ("poke", "poke"), "nix": ("nix-instantiate", "nix-bin"),
            "neko": ("neko", "neko"), "ecl": ("ecl", "ecl"), "guile": ("guile-3.0", "guile-3.0")}
OURS, THEIRS, SAMPLED = "ebb-run", "libgc1", ":perf"
PROCESS = Column("wall ms", "process_ms")
LIBRARY = Column("ms in the library", "library_ms")
RSS_FACTOR, RSS_EXTRA_MIB = 1.25, 16


def require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise build.Missing(f"{program} is missing: apt install {package}")


def comparison(runs: list[Run], column: Column) -> list[str]:
    """One row per workload, with Boehm's figure over ebb's."""
    rows, ratios = [], []
    for workload, own in grouped(runs, "workload").items():
        ours, theirs = ([run for run in own if run["peer"].startswith(peer)]
                        for peer in (OURS, THEIRS))
        if times := ratio(theirs, ours, column.key):
            ratios.append(times)
            rows.append([workload, *(number(median(r, column.key)) for r in (theirs, ours)),
                         number(times)])
    if not rows:
        return []
    rows.append(["geometric mean", "", "", number(statistics.geometric_mean(ratios))])
    return [markdown([column.title, "Boehm", OURS, "ratio"], rows)]


def memory(runs: list[Run]) -> list[str]:
    rows = []
    for workload, own in grouped(runs, "workload").items():
        ours, theirs = (median(having(own, peer=peer), RSS.key) for peer in (OURS, THEIRS))
        if ours and theirs:
            rows.append([workload, *map(number, (theirs, ours,
                                                 RSS_FACTOR * theirs + RSS_EXTRA_MIB))])
    return [markdown([RSS.title, "Boehm", OURS, "allowed"], rows)] if rows else []


class Libgc(Suite):
    name = "libgc"
    workloads = list(PROGRAMS)
    peers = default_peers = [OURS, THEIRS, OURS + SAMPLED, THEIRS + SAMPLED]

    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        prefix: list[str | Path | int] = [build.ebb_run()] if peer.startswith(OURS) else []
        require(*PROGRAMS[workload])
        if peer.endswith(SAMPLED):
            require("perf", "linux-perf")
            prefix = [sys.executable, __file__, *prefix]
        return Command([*prefix, CLIENTS / "check", workload]) if settings.scale == 1 else None

    def report(self, runs: list[Run]) -> str:
        timed = [run for run in runs if not run["peer"].endswith(SAMPLED)]
        return "\n\n".join([*comparison(timed, PROCESS), *comparison(runs, LIBRARY),
                            *comparison(timed, CPU), *memory(timed)])


def library_ms(command: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "samples"
        subprocess.run(["perf", "record", "-qN", "-e", "cpu-clock:u", "-c", "1000000", "-o", data,
                        *command], check=True)
        samples = subprocess.run(["perf", "script", "-i", data, "-F", "ip,sym,dso"], check=True,
                                 capture_output=True, text=True, errors="replace").stdout
    return sum("/libgc.so" in line or "memset" in line for line in samples.splitlines())


if __name__ == "__main__":
    print("checksum sampled", json.dumps({LIBRARY.key: library_ms(sys.argv[1:])}), sep="\n")
