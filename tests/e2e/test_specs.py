"""What a spec may say: each rule's refusal, each limit from both sides, advice and warnings."""

import pytest

from harness.daemon import Daemon
from harness.wire import job_spec, refused

EVEN = "SPLIT_RULE_EVEN"


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Applies a spec as a dry run."""
    daemon = Daemon(tmp_path_factory.mktemp("specs")).start()
    client = daemon.connect()
    yield lambda spec: client.apply(spec, dry_run=True)
    daemon.close()


def sizes(**fields):
    return {"name": "job", "parallelism": fields}


def mesh(flattened=None, **axes):
    listed = [{"name": name, "size": size} for name, size in axes.items()]
    flat = [{"name": name, "axes": parts} for name, parts in (flattened or {}).items()]
    return {"name": "job", "mesh": {"axes": listed, "flattened": flat}}


def axis(**fields):
    return {"name": "job", "mesh": {"axes": [{"name": "x", "size": 2} | fields]}}


def devices(*names, tp=1, **fields):
    return job_spec(
        tp=tp, devices={"name": "d", "num_devices": len(names), "device": names} | fields
    )


def split(dim=0, axes=("tp",), **fields):
    return {"dim": dim, "axes": list(axes), **fields}


def tensor(*splits, name="w", shape=(8,), **fields):
    return {"name": name, "shape": list(shape), "splits": list(splits), **fields}


def model(*tensors, tp=2, pp=1, dp=1, vllm=None, **fields):
    fields = {"layers": 4, "experts": 4, "tensors": list(tensors)} | fields
    return job_spec(tp=tp, pp=pp, dp=dp, vllm=vllm or {}, model=fields)


def group(*entries):
    return [{"replica_ids": ranks} for ranks in entries]


def listed(spec):
    """The spec with lists for its tuples, which protobuf's JSON parser wants."""
    if isinstance(spec, dict):
        return {key: listed(value) for key, value in spec.items()}
    return [listed(each) for each in spec] if isinstance(spec, list | tuple) else spec


EP = {"enable_expert_parallel": True}
PCP = {"prefill_context_parallel_size": 2}
PARTS = {"dim": 0, "parts": 2}

