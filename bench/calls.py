"""The suite made of c/calls.c: each public call alone."""

import re

import build
from suite import Command, Run, Settings, Suite
from tables import grouped, markdown, median, number

HUGE_MIB = 1024
# With a declaration that only permits inlining, and inlining off, each call goes to the library.
TWIN_FLAGS = ("-DEBB_INLINE=extern __inline__ __attribute__((gnu_inline))", "-fno-inline")
CALL = re.compile(r"\bebb_\w+", re.IGNORECASE)


def untimed(names: list[str]) -> list[str]:
    header = (build.INCLUDE / "ebb.h").read_text()
    declared = re.findall(r"^\w.*?\b(ebb_\w+)\(", header, re.MULTILINE)
    timed = CALL.findall(" ".join(names))
    return [name for name in declared if name not in timed]


class Calls(Suite):
    name = "calls"
    workloads = ["calls-tiny", "calls-huge"]
    peers = default_peers = ["inline-static", "inline-shared", "twin-static", "twin-shared"]

    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        form, library = peer.split("-")
        program = build.c_program(f"calls-{peer}", "ebb", (build.C / "calls.c",),
                                  TWIN_FLAGS if form == "twin" else (), library == "shared")
        ballast = [HUGE_MIB * settings.scale] if workload == "calls-huge" else []
        return Command([program, *ballast], {"EBB_OPTIONS": ""})

    def report(self, runs: list[Run]) -> str:
        columns = {f"{workload.removeprefix('calls-')} {peer}": own
                   for workload, sized in grouped(runs, "workload").items()
                   for peer, own in grouped(sized, "peer").items()}
        names = list({key: 0 for run in runs for key in run if CALL.match(key) or key[0] == "("})
        rows = [[name, *(number(median(own, name)) for own in columns.values())] for name in names]
        table = markdown(["ns per call", *columns], rows)
        missed = untimed(names)
        return f"{table}\n\nNot timed: {', '.join(missed)}" if missed else table
