"""Calls every function of the C headers with null pointers and with handles of the wrong kind."""

import contextlib
import ctypes
import functools
import os
import re
import sys
import tempfile
from ctypes import c_void_p
from dataclasses import dataclass
from pathlib import Path

import mxnet as mx
from isolation import findings
from mxnet.base import _LIB, check_call

from support import ROOT

# Objects that own the handles in use. A function may free those, so they are never dropped.
KEPT = []


def declarations():
    """The types of each function's parameters."""
    text = "".join(path.read_text() for path in (ROOT / "capi/libmxnet/include").rglob("*.h"))
    text = re.sub(r"/\*.*?\*/|#.*?\n|DEFAULT\(.*?\)|\bconst\b|\bstruct\b", "", text, flags=re.S)
    return {
        name: [re.sub(r"\w+\s*$|\s", "", part) for part in parameters.split(",")]
        for name, parameters in re.findall(r"_DLL\s+int\s+(\w+)\(([^;]*)\);", text)
    }


def kept(owner):
    KEPT.append(owner)
    return owner


def made_by(function, *arguments, after=()):
    handle = c_void_p()
    check_call(getattr(_LIB, function)(*arguments, ctypes.byref(handle), *after))
    return handle


def listed_by(function):
    count, items = ctypes.c_uint(), ctypes.POINTER(c_void_p)()
    check_call(getattr(_LIB, function)(ctypes.byref(count), ctypes.byref(items)))
    return c_void_p(items[0])


def symbol():
    return kept(mx.sym.relu(mx.sym.var("x")))


def predictor():
    shape = [(ctypes.c_uint * 2)(*numbers) for numbers in ((0, 1), (1, 1))]
    names = (ctypes.c_char_p * 1)(b"x")
    return made_by("MXPredCreate", symbol().tojson().encode(), *params(), 1, 0, 1, names, *shape)


def params():
    mx.nd.save("params", {"arg:unused": mx.nd.ones(1)})
    return Path("params").read_bytes(), os.path.getsize("params")


def iterator():
    Path("csv").write_text("1\n")
    return kept(mx.io.CSVIter(data_csv="csv", data_shape=1, batch_size=1)).handle


def reader():
    Path("records").touch()
    return made_by("MXRecordIOReaderCreate", b"records")


HANDLES = {
    "NDArrayHandle": lambda: kept(mx.nd.ones(1)).handle,
    "empty": lambda: made_by("MXNDArrayCreateNone"),
    "sparse": lambda: kept(mx.nd.ones((1, 1)).tostype("csr")).handle,
    "SymbolHandle": lambda: symbol().handle,
    "atomic": lambda: made_by("MXSymbolCreateAtomicSymbol", HANDLES["OpHandle"](), 0, None, None),
    "no outputs": lambda: made_by("MXSymbolCreateGroup", 0, None),
    "ExecutorHandle": lambda: kept(symbol().simple_bind(mx.cpu(), x=(1,))).handle,
    "CachedOpHandle": lambda: kept(mx.nd.CachedOp(symbol())).handle,
    "KVStoreHandle": lambda: made_by("MXKVStoreCreate", b"local"),
    "DataIterHandle": iterator,
    "DataIterCreator": lambda: listed_by("MXListDataIters"),
    "OpHandle": lambda: made_by("NNGetOpHandle", b"relu"),
    "FunctionHandle": lambda: listed_by("MXListFunctions"),
    "GraphHandle": lambda: made_by("NNGraphCreate", symbol().handle),
    "ProfileHandle": lambda: made_by("MXProfileCreateDomain", b"x"),
    "PredictorHandle": predictor,
    "NDListHandle": lambda: made_by("MXNDListCreate", *params(), after=[room()]),
    "RecordIOHandle": reader,
    "SnapshotHandle": lambda: made_by("RemxSnapshotCreate", kept(mx.nd.ones(1)).handle),
    "writer": lambda: made_by("MXRecordIOWriterCreate", b"written"),
}
ALIASES = {"AtomicSymbolCreator": "OpHandle", "EngineVarHandle": "NDArrayHandle*"}
# The API's other handles point to another library's memory, which has no mark of its kind.
TAGGED = {*HANDLES, "MXNetFunctionHandle", "MXNetObjectHandle"}
NUMBERS = {"int", "unsignedint", "uint32_t", "int64_t", "uint64_t", "size_t", "bool"}
# A function that does nothing can stand for any callback but one that must complete its work.
IDLE = ctypes.cast(ctypes.CDLL(None).sched_yield, c_void_p)


def room(item=None):
    return kept((c_void_p * 32)(*[item] * 32))


def plausible(kind, number):
    """With `number` 1, each list has one item."""
    if kind in NUMBERS:
        return c_void_p(number)
    if kind in HANDLES:
        return HANDLES[kind]()
    if kind == "char*":
        return kept(ctypes.create_string_buffer(b"x", 256))
    if kind.endswith("*") and (kind[:-1] in HANDLES or kind == "char**"):
        return room(ctypes.cast(plausible(kind[:-1], number), c_void_p))
    if kind.endswith("*"):
        return room()
    is_callback = re.search("(?<!Async)Func|Callback|Updater|Controller|Deleter", kind)
    return IDLE if is_callback and not kind.endswith("Handle") else None


@dataclass
class Trial:
    function: str
    kinds: list
    number: int
    position: int
    stand_in: str | None
    is_item: bool = False

    def __str__(self):
        place = f"{'in ' * self.is_item}argument {self.position}"
        return f"{self.function} with {self.stand_in} {place}, and {self.number} for each number"

    def __call__(self):
        arguments = [plausible(kind, self.number) for kind in self.kinds]
        wrong = HANDLES[self.stand_in]() if self.stand_in else None
        arguments[self.position] = room(wrong) if self.is_item else wrong
        status = getattr(_LIB, self.function)(*arguments)
        assert status in (0, -1), status
        assert status == 0 or b"panicked" not in _LIB.MXGetLastError()


def trials():
    for function, kinds in sorted(declarations().items()):
        kinds = [ALIASES.get(kind, kind) for kind in kinds]
        for position, kind in enumerate(kinds):
            trial = functools.partial(Trial, function, kinds, position=position)
            if kind not in NUMBERS:
                yield from (trial(number=number, stand_in=None) for number in (0, 1))
            if kind == "char**":
                yield trial(number=1, stand_in=None, is_item=True)
            if kind.removesuffix("*") in TAGGED:
                for stand_in in [None, *HANDLES]:
                    yield trial(number=1, stand_in=stand_in, is_item=kind.endswith("*"))


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback(os.chdir, os.getcwd())
        os.chdir(folder)
        chosen = list(trials())
        found = list(findings(chosen))
    functions = len({trial.function for trial in chosen})
    print(*found, f"{len(chosen)} calls of {functions} functions, {len(found)} findings", sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
