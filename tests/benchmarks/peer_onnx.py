"""ONNX Runtime, on the graph of onnx_graph.py and with its own quantisers."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from workloads import Workload

VERSION = onnxruntime.__version__
DETAILS = "GroupQueryAttention on a shared cache; MatMulNBits has 8 bits and accuracy level 4"
# The number is the size of a block. GPT-2's head is what 8 bits hurt most.
MODES = {
    "f32": "f32",
    "dynamic int8": "int8",
    "MatMulNBits 128": "int8",
    "MatMulNBits 128, f32 head": "int8",
    "MatMulNBits 64, f32 head": "int8",
    "MatMulNBits 32, f32 head": "int8",
}
SETTINGS = ["flash attention", "plain attention"]
BATCH_SETTINGS: list[str] = []


def convert(folder: Path, mode: str, target: Path) -> None:
    import onnx
    import onnx_graph
    from onnxruntime.quantization import matmul_nbits_quantizer, quantize_dynamic

    target.mkdir()
    file = target / "model.onnx"
    model = onnx_graph.build(folder)
    # Weights in a file of their own are mapped, so that unused embeddings take no memory.
    if mode == "dynamic int8":
        quantize_dynamic(
            model,
            file,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            use_external_data_format=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
        return
    if mode != "f32":
        scheme, _, head = mode.partition(", ")
        quantiser = matmul_nbits_quantizer.MatMulNBitsQuantizer(
            model,
            bits=8,
            block_size=int(scheme.split()[1]),
            is_symmetric=True,
            accuracy_level=4,
            nodes_to_exclude=["head"] if head else [],
        )
        quantiser.process()
        model = quantiser.model.model
    onnx.save(model, file, save_as_external_data=True, location="weights")


class Engine:
    def __init__(self, folder: Path, setting: str, threads: int) -> None:
        os.environ["ORT_GQA_DISABLE_FLASH_ATTENTION"] = str(int("flash" not in setting))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(
            folder / "model.onnx", options, providers=["CPUExecutionProvider"]
        )

    def reserve(self, work: Workload) -> None:
        self.binding = self.session.io_binding()
        # First, so that it is the first output.
        self.binding.bind_output("logits")
        self.caches = []
        for past in self.session.get_inputs():
            if past.name.startswith("past"):
                _, heads, _, head_width = past.shape
                zeros = np.full((work.batch_size, heads, work.positions, head_width), 0, np.float32)
                cache = onnxruntime.OrtValue.ortvalue_from_numpy(zeros)
                self.binding.bind_ortvalue_input(past.name, cache)
                self.binding.bind_ortvalue_output(past.name.replace("past", "present"), cache)
                self.caches.append(cache)

    def decode(self, tokens: NDArray[np.int64], position: int, wanted: int) -> NDArray[np.float32]:
        """Adds tokens to each sequence, and gives the logits of its last `wanted` ones."""
        batch_size, count = tokens.shape
        end = position + count
        inputs = {
            "tokens": tokens,
            "positions": np.arange(position, end)[None],
            "last_positions": np.full(batch_size, end - 1, np.int32),
            "length": np.array([end], np.int32),
            "wanted_rows": np.arange(count - wanted, count),
        }
        for name, values in inputs.items():
            self.binding.bind_cpu_input(name, values)
        self.session.run_with_iobinding(self.binding)
        logits: NDArray[np.float32] = self.binding.get_outputs()[0].numpy()
        return logits

    def generate(self, texts: list[list[int]], count: int, on_step: Callable[[int], None]) -> None:
        tokens, position = np.array(texts), 0
        for _ in range(count):
            logits = self.decode(tokens, position, wanted=1)
            position += tokens.shape[1]
            tokens = logits.argmax(axis=2)
            on_step(int(tokens[0, 0]))

    def logits(self, tokens: list[int]) -> NDArray[np.float32]:
        return self.decode(np.array([tokens]), 0, len(tokens)).reshape(len(tokens), -1)
