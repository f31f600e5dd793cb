"""Image files of every kind that people have, against stock's pixels."""

import io
import itertools
import struct
import zlib

import mxnet as mx
import numpy as np
import pytest
from PIL import Image

from support import STOCK, check_signature

TESTED_OTHERWISE = ["_cvimdecode", "_cvimread", "_imdecode"]
NOISE = np.random.default_rng(0).integers(0, 256, (6, 8, 4), dtype="uint8")
RGBA = Image.merge("RGBA", [Image.fromarray(NOISE[..., i]).resize((53, 37)) for i in range(4)])
RGB = RGBA.convert("RGB")
WIDE = np.asarray(RGBA).astype("uint16") * 251
PHOTOMETRIC, FILL_ORDER, ORIENTATION, ROWS_PER_STRIP = 262, 266, 274, 278
IMAGE_LENGTH, T4_OPTIONS = 257, 292


def saved(picture, format, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def rotated_jpeg(orientation, jfif=False):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(RGB, "JPEG", exif=exif)
    assert data[6:10] == b"JFIF"
    return data if jfif else data[:2] + data[20:]


def without_tables(jpeg):
    return jpeg[: jpeg.index(b"\xff\xc4")] + jpeg[jpeg.index(b"\xff\xda") :]


def resampled(subsampling, size, factors):
    """The same blocks under other sampling factors, which Pillow does not write."""
    jpeg = bytearray(saved(RGB.resize(size), "JPEG", subsampling=subsampling))
    jpeg[jpeg.index(b"\xff\xc0") + 11] = factors
    return bytes(jpeg)


def png(width, height, depth, colour_type, rows):
    def chunk(name, body):
        return (
            struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def wide_png(channels, colour_type):
    return png(53, 37, 16, colour_type, [r.astype(">u2").tobytes() for r in WIDE[..., :channels]])


FILES = {
    **{f"jpeg {n}": saved(RGB, "JPEG", subsampling=n) for n in ("4:4:4", "4:2:2", "4:2:0")},
    **{f"jpeg {mode}": saved(RGB.convert(mode), "JPEG") for mode in ("L", "CMYK")},
    "jpeg progressive": saved(RGB, "JPEG", progressive=True),
    "jpeg 4:1:1": resampled("4:2:0", (64, 32), 0x41),
    "jpeg YCCK": saved(RGB.convert("CMYK"), "JPEG").replace(
        b"\0\0\0\xff\xdb", b"\0\0\2\xff\xdb", 1
    ),
    "jpeg rgb": saved(RGB, "JPEG", keep_rgb=True),
    "jpeg restarts": saved(RGB, "JPEG", restart_marker_rows=1),
    "jpeg one pixel": saved(RGB.resize((1, 1)), "JPEG"),
    "jpeg with a tail": saved(RGB, "JPEG") + b"trailing bytes",
    "jpeg without its end marker": saved(RGB, "JPEG")[:-2] + bytes(8),
    "jpeg with bytes before its end": saved(RGB, "JPEG")[:-2] + b"stray bytes\xff\xd9",
    "jpeg with zeros in its scan header": saved(RGB, "JPEG").replace(b"\x11\0?\0", b"\x11\0\0\0"),
    "jpeg of a later version": saved(RGB, "JPEG").replace(b"JFIF\0\1", b"JFIF\0\2"),
    "jpeg without huffman tables": without_tables(saved(RGB, "JPEG")),
    "png with a bad comment": saved(RGB, "PNG", dpi=(9, 9)).replace(b"pHYs\0", b"pHYs\1"),
    "png with a transparent colour": saved(RGB.convert("P"), "PNG", transparency=3),
    "jpeg with stray bytes": saved(RGB, "JPEG").replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    **{f"jpeg orientation {n}": rotated_jpeg(n) for n in range(1, 9)},
    "jpeg jfif orientation": rotated_jpeg(6, jfif=True),
    **{
        f"png {mode}": saved(RGBA.convert(mode), "PNG")
        for mode in ("1", "L", "LA", "P", "RGB", "RGBA")
    },
    **{f"png 16 bits x{n}": wide_png(n, kind) for n, kind in [(1, 0), (2, 4), (3, 2), (4, 6)]},
    **{f"bmp {mode}": saved(RGB.convert(mode), "BMP") for mode in ("1", "L", "P", "RGB", "RGBA")},
    **{f"tiff {mode}": saved(RGB.convert(mode), "TIFF") for mode in ("1", "L", "RGB", "CMYK")},
    **{
        f"tiff {compression} {tags}": saved(
            RGB.convert("1"), "TIFF", compression=compression, tiffinfo=tags
        )
        for compression in ("tiff_ccitt", "group3", "group4", "packbits", "tiff_lzw")
        for tags in ({}, {FILL_ORDER: 2, ROWS_PER_STRIP: 8}, {PHOTOMETRIC: 0})
    },
    "tiff group 3 in two dimensions": saved(
        RGB.convert("1"), "TIFF", compression="group3", tiffinfo={T4_OPTIONS: 5}
    ),
    **{f"tiff orientation {n}": saved(RGB, "TIFF", tiffinfo={ORIENTATION: n}) for n in (2, 3, 4)},
    "tiff palette": saved(RGB.convert("P"), "TIFF"),
    "tiff white is zero": saved(RGB.convert("L"), "TIFF", tiffinfo={PHOTOMETRIC: 0}),
    "tiff alpha": saved(RGBA, "TIFF"),
    "tiff lzw": saved(RGB, "TIFF", compression="tiff_lzw"),
    "tiff 16 bits": saved(Image.fromarray(WIDE[..., 0]), "TIFF"),
}


def decoded(data):
    options = [{}, {"to_rgb": False}, {"flag": 0}]
    return [mx.image.imdecode(data, **option).asnumpy() for option in options]


@pytest.mark.parametrize("name", FILES)
def test_decoding_gives_stocks_pixels(name):
    for ours, stock in zip(decoded(FILES[name]), STOCK.call(decoded, FILES[name]), strict=True):
        assert ours.dtype == stock.dtype
        np.testing.assert_array_equal(ours, stock)


@pytest.mark.parametrize(
    "data",
    [saved(RGB.convert("CMYK"), "JPEG", subsampling=n) for n in ("4:2:2", "4:2:0")]
    + [resampled("4:2:2", (48, 32), 0x12)],
    ids=["CMYK 4:2:2", "CMYK 4:2:0", "4:4:0"],
)
def test_rare_subsamplings_are_within_rounding_of_stocks(data):
    for ours, stock in zip(decoded(data), STOCK.call(decoded, data), strict=True):
        np.testing.assert_allclose(ours.astype(int), stock, atol=2)


@pytest.mark.parametrize(
    "picture, format",
    [(RGB, "PPM"), (RGB.convert("L"), "PPM"), (RGB, "WEBP"), (RGBA, "WEBP")],
)
def test_formats_that_stock_lacks(picture, format):
    data = saved(picture, format, lossless=True, exact=True)
    np.testing.assert_array_equal(mx.image.imdecode(data).asnumpy(), picture.convert("RGB"))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_sideways_tiff_is_turned_upright(orientation):
    """Stock only mirrors it."""
    turns = {5: Image.TRANSPOSE, 6: Image.ROTATE_270, 7: Image.TRANSVERSE, 8: Image.ROTATE_90}
    data = saved(RGB, "TIFF", tiffinfo={ORIENTATION: orientation})
    np.testing.assert_array_equal(decoded(data)[0], RGB.transpose(turns[orientation]))


@pytest.mark.parametrize(
    "mode, compression",
    [("RGB", "tiff_adobe_deflate"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", "tiff_lzw")],
)
def test_other_tiffs_are_within_rounding_of_pillows(mode, compression):
    data = saved(RGB.convert(mode), "TIFF", compression=compression)
    expected = Image.open(io.BytesIO(data)).convert("RGB")
    np.testing.assert_allclose(decoded(data)[0].astype(int), expected, atol=2)


@pytest.mark.parametrize("name", ["jpeg 4:2:0", "jpeg progressive", "jpeg restarts", "jpeg CMYK"])
@pytest.mark.parametrize("missing", [1, 2, 10])
def test_a_jpeg_without_its_last_bytes_decodes_with_a_warning(capfd, name, missing):
    whole, cut = (mx.image.imdecode(FILES[name][:end]).asnumpy() for end in (None, -missing))
    assert capfd.readouterr().err.count("JPEG image is cut short") == 1
    np.testing.assert_array_equal(cut[:16], whole[:16])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP"])
def test_a_file_that_is_cut_short_is_refused(format):
    data = saved(RGB, format)
    for length in (3, 20, len(data) * (6 if format == "JPEG" else 9) // 10):
        with pytest.raises(mx.MXNetError) as caught:
            mx.image.imdecode(data[:length]).asnumpy()
        assert "panic" not in str(caught.value)


@pytest.mark.parametrize(
    "name", ["jpeg 4:2:0", "jpeg progressive", "png P", "bmp P", "tiff lzw", "tiff group3 {}"]
)
def test_damage_gives_an_image_or_an_error(name):
    rng, refusals = np.random.default_rng(1), []
    for _ in range(100):
        data = np.frombuffer(FILES[name], "uint8").copy()
        data[rng.integers(len(data), size=3)] = rng.integers(256, size=3)
        try:
            assert mx.image.imdecode(data.tobytes()).shape[2] == 3
        except mx.MXNetError as error:
            refusals.append(str(error))
    assert not [message for message in refusals if "panic" in message]


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "group3"])
def test_a_tiff_with_too_few_rows_is_refused(compression):
    data = saved(RGB.convert("1"), "TIFF", compression=compression)
    for tag, kind in itertools.product((IMAGE_LENGTH, ROWS_PER_STRIP), (3, 4)):
        data = data.replace(*(struct.pack("<HHII", tag, kind, 1, rows) for rows in (37, 80)))
    with pytest.raises(mx.MXNetError, match="cannot decode the TIFF"):
        mx.image.imdecode(data)


def test_an_image_over_the_limit_is_refused_by_its_header():
    with pytest.raises(mx.MXNetError, match=r"20000x20000.*limit"):
        mx.image.imdecode(png(20000, 20000, 8, 2, [b"abc"]))


def test_imread_reads_the_file_each_time_and_names_a_bad_one(tmp_path):
    path = tmp_path / "picture.png"
    for picture in (RGB, RGB.resize((5, 4))):
        picture.save(path)
        np.testing.assert_array_equal(mx.image.imread(str(path)).asnumpy(), picture)
    path.write_text("words")
    for bad in (path, tmp_path / "missing.png", tmp_path):
        with pytest.raises(mx.MXNetError, match=bad.name):
            mx.image.imread(str(bad))


def test_the_legacy_imdecode_crops_and_subtracts():
    mean = np.random.default_rng(0).uniform(size=(3, 4, 6)).astype("float32")
    got = mx.nd.imdecode(FILES["png RGB"], (1, 2, 7, 6), mean=mx.nd.array(mean)).asnumpy()
    np.testing.assert_array_equal(got, np.asarray(RGB)[2:6, 1:7, ::-1].transpose(2, 0, 1) - mean)


@pytest.mark.parametrize("op", TESTED_OTHERWISE)
def test_signature(op):
    check_signature(op)
