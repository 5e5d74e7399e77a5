"""Tiny models, and a hub on loopback. `./run test -R python` runs these tests."""

import os
import subprocess
import sys
from pathlib import Path

import libgpt2
import pytest

ROOT = Path(__file__).resolve().parents[3]
sys.path.append(str(ROOT / "tests/programs"))


@pytest.fixture(scope="session")
def fixtures():
    """Models of 27 tokens, each with the logits that transformers or peft gives."""
    return ROOT / "tests/formats/fixtures"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Two layers of width 39, 300 tokens that cover every byte, and 80 positions."""
    folder = tmp_path_factory.mktemp("tiny")
    subprocess.run([Path(os.environ["GPT2_BIN"], "make_model"), folder], check=True)
    return folder


@pytest.fixture
def engine(tiny):
    return libgpt2.Engine(tiny, threads=1)


@pytest.fixture(scope="session", autouse=True)
def server():
    """huggingface_hub reads its settings once, so every test has this in place of the hub."""
    from mock_hub import Reply, Server

    server = Server(lambda _: Reply(404), None)
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        del os.environ[name]
    os.environ.update(
        HF_ENDPOINT=server.url,
        HF_HUB_DISABLE_IMPLICIT_TOKEN="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        no_proxy="127.0.0.1",
    )
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def empty_cache_and_folder(server, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    server.requests.clear()
