"""What the runner asks of a suite of benchmarks, and how one command is measured."""

import json
import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import build

# One measurement, and one line of a log: "suite", "workload", "peer" and "scale", then either
# "error", or "checksum" and the figures.
Run = dict[str, Any]
KILLED = 128 + 9


@dataclass(frozen=True)
class Command:
    """A program that ends its output with a checksum line and a JSON line, or prints nothing."""

    argv: Sequence[str | Path | int]
    env: dict[str, str] = field(default_factory=dict)
    version: str = ""  # Of the peer, for the log.
    repeats: int = 1  # Per round, for programs too short to time once.
    extra_seconds: int = 0  # Added to the time limit.


@dataclass(frozen=True)
class Settings:
    scale: int
    seconds: int  # For workloads that run for a given time.
    history: list[Run]  # The log so far.
    round_number: int  # From 0; a warm-up's is negative.


class Suite(ABC):
    name: str
    workloads: list[str]
    peers: list[str]
    default_peers: list[str]

    @abstractmethod
    def command(self, workload: str, peer: str, settings: Settings) -> Command | None:
        """Build what is needed. None if the pair does not apply; may raise build.Missing."""

    @abstractmethod
    def report(self, runs: list[Run]) -> str:
        """Markdown tables of this suite's runs, which all have one scale."""


def measure(command: Command, timeout: int) -> Run:
    limit = timeout + command.extra_seconds
    argv = [str(word) for word in (build.launcher(), limit, *command.argv)]
    child = subprocess.run(argv, env=os.environ | command.env, text=True, errors="replace",
                           capture_output=True)
    if child.returncode:
        output = child.stderr or child.stdout.strip().rpartition("\n")[0]
        why = f"exit status {child.returncode}"
        if child.returncode == KILLED:
            why = f"killed (limit {limit} s)"
        elif "outofmemory" in output.lower().replace(" ", ""):
            why = "out of memory"
        return {"error": why, "output": output[-300:]}
    *own, usage = [line for line in child.stdout.splitlines() if line]
    figures = {"checksum": own[-2].split()[-1], **json.loads(own[-1])} if own else {}
    return {**figures, **json.loads(usage), "version": command.version}


def read_log(path: Path) -> list[Run]:
    runs = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if not line.strip():
            continue
        try:
            run = json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"{path}:{number}: {error.msg}") from None
        if not isinstance(run, dict) or not {"suite", "workload", "peer", "scale"} <= run.keys():
            raise ValueError(f"{path}:{number}: not a benchmark run")
        runs.append(run)
    return runs
