"""Every shim, and what it mends. `make docs` writes docs/shims.md from this."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from . import saving


def _version(module: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", sys.modules[module].__version__)[:2]))


def _since_numpy(major: int, minor: int) -> Callable[[], bool]:
    return lambda: _version("numpy") >= (major, minor)


def _on_frontend(major: int, minor: int) -> Callable[[], bool]:
    return lambda: _version("mxnet.libinfo") == (major, minor)


class Shim(NamedTuple):
    """`function`, named as in `file.function` of this package, gets each module once it has run.

    It is imported only then, since every Python process below `remx enable` reads this table.
    """

    where: str
    function: str
    mends: str
    is_needed: Callable[[], bool] = lambda: True

    @property
    def modules(self) -> list[str]:
        return self.where.split()

    def apply(self, module: Any) -> None:
        file, _, name = self.function.rpartition(".")
        getattr(importlib.import_module(f".{file}", __package__), name)(module)


# What Python, NumPy and other packages have changed since MXNet's time.
FOR_TODAYS_PACKAGES = [
    Shim(
        "numpy",
        "dropped_names.of_numpy",
        "Names that NumPy has dropped, such as `int`, `float`, `Inf`, `product` and `asscalar`.",
    ),
    Shim("numpy", "dropped_names.of_numpy_lib", "`np.lib.pad` and its kin."),
    Shim(
        "numpy",
        "array_methods.convert_one_element",
        "An array of one element converts to a number, as in `float(loss.asnumpy())`.",
        _since_numpy(2, 4),
    ),
    Shim(
        "numpy", "array_methods.take_empty_as_false", "An empty array is false.", _since_numpy(2, 2)
    ),
    Shim(
        "numpy",
        "array_methods.restore_methods",
        "Arrays have `tostring`, `ptp`, `itemset` and `newbyteorder`.",
    ),
    Shim(
        "numpy",
        "array_methods.read_bytes_in_fromstring",
        "`fromstring` reads binary data.",
        _since_numpy(2, 3),
    ),
    Shim("collections", "dropped_names.of_collections", "`collections.Iterable` and its kin."),
    Shim("inspect", "dropped_names.of_inspect", "`inspect.getargspec`."),
    Shim("PIL.Image", "dropped_names.of_pillow", "`Image.ANTIALIAS`, `LINEAR` and `CUBIC`."),
    Shim(
        "multiprocessing.context",
        "workers.fork_by_default",
        "Once `mxnet` is imported, workers fork, so they need no `__main__` guard and no pickling.",
    ),
    Shim(
        "mxnet._ctypes.ndarray mxnet._ctypes.symbol",
        "numpy_scalars.plain_operator_attributes",
        "An operator's attribute reads `(2,)` where NumPy 2 prints `(np.int64(2),)`.",
        _since_numpy(2, 0),
    ),
    Shim(
        "mxnet.symbol.symbol",
        "numpy_scalars.plain_symbol_attributes",
        "So does a variable's, and stock can read the symbol file.",
        _since_numpy(2, 0),
    ),
    Shim(
        "mxnet.metric",
        "numpy_scalars.metric_sums_in_float64",
        "Metrics sum in float64, where NumPy 2 would keep float32.",
        _since_numpy(2, 0),
    ),
    Shim(
        "mxnet.ndarray.ndarray",
        "conversion.stand_for_dtype",
        "An array stands for its type, as in Sockeye's `output.astype(label)`.",
    ),
    Shim(
        "gluonts.dataset.common gluonts.time_feature._base gluonts.time_feature.lag "
        "gluonts.mx.model.deepstate._estimator gluonts.mx.model.deepstate.issm "
        "gluonts.mx.model.deepvar._estimator gluonts.time_feature.seasonality",
        "frequencies.take_old_spellings",
        "GluonTS takes frequencies such as `H`, `5T` and `M` with pandas 3.",
    ),
    Shim(
        "keras.backend.mxnet_backend",
        "keras_files.read_attributes_as_bytes",
        "Keras-MXNet loads models and weights with h5py 3.",
    ),
    Shim(
        "mxnet.ndarray.sparse mxnet.ndarray.utils",
        "conversion.scipy_csr_namespace",
        "`scipy.sparse.csr`, which `mx.nd.array` reads and SciPy has deprecated.",
    ),
]

# What the frontend lacks, or gets wrong, on any Python.
FOR_THE_FRONTEND = [
    Shim(
        "mxnet.ndarray.ndarray",
        "conversion.add_array_protocol",
        "`np.asarray` and `mx.nd.array` take arrays and lists of arrays.",
    ),
    Shim(
        "mxnet.ndarray.ndarray",
        "large_slices.of_classic_arrays",
        "A slice that starts or ends past 2^32 has the right elements.",
    ),
    Shim("mxnet.numpy.multiarray", "large_slices.of_numpy_arrays", "The same, in `mx.np`."),
    Shim("mxnet.ndarray.ndarray", "dlpack.add_protocol", "Arrays have the DLPack protocol."),
    Shim(
        "mxnet.numpy mxnet.numpy_extension",
        "dlpack.add_to_numpy_namespace",
        "`mx.np` and `mx.npx` have `from_dlpack`.",
    ),
    Shim(
        "mxnet._ctypes.ndarray",
        "copying.copy_cached_operators",
        "A hybridized block can be copied and pickled after its first call.",
    ),
    Shim(
        "mxnet.symbol.numpy._symbol",
        "copying.keep_symbol_class",
        "So can one of `mx.np`, whose symbols would come back as classic ones.",
    ),
    Shim(
        "mxnet.gluon.parameter",
        "copying.keep_gradients",
        "The copy of a parameter gets gradients, so it can be trained.",
    ),
    Shim(
        " ".join(sorted({*saving.CHECKPOINTS, *saving.WRITERS})),
        "saving.protect",
        "Optimizers' states and a checkpoint's files are [saved whole and together](saving.md).",
    ),
    Shim(
        "mxnet.onnx.mx2onnx._export_model mxnet.contrib.onnx.mx2onnx.export_model",
        ".onnx.export.frontend.replace_functions",
        "`export_model` is [remx's exporter](onnx.md), which works with today's `onnx`.",
    ),
    Shim(
        "mxnet.onnx.mx2onnx._export_onnx mxnet.contrib.onnx.mx2onnx.export_onnx",
        ".onnx.export.frontend.replace_graph_builder",
        "So is `MXNetGraph.create_onnx_graph_proto`.",
    ),
    Shim(
        "mxnet.autograd",
        "saved_tensors.keep_contents",
        "`save_for_backward` keeps the [contents of that time](autograd.md#what-is-saved).",
    ),
    Shim(
        "mxnet.gluon.data.dataloader",
        "workers.seed_each",
        "A `DataLoader`'s workers do not repeat one another's `np.random` and `random` numbers.",
    ),
    Shim(
        "mxnet.gluon.data.dataloader",
        "workers.send_descriptors",
        "On macOS, workers send arrays as they do on Linux, so a kill leaves no memory behind.",
        lambda: sys.platform == "darwin",
    ),
    Shim(
        "mxnet.contrib.onnx mxnet.onnx mxnet.contrib.onnx.onnx2mx.import_model "
        "mxnet.contrib.onnx.onnx2mx.import_to_gluon",
        ".onnx.importing.install",
        "ONNX models are read by [remx's importer](importing.md#onnx), which takes today's opsets.",
    ),
    Shim(
        "mxnet.gluon.block",
        "foreign_weights.accept_names_of_mxnet_2",
        "`load_parameters` takes [MXNet 2.0's names](importing.md#mxnet-20).",
    ),
    Shim(
        "mxnet.gluon.utils gluoncv.utils.download insightface.utils.download",
        "downloads.fail_early",
        "A [download](importing.md#downloads) from a dead host fails at once, and says where a "
        "local file or a mirror goes.",
    ),
    Shim("mxnet", "downloads.fail_early_in_test_utils", "So does `mx.test_utils.download`."),
    Shim(
        "mxnet.kvstore.kvstore",
        "distributed.optimize_in_workers",
        "A distributed store without servers runs its optimizer in the workers.",
    ),
    Shim(
        "mxnet.operator",
        "custom_ops.mend",
        "Python operators work on several threads, and a `NumpyOp`'s exception is raised.",
    ),
    Shim("mxnet", "plugins.load_installed", "The [installed plugins](shipping.md) are loaded."),
    Shim(
        "mxnet.library",
        "plugins.reach_every_module",
        "`mx.library.load` adds to `mx.npx` and `mx.io` too, and changes no other function.",
    ),
    Shim(
        "mxnet.contrib.amp.amp",
        "cast_policies.honour",
        "AMP follows the cast policies that plugins declare.",
    ),
    Shim(
        "mxnet.contrib.quantization",
        "calibration.free_skipped_arrays",
        "Calibration for int8 frees the values that it skips, and so holds few at once.",
    ),
    Shim(
        "mxnet._ffi._ctypes.types",
        "packed_functions.return_text",
        "A packed function can return a string.",
    ),
    Shim(
        "mxnet.ndarray.numpy._op",
        "np_values.eager_functions",
        "In `mx.np`, integer scalars stay integers; `clip` takes arrays as limits; `rad2deg`, "
        "`deg2rad`, `fabs` and `linspace`'s step are NumPy's.",
    ),
    Shim("mxnet.symbol.numpy._symbol", "np_values.symbols", "The same, in hybridized blocks."),
    Shim(
        "mxnet.numpy.multiarray",
        "np_values.arrays",
        "`mx.np` arrays sort in place, and negate and take long integers exactly.",
    ),
    Shim(
        "mxnet.numpy._register mxnet.symbol.numpy._register",
        "np_values.generated_functions",
        "`mx.np.repeat` takes an array of counts, and `cumsum` has NumPy's types.",
    ),
]

# What makes the frontend faster, and changes no result.
FOR_SPEED = [
    Shim(
        "mxnet.base",
        "lazy_functions.make_on_demand",
        "An operator's function is made when it is first used.",
    ),
    Shim(
        "mxnet._ctypes.ndarray",
        ".fast_path.replace_array_base",
        "Arrays, operators and cached operators take the [fast path](python.md#the-fast-path).",
    ),
    Shim("mxnet.operator", ".fast_path.replace_callbacks", "So do a `CustomOp`'s callbacks."),
    Shim(
        "mxnet",
        ".fast_path.replace_methods",
        "So do arithmetic, views, conversions, calls of blocks, and steps of SGD and Adam.",
    ),
]

# What an installed frontend from before 1.9 needs.
FOR_PINNED_FRONTENDS = [
    Shim(
        "mxnet.base",
        "pinned.adapt_1_6",
        "1.6 gets the four operators that only it has; `optimize_for` and quantization work.",
        _on_frontend(1, 6),
    ),
    Shim(
        "mxnet.kvstore",
        "distributed.optimize_in_workers",
        "1.6's distributed store, which lies in another module, is mended as above.",
        _on_frontend(1, 6),
    ),
    Shim("mxnet.base", "pinned.adapt_1_7", "1.7's `optimize_for` works.", _on_frontend(1, 7)),
]

SHIMS = FOR_TODAYS_PACKAGES + FOR_THE_FRONTEND + FOR_SPEED + FOR_PINNED_FRONTENDS