REFUSED = {
    "job name": (job_spec(name="-a"), "-a", "letter or digit"),
    "world size": (sizes(data_parallel_size=2, world_size=3), "world_size is 3", "2 ranks"),
    "replica": (sizes(data_parallel_size=2, data_parallel_rank=2), "data_parallel_rank"),
    "local replicas": (sizes(data_parallel_size_local=2), "data_parallel_size_local"),
    "dcp": (sizes(tensor_parallel_size=4, decode_context_parallel_size=3), "dcp 1, 2 or 4"),
    "dcp with pcp": (
        sizes(tensor_parallel_size=4, decode_context_parallel_size=4) | {"vllm": PCP},
        "1, 2 or 8",
    ),
    "dcp in megatron": (
        sizes(tensor_parallel_size=2, decode_context_parallel_size=2) | {"megatron": {}},
        "only the vllm layout",
    ),
    "ranks past 32 bits": (job_spec(tp=65536, dp=65536, megatron={}), "tp=65536 x dp=65536"),
    "expert grid": (job_spec(tp=2, megatron={"expert_parallel_size": 2}), "etp=2 x ep=2"),
    "unknown in order": (job_spec(megatron={"order": "tp-xp"}), "tp-xp"),
    "twice in order": (job_spec(megatron={"order": "tp-tp"}), "at most once"),
    "left out of order": (job_spec(dp=2, megatron={"order": "tp-pp"}), "leaves out dp"),
    "edp left out": (
        job_spec(megatron={"order": "cp", "context_parallel_size": 2}),
        "leaves out dp, but edp=2",
    ),
    "two pipelines": (
        job_spec(pp=2, dp=2, megatron={"order": "ep-pp-dp", "expert_parallel_size": 2}),
        "same pipeline groups",
    ),
    "axis name": (axis(name="X"), "[a-z][a-z0-9_]*"),
    "axis size": (axis(size=0), "size 0"),
    "axis kind": (axis(kind=9), "unknown kind 9"),
    "implied kind": (axis(name="tp", kind="PARALLEL_AXIS_DATA"), "kind of dp"),
    "axis twice": (mesh({"x": ["x"]}, x=2), "two axes are named x"),
    "empty flattened": (mesh({"f": []}, x=2), "lists no axes"),
    "unknown flattened": (mesh({"f": ["y"]}, x=2), '"y"'),
    "flattened too early": (mesh({"f": ["etp"], "tp": ["x"]}, x=2), "etp must be declared before"),
    "flattened twice": (mesh({"f": ["x", "x"]}, x=2), "named twice"),
    "mesh disagrees": (mesh(dp=2) | sizes(data_parallel_size=1), "data_parallel_size is 1"),
    "devices unnamed": (devices("a", name=""), "name is required"),
    "too few devices": (devices("a", tp=2), "is 1", "needs 2", "tp 1 would work"),
    "negative devices": (devices(num_devices=-1), "is -1"),
    "device count": (devices("a", num_devices=2), "lists 1"),
    "empty device": (devices("a", ""), "device[1]"),
    "device twice": (devices("a", "a"), "a is listed twice"),
    "host case": (devices("n/0", "N/0"), "N/0 is listed twice"),
    "some hosts": (devices("cpu", "n/0"), '"n/0" has a host and "cpu" has none'),
    "host twice": (job_spec(hosts="n[1-3],N2"), "N2 is listed twice"),
    "host list": (job_spec(hosts="n[1"), "hosts[0]", "not closed"),
    "no devices a host": (job_spec(hosts="n", devices_per_host=0), "devices_per_host"),
    "too few hosts": (job_spec(tp=4, hosts="n[1-3]"), "have 3 devices", "needs 4"),
    "hosts and count": (job_spec(hosts="n", devices={"name": "d", "num_devices": 2}), "have 1"),
    "hosts and names": (job_spec(hosts="n", devices={"name": "d", "device": ["m/0"]}), "one or"),
    "empty stage": (model(pp=5), "empty", "pp 1, 2, 3 or 4"),
    "stage count": (model(pp=2, layers_per_stage=[4]), "lists 1 stages"),
    "stage sum": (model(pp=2, layers_per_stage=[2**32 - 1, 5]), "adds up to 4294967300"),
    "chunks": (model(pp=2, virtual_stages=3), "equal chunks"),
    "listed chunks": (model(pp=2, virtual_stages=2, layers_per_stage=[3, 1]), "virtual_stages"),
    "megatron layers": (job_spec(pp=2, megatron={}, model={"layers": 3}), "pp=2", "3 layers"),
    "placement": (model(expert_placement=7), "expert_placement 7"),
    "no name": (model(tensor(name="")), "tensors[0]: it has no name"),
    "same name": (model(tensor(), tensor()), "w: two tensors"),
    "filled-in name": (model(tensor(name="l{layer}"), tensor(name="l3")), "l3: two tensors"),
    "placeholder twice": (model(tensor(name="{layer}.{layer}")), "only once"),
    "digit before": (model(tensor(name="1{layer}")), "next to a digit"),
    "digit after": (model(tensor(name="{expert}1")), "next to a digit"),
    "placeholders touch": (model(tensor(name="{expert}{layer}")), "another placeholder"),
    "no layers": (model(tensor(name="{layer}"), layers=0), "`layers` is 0"),
    "no experts": (model(tensor(name="{expert}"), experts=0), "`experts` is 0"),
    "layer past the last": (model(tensor(name="{layer}", layers=[4])), "lists 4"),
    "layer twice": (model(tensor(name="{layer}", layers=[1, 0, 1])), "lists 1 twice"),
    "layers of no template": (model(tensor(layers=[0])), "`layers` is only"),
    "stage of a layer": (model(tensor(name="{layer}", stage=1)), "`stage` is only"),
    "unknown stage": (model(tensor(stage=4)), "stage 4"),
    "dtype": (model(tensor(dtype="bfloat16")), "bfloat16", "as in BF16"),
    "strange dtype": (model(tensor(dtype="Q4_K")), "Q4_K"),
    "control character": (model(tensor(split(dim=1), name="a\nb")), "a\\nb: "),
    "dim": (model(tensor(split(dim=-2))), "dim -2"),
    "rule": (model(tensor(split(rule=4))), "unknown rule 4"),
    "no axes": (model(tensor(split(axes=[]))), "no `axes`"),
    "unknown axis": (model(tensor(split(axes=["zz"]))), '"zz"', "dp, pp, pcp, tp"),
    "parts alone": (model(tensor(PARTS)), "needs a device_group"),
    "splits overlap": (model(tensor(split(), split(axes=["etp"]))), "an earlier split"),
    "split over pp": (model(tensor(split(axes=["pp"]), stage=1), pp=2), "pp, which decides"),
    "split over ep": (model(tensor(split(), name="{expert}"), vllm=EP), "over etp"),
    "pp within ep": (
        mesh({"ep": ["pp"]}, pp=2) | {"model": model(tensor(name="{layer}.{expert}"))["model"]},
        "both pp and ep",
    ),
    "granule": (model(tensor(split(granule=3))), "length 8", "granule 3"),
    "uneven": (model(tensor(split(rule=EVEN, pad_to=3))), "dim 0, padded, has length 9"),
    "replicas": (model(tensor(split(granule=4, replicate_short=True)), tp=3), "2 blocks of 4"),
    "section": (model(tensor(split(rule=EVEN, sections=[2, 3, 3]))), "sections[1] of dim 0"),
    "section sum": (model(tensor(split(sections=[2**64 - 1, 9]))), "but its length is 8"),
    "padded sections": (model(tensor(split(pad_to=2, sections=[8]))), "padding and sections"),
    "later padding": (model(tensor(split(), split(axes=["dp"], pad_to=2))), "only the first"),
    "padded blocks": (model(tensor(split(granule=2, pad_parts_to=1), shape=[6])), "pad_parts_to"),
    "short last part": (
        model(tensor(split(), split(axes=["dp"], rule=EVEN), shape=[7]), dp=2),
        "after the earlier splits, has length 3",
    ),
    "group with axes": (model(tensor(split(), device_group=group([0], [1]))), "needs `parts`"),
    "group entries": (model(tensor(PARTS, device_group=group([0]))), "1 entries", "2 shards"),
    "group rank": (model(tensor(device_group=group([-1]))), "rank -1"),
    "group rank twice": (model(tensor(PARTS, device_group=group([1], [1]))), "more than once"),
    "group entry empty": (model(tensor(PARTS, device_group=group([0], []))), "has no ranks"),
    "group on a stage": (model(tensor(device_group=group([0]), stage=1)), "`stage`"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_violation_is_named(check, case):
    spec, *words = REFUSED[case]
    with refused("INVALID_ARGUMENT", *words):
        check(listed(spec))


def fused(rows, columns):
    splits = split(sections=[2] * rows), split(1, ["dp"], sections=[2] * columns)
    return model(tensor(*splits, shape=[2 * rows, 2 * columns]), dp=2)


def many_lengths(count):
    """Part i of the first split gets one element of each section longer than i."""
    first = split(sections=list(range(1, count + 1)))
    later = split(axes=["dp"], replicate_short=True)
    return model(tensor(first, later, shape=[count * (count + 1) // 2]), tp=count, dp=2)


def patterns(count):
    names = (".".join("{layer}" if i == at else "9" for i in range(count)) for at in range(count))
    return model(*(tensor(name=name) for name in names))


def located(location):
    return job_spec() | {"hosts": [{"names": "n", "devices_per_host": 1, "location": location}]}


# Each makes a spec from a number. The limit is accepted, and one more is refused by that number.
LIMITS = {
    "ranks": (2**20, lambda n: job_spec(dp=n)),
    "devices": (2**20, lambda n: devices(num_devices=n)),
    "devices of hosts": (2**20, lambda n: job_spec(hosts="n", devices_per_host=n)),
    "mesh axes": (16, lambda n: mesh(**{f"a{i}": 2 for i in range(n)})),
    "flattened axes": (16, lambda n: mesh({f"f{i}": ["x"] for i in range(n)}, x=2)),
    "dimensions": (16, lambda n: model(tensor(shape=[2] * n))),
    "layers": (65536, lambda n: model(layers=n)),
    "experts": (65536, lambda n: model(experts=n)),
    "boxes": (4096, lambda n: fused(n, 1)),
    "tensors": (
        2**22,
        lambda n: model(
            tensor(name="{layer}.{expert}"), *[tensor()] * (n - 2**22), layers=2048, experts=2048
        ),
    ),
    "job name": (253, lambda n: job_spec(name="j" * n)),
    "host name": (253, lambda n: job_spec(hosts="h" * n)),
    "host of a device": (253, lambda n: devices("h" * n + "/0")),
    "device name": (1024, lambda n: devices("d" * n)),
    "configuration name": (1024, lambda n: devices("d", name="c" * n)),
    "axis name": (1024, lambda n: axis(name="x" * n)),
    "tensor name": (1024, lambda n: model(tensor(name="t" * n))),
    "location name": (1024, lambda n: located(["s" * n])),
    "location levels": (16, lambda n: located(["s"] * n)),
    "lengths": (256, many_lengths),
    "placeholder places": (16, patterns),
}


@pytest.mark.parametrize("case", LIMITS)
def test_a_limit_is_reached_but_not_passed(check, case):
    limit, make = LIMITS[case]
    check(listed(make(limit)))
    with refused("INVALID_ARGUMENT", str(limit)):
        check(listed(make(limit + 1)))


def test_boxes_multiply_over_dimensions(check):
    check(fused(64, 64))
    with refused("INVALID_ARGUMENT", "4160 boxes"):
        check(fused(65, 64))


@pytest.mark.parametrize(
    "too_large",
    [
        tensor(shape=[2**32, 2**31]),
        tensor(shape=[2**40] * 3),
        tensor(split(pad_to=2), shape=[2**63 - 1]),
        tensor(split(pad_parts_to=2**63)),
    ],
)
def test_elements_stay_below_two_to_the_63(check, too_large):
    check(model(tensor(split(), shape=[2**63 - 1])))
    with refused("INVALID_ARGUMENT", "2^63"):
        check(model(too_large))


def test_every_violation_is_reported_at_once(check):
    heads = tensor(split(rule=EVEN, granule=128), name="q", shape=[64 * 128])
    spec = job_spec(tp=3, megatron={"expert_parallel_size": 3}, hosts="n[1-2]")
    spec["model"] = {"experts": 256, "tensors": [heads]}
    words = (
        "etp=3 x ep=3",
        "have 2 devices",
        "256 experts",
        "64 blocks",
        "tp 2 with ep 1 would work",
    )
    with refused("INVALID_ARGUMENT", *words):
        check(spec)


def test_violations_past_4_kib_are_counted(check):
    with refused("INVALID_ARGUMENT") as caught:
        check(model(*(tensor(split(dim=3), name=f"w{i}") for i in range(1000))))
    *lines, rest = caught.value.details().split("\n")
    assert len(caught.value.details()) <= 4096
    assert rest == f"and {1000 - len(lines)} more violations"


def test_advice_holds_for_the_whole_model(check):
    heads = {"rule": EVEN, "granule": 128}
    query = tensor(split(**heads), name="attn.q", shape=[28 * 128])
    key = tensor(split(**heads, replicate_short=True), name="k", shape=[4 * 128])
    with refused("INVALID_ARGUMENT") as caught:
        check(model(query, key, tp=8))
    assert caught.value.details().split("\n") == [
        "attn.q: dim 0 has 28 heads of 128, which tp=8 does not divide: a slice of 448 cuts a head",
        "tp 1, 2 or 4 would work",
    ]


def test_advice_offers_expert_parallelism(check):
    up = tensor(split(axes=["etp"], rule=EVEN, granule=128), name="{expert}", shape=[1536])
    with refused(
        "INVALID_ARGUMENT", "slice of 192", "--enable-expert-parallel", "tp 2, 3, 4, 6 or"
    ):
        check(model(up, tp=8))


def test_advice_names_the_axes_of_a_mesh(check):
    with refused("INVALID_ARGUMENT", "\nx 1, 2, 4 or 8 would work"):
        check(mesh(x=6) | {"model": {"tensors": [tensor(split(axes=["x"], rule=EVEN))]}})


WARNED = {
    "tp across hosts": (job_spec(tp=4, dp=3, hosts="n[1-2]", devices_per_host=6), "rank 6 on n2"),
    "interleaved hosts": (devices("a/0", "b/0", "a/1", "b/1", tp=2), "spans hosts"),
    "idle experts": (model(tp=8, vllm=EP), "some ranks hold none"),
    "misspelt placeholder": (model(tensor(name="{layer}.{experts}")), "only {layer} and {expert}"),
    "megatron order": (
        job_spec(pp=2, dp=2, megatron={"order": "pp-ep-dp", "expert_parallel_size": 2}),
        "pp is last",
    ),
}


@pytest.mark.parametrize("case", WARNED)
def test_a_doubtful_spec_is_accepted_with_a_warning(check, case):
    spec, words = WARNED[case]
    (warning,) = check(listed(spec)).warnings
    assert words in warning


def test_tensor_groups_within_hosts_draw_no_warning(check):
    assert not check(job_spec(tp=4, dp=4, hosts="n[1-2]", devices_per_host=8)).warnings


def test_there_are_at_most_100_warnings(check):
    assert len(check(model(*(tensor(name=f"{{x}}.{i}") for i in range(150)))).warnings) == 100
