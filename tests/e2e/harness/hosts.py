"""Hosts that join a job, and streams that are followed, through the stock gRPC client."""

import queue
import threading
import uuid

import grpc

from .waiting import PATIENCE, eventually


def enum_name(message, field):
    """The short name of an enum field's value: "RUN" for STEP_RUN."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return values[getattr(message, field)].name.rpartition("_")[2]


class Followed:
    """A stream of replies, read as they come."""

    def __init__(self, call):
        self.call = call
        self.replies = []
        self.ended = False
        self._error = None
        self._news = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        try:
            for reply in self.call:
                with self._news:
                    self.replies.append(reply)
                    self._news.notify_all()
        except grpc.RpcError as error:
            self._error = error
        with self._news:
            self.ended = True
            self._news.notify_all()

    def _wait(self, condition):
        with self._news:
            in_time = self._news.wait_for(lambda: condition() or self.ended, PATIENCE)
            assert in_time, f"gave up waiting; the last reply was {self.replies[-1:]}"
            if condition():
                return self.replies[-1]
        if self._error:
            raise self._error
        return None

    def until(self, condition=lambda _: True):
        """Waits until the latest reply meets `condition`. Raises the stream's error instead."""
        reply = self._wait(lambda: self.replies and condition(self.replies[-1]))
        assert reply is not None, "the stream ended"
        return reply

    def end(self):
        """Waits for the stream's end, and raises its error if it has one."""
        self._wait(lambda: False)

    def drop(self):
        """Cancels the stream, as the death of its process would."""
        self.call.cancel()


class Host(Followed):
    """`Host(client, "chat", "gpu1", devices=8).until(lambda reply: reply.ranks)`"""

    def __init__(self, client, job, name, report=None, timeout=None, **fields):
        self.job, self.name = job, name
        self.fields = {"process_id": uuid.uuid4().hex, **fields}
        self.last_report = report
        self._requests = queue.SimpleQueue()
        first = {"job": job, "host": {"name": name, **self.fields}}
        self._requests.put(first | ({"report": report} if report else {}))
        super().__init__(client.exchange("Join", iter(self._requests.get, None), timeout))

    def _read(self):
        super()._read()
        self._requests.put(None)

    def reconnect(self, client):
        """The same process, on a new stream."""
        return Host(client, self.job, self.name, self.last_report, **self.fields)

    def report(self, state, attempt=None, **fields):
        """`host.report("FAILED", cause="...")`, by default of the attempt last heard of."""
        attempt = attempt or self.replies[-1].attempt
        self.last_report = {"attempt": attempt, "state": f"WORKER_STATE_{state}", **fields}
        self._requests.put({"report": self.last_report})

    def step(self, name, attempt=None):
        """Waits to be told "WAIT", "RUN", "FINISH" or "FAIL"."""
        return self.until(
            lambda reply: enum_name(reply, "step") == name and attempt in (None, reply.attempt)
        )

    def get_ready(self, attempt=None, master_port=29500):
        self.report("READY", self.step("WAIT", attempt).attempt, master_port=master_port)

    def ranks(self):
        """Waits until it has ranks."""
        return list(self.until(lambda reply: reply.ranks).ranks)

    def leave(self):
        self._requests.put(None)
        self.end()


def join(client, job, name, **fields):
    """A host that has been admitted. Raises the refusal of one that is not."""
    host = Host(client, job, name, **fields)
    host.until()
    return host


def launch(hosts, attempt=None):
    """Has the hosts start an attempt together, and returns their orders to do so."""
    for host in hosts:
        host.get_ready(attempt)
    return [host.step("RUN", attempt) for host in hosts]


def watch(client, job, **fields):
    return Followed(client.stream("Watch", job=job, timeout=None, **fields))


def wait_for_status(client, job, **names):
    """`wait_for_status(client, "chat", missing="gpu2")` returns the status once it says so."""

    def matching():
        status = client.call("GetStatus", job=job)
        return all(getattr(status, kind).names == names[kind] for kind in names) and status

    return eventually(matching, f"the status {names}")
