"""Groups stay together as hosts join a real daemon, are lost and come back."""

import pytest

from harness.launch import sh
from harness.waiting import eventually

FOREVER = sh("exec sleep 600")


class Site:
    """Each host's rack is the first letter of its name."""

    def __init__(self, daemon, launch):
        self.daemon, self.launch, self.hosts = daemon, launch, {}
        self.client = daemon.connect()

    def start(self, names, devices=1):
        for name in names.split():
            flags = "--location", name[0], "--devices", devices, "--max-restarts", 9
            self.hosts[name] = self.launch(name, FOREVER, *flags, server=self.daemon.address)

    def status(self):
        return self.client.call("GetStatus", job="job")

    def wait_for_spares(self, names):
        eventually(lambda: self.status().spare.names == names, f"the spares {names}")

    def runs_on(self, names):
        """Waits for a run whose ranks are on these hosts, in order. Returns the status."""

        def running():
            status = self.status()
            if not status.readiness.ready or status.run.revision != status.revision:
                return None
            devices = self.client.call("GetDevices", job="job").devices.device
            order = [name.partition("/")[0] for name in devices[: status.rank_count]]
            return order == names.split() and status

        return eventually(running, f"a run on {names}")


@pytest.fixture
def site(start_daemon, launch):
    return Site(start_daemon("--grace-period", "200ms"), launch)


def test_hosts_that_would_cut_a_group_are_spares(site):
    site.daemon.ctl("apply", "job", "--tp", 2, "--dp", 2)
    site.start("a1 a2 a3")
    eventually(lambda: site.status().present.count == 3)
    site.start("b1", devices=2)
    site.wait_for_spares("a3")
    assert site.status().present.names == "a[1-2],b1"


def test_a_job_that_must_cut_a_group_starts_and_says_so(site):
    site.daemon.ctl("apply", "job", "--tp", 2)
    site.start("a1 b1")
    site.hosts["a1"].wait_for_log("ranks 0-1 are in a (a1) and b (b1)")
    site.runs_on("a1 b1")
    assert "ranks 0-1 are in a (a1) and b (b1)" in site.daemon.ctl("status", "job").stdout


def test_keep_together_waits_at_the_launch_and_after_a_loss(site):
    site.daemon.ctl("apply", "job", "--tp", 2, "--dp", 2, "--keep-together", "tp")
    site.start("a1 a2 a3 b1")
    site.hosts["a1"].wait_for_log("b lacks 1 host")
    site.start("b2")
    site.runs_on("a1 a2 b1 b2")
    assert "keep_together" in site.daemon.ctl("replace", "job", "b1", check=False).stderr
    site.hosts["b1"].kill()
    eventually(lambda: "lacks 1 host" in site.status().readiness.summary, "the reason")
    site.start("b3")
    site.runs_on("a1 a2 b3 b2")


def test_a_loss_takes_the_racks_own_spare_or_else_moves_the_group(site):
    site.daemon.ctl("apply", "job", "--tp", 2)
    site.start("b1 b2")
    site.runs_on("b1 b2")
    site.start("a1 a2 b3")
    site.wait_for_spares("a[1-2],b3")
    site.hosts["b1"].kill()
    site.runs_on("b3 b2")
    site.hosts["b2"].kill()
    reasons = {each.host: each.reason for each in site.runs_on("a1 a2").displaced}
    assert reasons == {"b1": "was lost; replaced by b3", "b2": "was lost; replaced by a2"}
    site.wait_for_spares("b3")


def test_a_replacement_that_cuts_a_listed_jobs_group_says_so(site, tmp_path):
    (tmp_path / "job.yaml").write_text(
        "hosts:\n"
        "- {names: 'a[1-2]', devices_per_host: 1, location: [a]}\n"
        "- {names: b1, devices_per_host: 1, location: [b]}\n"
    )
    site.daemon.ctl("apply", "job", "-f", tmp_path / "job.yaml", "--tp", 2)
    cut = "ranks 0-1 are in a (a1) and b (b1)"
    assert cut in site.daemon.ctl("replace", "job", "a2", "b1").stderr
    assert cut in site.daemon.ctl("status", "job").stdout
    site.start("a1")
    site.hosts["a1"].wait_for_log(cut)


def test_a_run_shrinks_and_grows_by_whole_racks(site):
    site.daemon.ctl("apply", "job", "--tp", 2, "--dp", 2, "--min-dp", 1)
    site.start("a1 a2 b1 b2")
    site.runs_on("a1 a2 b1 b2")
    site.hosts["a1"].kill()
    site.runs_on("b1 b2")
    site.start("a3")
    site.runs_on("b1 b2 a2 a3")


def test_a_loss_is_made_up_from_devices_that_were_idle(site):
    site.daemon.ctl("apply", "job", "--dp", 2, "--min-dp", 1)
    site.start("a1 a2")
    site.runs_on("a1 a2")
    site.start("a3", devices=2)
    site.wait_for_spares("a3")
    site.hosts["a1"].kill()
    site.runs_on("a3 a2")
    site.hosts["a2"].kill()
    site.runs_on("a3 a3")
