"""For `make proofs`: two small models that differ in one weight, and a reference string.

Whoever makes a reference string can forge proofs under it, so this one is for tests alone.
"""

import sys
from pathlib import Path

import ezkl
import onnx
from onnx import TensorProto, helper


def model(weight: float) -> onnx.ModelProto:
    """y = relu(x W + b), from three numbers to two."""
    real = TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["x", "W", "b"], ["z"]), helper.make_node("Relu", ["z"], ["y"])],
        "test",
        [helper.make_tensor_value_info("x", real, [1, 3])],
        [helper.make_tensor_value_info("y", real, [1, 2])],
        [
            helper.make_tensor("W", real, [3, 2], [weight, 0.5, -2, 0.25, 0.5, 1]),
            helper.make_tensor("b", real, [2], [0, 1]),
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


folder = Path(sys.argv[1])
onnx.save(model(1), folder / "listed.onnx")
onnx.save(model(3), folder / "other.onnx")
ezkl.gen_srs(folder / "srs", 15)
