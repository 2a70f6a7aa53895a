"""amalgamate.py FOLDER: writes the library as ebb.c, ebb.h and ebb_debug.h."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLIC = [ROOT / "include/ebb.h", ROOT / "include/ebb_debug.h"]
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')


def included_by(line: str, source: Path) -> Path | None:
    """The file of this project that a line includes."""
    match = INCLUDE.match(line)
    if not match:
        return None
    paths = (folder / match[1] for folder in (source.parent, ROOT / "src", ROOT / "include"))
    return next((path.resolve() for path in paths if path.is_file()), None)


def expand(source: Path, seen: set[Path]) -> Iterator[str]:
    """The lines of a file, with each private file in place of its first #include."""
    for line in source.read_text(encoding="utf-8-sig").splitlines():
        included = included_by(line, source)
        if included is None:
            yield line
        elif included in PUBLIC:
            yield f'#include "{included.name}"'
        elif included not in seen:
            seen.add(included)
            yield f"// ======== {included.relative_to(ROOT)}"
            yield from expand(included, seen)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    licence = [f"// {line}".rstrip() for line in (ROOT / "LICENSE").read_text().splitlines()]
    seen: set[Path] = set()
    for source in [*PUBLIC, ROOT / "src/ebb.c"]:
        lines = [*licence, "", *expand(source, seen), ""]
        (folder / source.name).write_text("\n".join(lines), encoding="utf-8")
    print(f"Wrote {folder}. Build with: cc -std=gnu23 -O2 -pthread -I. ebb.c yours.c")


if __name__ == "__main__":
    main()
