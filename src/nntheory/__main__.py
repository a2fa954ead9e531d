"""The command line's entry point, for `nntheory` and `python -m nntheory`."""

import sys
from importlib.util import find_spec


def main() -> None:
    if not find_spec("papermill"):
        print(
            "nntheory: the command line needs the `book` extra; in a checkout, "
            "run: pip install '.[book]'",
            file=sys.stderr,
        )
        sys.exit(2)
    from nntheory import cli

    cli.main()


if __name__ == "__main__":
    main()
