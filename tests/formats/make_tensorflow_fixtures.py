"""Has TensorFlow write the tiny checkpoints in fixtures/tensorflow/, and their logits.

python tests/formats/make_tensorflow_fixtures.py
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf
from fixture_parts import FIXTURES, LETTERS, TOKENS, write_logits, write_vocabulary

LAYERS, HEADS, WIDTH, POSITIONS = 2, 2, 12, 16
ROOT = FIXTURES / "tensorflow"


def shapes() -> dict[str, list[int]]:
    """By OpenAI's names."""
    found = {"wte": [len(LETTERS), WIDTH], "wpe": [POSITIONS, WIDTH]}
    norms = ["ln_f"]
    sides = {"attn/c_attn": (1, 3), "attn/c_proj": (1, 1), "mlp/c_fc": (1, 4), "mlp/c_proj": (4, 1)}
    for layer in range(LAYERS):
        norms += [f"h{layer}/ln_1", f"h{layer}/ln_2"]
        for name, (inputs, outputs) in sides.items():
            found[f"h{layer}/{name}/w"] = [1, inputs * WIDTH, outputs * WIDTH]
            found[f"h{layer}/{name}/b"] = [outputs * WIDTH]
    found |= {f"{norm}/{part}": [WIDTH] for norm in norms for part in "gb"}
    return {f"model/{name}": shape for name, shape in found.items()}


def logits(prefix: Path) -> Any:
    """From the files, as TensorFlow reads them."""
    reader = tf.train.load_checkpoint(str(prefix))

    def weight(name: str) -> Any:
        return tf.cast(reader.get_tensor(f"model/{name}"), tf.float64)

    def norm(x: Any, name: str) -> Any:
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        return (x - mean) / tf.sqrt(variance + 1e-5) * weight(f"{name}/g") + weight(f"{name}/b")

    def affine(x: Any, name: str) -> Any:
        return x @ weight(f"{name}/w")[0] + weight(f"{name}/b")

    count = len(TOKENS)
    past = tf.linalg.band_part(tf.ones([count, count], tf.float64), -1, 0)
    x = tf.gather(weight("wte"), TOKENS) + weight("wpe")[:count]
    for h in (f"h{layer}" for layer in range(LAYERS)):
        qkv = tf.reshape(affine(norm(x, f"{h}/ln_1"), f"{h}/attn/c_attn"), [count, 3, HEADS, -1])
        q, k, v = tf.unstack(qkv, axis=1)
        scores = tf.einsum("ihd,jhd->hij", q, k) / (WIDTH / HEADS) ** 0.5
        attended = tf.einsum("hij,jhd->ihd", tf.nn.softmax(scores - 1e10 * (1 - past)), v)
        x += affine(tf.reshape(attended, [count, WIDTH]), f"{h}/attn/c_proj")
        hidden = tf.nn.gelu(affine(norm(x, f"{h}/ln_2"), f"{h}/mlp/c_fc"), approximate=True)
        x += affine(hidden, f"{h}/mlp/c_proj")
    return (norm(x, "ln_f") @ tf.transpose(weight("wte"))).numpy().tolist()


def save(prefix: Path, seed: int, step: int | None = None, with_adam: bool = False) -> None:
    """With the Saver of TensorFlow 1, as OpenAI and the forks did."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(seed)
        variables = [
            v1.get_variable(name, shape, initializer=v1.random_normal_initializer(stddev=0.4))
            for name, shape in shapes().items()
        ]
        if with_adam:
            v1.train.AdamOptimizer().minimize(sum(map(tf.reduce_sum, variables)))
        session.run(v1.global_variables_initializer())
        prefix.parent.mkdir(parents=True, exist_ok=True)
        saver = v1.train.Saver(save_relative_paths=True)
        saved = Path(saver.save(session, str(prefix), step, write_meta_graph=False))
    write_logits(saved.parent, logits(saved), f"{saved.name}.txt")


def save_in_two_shards(prefix: Path) -> None:
    """One of float16, and one of bfloat16."""
    tf.random.set_seed(4)
    prefix.parent.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        parts = [f"{folder}/{part}" for part in "ab"]
        for index, dtype in enumerate((tf.float16, tf.bfloat16)):
            names = list(shapes())[index::2]
            values = [tf.cast(tf.random.normal(shapes()[n], stddev=0.4), dtype) for n in names]
            tf.raw_ops.SaveV2(
                prefix=parts[index],
                tensor_names=names,
                shape_and_slices=[""] * len(names),
                tensors=values,
            )
        tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=parts, destination_prefix=str(prefix), delete_old_dirs=False
        )
    write_logits(prefix.parent, logits(prefix), f"{prefix.name}.txt")


def main() -> None:
    shutil.rmtree(ROOT, ignore_errors=True)
    base = ROOT / "models" / "tiny"
    save(base / "model.ckpt", seed=1)
    sizes = {"n_ctx": POSITIONS, "n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS}
    hparams = {"n_vocab": len(LETTERS), **sizes}
    (base / "hparams.json").write_text(json.dumps(hparams, indent=2) + "\n")
    write_vocabulary(base / "encoder.json", base / "vocab.bpe")

    save(ROOT / "checkpoint" / "run1" / "model", seed=2, step=809)
    save(ROOT / "checkpoint" / "run1" / "model", seed=3, step=1000, with_adam=True)
    save_in_two_shards(ROOT / "checkpoint" / "shards" / "model-1")


if __name__ == "__main__":
    main()
