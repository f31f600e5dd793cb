"""The iterators over RecordIO files of images."""

import io
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from PIL import Image

from support import STOCK, remx_with
from support.programs import run_script

COUNT = 14
FIRST_ID = 100


def encoded(seed, size, format="JPEG", channels=3):
    cells = np.random.default_rng(seed).integers(256, size=(4, 4, channels), dtype="uint8")
    file = io.BytesIO()
    Image.fromarray(cells).resize(size).save(file, format)
    return file.getvalue()


def pack(stem, examples):
    file = mx.recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w")
    for i, (label, image) in enumerate(examples):
        header = mx.recordio.IRHeader(0, label, FIRST_ID + i, 0)
        file.write_idx(i, mx.recordio.pack(header, image))
    file.close()
    return f"{stem}.rec"


def index_of(path):
    return str(Path(path).with_suffix(".idx"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


@pytest.fixture(scope="module")
def photos(folder):
    sizes = [(20 + 3 * i, 50 - 2 * i) for i in range(COUNT)]
    images = [encoded(i, size, "JPEG" if i % 3 else "PNG") for i, size in enumerate(sizes)]
    return {"path_imgrec": pack(folder / "photos", enumerate(images)), "data_shape": (3, 16, 18)}


@pytest.fixture(scope="module")
def scenes(folder):
    boxes = [[1, 0.1, 0.2, 0.6, 0.7, 9], [2, 0.5, 0.5, 0.5, 0.9, 8], [3, 0.4, 0.1, 0.9, 0.5, 7]]
    labels = [[3, 6, i, *np.ravel(boxes[: 1 + i % 3])] for i in range(COUNT)]
    images = [encoded(i, (20 + 3 * i, 50 - 2 * i)) for i in range(COUNT)]
    path = pack(folder / "scenes", zip(labels, images, strict=True))
    return {"path_imgrec": path, "data_shape": (3, 30, 40)}


def epochs(name, count=1, **options):
    """For each epoch its data, labels, ids and padding, and its device."""
    batches, seen = getattr(mx.io, name)(**{"batch_size": 7, **options}), []
    for _ in range(count):
        parts = [
            (b.data[0].asnumpy(), b.label[0].asnumpy(), b.index, [b.pad], [str(b.data[0].context)])
            for b in batches
        ]
        seen.append([np.concatenate(part) for part in zip(*parts, strict=True)])
        batches.reset()
    return seen


def like_stock(name, count=1, atol=1e-4, **options):
    ours, stock = epochs(name, count, **options), STOCK.call(epochs, name, count, **options)
    for (data, label, ids, pad, device), expected in zip(ours, stock, strict=True):
        assert data.dtype == expected[0].dtype
        np.testing.assert_allclose(data.astype("float32"), expected[0], atol=atol)
        np.testing.assert_allclose(label, expected[1], atol=1e-6)
        assert list(device) == list(expected[4]) and pad[-1] == expected[3][-1]
        if name.endswith("_v1") or "Det" in name:  # stock's others have no ids
            np.testing.assert_array_equal(ids, expected[2])


NORMALIZED = {"mean_r": 120.4, "mean_g": 100, "mean_b": 3.5, "std_r": 50, "std_b": 2, "scale": 0.5}
FORMS = ["Iter", "Iter_v1", "UInt8Iter", "UInt8Iter_v1", "Int8Iter"]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_stocks_epochs(photos, form):
    like_stock(f"ImageRecord{form}", 3, **photos, **NORMALIZED, batch_size=4, resize=20)


@pytest.mark.parametrize(
    "options",
    [
        {"mirror": True, "dtype": "uint8", "ctx": "cpu", "device_id": -1},
        {"mirror": True, "dtype": "int8", "mean_r": 100},
        {"data_shape": (1, 40, 45), "mean_r": 9},
        {"pad": 9, "fill_value": 7, "data_shape": (3, 36, 36)},
        {"min_crop_size": 19, "max_crop_size": 19},
        *[{"resize": 23, "inter_method": method} for method in (0, 1, 3, 9)],
        *[{"resize": 23, "inter_method": method, "atol": 1} for method in (2, 4)],
        {"rotate": 30, "fill_value": 50, "data_shape": (3, 20, 20)},
        {"rotate_list": "90", "max_img_size": 30, "min_img_size": 26},
        *[{"rotate": 70, "inter_method": method, "atol": 1} for method in (2, 4)],
        {
            "min_random_scale": 1.5,
            "max_random_scale": 1.5,
            "min_aspect_ratio": 2,
            "max_aspect_ratio": 2,
        },
        *[{"num_parts": 3, "part_index": part, "batch_size": 1} for part in range(3)],
    ],
    ids=str,
)
def test_settled_options_give_stocks_pixels(photos, options):
    like_stock("ImageRecordIter", **{**photos, **options})


@pytest.mark.parametrize("part", range(3))
def test_the_parts_of_an_index_are_stocks(photos, part):
    options = {"num_parts": 3, "part_index": part, "batch_size": 1}
    like_stock("ImageRecordIter", **photos, **options, path_imgidx=index_of(photos["path_imgrec"]))


def test_alpha_and_wide_labels(tmp_path):
    path = pack(tmp_path / "alpha", [([i, -i], encoded(i, (9, 8), "PNG", 4)) for i in range(7)])
    options = {"data_shape": (4, 10, 10), "pad": 2, "label_width": 2, "mean_a": 5, "std_a": 2}
    like_stock("ImageRecordIter", path_imgrec=path, **options)


def test_a_list_replaces_the_labels(photos, tmp_path):
    rows = "".join(f"{FIRST_ID + i}\t{i / 4}\t{-i}\tmy cat {i}.jpg\n" for i in range(COUNT))
    (tmp_path / "clean.lst").write_text(rows)
    like_stock("ImageRecordIter", **photos, path_imglist=str(tmp_path / "clean.lst"), label_width=2)
    (tmp_path / "saved.lst").write_text(f"id\ta\tb\tpath\n{rows}\n", "utf-16", newline="\r\n")
    [epoch] = epochs(
        "ImageRecordIter", **photos, path_imglist=str(tmp_path / "saved.lst"), label_width=2
    )
    assert epoch[1].tolist() == [[i / 4, -i] for i in range(COUNT)]


def test_without_round_batch_each_epoch_starts_afresh_and_counts_its_padding(photos):
    like_stock("ImageRecordIter_v1", 2, **photos, batch_size=4, round_batch=False)
    for _, label, ids, pad, _ in epochs(
        "ImageRecordIter", 2, **photos, batch_size=4, round_batch=False
    ):
        assert (list(label[:COUNT]), list(pad)) == (list(range(COUNT)), [0, 0, 0, 2])
        assert list(ids - FIRST_ID) == list(label)


def test_a_reset_within_an_epoch_starts_over(photos):
    batches = mx.io.ImageRecordIter(**photos, batch_size=4)
    for read in (0, 1, 3):
        for _ in range(read):
            batches.next()
        batches.reset()
        assert list(batches.next().label[0].asnumpy()) == [0, 1, 2, 3]
        batches.reset()


def test_mean_images_pass_between_stock_and_remx(photos, tmp_path):
    ours, stocks = str(tmp_path / "ours.bin"), str(tmp_path / "stock.bin")
    [made] = epochs("ImageRecordIter", **photos, mean_img=ours)
    [expected] = STOCK.call(epochs, "ImageRecordIter", **photos, mean_img=stocks)
    np.testing.assert_allclose(made[0], expected[0], atol=1e-3)
    assert mx.nd.load(ours)["mean_img"].shape == photos["data_shape"]
    for path in (ours, stocks):
        like_stock("ImageRecordIter", **photos, mean_img=path, mirror=True, scale=2)
    like_stock("ImageRecordInt8Iter", **photos, mean_img=ours)
    with pytest.raises(mx.MXNetError, match=r"ours.bin.*\(3, ?16, ?18\)"):
        epochs("ImageRecordIter", **{**photos, "data_shape": (3, 17, 18)}, mean_img=ours)


@pytest.mark.parametrize("indexed", [False, True])
def test_shuffling_follows_the_seed_and_differs_between_epochs(photos, indexed):
    def orders(seed):
        index = index_of(photos["path_imgrec"]) if indexed else ""
        seen = epochs("ImageRecordIter", 2, **photos, path_imgidx=index, shuffle=True, seed=seed)
        return [list(epoch[1]) for epoch in seen]

    first, second = orders(1)
    assert sorted(first) == sorted(second) == list(range(COUNT)) and first != second
    assert orders(1) == [first, second] != orders(2)


def test_shuffled_chunks_of_several_files_hold_each_record_once(tmp_path):
    image = encoded(0, (2, 2)) + b"\x0a\x23\xd7\xce" * 9 + bytes(40_000)
    paths = [
        pack(tmp_path / f"{n}", [(n + i, image + bytes(i)) for i in range(60)]) for n in (0, 60)
    ]
    options = {"path_imgrec": ";".join(paths), "data_shape": (3, 2, 2), "batch_size": 1}
    options |= {"shuffle": True, "shuffle_chunk_size": 1, "num_parts": 3}
    parts = [epochs("ImageRecordIter", **options, part_index=part)[0][1] for part in range(3)]
    assert sorted(np.concatenate(parts)) == list(range(120))


AUGMENTED = [
    {"rand_crop": True, "rand_mirror": True},
    {"random_resized_crop": True, "min_random_area": 0.2, "max_aspect_ratio": 0.3},
    {"min_crop_size": 8, "max_crop_size": 24, "rand_crop": True, "inter_method": 10},
    {
        "max_rotate_angle": 25,
        "max_shear_ratio": 0.3,
        "max_random_scale": 1.4,
        "max_aspect_ratio": 0.2,
    },
    {"brightness": 0.4, "pca_noise": 0.5},
    {"random_h": 20, "random_s": 60, "random_l": 40},
    {"max_random_contrast": 0.3, "max_random_illumination": 20},
]


def assert_distributed_alike(ours, stock):
    spread = stock.std(axis=0).mean()
    assert spread > 0
    assert np.abs(ours.mean(axis=0) - stock.mean(axis=0)).mean() < 0.15 * spread
    assert np.abs(ours.std(axis=0) - stock.std(axis=0)).mean() < 0.15 * spread


@pytest.fixture(scope="module")
def copies(folder):
    label = [2, 5, 1, 0.1, 0.2, 0.6, 0.7, 2, 0.5, 0.4, 0.9, 0.8]
    path = pack(folder / "copies", [(label, encoded(5, (32, 26)))] * 700)
    return {"path_imgrec": path, "data_shape": (3, 16, 18), "label_width": len(label)}


@pytest.mark.parametrize("options", AUGMENTED, ids=lambda options: next(iter(options)))
def test_augmentations_are_distributed_as_on_stock(copies, options):
    [ours] = epochs("ImageRecordIter", **copies, **options)
    [stock] = STOCK.call(epochs, "ImageRecordIter", **copies, **options)
    assert_distributed_alike(ours[0], stock[0])


@pytest.mark.parametrize("option, kept", [("contrast", (1, 2, 3)), ("saturation", (1,))])
def test_contrast_and_saturation_keep_the_grey(copies, option, kept):
    def grey(data):
        return (data * np.reshape([0.299, 0.587, 0.114], (3, 1, 1))).mean(axis=kept)

    [plain], [varied] = (epochs("ImageRecordIter", **copies, **{option: r}) for r in (0, 0.1))
    assert varied[0].std(axis=0).mean() > 1
    assert np.abs(grey(varied[0]) - grey(plain[0])).mean() < 0.1


@pytest.mark.parametrize("options", AUGMENTED, ids=lambda options: next(iter(options)))
def test_augmentations_are_those_of_stocks_one_thread(photos, options):
    options = {**photos, **options, "resize": 26}
    ours = epochs("ImageRecordIter", 2, **options)
    stock = STOCK.call(epochs, "ImageRecordIter", 2, **options, preprocess_threads=1)
    for got, expected in zip(ours, stock, strict=True):
        assert np.abs(got[0] - expected[0]).mean(axis=(1, 2, 3)).max() <= 1


@pytest.mark.parametrize("seeds", [{"seed": 5}, {"seed_aug": 3, "preprocess_threads": 2}], ids=str)
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("form", ["Iter", "UInt8Iter", "Int8Iter"])
def test_orders_and_crops_are_stocks_epoch_after_epoch(photos, form, indexed, shuffle, seeds):
    options = {"shuffle": shuffle, "batch_size": 4, "preprocess_threads": 1, **seeds}
    options["path_imgidx"] = index_of(photos["path_imgrec"]) if indexed else ""
    like_stock(f"ImageRecord{form}", 3, **photos, **AUGMENTED[0], **options)


def test_the_first_versions_order_is_stocks(photos):
    like_stock("ImageRecordIter_v1", 3, **photos, shuffle=True, seed=2, preprocess_threads=1)


def test_detection_draws_as_stocks_one_thread(scenes):
    options = {"rand_pad_prob": 0.5, "max_pad_scale": 2, "rand_mirror_prob": 0.5, "shuffle": True}
    options |= {"rand_crop_prob": 0.7, "min_crop_scales": 0.6, "preprocess_threads": 1}
    options |= {"max_random_contrast": 0.5, "random_contrast_prob": 0.5}
    like_stock("ImageDetRecordIter", 2, 2, **scenes, **options)


def test_augmentation_follows_the_seeds_and_not_the_threads(photos):
    options = {**photos, **AUGMENTED[0], **AUGMENTED[3], **AUGMENTED[5]}
    first, second = epochs("ImageRecordIter", 2, **options)
    [alone] = remx_with(OMP_NUM_THREADS="1").call(epochs, "ImageRecordIter", **options, ctx="cpu")
    assert np.array_equal(first[0], alone[0]) and not np.array_equal(first[0], second[0])
    first, second = epochs("ImageRecordIter", 2, **options, seed_aug=3)
    [other] = epochs("ImageRecordIter", **options, seed_aug=4)
    assert np.array_equal(first[0], second[0]) and not np.array_equal(first[0], other[0])


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4, **NORMALIZED},
        {"rand_mirror_prob": 1, "label_pad_width": 30, "label_pad_value": -5, "resize": 25},
        {"num_parts": 2, "part_index": 1, "batch_size": 2, "data_shape": (1, 9, 9)},
    ],
    ids=str,
)
def test_detection_gives_stocks_epochs(scenes, options):
    like_stock("ImageDetRecordIter", 2, **{**scenes, **options})


