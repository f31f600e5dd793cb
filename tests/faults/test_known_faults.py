"""Faults of stock MXNet 1.9.1, as tests of the right behaviour. See README.md.

`twin(a, b)` is `a`, the input that shows the fault, or `b` when FAULT_CONTROLS=1. A test that
expects a refusal also makes a valid call, so a missing operator cannot pass as a refusal.
"""

import ctypes
import json
import threading
import time
from pathlib import Path

import numpy as np

from fault_harness import (
    CONTROLS,
    HANG_SECONDS,
    attempt,
    disk_full_after,
    gradients,
    in_forked_child,
    isolated,
    memory_growth_below,
    python_operator,
    read_csv,
    read_libsvm,
    refused,
    right_or_refused,
    same,
    twin,
)

FAR = 10**8  # an index far outside any array used here


def failing_array(mx):
    """A sample with a negative scale. Upstream's tests require the error to wait for a read."""
    mx.nd.random.normal(0, 1, shape=(2,)).wait_to_read()
    return mx.nd.random.normal(0, -1, shape=(2,))


def slow_double(x):
    time.sleep(0.5)
    return x * 2


# Hangs, fork and exit.


@isolated(HANG_SECONDS)
def test_fork_while_python_operator_runs(mx):
    """fork() with a CustomOp in flight returns, and both processes go on computing.

    apache/mxnet#14396 was fixed only for operators that have already finished.
    """
    double = python_operator(mx, "slow_double", slow_double)
    y = double(mx.nd.array([1, 2]))
    if CONTROLS:
        y.wait_to_read()
    in_forked_child(lambda: same(double(mx.nd.array([3, 4])), [6, 8]))
    same(y, [2, 4])


@isolated(HANG_SECONDS)
def test_waitall_inside_python_operator(mx):
    """waitall() in CustomOp.forward never waits for that operator: it works or is an error."""

    def forward(x):
        twin(mx.nd.waitall, x.wait_to_read)()
        return x * 2

    plain = python_operator(mx, "plain", lambda x: x * 2)
    waiting = python_operator(mx, "waiting", forward)
    right_or_refused(lambda: waiting(mx.nd.array([1, 2])), [2, 4])
    same(plain(mx.nd.array([3, 4])), [6, 8])


@isolated(HANG_SECONDS)
def test_exit_with_python_backward_pending(mx):
    """A script that ends while autograd.Function.backward calls are queued exits normally."""

    class Double(mx.autograd.Function):
        def forward(self, x):
            return x * 2

        def backward(self, dy):
            return slow_double(dy)

    x = mx.nd.array([1, 2])
    x.attach_grad()
    with mx.autograd.record():
        y = Double()(Double()(x))
    y.backward()
    if CONTROLS:
        same(x.grad, [4, 4])
    else:
        time.sleep(0.2)


@isolated(HANG_SECONDS)
def test_fork_with_unread_error(mx):
    """An error nobody has read yet does not abort fork(); it stays with its array."""
    bad = failing_array(mx)
    if CONTROLS:
        refused(lambda: bad)
    in_forked_child(lambda: same(mx.nd.ones(2) + 1, [2, 2]))
    if not CONTROLS:
        refused(lambda: bad)


# Bad arguments.


