"""What imperative programs must compute, in plain NumPy: views, writes, the tape and errors.

A `Model` offers the names that `random_programs.py` uses. Views are NumPy's own, and each step of
the tape keeps copies of what its gradient reads. A statement that raises changes nothing.
"""

import contextlib
import itertools
from dataclasses import dataclass

import numpy as np

NOTHING, ZEROS, GRADIENT = range(3)


class Refused(Exception):
    """The library must raise an error too."""


class Unspecified(Exception):
    """The statement is left out: no rule covers it, or stock would get it wrong."""


@dataclass
class Failure:
    is_raised: bool = False
    is_cleared: bool = False


class Memory:
    """Of an array and its views."""

    def __init__(self, size, is_borrowed=False):
        self.size, self.is_borrowed = size, is_borrowed
        self.failure, self.is_lost, self.has_contents = None, False, True

    def error(self):
        failure = self.failure
        counts = failure and not failure.is_cleared and (self.is_lost or not failure.is_raised)
        return failure if counts else None


class Node:
    """`pull(head)` gives the gradient of each source, or None where it is blocked."""

    numbers = itertools.count()

    def __init__(self, reach, sources=(), pull=None, failure=None, request=None, gradient=None):
        self.reach, self.sources, self.pull, self.failure = reach, sources, pull, failure
        self.request, self.gradient = request, gradient
        self.number, self.is_released = next(self.numbers), False
        # What no gradient flows through is a constant once the step that it came from is over.
        steps = [x if x.reach == GRADIENT and x.pull else x.blocked for x in sources if x]
        steps = filter(None, steps if reach == ZEROS else [])
        self.blocked = min(steps, key=lambda node: node.number, default=None)


class Array:
    def __init__(self, model, data, memory=None, node=None):
        self.model, self.data, self._node = model, data, node
        self.memory = memory or Memory(data.size)
        self.has_views = False
        # Stock also puts constants on its tape. This is the last step in which it may have.
        self.stock_step, self.is_stock_result = None, False

    @property
    def shape(self):
        return self.data.shape

    @property
    def node(self):
        node = self._node
        return None if not node or any(x and x.is_released for x in (node, node.blocked)) else node

    @property
    def reach(self):
        return self.node.reach if self.node else NOTHING

    @property
    def grad(self):
        return self.node.gradient.detach()

    def attach_grad(self, request):
        self.model.like_stock(request != "null")
        # The frontend computes it with `zeros_like`.
        gradient = Array(self.model, np.zeros(self.shape))
        self.model.write(gradient, 0, self.memory.error(), is_new=True)
        reach = NOTHING if request == "null" else GRADIENT
        self._node = Node(reach, request=request, gradient=gradient)
        self.stock_step, self.is_stock_result = self.model.step, False

    def detach(self):
        return Array(self.model, self.data, self.memory)

    def _view(self, select):
        def pull(head):
            whole = np.zeros(self.shape)
            select(whole)[...] = head
            return [whole]

        view = Array(self.model, select(self.data), self.memory)
        self.model.note_call(view, [self], pull, self.memory.error())
        self.has_views = view.has_views = True
        return view

    def __getitem__(self, key):
        return self._view(lambda data: data[key])

    def reshape(self, shape):
        return self._view(lambda data: data.reshape(shape))

    def __setitem__(self, key, value):
        if isinstance(value, Array):
            if value is not self:
                self.model.copy(value, out=self)
        elif key == slice(None):
            self.model.call([], np.full(self.shape, value), None, self)
        else:
            changed = self.data.copy()
            changed[key] = value
            self.model.call([self], changed, None, self)

    def __add__(self, other):
        return self.model.add(self, other)

    def __mul__(self, other):
        return self.model.multiply(self, other)

    def __iadd__(self, other):
        return self.model.add(self, other, out=self)

    def __imul__(self, other):
        return self.model.multiply(self, other, out=self)

    def asnumpy(self):
        failure, self.memory.failure = self.memory.error(), None
        if failure:
            failure.is_raised = True
            raise Refused
        return self.data.copy()


