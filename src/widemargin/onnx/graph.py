"""Building an ONNX graph by writing expressions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from widemargin import __version__

_OPSETS = {"": 21, "ai.onnx.ml": 5}  # The first with a tree ensemble in double precision.
_IR_VERSION = 10
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
_MAX_BYTES = (2 << 30) - (16 << 20)  # Protocol Buffers' limit, less room for the nodes.


class Value:
    """A tensor in a graph. Arithmetic on it adds nodes; the other operand may be a NumPy array or a float."""

    __array_ufunc__ = None

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Value:
        return self.graph.node(operator, self, *others, **attributes)[0]

    def __add__(self, other: Any) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> Value:
        return self.apply("MatMul", other)

    def __gt__(self, other: Any) -> Value:
        return self.apply("Greater", other)

    def cast(self, dtype: Any) -> Value:
        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, indices: Any) -> Value:
        """`self[:, indices]`. A single index drops the axis."""
        return self.apply("Gather", np.asarray(indices, np.int64), axis=1)

    def row_sums(self) -> Value:
        return self.apply("ReduceSum", np.array([1], np.int64))

    def argmax(self) -> Value:
        """The first column with the highest value, for each row."""
        return self.apply("ArgMax", axis=1, keepdims=0)

    def where(self, then: Any, otherwise: Any) -> Value:
        return self.apply("Where", then, otherwise)

    def encode(self, keys: np.ndarray) -> Value:
        """The position of each element among `keys`, as a double; NaN if it is not there."""
        tensors = {"keys_tensor": keys, "values_tensor": np.arange(len(keys), dtype=np.float64)}
        return self.apply("LabelEncoder", default_tensor=np.array([np.nan]), **tensors)


class Prediction(NamedTuple):
    """What an estimator's part of a graph gives.

    A regression has `value`, of shape (n,). A classifier has `code`, of shape (n,), which indexes its classes, and
    `scores` and `probabilities` in the shapes of `decision_function` and `predict_proba`, where it has those.
    """

    value: Value | None = None
    code: Value | None = None
    scores: Value | None = None
    probabilities: Value | None = None


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: Any, *widths: int) -> Value:
        self._inputs.append(_declared(name, dtype, widths))
        return Value(self, name)

    def output(self, name: str, value: Value, dtype: Any, *widths: int) -> None:
        while any(name == taken.name for taken in self._inputs):  # A table may have a column called `label`.
            name += "_"
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(_declared(name, dtype, widths))

    def constant(self, value: Any) -> Value:
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"/constant/{len(self._constants)}"))
        return Value(self, self._constants[-1].name)

    def node(self, operator: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> list[Value]:
        names = [(value if isinstance(value, Value) else self.constant(value)).name for value in inputs]
        outputs = [f"/{operator}/{len(self._nodes)}/{index}" for index in range(n_outputs)]
        plain = {k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()}
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **plain))
        return [Value(self, name) for name in outputs]

    def model(self, name: str, metadata: Mapping[str, str]) -> onnx.ModelProto:
        check_size(sum(len(constant.raw_data) for constant in self._constants))
        model = helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="widemargin",
            producer_version=__version__,
        )
        helper.set_model_props(model, dict(metadata))
        return model


def check_size(n_bytes: float) -> None:
    if n_bytes > _MAX_BYTES:
        raise ValueError("The model is too large for an ONNX file, which is limited to 2 GiB.")


def side_by_side(values: Sequence[Value]) -> Value:
    return values[0].apply("Concat", *values[1:], axis=1)


def two_class_probabilities(log_odds: Value) -> Value:
    """From (n, 1) to (n, 2)."""
    return (log_odds * np.array([0.0, 1.0])).apply("Softmax", axis=1)


def sign_prediction(scores: Value, probabilities: Value | None = None) -> Prediction:
    """Two classes, told apart by the sign of `scores`, which is (n, 1)."""
    flat = scores.columns(0)
    return Prediction(code=(flat > 0.0).cast(np.int64), scores=flat, probabilities=probabilities)


def _declared(name: str, dtype: Any, widths: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *widths])
