"""ebb-run, the installed files, the list of exports, and the files that a run can write.

Usage: command_test.py BUILD_FOLDER MANUAL
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD, MANUAL = map(Path, sys.argv[1:])
EBB_RUN = BUILD / "ebb-run"
HOARD = "(define (hoard list) (hoard (cons (make-vector 999) list))) (hoard '())"
PROGRAM = """#include <gc.h>
int heap, lock;
int *volatile kept;
__attribute__((noinline)) void make(void) { *(kept = GC_MALLOC(4)) = 7; }
int main(void) {
  make();
  GC_gcollect();
  for (int i = 0; i < 1000; i++) *(int *)GC_MALLOC(4) = 0;
  return *kept != 7;
}
"""


def run(*argv: str | Path, **env: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(argv, env=os.environ | env, capture_output=True, text=True)


class Command(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="with space ")))

    def test_arguments_and_the_exit_status_pass_through(self) -> None:
        result = run(EBB_RUN, "sh", "-c", 'echo "$0 $LD_LIBRARY_PATH"; exit 7', "a  b",
                     LD_LIBRARY_PATH="/theirs")
        self.assertEqual(result.stdout, f"a  b {(BUILD / 'lib').resolve()}:/theirs\n")
        self.assertEqual(result.returncode, 7)
        self.assertIn("usage", run(EBB_RUN).stderr)
        self.assertEqual(run(EBB_RUN, "--").returncode, 2)
        self.assertEqual(run(EBB_RUN, "/bin/true", PATH="/nowhere").stderr, "")

    def test_once_installed_it_finds_its_library_or_says_so(self) -> None:
        self.assertEqual(run("cmake", "--install", BUILD, "--prefix", self.folder).returncode, 0)
        [library] = self.folder.rglob("libgc.so.1")
        self.assertEqual(library.parent.name, "ebb")
        link = self.folder / "link"
        link.symlink_to("bin/ebb-run")
        self.assertIn(str(library), run(link, "sh", "-c", 'ldd "$(command -v w3m)"').stdout)
        library.unlink()
        self.assertIn("libgc.so.1 is missing", run(link, "true").stderr)

    def build(self, *flags: str | Path) -> Path:
        source, program = self.folder / "main.c", self.folder / "main"
        source.write_text(PROGRAM)
        self.assertEqual(run("cc", source, "-o", program, *flags).stderr, "")
        return program

    def test_a_program_builds_against_either_library(self) -> None:
        run("cmake", "--install", BUILD, "--prefix", self.folder)
        [package] = self.folder.rglob("bdw-gc.pc")
        flags = run("pkg-config", "--libs", "bdw-gc", PKG_CONFIG_PATH=str(package.parent)).stdout
        for libraries in shlex.split(flags), [str(package.parent / "libgc.a")]:
            result = run(self.build(*libraries), EBB_OPTIONS="log=stdout")
            self.assertIn("full 1 (request)", result.stdout)
            self.assertEqual(result.returncode, 0)

    def test_it_overrules_a_path_that_is_built_into_the_program(self) -> None:
        boehm = Path(run("cc", "-print-file-name=libgc.so.1").stdout.strip()).parent
        program = self.build("-lgc", f"-Wl,--disable-new-dtags,-rpath,{boehm}")
        self.assertIn("full 1", run(EBB_RUN, program, EBB_OPTIONS="log=stdout").stdout)

    def test_it_says_when_it_can_have_no_effect(self) -> None:
        program = self.build("-l:libgc.a")
        self.assertIn("has a collector built in", run(EBB_RUN, program).stderr)
        program.chmod(0o4755)
        self.assertIn("is setuid", run(EBB_RUN, program).stderr)
        self.assertIn("linked statically", run(EBB_RUN, "/sbin/ldconfig", "--version").stderr)

    def test_every_function_of_boehms_is_exported(self) -> None:
        def functions(library: str | Path) -> set[str]:
            return set(re.findall(r" T (\w+)", run("nm", "-D", library).stdout))
        boehm = functions(run("cc", "-print-file-name=libgc.so.1").stdout.strip())
        self.assertIn("GC_malloc", boehm)
        self.assertEqual(boehm - functions(BUILD / "lib" / "libgc.so.1"), set())

    def test_the_manual_lists_exactly_what_is_exported(self) -> None:
        exported = run("nm", "-Dj", "--defined-only", BUILD / "lib" / "libgc.so.1").stdout.split()
        section = MANUAL.read_text().partition("### Exported")[2].partition("\n## ")[0]
        listed = {"GC_" + name for row in re.findall(r"(?m)^\|.*", section)
                  for name in re.findall(r"`([\w*]+)`", row)}
        self.assertEqual(set(exported), {name.replace("*", verb) for name in listed
                                         for verb in ("get", "set")})

    def test_it_loads_whatever_static_thread_local_storage_is_left(self) -> None:
        relocations = run("readelf", "-rdW", BUILD / "lib" / "libgc.so.1").stdout
        self.assertIn("SONAME", relocations)
        self.assertNotRegex(relocations, "STATIC_TLS|_TPOFF|_TPREL")

    def test_a_bad_option_is_named(self) -> None:
        result = run(EBB_RUN, "guile-3.0", "-c", "1", EBB_OPTIONS="lgo=stderr")
        self.assertIn('unknown option "lgo"', result.stderr)
        self.assertEqual(result.returncode, 2)

    def test_a_full_heap_leaves_a_snapshot_of_what_filled_it_and_a_timeline(self) -> None:
        snapshot, timeline = self.folder / "snapshot", self.folder / "timeline"
        catch = f"(catch 'out-of-memory (lambda () {HOARD}) list)"
        result = run(EBB_RUN, "guile-3.0", "-c", catch, GC_MAXIMUM_HEAP_SIZE="24M",
                     EBB_OPTIONS=f"oom_snapshot='{snapshot}' timeline='{timeline}'")
        self.assertIn("a snapshot is in", result.stderr)
        heap = json.loads(snapshot.read_text())
        names, sizes, edge_counts = (heap["nodes"][field::7] for field in (1, 3, 4))
        self.assertEqual(3 * sum(edge_counts), len(heap["edges"]))
        vectors = sum(size for name, size in zip(names, sizes)
                      if heap["strings"][name] == "normal, 8192 bytes")
        self.assertGreater(vectors, 16 << 20)
        self.assertIn('"marking"', timeline.read_text())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
