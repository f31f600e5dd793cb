import mxnet as mx
import pytest

from support import STOCK


def exchange(kind, keys, optimized):
    store, outs = mx.kv.create(kind), [mx.nd.zeros(2, mx.cpu(i)) for i in range(2)]
    seen = [store.type, store.rank, store.num_workers]

    def pull():
        store.pull(keys, out=outs)
        seen.append([out.asnumpy().tolist() for out in outs])

    parts = [[mx.nd.array([k, d], mx.cpu(d)) for d in range(3)] for k in (1, 2)]
    store.init(keys, [mx.nd.ones(2), mx.nd.zeros(2)])
    pull()
    if optimized:
        store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, momentum=0.5))
    for _ in range(2):
        store.push(keys, parts)
        pull()
    return seen


@pytest.mark.parametrize("kind", ["local", "Device"])
@pytest.mark.parametrize("keys", [[3, 7], ["w", "b"]])
@pytest.mark.parametrize("optimized", [False, True])
def test_init_push_pull_and_update_as_in_stock(kind, keys, optimized):
    assert exchange(kind, keys, optimized) == STOCK.call(exchange, kind, keys, optimized)


def test_value_pushed_before_the_optimizer_is_set_is_kept():
    """Stock leaves the value in its summing buffer, where each later push overwrites it."""
    store, out = mx.kv.create("local"), mx.nd.empty(1)
    store.init(0, mx.nd.zeros(1))
    store.push(0, [mx.nd.array([10])] * 2)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    store.push(0, [mx.nd.array([1])] * 2)
    store.pull(0, out)
    assert out.asscalar() == 18


def test_mistakes_name_the_key():
    store = mx.kv.create("local")
    store.init(1, mx.nd.ones(2))
    for mistake, cause in [
        (lambda: store.init(1, mx.nd.ones(2)), "key 1: it has already been initialized"),
        (lambda: store.init("a", mx.nd.ones(2)), "key 'a': integer and string keys"),
        (lambda: store.push(2, mx.nd.ones(2)), "key 2: it has not been initialized"),
        (lambda: store.pull(1, mx.nd.ones(3)), r"key 1: .*\(2,\) and \(3,\)"),
        (lambda: mx.kv.create("dist_sync"), "not started by mpirun .* remx launch -n WORKERS"),
    ]:
        with pytest.raises(mx.MXNetError, match=cause):
            mistake()


def compressed_sums(devices, settings):
    store, out, seen = mx.kv.create("device"), mx.nd.empty(21), []
    store.set_gradient_compression(settings)
    store.init("w", mx.nd.ones(21))
    for step in range(4):
        gradient = mx.nd.arange(-10, 11) / 8
        store.push("w", [gradient.copyto(mx.cpu(d)) * (d - step / 2) for d in range(devices)])
        store.pull("w", out)
        seen.append(out.asnumpy().tolist())
    return seen


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("settings", [{"type": "2bit"}, {"type": "2bit", "threshold": 0.75}])
def test_two_bit_compression_as_in_stock(devices, settings):
    assert compressed_sums(devices, settings) == STOCK.call(compressed_sums, devices, settings)


def test_bad_compression_is_refused():
    store = mx.kv.create("device")
    for settings, cause in [
        ({"type": "3bit"}, "type cannot be '3bit'"),
        ({"type": "2bit", "threshold": 0}, "threshold must be above 0"),
        ({"threshold": 1}, "type"),
    ]:
        with pytest.raises(mx.MXNetError, match=cause):
            store.set_gradient_compression(settings)
    store.set_gradient_compression({"type": "2bit"})
    store.init([1, 2], [mx.nd.ones(2), mx.nd.ones(2, dtype="int32")])
    with pytest.raises(mx.MXNetError, match=r"key 1: it is float32\(2,\), but .*\(3,\)"):
        store.push(1, mx.nd.ones(3))
    with pytest.raises(mx.MXNetError, match="key 2: cannot compress gradients of type int32"):
        store.push(2, mx.nd.ones(2, dtype="int32"))


def test_unknown_name_gives_a_local_store_and_a_warning(capfd):
    assert [mx.kv.create(name).type for name in ("mine", "my_device")] == ["local", "device"]
    assert "no key-value store 'mine'" in capfd.readouterr().err
