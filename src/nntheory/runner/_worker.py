"""The process that runs one notebook with papermill. Its files are in the current folder.

It ends, and takes its kernel with it, as soon as its standard input closes. That happens however
the parent stops, even when it is killed outright.
"""

import contextlib
import json
import os
import re
import shutil
import sys
import threading
from pathlib import Path
from typing import Any

import psutil

# torch and numba make a million lasting objects, which the collector would go through many times.
_KERNEL = (
    "import gc, runpy; gc.set_threshold(20_000); "
    "runpy.run_module('ipykernel_launcher', run_name='__main__')"
)


def _kill_kernel() -> None:
    children = psutil.Process().children(recursive=True)
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    psutil.wait_procs(children, timeout=5)


def _end_with_parent(pipe: int, folder: Path) -> None:
    os.read(pipe, 1)
    _kill_kernel()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _tell(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def _install_kernel() -> None:
    """Make "python3" mean this interpreter, whatever kernels the user has installed."""
    command = [sys.executable, "-c", _KERNEL, "-f", "{connection_file}"]
    spec = Path("jupyter/kernels/python3/kernel.json")
    spec.parent.mkdir(parents=True)
    argv = [*command, "--HistoryManager.enabled=False"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "Python 3", "language": "python"}))
    os.environ["JUPYTER_PATH"] = str(Path("jupyter").resolve())


def main() -> None:
    # On Windows, a pending read of standard input blocks any library that looks at it on loading.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=[pipe, Path.cwd()], daemon=True).start()
    request = json.loads(Path("request.json").read_text())

    import papermill
    from nbclient.exceptions import DeadKernelError

    def announce(cell: Any, cell_index: int) -> None:
        if "injected-parameters" not in cell.metadata.get("tags", ()):
            _tell(cell=cell.source)

    try:
        _install_kernel()
        executed = papermill.execute_notebook(
            "input.ipynb",
            "output.ipynb",
            request["parameters"],
            cwd=request["cwd"],
            kernel_name="python3",
            progress_bar=False,
            request_save_on_cell_execute=False,
            start_timeout=300,
            on_cell_execute=announce,
        )
    except papermill.PapermillExecutionError as error:
        _tell(error=re.sub(r"\x1b\[[\d;]*m", "", f"{error.ename}: {error.evalue}"))
    except DeadKernelError:
        _tell(error="the kernel died, perhaps for lack of memory")
    except OSError as error:
        _tell(error=f"{error.filename or Path.cwd()}: {error.strerror or error}")
    else:
        outputs = (output for cell in executed.cells for output in cell.get("outputs", ()))
        # papermill takes this for success, and skips the cells that follow.
        if any(output.get("ename") == "SystemExit" for output in outputs):
            _tell(error="it called sys.exit, so the rest of the notebook did not run")
        else:
            times = os.times()
            _tell(cpu_seconds=times.children_user + times.children_system)
    finally:
        _kill_kernel()


if __name__ == "__main__":
    main()
