"""Has transformers and tokenizers write many kinds of tokenizer, and compares our ids with theirs.

Folders given as arguments are compared too. tests/text/make_tokenizer_fixtures.py records the same
folders for the quick tests.
"""

import json
import random
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
import transformers
from project import ROOT, run_program
from tokenizers import AddedToken, decoders, models, normalizers, pre_tokenizers, processors

Encoder = Callable[[str], list[int]]

END = "<|endoftext|>"
BERT_MARKS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
SAMPLE = (
    "the The old map showed a road Hello world don't it's 2024 3.14 e-mail naïve Café "
    "一天 小猫 在家 。 \uff0c 中文 猫が 海を 見た 안녕 하세요 한국어 Привет мир ΟΔΟΣ İ"
)
WORDS = SAMPLE.split()
ODDITIES = [
    *" \t\n\r\x0b\x01\x7f\x85\xa0\xad\u200b\u200d\u2028\u3000\ufeff\ufffd\u2581#$^_—¿“”…",
    *"\ufb01①²½\uff21ｶﾞ㈜\ufdfaǅßẞ\u212b\u0301\u0323\u0345\u20dd\u093e\uf900\U00020000🙂",
    *["  ", "\n\n", "##", "e\u0301", "\u1112\u1161\u11ab", "<0x41>", "x" * 120],
    *[END, "<s>", "</s>", "[CLS]", "[SEP]", "[MASK]", "<BOS>", "<EOS>", "<pad>", "<NPC>", "<npc>"],
    *["<x>", "<y>", "<img>", "<mask>", "cc"],
]


def random_text(draw: random.Random, parts: int) -> str:
    return "".join(
        draw.choice(ODDITIES)
        if draw.random() < 0.4
        else draw.choice([" ", ""]) + draw.choice(WORDS)
        for _ in range(parts)
    )


def tables(spell: Callable[[str], str], first: list[str]) -> tuple[dict[str, int], list[Any]]:
    """Tokens and merges that build each word from the left. A trainer's differ from run to run."""
    words = [spell(space + word) for word in WORDS[::2] for space in ("", " ")]
    merges = sorted(
        {(word[:end], word[end]) for word in words for end in range(1, min(len(word), 4))},
        key=lambda pair: (len(pair[0]), pair),
    )
    letters = sorted(set(spell(" ".join(WORDS))))
    tokens = dict.fromkeys([*first, *letters, *map("".join, merges)])
    return {token: number for number, token in enumerate(tokens)}, merges


def byte_tables(first: list[str]) -> dict[str, Any]:
    split = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocab, merges = tables(lambda text: split.pre_tokenize_str(text)[0][0], first + alphabet)
    return {"vocab": vocab, "merges": merges}


def byte_level(**parts: Any) -> Any:
    model = models.BPE(**byte_tables([END]), ignore_merges=parts.pop("ignore_merges", False))
    steps = {"pre_tokenizer": pre_tokenizers.ByteLevel(False), "decoder": decoders.ByteLevel()}
    return assembled(model, [END], steps | parts)


def metaspace(first: tuple[str, ...] = (), **parts: Any) -> Any:
    marks = ["<s>", "</s>", "<unk>"]
    vocab, merges = tables(lambda text: text.replace(" ", "▁"), [*marks, *first])
    options = {key: parts.pop(key) for key in ("fuse_unk", "byte_fallback") if key in parts}
    steps = {"pre_tokenizer": pre_tokenizers.Metaspace(), "decoder": decoders.Metaspace()}
    return assembled(models.BPE(vocab, merges, unk_token="<unk>", **options), marks, steps | parts)


def pieces(mark: str = "##") -> dict[str, int]:
    letters = sorted(set("".join(WORDS) + "".join(WORDS).lower() + "#()!?,x"))
    starts = [word[:3] for word in WORDS]
    ends = [mark + end for end in [*letters, *(word[3:] for word in WORDS if word[3:])]]
    return {token: i for i, token in enumerate(dict.fromkeys(BERT_MARKS + letters + starts + ends))}


