"""The page, in headless Chromium: what it shows of a job's layout and hosts."""

import pytest

from harness import web
from harness.hosts import join
from harness.page import cells, pattern, pixel, spot
from harness.waiting import eventually
from harness.wire import job_spec

pytestmark = pytest.mark.heavy

MODEL = {
    "layers": 4,
    "tensors": [
        {
            "name": "layers.{layer}.q",
            "shape": [8, 6],
            "dtype": "BF16",
            "splits": [{"dim": 0, "axes": ["tp"]}],
        }
    ],
}
RED = [209, 36, 47, 255]


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(*web.HTTP)


def test_the_map_is_coloured_by_the_chosen_axis(daemon, client, visit):
    client.apply(job_spec("chat", tp=2, pp=2, dp=2, hosts="gpu[1-2]", devices_per_host=4))
    tab = visit(daemon)
    tab.wait_for("#facts", "8 ranks")
    eventually(lambda: pattern(cells(tab, 2)) == [0, 1, 0, 1, 0, 1, 0, 1], "the colours of tp")
    tab.click("#axes button:nth-child(2)")
    eventually(lambda: pattern(cells(tab, 2)) == [0, 0, 1, 1, 0, 0, 1, 1], "the colours of pp")
    assert "pp 1" in tab.text("#legend")


def test_a_chosen_rank_lights_up_its_groups_and_shows_what_it_holds(daemon, client, visit):
    axes = [{"name": name, "size": 2} for name in ("dp", "pp", "tp")]
    hosts = [{"names": "gpu[1-2]", "devices_per_host": 4}]
    client.apply({"name": "chat", "mesh": {"axes": axes}, "hosts": hosts, "model": MODEL})
    tab = visit(daemon)
    tab.wait_for("#facts", "8 ranks")
    box, (x, y) = tab.run("$('canvas').getBoundingClientRect().toJSON()"), spot(0, 3)
    tab.click_at(box["x"] + x, box["y"] + y)

    tab.wait_for("#rank h2", "Rank 3")
    assert tab.text("#layers") == "2-3"
    assert "layers.3.q\n[4:8, :] of 8×6 BF16 → 4×6" in tab.text("#shards")
    assert "3, 7" in tab.text("#groups")
    # Its tp group is 2 and 3, and its other groups have 1 and 7.
    lit = [0, 1, 2, 2, 0, 0, 0, 1]
    eventually(lambda: pattern([alpha for *_, alpha in cells(tab, 2)]) == lit, "the groups")


def test_missing_hosts_and_spares_are_marked_as_they_change(start_daemon, visit):
    daemon = start_daemon(*web.HTTP, "--grace-period", "1h")
    client = daemon.connect()
    client.apply(job_spec("chat", tp=4, dp=2))
    tab = visit(daemon)
    tab.wait_for("#state", "no host present")
    _, second = (join(client, "chat", name, devices=4) for name in ("gpu1", "gpu2"))
    tab.wait_for("#state", "ready")

    second.drop()
    join(client, "chat", "gpu3", devices=4)
    tab.wait_for("#host-sets", "gpu2 · ranks 4-7")
    tab.wait_for("#host-sets", "1 spare")
    eventually(lambda: [cell == RED for cell in cells(tab, 2)] == [False] * 4 + [True] * 4)
    x, y = spot(2, 0)
    eventually(lambda: any(pixel(tab, x + step, y - 5)[3] for step in range(5)), "an outline")
    assert pixel(tab, x, y)[3] == 0


def test_names_in_markup_stay_text(daemon, client, visit):
    host, tensor = "<svg><script>window.hit=1<b>", "<b>w</b><script>hit=1</script>"
    comment = '"><img src=x onerror="window.hit=1">'
    devices = {"name": "d", "num_devices": 1, "device": [f"{host}/<i>0</i>"]}
    model = {"tensors": [{"name": tensor, "shape": [2]}]}
    client.apply(job_spec(devices=devices, model=model), comment=comment)

    tab = visit(daemon, "#rank=0")
    tab.wait_for("#shards code", tensor)
    assert f"{host}/<i>0</i>" in tab.text("#device")
    assert host in tab.text("#host-sets")
    assert comment in tab.text("#facts")
    assert tab.run("$('main svg, main img, aside b, aside i, body script') ?? window.hit") is None


def test_it_stays_usable_at_131072_ranks(daemon, client, visit):
    hosts = {"hosts": "gpu[1-16384]", "devices_per_host": 8}
    client.apply(job_spec("big", tp=8, pp=16, dp=1024, **hosts, model=MODEL | {"layers": 8000}))
    tab = visit(daemon)
    tab.wait_for("#facts", "131,072 ranks")
    assert tab.run("document.querySelectorAll('*').length") < 200

    tab.enter("#wanted", "gpu16384")
    tab.wait_for("#rank h2", "Rank 131064")
    assert tab.text("#layers") == "7500-7999"
    assert tab.run("$('#map').scrollTop") > 0
    for shown in (400, 500):
        tab.run("$('#shards button').click()")
        eventually(lambda n=shown: tab.run("$('#shards').querySelectorAll('code').length") == n)
    assert tab.text("#shards button") == ""


def test_it_asks_for_a_token_and_shows_that_callers_jobs(start_daemon, visit, tmp_path):
    (tmp_path / "access").write_text("root operator * token:root\nada reader chat token:ada\n")
    daemon = start_daemon(*web.HTTP, "--access-file", tmp_path / "access")
    for name in ("chat", "private"):
        daemon.connect(token="root").apply(job_spec(name))

    visit(daemon, host="topod.test").wait_for("#plaintext", "not encrypted")
    tab = visit(daemon)
    tab.wait_for("#sign-in", "Sign in")
    assert tab.text("#plaintext") == ""
    tab.enter("#token", "wrong")
    tab.wait_for("#sign-in-error", "not in the daemon's access file")
    tab.enter("#token", "ada")
    tab.wait_for("#name", "chat")
    assert "private" not in tab.text("body")
    tab.click("#sign-out")
    tab.wait_for("#sign-in", "Sign in")
    assert "chat" not in tab.text("body")


def test_it_says_when_the_daemon_is_gone(daemon, visit):
    tab = visit(daemon)
    tab.wait_for("#empty", "topoctl apply")
    daemon.stop()
    tab.wait_for("#notice", "does not answer")
