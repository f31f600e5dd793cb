"""What a save keeps, what it reaches, and what a failed one leaves."""

import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import mxnet as mx
import pytest

from fault_harness import disk_full_after
from support.programs import run_script

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
NOBODY = 65534


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, length):
    mx.nd.save(str(path), [mx.nd.arange(length)])


def saved_length(path):
    values = mx.nd.load(str(path))[0].asnumpy().tolist()
    assert values == list(range(len(values)))
    return len(values)


def attributes(path):
    status, extended = os.stat(path), {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_uid, status.st_gid, status.st_mode, extended


def access_list(reader):
    entries = [(1, 6, -1), (2, 4, reader), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@as_root
def test_owner_and_extended_attributes_stay_and_none_is_inherited():
    for name in ("listed", "plain"):
        save(name, 1)
        os.chown(name, 1234, 4321)
    try:
        os.setxattr("listed", "user.origin", b"run 7")
        os.setxattr("listed", "system.posix_acl_access", access_list(77))
        os.setxattr(".", "system.posix_acl_default", access_list(88))
    except OSError as error:
        pytest.skip(f"the file system has no such attributes: {error}")
    for name in ("listed", "plain"):
        before = attributes(name)
        save(name, 2)
        assert (attributes(name), saved_length(name)) == (before, 2)


@pytest.mark.parametrize("former", [5, 3000])
def test_hard_links_stay_one_file_and_a_failure_leaves_it_whole(former):
    save("a", former)
    os.link("a", "b")
    with disk_full_after(1000), pytest.raises(mx.MXNetError, match="cannot save a"):
        mx.nd.save("a", [mx.nd.ones(2000)])
    assert saved_length("b") == former
    save("a", 2000)
    save("fresh", 2000)
    assert Path("b").read_bytes() == Path("fresh").read_bytes()
    assert os.path.samefile("a", "b") and sorted(os.listdir()) == ["a", "b", "fresh"]


def test_killed_checkpoints_are_never_mixed_and_leave_no_litter():
    script = """
        import contextlib, itertools, os, random, signal, time
        def save(number):
            weights = {"w": mx.nd.full(50_000, number)}
            mx.model.save_checkpoint("m", 0, mx.sym.var(str(number)), weights, {})
        rng = random.Random(0)
        for kill in range(40):
            save(0)
            if kill == 20:
                os.link("m-0000.params", "link")
            if (child := os.fork()) == 0:
                for number in itertools.count(1):
                    save(number)
            time.sleep(rng.uniform(0.005, 0.02))
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            [number] = set(mx.nd.load("m-0000.params")["arg:w"].asnumpy())
            with contextlib.suppress(mx.MXNetError):
                assert int(mx.sym.load("m-symbol.json").name) == number
        save(0)
        assert sorted(os.listdir()) == ["link", "m-0000.params", "m-symbol.json"]
    """
    run_script(script, with_remx=True)


def test_a_writer_that_holds_the_file_sees_each_save_and_a_reader_keeps_the_former():
    with tempfile.NamedTemporaryFile(dir=".") as file:
        for length in (9, 2, 5, 1):
            save(file.name, length)
            assert len(mx.nd.load_frombuffer(os.pread(file.fileno(), 999, 0))[0]) == length
    save("a", 3)
    with open("a", "rb") as reader:
        save("a", 4)
        assert len(mx.nd.load_frombuffer(reader.read())[0]) == 3


@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd"])
def test_a_descriptors_path_reaches_its_file(folder):
    save("named", 1)
    with tempfile.TemporaryFile() as unnamed, open("named", "rb") as named:
        for descriptor in (unnamed.fileno(), named.fileno()):
            for length in (7, 3):
                save(f"{folder}/{descriptor}", length)
                assert len(mx.nd.load_frombuffer(os.pread(descriptor, 999, 0))[0]) == length
    assert os.listdir() == ["named"]


def test_stdout_and_stdin_are_the_standard_streams():
    script = "import mxnet as mx; print('>', flush=True); mx.sym.load('stdin').save('stdout')"
    text = mx.sym.var("x").tojson()
    with open("log", "w") as log:
        subprocess.run([sys.executable, "-c", script], input=text.encode(), stdout=log, check=True)
    assert Path("log").read_text() == ">\n" + text


@as_root
@pytest.mark.parametrize("folder_mode", [0o755, 0o777, 0o1777], ids=oct)
def test_a_user_saves_over_a_file_of_another_in_any_folder(folder_mode):
    # The parents of tmp_path are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, folder_mode)
        for name, mode in {"open": 0o666, "closed": 0o644}.items():
            save(f"{folder}/{name}", 1)
            os.chmod(f"{folder}/{name}", mode)
        before = attributes(f"{folder}/open")
        os.seteuid(NOBODY)
        try:
            save(f"{folder}/open", 2)
            with pytest.raises(mx.MXNetError, match="Permission denied"):
                save(f"{folder}/closed", 2)
        finally:
            os.seteuid(0)
        assert (attributes(f"{folder}/open"), saved_length(f"{folder}/open")) == (before, 2)
        assert sorted(os.listdir(folder)) == ["closed", "open"]


def contents():
    return {name: Path(name).read_bytes() for name in os.listdir()}


def test_symbol_and_parameters_are_paired_without_the_shims():
    x, large = mx.sym.var("x"), {"w": mx.nd.ones(9000)}
    mx.model.save_checkpoint("model", 1, mx.sym.relu(x), large, {})
    before = contents()
    with disk_full_after(9000), pytest.raises(mx.MXNetError, match="holds the former graph again"):
        mx.model.save_checkpoint("model", 1, mx.sym.tanh(x), large, {})
    assert contents() == before
    # A script may try only the failed call again.
    save("model-0001.params", 2)
    assert '"tanh"' in Path("model-symbol.json").read_text()
    assert saved_length("model-0001.params") == 2


def test_every_kind_of_checkpoint_is_saved_whole_or_not_at_all():
    script = """
        import os, pathlib, resource, pytest
        from mxnet.gluon.contrib.estimator import CheckpointHandler
        from types import SimpleNamespace

        def savers(activation):
            net = mx.gluon.nn.Dense(40, activation, in_units=50)
            net.initialize()
            net.hybridize()
            trainer = mx.gluon.Trainer(net.collect_params(), "adam")
            with mx.autograd.record():
                loss = net(mx.nd.ones((1, 50)))
            loss.backward()
            trainer.step(1)
            layer = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=40, name="fc")
            symbol = mx.sym.Activation(layer, activation)
            module = mx.mod.Module(symbol, label_names=[])
            buckets = mx.mod.BucketingModule(lambda _: (symbol, ["data"], []), 1)
            for each in (module, buckets):
                each.bind([("data", (1, 50))])
                each.init_params()
                each.init_optimizer(optimizer="adam")
            module.forward(mx.io.DataBatch([mx.nd.ones((1, 50))]))
            module.backward([mx.nd.ones((1, 40))])
            module.update()
            store = mx.kv.create()
            store.set_optimizer(mx.optimizer.Adam())
            store.init(0, mx.nd.ones(2000))
            store.push(0, mx.nd.random.uniform(shape=2000))
            store.pull(0, mx.nd.empty(2000))
            model = symbol, *module.get_params()
            estimator = SimpleNamespace(net=net, trainer=trainer)
            # Parameters take 8 kB and states 16, so with the larger limit only the states fail.
            return [
                (5000, lambda: net.export("m")),
                (5000, lambda: net.save("m")),
                (5000, lambda: mx.callback.do_checkpoint("m")(0, *model)),
                (5000, lambda: mx.rnn.save_rnn_checkpoint([], "m", 0, *model)),
                (5000, lambda: buckets.save_checkpoint("m", 0)),
                (12000, lambda: module.save_checkpoint("m", 0, save_optimizer_states=True)),
                (12000, lambda: CheckpointHandler(".")._save_params_and_trainer(estimator, "best")),
                (12000, lambda: trainer.save_states(pathlib.Path("states"))),
                (12000, lambda: store.save_optimizer_states("states")),
            ], trainer

        contents = lambda: {name: pathlib.Path(name).read_bytes() for name in os.listdir()}
        (formers, _), (laters, trainer) = savers("softrelu"), savers("softsign")
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        for (_, former), (limit, later) in zip(formers, laters):
            former()
            before = contents()
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
            with pytest.raises((mx.MXNetError, OSError), match="too large"):
                later()
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
            assert contents() == before
            later()
            assert contents() != before
        trainer.save_states("states")
        trainer.load_states("states")
        mx.mod.Module.load("m", 0, label_names=[])
        with pytest.raises(FileNotFoundError):
            trainer.save_states("absent/states")

        class Publisher(mx.gluon.nn.Dense):
            def save_parameters(self, name):
                super().save_parameters(name)
                os.chmod(name, 0o444)

        net = Publisher(1, in_units=1)
        net.initialize()
        net.save("published")
    """
    run_script(script, with_remx=True)