def assembled(model: Any, marks: list[str], parts: dict[str, Any]) -> Any:
    tokenizer = tokenizers.Tokenizer(model)
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    tokenizer.add_special_tokens(marks)
    tokenizer.add_tokens(["<NPC>", AddedToken("cc", single_word=True, lstrip=True, rstrip=True)])
    return tokenizer


def whole_tokenizers() -> dict[str, Any]:
    """Each is all in its tokenizer.json."""
    n, p = normalizers, pre_tokenizers
    all_off = n.BertNormalizer(False, False, False, False)
    template = processors.TemplateProcessing(f"{END} $A", special_tokens=[(END, 0)])
    return {
        "nfc": byte_level(normalizer=n.NFC()),
        "nfkc lowercase": byte_level(normalizer=n.Sequence([n.NFKC(), n.Lowercase()])),
        "nfd strip": byte_level(normalizer=n.Sequence([n.NFD(), n.StripAccents(), n.Strip()])),
        "nmt nfkd": byte_level(normalizer=n.Sequence([n.Nmt(), n.NFKD(), n.Replace("  ", " ")])),
        "template": byte_level(
            post_processor=processors.Sequence([processors.ByteLevel(), template])
        ),
        "digits": byte_level(
            pre_tokenizer=p.Sequence([p.Digits(True), p.Punctuation(), p.ByteLevel(True)])
        ),
        "no pattern": byte_level(
            pre_tokenizer=p.Sequence([p.Digits(), p.ByteLevel(False, use_regex=False)]),
            ignore_merges=True,
        ),
        "korean": metaspace(normalizer=n.Sequence([n.NFKC(), all_off])),
        "metaspace first": metaspace(
            pre_tokenizer=p.Metaspace(prepend_scheme="first", split=False), fuse_unk=True
        ),
        "metaspace never": metaspace(pre_tokenizer=p.Metaspace(prepend_scheme="never")),
        "metaspace words": metaspace(
            pre_tokenizer=p.Sequence([p.WhitespaceSplit(), p.Metaspace()])
        ),
        "byte fallback": metaspace(
            tuple(f"<0x{byte:02X}>" for byte in range(256)),
            normalizer=n.Sequence([n.Prepend("▁"), n.Replace(" ", "▁")]),
            pre_tokenizer=None,
            decoder=decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()]),
            byte_fallback=True,
        ),
        "wordpiece": assembled(
            models.WordPiece(
                pieces("@@"), continuing_subword_prefix="@@", max_input_chars_per_word=8
            ),
            BERT_MARKS,
            {
                "normalizer": n.BertNormalizer(strip_accents=False),
                "pre_tokenizer": p.Whitespace(),
                "post_processor": processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
            },
        ),
    }


def write_json(file: Path, value: Any) -> None:
    file.write_text(json.dumps(value, ensure_ascii=False), encoding="utf-8")


def edit_config(folder: Path, **settings: Any) -> None:
    file = folder / "tokenizer_config.json"
    write_json(file, (json.loads(file.read_bytes()) if file.exists() else {}) | settings)


def write_separate_files(folder: Path, **settings: Any) -> None:
    """As transformers 4 saved GPT-2's slow tokenizer."""
    models.BPE(**byte_tables([END])).save(str(folder))
    edit_config(folder, **settings)


def write_vocab_txt(folder: Path, **settings: Any) -> None:
    (folder / "vocab.txt").write_text("\n".join(pieces()) + "\n", encoding="utf-8")
    edit_config(folder, tokenizer_class="BertTokenizer", **settings)


def saved(tokenizer: Any, **edits: Any) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        tokenizer.save_pretrained(folder)
        edit_config(folder, **edits)

    return write


