"""`torchrun --rdzv-backend topod`: stock torchrun, with topod's ranks, spares and restarts.

torchrun tells a backend neither how many workers it has nor how they ended, and the daemon needs
both. So the handler takes them from the agent that calls it; `_find_agent` has the names used.
"""

# mypy: disable-error-code="import, misc"

import atexit
import datetime
import inspect
import os
import re
import sys
import time
from typing import Any

from torch.distributed import TCPStore
from torch.distributed.elastic.agent.server import RunResult, SimpleElasticAgent, WorkerState
from torch.distributed.elastic.rendezvous import (
    RendezvousHandler,
    RendezvousInfo,
    RendezvousParameters,
    RendezvousStoreInfo,
)

from . import _settings
from ._errors import Error, invalid
from ._launcher import Launcher
from ._machine import VisibleDevices, describe_host
from ._settings import number_variable, variable
from ._transport import Transport
from ._wire import Message

_JOB_WAIT = 10  # seconds. A name is more often mistyped than about to be applied
_FAREWELL = 10  # seconds for a last report to be answered
_STORE_TIMEOUT = datetime.timedelta(minutes=5)
_LOST_PEER = re.compile("(closed|reset) by peer|Timed out waiting|ncclRemoteError|Broken pipe")


def _find_agent() -> Any:
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), SimpleElasticAgent):
        frame = frame.f_back
    agent = frame.f_locals["self"] if frame else None
    if not (hasattr(agent, "_monitor_workers") and hasattr(agent, "_remaining_restarts")):
        raise Error(
            "UNIMPLEMENTED", "this torchrun is not one that topod knows; use `topoctl exec`"
        )
    return agent


def _line(text: str) -> str:
    return " ".join(text.split())[:400].encode(errors="backslashreplace").decode()


def _describe_failure(failures: dict[int, Any]) -> dict[str, Any]:
    """The fields of a WorkerReport, for the first of the workers that did not just lose a peer."""
    reports = []
    for rank, failure in failures.items():
        code, message = failure.exitcode, failure.error_file_data.get("message")
        raised = os.path.isfile(failure.error_file)
        words = str(message.get("message") if isinstance(message, dict) else message)
        ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        seconds = os.path.getmtime(failure.error_file) if raised else time.time()
        reports.append(
            {
                "cause": f"rank {rank} {ending}" + (f": {_line(words)}" if raised else ""),
                "exit_code": 128 - code if code < 0 else code,
                "failed_ranks": [rank],
                "failed_unix_ms": int(seconds * 1000),
                "secondary": bool(raised and _LOST_PEER.search(words)),
            }
        )
    return min(reports, key=lambda each: (each["secondary"], each["failed_unix_ms"]))


