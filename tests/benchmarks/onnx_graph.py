"""GPT-2 as a graph of ONNX Runtime's fused CPU operators, which a plain export does not reach."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

FUSED = "com.microsoft"


class Graph:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = load_file(folder / "model.safetensors")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs = [
            helper.make_tensor_value_info("tokens", TensorProto.INT64, ["batch", "new"]),
            helper.make_tensor_value_info("positions", TensorProto.INT64, [1, "new"]),
            helper.make_tensor_value_info("last_positions", TensorProto.INT32, ["batch"]),
            helper.make_tensor_value_info("length", TensorProto.INT32, [1]),
            helper.make_tensor_value_info("wanted_rows", TensorProto.INT64, ["wanted"]),
        ]
        shape = ["batch", "wanted", self.config["vocab_size"]]
        self.outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT, shape)]

    def constant(self, name: str, values: NDArray[np.float32]) -> str:
        self.constants.append(numpy_helper.from_array(values, name))
        return name

    def weight(self, name: str) -> str:
        return self.constant(name, self.weights[name])

    def add(self, operator: str, *inputs: str, **attributes: object) -> str:
        output = f"value.{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def multiply(self, value: str, linear: str) -> str:
        return self.add("MatMul", value, self.weight(f"{linear}.weight"))

    def add_and_norm(self, value: str, bias: str, residual: str, norm: str) -> tuple[str, str]:
        """Gives the normalised sum, and the sum."""
        inputs = [value, residual, self.weight(f"{norm}.weight"), self.weight(f"{norm}.bias"), bias]
        outputs = [f"{norm}.normed", "", "", f"{norm}.sum"]
        epsilon = self.config["layer_norm_epsilon"]
        self.nodes.append(
            helper.make_node(
                "SkipLayerNormalization", inputs, outputs, domain=FUSED, epsilon=epsilon
            )
        )
        return outputs[0], outputs[3]

    def attend(self, qkv: str, layer: str) -> str:
        """This operator writes in place when its past and its present are bound to one buffer."""
        heads = self.config["n_head"]
        shape = ["batch", heads, "capacity", self.config["n_embd"] // heads]
        past = [f"past.{layer}.{part}" for part in ("keys", "values")]
        present = [name.replace("past", "present") for name in past]
        for names, values in ((past, self.inputs), (present, self.outputs)):
            values += [helper.make_tensor_value_info(n, TensorProto.FLOAT, shape) for n in names]
        inputs = [qkv, "", "", *past, "last_positions", "length"]
        outputs = [f"{layer}.attended", *present]
        attributes = {"domain": FUSED, "num_heads": heads, "kv_num_heads": heads}
        self.nodes.append(helper.make_node("GroupQueryAttention", inputs, outputs, **attributes))
        return outputs[0]


def build(folder: Path) -> Any:
    """The head is the node named "head"."""
    graph = Graph(folder)
    value = graph.add("Gather", graph.weight("wte.weight"), "tokens")
    residual, bias = graph.add("Gather", graph.weight("wpe.weight"), "positions"), ""
    for layer in (f"h.{number}" for number in range(graph.config["n_layer"])):
        value, residual = graph.add_and_norm(value, bias, residual, f"{layer}.ln_1")
        value = graph.multiply(value, f"{layer}.attn.c_attn")
        value = graph.add("Add", value, graph.weight(f"{layer}.attn.c_attn.bias"))
        value = graph.multiply(graph.attend(value, layer), f"{layer}.attn.c_proj")
        bias = graph.weight(f"{layer}.attn.c_proj.bias")
        value, residual = graph.add_and_norm(value, bias, residual, f"{layer}.ln_2")
        value = graph.multiply(value, f"{layer}.mlp.c_fc")
        value = graph.add("FastGelu", value, graph.weight(f"{layer}.mlp.c_fc.bias"), domain=FUSED)
        value = graph.multiply(value, f"{layer}.mlp.c_proj")
        bias = graph.weight(f"{layer}.mlp.c_proj.bias")
    value, _ = graph.add_and_norm(value, bias, residual, "ln_f")
    value = graph.add("Gather", value, "wanted_rows", axis=1)
    head = graph.constant("head.weight", graph.weights["wte.weight"].T)
    graph.nodes.append(helper.make_node("MatMul", [value, head], ["logits"], "head"))

    return helper.make_model(
        helper.make_graph(graph.nodes, "gpt2", graph.inputs, graph.outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(FUSED, 1)],
        ir_version=10,
    )
