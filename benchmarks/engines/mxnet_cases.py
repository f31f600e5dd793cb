"""The workloads on MXNet: a plain user script, or stock's best settings if `tuned`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import mxnet as mx

import cache
import fixtures
import generation
from measure import THREADS, Array, Case, Outputs, import_case
from mxnet_models import MODELS
from workloads import (
    ADAM_EPSILON,
    ADAM_RATE,
    ADD_CHAIN,
    LEARNING_RATE,
    MOMENTUM,
    PHOTO_BATCH,
    PHOTO_CROP,
    PHOTO_RESIZE,
    Workload,
)

VERSION: str = mx.__version__

_STATIC = {"static_alloc": True, "static_shape": True}
_OPTIMIZERS = {
    "sgd": {"learning_rate": LEARNING_RATE, "momentum": MOMENTUM},
    "adam": {"learning_rate": ADAM_RATE, "epsilon": ADAM_EPSILON},
}
_ROLES = {"beta": "bias", "var": "variance"}


def check_library(library: Path | None) -> None:
    """Raises unless `library` (None: the package's own) is the only libmxnet mapped.

    The frontend falls back to its own library when MXNET_LIBRARY_PATH is unusable.
    """
    expected = (library or Path(mx.__file__).with_name("libmxnet.so")).resolve()
    lines = Path("/proc/self/maps").read_text().splitlines()
    files = {Path(line.split(maxsplit=5)[-1]) for line in lines}
    mapped = {f for f in files if f == expected or f.name.startswith("libmxnet")}
    if mapped != {expected}:
        found = ", ".join(sorted(map(str, mapped)))
        raise RuntimeError(f"expected only {expected} to be mapped, found: {found}")


def _tiny_add() -> Case:
    addends = [mx.nd.array([1]), mx.nd.array([2])]

    def step(turn: int) -> Any:
        total = addend = addends[turn]
        for _ in range(ADD_CHAIN):
            total = total + addend
        return total.asnumpy()

    return Case(step, lambda: {f"sum {turn}": step(turn) for turn in (0, 1)})


class _Double(mx.operator.CustomOp):
    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        self.assign(out_data[0], req[0], in_data[0] * 2)


class _DoubleProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx: Any, in_shapes: Any, in_dtypes: Any) -> _Double:
        return _Double()


def _custom_op() -> Case:
    mx.operator.register("double")(_DoubleProp)
    values = [mx.nd.array([1]), mx.nd.array([2])]

    def step(turn: int) -> Any:
        return mx.nd.Custom(values[turn], op_type="double").asnumpy()

    return Case(step, lambda: {f"double {turn}": step(turn) for turn in (0, 1)})


def _array(values: Array) -> Any:
    return (mx.np if mx.npx.is_np_array() else mx.nd).array(values, dtype="float32")


def set_weights(net: Any) -> dict[str, Any]:
    """Gives `net` the shared weights and returns its parameters by label."""
    weights = fixtures.Weights()
    parameters = {}
    for name, parameter in net.collect_params().items():
        suffix = name.rpartition("_")[2]
        label, value = weights.draw(_ROLES.get(suffix, suffix), parameter.shape)
        parameter.set_data(_array(value))
        parameters[label] = parameter
    return parameters


def _network(workload: Workload) -> tuple[Any, list[list[Any]]]:
    """The initialised network and its two input sets."""
    if workload.is_numpy:
        mx.npx.set_np()
    inputs = [[_array(x) for x in fixtures.inputs(workload, turn)] for turn in (0, 1)]
    net = MODELS[workload.model]()
    if not workload.is_numpy:
        net.infer_shape(*inputs[0])
    net.initialize(mx.init.Zero())
    set_weights(net)
    return net, inputs


def _forward(workload: Workload, tuned: bool) -> Case:
    net, inputs = _network(workload)
    if workload.generates:
        net.hybridize()
        return generation.case(workload, net, _array, lambda logits: logits.asnumpy())
    if tuned and workload.group == "inference" and workload.is_hybridized:
        net.optimize_for(*inputs[0], backend="MKLDNN", clear=True, **_STATIC)
    else:
        net.hybridize(workload.is_hybridized, **_STATIC)

    def result(turn: int) -> Any:
        return net(*inputs[turn]).asnumpy()

    def wait(turn: int) -> None:
        net(*inputs[turn]).wait_to_read()

    # Copying a kernel's output would cost as much as computing it, and no peer does.
    step = wait if workload.group == "kernels" else result
    return Case(step, lambda: {f"output {turn}": result(turn) for turn in (0, 1)})


def _training(workload: Workload) -> Case:
    net, inputs = _network(workload)
    labels = [_array(fixtures.labels(workload, turn)) for turn in (0, 1)]
    criterion = mx.gluon.loss.SoftmaxCrossEntropyLoss(axis=1)
    net.hybridize(workload.is_hybridized, **_STATIC)
    criterion.hybridize(workload.is_hybridized, **_STATIC)

    def new_trainer() -> Any:
        options = dict(_OPTIMIZERS[workload.optimizer])
        return mx.gluon.Trainer(net.collect_params(), workload.optimizer, options)

    trainer = new_trainer()

    def step(turn: int, train_mode: bool = True) -> Any:
        with mx.autograd.record(train_mode):
            losses = criterion(net(*inputs[turn]), labels[turn])
        losses.backward(train_mode=train_mode)
        trainer.step(len(losses))
        values = losses.asnumpy()
        mx.nd.waitall()  # the loss does not depend on the backward pass or the update
        return values

    def outputs() -> Outputs:
        nonlocal trainer
        results: dict[str, Array] = {}
        for turn in (0, 1):
            trainer = new_trainer()
            learned = {
                label: (parameter, parameter.data().asnumpy())
                for label, parameter in set_weights(net).items()
                if parameter.grad_req != "null"
            }
            results[f"loss {turn}"] = step(turn, train_mode=not workload.has_dropout)
            for label, (parameter, before) in learned.items():
                change = parameter.data().asnumpy() - before
                results[f"update {turn} of {label}"] = change
        return results

    return Case(step, outputs)


def _jpeg(tuned: bool) -> Case:
    # Stock decodes on half of the cores unless it is told that the consumer is a CPU.
    options = {"ctx": "cpu"} if tuned else {}
    batches = mx.io.ImageRecordIter(
        path_imgrec=str(cache.photos_path()),
        data_shape=(3, PHOTO_CROP, PHOTO_CROP),
        batch_size=PHOTO_BATCH,
        resize=PHOTO_RESIZE,
        preprocess_threads=THREADS,
        **options,
    )

    def step(_: int) -> None:
        batches.reset()
        for batch in batches:
            batch.data[0].wait_to_read()

    def outputs() -> Outputs:
        batches.reset()
        results = {}
        for index, batch in enumerate(batches):
            results[f"images {index}"] = batch.data[0].asnumpy()
            results[f"labels {index}"] = batch.label[0].asnumpy()
        return results

    return Case(step, outputs)


def build(workload: Workload, tuned: bool) -> Case:
    """Sets `workload` up."""
    if workload.name == "import":
        return import_case("import mxnet; (mxnet.nd.ones(1) + 1).asnumpy()")
    if workload.name == "tiny_add":
        return _tiny_add()
    if workload.name == "custom_op":
        return _custom_op()
    if workload.name == "jpeg":
        return _jpeg(tuned)
    if workload.group == "training":
        return _training(workload)
    return _forward(workload, tuned)