class Handler(RendezvousHandler):
    def __init__(self, parameters: RendezvousParameters) -> None:
        # "none" is torchrun's default.
        self._job = variable("TOPOD_JOB") if parameters.run_id == "none" else parameters.run_id
        if not self._job:
            raise invalid("name the job with --rdzv-id")
        timeout = parameters.get_as_int("join_timeout")
        if timeout is None and not variable("TOPOD_TIMEOUT"):
            timeout = parameters.get_as_int("timeout")
        unsaid = ("ca_file", "cert_file", "key_file", "server_name", "token", "token_file")
        self._settings = _settings.choose(
            server=parameters.endpoint, timeout=timeout, **dict.fromkeys(unsaid)
        )
        self._address = parameters.local_addr
        self._visible = VisibleDevices()
        self._launcher: Launcher | None = None
        self._run_id = ""
        self._closed = False

    def _join(self, job: str, agent: Any) -> Launcher:
        spec = agent.get_worker_group().spec
        # Of torchrun's defaults, 1 and 0, it cannot be told whether they were typed.
        devices = spec.local_world_size
        if devices == 1 and (variable("TOPOD_DEVICES") or "").isdecimal():
            devices = number_variable("TOPOD_DEVICES")
        restarts = spec.max_restarts or number_variable("TOPOD_MAX_RESTARTS") or 0
        host = describe_host(job, self._settings, self._address)
        host |= {"devices": devices, "max_restarts": restarts}
        deadline = time.monotonic() + min(_JOB_WAIT, self._settings.timeout)
        while True:
            try:
                return Launcher(Transport(self._settings), job, host)
            except Error as error:
                if error.code != "NOT_FOUND" or time.monotonic() > deadline:
                    raise
                time.sleep(0.5)

    def _report_outcomes(self, agent: Any, launcher: Launcher) -> None:
        monitor = agent._monitor_workers

        def monitor_and_report(group: Any) -> RunResult:
            result = monitor(group)
            if result.state == WorkerState.FAILED:
                launcher.report_end(**_describe_failure(result.failures))
            elif result.state == WorkerState.SUCCEEDED:
                launcher.report_end()
                # While restarts are left, the answer comes only when every host has ended.
                patience = self._settings.timeout if agent._remaining_restarts else _FAREWELL
                if launcher.must_restart(patience):
                    return RunResult(WorkerState.HEALTHY)
            return result

        agent._monitor_workers = monitor_and_report

    def _prepare_workers(self, agent: Any, order: Message) -> None:
        ranks = list(order.ranks)
        if ranks != list(range(ranks[0], ranks[0] + len(ranks))):
            raise Error(
                "FAILED_PRECONDITION",
                f"torchrun gives a host consecutive ranks, but {order.host} has {ranks}; "
                "use `topoctl exec`",
            )
        spec = agent.get_worker_group().spec
        spec.local_world_size = len(ranks)
        spec.max_restarts = order.run.max_restarts
        agent._remaining_restarts = order.run.max_restarts - order.run.restart_count
        self._run_id = order.run.id
        self._visible.show(list(order.devices))
        os.environ.pop("TORCH_ELASTIC_WORKER_IDENTICAL", None)  # hosts may differ in their ranks
        os.environ.pop("TOPOD_DEVICE", None)
        os.environ.update(
            TOPOD_SERVER=self._settings.server,
            TOPOD_JOB=str(self._job),
            TOPOD_REVISION=str(order.revision),
        )

    def next_rendezvous(self) -> RendezvousInfo:
        agent = _find_agent()
        if not self._launcher:
            self._launcher = self._join(str(self._job), agent)
            self._report_outcomes(agent, self._launcher)
            atexit.register(self._leave, "torchrun was told to stop", leaving=True)
        order = self._launcher.next_attempt(self._settings.timeout)
        if not order:
            sys.exit(0)
        self._prepare_workers(agent, order)
        address, port = order.run.master_address, order.run.master_port
        store = TCPStore(
            address, port, None, order.node_rank == 0, _STORE_TIMEOUT, wait_for_workers=False
        )
        master = RendezvousStoreInfo(address, port)
        return RendezvousInfo(store, order.node_rank, order.node_count, master)

    def num_nodes_waiting(self) -> int:
        """Any but 0 has torchrun stop its workers, and come to the next rendezvous."""
        return int(bool(self._launcher and self._launcher.must_restart()))

    def _leave(self, cause: str, leaving: bool = False) -> None:
        self._closed = True
        launcher, self._launcher = self._launcher, None
        if not launcher:
            return
        launcher.report_end(cause=cause, exit_code=1, leaving=leaving)
        try:
            launcher.must_restart(_FAREWELL if self._run_id else 0)
        except Error as error:
            print(f"topod: {error.message}", file=sys.stderr)
        launcher.close()

    def shutdown(self) -> bool:
        self._leave(f"torchrun failed: {_line(str(sys.exc_info()[1]))}")
        return True

    def set_closed(self) -> None:
        self.shutdown()

    def is_closed(self) -> bool:
        return self._closed

    def get_backend(self) -> str:
        return "topod"

    def get_run_id(self) -> str:
        return self._run_id or str(self._job)

    @property
    def use_agent_store(self) -> bool:
        """Workers share the store at the run's master port, as with torchrun's own backends."""
        return True