@pytest.mark.parametrize("mode", ["fit", "shrink"])
def test_detection_keeps_proportions(scenes, mode):
    [ours] = epochs("ImageDetRecordIter", **scenes, resize_mode=mode)
    [stock] = STOCK.call(epochs, "ImageDetRecordIter", **scenes, resize_mode=mode)
    np.testing.assert_array_equal(ours[1], stock[1])
    for image, expected, label in zip(ours[0], stock[0], ours[1], strict=True):
        used = np.s_[:, : int(label[1]), : int(label[2])]
        assert np.array_equal(image[used], expected[used]) and image.sum() == image[used].sum()


def test_detection_takes_labels_of_any_width_from_a_list(scenes, tmp_path):
    rows = [[FIRST_ID + i, 2, 5, *[i, 0, 0, 0.5, 1] * (1 + i % 2), "a.jpg"] for i in range(COUNT)]
    (tmp_path / "boxes.lst").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    [epoch] = epochs("ImageDetRecordIter", **scenes, path_imglist=str(tmp_path / "boxes.lst"))
    assert epoch[1][:2, 3:].tolist() == [[7, *rows[0][1:-1], *[-1] * 5], [12, *rows[1][1:-1]]]


@pytest.mark.parametrize(
    "options",
    [
        {"rand_pad_prob": 0.8, "max_pad_scale": 3, "rand_mirror_prob": 0.5},
        {"rand_crop_prob": 0.9, "min_crop_scales": 0.3, "crop_emit_mode": "overlap"},
        {
            "rand_crop_prob": 1,
            "num_crop_sampler": 2,
            "min_crop_scales": (0.3, 0.5),
            "min_crop_aspect_ratios": 0.5,
            "max_crop_aspect_ratios": 2,
            "min_crop_overlaps": (0.1, 0.4),
            "min_crop_object_coverages": 0.5,
        },
        {"max_random_hue": 18, "random_hue_prob": 0.5}
        | {"max_random_contrast": 0.5, "random_contrast_prob": 0.5, "rand_mirror_prob": 0.5},
    ],
    ids=["pad", "crop", "samplers", "colour"],
)
def test_detection_augmentations_are_distributed_as_on_stock(copies, options):
    [ours] = epochs("ImageDetRecordIter", **copies, **options)
    [stock] = STOCK.call(epochs, "ImageDetRecordIter", **copies, **options)
    assert_distributed_alike(ours[0], stock[0])
    assert_distributed_alike(ours[1], stock[1])


