"""Which whole numbers an input may hold, where the model takes it for indices or lengths."""

from __future__ import annotations

import json
from typing import Any

Shape = tuple[int, ...]
# Operators whose output holds the values of their first input, or of every input.
MOVERS = """Reshape Flatten Cast amp_cast BlockGrad _copy expand_dims squeeze transpose SwapAxis
slice slice_axis slice_like SliceChannel _split_v2 reshape_like broadcast_axis broadcast_to
broadcast_like tile repeat reverse floor round rint fix _np_reshape _npx_reshape _np_transpose
_np_squeeze _np_copy _npi_broadcast_to _np_broadcast_to"""
JOINERS = ["Concat", "stack", "_npi_concatenate", "_npi_stack"]
SHIFTS = {"_plus_scalar": 1, "_npi_add_scalar": 1, "_minus_scalar": -1, "_npi_subtract_scalar": -1}
POSITIONS = ["_arange", "_contrib_arange_like", "_npi_arange"]
COMPARISONS = ["broadcast_lesser", "broadcast_lesser_equal", "broadcast_greater"]
COMPARISONS += ["broadcast_greater_equal", "_npi_less", "_npi_less_equal", "_npi_greater"]
COMPARISONS += ["_npi_greater_equal"]


def _demanded(node: dict[str, Any], shapes: list[Shape]) -> dict[int, range]:
    """By the position of the operand."""
    operator, attributes = node["op"], node.get("attrs", {})

    def along(default: int) -> int:
        axis = attributes.get("axis", "None")
        return shapes[0][default if axis == "None" else int(axis)]

    def is_set(name: str) -> bool:
        return attributes.get(name) in ("True", "true", "1")

    if operator in ("Embedding", "_contrib_SparseEmbedding"):
        return {0: range(int(attributes["input_dim"]))}
    if operator == "one_hot":
        return {0: range(int(attributes["depth"]))}
    if operator in ("take", "_npi_take"):
        return {1: range(along(0))}
    if operator in ("pick", "batch_take", "softmax_cross_entropy"):
        return {1: range(along(-1))}
    if operator == "gather_nd":
        return {1: range(min(shapes[0][: shapes[1][0]]))}
    if operator == "_contrib_index_copy":
        return {1: range(shapes[0][0])}
    if operator in ("SequenceMask", "SequenceLast", "SequenceReverse"):
        return {1: range(1, along(0) + 1)}
    if operator == "softmax":
        return {1: range(1, along(-1) + 1)}
    if operator == "RNN" and is_set("use_sequence_length"):
        return {len(shapes) - 1: range(1, shapes[0][0] + 1)}
    if operator == "CTCLoss":
        steps, _, classes = shapes[0]
        lengths = [range(steps, steps + 1)] * is_set("use_data_lengths")
        lengths += [range(1, max(min(shapes[1][1], steps // 2), 1) + 1)]
        # The blank is the first class or the last.
        return dict(enumerate([range(1, max(classes - 1, 2)), *lengths], 1))
    return {}


def valid_ranges(symbol: Any, shapes: dict[str, Shape]) -> dict[str, range]:
    """For those variables that have one. `shapes` has those of all variables."""
    internals = symbol.get_internals()
    graph, inferred = json.loads(internals.tojson()), internals.infer_shape_partial(**shapes)[1]
    nodes, movers = graph["nodes"], MOVERS.split()
    known = {(node, port): it for (node, port, *_), it in zip(graph["heads"], inferred or [])}
    # For each node, the variables whose values it holds, and what has been added to them.
    sources: list[set[tuple[str, int]]] = []
    counts: dict[int, int] = {}
    found: dict[str, range] = {}
    for index, node in enumerate(nodes):
        operator, inputs = node["op"], [entry[0] for entry in node["inputs"]]
        operands = [tuple(known.get((entry[0], entry[1])) or ()) for entry in node["inputs"]]
        passed = inputs if operator in JOINERS else inputs[: operator in [*movers, *SHIFTS]]
        shift = int(float(node["attrs"]["scalar"])) * SHIFTS[operator] if operator in SHIFTS else 0
        held = {(name, added + shift) for source in passed for name, added in sources[source]}
        sources.append({(node["name"], 0)} if operator == "null" else held)
        if operator in POSITIONS or any(source in counts for source in passed):
            counts[index] = (
                max(known.get((index, 0)) or [1]) if not passed else counts.get(passed[0], 1)
            )
        try:
            demanded = _demanded(node, operands)
        except (IndexError, ValueError):
            continue  # A shape is unknown.
        if operator in COMPARISONS:
            # A mask that is made by comparing positions with a length.
            pairs = [(1, inputs[0]), (0, inputs[1])]
            demanded = {place: range(1, counts[it] + 1) for place, it in pairs if it in counts}
        for place, valid in demanded.items():
            for name, added in sources[inputs[place]] if place < len(inputs) else ():
                so_far = found.get(name, range(valid.start - added, valid.stop - added))
                both = range(
                    max(so_far.start, valid.start - added), min(so_far.stop, valid.stop - added)
                )
                found[name] = both or so_far
    return {name: valid for name, valid in found.items() if valid}
