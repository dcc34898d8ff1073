"""What the tests of the stores share."""

import grpc

from .waiting import eventually
from .wire import job_spec

# Short time-outs, for a test that waits for one. On a busy machine any call may then be
# UNAVAILABLE for a moment, so it makes its calls through `until_answered`.
BRISK = ("--store-timeout", "1800ms")


def until_answered(call, *args, **fields):
    """Repeats a call while it is UNAVAILABLE."""

    def attempt():
        try:
            return [call(*args, **fields)]
        except grpc.RpcError as error:
            if error.code().name != "UNAVAILABLE":
                raise

    return eventually(attempt, "an answer")[0]


def bulky_spec(name="job", kilobytes=100, **more):
    tensors = [{"name": f"{n:x<1000}"} for n in range(kilobytes)]
    return job_spec(name, model={"tensors": tensors}, **more)


def rank_count(client, job="job", **fields):
    return client.call("GetRank", job=job, worker={"rank": 0}, **fields).rank_count


def history(client, job="job"):
    """The rank count of each revision, by its number."""
    pages = until_answered(client.pages, "ListRevisions", job=job)
    return {each.revision: each.rank_count for page in pages for each in page.revisions}


def health(client, service):
    reply = client.call("Health.Check", service=service)
    return reply.ServingStatus.Name(reply.status)


def chunks(etcd):
    return sorted(etcd.members[0].read("/topod/@chunk/"))
