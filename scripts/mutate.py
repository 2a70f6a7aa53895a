"""Removes each safeguard in tests/mutants.toml in turn, and requires its test to fail.

usage: mutate.py [PATTERN...]   only the mutants whose names match one of these
"""

import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / "build-mutants"
SOURCE = SCRATCH / "source"
HANG_SECONDS = 40


@dataclass(frozen=True)
class Mutant:
    name: str
    file: str
    find: str
    replace: str
    program: str
    test: str
    flavor: str = ""

    def apply(self, text: str) -> str:
        """Matches token by token, so that reformatting changes nothing."""
        tokens = re.findall(r"\w+|\S", self.find)
        changed, count = re.subn(r"\s*".join(map(re.escape, tokens)), lambda _: self.replace, text)
        if count != 1:
            raise LookupError(f"{self.file} has {count} places that read: {self.find}")
        return changed


def copy_source() -> None:
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT)
    for stale in SOURCE.rglob("*"):
        if stale.is_file() and not (ROOT / stale.relative_to(SOURCE)).exists():
            stale.unlink()
    for name in listed.decode().splitlines():
        original, copy = ROOT / name, SOURCE / name
        if original.exists() and not (copy.exists() and copy.read_bytes() == original.read_bytes()):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original, copy)


def run_quietly(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise LookupError(f"it does not build:\n{done.stdout[-2000:]}{done.stderr}")


def failing_test(mutant: Mutant) -> str | None:
    """Builds and runs the mutant's test. A crash or a hang is a failure too."""
    build = SCRATCH / (mutant.flavor or "plain")
    if not build.exists():
        cache = ["-C", f"{SOURCE}/cmake/flavors/{mutant.flavor}.cmake"] if mutant.flavor else []
        run_quietly("cmake", "-S", SOURCE, "-B", build, "-G", "Ninja", *cache,
                    "-DCMAKE_BUILD_TYPE=Release",
                    "-DCMAKE_C_FLAGS_RELEASE=-O1 -foptimize-sibling-calls -w")
    target = mutant.program.replace("/", "_") + "_test"
    run_quietly("cmake", "--build", build, "--target", target)
    done = subprocess.run(
        ["timeout", str(HANG_SECONDS), next(build.glob(f"**/tests/**/{target}")),
         mutant.test + "*"],
        env={"CMOCKA_TEST_ABORT": "1", "TSAN_OPTIONS": "halt_on_error=1", "PATH": "/usr/bin:/bin",
             "LD_LIBRARY_PATH": str(build / "compat/libgc/lib")},
        cwd=build, capture_output=True, text=True, errors="replace", check=False)
    started: list[str] = re.findall(r"\[ RUN +\] (\S+)", done.stdout)
    if not started:
        raise LookupError(f"{mutant.program} has no test {mutant.test}")
    failed: list[str] = re.findall(r"\[ +(?:FAILED|ERROR) +\] (\w\S+)", done.stdout + done.stderr)
    return (failed + started[-1:])[0] if done.returncode else None


def catching_test(mutant: Mutant) -> str:
    path = SOURCE / mutant.file
    original = path.read_text()
    changed = mutant.apply(original)
    if failed := failing_test(mutant):
        raise LookupError(f"{failed} fails without it")
    path.write_text(changed)
    try:
        failed = failing_test(mutant)
    finally:
        path.write_text(original)
    if not failed:
        raise LookupError(f"{mutant.program} {mutant.test} still passes")
    return failed


def main(patterns: list[str]) -> int:
    table = tomllib.loads((ROOT / "tests/mutants.toml").read_text())
    mutants = [Mutant(name, **fields) for name, fields in table.items()
               if not patterns or any(re.search(pattern, name) for pattern in patterns)]
    copy_source()
    caught = 0
    for mutant in mutants:
        try:
            print(f"caught  {mutant.name}: {catching_test(mutant)}", flush=True)
            caught += 1
        except LookupError as fault:
            print(f"MISSED  {mutant.name}: {fault}", flush=True)
    print(f"{caught} of {len(mutants)} mutants were caught")
    return int(caught < len(mutants) or not mutants)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
