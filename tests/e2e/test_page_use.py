"""The page, in headless Chromium: history, keyboard, search, phones and a daemon in trouble."""

import contextlib
import re
import shutil
import signal

import pytest

from harness import web
from harness.hosts import join, launch
from harness.page import PHONE, wait_for_writing, written
from harness.waiting import eventually
from harness.wire import job_spec

pytestmark = pytest.mark.heavy

CHAT = job_spec("chat", tp=2, pp=2, dp=4, hosts="gpu[1-4]", devices_per_host=4)
PRESSED = "#axes [aria-pressed=true]"


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(*web.HTTP)


@pytest.fixture
def tab(daemon, client, visit):
    client.apply(CHAT)
    opened = visit(daemon)
    opened.wait_for("#facts", "16 ranks")
    return opened


@contextlib.contextmanager
def frozen(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    yield
    daemon.process.send_signal(signal.SIGCONT)


def test_back_returns_to_the_choice_before(tab):
    tab.click("#axes button:nth-child(2)")
    tab.enter("#wanted", "5")
    tab.wait_for("#rank h2", "Rank 5")

    tab.run("history.back()")
    eventually(lambda: tab.text("#rank") == "", "the rank to go")
    assert tab.text(PRESSED).startswith("pp")
    tab.run("history.back()")
    tab.wait_for(PRESSED, "tp")
    tab.run("history.go(2)")
    tab.wait_for("#rank h2", "Rank 5")


def test_a_long_cause_and_a_long_list_can_be_read_and_copied(daemon, client, visit):
    names = ",".join(f"worker-{7**i:x}z" for i in range(20, 90))
    client.apply(job_spec("wide", dp=70, hosts=names))
    client.apply(job_spec("chat"))
    host, cause = join(client, "chat", "gpu1"), "rank 0: " + "out of memory, " * 32 + "the end"
    launch([host])
    host.report("FAILED", cause=cause)
    listed = client.call("GetStatus", job="wide").missing.names

    for job, text in ("chat", cause), ("wide", listed):
        tab = visit(daemon, f"#job={job}", size=PHONE)
        tab.wait_for("#summary", text)
        tab.run("getSelection().selectAllChildren($('#summary'))")
        assert text in tab.run("getSelection().toString()")
        is_cut = """(it) => it.scrollWidth > it.clientWidth + 1 ||
            (it.scrollHeight > it.clientHeight && getComputedStyle(it).overflowY == 'hidden')"""
        assert not tab.run(f"[...document.querySelectorAll('html, #summary *')].some({is_cut})")


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        ("train-[1-4]-worker-0.train.research.svc.cluster.local", ["1-", "2-", "3-", "4-"]),
        ("a-long-name-of-a-cluster-rack[7-8]-and-its-node[1-2].example.com", ["7.*1", "8.*2"]),
        ("x" * 40 + "north" + "y" * 40 + "," + "x" * 40 + "south" + "y" * 40, ["north", "south"]),
    ],
)
def test_labels_keep_the_part_in_which_long_names_differ(daemon, client, visit, names, parts):
    client.apply(job_spec(tp=2, hosts=names, devices_per_host=1))
    tab = visit(daemon)
    labels = eventually(lambda: [text for text in written(tab) if "…" in text])
    assert len(set(labels)) == len(labels) and max(map(len, labels)) <= 20
    assert [part for part in parts if not any(re.search(part, each) for each in labels)] == []


def test_each_press_of_an_arrow_key_is_one_step(daemon, tab):
    tab.enter("#wanted", "0")
    tab.run("$('#map').focus()")
    with frozen(daemon):  # so that no press has an answer before the next
        for key in ["ArrowRight"] * 7 + ["ArrowLeft"] * 2:
            tab.press(key)
    tab.wait_for("#rank h2", "Rank 5")
    assert tab.run("location.hash").endswith("rank=5")


def test_a_held_key_is_one_choice_and_rows_keep_their_column(daemon, client, visit):
    client.apply(job_spec(tp=8, dp=64, hosts="gpu[1-64]", devices_per_host=8))
    tab = visit(daemon, "#rank=0", size=PHONE)
    tab.wait_for("#rank h2", "Rank 0")
    tab.run("$('#map').focus()")
    for _ in range(250):  # more than a browser lets into the history in ten seconds
        tab.press("ArrowRight", held=True)
    tab.press("ArrowDown")
    moved = int(tab.run("location.hash").partition("rank=")[2].partition("&")[0])
    assert moved > 250 and moved % 8 == 250 % 8
    tab.press("ArrowUp")
    tab.wait_for("#rank h2", "Rank 250")
    tab.run("history.go(-2)")
    tab.wait_for("#rank h2", "Rank 0")


@pytest.mark.parametrize("control", ["#jobs a", "#axes button", "#groups button"])
def test_focus_and_selection_last_through_a_refresh(client, tab, control):
    tab.enter("#wanted", "5")
    tab.wait_for("#rank h2", "Rank 5")
    tab.run("getSelection().selectAllChildren($('#name'))")
    tab.run(f"(window.focused = $('{control}')).focus()")
    client.apply(job_spec("another"))
    client.apply(CHAT | {"model": {"layers": 2}})
    join(client, "chat", "gpu1", devices=4)
    tab.wait_for("#host-sets", "1 present")
    tab.wait_for("#rank", "1 LAYER")
    assert tab.run("document.activeElement === focused && getSelection().toString()") == "chat"


