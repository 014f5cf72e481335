"""The whole way from an archive on a loopback server to the paper's table."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest
from helpers import pgdl, write_tiny_task

from pgdl.reproducing import download
from pgdl.support.archives import members_of, write_zip


@pytest.fixture
def served(here, monkeypatch):
    for name in ("task1_v4", "task2_v1"):
        write_tiny_task(here / "source", name)
    write_zip(here / "source.zip", members_of(here / "source"))
    site = SimpleNamespace(body=(here / "source.zip").read_bytes(), starts=[], fail_from=10**9)
    site.ignores_ranges = False
    site.faults = []
    site.etag = hashlib.md5(site.body).hexdigest()

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status, size, **headers):
            self.send_response(status)
            for name, text in {"Content-Length": size, "ETag": f'"{site.etag}"', **headers}.items():
                self.send_header(name, str(text))
            self.end_headers()

        def do_HEAD(self):
            self.reply(200, len(site.body))

        def do_GET(self):
            if site.ignores_ranges:
                self.reply(200, len(site.body))
                return self.wfile.write(site.body[: site.fail_from])
            start, end = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            if start >= site.fail_from:
                return self.reply(403, 0)
            fault = site.faults.pop() if site.faults else None
            if isinstance(fault, int):
                return self.reply(fault, 0)
            site.starts.append(start)
            part = site.body[start : end + 1]
            span = f"bytes {start}-{start + len(part) - 1}/{len(site.body)}"
            self.reply(206, len(part), **{"Content-Range": span})
            self.wfile.write(part[:100] if fault else part)

    monkeypatch.setattr(download, "CHUNK_BYTES", 4000)
    monkeypatch.setitem(download.ARCHIVES, "public", download.Archive("public_data.zip", site.etag))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()


def test_a_broken_download_resumes(served, here):
    served.fail_from = 8000
    assert "Run again to resume" in pgdl("download", "public", "--url", served.url).text
    assert not (here / "data/public").exists()
    served.fail_from = 10**9
    assert pgdl("download", "public", "--url", served.url).code == 0
    assert served.starts == list(range(0, len(served.body), 4000))
    assert members_of(here / "data/public").keys() == members_of(here / "source").keys()


@pytest.mark.parametrize("fault", [408, 503, "dropped"])
def test_a_transient_fault_is_retried(served, here, fault):
    served.faults = [fault, None, fault]
    assert pgdl("download", "public", "--url", served.url).code == 0
    assert members_of(here / "data/public").keys() == members_of(here / "source").keys()


def test_a_mirror_that_ignores_ranges_starts_over_and_says_so(served, here):
    served.fail_from = 8000
    pgdl("download", "public", "--url", served.url)
    served.ignores_ranges = True
    assert "it cannot be resumed" in pgdl("download", "public", "--url", served.url).text
    (here / "data/public_data.zip.part").write_bytes(served.body[:4000])
    served.fail_from = 10**9
    assert pgdl("download", "public", "--url", served.url).code == 0
    assert members_of(here / "data/public").keys() == members_of(here / "source").keys()


def test_a_damaged_archive_is_not_unpacked(served, here):
    served.body = served.body[:120] + bytes(8) + served.body[128:]
    run = pgdl("download", "public", "--url", served.url)
    assert run.code == 1
    assert "damaged on the way" in run.text
    assert not list((here / "data").iterdir())


def test_too_little_space_is_found_first(served, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=len(served.body)))
    assert "Make room" in pgdl("download", "public", "--url", served.url).text
    assert not served.starts


@pytest.mark.slow
def test_reproduce_prints_ours_beside_the_papers(served):
    run = pgdl("reproduce", "--url", served.url, "--workers", 0)
    assert run.code == 0, run.text
    assert run.text.index("Estimate") < run.text.index("task2_v1 paper")
    table = pd.read_csv("out/reproduce/table1.csv", index_col="measure")
    assert table.loc["vc_dimension"].tolist() == pytest.approx([0, 0, 0, 0])
    assert table.loc["mixup_margin", "task2_v1 paper"] == 47.33
