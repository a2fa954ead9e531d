"""Trying a run's files and device before a kernel starts."""

from collections.abc import Mapping
from typing import Any

from nntheory.runner.errors import BadInput
from nntheory.runner.notebooks import Notebook


def check_inputs(notebook: Notebook, values: Mapping[str, Any], *, devices: bool = True) -> None:
    """Raise `BadInput` if a table or a mask cannot be read, or a device is absent.

    Pass `devices=False` when the run takes place on another machine.
    """
    for name, value in notebook.changed(values).items():
        rule = notebook.parameters[name].rule
        try:
            if rule in ("a table", "a two-class table", "a mask") and value:
                _read(rule, value)
            elif rule == "a device" and devices:
                from nntheory.core.devices import resolve_device

                resolve_device(value)
        except ValueError as error:
            raise BadInput(f"{name}: {error}") from None


def _read(rule: str, path: str) -> None:
    from nntheory import data

    if rule == "a mask":
        data.load_mask(path)
    else:
        data.check_table(path, binary=rule == "a two-class table")
