"""The Dataset tab of a real public server."""

import gzip
import json

import pytest

from inspector.dataset.sources import SAMPLES
from tests.test_public import SERVER_TOKEN, mock_hub  # noqa: F401
from tests.visitors import Visitor, public_server

ROW = json.dumps({"prompt": "secretword", "completion": " b"}) + "\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory, mock_hub):  # noqa: F811
    small = {"INSPECTOR_MAX_DATASET_BYTES": "1MB", "INSPECTOR_MAX_DATASET_ROWS": "300"}
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{mock_hub.server_port}", "HF_TOKEN": SERVER_TOKEN, "HF_HUB_OFFLINE": "0"}
    with public_server(tmp_path_factory.mktemp("server"), **small, **hub) as running:
        yield running


@pytest.fixture
def ann(server):
    return Visitor(server)


def test_only_the_first_rows_are_read_and_the_page_and_the_result_say_so(ann):
    assert "Up to 1 MB. The first 300 rows are read." in ann.call("start")["dataset_limits"]
    ann.upload_dataset({"a.jsonl": ROW * 400})
    assert "reads only the first 300 rows, and the data has more" in ann.audit()["html"]
    assert "secretword" in ann.call("read_row", audit=ann.audit_key, row=299)["example"]
    assert "error" in ann.call("read_row", audit=ann.audit_key, row=300)


def test_the_search_reads_whole_rows(ann):
    late = json.dumps({"prompt": "word " * 200 + "Zürich", "completion": " b"}) + "\n"
    ann.upload_dataset({"a.jsonl": ROW + late + ROW})
    ann.audit()
    found = ann.call("list_rows", audit=ann.audit_key, search="zürich")["html"]
    assert (found.count("data-row="), 'data-row="1"' in found) == (1, True)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_data_over_the_limit_is_refused_packed_or_not(ann, pack):
    ann.upload_dataset({"a.jsonl": pack((json.dumps({"text": "a" * 20_000}) + "\n").encode() * 60)})
    assert "limit of 1 MB" in ann.audit()["error"]


@pytest.mark.parametrize("path", [str(SAMPLES / "chats.jsonl"), str(SAMPLES / "*"), "acme/open"])
def test_no_path_and_no_hub_dataset_is_read(ann, path):
    assert "Upload the file" in ann.audit(path=path)["error"]


def test_only_an_offered_sample_is_read(ann):
    assert "18" in ann.audit(sample_file="chats.jsonl")["html"]
    assert "no such sample" in ann.audit(sample_file="../datasets/chats.jsonl")["error"]


def test_a_lane_loads_without_the_servers_token(ann, mock_hub):  # noqa: F811
    ann.upload_dataset({"a.jsonl": ROW * 300})
    assert "html" in ann.audit(lanes=[{"tokenizer": "acme/open"}])
    assert mock_hub.tokens
    assert SERVER_TOKEN not in str(mock_hub.tokens)


def test_an_upload_reaches_no_other_visitor_and_no_log_and_can_be_deleted(server, ann):
    ann.upload_dataset({"own.jsonl": ROW + "{secretword\n"})
    ann.audit()
    assert "secretword" in ann.call("list_rows", audit=ann.audit_key)["html"]
    bob = Visitor(server)
    for function in ("follow_audit", "list_rows", "read_row", "export_audit"):
        assert "no longer holds" in bob.call(function, audit=ann.audit_key, row=0)["error"]
    assert "no longer holds" in bob.audit(upload=ann.dataset)["error"]
    bob.call("forget_datasets", uploads=[ann.dataset])
    assert "secretword" not in server.log
    assert server.files("**/own.jsonl")
    ann.call("forget_datasets", uploads=[ann.dataset])
    assert not server.files("**/own.jsonl")
