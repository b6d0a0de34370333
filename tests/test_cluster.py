import gzip
import json
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_address

import pandas as pd
import psutil
import pytest

from inspector.cli import main
from tests.browser.harness import free_port
from tests.ray_cluster import two_nodes
from tests.support import saved_lines
from tests.test_audit import varied_chats

FLAGS = ["--json", "--max-length", "70", "--recipe", "offsets", "--recipe", "trl"]


@pytest.fixture(scope="module")
def cluster():
    with two_nodes() as running:
        yield running


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """One shard ends within the first rows, one is split between the workers, and one has a broken line."""
    folder, rows = tmp_path_factory.mktemp("shards"), varied_chats(1500)
    saved_lines(folder / "part-1.jsonl", rows[:50])
    saved_lines(folder / "part-2.jsonl", rows[50:1200])
    (folder / "part-3.jsonl.gz").write_bytes(gzip.compress(b'{"broken\n' + json.dumps(rows[1200]).encode()))
    pd.DataFrame(rows[1201:]).to_parquet(folder / "part-4.parquet")
    return folder


def started_audit(data, rows_file, *flags, environment=None):
    command = [sys.executable, "-m", "inspector", "audit", data, "--rows", rows_file, *FLAGS, *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)


def result_of(audit, rows_file):
    return json.loads(audit.communicate()[0]), rows_file.read_text()


@pytest.fixture(scope="module")
def local_result(shards, tmp_path_factory):
    rows_file = tmp_path_factory.mktemp("local") / "rows.csv"
    result = result_of(started_audit(shards, rows_file), rows_file)
    assert result[0]["rows"]["read"] == 1501
    return result


def watched(cluster, audit):
    """While the audit runs: the cluster's processes that are judging rows."""
    while audit.poll() is None:
        for process in cluster.processes():
            with suppress(psutil.Error):
                if "_judge_stripe" in "".join(process.cmdline()):
                    yield process
        time.sleep(0.02)


def test_two_nodes_give_the_local_result_and_stay_on_loopback(cluster, shards, local_result, tmp_path):
    audit = started_audit(shards, tmp_path / "rows.csv", "--ray", cluster.address, environment=cluster.environment)
    nodes, addresses = set(), set()
    for worker in watched(cluster, audit):
        with suppress(psutil.Error):
            nodes.add(worker.ppid())
            for process in [psutil.Process(audit.pid), *cluster.processes()]:
                addresses |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
    assert result_of(audit, tmp_path / "rows.csv") == local_result
    assert len(nodes) == 2
    assert addresses
    assert all(ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)


def test_a_killed_worker_changes_nothing(cluster, shards, local_result, tmp_path):
    audit = started_audit(shards, tmp_path / "rows.csv", "--ray", cluster.address, environment=cluster.environment)
    busy = (worker for worker in watched(cluster, audit) if reads(worker, "part-2.jsonl"))
    next(busy).kill()
    assert result_of(audit, tmp_path / "rows.csv") == local_result


def reads(worker, name):
    with suppress(psutil.Error):
        return any(file.path.endswith(name) for file in worker.open_files())


def test_rows_that_only_the_caller_has_are_sent_to_the_cluster(cluster):
    script = (
        "import inspector, sys\n"
        "rows = [{'prompt': 'a ' * (at % 7), 'completion': 'b' * (at % 3)} for at in range(600)]\n"
        "assert inspector.audit(iter(rows), ray=sys.argv[1]).to_dict() == inspector.audit(rows).to_dict()\n"
    )
    subprocess.run([sys.executable, "-c", script, cluster.address], env=cluster.environment, check=True)


def test_a_repair_on_the_cluster_writes_what_a_local_one_does(cluster, tmp_path):
    rows = [{"id": at, "prompt": "The mood is: ", "completion": "negative." * (at % 5)} for at in range(500)]
    data = saved_lines(tmp_path / "rows.jsonl", rows)
    for name, flags in (("local", []), ("ray", ["--ray", cluster.address])):
        command = ["audit", data, "--repair", tmp_path / f"{name}.jsonl", "--drop-unrepaired", *flags]
        subprocess.run([sys.executable, "-m", "inspector", *command], env=cluster.environment, capture_output=True)
    for kind in ("", ".changes", ".rejected"):
        assert (tmp_path / f"ray{kind}.jsonl").read_text() == (tmp_path / f"local{kind}.jsonl").read_text() != ""


def test_an_address_where_no_cluster_answers_is_refused_at_once(shards, capsys):
    assert main(["audit", str(shards), "--ray", f"127.0.0.1:{free_port()}"]) == 2
    assert "No Ray cluster answers" in capsys.readouterr().err
