import shutil
import warnings
from pathlib import Path

import libgpt2
import numpy as np
import pytest
from mock_hub import Hub, Reply


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def check_logits(engine, folder):
    rows = []
    engine.score([26, 7, 4, 11, 0, 14], on_logits=lambda _, logits: rows.append(logits))
    assert np.stack(rows) == pytest.approx(np.loadtxt(folder / "logits.txt"), abs=1e-4)


def downloaded():
    return {file.name for file in Path("cache").glob("*/snapshots/*/*")}


@pytest.fixture
def publish(server):
    hubs = {}

    def answer(request):
        hub = hubs.get(request.path[1:].partition("/resolve/")[0])
        return hub.resolve(request) if hub else Reply(404)

    server.answer = answer
    yield lambda name, files: hubs.update({name: Hub(name, files)})
    server.answer = lambda _: Reply(404)
    for hub in hubs.values():
        hub.stop()


def test_a_download_has_every_file_that_is_read_and_one_set_of_weights(fixtures, publish, server):
    folder = fixtures / "safetensors_shards"
    read = files_in(folder) | {"generation_config.json": b"{}", "added_tokens.json": b"{}"}
    publish("openai-community/gpt2", read | {"pytorch_model.bin": b"other weights"})
    check_logits(libgpt2.Engine("124M"), folder)
    assert downloaded() == read.keys() - {"logits.txt"}

    server.requests.clear()
    check_logits(libgpt2.Engine("gpt2"), folder)
    assert server.requests == []


def test_a_tokenizer_downloads_no_weights_and_a_lost_shard_comes_again(fixtures, publish):
    folder = fixtures / "safetensors_shards"
    publish("someone/model", files_in(folder))
    tokenizer = libgpt2.Tokenizer("someone/model")
    assert (tokenizer.encode("cab"), tokenizer.decode(np.array([2, 0]))) == ([2, 0, 1], "ca")
    assert (len(tokenizer), tokenizer.end_tokens) == (27, [26])
    assert downloaded() == {"config.json", "vocab.json", "merges.txt"}
    libgpt2.Model("someone/model")
    next(Path("cache").glob("*/snapshots/*/model-00002*")).unlink()
    check_logits(libgpt2.Engine("someone/model"), folder)


def test_an_adapter_gets_its_base_by_name(fixtures, publish):
    adapter = fixtures / "peft/plain"
    with pytest.raises(libgpt2.ModelError, match="adapter for 'someone/tiny-gpt2'; `base`"):
        libgpt2.Engine(adapter)
    check_logits(libgpt2.Engine(adapter, base=fixtures / "safetensors_f16"), adapter)
    publish("someone/tiny-gpt2", files_in(fixtures / "safetensors_f16"))
    publish("someone/adapter", files_in(adapter))
    check_logits(libgpt2.Engine("someone/adapter"), adapter)
    assert libgpt2.Tokenizer("someone/adapter").encode("cab") == [2, 0, 1]


def test_another_kind_of_model_is_refused_before_its_weights_come(publish):
    publish("someone/llama", {"config.json": b'{"model_type":"llama"}', "model.safetensors": b"x"})
    with pytest.raises(libgpt2.ModelError, match="model_type 'llama'"):
        libgpt2.Engine("someone/llama")
    assert downloaded() == {"config.json"}


@pytest.mark.parametrize(
    "name",
    ["runs/secret", "./a/secret", "/a/secret", "~/secret", "a/b/c", "secret", "a/b.pt", ""]
    + [Path("a/secret"), Path("gpt2")],
)
def test_a_mistyped_path_never_goes_to_the_hub(server, name):
    Path("runs").mkdir()
    with pytest.raises(libgpt2.ModelError, match="cannot find the model"):
        libgpt2.Engine(name)
    assert server.requests == []


def test_a_name_is_looked_for_in_the_programs_folder_first(fixtures, server):
    shutil.copytree(fixtures / "torch_zip", "models/distilbert/distilgpt2")
    check_logits(libgpt2.Engine("distilgpt2"), fixtures / "torch_zip")
    assert server.requests == []


def test_engines_share_a_model_and_keep_it_alive(tiny):
    model = libgpt2.Model(tiny, precision="int8")
    engines = [libgpt2.Engine(model, batch_size=size, threads=1) for size in (1, 3)]
    with pytest.raises(libgpt2.InputError, match="precision"):
        libgpt2.Engine(model, precision="f32")
    del model
    assert [engine.plan.weights_bytes for engine in engines] == [0, 0]
    expected = libgpt2.Engine(tiny, precision="int8").score("a b").logprob
    assert [engine.score("a b").logprob for engine in engines] == [expected] * 2


def test_a_converted_file_runs_at_its_own_precision_and_scoring_says_so(fixtures):
    file = fixtures.parents[1] / "load/fixtures/version-2-int8.safetensors"
    with pytest.warns(libgpt2.Notice, match="scoring at int8"):
        libgpt2.Engine(file).score([1, 2])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        libgpt2.Engine(file, precision="int8").score([1, 2])


def test_a_budget_is_kept_or_refused_with_what_would_fit(tiny):
    least = libgpt2.plan(tiny).minimum_bytes
    assert not libgpt2.plan(tiny, memory=least - 1).fits
    assert libgpt2.plan(tiny, memory=f"{least / 1024} KiB").fits
    assert not libgpt2.plan(tiny, memory=f"{(least - 1) / 1024}k").fits
    assert libgpt2.Engine(tiny, memory="50%").plan.fits
    with pytest.raises(MemoryError, match="try `memory = "):
        libgpt2.Engine(tiny, memory="1K")


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"memory": "lots"}, ValueError),
        ({"memory": "101%"}, ValueError),
        ({"precision": "float32"}, ValueError),
        ({"device": "gpu"}, ValueError),
        ({"threads": "2"}, TypeError),
        ({"batchsize": 2}, TypeError),
    ],
)
def test_a_wrong_option_is_named(tiny, options, kind):
    with pytest.raises(kind, match=next(iter(options))):
        libgpt2.Engine(tiny, **options)


def test_a_card_that_is_not_there_is_an_error(tiny):
    with pytest.raises(libgpt2.DeviceError):
        libgpt2.Engine(tiny, device="cuda:99")
