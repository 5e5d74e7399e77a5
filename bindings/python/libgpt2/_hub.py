"""Finds a model by its path or name, as the programs do, and downloads it with huggingface_hub."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._errors import ModelError, warn

GPT2 = "openai-community/gpt2"
KNOWN_NAMES = {
    **dict.fromkeys(["gpt2", "124m", "117m"], GPT2),
    **dict.fromkeys(["gpt2-medium", "355m", "345m"], f"{GPT2}-medium"),
    **dict.fromkeys(["gpt2-large", "774m"], f"{GPT2}-large"),
    **dict.fromkeys(["gpt2-xl", "1558m", "1.5b"], f"{GPT2}-xl"),
    "distilgpt2": "distilbert/distilgpt2",
}
HUB_PREFIX = "hf://"
HUB_NAME = re.compile(r"(?!.*--)\w[\w.-]*/\w[\w.-]*", re.ASCII)
FILE_SUFFIXES = {".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".pkl", ".json"}

# Files are fetched in this order, so a copy that has a vocabulary or weights has all before them.
SETTINGS = [
    "config.json",
    "adapter_config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
]
VOCABULARIES = [
    ["tokenizer.json"],
    ["spiece.model"],
    ["tokenizer.model"],
    ["vocab.json", "merges.txt"],
    ["vocab.txt"],
    ["encoder.json", "vocab.bpe"],
    ["meta.pkl"],
]
# Of each of these two lists, the library reads only the first file that exists.
ADAPTERS = ["adapter_model.safetensors", "adapter_model.bin"]
WEIGHTS = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "ckpt.pt",
]

Fetch = Callable[[str], Path | None]
"""Gives a repository's file on the disk, or None if it has no such file."""


def find(name: str | os.PathLike[str], models_dir: Path, *, weights: bool = True) -> Path:
    """A path is taken as it is. Only a string can be a name on the hub."""
    if not isinstance(name, str):
        if not is_present(path := Path(name).expanduser()):
            raise ModelError(f"cannot find the model '{path}': there is no such file or folder")
        return path
    bare = name.removeprefix(HUB_PREFIX)
    repository = KNOWN_NAMES.get(bare.lower(), bare if HUB_NAME.fullmatch(bare) else None)
    if repository and bare != name:
        return find_repository(repository, models_dir, weights)

    given = Path(name).expanduser()
    places = [given] if name else []
    if name and name != repository and not given.is_absolute() and not name.startswith("."):
        places.append(models_dir / given)
    for place in places:
        if is_present(place):
            return place
    if repository is None:
        raise ModelError(
            f"cannot find the model '{name}'; tried {', '.join(map(str, places))}\n  give a "
            "folder, owner/name on Hugging Face, or one of gpt2, gpt2-medium, gpt2-large, "
            "gpt2-xl and distilgpt2"
        )
    # The hub must not hear of runs/my-project.
    like_a_path = name == repository and (given.parent.is_dir() or given.suffix in FILE_SUFFIXES)
    return find_repository(repository, models_dir, weights, like_a_path)


def is_present(path: Path) -> bool:
    """A dangling link counts, and so does the prefix of a TensorFlow checkpoint's files."""
    return os.path.lexists(path) or os.path.lexists(f"{path}.index")


def find_repository(name: str, models_dir: Path, weights: bool, like_a_path: bool = False) -> Path:
    folder = models_dir / name
    # The programs mark their downloads, which may be unfinished. Other files are the user's own.
    if folder.is_dir() and any(folder.iterdir()) and not (folder / ".download").exists():
        return folder
    copies = [copy for copy in (folder, *snapshots(name)) if not weights or has_weights(copy)]
    for copy in copies:
        if has_vocabulary(reader_of(copy)) or (weights and has_only_weights(copy)):
            return copy
    if like_a_path and not (weights and copies):
        raise ModelError(
            f"cannot find the model '{name}': there is no such file or folder\n"
            f"  for the model of that name on Hugging Face, give {HUB_PREFIX}{name}"
        )
    try:
        return download(name, weights)
    except ModelError as error:
        if not (weights and copies):
            raise
        warn(f"using {copies[0]} as it is, though it may lack the tokenizer's files: {error}")
        return copies[0]


