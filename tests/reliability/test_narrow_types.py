"""An operator that reads many narrow elements takes no widened copy of them."""

from pathlib import Path

from support.programs import run_script

SCRIPT = """
    import isolation
    nd, size = mx.nd, 8 << 20
    mx.npx.set_np(array=False)
    arrays = [nd.ones((size // 4096, 4096), dtype=dtype) for dtype in ("uint8", "float16")]
    table = nd.arange(2, dtype="uint8")
    nd.ones(1 << 20).sum().wait_to_read()
    isolation.limit_memory(28 << 20)
    for x in arrays:
        y, (rows, columns) = x.as_np_ndarray(), x.shape
        results = [
            (x.max(), 1), (x.mean(), 1), (x.prod(axis=0), 1), (x.norm(axis=1), 64),
            (x.argmin(axis=0), 0), (x.reshape(-1).topk(k=3, ret_typ="value"), 1),
            (x.reshape(-1, 4).min(axis=1), 1), (nd.moments(x, axes=0)[1], 0),
            (table.take(x), 1), (nd.histogram(x, 1, (0, 2))[0], size),
            (y.sum(dtype="int64"), size), (y.sum(axis=0), rows), (y.mean(), 1), (y.std(), 0),
            (y.argmax(), 0), (y.all(), 1), (mx.np.linalg.norm(y, axis=1), 64),
        ]
        while results:
            result, expected = results.pop()
            assert result.reshape(-1)[-1:].asnumpy() == expected, len(results)
        del result
"""


def test_reductions_topk_and_take():
    run_script(SCRIPT, PYTHONPATH=str(Path(__file__).parent))