@pytest.mark.parametrize(
    "label, image, cause",
    [
        (0, b"words", "not a JPEG"),
        (0, encoded(0, (40, 40))[:300], "JPEG"),
        ([1, 2], encoded(0, (4, 4)), "label_width"),
    ],
    ids=["no image", "cut short", "labels"],
)
def test_a_bad_record_is_named_and_the_epoch_goes_on(tmp_path, label, image, cause):
    good = (7, encoded(0, (4, 4)))
    path = pack(tmp_path / "bad", [good, (label, image), good])
    start = Path(index_of(path)).read_text().split()[3]
    batches = mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 4, 4), batch_size=1)
    batches.next()
    with pytest.raises(
        mx.MXNetError, match=f"bad.rec, record at byte {start}: image 101: .*{cause}"
    ):
        batches.next()
    assert [batch.index[0] for batch in batches] == [102]


@pytest.mark.parametrize("options", [{}, {"shuffle": True}])
def test_a_file_that_is_cut_short_is_named(photos, tmp_path, options):
    (tmp_path / "cut.rec").write_bytes(Path(photos["path_imgrec"]).read_bytes()[:-9])
    with pytest.raises(mx.MXNetError, match=r"cut.rec, record at byte \d+: it is cut short"):
        epochs("ImageRecordIter", **{**photos, "path_imgrec": str(tmp_path / "cut.rec")}, **options)


