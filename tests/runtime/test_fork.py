"""What a forked child draws, and how many threads it computes on."""

import json

from support.programs import run_script


def test_children_draw_numbers_of_their_own_that_follow_the_seed():
    script = """
        import json, os

        def draw():
            return mx.nd.random.uniform(shape=2).asnumpy().tolist()

        def in_child(action):
            reader, writer = os.pipe()
            if (child := os.fork()) == 0:
                os.write(writer, json.dumps(action()).encode())
                os._exit(0)
            os.waitpid(child, 0)
            return json.loads(os.read(reader, 1000))

        def family(seed):
            mx.random.seed(seed)
            draw()
            return [in_child(draw), in_child(draw), in_child(lambda: in_child(draw)), draw()]

        first, again, other = family(1), family(1), family(2)
        assert first == again and len({tuple(pair) for pair in first + other}) == 8
        mx.random.seed(1)
        alone = [draw(), draw()]
        assert first[-1] == alone[1], "forking changed the parent's numbers"
        assert in_child(lambda: mx.random.seed(1) or draw()) == alone[0]

        def threads_after_work():
            mx.nd.dot(mx.nd.ones((500, 500)), mx.nd.ones((500, 500))).wait_to_read()
            return len(os.listdir("/proc/self/task"))

        threads_after_work()
        assert in_child(threads_after_work) == 1
    """
    run_script(script, OMP_NUM_THREADS="3")


def test_each_loaders_workers_have_their_own_numpy_and_python_numbers():
    script = """
        import json, random

        def drawn(_):
            return np.array([np.random.rand(), random.random(), mx.nd.uniform().asscalar()])

        def loaded():
            data = mx.gluon.data.SimpleDataset([0]).transform(drawn)
            loader = mx.gluon.data.DataLoader(data, batch_size=1, num_workers=1)
            return next(iter(loader)).asnumpy()[0].tolist()

        def two_loaders():
            mx.random.seed(1)
            np.random.seed(1)
            return loaded() + loaded()

        print(json.dumps([two_loaders(), two_loaders()]))
    """
    first, again = json.loads(run_script(script, with_remx=True).stdout)
    assert first == again and len(set(first)) == 6
