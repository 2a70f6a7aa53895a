"""Builds the benchmark programs into build/bench, each only when its inputs have changed."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
OUT = ROOT / "build" / "bench"
C = BENCH / "c"
INCLUDE = ROOT / "include"

Words = Sequence[str | Path]
CC: Words = [*shlex.split(os.environ.get("CC", "cc")), "-O2", "-pthread", f"-I{INCLUDE}",
             *(["-mpopcnt"] if platform.machine() == "x86_64" else []),
             *shlex.split(os.environ.get("CFLAGS", ""))]
# What each C peer other than ebb needs: a header, a library, and the Debian package with both.
LIBRARIES = {"boehm": ("gc.h", "-lgc", "libgc-dev"),
             "malloc": ("mimalloc.h", "-lmimalloc", "libmimalloc-dev")}


class Missing(Exception):
    """A peer cannot run here. The message says what to do about it."""


def make(name: str, argv: Words, inputs: Sequence[Path], cwd: Path = ROOT) -> Path:
    """Run argv, followed by the output's path, unless that was done with the same inputs."""
    target, stamp = OUT / name, OUT / f"{name}.inputs"
    digest = hashlib.sha256(repr(argv).encode())
    for path in inputs:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                digest.update(file.read_bytes())
    if not (target.exists() and stamp.exists() and stamp.read_text() == digest.hexdigest()):
        print(f"building {name}", file=sys.stderr)
        OUT.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)
        subprocess.run([*argv, target], cwd=cwd, check=True)
        stamp.write_text(digest.hexdigest())
    return target


@cache
def launcher() -> Path:
    source = BENCH / "tools" / "launch.c"
    return make("launch", [*CC, source, C / "report.c", "-o"], [source, C])


@cache
def ebb_library(shared: bool = False) -> Path:
    name, flags = ("libebb.so", ["-shared", "-fPIC"]) if shared else ("ebb.o", ["-c"])
    src = ROOT / "src"
    argv: Words = [*CC, "-g", "-fvisibility=hidden", *flags, f"-I{src}", src / "ebb.c", "-o"]
    return make(name, argv, [src, INCLUDE])


@cache
def system_library(kind: str) -> str:
    header, library, package = LIBRARIES[kind]
    if subprocess.run([*CC, "-E", "-"], input=f"#include <{header}>".encode(),
                      capture_output=True).returncode:
        raise Missing(f"{header} is missing: apt install {package}")
    return library


@cache
def c_program(name: str, kind: str, sources: tuple[Path, ...], flags: tuple[str, ...] = (),
              shared: bool = False) -> Path:
    """`kind` is one of the USE_ names of c/peer.h, in lower case."""
    library: str | Path
    library = system_library(kind) if kind in LIBRARIES else ebb_library(shared)
    name = f"{name}-{kind}"
    # Apart from the link, so that a change to ebb's sources compiles nothing here again.
    objects = make(f"{name}.o", [*CC, "-g", "-Wall", f"-DUSE_{kind.upper()}", *flags, "-r",
                                 *sources, C / "report.c", "-o"], [C, INCLUDE])
    inputs = [objects, library] if isinstance(library, Path) else [objects]
    return make(name, [*CC, objects, library, "-o"], inputs)


@cache
def tool(name: str, version_argument: str, package: str) -> tuple[Path, str]:
    """The path and version of a program on PATH, or named by the variable JAVA or GO."""
    path = shutil.which(os.environ.get(name.upper(), name))
    if not path:
        raise Missing(f"{name} is missing: install {package} from conda-forge, and put it on "
                      f"PATH or name it in ${name.upper()}")
    output = subprocess.run([path, version_argument], capture_output=True, text=True, check=True)
    return Path(path).resolve(), output.stdout.splitlines()[0]


@cache
def java() -> tuple[Path, str, Path]:
    """The JVM, its version and the class path."""
    path, version = tool("java", "--version", "openjdk 25")
    javac = path.with_name("javac")
    if not javac.exists():
        raise Missing(f"{javac} is missing: install a whole JDK")
    sources = sorted((BENCH / "java").glob("*.java"))
    return path, version, make("classes", [javac, *sources, "-d"], sources)


@cache
def go() -> tuple[Path, str]:
    """The program with every workload, and Go's version."""
    path, version = tool("go", "version", "go")
    argv: Words = ["env", "CGO_ENABLED=0", path, "build", "-buildvcs=false", "-o"]
    return make("workloads-go", argv, [BENCH / "go"], cwd=BENCH / "go"), version


@cache
def ebb_run() -> Path:
    folder = OUT / "libgc"
    steps: list[Words] = [
        ["cmake", "-S", ROOT, "-B", folder, "-GNinja", "-DEBB_TESTS=OFF"],
        ["cmake", "--build", folder, "--target", "ebb_libgc"]]
    for step in steps:
        subprocess.run(step, check=True, stdout=subprocess.DEVNULL)
    return folder / "compat" / "libgc" / "ebb-run"
