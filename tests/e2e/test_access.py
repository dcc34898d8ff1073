"""Every RPC, called by every kind of caller."""

import hashlib
import json
import subprocess

import grpc
import pytest

from harness import wire
from harness.certs import Authority
from harness.daemon import Daemon
from harness.paths import clean_environment, tool
from harness.wire import job_spec, refused

ROLES = ["anyone", "reader", "worker", "operator"]
RANK = {"worker": {"rank": 0}}
STALE = {"expected_revision": 999}  # so that a call which is admitted changes nothing

# The least role of each method, and a request for the job named JOB.
JOB = "$JOB"
METHODS = {
    "Health.Check": ("anyone", {}),
    "Health.List": ("anyone", {}),
    "Health.Watch": ("anyone", {}),
    "v1.ServerReflection.ServerReflectionInfo": ("reader", {"list_services": ""}),
    "v1alpha.ServerReflection.ServerReflectionInfo": ("reader", {"list_services": ""}),
    "GetRank": ("reader", {"job": JOB, **RANK}),
    "GetGroups": ("reader", {"job": JOB, "axes": ["tp"]}),
    "GetShards": ("reader", {"job": JOB, **RANK}),
    "GetTensor": ("reader", {"job": JOB, "spec": {"name": "w", "shape": [4]}}),
    "GetDevices": ("reader", {"job": JOB}),
    "PlanReshard": ("reader", {"job": JOB, "from_revision": 1}),
    "GetJob": ("reader", {"job": JOB}),
    "ListJobs": ("reader", {}),
    "ListRevisions": ("reader", {"job": JOB}),
    "GetStatus": ("reader", {"job": JOB}),
    "ListRuns": ("reader", {"job": JOB}),
    "MembershipService.Watch": ("reader", {"job": JOB}),
    "Join": ("worker", {"job": JOB, "host": {"name": "stranger", "process_id": "1"}}),
    "ApplyJob": ("operator", {"spec": {"name": JOB}, **STALE}),
    "DeleteJob": ("operator", {"job": JOB, **STALE}),
    "RollbackJob": ("operator", {"job": JOB, "revision": 1, **STALE}),
    "ReplaceHost": ("operator", {"job": JOB, "old_host": "gpu1", "new_host": "gpu9", **STALE}),
    "Backup": ("operator", {}),
    "RestoreJob": ("operator", {"entry": {"job": JOB, "last": True}}),
}
# What a handler, and nothing before it, says to those requests.
HANDLED = {"OK", "ABORTED", "FAILED_PRECONDITION", "INVALID_ARGUMENT", "DATA_LOSS"}

ACCESS = f"""
root     operator *      token:root-secret
reader   reader   chat*  token:reader-secret
worker   worker   chat*  sha256:{hashlib.sha256(b"worker-secret").hexdigest()}
operator operator chat*  token:operator-secret
reader   reader   chat*  cert:reader.example
worker   worker   chat*  cert:spiffe://cluster/worker
operator operator chat*  cert:operator.example
"""
CERTIFICATE_NAMES = {
    "reader": "reader.example",
    "worker": "spiffe://cluster/worker",
    "operator": "OPERATOR.example",
}


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, authority):
    folder = tmp_path_factory.mktemp("topod")
    (folder / "access").write_text(ACCESS)
    tls = [*authority.server().daemon_flags, "--tls-client-ca", authority.cert]
    started = Daemon(folder, *tls, "--access-file", folder / "access", "--log-format", "json")
    try:
        root = started.start().connect(credentials=authority.credentials(), token="root-secret")
        for name in ("chat", "private"):
            root.apply(job_spec(name, tp=2, hosts="gpu[1-2]"))
        yield started
    finally:
        started.close()


def outcome(client, name, job="chat"):
    """The status with which a call ends, or OK at its first reply."""
    request = json.loads(json.dumps(METHODS[name][1]).replace(JOB, job))
    replies = client.exchange(name, [request])
    try:
        next(replies, None)
        return "OK"
    except grpc.RpcError as error:
        return error.code().name
    finally:
        replies.cancel()


def outcomes(client, job="chat"):
    codes = {name: outcome(client, name, job) for name in METHODS}
    return {name: "admitted" if code in HANDLED else code for name, code in codes.items()}


