"""Kills, Ctrl-C, exit and fork while the library is at work."""

import os
import signal
import subprocess
import sys
import textwrap

from support.programs import run_script

BUSY_THREADS = """
    import os, signal, sys, threading
    running = threading.Barrier(4)
    def work(step):
        step()
        running.wait()
        while True:
            step()
    x = mx.nd.ones((200, 200))
    cached = mx.nd.CachedOp(mx.sym.exp(mx.sym.var("x")).sum())
    steps = [lambda: mx.nd.dot(x, x), lambda: cached(x), lambda: mx.nd.random.normal(shape=99999)]
    for step in steps:
        threading.Thread(target=work, args=[step], daemon=True).start()
    running.wait()
"""


def test_200_kills_during_saves_lose_no_checkpoint(tmp_path):
    script = """
        import itertools, os, random, signal, time
        os.chdir(os.environ["FOLDER"])
        saved = mx.nd.zeros((8, 30_000))
        arrays, rng, epoch, kills, attempts = list(saved), random.Random(0), 0, 0, 0
        mx.nd.save("params", arrays)
        while kills < 200:
            reading, writing = os.pipe()
            if (child := os.fork()) == 0:
                for epoch in itertools.count(epoch + 1):
                    saved[:] = epoch
                    os.write(writing, b".")
                    mx.nd.save("params", arrays)
            os.close(writing)
            with open(reading, "rb", buffering=0) as starts:
                starts.read(1)
                time.sleep(rng.uniform(0, 0.002))
                os.kill(child, signal.SIGKILL)
                assert os.waitpid(child, 0)[1] == signal.SIGKILL
                finished = epoch + len(starts.read())
            loaded = mx.nd.stack(*mx.nd.load("params")).asnumpy()
            epoch = int(loaded[0, 0])
            assert loaded.shape == saved.shape and (loaded == epoch).all() and epoch >= finished
            # Only a kill between the start of a save and its effect counts.
            kills += epoch == finished
            attempts += 1
        mx.nd.save("params", arrays)
        assert os.listdir() == ["params"]
        print(f"{kills} of {attempts} kills were inside a save")
    """
    print(run_script(script, FOLDER=str(tmp_path), OMP_NUM_THREADS="1").stdout)


def test_exit_does_not_wait_for_busy_threads_or_iterators(tmp_path):
    (tmp_path / "csv").write_text(("1," * 999 + "1\n") * 200)
    ending = """
    batches = mx.io.CSVIter(data_csv=os.environ["CSV"], data_shape=1000, batch_size=10)
    batches.next()
    """
    run_script(BUSY_THREADS + ending, CSV=str(tmp_path / "csv"))


def test_data_loader_forks_its_workers_while_operators_run():
    ending = """
    data = np.arange(40, dtype="float32").reshape(20, 2)
    double = lambda row: cached(mx.nd.zeros(2)) * mx.nd.array(row)
    dataset = mx.gluon.data.ArrayDataset(data).transform(double)
    for _ in range(3):
        batches = mx.gluon.data.DataLoader(dataset, batch_size=3, num_workers=2)
        assert np.array_equal(np.concatenate([batch.asnumpy() for batch in batches]), data * 2)
    """
    run_script(BUSY_THREADS + ending)


def test_a_forked_child_finds_no_lock_of_another_thread_held():
    script = """
        import os, signal, threading
        x, symbol = mx.nd.ones(2), mx.sym.exp(mx.sym.var("x"))
        cached = mx.nd.CachedOp(symbol)
        executor = symbol.simple_bind(mx.cpu(), x=(50_000,))
        def step():
            cached(x), executor.forward(), symbol.tojson(), mx.nd.random.uniform(), x + 1
        def work():
            while True:
                step()
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        for _ in range(40):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                step()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """
    run_script(script)


def test_ctrl_c_ends_a_loop_that_never_waits():
    loop = "print(flush=True)\nwhile True: mx.nd.dot(x, x, out=x)"
    source = "import mxnet as mx\n" + textwrap.dedent(BUSY_THREADS)
    source += "signal.signal(signal.SIGINT, signal.default_int_handler)\n" + loop
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as process:
        try:
            process.stdout.readline()
            os.kill(process.pid, signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
            assert process.returncode == -signal.SIGINT
        finally:
            process.kill()
