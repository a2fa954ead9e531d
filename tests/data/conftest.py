import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from nntheory.data import _cifar, _mnist


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch, tmp_path):
    monkeypatch.setattr(_mnist, "MIRRORS", ())
    monkeypatch.setattr(_cifar, "MIRRORS", ())
    monkeypatch.setenv("NNTHEORY_DATA", str(tmp_path / "cache"))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A web server on loopback for the files in `.folder`; `.requests` lists what was asked."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder, requests = tmp_path / "served", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            requests.append(self.path)
            super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}/"
        yield SimpleNamespace(folder=folder, url=url, requests=requests)
        http.shutdown()


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
