"""The example probe for Kubernetes, with the real kubectl."""

import os
import shlex
import shutil
import signal
from contextlib import closing

import pytest

from lockd_shared import probes
from tests.conftest import require
from tests.harness.docs import ROOT, recipe
from tests.harness.runs import last_run
from tests.harness.waiting import until
from tests.warehouse.kubernetes_api import KubernetesApi

pytestmark = pytest.mark.slow

PROBE = ROOT / "examples/pod-is-alive"
MOMENT = "2026-12-28T02:00:00Z"
LIVE_CONTAINER = [{"state": {"terminated": {"exitCode": 1}}}, {"state": {"running": {"startedAt": MOMENT}}}]


@pytest.fixture
def api(tmp_path):
    require(shutil.which("kubectl"), "kubernetes-client")
    with closing(KubernetesApi(tmp_path)) as started:
        yield started


def says_running(api):
    return probes.says_running(
        [PROBE], 60, {"PATH": os.environ["PATH"], "LOCKD_APP_NAME": "lockd-7", **api.env}
    )


def documented(containing):
    return recipe("docs/how-to/probe.md", containing).replace("/opt/lockd", str(PROBE.parent))


@pytest.mark.parametrize(
    ("status", "metadata"),
    [
        ({}, {}),
        ({"phase": "Pending"}, {}),
        ({"phase": "Running"}, {}),
        ({"phase": "Unknown"}, {}),
        ({"phase": "Running"}, {"deletionTimestamp": MOMENT}),
        ({"phase": "Failed"}, {"deletionTimestamp": MOMENT}),
        ({"phase": "Failed", "reason": "NodeLost"}, {}),
        ({"phase": "Failed", "reason": "Evicted", "containerStatuses": LIVE_CONTAINER}, {}),
    ],
)
def test_one_pod_that_may_be_at_work_is_enough(api, status, metadata):
    api.add("lockd-7", {"phase": "Succeeded"})
    api.add("lockd-7", status, **metadata)
    api.add("lockd-7", {"phase": "Failed"})
    assert says_running(api)


def test_pods_that_have_finished_and_those_of_other_runs_do_not_count(api):
    api.add("lockd-7", {"phase": "Succeeded", "containerStatuses": LIVE_CONTAINER[:1]})
    api.add("lockd-7", {"phase": "Failed", "reason": "Evicted"})
    api.add("lockd-70", {"phase": "Running"})
    assert not says_running(api)


@pytest.mark.parametrize(("refusal", "page"), [(403, 0), (500, 0), (410, 1)])
def test_a_listing_that_is_refused_or_cut_short_is_no_answer(api, refusal, page):
    api.add("lockd-7", {"phase": "Succeeded"})
    api.add("lockd-7", {"phase": "Running"})
    api.refusal, api.first_refused_page = refusal, page
    with pytest.raises(probes.NoAnswer, match=f"exited 1: .*refused with {refusal}"):
        says_running(api)


def test_a_cluster_that_is_down_is_no_answer(api):
    api.close()
    with pytest.raises(probes.NoAnswer, match="refused"):
        says_running(api)


def test_the_recipe(api, start_server, shell):
    assert shell("sh", "-c", **api.env)(documented("lockd-0")).stdout == "ended\n"
    server = start_server(None, *shlex.split(documented("lockd serve"))[2:], env=api.env)
    client = server.client()
    job = shell("sh", "-c", LOCKD_ADDR=server.address, **api.env).start(documented("kubectl run"))
    [pod] = until(lambda: api.pods)
    os.killpg(job.pid, signal.SIGTERM)
    until(lambda: "pod-is-alive" in (last_run(client, "pods/nightly").settling or ""))
    assert not client.check("pods/nightly")
    pod["status"]["phase"] = "Succeeded"
    client.wait("pods/nightly", timeout=60)
