"""A stock grpcio client for every schema in proto/, with no generated code."""

import contextlib
import functools
import pathlib
import subprocess
import tempfile

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from .paths import ROOT
from .waiting import PATIENCE


def _load_schemas():
    proto = ROOT / "proto"
    sources = [
        str(path) for part in ("topod", "grpc") for path in sorted((proto / part).rglob("*.proto"))
    ]
    with tempfile.TemporaryDirectory() as folder:
        out = pathlib.Path(folder) / "schemas"
        command = ["protoc", f"-I{proto}", "--include_imports", f"-o{out}", *sources]
        subprocess.run(command, check=True)
        return descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file


POOL = descriptor_pool.DescriptorPool()
# By full name: "topod.v1.AdminService.ApplyJob".
METHODS = {}
for _file in _load_schemas():
    POOL.Add(_file)
    for _service in POOL.FindFileByName(_file.name).services_by_name.values():
        METHODS.update({each.full_name: each for each in _service.methods})

_class_of = (
    getattr(message_factory, "GetMessageClass", None)
    or message_factory.MessageFactory(POOL).GetPrototype
)


@functools.cache
def method(name):
    """A method, by any ending of its full name. Of several matches, topod's own."""
    found = [each for full, each in METHODS.items() if f".{full}".endswith(f".{name}")]
    (only,) = [each for each in found if each.full_name.startswith("topod.")] or found
    return only


def path(name):
    return f"/{method(name).containing_service.full_name}/{method(name).name}"


def message(name, fields=None):
    """A message from its fields in protobuf's JSON form. A name without dots is in topod.v1."""
    descriptor = POOL.FindMessageTypeByName(name if "." in name else f"topod.v1.{name}")
    return json_format.ParseDict(fields or {}, _class_of(descriptor)())


@contextlib.contextmanager
def refused(code, *words):
    """`with refused("NOT_FOUND", "chat"):` holds that the call fails so, with these words."""
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    details = caught.value.details()
    assert caught.value.code().name == code, details
    assert [word for word in words if word not in details] == [], details


class Client:
    """One connection of its own: `client.call("GetRank", job="chat", worker={"rank": 3})`."""

    def __init__(self, address, credentials=None, token=None, options=()):
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 100),
            *options,
        ]
        self.channel = (
            grpc.secure_channel(address, credentials, options)
            if credentials
            else grpc.insecure_channel(address, options)
        )
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.channel.close()

    def _bind(self, shape, name, timeout):
        def encode(request):
            if isinstance(request, dict):
                request = message(method(name).input_type.full_name, request)
            return request if isinstance(request, bytes) else request.SerializeToString()

        decode = _class_of(method(name).output_type).FromString
        stub = getattr(self.channel, shape)(path(name), encode, decode)
        return stub, {"timeout": timeout, "metadata": self.metadata}

    def future(self, name, request=None, /, timeout=PATIENCE, **fields):
        """Starts a unary call. `request` is a message or bytes, instead of fields."""
        stub, options = self._bind("unary_unary", name, timeout)
        return stub.future(fields if request is None else request, **options)

    def call(self, name, request=None, /, timeout=PATIENCE, **fields):
        stub, options = self._bind("unary_unary", name, timeout)
        request = fields if request is None else request
        try:
            return stub(request, **options)
        except grpc.RpcError as error:
            # Debian's gRPC can overwrite the errno of a connect() that is in progress, and so give
            # it up: https://github.com/grpc/grpc/pull/35064. Nothing was sent.
            why = error.details() or ""
            if not (why.startswith("failed to connect") and why.endswith("Invalid argument")):
                raise
        return stub(request, wait_for_ready=True, **options)

    def stream(self, name, request=None, /, timeout=PATIENCE, **fields):
        """Starts a call with a stream of replies, and returns their iterator."""
        stub, options = self._bind("unary_stream", name, timeout)
        return stub(fields if request is None else request, **options)

    def exchange(self, name, requests, timeout=PATIENCE):
        """Starts a call with a stream of requests, and returns the iterator of its replies."""
        stub, options = self._bind("stream_stream", name, timeout)
        return stub(iter(requests), **options)

    def pages(self, name, /, **fields):
        replies = [self.call(name, **fields)]
        while replies[-1].next_page_token:
            replies.append(self.call(name, page_token=replies[-1].next_page_token, **fields))
        return replies

    def apply(self, spec, **fields):
        return self.call("ApplyJob", spec=spec, **fields)


def job_spec(name="job", tp=1, pp=1, dp=1, hosts=None, devices_per_host=1, **more):
    """A JobSpec's fields, in short."""
    sizes = {"tensor_parallel_size": tp, "pipeline_parallel_size": pp, "data_parallel_size": dp}
    listed = {"hosts": [{"names": hosts, "devices_per_host": devices_per_host}]} if hosts else {}
    return {"name": name, "parallelism": sizes, **listed, **more}
