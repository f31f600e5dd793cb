"""The loss of a bound symbol. Its output is often the prediction, and only implies the loss."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

RESHAPES = ("Reshape", "Flatten", "Cast", "BlockGrad")


def _cross_entropy(output: Any, label: Any, attributes: dict[str, str]) -> Any:
    if label.shape == output.shape:
        return -(label * np.log(np.maximum(output, 1e-30))).sum(axis=-1)
    if attributes.get("multi_output") in ("True", "1"):
        output = np.moveaxis(output, 1, -1)
    rows, classes = output.reshape(label.size, -1), label.ravel().astype("int64")
    counts = (classes >= 0) & (classes < rows.shape[1])
    if attributes.get("use_ignore") in ("True", "1"):
        counts &= classes != float(attributes.get("ignore_label", -1))
    return -np.log(np.maximum(rows[counts, classes[counts]], 1e-30))


def _binary_cross_entropy(output: Any, label: Any, _: object) -> Any:
    chances = np.maximum([output.ravel(), 1 - output.ravel()], 1e-30)
    return -(np.array([label.ravel(), 1 - label.ravel()]) * np.log(chances)).sum(axis=0)


IMPLIED: dict[str, Any] = {
    "SoftmaxOutput": _cross_entropy,
    "LogisticRegressionOutput": _binary_cross_entropy,
    "LinearRegressionOutput": lambda output, label, _: (output.ravel() - label.ravel()) ** 2 / 2,
    "MAERegressionOutput": lambda output, label, _: np.abs(output.ravel() - label.ravel()),
}


def loss_of(executor: Any, outputs: list[Any]) -> float | None:
    """The sum of each output's mean loss. None if no output is known to have one."""
    graph, means = json.loads(executor._symbol.tojson()), []
    nodes = graph["nodes"]
    for (index, *_), output in zip(graph["heads"], outputs):
        node = nodes[index]
        if node["op"] in ("MakeLoss", "make_loss"):
            means.append(output.mean(dtype="float64"))
        elif node["op"] in IMPLIED:
            source = nodes[node["inputs"][1][0]]
            while source["op"] in RESHAPES:
                source = nodes[source["inputs"][0][0]]
            if source["op"] == "null":
                label = executor.arg_dict[source["name"]].asnumpy()
                losses = IMPLIED[node["op"]](output.astype("float64"), label, node.get("attrs", {}))
                means.append(losses.mean() if losses.size else 0)
    return float(sum(means)) if means else None
