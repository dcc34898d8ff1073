"""The daemon's HTTP listener, as a probe, a scraper and a script see it."""

import dataclasses
import http.client
import json
import ssl

from .waiting import PATIENCE

HTTP = ("--http-listen", "127.0.0.1:0")


@dataclasses.dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        assert self.status == 200, self.text
        return json.loads(self.text)


def connect(daemon, authority=None, identity=None):
    """A connection: HTTPS that trusts `authority` if there is one, and otherwise plain."""
    if not authority:
        return http.client.HTTPConnection(daemon.http_address, timeout=PATIENCE)
    context = ssl.create_default_context(cafile=authority.cert)
    context.set_alpn_protocols(["h2", "http/1.1"])  # as a browser offers
    if identity:
        context.load_cert_chain(identity.cert, identity.key)
    return http.client.HTTPSConnection(daemon.http_address, timeout=PATIENCE, context=context)


def request(connection, path, method="GET", token=None, host=None):
    headers = {"Authorization": token and f"Bearer {token}", "Host": host}
    connection.request(method, path, headers={name: it for name, it in headers.items() if it})
    reply = connection.getresponse()
    return Reply(reply.status, reply.headers, reply.read().decode())


def get(daemon, path, authority=None, identity=None, **options):
    connection = connect(daemon, authority, identity)
    try:
        return request(connection, path, **options)
    finally:
        connection.close()


def metrics(daemon, **options):
    """A scrape, by series as it is spelled there: 'topod_job_ranks{job_name="chat"}'."""
    reply = get(daemon, "/metrics", **options)
    assert reply.status == 200, reply.text
    samples = (line.rsplit(" ", 1) for line in reply.text.splitlines() if line[0] != "#")
    return {series: float(value) for series, value in samples}