def test_a_button_keeps_the_focus_when_it_is_pressed(tab):
    tab.run("$('#axes button:nth-child(2)').focus()")
    tab.send("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r")
    tab.wait_for(PRESSED, "pp")
    assert tab.run(f"document.activeElement === $('{PRESSED}')")


def test_it_soon_says_that_a_stopped_daemon_does_not_answer(daemon, tab):
    with frozen(daemon):
        eventually(lambda: "does not answer" in tab.text("#notice"), "the notice")
        # It has not waited for a request to fail.
        assert tab.events("Network.loadingFailed") == []
        tab.click("#axes button:nth-child(2)")
        tab.wait_for(PRESSED, "pp")
    eventually(lambda: tab.text("#notice") == "", "the notice to go")


def test_on_a_phone_a_chosen_rank_and_its_details_are_both_in_view(daemon, client, visit):
    client.apply(CHAT)
    tab = visit(daemon, size=PHONE)
    tab.wait_for("#facts", "16 ranks")
    tab.enter("#wanted", "15")
    tab.wait_for("#rank h2", "Rank 15")
    assert 0 <= tab.box("#map")["top"] < tab.box("#map")["bottom"] <= tab.box("#rank")["top"] + 1
    assert tab.box("#groups")["bottom"] <= PHONE[1]


def finds(tab, text):
    """The part of the address that a search leads to, or None."""
    tab.enter("#wanted", text)
    return tab.run("$('#wanted').validity.valid ? location.hash.split('&').at(-1) : null")


@pytest.mark.parametrize("spelling", ["{}", "{}.cluster", "eu-{}-a"])
def test_a_search_never_takes_one_number_for_another(daemon, client, visit, spelling):
    names = ",".join(map(spelling.format, ["node10", "node1", "node20"]))
    client.apply(job_spec(tp=2, dp=3, hosts=names, devices_per_host=2))
    tab = visit(daemon)
    tab.wait_for("#facts", "6 ranks")
    wanted = ["node1", "NODE10", "node2", "6", "(", ""]
    assert [finds(tab, text) for text in wanted] == ["rank=2", "rank=0", None, None, None, None]


def test_a_search_finds_spares_and_devices(daemon, client, visit):
    client.apply(job_spec(tp=4, dp=2, hosts="node[10,2,1]", devices_per_host=4))
    tab = visit(daemon)
    tab.wait_for("#facts", "8 ranks")
    wanted = ["node2/3", "node2/4", "node1/3", "node1"]
    assert [finds(tab, text) for text in wanted] == ["rank=7", None, "host=node1", "host=node1"]
    assert tab.text("#rank h2") == "node1" and "spare" in tab.text("#mark")


@pytest.mark.parametrize(
    ("devices", "text"),
    [(["a/3", "a/1"], "a/1"), (["a/x", "a/y"], "A/Y"), (["tpu1", "tpu0"], "tpu0")],
)
def test_a_search_knows_devices_by_their_own_names(daemon, client, visit, devices, text):
    client.apply(job_spec(tp=2, devices={"name": "d", "num_devices": 2, "device": devices}))
    tab = visit(daemon)
    tab.wait_for("#facts", "2 ranks")
    assert finds(tab, text) == "rank=1"


def test_a_new_store_with_a_job_of_the_same_name_gets_a_new_map(daemon, tab):
    tab.enter("#wanted", "1")
    tab.wait_for("#device", "gpu1/1")
    daemon.flags = ["--http-listen", daemon.http_address]
    daemon.stop()
    shutil.rmtree(daemon.data_dir)
    spec = job_spec("chat", tp=8, dp=2, hosts="new[1-2]", devices_per_host=8)
    assert daemon.start().connect().apply(spec).job.revision == 1
    wait_for_writing(tab, "new1", "new2")
    tab.wait_for("#device", "new1/1")


def last_status(tab):
    return tab.events("Network.responseReceived")[-1]["response"]["status"]


@pytest.mark.parametrize("is_frozen", [False, True])
def test_signing_out_clears_the_screen_without_the_daemon(start_daemon, visit, tmp_path, is_frozen):
    (tmp_path / "access").write_text("root operator * token:root\n")
    daemon = start_daemon(*web.HTTP, "--access-file", tmp_path / "access")
    daemon.connect(token="root").apply(CHAT)
    tab = visit(daemon, "#rank=1")
    tab.wait_for("#sign-in", "Sign in")
    tab.enter("#token", "root")
    tab.wait_for("#rank h2", "Rank 1")

    with frozen(daemon) if is_frozen else contextlib.nullcontext(daemon.stop()):
        tab.wait_for("#notice", "does not answer")
        tab.click("#sign-out")
        assert "Sign in" in tab.text("#sign-in")
        assert not re.search("chat|gpu1|root", tab.run("document.documentElement.textContent"))
    if is_frozen:  # the reply to a request that had the token brings nothing back
        eventually(lambda: tab.text("#sign-in") and last_status(tab) == 401)
        assert tab.text("#jobs") == ""
