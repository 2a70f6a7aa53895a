"""ebb-run, the installed files, the list of exports, and the files that a run can write.

Usage: command_test.py BUILD_FOLDER MANUAL
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD, MANUAL = map(Path, sys.argv[1:])
EBB_RUN = BUILD / "ebb-run"
HOARD = "(define (hoard list) (hoard (cons (make-vector 999) list))) (hoard '())"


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

    def test_once_installed_it_finds_its_library_or_says_so(self) -> None:
        self.assertEqual(run("cmake", "--install", BUILD, "--prefix", self.folder).returncode, 0)
        [library] = self.folder.rglob("libgc*")
        self.assertEqual(library.parent.name, "ebb")
        link = self.folder / "link"
        link.symlink_to("bin/ebb-run")
        self.assertIn(str(library), run(link, "sh", "-c", 'ldd "$(command -v w3m)"').stdout)
        library.unlink()
        self.assertIn("libgc.so.1 is missing", run(link, "true").stderr)

    def test_the_manual_lists_exactly_what_is_exported(self) -> None:
        exported = run("nm", "-Dj", "--defined-only", BUILD / "lib" / "libgc.so.1").stdout.split()
        section = MANUAL.read_text().partition("### Exported")[2].partition("### Not")[0]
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
