"""The wall time of the command line and of the book's three kinds of build."""

import subprocess
import sys
import tempfile
import time

from harness import show


def wall_seconds(*words):
    start = time.perf_counter()
    subprocess.run([sys.executable, *words], check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    bare = min(wall_seconds("-c", "pass") for _ in range(5))
    asked = min(wall_seconds("-m", "nntheory", "--help") for _ in range(5))
    show("nntheory --help", asked, "s", at_most=0.3)
    show("nntheory --help, against starting Python", asked / bare)
    with tempfile.TemporaryDirectory() as out:
        book = ("-m", "nntheory", "book", "--out", out)
        cold, unchanged = wall_seconds(*book), wall_seconds(*book)
        show("the book from cold", cold, "s", at_most=480)
        show("the book with nothing changed", unchanged, "s", at_most=30)
        show("the cache's gain", cold / unchanged)
        stored = wall_seconds(*book, "--no-execute")  # its provenance differs, so Sphinx runs
        show("the book with --no-execute", stored, "s", at_most=90)


if __name__ == "__main__":
    main()