def writers() -> dict[str, Callable[[Path], None]]:
    def gpt2(**settings: Any) -> Any:
        return transformers.GPT2Tokenizer(**byte_tables([END]), **settings)

    def write_roles_in_map(folder: Path) -> None:
        write_separate_files(folder, eos_token="<x>", bos_token="<BOS>")
        roles = {"eos_token": "<EOS>", "pad_token": {"content": "<pad>", "lstrip": True}}
        write_json(folder / "special_tokens_map.json", roles)
        write_json(folder / "added_tokens.json", {"<NPC>": len(byte_tables([END])["vocab"])})

    chinese = transformers.BertTokenizer(pieces())
    chinese.add_tokens(["<NPC>", "小猫"])
    generic = transformers.PreTrainedTokenizerFast
    roberta = byte_tables(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    return {
        "gpt2": saved(gpt2()),
        "new roles": saved(gpt2(bos_token="<BOS>", eos_token="<EOS>", pad_token="<pad>")),
        "add_bos_token saved": saved(gpt2(add_bos_token=True)),
        "add_bos_token overruled": saved(gpt2(), add_bos_token=True),
        "add_bos_token": lambda folder: write_separate_files(folder, add_bos_token=True),
        "add_eos_token": lambda folder: write_separate_files(folder, add_eos_token=True),
        "split_special_tokens": saved(gpt2(pad_token="<pad>", split_special_tokens=True)),
        "roles without ids": lambda folder: write_separate_files(
            folder,
            additional_special_tokens=["<y>", "<x>"],
            pad_token="<pad>",
            image_token="<img>",
            eos_token="<EOS>",
            bos_token="<BOS>",
        ),
        "roles in the map": write_roles_in_map,
        "prefix space": saved(gpt2(add_prefix_space=True)),
        "prefix space in the config": saved(gpt2(), add_prefix_space=True),
        "prefix space overruled": saved(gpt2(add_prefix_space=True), add_prefix_space=False),
        "prefix space of a generic class": saved(
            generic(tokenizer_object=byte_level()), add_prefix_space=True
        ),
        "roberta": saved(transformers.RobertaTokenizer(**roberta)),
        "chinese": saved(chinese),
        "chinese overruled": saved(transformers.BertTokenizer(pieces()), do_lower_case=False),
        "vocab.txt": write_vocab_txt,
        "vocab.txt cased": lambda folder: write_vocab_txt(
            folder, do_lower_case=False, strip_accents=True, tokenize_chinese_chars=False
        ),
    } | {name: saved(generic(tokenizer_object=whole)) for name, whole in whole_tokenizers().items()}


def auto_encoder(folder: Path) -> Encoder:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    return lambda text: list(tokenizer(text).input_ids)


def written_folders(root: Path) -> Iterator[tuple[Path, Encoder]]:
    transformers.logging.set_verbosity_error()
    for name, write in writers().items():
        folder = root / name
        folder.mkdir()
        write(folder)
        write_json(folder / "config.json", {"model_type": "gpt2"})
        yield folder, auto_encoder(folder)


def piece_folders(root: Path) -> Iterator[tuple[Path, Encoder]]:
    """The library alone matches no special tokens, so the texts lose theirs."""
    for model in sorted((ROOT / "tests/text/fixtures").glob("*.model")):
        folder = root / f"spiece {model.stem}"
        folder.mkdir()
        shutil.copy(model, folder / "spiece.model")
        yield folder, sentencepiece.SentencePieceProcessor(str(model)).encode


def main() -> None:
    draw = random.Random(1)
    texts = [random_text(draw, parts) for parts in (0, 1, 2, 3, 5, 8, 13, 50, 3000)]
    # These have no special token, and are longer than a window or than a word that is merged whole.
    plain = random_text(draw, 20_000).translate(dict.fromkeys(map(ord, "<[")))
    texts += [plain, "old " + "the" * 15_000 + " map"]
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        given = [(Path(name), auto_encoder(Path(name))) for name in sys.argv[1:]]
        for folder, encode in [*written_folders(root), *piece_folders(root), *given]:
            wrong = []
            for text in texts[-2:] if folder.name.startswith("spiece") else texts:
                (root / "text").write_bytes(text.encode())
                ours = run_program("tokenize", "--model", folder, "--file", root / "text")
                if json.loads(ours) != encode(text):
                    wrong.append(text[:60])
            print(f"{folder.name}: {f'DIFFERS on {wrong!a}' if wrong else 'the same ids'}")
            failures += bool(wrong)
    if failures:
        sys.exit(f"error: {failures} tokenizers give other ids")


if __name__ == "__main__":
    main()
