"""A failed download says what to do. Every URL here is a server or a closed port on loopback."""

import hashlib
import http.server
import socket
import threading
from pathlib import Path

import mxnet as mx
import pytest
import requests
from mxnet.gluon.model_zoo import model_store

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def closed_port(monkeypatch, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        monkeypatch.setenv("MXNET_GLUON_REPO", url)
        monkeypatch.setenv("MXNET_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield url


@pytest.fixture
def server():
    """Gives the next of its `answers`: a status, or how many of the four bytes to send."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer = self.server.answers.pop(0)
            self.send_response(answer if answer > 4 else 200)
            self.send_header("Content-Length", "4")
            self.end_headers()
            self.wfile.write(b"data"[:answer])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.url = f"http://127.0.0.1:{running.server_port}/f.bin"
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def gluoncv_download(url):
    from gluoncv.utils import download

    return download(url)


DOWNLOADS = [mx.gluon.utils.download, mx.test_utils.download, gluoncv_download]


def assert_advises(failure, path):
    for part in (str(path), "MXNET_GLUON_REPO", "MXNET_HOME"):
        assert part in str(failure.value)


@pytest.mark.parametrize("download", DOWNLOADS)
def test_a_missing_file_is_asked_for_once(download, server, tmp_path):
    server.answers = [404, 404]
    with pytest.raises(RuntimeError, match="status 404") as failure:
        download(server.url)
    assert_advises(failure, tmp_path / "f.bin")
    assert server.answers == [404]
    Path("f.bin").write_text("my own")
    assert download(server.url) == "f.bin"


@pytest.mark.parametrize("download", DOWNLOADS)
def test_a_dead_or_silent_host_is_tried_once(download, closed_port, monkeypatch, tmp_path):
    calls, get = [], requests.get
    monkeypatch.setattr(
        requests, "get", lambda url, **kw: calls.append(kw["timeout"]) or get(url, **kw)
    )
    with pytest.raises(requests.ConnectionError, match="Connection refused") as failure:
        download(f"{closed_port}/f.bin")
    assert_advises(failure, tmp_path / "f.bin")
    monkeypatch.setattr(socket, "getdefaulttimeout", lambda: 0.05)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(requests.Timeout) as failure,
    ):
        download(f"http://127.0.0.1:{silent.getsockname()[1]}/f.bin")
    assert_advises(failure, tmp_path / "f.bin")
    assert calls == [(5, 15), 0.05]


@pytest.mark.parametrize("download", DOWNLOADS[:2])
def test_a_live_server_is_asked_again(download, server):
    server.answers = [503, 2, 4]
    assert Path(download(server.url)).read_bytes() == b"data"


@pytest.mark.parametrize("download", DOWNLOADS)
def test_a_part_is_not_left_for_the_whole(download, server):
    server.answers = [2] * 5
    with pytest.raises(requests.RequestException):
        download(server.url)
    assert not Path("f.bin").exists()


def test_the_model_zoo_names_the_file_that_it_then_takes(tmp_path, monkeypatch):
    checksum = hashlib.sha1(b"weights").hexdigest()
    monkeypatch.setitem(model_store._model_sha1, "mine", checksum)
    path = tmp_path / f"mine-{checksum[:8]}.params"
    with pytest.raises(
        requests.ConnectionError, match=f"has gluon/models/{path.stem}.zip"
    ) as failure:
        model_store.get_model_file("mine", root=str(tmp_path))
    assert_advises(failure, path)
    path.write_bytes(b"weights")
    assert model_store.get_model_file("mine", root=str(tmp_path)) == str(path)


def test_datasets_and_the_toolkits_stores(tmp_path, closed_port):
    import gluoncv.model_zoo.model_store as gluoncv_store
    import gluonnlp

    root = str(tmp_path)
    loaders = {
        "train-images-idx3-ubyte.gz": lambda: mx.gluon.data.vision.MNIST(root),
        "cifar-10-binary.tar.gz": lambda: mx.gluon.data.vision.CIFAR10(root),
        "models/resnet18_v1-a0666292.params": lambda: gluoncv_store.get_model_file("resnet18_v1"),
        "standard_lstm_lm_200_wikitext-2-b233c700.params": lambda: model_store.get_model_file(
            "standard_lstm_lm_200_wikitext-2", root
        ),
        "": lambda: gluonnlp.data.utils._load_pretrained_vocab("wikitext-2", root),
    }
    for name, load in loaders.items():
        with pytest.raises(requests.ConnectionError, match=closed_port) as failure:
            load()
        assert_advises(failure, tmp_path / name)
