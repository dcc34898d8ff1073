"""What a host says of itself, from the variables and sources that `topoctl exec` reads."""

import ipaddress
import os
import socket
from typing import Any

from ._errors import Error
from ._settings import Settings, number_variable, variable
from ._types import Rank

_DEVICE_LISTS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def _name(job: str, index: int | None) -> str:
    if index is None:
        return variable("SLURMD_NODENAME") or socket.gethostname()
    pod = variable("HOSTNAME") or socket.gethostname()
    return variable("SLURMD_NODENAME") or (pod if pod.endswith(f"-{index}") else f"{job}-{index}")


def _location() -> list[str]:
    if given := variable("TOPOD_LOCATION"):
        return [level.strip() for level in given.split(",")]
    parts = (variable("SLURM_TOPOLOGY_ADDR") or "").split(".")[:-1]
    kinds = (variable("SLURM_TOPOLOGY_ADDR_PATTERN") or "").split(".")
    return [part for part in parts[: kinds.index("node") if "node" in kinds else None] if part]


def _address_towards(settings: Settings) -> str:
    """Connecting a datagram socket sends nothing. Empty if no daemon has a route."""
    for host, port in settings.targets:
        try:
            family, kind, _, _, target = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, kind) as probe:
                probe.connect(target)
                return str(probe.getsockname()[0])
        except OSError:
            continue
    return ""


def _resolvable_name() -> str:
    try:
        socket.getaddrinfo(socket.gethostname(), None)
    except OSError:
        return "127.0.0.1"
    return socket.gethostname()


def describe_host(job: str, settings: Settings, address: str | None) -> dict[str, Any]:
    """The fields of Host, but for its devices and restarts."""
    named, index = variable("TOPOD_HOST"), number_variable("JOB_COMPLETION_INDEX")
    address = address or variable("TOPOD_ADDRESS") or variable("POD_IP")
    aliases = []
    if not address:
        address = _address_towards(settings)
        if address and ipaddress.ip_address(address).is_loopback:
            aliases, address = ["localhost", address], _resolvable_name()
    return {
        "name": named or _name(job, index),
        "address": address.strip("[]"),
        "aliases": [] if named else aliases,
        "ordinal": 0 if named or index is None else index + 1,
        "location": _location(),
        "fingerprint": variable("TOPOD_FINGERPRINT") or "",
    }


def local_device(me: Rank) -> int:
    """Which of the GPUs that this process can see is its rank's. A launcher, or whoever set a list
    of them, has put them in the order of the ranks."""
    launched, number = number_variable("LOCAL_RANK"), me.device.partition("/")[2]
    if launched is not None and variable("TOPOD_JOB"):
        return launched
    listed = any(map(variable, _DEVICE_LISTS))
    return int(number) if number.isdecimal() and not listed else me.local_rank


class VisibleDevices:
    """Narrows this process's list of GPUs, so that its children's device i is their rank's."""

    def __init__(self) -> None:
        self._name = next((name for name in _DEVICE_LISTS if name in os.environ), _DEVICE_LISTS[1])
        self._original = os.environ.get(self._name)

    def show(self, devices: list[str]) -> None:
        numbers = [device.partition("/")[2] for device in devices]
        in_order = numbers == [str(index) for index in range(len(numbers))]
        listed = [entry.strip() for entry in (self._original or "").split(",")]
        if in_order or not all(map(str.isdecimal, numbers)):
            shown = self._original
        elif self._original is not None and max(map(int, numbers)) < len(listed):
            shown = ",".join(listed[int(number)] for number in numbers)
        elif self._original is None or set(numbers) <= set(listed):
            shown = ",".join(numbers)
        else:
            raise Error(
                "FAILED_PRECONDITION",
                f"the job gives this host the devices {', '.join(devices)}, which "
                f'{self._name}="{self._original}" does not show',
            )
        os.environ.pop(self._name, None)
        if shown is not None:
            os.environ[self._name] = shown