@pytest.mark.parametrize(
    "key, content, message",
    [
        ("path_imgidx", "0\t0\n1\t99999999\n", "side.txt, line 2: position"),
        ("path_imgidx", "0\t0\n1\n", "side.txt, line 2"),
        ("path_imgidx", "", "side.txt has no rows"),
        ("path_imgidx", "0,0\n1;4\n", "photos.rec, record at byte 4"),
        ("path_imgidx", "0\t4\n", "photos.rec, record at byte 4"),
        ("path_imglist", "100\t1\ta.jpg\n101\tb.jpg\n", "side.txt, line 2: 'b.jpg'"),
        ("path_imglist", "100\t1\ta.jpg\n100\t2\ta.jpg\n", "side.txt, line 2: image 100"),
        ("path_imglist", "100\t1\ta.jpg\n", "image 101: .*side.txt"),
        ("mean_img", "words of no meaning", "side.txt"),
    ],
)
def test_a_bad_side_file_is_named(photos, tmp_path, key, content, message):
    (tmp_path / "side.txt").write_text(content)
    with pytest.raises(mx.MXNetError, match=message):
        epochs("ImageRecordIter", **photos, **{key: str(tmp_path / "side.txt")})


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"data_shape": (5, 4, 4)}, "data_shape"),
        ({"data_shape": (4, 4, 4)}, "4 are needed"),
        ({"data_shape": (3, 2**31, 2**31)}, "limit"),
        ({"batch_size": 0}, "batch_size"),
        ({"num_parts": 2, "part_index": 2}, "part_index"),
        ({"num_parts": 1000, "part_index": 1}, "no examples"),
        ({"resize": 0}, "resize"),
        ({"resize": 10**9}, "limit"),
        ({"pad": 2**31 - 1}, "limit"),
        ({"max_crop_size": 9}, "min_crop_size"),
        ({"min_crop_size": 9, "max_crop_size": 99}, "max_crop_size"),
        ({"random_resized_crop": True, "rand_crop": True}, "conflicts"),
        ({"inter_method": 7}, "inter_method"),
        ({"aug_seq": "other"}, "aug_seq"),
        ({"aug_seq": ""}, "data_shape"),
        ({"dtype": "int64"}, "dtype"),
        ({"path_imgrec": "missing.rec"}, "missing.rec"),
    ],
    ids=str,
)
def test_bad_parameters_are_refused(photos, options, cause):
    with pytest.raises(mx.MXNetError, match=f"ImageRecordIter.*{cause}"):
        epochs("ImageRecordIter", **{**photos, **options})


def test_detection_refuses_labels_that_do_not_fit(photos, scenes):
    with pytest.raises(mx.MXNetError, match=r"photos.rec, record at byte 0.*header"):
        epochs("ImageDetRecordIter", **photos)
    with pytest.raises(mx.MXNetError, match=r"scenes.rec.*image 101.*label_pad_width"):
        epochs("ImageDetRecordIter", **scenes, label_pad_width=10)


def test_an_iterator_goes_on_after_a_fork_and_lets_the_process_exit(copies):
    run_script(f"""
        import os
        def start():
            return mx.io.ImageRecordIter(**{copies!r}, batch_size=50, shuffle=True, rand_crop=True)
        def rest(batches):
            return [(list(b.index), b.data[0].sum().asscalar()) for b in batches]
        expected, batches, children = rest(start()), start(), []
        for read in range(1, 9):
            batches.next()
            children.append(os.fork())
            if children[-1] == 0:
                os._exit(rest(batches) != expected[read:])
        assert rest(batches) == expected[8:]
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * 8
        batches.reset()
    """)
