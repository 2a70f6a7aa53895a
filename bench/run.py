#!/usr/bin/env python3
"""Build the benchmarks, run them beside every installed peer, and print Markdown tables.

    run.py                                    the usual comparison, with plots in docs/
    run.py -w ring cache -p 'ebb*' go -n 5    some workloads and peers
    run.py -w features --log all.jsonl        a whole suite, added to a log
    run.py --report all.jsonl --plots docs    tables and plots from logs alone
"""

import argparse
import json
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import build
from calls import Calls
from features import Features
from libgc import Libgc
from suite import Run, Settings, Suite, measure, read_log
from tables import grouped, having
from workloads import Arrivals, Programs, StartUp, Strain, growth

SUITES: list[Suite] = [
    Programs(), Arrivals(), StartUp(), Strain(), Features(), Calls(), Libgc()]
DEFAULT_WORKLOADS = [Programs.name, Arrivals.name, StartUp.name, Libgc.name]

Pair = tuple[Suite, str, str]  # With a workload and a peer.


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    contents = "\n\n".join(f"{suite.name}\n  workloads: {' '.join(suite.workloads)}\n"
                           f"  peers: {' '.join(suite.peers)}" for suite in SUITES)
    parser = argparse.ArgumentParser(description=__doc__, epilog=contents,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("-w", "--workloads", nargs="+", help="names or patterns of workloads or suites")
    add("-p", "--peers", nargs="+", help="names or patterns (default: the main ones)")
    add("-n", "--runs", type=positive, default=3, help="rounds to keep (default: 3)")
    add("--warm-ups", type=int, default=1, help="rounds to discard first (default: 1)")
    add("-s", "--scale", type=positive, default=1, help="multiply live data and work by this")
    add("--seconds", type=positive, default=60, help="for `fragment` and `beside` (default: 60)")
    add("-t", "--timeout", type=positive, help="seconds per run (default: 60 times the scale)")
    add("--log", type=Path, help="append every kept run to this file as a JSON line")
    add("--report", type=Path, nargs="+", metavar="LOG", help="run nothing; report these logs")
    add("--plots", type=Path, metavar="DIRECTORY", help="draw the two plots there")
    add("--build-only", action="store_true", help="run nothing")
    return parser.parse_args()


def matches(patterns: list[str], *names: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns for name in names)


def select(workloads: list[str], peers: list[str] | None) -> list[Pair]:
    pairs = [(suite, workload, peer) for suite in SUITES
             for workload in suite.workloads if matches(workloads, workload, suite.name)
             for peer in suite.peers if matches(peers or suite.default_peers, peer)]
    for pattern in [*workloads, *(peers or [])]:
        if not any(matches([pattern], suite.name, *names) for suite, *names in pairs):
            raise ValueError(f"nothing to run matches '{pattern}'; --help lists the names")
    return pairs


def run_rounds(pairs: list[Pair], args: argparse.Namespace, log: Path) -> list[Run]:
    """Every pair runs once a round, so that a drift in the machine's speed touches all alike."""
    history = read_log(log) if log.exists() else []
    kept, skipped = [], set()
    for round_number in range(-args.warm_ups, args.runs):
        settings = Settings(args.scale, args.seconds, history, round_number)
        for suite, workload, peer in pairs:
            try:
                command = suite.command(workload, peer, settings)
            except build.Missing as why:
                skipped.add(f"skipped {peer}: {why}")
                continue
            if not command or args.build_only:
                continue
            names = {"suite": suite.name, "workload": workload, "peer": peer, "scale": args.scale}
            runs = [names | measure(command, args.timeout or 60 * args.scale)
                    for _ in range(command.repeats)]
            history.extend(runs)
            last = runs[-1]
            outcome = (f"{last['error']}\n{last['output']}" if "error" in last
                       else f"{last['process_ms']:.0f} ms")
            stage = "warm-up" if round_number < 0 else f"{round_number + 1}/{args.runs}"
            print(stage, workload, peer, outcome, file=sys.stderr)
            if round_number >= 0:
                kept += runs
                with log.open("a") as file:
                    file.writelines(json.dumps(run) + "\n" for run in runs)
    print(*sorted(skipped), sep="\n", file=sys.stderr)
    return kept


def print_tables(runs: list[Run]) -> None:
    for suite in SUITES:
        for scale, own in grouped(having(runs, suite=suite.name), "scale").items():
            title = suite.name if scale == 1 else f"{suite.name}, scale {scale}"
            print(f"## {title}\n\n{suite.report(own)}\n")
    versions = sorted({run["version"] for run in runs if run.get("version")})
    print(*filter(None, [growth(runs), "; ".join(versions)]), sep="\n\n")


def faults(runs: list[Run]) -> list[str]:
    """Checksums that differ, and failures of ebb. Another peer's failure is only a result."""
    found = {f"{run['workload']} failed on {run['peer']}: {run['error']}" for run in runs
             if "error" in run and (run["peer"].startswith("ebb") or run["suite"] == Calls.name)}
    for scaled in grouped((run for run in runs if "checksum" in run), "scale").values():
        for workload, own in grouped(scaled, "workload").items():
            sums = {value: list(grouped(same, "peer"))
                    for value, same in grouped(own, "checksum").items()}
            if len(sums) > 1:
                found.add(f"{workload}: checksums differ: {sums}")
    return sorted(found)


def main(args: argparse.Namespace) -> str | None:
    plots = args.plots
    if args.report:
        runs = [run for log in args.report for run in read_log(log)
                if matches(args.workloads or ["*"], run["workload"], run["suite"])
                and matches(args.peers or ["*"], run["peer"])]
    else:
        pairs = select(args.workloads or DEFAULT_WORKLOADS, args.peers)
        build.launcher()
        log = args.log or build.OUT / "last.jsonl"
        if not (args.log or args.build_only):
            log.write_text("")
        runs = run_rounds(pairs, args, log)
        if not (args.workloads or args.peers or args.scale > 1):
            plots = plots or build.ROOT / "docs"
    print_tables(runs)
    if plots and runs:
        subprocess.run([build.BENCH / "plots.py", plots], input=json.dumps(runs).encode())
    return "\n".join(faults(runs)) or None


if __name__ == "__main__":
    try:
        sys.exit(main(parse_arguments()))
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"run.py: {error}")