@isolated()
def test_zero_groups_is_refused(mx):
    """A group count of 0 is an error that says so, not a division by zero (apache/mxnet#19785)."""
    nd, x, groups = mx.nd, mx.nd.ones((1, 4, 2, 2)), twin(0, 3)

    def convolve(count):
        weight = nd.ones((6, 4 // (count or 2), 2, 2))
        return nd.Convolution(x, weight, no_bias=True, kernel=(2, 2), num_filter=6, num_group=count)

    def normalise(count):
        return nd.GroupNorm(x, nd.ones(count or 2), nd.ones(count or 2), num_groups=count)

    refused(lambda: convolve(groups), "group")
    refused(lambda: normalise(groups), "group")
    same(convolve(2), np.full((1, 6, 1, 1), 8))
    same(normalise(2), np.ones((1, 4, 2, 2)))


@isolated()
def test_reshape_split_by_zero_is_refused(mx):
    """Splitting an axis (-4) into 0 and "the rest" is an error (behind apache/mxnet#19784)."""
    x = mx.nd.ones((4, 3))
    refused(lambda: mx.nd.reshape(x, shape=(-4, twin(0, 3), -1, 3)))
    same(mx.nd.reshape(x, shape=(-4, 2, -1, 3)), np.ones((2, 2, 3)))


@isolated()
def test_empty_input_does_not_crash(mx):
    """An empty input gives an empty result or an error (apache/mxnet#18939, #20062)."""
    for operator in (mx.nd.SequenceMask, mx.nd.MakeLoss):
        data = np.ones((twin(0, 1), 2, 2))
        right_or_refused(lambda op=operator, data=data: op(mx.nd.array(data)), data)
        same(operator(mx.nd.ones((3, 2, 2))), np.ones((3, 2, 2)))


@isolated()
def test_integer_division_by_zero(mx):
    """Integer x / 0 is an error, or some value in that element alone; the process lives."""
    x = mx.nd.array([8, 9, 12], dtype="int32")
    value, error = attempt(lambda: x / mx.nd.array([2, twin(0, 3), 4], dtype="int32"))
    if error is None:
        same(value[[0, 2]], [4, 3])
    same(x / x, [1, 1, 1])


@isolated()
def test_scatter_index_out_of_range_is_refused(mx):
    """scatter_nd checks its indices, as gather_nd does (apache/mxnet#17480)."""

    def scatter(index):
        return mx.nd.scatter_nd(mx.nd.array([5, 6]), mx.nd.array([[0, index]]), shape=(3,))

    def gather(index):
        return mx.nd.gather_nd(mx.nd.ones(3), mx.nd.array([[0, index]]))

    refused(lambda: twin(scatter, gather)(FAR))
    same(scatter(2), [5, 0, 6])


@isolated()
def test_sequence_length_beyond_the_data(mx):
    """A sequence length past the end of the data is an error, or means the whole sequence."""
    data = np.arange(12).reshape(3, 2, 2)

    def last(length):
        lengths = mx.nd.array([1, length])
        return mx.nd.SequenceLast(mx.nd.array(data), lengths, use_sequence_length=True)

    right_or_refused(lambda: last(twin(FAR, 3)), [data[0, 0], data[2, 1]], "length")
    same(last(2), [data[0, 0], data[1, 1]])


@isolated()
def test_null_array_handle_is_an_error(mx):
    """A C API call on a null handle returns non-zero and sets the last error."""
    lib = ctypes.CDLL(mx.libinfo.find_lib_path()[0])
    lib.MXGetLastError.restype = ctypes.c_char_p
    x, dtype, out = mx.nd.ones(2, dtype="int32"), ctypes.c_int(), ctypes.c_void_p()
    calls = twin(
        [
            lambda: lib.MXNDArrayGetDType(None, ctypes.byref(dtype)),
            lambda: lib.MXNDArrayWaitToRead(None),
            lambda: lib.MXNDArrayAt(None, 0, ctypes.byref(out)),
        ],
        [lambda: lib.MXNDArrayAt(x.handle, 9, ctypes.byref(out))],
    )
    for call in calls:
        assert call() != 0, "the call reported success"
        assert lib.MXGetLastError(), "no error message was set"
    assert lib.MXNDArrayGetDType(x.handle, ctypes.byref(dtype)) == 0
    assert dtype.value == 4, "4 is the code of int32"


# Model files.


@isolated()
def test_symbol_json_with_missing_output_is_refused(mx):
    """A graph whose head names an output its node does not have is an error."""
    good = mx.sym.relu(mx.sym.var("x")).tojson()
    graph = json.loads(good)
    graph["heads"][0][twin(1, 0)] = 99999  # an entry is [node, output, version]

    def run(text):
        return mx.sym.load_json(text).eval(x=mx.nd.array([-1, 2]))[0]

    refused(lambda: run(json.dumps(graph)))
    same(run(good), [0, 2])


@isolated()
def test_symbol_json_with_unicode_escape_loads(mx):
    """Valid JSON loads, including the escapes other tools write for non-ASCII names."""
    graph = json.loads(mx.sym.relu(mx.sym.var("größe")).tojson())
    symbol = mx.sym.load_json(json.dumps(graph, ensure_ascii=twin(True, False)))
    assert symbol.list_arguments() == ["größe"], symbol.list_arguments()


@isolated()
def test_truncated_params_error_names_the_file(mx):
    """A cut-off .params file is an error that names the file (apache/mxnet#1534, #16224)."""
    mx.nd.save("whole.params", {"weight": mx.nd.ones((4, 4))})
    whole = Path("whole.params").read_bytes()
    for size in (0, 10, 40, len(whole) // 2, len(whole) - 1):
        if not CONTROLS:  # the twin is a file that does not exist
            Path("partial.params").write_bytes(whole[:size])
        refused(lambda: mx.nd.load("partial.params"), "partial.params")
    same(mx.nd.load("whole.params")["weight"], np.ones((4, 4)))


# Saving.


@isolated()
def test_save_to_full_disk_is_an_error(mx):
    """A save that could not write every byte raises, however small the file."""
    data = mx.nd.ones(twin(600, 60000))
    with disk_full_after(2000):
        refused(lambda: mx.nd.save("model.params", [data]))
    mx.nd.save("model.params", [data])
    same(mx.nd.load("model.params")[0], np.ones(data.shape))


@isolated()
def test_failed_save_keeps_previous_checkpoint(mx):
    """When the disk fills up during a save, the file that was there is left whole."""
    mx.nd.save("model.params", {"w": mx.nd.array([1, 2, 3])})
    larger = {"w": mx.nd.ones(60000)}
    with disk_full_after(2000):
        refused(lambda: mx.nd.save(twin("model.params", "other.params"), larger))
    same(mx.nd.load("model.params")["w"], [1, 2, 3])


@isolated()
def test_saving_failed_array_keeps_previous_checkpoint(mx):
    """Saving an array whose operator failed raises and leaves the previous file whole."""
    mx.nd.save("model.params", {"w": mx.nd.array([1, 2, 3])})
    refused(lambda: mx.nd.save(twin("model.params", "other.params"), {"w": failing_array(mx)}))
    same(mx.nd.load("model.params")["w"], [1, 2, 3])


# CSV and LibSVM input.


@isolated()
def test_csv_ordinary_layouts_read_correctly(mx):
    """A byte order mark, CRLF and trailing blank lines (even of spaces) add no rows."""
    tail = twin(b"\r\n  \r\n", b"\r\n\r\n")
    same(read_csv(mx, "one.csv", b"\xef\xbb\xbf7\r\n8\r\n" + tail, 1), [[7], [8]])
    same(
        read_csv(mx, "two.csv", b"\xef\xbb\xbf1,2\r\n3,4\r\n" + tail, 2),
        [[1, 2], [3, 4]],
    )


@isolated()
def test_csv_long_numbers_read_correctly(mx):
    """A number reads as its nearest float32, however many digits it is written with."""
    fields = twin(["0." + "0" * 22 + "625", "75" + "0" * 24], ["6.25e-23", "7.5e25"])
    same(
        read_csv(mx, "long.csv", ",".join(fields).encode(), 2),
        [[float(f) for f in fields]],
    )


@isolated()
def test_csv_zero_padded_integers_are_decimal(mx):
    """In an integer file 010 is ten and 09 is nine."""
    content = twin(b"010,09,0123\n", b"10,9,123\n")
    same(read_csv(mx, "ids.csv", content, 3, dtype="int32"), [[10, 9, 123]])


@isolated()
def test_csv_header_row(mx):
    """A header row is skipped, or is an error that names the file."""
    content = twin(b"width,height\n", b"") + b"1,2\n3,4\n"
    right_or_refused(lambda: read_csv(mx, "sizes.csv", content, 2), [[1, 2], [3, 4]], "sizes.csv")
    same(read_csv(mx, "plain.csv", b"1,2\n", 2), [[1, 2]])


@isolated()
def test_csv_semicolons_are_not_misread(mx):
    """A field such as "5;2" is not the number 5: it is an error that names the file."""
    content = twin(b"1,5;2,5\n3,5;4,5\n", None)  # the twin is a file that does not exist
    refused(lambda: read_csv(mx, "export.csv", content, 3), "export.csv")
    same(read_csv(mx, "plain.csv", b"1,5,2\n", 3), [[1, 5, 2]])


@isolated()
def test_csv_ragged_row_error_names_file_and_line(mx):
    """A short row is an error naming the file and the line, from 1 (dmlc/MXNet.jl#214)."""
    content = twin(b"1,2,3\n" * 86 + b"4,5\n" + b"1,2,3\n" * 9, None)
    refused(lambda: read_csv(mx, "rows.csv", content, 3), "rows.csv", *twin([87], []))
    same(read_csv(mx, "plain.csv", b"1,2,3\n", 3), [[1, 2, 3]])


@isolated()
def test_libsvm_index_past_width_is_refused(mx):
    """An index >= data_shape, as in a 1-based file, is an error naming the file and the line."""
    content = twin(b"1 1:5\n" * 72 + b"0 1:5 3:7\n", None)
    refused(lambda: read_libsvm(mx, "train.svm", content, 3), "train.svm", *twin([73], []))
    same(read_libsvm(mx, "plain.svm", b"1 0:5 2:7\n", 3), [[1, 5, 0, 7]])


# Values and gradients.


@isolated()
def test_prod_gradient_with_a_zero(mx):
    """The gradient of prod is the product of the other elements (apache/mxnet#18078)."""
    x = np.array([[2, twin(0, 5), 3], [twin(0, 2), twin(0, 3), 7]])
    expected = [[np.delete(row, i).prod() for i in range(3)] for row in x]
    same(gradients(mx, lambda a: mx.nd.prod(a, axis=1), x)[0], expected)


@isolated()
def test_relu_activation_keeps_nan(mx):
    """Activation(relu) passes NaN on, as nd.relu does, not 0 (apache/mxnet#11115)."""
    x = np.array([[twin(np.nan, 4), -1, 2]])
    same(mx.nd.Activation(mx.nd.array(x), act_type="relu"), np.maximum(x, 0))


@isolated()
def test_topk_with_nan(mx):
    """NaN ranks above or below all numbers and does not disturb them (apache/mxnet#11271)."""
    x = np.concatenate([np.full(3, twin(np.nan, -1)), np.arange(3000)])
    top = mx.nd.topk(mx.nd.array(x), k=7, ret_typ="value").asnumpy()
    best = np.arange(2999, 2992, -1)
    same(top, np.concatenate([x[:3], best[:4]]) if np.isnan(top[0]) else best)


@isolated()
def test_float16_mean_does_not_overflow(mx):
    """A float16 mean is right even when the sum would not fit in float16."""
    x = np.full((2, twin(1024, 16)), 96, dtype="float16")
    same(mx.nd.mean(mx.nd.array(x, dtype="float16"), axis=1), [96, 96], rtol=1e-3)


@isolated()
def test_cross_entropy_of_confident_mistake(mx):
    """softmax_cross_entropy is logsumexp(x) - x[label], with no ceiling."""
    gap = twin(50, 5)
    loss = mx.nd.softmax_cross_entropy(mx.nd.array([[0, gap]]), mx.nd.array([0]))
    same(loss, [np.logaddexp(0, gap)])


@isolated()
def test_assignment_between_overlapping_slices(mx):
    """a[1:] = a[:-1] shifts the array, as in numpy: inputs are read before they are written."""
    a = mx.nd.arange(8)
    a[1:] = twin(a, a.copy())[:-1]
    same(a, [0, 0, 1, 2, 3, 4, 5, 6])


@isolated()
def test_assignment_with_negative_index_array(mx):
    """Negative entries of an index array count from the end when writing, as when reading.

    apache/mxnet#11551 was fixed only for reading.
    """
    a = mx.nd.zeros(4)
    a[mx.nd.array([twin(-1, 3), 0], dtype="int32")] = mx.nd.array([5, 6])
    same(a, [6, 0, 0, 5])


@isolated()
def test_grad_req_add_accumulates(mx):
    """With grad_req='add' every operator adds to the stored gradient (apache/mxnet#9497)."""
    x, head, passes = np.zeros((2, 2)), np.array([[1, 2], [3, 4]]), twin(2, 1)
    (grad,) = gradients(mx, lambda a: mx.nd.flip(a, axis=1), x, head=head, req="add", passes=passes)
    same(grad, passes * head[:, ::-1])

    def hinge(a):
        return mx.nd.SVMOutput(a, mx.nd.array([0, 1]), use_linear=True)

    (grad,) = gradients(mx, hinge, x, req="add", passes=passes)
    same(grad, passes * np.array([[-1, 1], [1, -1]]))


@isolated()
def test_head_gradient_of_another_shape(mx):
    """A too-small head gradient is broadcast or refused, never overrun (apache/mxnet#19021)."""
    x = np.array([[1, 2], [3, 4]])

    def grad(head):
        return gradients(mx, lambda a: a * a, x, head=head)[0]

    right_or_refused(lambda: grad(np.full(twin(1, (2, 2)), 3)), 6 * x)
    same(grad(np.ones((2, 2))), 2 * x)


@isolated()
def test_hybrid_block_returning_its_input(mx):
    """hybridize() changes no gradient, even if an output is an input (apache/mxnet#13967)."""

    class Both(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return x * 3, x

    block = Both()
    block.hybridize(twin(True, False))
    same(gradients(mx, lambda a: mx.nd.add_n(*block(a)), [1, 2])[0], [4, 4])


@isolated()
def test_roi_align_ignored_box_is_zero(mx):
    """A box with batch index -1 gives zeros, as documented, and leaves other boxes alone."""
    images = mx.nd.array([np.ones((2, 4, 4)), np.zeros((2, 4, 4))])
    boxes = mx.nd.array([[0, 0, 0, 3, 3], [twin(-1, 1), 0, 0, 3, 3]])
    out = mx.nd.full((2, 2, 2, 2), 7)
    mx.nd.contrib.ROIAlign(images, boxes, pooled_size=(2, 2), spatial_scale=1, out=out)
    same(out, [np.ones((2, 2, 2)), np.zeros((2, 2, 2))])


# Errors and threads.


@isolated()
def test_error_stays_with_the_array_that_failed(mx):
    """A failed sampler raises on its own result and not on the next, valid, sample."""
    bad = failing_array(mx)
    if CONTROLS:
        refused(lambda: bad)
    good = mx.nd.random.uniform(1, 2, shape=(4,)).asnumpy()
    assert ((good >= 1) & (good <= 2)).all(), good
    if not CONTROLS:
        refused(lambda: bad)


@isolated()
def test_every_result_of_a_failed_array_raises(mx):
    """Each array computed from a failed one raises when first read; none holds garbage."""
    bad = failing_array(mx)
    first, second = bad + 1, bad * 2
    refused(lambda: first)
    if CONTROLS:
        second = failing_array(mx) * 2
    refused(lambda: second)


@isolated()
def test_another_thread_cannot_swallow_an_error(mx):
    """After waitall() in another thread, the thread whose operator failed still gets the error."""
    bad = failing_array(mx)
    other = threading.Thread(target=attempt, args=[twin(mx.nd.waitall, lambda: mx.nd.ones(2))])
    other.start()
    other.join()
    refused(lambda: bad)


# Memory.


@isolated()
def test_loop_without_waiting_has_bounded_memory(mx):
    """A loop that never waits does not pile up its temporaries (apache/mxnet#8747, #1452)."""
    steps, state = 120, mx.nd.zeros((1,))
    with memory_growth_below(384):
        for _ in range(steps):
            batch = mx.nd.ones((2 * 1024 * 1024,))  # 8 MiB
            state = (batch + state).max()
            if CONTROLS:
                state.wait_to_read()
        same(state, [steps])
