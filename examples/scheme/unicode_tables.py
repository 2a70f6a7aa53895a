#!/usr/bin/env python3
"""Prints unicode_tables.inc, from what glibc's C.UTF-8 locale says of every character."""
import ctypes
import locale
import textwrap

CODES = range(0x110000)


def print_table(name: str, shifts: dict[int, int]) -> None:
    runs: list[tuple[int, int, int, int]] = []
    for code, shift in shifts.items():
        if runs:
            first, last, step, run_shift = runs[-1]
            if shift == run_shift and (first == last or code - last == step):
                runs[-1] = (first, code, code - last, shift)
                continue
        runs.append((code, code, 1, shift))
    text = " ".join("{%#x,%#x,%d,%d}," % run for run in runs)
    print(f"\nstatic const char_run {name}[] = {{", *textwrap.wrap(text, 100), "};", sep="\n")


def main() -> None:
    locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    libc = ctypes.CDLL("libc.so.6")
    print("// Made by unicode_tables.py. Do not edit.")
    for name, test in (("letters", libc.iswalpha), ("upper_case", libc.iswupper),
                       ("lower_case", libc.iswlower), ("whitespace", libc.iswspace),
                       ("controls", libc.iswcntrl)):
        print_table(name, {code: 0 for code in CODES if test(code)})
    for name, change in (("upward", libc.towupper), ("downward", libc.towlower)):
        print_table(name, {code: change(code) - code for code in CODES if change(code) != code})


if __name__ == "__main__":
    main()
