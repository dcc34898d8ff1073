"""What `topoctl exec --hang-timeout` has every Python among its workers run first.

It is built into topoctl, and must do no harm to any program on any Python from 3.7 on.
"""

from __future__ import annotations

import faulthandler
import importlib.machinery
import importlib.util
import os
import sys
from types import TracebackType

# As in stacks.c.
STACK_SIGNAL = 61
FOLDER = os.path.dirname(__file__)


class TorchImportHook:
    """Finds no module. It is there so that a Python that imports no torch gets no thread."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "torch.distributed.distributed_c10d" and "topod_reporter" not in sys.modules:
            # By its path, since the program may have changed sys.path.
            path = os.path.join(FOLDER, "topod_reporter.py")
            load(importlib.util.spec_from_file_location("topod_reporter", path))


def load(spec: importlib.machinery.ModuleSpec | None) -> None:
    if spec and spec.loader:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def record_uncaught_exception(path: str) -> None:
    """As PyTorch's @record does, but not for the worker's children, whose end it may survive."""
    worker = os.environ.setdefault("TOPOD_WORKER_PID", str(os.getpid()))
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            if worker == str(os.getpid()) and not os.path.exists(path):
                import json

                with open(path, "x") as file:
                    json.dump({"message": {"message": f"{kind.__name__}: {error}"}}, file)
        finally:
            show(kind, error, trace)

    sys.excepthook = hook


def start() -> None:
    # It needs no GIL, and runs even in a process that is woken only to be killed.
    stack = os.open(os.environ["TOPOD_STACK_FILE"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    faulthandler.register(STACK_SIGNAL, stack, all_threads=True)
    sys.meta_path.insert(0, TorchImportHook)
    if "TORCHELASTIC_ERROR_FILE" in os.environ:
        record_uncaught_exception(os.environ["TORCHELASTIC_ERROR_FILE"])


def run_next_sitecustomize() -> None:
    """The one that Python would have run, but for this."""
    later = sys.path[sys.path.index(FOLDER) + 1 :]
    load(importlib.machinery.PathFinder.find_spec("sitecustomize", later))


try:
    if "TOPOD_STACK_FILE" in os.environ:
        start()
finally:
    run_next_sitecustomize()