def snapshots(repository: str) -> list[Path]:
    """The main branch in Hugging Face's cache."""
    from huggingface_hub.constants import HF_HUB_CACHE

    # The known models had no owner at first, and `from_pretrained("gpt2")` still files them so.
    name = repository.partition("/")[2]
    names = [repository, name] if KNOWN_NAMES.get(name) == repository else [repository]
    folders = [Path(HF_HUB_CACHE, "models--" + name.replace("/", "--")) for name in names]
    return [
        folder / "snapshots" / (folder / "refs/main").read_text().strip()
        for folder in folders
        if (folder / "refs/main").is_file()
    ]


def reader_of(folder: Path) -> Fetch:
    return lambda name: folder / name if (folder / name).is_file() else None


def has_vocabulary(fetch: Fetch) -> bool:
    """Fetches every vocabulary, since the library checks that they agree."""
    return any([all([fetch(name) for name in names]) for names in VOCABULARIES])  # noqa: C419


def has_only_weights(snapshot: Path) -> bool:
    """The cache keeps a mark for each file that the hub did not have."""
    marks = snapshot.parent.parent / ".no_exist" / snapshot.name
    return all((marks / names[0]).exists() for names in VOCABULARIES)


def has_weights(folder: Path) -> bool:
    fetch = reader_of(folder)
    try:
        fetch_weights(fetch)
    except ModelError:
        return False
    return any(map(fetch, ["config.json", "adapter_config.json", "ckpt.pt"]))


def member_of(file: Path | None, key: str) -> Any:
    """None if it cannot be read. The library reports a damaged file."""
    try:
        return json.loads(file.read_bytes())[key] if file else None
    except (ValueError, LookupError, TypeError):
        return None


def fetch_weights(fetch: Fetch) -> None:
    def fetch_named(name: object, source: str) -> Path:
        if not isinstance(name, str) or not re.fullmatch(r"[^./\\:][^/\\:]*", name):
            raise ModelError(f"its {source} names {name!r}, which is not a file beside it")
        if file := fetch(name):
            return file
        raise ModelError(f"its {source} names {name}, which it lacks")

    config = fetch("config.json")
    # The library would refuse it too, but only after a download that may be huge.
    if (kind := member_of(config, "model_type")) not in (None, "", "gpt2"):
        raise ModelError(f"its config.json has model_type {kind!r}; choose a GPT-2 model")
    if named := member_of(config, "transformers_weights"):
        weights: Path | None = fetch_named(named, "config.json")
    else:
        weights = next(filter(None, map(fetch, WEIGHTS)), None)
    if weights and weights.name.endswith(".index.json"):
        if not isinstance(shards := member_of(weights, "weight_map"), dict):
            raise ModelError(f"its {weights.name} has no weight_map")
        for shard in sorted(set(map(str, shards.values()))):
            fetch_named(shard, weights.name)
    if fetch("adapter_config.json"):
        if not any(map(fetch, ADAPTERS)):
            raise ModelError("it has adapter_config.json, but no adapter_model.safetensors")
    elif not weights:
        raise ModelError("it has no model.safetensors or pytorch_model.bin, and no adapter")


def download(repository: str, weights: bool) -> Path:
    """Asks for each file by name, because a mirror cannot list a repository."""
    from huggingface_hub import errors, hf_hub_download

    files: dict[str, Path | None] = {}

    def fetch(name: str) -> Path | None:
        if name not in files:
            # A snapshot's folder is named after its commit, so all files come from the first one's.
            commit = next((file.parent.name for file in files.values() if file), None)
            try:
                files[name] = Path(hf_hub_download(repository, name, revision=commit))
            except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
                # A mirror's 404 lacks the hub's headers, and comes wrapped in a vaguer error.
                reply = getattr(error, "response", getattr(error.__cause__, "response", None))
                absent = reply is not None and reply.status_code == 404
                if not absent or isinstance(error, errors.RepositoryNotFoundError):
                    raise
                files[name] = None
        return files[name]

    try:
        for name in SETTINGS:
            fetch(name)
        # Without a vocabulary, the weights decide which other one fits.
        if not has_vocabulary(fetch) or weights:
            fetch_weights(fetch)
    except Exception as error:  # The HTTP client's own errors have no base class that we can name.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
        raise ModelError(f"cannot download {repository}: {cause or error}") from error
    return next(file.parent for file in files.values() if file)
