"""Finding and fetching data sets. Every download goes to a server that the test starts."""

import hashlib
from dataclasses import replace
from functools import partial
from http.client import IncompleteRead
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from sim import InputError, MissingData, dataset
from sim.worlds import datasets

CONTENT = b"a;b\n1;2\n"


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """The file behind wine's address, with an empty cache and no data folder."""
    (tmp_path / "site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        thread = Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        local = replace(
            datasets.DATASETS["wine"],
            url=f"http://127.0.0.1:{server.server_port}/wine.csv",
            sha256=hashlib.sha256(CONTENT).hexdigest(),
        )
        monkeypatch.setitem(datasets.DATASETS, "wine", local)
        monkeypatch.setattr(datasets, "user_cache_path", lambda name: tmp_path / "cache")
        monkeypatch.delenv("KOINESIM_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "site/wine.csv"
        server.shutdown()
        thread.join()


def test_wine_is_downloaded_once(served):
    served.write_bytes(CONTENT)
    path = dataset("wine")
    served.unlink()
    assert dataset("wine") == path
    assert path.read_bytes() == CONTENT


def test_a_download_with_the_wrong_checksum_is_not_kept(served, tmp_path):
    served.write_bytes(b"<html>moved</html>")
    with pytest.raises(MissingData, match="wrong checksum"):
        dataset("wine")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_dropped_download_is_named(monkeypatch):
    def dropped(*args, **kwargs):
        raise IncompleteRead(b"a;b")

    monkeypatch.setattr("pooch.retrieve", dropped)
    with pytest.raises(MissingData, match=r"download failed \(IncompleteRead\)"):
        dataset("wine")


def test_a_failed_download_says_where_to_put_the_file(tmp_path):
    place = tmp_path / "cache/data/wine/winequality-white.csv"
    with pytest.raises(MissingData, match=r"download failed.*KOINESIM_DATA") as caught:
        dataset("wine")
    assert str(place) in str(caught.value)
    place.write_bytes(CONTENT)
    assert dataset("wine") == place


@pytest.mark.parametrize(
    ("name", "file"),
    [("wine", "wine/winequality-white.csv"), ("credit", "credit/creditcard.csv")],
)
def test_the_data_folder_comes_first(served, tmp_path, monkeypatch, name, file):
    served.write_bytes(CONTENT)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).touch()
    monkeypatch.setenv("KOINESIM_DATA", str(tmp_path))
    assert dataset(name) == tmp_path / file


@pytest.mark.parametrize(("name", "how"), [("credit", "kaggle"), ("cifar10", "koinesim features")])
def test_data_without_an_open_address_says_how_to_get_it(name, how):
    with pytest.raises(MissingData, match=how):
        dataset(name)


def test_an_unknown_name():
    with pytest.raises(InputError, match="Did you mean 'wine'"):
        dataset("wines")
