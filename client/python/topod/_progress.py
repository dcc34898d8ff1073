"""A worker's word to the `topoctl exec --hang-timeout` that started it."""

import contextlib
import os
import socket

from ._wire import message_class

_Sample = message_class("topod.v1.ProgressSample")


def progress(step: int) -> None:
    """Says that this worker has reached `step`; call it just before the ranks meet in each.

    A rank that stays for the time-out at a step that others have passed fails the attempt. Where
    nothing watches the worker, this does nothing. Scripts that use torch.distributed need no call.
    """
    worker = os.environ.get("TOPOD_PROGRESS_WORKER")
    sample = _Sample(worker=int(worker or 0), step=step).SerializeToString()
    if worker and (path := os.environ.get("TOPOD_PROGRESS_SOCKET")):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as out:
            out.settimeout(1)
            out.connect(path)
            out.send(sample)