def expected(role, refusal):
    return {
        name: "admitted" if ROLES.index(role) >= ROLES.index(least) else refusal
        for name, (least, _) in METHODS.items()
    }


def test_the_table_has_every_method_of_the_schemas():
    assert {wire.method(name).full_name for name in METHODS} == set(wire.METHODS)


@pytest.mark.parametrize("role", ROLES[1:])
@pytest.mark.parametrize("credential", ["token", "certificate"])
def test_a_role_opens_its_methods_and_no_others(daemon, authority, role, credential):
    identity = authority.issue(CERTIFICATE_NAMES[role]) if credential == "certificate" else None
    token = None if identity else f"{role}-secret"
    client = daemon.connect(credentials=authority.credentials(identity), token=token)
    assert outcomes(client) == expected(role, "PERMISSION_DENIED")


@pytest.mark.parametrize("job", ["private", "absent", ""])
def test_a_job_outside_the_glob_is_closed_whether_or_not_it_exists(daemon, authority, job):
    client = daemon.connect(credentials=authority.credentials(), token="operator-secret")
    assert outcomes(client, job) == {
        name: "PERMISSION_DENIED" if JOB in json.dumps(request) else "admitted"
        for name, (_, request) in METHODS.items()
    }


@pytest.mark.parametrize(
    ("names", "token"),
    [
        pytest.param(None, None, id="nobody"),
        pytest.param(None, "root-secre", id="wrong token"),
        pytest.param(["other.example"], None, id="wrongly named certificate"),
        pytest.param([], None, id="the right name as the common name alone"),
        pytest.param(["operator.example"], "wrong", id="wrong token over a right certificate"),
    ],
)
def test_an_unknown_caller_gets_health_alone(daemon, authority, names, token):
    identity = None if names is None else authority.issue(*names, common_name="operator.example")
    client = daemon.connect(credentials=authority.credentials(identity), token=token)
    assert outcomes(client) == expected("anyone", "UNAUTHENTICATED")


@pytest.mark.parametrize(
    ("fault", "audited"),
    [
        ("expired", "expired"),
        ("of another authority", "(issuer|authority|signed)"),
        ("plaintext", "TLS"),
    ],
)
def test_a_connection_with_a_bad_certificate_gets_nothing(
    daemon, authority, tmp_path, fault, audited
):
    issuer = Authority(tmp_path) if fault == "of another authority" else authority
    identity = issuer.issue("operator.example", expired=fault == "expired")
    credentials = None if fault == "plaintext" else authority.credentials(identity)
    client = daemon.connect(credentials=credentials, token="root-secret")
    assert outcomes(client) == dict.fromkeys(METHODS, "UNAVAILABLE")
    daemon.wait_for_log(rf'"action":"connect".*{audited}')


def test_lists_and_backups_have_only_what_the_caller_may_see(daemon, authority):
    for token, names in {"operator-secret": ["chat"], "root-secret": ["chat", "private"]}.items():
        client = daemon.connect(credentials=authority.credentials(), token=token)
        pages = client.pages("ListJobs", page_size=1)
        assert [job.spec.name for page in pages for job in page.jobs] == names
        assert len(pages) == len(names)
        assert sorted({reply.entry.job for reply in client.stream("Backup")}) == names


def test_a_stream_cannot_turn_to_a_job_outside_the_glob(daemon, authority):
    client = daemon.connect(credentials=authority.credentials(), token="operator-secret")
    entries = [{"entry": {"job": "chat", "revision": 1}}, {"entry": {"job": "new", "last": True}}]
    with refused("INVALID_ARGUMENT", "chat", "new"):
        list(client.exchange("RestoreJob", entries))


@pytest.mark.parametrize("mutual", [False, True])
def test_grpcurl_connects_over_tls(daemon, authority, mutual):
    reader = authority.issue("reader.example")
    shown = ["-cert", reader.cert, "-key", reader.key]
    command = [
        tool("grpcurl"),
        *["-cacert", authority.cert],
        *(shown if mutual else ["-H", "authorization: Bearer reader-secret"]),
        *["-d", '{"job": "chat", "worker": {"rank": 1}}'],
        *[daemon.address, "topod.v1.TopologyService/GetRank"],
    ]
    printed = subprocess.check_output(command, env=clean_environment())
    assert json.loads(printed)["host"] == "gpu2"
