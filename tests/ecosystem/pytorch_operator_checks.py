"""`remx.torch`. Run by the Python that has PyTorch, with the path of the swish plugin."""

import re
import sys
import weakref
from pathlib import Path
from unittest import TestCase, main

import torch
from torch.nn import functional
from torch.testing import assert_close

import remx

op = remx.torch


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype).requires_grad_()


class Checks(TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def test_values_and_gradients(self):
        remx.load(PLUGIN)
        rows, mask = torch.tensor([2, 0, 2]), torch.tensor([True, False, True])
        cases = [
            (op("swish"), functional.silu, [(2, 3)]),
            (op("exp"), torch.exp, [()]),
            (op("_np_sum"), torch.sum, [(2, 3)]),
            (lambda x: op("softmax")(x, axis=0), lambda x: x.softmax(0), [(3, 2)]),
            (lambda x: op("transpose")(x, (2, 0, 1)), lambda x: x.permute(2, 0, 1), [(2, 3, 1)]),
            (lambda x: op("elemwise_mul")(x, x), torch.square, [(3,)]),
            (lambda x: op("tanh")(x.T[::2]), lambda x: x.T[::2].tanh(), [(2, 5)]),
            (lambda x: op("sin")(x.expand(2, 3)), lambda x: x.expand(2, 3).sin(), [(3,)]),
            (lambda *xs: op("concat")(xs, dim=0), lambda *xs: torch.cat(xs), [(2,), (0,), (1,)]),
            (lambda x: op("split")(x, 2, 0), lambda x: x.chunk(2), [(4, 2)]),
            (lambda x: op("take")(indices=rows, a=x), lambda x: x[rows], [(3, 2)]),
            (lambda x: op("_contrib_boolean_mask")(x, mask), lambda x: x[mask], [(3, 2)]),
            (
                lambda x: op("topk")(x, k=2, ret_typ="both", dtype=torch.int64),
                lambda x: tuple(x.topk(2)),
                [(2, 4)],
            ),
            (
                lambda x, w: op("Convolution")(
                    x, w, None, kernel=[2, 2], num_filter=3, no_bias=True
                ),
                functional.conv2d,
                [(1, 2, 3, 3), (3, 2, 2, 2)],
            ),
            (
                op("LayerNorm"),
                lambda x, *w: functional.layer_norm(x, [3], *w),
                [(2, 3), (3,), (3,)],
            ),
        ]
        for number, (ours, theirs, shapes) in enumerate(cases):
            with self.subTest(number):
                inputs = [normal(*shape) for shape in shapes]
                assert_close(ours(*inputs), theirs(*inputs))
                self.assertTrue(torch.autograd.gradcheck(ours, inputs))

    def test_narrow_floats(self):
        for dtype in (torch.float16, torch.bfloat16, torch.float32):
            x = normal(4, 8, dtype=dtype)
            results = [function(x) for function in (op("sigmoid"), torch.sigmoid)]
            assert_close(*results)
            gradients = [torch.autograd.grad(result.sum(), x) for result in results]
            assert_close(*gradients, rtol=0.02, atol=0.002)
        assert_close(op("_npi_greater_scalar")(x, scalar=0), x > 0)

    def test_what_the_gradient_reads_is_not_a_copy(self):
        x = normal(3)
        square, root = op("square")(x), op("exp")(x)
        # PyTorch does not see writes through `data`.
        x.data.fill_(5), root.data.fill_(7)
        assert_close(torch.autograd.grad(square.sum(), x)[0], torch.full_like(x, 10))
        assert_close(torch.autograd.grad(root.sum(), x)[0], torch.full_like(x, 7))

    def test_only_a_write_to_what_the_gradient_reads_is_an_error(self):
        for name, written, is_read in [
            ("square", 0, 1),
            ("square", 1, 0),
            ("exp", 1, 1),
            ("negative", 0, 0),
        ]:
            with self.subTest((name, written)):
                x = normal(3)
                operands = [hidden := x + 0, op(name)(hidden)]
                operands[written].add_(1)
                if is_read:
                    with self.assertRaisesRegex(RuntimeError, "modified by an inplace"):
                        operands[1].sum().backward()
                else:
                    operands[1].sum().backward()
                    assert_close(x.grad, torch.autograd.grad(getattr(x, name)().sum(), x)[0])

    def test_modes(self):
        x, dropout = normal(1000), op("Dropout")
        with torch.no_grad():
            self.assertFalse(dropout(x).requires_grad)
            assert_close(dropout(x), x)
            self.assertTrue((dropout(x, training=True) == 0).any())
        with torch.inference_mode():
            assert_close(op("exp")(torch.zeros(1)), torch.ones(1))
        assert_close(dropout(x, training=False), x)
        (dropped := dropout(x, p=0.5)).sum().backward()
        assert_close(x.grad, 2.0 * (dropped != 0).double())

    def test_states_are_updated(self):
        x, (gamma, beta) = normal(4, 2), (normal(2), normal(2))
        mean, variance = torch.zeros(2, 2, dtype=x.dtype)[:, 0], torch.ones(2, dtype=x.dtype)
        for _ in range(2):
            y = op("BatchNorm")(
                x, gamma, beta, mean, variance, momentum=0.5, fix_gamma=False, eps=0
            )
        assert_close(y, functional.batch_norm(x, None, None, gamma, beta, True, eps=1e-30))
        y.sum().backward()
        assert_close(mean, 0.75 * x.mean(0))
        assert_close(variance, 0.25 + 0.75 * x.var(0, correction=0))

    def test_the_backward_pass_frees_what_was_saved(self):
        hidden = normal(3) + 1
        storage, y = weakref.ref(hidden.untyped_storage()), op("square")(hidden)
        del hidden
        y.sum().backward(retain_graph=True)
        self.assertIsNotNone(storage())
        y.sum().backward()
        self.assertIsNone(storage())
        with self.assertRaisesRegex(RuntimeError, "retain_graph"):
            y.sum().backward()

    def test_mistakes_are_named(self):
        def twice():
            x = normal(2)
            torch.autograd.grad(op("exp")(x).square().sum(), x, create_graph=True)[
                0
            ].sum().backward()

        x = torch.ones(2)
        mistakes = {
            "there is no operator absent": lambda: op("absent"),
            "exp cannot take a tensor of torch.complex64": lambda: op("exp")(x + 1j),
            "sparse_coo": lambda: op("exp")(x.to_sparse()),
            "on meta": lambda: op("exp")(x.to("meta")),
            "exp takes the tensors": lambda: op("exp")([1.0]),
            "dot takes 2 inputs": lambda: op("dot")(x),
            "has no input other": lambda: op("dot")(x, other=x),
            "take": lambda: op("take")(x, torch.tensor([5]), mode="raise"),
            "once_differentiable": twice,
        }
        for message, call in mistakes.items():
            with self.subTest(message), self.assertRaisesRegex(Exception, message):
                call()

    def test_the_manuals_example(self):
        page, scope = (Path(__file__).parents[2] / "docs/python.md").read_text(), {}
        exec(re.search(r"```python\n(import remx\nimport torch.*?)```", page, re.DOTALL)[1], scope)
        assert_close(scope["x"].grad, torch.tensor([-1.0, 0.4]))


if __name__ == "__main__":
    PLUGIN = sys.argv.pop()
    main()
