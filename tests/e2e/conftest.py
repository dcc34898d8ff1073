"""Fixtures for every end-to-end test. TOPOD_TEST_BUILD names the build folder under test."""

import contextlib
import itertools
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness.certs import authority  # noqa: E402, F401
from harness.daemon import Daemon  # noqa: E402
from harness.etcd import etcd, start_etcd  # noqa: E402, F401
from harness.launch import background, launch  # noqa: E402, F401
from harness.page import browser, visit  # noqa: E402, F401
from harness.released import released  # noqa: E402, F401

# Under nohup, or in a script's background, the programs under test would inherit the ignoring of
# these. A handler is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def new_daemon(tmp_path):
    """Makes daemons that are not started yet, and stops them after the test."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def new(*flags, **options):
            made = Daemon(tmp_path / f"topod-{next(numbers)}", *flags, **options)
            stack.callback(made.close)
            return made

        yield new


@pytest.fixture
def start_daemon(new_daemon):
    """`start_daemon("--keep-revisions", 3)`"""
    return lambda *flags, **options: new_daemon(*flags, **options).start()


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def client(daemon):
    return daemon.connect()
