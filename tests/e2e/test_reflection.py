"""Server reflection, in both versions, and grpcurl with nothing else to go on."""

import json
import subprocess

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from harness.paths import clean_environment, tool
from harness.waiting import PATIENCE
from harness.wire import METHODS, job_spec

NOT_FOUND, INVALID_ARGUMENT = 5, 3


@pytest.fixture(params=["v1", "v1alpha"])
def ask(request, client):
    name = f"{request.param}.ServerReflection.ServerReflectionInfo"
    return lambda *requests: list(client.exchange(name, requests))


def files_of(reply):
    encoded = reply.file_descriptor_response.file_descriptor_proto
    return [descriptor_pb2.FileDescriptorProto.FromString(each) for each in encoded]


def test_every_service_in_the_schemas_is_listed(ask):
    (reply,) = ask({"list_services": ""})
    listed = {each.name for each in reply.list_services_response.service}
    assert listed == {each.containing_service.full_name for each in METHODS.values()}


def test_a_symbol_comes_with_its_file_and_all_that_it_imports(ask):
    wanted = {
        "topod.v1.AdminService": "admin_service",
        "topod.v1.TopologyService.GetRank": "topology_service",
        "topod.v1.Group.Stride.step": "layout",
        "topod.v1.SplitRule": "tensor",
    }
    replies = ask(*({"file_containing_symbol": symbol} for symbol in wanted))
    for reply, file in zip(replies, wanted.values(), strict=True):
        files = files_of(reply)
        assert files[0].name == f"topod/v1/{file}.proto"
        assert {name for each in files for name in each.dependency} == {
            each.name for each in files[1:]
        }
    (reply,) = ask({"file_by_filename": "topod/v1/layout.proto"})
    pool = descriptor_pool.DescriptorPool()
    pool.Add(files_of(reply)[0])
    assert (
        pool.FindMessageTypeByName("topod.v1.ParallelismInfo").fields_by_name["world_size"].number
        == 6
    )


def test_errors_travel_in_the_message_and_the_stream_goes_on(ask):
    replies = ask(
        {"file_containing_symbol": "topod.v1.AdminService.Nothing"},
        {"file_by_filename": "nothing.proto"},
        {"file_containing_extension": {"containing_type": "topod.v1.Job", "extension_number": 1}},
        {},
        {"all_extension_numbers_of_type": "topod.v1.Job"},
    )
    assert [each.error_response.error_code for each in replies] == [
        *[NOT_FOUND] * 3,
        INVALID_ARGUMENT,
        0,
    ]
    assert replies[1].original_request.file_by_filename == "nothing.proto"
    assert replies[4].all_extension_numbers_response.base_type_name == "topod.v1.Job"


def test_grpcurl_works_by_reflection_alone(daemon):
    def grpcurl(method, request):
        command = [tool("grpcurl"), "-plaintext", "-d", json.dumps(request), daemon.address, method]
        return json.loads(
            subprocess.check_output(command, env=clean_environment(), timeout=PATIENCE)
        )

    grpcurl("topod.v1.AdminService/ApplyJob", {"spec": job_spec(tp=2, dp=2)})
    reply = grpcurl("topod.v1.TopologyService/GetRank", {"job": "job", "worker": {"rank": 3}})
    assert (reply["rankCount"], reply["parallelism"]["dataParallelRank"]) == (4, 1)
    assert grpcurl("grpc.health.v1.Health/Check", {}) == {"status": "SERVING"}
