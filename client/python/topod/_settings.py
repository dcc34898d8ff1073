"""Where the daemon is and how to reach it: arguments, or the variables that libtopod reads too."""

import contextlib
import json
import os
import pathlib
import re
from dataclasses import dataclass, field

from ._errors import Error, invalid

Path = str | os.PathLike[str]

_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 7433
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Tls:
    def __init__(
        self, ca: Path | None, key: Path | None, cert: Path | None, server_name: str | None
    ) -> None:
        self.server_name = server_name
        self._paths = ca, key, cert
        self._pems = [_read_pem(path) for path in self._paths]

    def pems(self) -> list[bytes | None]:
        """The authorities (None for grpcio's own), key and certificate: as the files have them now,
        since they may have been renewed, or else as they last did."""
        with contextlib.suppress(Error):
            self._pems = [_read_pem(path) for path in self._paths]
        return self._pems


@dataclass(frozen=True)
class Settings:
    server: str
    targets: list[tuple[str, int]]
    tls: Tls | None
    token: str | None = field(repr=False)
    timeout: float
    proxy: str | None  # the socket of a launcher that leads to `server`


def variable(name: str) -> str | None:
    """An empty variable counts as unset."""
    return os.environ.get(name) or None


def number_variable(name: str) -> int | None:
    text = variable(name)
    if text and not re.fullmatch("[0-9]+", text):
        raise invalid(f"{name} is {text!r}; expected a whole number")
    return int(text) if text else None


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _parse_address(entry: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([^\s\[\]]+)\]|([^\s:/\[\]]+))(?::([0-9]{1,5}))?", entry)
    port = int(match[3] or _DEFAULT_PORT) if match else 0
    if not match or not 0 < port < 65536:
        raise invalid(f"server {entry!r}: write HOST:PORT, [IPV6]:PORT or tls://HOST:PORT")
    return match[1] or match[2], port


def _read(path: Path) -> bytes:
    try:
        return pathlib.Path(path).read_bytes()
    except OSError as error:
        raise invalid(f"{os.fspath(path)}: {error.strerror}") from None


def _read_pem(path: Path | None) -> bytes | None:
    pem = _read(path) if path else None
    if pem is not None and b"-----BEGIN " not in pem:
        raise invalid(f"{path}: this is not a PEM file")
    return pem


def _check_token(token: str, source: object) -> str:
    """The message says where the token came from, but never shows it."""
    if not re.fullmatch("[!-~]+", token.strip()):
        raise invalid(f"{source}: a token is one word of printable ASCII")
    return token.strip()


def _choose_token(token: str | None, path: Path | None) -> str | None:
    """An argument comes before the environment; on either side a token before a file."""
    if token is not None:
        return _check_token(token, "token") if token else None
    if not path and (token := variable("TOPOD_TOKEN")):
        return _check_token(token, "TOPOD_TOKEN")
    path = path or variable("TOPOD_TOKEN_FILE")
    if not path:
        return None
    data = _read(path)
    return _check_token(data.decode(json.detect_encoding(data), "replace"), path)


def _choose_timeout(timeout: float | None) -> float:
    if timeout is None:
        text = variable("TOPOD_TIMEOUT") or "30s"
        match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)(|ms|s|m|h)", text)
        if not match:
            raise invalid(f"TOPOD_TIMEOUT is {text!r}; expected a time such as 30s, 500ms or 2m")
        timeout = float(match[1]) * _SECONDS[match[2]]
    if not timeout > 0:
        raise invalid(f"the time-out is {timeout} seconds; it must be more than 0")
    return timeout


def choose(
    *,
    server: str | None,
    ca_file: Path | None,
    cert_file: Path | None,
    key_file: Path | None,
    server_name: str | None,
    token: str | None,
    token_file: Path | None,
    timeout: float | None,
) -> Settings:
    server = server or variable("TOPOD_SERVER") or join_address(_DEFAULT_HOST, _DEFAULT_PORT)
    entries = [entry.strip() for entry in server.split(",") if entry.strip()] or [server]
    targets = [_parse_address(entry.removeprefix("tls://")) for entry in entries]

    ca = ca_file or variable("TOPOD_CA")
    cert = cert_file or variable("TOPOD_CERT")
    key = key_file or variable("TOPOD_KEY")
    if bool(cert) != bool(key):
        given = "certificate" if cert else "key"
        raise invalid(f"a client certificate and its key go together; only the {given} is given")
    # One tls:// is enough: a token must not travel in the clear to the others.
    secure = ca or cert or any(entry.startswith("tls://") for entry in entries)
    tls = Tls(ca, key, cert, server_name or variable("TOPOD_SERVER_NAME")) if secure else None
    path, _, leads_to = (variable("TOPOD_LAUNCHER") or "").partition(" ")
    proxy = path if leads_to == server else None
    return Settings(
        server, targets, tls, _choose_token(token, token_file), _choose_timeout(timeout), proxy
    )
