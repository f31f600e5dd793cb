"""RecordIO through the C API."""

import struct
from pathlib import Path

import mxnet as mx
import pytest

from support import STOCK
from support.programs import run_script

MAGIC = struct.pack("<I", 0xCED7230A)
RECORDS = [
    b"",
    b"a",
    b"four",
    MAGIC,
    MAGIC * 3,
    b"x" + MAGIC + b"abc" + MAGIC + b"z",
    bytes(range(256)) * 99,
]


def write(stem):
    file = mx.recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w")
    for key, record in enumerate(RECORDS):
        file.write_idx(key, record)
    file.close()
    return Path(f"{stem}.rec").read_bytes(), Path(f"{stem}.idx").read_text()


def read(stem):
    file = mx.recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "r")
    backwards = [file.read_idx(key) for key in reversed(file.keys)]
    file.seek(0)
    return list(iter(file.read, None)), backwards


def test_files_are_stocks_to_the_byte(tmp_path):
    assert write(tmp_path / "ours") == STOCK.call(write, tmp_path / "stock")
    assert (
        read(tmp_path / "stock") == STOCK.call(read, tmp_path / "ours") == (RECORDS, RECORDS[::-1])
    )


@pytest.mark.parametrize(
    "tail, cause",
    [
        (MAGIC[:3], "cut short"),
        (MAGIC + struct.pack("<I", 2**29 - 1) + b"data", "cut short"),
        (MAGIC + struct.pack("<I", 1 << 29 | 4) + b"data", "cut short"),
        (MAGIC + struct.pack("<I", 3 << 29 | 4) + b"data", "no record starts"),
        (b"other contents", "no record starts"),
    ],
)
def test_a_bad_record_is_named_by_file_and_position(tmp_path, tail, cause):
    path = tmp_path / "bad.rec"
    path.write_bytes(MAGIC + struct.pack("<I", 4) + b"good" + tail)
    file = mx.recordio.MXRecordIO(str(path), "r")
    assert file.read() == b"good"
    for _ in range(2):
        with pytest.raises(mx.MXNetError, match=f"bad.rec, record at byte 12: .*{cause}"):
            file.read()


def test_a_missing_file_and_a_position_past_the_end_are_errors(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"missing.rec"):
        mx.recordio.MXRecordIO(str(tmp_path / "missing.rec"), "r")
    write(tmp_path / "few")
    (tmp_path / "few.idx").write_text("0\t999999\n")
    with pytest.raises(mx.MXNetError, match=r"few.rec, record at byte 999999"):
        read(tmp_path / "few")


def test_a_failed_write_is_an_error_and_leaves_whole_records(tmp_path):
    run_script(f"""
        import resource, pytest
        path = {str(tmp_path / "full.rec")!r}
        file = mx.recordio.MXRecordIO(path, "w")
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        file.write(b"first")
        with pytest.raises(mx.MXNetError, match=r"full.rec"):
            file.write(bytes(200))
        file.write(b"second")
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert list(iter(mx.recordio.MXRecordIO(path, "r").read, None)) == [b"first", b"second"]
    """)
