"""A model's inputs are the variables that have no saved value. This finds shapes and values."""

from __future__ import annotations

import ast
import sys
import warnings
from typing import Any, TypeVar

import mxnet as mx
import numpy as np

from ..errors import UserError, last_line
from . import shape as parse_shape
from .files import ModelFiles
from .ranges import valid_ranges

Shape = tuple[int, ...]
T = TypeVar("T")
PARAMETER_SUFFIXES = ("_weight", "_bias", "_gamma", "_beta")


class Model:
    def __init__(self, files: ModelFiles) -> None:
        self.symbol, arrays = files.load()
        self.saved = {name: arrays[name] for name in self.symbol.list_inputs() if name in arrays}
        self.inputs = [name for name in self.symbol.list_inputs() if name not in arrays]
        states = self.symbol.list_auxiliary_states()
        for name in self.inputs:
            if name in states or name.endswith(PARAMETER_SUFFIXES):
                raise UserError(
                    f"{files.params} has no {name}: name the file that was exported with "
                    f"{files.symbol.name}, with --params"
                )

    def infer_shapes(self, known: dict[str, Shape]) -> dict[str, Shape]:
        """Of those inputs whose shapes follow, in whole or with 0 for an unknown length."""
        saved = {name: array.shape for name, array in self.saved.items()}
        try:
            found = self.symbol.infer_shape_partial(**saved, **known)[0]
        except mx.MXNetError as error:
            given = ", ".join(f"{name}={shape}" for name, shape in known.items()) or "its file"
            reason = last_line(error)
            raise UserError(f"the model refuses {given}: {reason}. Check --shape.") from None
        shapes = dict(zip(self.symbol.list_arguments(), found))
        return {name: tuple(shapes[name]) for name in self.inputs if shapes[name]}

    def declared_shapes(self, known: dict[str, Shape]) -> dict[str, Shape]:
        """Those that the file states, with a batch of one if the model takes that."""
        attributes = self.symbol.attr_dict()
        texts = {name: attributes.get(name, {}).get("__shape__") for name in self.inputs}
        stated = {name: tuple(ast.literal_eval(text)) for name, text in texts.items() if text}
        single = {
            name: (1, *shape[1:])
            for name, shape in stated.items()
            if name not in known and len(shape) > 1 and is_whole(shape[1:])
        }
        try:
            self.infer_shapes(known | single)
        except UserError:
            return {}
        return single

    def types(self) -> dict[str, Any]:
        saved = {name: array.dtype for name, array in self.saved.items()}
        try:
            found = self.symbol.infer_type_partial(**saved)[0]
        except mx.MXNetError as error:
            raise UserError(f"the parameters' types do not fit: {last_line(error)}") from None
        types = dict(zip(self.symbol.list_arguments(), found))
        return {name: types[name] or np.float32 for name in self.inputs}

    def by_name(self, options: list[tuple[str, T]], flag: str) -> dict[str, T]:
        main = [name for name in self.inputs if not name.endswith("label")]
        chosen = {}
        for name, value in options:
            if name not in self.inputs and (name or len(main) != 1):
                inputs = ", ".join(self.inputs)
                raise UserError(f"start each {flag} with NAME=, for one of the inputs: {inputs}")
            chosen[name or main[0]] = value
        return chosen


def is_whole(shape: Shape | None) -> bool:
    return bool(shape) and all(length > 0 for length in shape or ())


def ask_for_shape(name: str, may_ask: bool) -> Shape:
    while may_ask and sys.stdin.isatty():
        try:
            return parse_shape(input(f"The shape of the input {name}, such as 1,3,224,224: "))[1]
        except ValueError:
            continue
        except EOFError:
            break
    raise UserError(
        f"the model does not say what shape its input {name} has: "
        f"give it, as in --shape {name}=1,3,224,224"
    )


def complete_shapes(model: Model, known: dict[str, Shape], may_ask: bool) -> dict[str, Shape]:
    known = known | model.declared_shapes(known)
    while True:
        found = model.infer_shapes(known)
        unknown = [name for name in model.inputs if not is_whole(found.get(name))]
        if not unknown:
            return found
        # A label's shape usually follows from the data's.
        name = min(unknown, key=lambda name: name.endswith("label"))
        rest = found.get(name, ())[1:]
        known[name] = (1, *rest) if is_whole(rest) else ask_for_shape(name, may_ask)


def read_array(file: str) -> Any:
    try:
        array = np.load(file)
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}. Check --input.") from None
    except (EOFError, ValueError):
        array = None
    if not (isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and is_whole(array.shape)):
        raise UserError(f"{file} is not one array of numbers: write it with numpy.save")
    return array


def choose_inputs(
    files: ModelFiles, shapes: list[tuple[str, Shape]], own: list[tuple[str, str]], may_ask: bool
) -> dict[str, Any]:
    """The user's arrays, else seeded ones: in [0, 1), or valid indices or lengths."""
    model = Model(files)
    given = {name: read_array(file) for name, file in model.by_name(own, "--input").items()}
    known = model.by_name(shapes, "--shape")
    for name, array in given.items():
        if known.setdefault(name, array.shape) != array.shape:
            raise UserError(f"the --input for {name} has the shape {array.shape}: drop its --shape")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found, types = complete_shapes(model, known, may_ask), model.types()
        saved = {name: array.shape for name, array in model.saved.items()}
        ranges = valid_ranges(model.symbol, saved | found)
    rng = np.random.default_rng(0)

    def draw(name: str) -> Any:
        if name in ranges:
            return rng.integers(ranges[name].start, ranges[name].stop, size=found[name])
        scale = {"u": 256, "i": 2, "b": 2}.get(np.dtype(types[name]).kind)
        return rng.integers(scale, size=found[name]) if scale else rng.random(found[name])

    return {
        name: (given[name] if name in given else draw(name)).astype(types[name])
        for name in model.inputs
    }