class Model:
    """With `for_stock`, it takes only statements that stock runs rightly."""

    def __init__(self, for_stock):
        self.for_stock, self.is_recording = for_stock, False
        self.failure = None
        # A step ends when a backward pass frees the tape.
        self.step, self.taped = 0, []

    def like_stock(self, holds):
        if self.for_stock and not holds:
            raise Unspecified

    @contextlib.contextmanager
    def record(self, is_on=True):
        former, self.is_recording = self.is_recording, is_on
        try:
            yield
        finally:
            self.is_recording = former

    def pause(self):
        return self.record(False)

    def array(self, values):
        return Array(self, np.array(values, "float64"))

    def buffer(self, values):
        return np.array(values, "float64")

    def from_numpy(self, values):
        return Array(self, values, Memory(values.size, is_borrowed=True))

    def write_unseen(self, buffer, value):
        # Stock may not have run the earlier calls yet.
        self.like_stock(False)
        buffer[0] = value

    # Calls.

    def _check_write(self, array):
        self.like_stock(not array.memory.is_borrowed)
        self.like_stock(not any(np.shares_memory(array.data, data) for data in self.taped))

    def _check_recorded_inputs(self, inputs):
        if self.is_recording:
            is_stale = [x.is_stock_result and x.stock_step != self.step for x in inputs]
            self.like_stock(not any(is_stale))

    def note_call(self, result, inputs, pull, failure):
        if not self.is_recording:
            return
        self._check_recorded_inputs(inputs)
        sources = [x.node if x.reach else None for x in inputs]
        if any(sources):
            parts = pull(np.zeros(result.shape))
            flows = [x.reach for x, part in zip(inputs, parts, strict=True) if part is not None]
            result._node = Node(max([ZEROS, *flows]), sources, pull, failure)
        elif not (result.node and result.node.request):
            result._node = Node(NOTHING)
        if any(x.stock_step is not None for x in inputs):
            result.is_stock_result = True
            for x in [*inputs, result]:
                x.stock_step = self.step
                self.taped.append(x.data)

    @staticmethod
    def write(array, value, failure, is_new=False):
        memory = array.memory
        if failure:
            memory.has_contents &= not is_new
            memory.is_lost = not memory.has_contents or bool(memory.error() and memory.is_lost)
            memory.failure = failure
            if memory.is_lost:
                array.data[...] = 0
        else:
            array.data[...], memory.has_contents = value, True
            if array.data.size == memory.size:
                memory.failure = None

    def call(self, inputs, value, pull, out=None, failure=None):
        failure = next(filter(None, (x.memory.error() for x in inputs)), failure)
        self._check_recorded_inputs(inputs)
        if np.abs(value).max() > 100:
            raise Unspecified
        if out is not None:
            self._check_write(out)
            # Stock takes any two views of one array for the same elements.
            is_shifted = [x is not out and x.memory is out.memory for x in inputs]
            self.like_stock(not any(is_shifted))
        if out is not None and self.is_recording:
            is_in_place = any(x is out for x in inputs)
            flows = any(x.reach == GRADIENT for x in inputs)
            is_taped = any(x.stock_step is not None for x in inputs)
            self.like_stock(out.stock_step is None and not (is_in_place and is_taped))
            if out.reach == GRADIENT or (is_in_place and flows):
                raise Refused
            if flows and out.has_views:
                raise Unspecified
            inputs = [] if is_in_place else inputs
        result = Array(self, np.zeros(value.shape)) if out is None else out
        self.write(result, value, failure, is_new=out is None)
        self.note_call(result, inputs, pull, result.memory.error())
        return result

    def _unary(self, x, out, function, derivative):
        slope = derivative(x.data.copy())
        return self.call([x], function(x.data.copy()), lambda head: [head * slope], out)

    def copy(self, x, out=None):
        if out is x:
            raise Unspecified  # the frontend only warns
        # On stock its gradient ignores the request `add`.
        self.like_stock(not (self.is_recording and x.node and x.node.request == "add"))
        return self._unary(x, out, lambda x: x, lambda x: 1)

    def tanh(self, x, out=None):
        return self._unary(x, out, np.tanh, lambda x: 1 - np.tanh(x) ** 2)

    def sin(self, x, out=None):
        return self._unary(x, out, np.sin, np.cos)

    def square(self, x, out=None):
        return self._unary(x, out, np.square, lambda x: 2 * x)

    def stop_gradient(self, x, out=None):
        return self.call([x], x.data.copy(), lambda head: [None], out)

    def flip(self, x, axis, out=None):
        # Stock's overwrites what it has yet to read, and its gradient ignores the request `add`.
        self.like_stock(out is not x and not (self.is_recording and x.reach))
        return self.call([x], np.flip(x.data, axis).copy(), lambda g: [np.flip(g, axis)], out)

    def flatten(self, x):
        shape = x.shape
        return self.call([x], x.data.reshape(len(x.data), -1), lambda g: [g.reshape(shape)])

    def reshape_like(self, x, like):
        shape = x.shape
        return self.call([x, like], x.data.reshape(like.shape), lambda g: [g.reshape(shape), None])

    def add(self, x, y, out=None):
        if not isinstance(y, Array):
            return self._unary(x, out, lambda x: x + y, lambda x: 1)
        return self.call([x, y], x.data + y.data, lambda head: [head, head], out)

    def multiply(self, x, y, out=None):
        if not isinstance(y, Array):
            return self._unary(x, out, lambda x: x * y, lambda x: y)
        left, right = x.data.copy(), y.data.copy()
        return self.call([x, y], left * right, lambda head: [head * right, head * left], out)

    def dot(self, x, y, out=None):
        self.like_stock(out is not x and out is not y)
        left, right = x.data.copy(), y.data.copy()
        return self.call([x, y], left @ right, lambda g: [g @ right.T, left.T @ g], out)

    def halve_head(self, x):
        """A callback that scales its head gradient in place."""
        self.like_stock(False)
        return self.call([x], x.data.copy(), lambda head: [head / 2])

    def halve_head_function(self, x):
        return self.halve_head(x)

    def fail(self, x, out=None):
        """One failure for a program, since no rule says which of two an array gets."""
        self.like_stock(False)
        if self.failure:
            raise Unspecified
        failure = Failure()
        result = self.call([x], np.zeros(x.shape), lambda head: [head], out, failure)
        self.failure = failure
        return result

    def batch_norm(self, x, mean, variance):
        """With an eps of 1, a momentum of 0.5, no scale and no shift."""
        # Stock moves the statistics only if a gradient comes.
        self.like_stock(not self.is_recording)
        data = x.data.copy()
        own = [data.mean(0), data.var(0)] if self.is_recording else [mean.data, variance.data]
        inverse = 1 / np.sqrt(own[1] + 1)
        value = (data - own[0]) * inverse

        def pull(head):
            return [(head - head.mean(0) - value * (head * value).mean(0)) * inverse, None, None]

        result = self.call([x, mean, variance], value, pull)
        for moving, batch in zip([mean, variance], own, strict=True):
            if self.is_recording or result.memory.error():
                self.write(moving, (moving.data + batch) / 2, result.memory.error())
        return result

    def hybridized(self, function):
        return lambda *inputs: self._call_whole(function, inputs)

    def _call_whole(self, function, inputs):
        """One step of the tape, which fails if any input has."""
        self._check_recorded_inputs(inputs)
        inner = Model(self.for_stock)
        leaves = [inner.array(x.data) for x in inputs]
        for leaf in leaves:
            leaf.attach_grad("write")
        with inner.record():
            output = function(inner, *leaves)

        def pull(head):
            totals = inner._propagate(output.node, head)
            return [totals.get(leaf.node, (None,))[0] for leaf in leaves]

        return self.call(list(inputs), output.data, pull)

    def sgd_step(self, weight, momentum):
        gradient = weight.grad
        self._check_write(momentum)
        velocity = 0.5 * momentum.data - 0.1 * gradient.data
        failure = weight.memory.error() or gradient.memory.error() or momentum.memory.error()
        if np.shares_memory(weight.data, gradient.data):
            raise Unspecified
        self.call([weight, gradient, momentum], weight.data + velocity, None, weight)
        self.write(momentum, velocity, failure)

    def waitall(self, arrays):
        failure = self.failure
        if not failure or failure.is_raised or failure.is_cleared:
            return
        # An error whose arrays are all gone is dropped, but the tape may still have one.
        if not any(x.memory.failure is failure for x in arrays):
            raise Unspecified
        failure.is_cleared = True
        raise Refused

    # The backward pass.

    @staticmethod
    def _ancestors(last):
        found, pending = set(), [last]
        while pending:
            if (node := pending.pop()) and node not in found:
                found.add(node)
                pending += node.sources
        return sorted(found, key=lambda node: -node.number)

    def _propagate(self, last, head, failure=None):
        """Each node's gradient, and the failure that it has inherited."""
        totals = {last: (head, failure)}
        for node in self._ancestors(last):
            if node.pull is None or node not in totals:
                continue
            head, failure = totals[node]
            if node.failure:
                failure = Failure(is_raised=True) if node.failure.is_cleared else node.failure
            for source, part in zip(node.sources, node.pull(head), strict=True):
                if source and part is not None:
                    total, earlier = totals.get(source, (0, None))
                    totals[source] = (total + part, earlier or failure)
        return totals

    def backward(self, output, head=None, retain=False):
        nodes = self._ancestors(output.node)
        if not output.reach or any(node.is_released for node in nodes):
            self.like_stock(False)
            raise Refused
        self.like_stock(output.stock_step == self.step and output.is_stock_result)
        self.like_stock(head is None or head.shape == output.shape)
        if head is not None and head.data.size != output.data.size:
            raise Refused
        values = np.ones(output.shape) if head is None else head.data.reshape(output.shape).copy()
        totals = self._propagate(output.node, values, head and head.memory.error())
        variables = [node for node in nodes if node.request]
        if any(np.abs(total).max() > 100 for total, _ in totals.values()):
            raise Unspecified
        for variable in variables:
            self._check_write(variable.gradient)
            self.like_stock(not (head and np.shares_memory(head.data, variable.gradient.data)))
        for variable in variables:
            buffer, (total, failure) = variable.gradient, totals.get(variable, (0, None))
            if variable.request == "write":
                self.write(buffer, total, failure, is_new=True)
            elif variable in totals:
                self.write(buffer, buffer.data + total, buffer.memory.error() or failure)
        if not retain:
            self.step, self.taped = self.step + 1, []
            for node in nodes:
                node.is_released = not node.request
