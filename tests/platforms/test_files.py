import json
import os
import stat
import sys

import mxnet as mx
import numpy as np
import pytest


def saved(path):
    return mx.nd.load(str(path))[0].asnumpy().tolist()


def save(path, *values):
    mx.nd.save(str(path), [mx.nd.array(values)])


def test_a_save_replaces_the_former_file_and_leaves_nothing_else(tmp_path):
    path = tmp_path / "módel 模型.params"
    for values in ([1, 2, 3], [4], [5, 6]):
        save(path, *values)
        assert saved(path) == values
    assert os.listdir(tmp_path) == [path.name]
    assert saved(f"file://{'/' * (sys.platform == 'win32')}{path.as_posix()}") == [5, 6]


def test_a_save_reaches_other_links_and_a_file_that_is_open(tmp_path):
    path, link = tmp_path / "a.params", tmp_path / "b.params"
    save(path, 1, 2)
    with open(path, "rb"):
        save(path, 3)
    assert saved(path) == [3]
    os.link(path, link)
    save(path, 4, 5, 6)
    assert saved(path) == saved(link) == [4, 5, 6]
    assert sorted(os.listdir(tmp_path)) == [path.name, link.name]


def test_a_save_keeps_the_permissions_or_the_file(tmp_path):
    path = tmp_path / "a.params"
    save(path, 1)
    path.chmod(stat.S_IRUSR)
    mode = path.stat().st_mode
    try:
        save(path, 2)
        expected = [2]
    except mx.MXNetError as error:
        assert "a.params" in str(error)
        expected = [1]
    assert (saved(path), path.stat().st_mode) == (expected, mode)
    assert os.listdir(tmp_path) == [path.name]


def test_bad_files_are_named(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"absent\.params"):
        saved(tmp_path / "absent.params")
    with pytest.raises(mx.MXNetError, match=r"cannot save .*a\.params"):
        save(tmp_path / "absent" / "a.params", 1)


def test_a_table_is_read_with_any_line_ends(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"1,2\r\n3,4\n")
    batch = next(mx.io.CSVIter(data_csv=str(tmp_path / "a.csv"), data_shape=(2,), batch_size=2))
    assert batch.data[0].asnumpy().tolist() == [[1, 2], [3, 4]]


def test_images_come_back_from_records(tmp_path):
    # A PPM needs no encoder, and its bytes include a line end and Ctrl-Z.
    pixels = np.arange(48, dtype="uint8").reshape(4, 4, 3)
    index, records = str(tmp_path / "a.idx"), str(tmp_path / "a.rec")
    writer = mx.recordio.MXIndexedRecordIO(index, records, "w")
    for label in range(4):
        header = mx.recordio.IRHeader(0, label, label, 0)
        writer.write_idx(label, mx.recordio.pack(header, b"P6 4 4 255\n" + pixels.tobytes()))
    writer.close()
    reader = mx.recordio.MXIndexedRecordIO(index, records, "r")
    assert mx.recordio.unpack(reader.read_idx(2))[0].label == 2
    batch = next(mx.io.ImageRecordIter(path_imgrec=records, data_shape=(3, 4, 4), batch_size=4))
    assert batch.label[0].asnumpy().tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(batch.data[0][3].asnumpy(), pixels.transpose(2, 0, 1))


def test_the_profile_is_written_at_exit(command, tmp_path):
    script = """
        import mxnet as mx
        mx.profiler.set_config(profile_all=True, filename="trace.json", continuous_dump=False)
        mx.profiler.set_state("run")
        mx.nd.sqrt(mx.nd.ones(3)).wait_to_read()
    """
    command("run", "script.py", script=script)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "sqrt" in {event["name"] for event in events}
