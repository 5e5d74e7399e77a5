"""Records in fixtures/transformers.json the folders of tokenizer_folders.py, and their ids."""

import json
import random
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "benchmarks"))

from tokenizer_folders import ODDITIES, random_text, written_folders  # noqa: E402


def main() -> None:
    draw = random.Random(2)
    texts = ["", "Hello world", "the".join(ODDITIES), random_text(draw, 40)]
    # Many folders share their tables, which are kept once and named by their place in this list.
    tables: list[str] = []

    def shared(table: str) -> str:
        if table not in tables:
            tables.append(table)
        return f"<table {tables.index(table)}>"

    def compact(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    def content(file: Path) -> str:
        text = file.read_text(encoding="utf-8")
        if file.name in ("vocab.json", "merges.txt", "vocab.txt"):
            return shared(text)
        value = json.loads(text)
        text = compact(value)
        for part in ("vocab", "merges"):
            if table := value.get("model", {}).get(part):
                text = text.replace(compact(table), shared(compact(table)))
        return text

    with tempfile.TemporaryDirectory() as scratch:
        folders = {
            folder.name: {
                "files": {file.name: content(file) for file in sorted(folder.iterdir())},
                "ids": [encode(text) for text in texts],
            }
            for folder, encode in written_folders(Path(scratch))
        }
    record = {"texts": texts, "tables": tables, "folders": folders}
    (HERE / "fixtures/transformers.json").write_text(compact(record) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
