"""Certificates for tests, made with the openssl command. Tests get one Authority from `authority`.

server, ada = authority.server(), authority.issue("ada.example")
daemon = start_daemon(*server.daemon_flags, "--tls-client-ca", authority.cert)
daemon.connect(credentials=authority.credentials(ada))
daemon.ctl("list", "--ca", authority.cert, *ada.client_flags)
"""

import dataclasses
import ipaddress
import itertools
import pathlib
import subprocess
import time

import grpc
import pytest

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]


def _openssl(*args, **options):
    command = ["openssl", *map(str, args)]
    result = subprocess.run(command, capture_output=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def _alternative_name(name):
    try:
        return f"IP:{ipaddress.ip_address(name)}"
    except ValueError:
        return f"URI:{name}" if ":" in name else f"DNS:{name}"


@dataclasses.dataclass(frozen=True)
class Identity:
    """A certificate and its key, as PEM files."""

    cert: pathlib.Path
    key: pathlib.Path

    @property
    def daemon_flags(self):
        return ["--tls-cert", self.cert, "--tls-key", self.key]

    @property
    def client_flags(self):
        return ["--cert", self.cert, "--key", self.key]

    def overwrite(self, other):
        """Puts this identity in the files of `other`, as a rotation does."""
        other.cert.write_bytes(self.cert.read_bytes())
        other.key.write_bytes(self.key.read_bytes())


class Authority:
    """A certificate authority, with its files in `folder`. Another folder makes a stranger."""

    def __init__(self, folder):
        self.folder = pathlib.Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.cert, self.key = self.folder / "ca.crt", self.folder / "ca.key"
        self._serials = itertools.count(1)
        subject = f"/CN=test authority {self.folder.name[:40]}"
        files = ["-keyout", self.key, "-out", self.cert]
        usage = ["-addext", "keyUsage=critical,keyCertSign"]
        _openssl("req", "-x509", *NEW_KEY, "-subj", subject, *usage, *files)

    def issue(self, *names, expired=False, common_name="test"):
        """A certificate for either end. Each name is a DNS name, an IP address or a URI."""
        serial = next(self._serials)
        made = Identity(self.folder / f"{serial}.crt", self.folder / f"{serial}.key")
        extensions = ["-addext", "extendedKeyUsage=serverAuth,clientAuth"]
        if names:
            extensions += ["-addext", "subjectAltName=" + ",".join(map(_alternative_name, names))]
        subject = ["-subj", f"/CN={common_name}"]
        request = _openssl("req", *NEW_KEY, *subject, "-keyout", made.key, *extensions)
        signer = ["-CA", self.cert, "-CAkey", self.key, "-set_serial", serial]
        terms = ["-days", 0 if expired else 30, "-copy_extensions", "copy"]
        _openssl("x509", "-req", *signer, *terms, "-out", made.cert, input=request)
        if expired:
            time.sleep(1)  # no one flag dates a certificate back in every version of openssl
        return made

    def server(self, **options):
        """A certificate that is right for a daemon on loopback."""
        return self.issue("localhost", "127.0.0.1", "::1", **options)

    def credentials(self, identity=None):
        """For grpcio: trusts this authority, and shows `identity` if there is one."""
        own = (identity.key.read_bytes(), identity.cert.read_bytes()) if identity else ()
        return grpc.ssl_channel_credentials(self.cert.read_bytes(), *own)


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")
