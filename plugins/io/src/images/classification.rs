//! `ImageRecordIter` and its forms for bytes.

use remx_pixels::{Channels, Size};
use remx_sdk::iterator::{DataIterator, DataSource};
use remx_sdk::prelude::*;
use remx_sdk::{Device, DeviceKind, Offers, Twister};

use super::augment::Augmentation;
use super::canvas::Canvas;
use super::lists::LabelList;
use super::normalize::{Mean, Normalization};
use super::params::{
    self, ChunkParams, MeanParams, ShapeParam, ShuffleParams, ThreadParams, Verbose,
};
use super::records::Records;
use super::{Images, Seeds, Task};
use crate::params::{BatchParams, IgnoredKeys, PrefetchParams, Shard, Unlisted};
use crate::prefetch;

register!(|offers: &mut Offers| {
    const FLOATS: &str =
        "Decodes and augments the images of RecordIO files, as `im2rec.py` writes them.";
    const BYTES: &str = "`ImageRecordIter` with `dtype='uint8'`.";
    offers.iterator::<Floats<true>>("ImageRecordIter", FLOATS);
    offers.iterator::<Floats<false>>("ImageRecordIter_v1", FLOATS);
    offers.iterator::<Bytes<true, false>>("ImageRecordUInt8Iter", BYTES);
    offers.iterator::<Bytes<false, false>>("ImageRecordUInt8Iter_v1", BYTES);
    offers.iterator::<Bytes<true, true>>(
        "ImageRecordInt8Iter",
        "`ImageRecordIter` with `dtype='int8'`.",
    );
});

/// The `_v1` forms are not `PINNED`: their batches are on `cpu(0)`.
#[derive(Params)]
struct Floats<const PINNED: bool>(Common, NormalizeParams, IgnoredKeys);

#[derive(Params)]
struct Bytes<const PINNED: bool, const SIGNED: bool>(
    Common,
    Unlisted<NormalizeParams>,
    IgnoredKeys,
);

impl<const PINNED: bool> DataSource for Floats<PINNED> {
    fn open(self) -> Result<Box<dyn DataIterator>> {
        let dtype = self.0.prefetch.dtype.unwrap_or(DType::F32);
        self.0.open(&self.1, dtype, PINNED)
    }
}

impl<const PINNED: bool, const SIGNED: bool> DataSource for Bytes<PINNED, SIGNED> {
    fn open(self) -> Result<Box<dyn DataIterator>> {
        self.0.open(&self.1.0, if SIGNED { DType::I8 } else { DType::U8 }, PINNED)
    }
}

#[derive(Params)]
struct Common {
    /// A list (`.lst`) whose labels replace those of the records: an id, labels and a path on each line.
    #[param(default = "")]
    path_imglist: String,
    /// The RecordIO file (`.rec`), or a folder of them.
    #[param(default = "")]
    path_imgrec: String,
    /// Its index (`.idx`). With one, `shuffle` mixes all the records, and the parts are of equal count.
    #[param(default = "")]
    path_imgidx: String,
    /// The augmenters to apply, between commas. There is one, `aug_default`.
    #[param(default = "aug_default")]
    aug_seq: String,
    /// How many labels an image has.
    #[param(default = 1, min = 1)]
    label_width: usize,
    #[param(flatten)]
    shape: ShapeParam,
    #[param(flatten)]
    threads: ThreadParams,
    #[param(flatten)]
    shard: Shard,
    /// Batches are on `cpu_pinned(device_id)`, or with -1 on `cpu(0)`.
    #[param(default = 0, min = -1)]
    device_id: i32,
    #[param(flatten)]
    chunks: ChunkParams,
    /// Makes an example's augmentation follow from this seed and its place alone.
    seed_aug: Option<i32>,
    #[param(flatten)]
    order: ShuffleParams,
    #[param(flatten)]
    batch: BatchParams,
    #[param(flatten)]
    prefetch: PrefetchParams,
    #[param(flatten)]
    augmentation: Augmentation,
}

#[derive(Params)]
struct NormalizeParams {
    /// The seed of the order.
    #[param(name = "seed", default = 0)]
    _seed: i32,
    /// Swaps left and right in every image.
    #[param(default = false)]
    mirror: bool,
    /// Swaps left and right in half of the images.
    #[param(default = false)]
    rand_mirror: bool,
    #[param(flatten)]
    mean: MeanParams,
    /// What the red channel, or the only one, is divided by.
    #[param(default = 1)]
    std_r: f32,
    /// What the green channel is divided by.
    #[param(default = 1)]
    std_g: f32,
    /// What the blue channel is divided by.
    #[param(default = 1)]
    std_b: f32,
    /// What the alpha channel is divided by.
    #[param(default = 1)]
    std_a: f32,
    /// A last factor on every pixel.
    #[param(default = 1)]
    scale: f32,
    /// After the mean is subtracted, multiplies by a random number within this of 1.
    #[param(default = 0)]
    max_random_contrast: f32,
    /// Then adds a random number within this of 0.
    #[param(default = 0)]
    max_random_illumination: f32,
    #[param(flatten)]
    _verbose: Verbose,
}

impl Common {
    fn open(
        self,
        last: &NormalizeParams,
        dtype: DType,
        pinned: bool,
    ) -> Result<Box<dyn DataIterator>> {
        ensure!(
            dtype.is_float() || matches!(dtype, DType::U8 | DType::I8),
            "dtype must be uint8, int8 or a floating-point type, not {dtype}"
        );
        self.augmentation.check()?;
        let (path, index) = (&self.path_imgrec, &self.path_imgidx);
        let records = Records::open(path, index, self.shard, &self.chunks, &self.order)?;
        let list = Some(&self.path_imglist).filter(|path| !path.is_empty());
        let list = list.map(|path| LabelList::read(path, Some(self.label_width))).transpose()?;
        let task = Classification {
            augmentation: self.augmentation,
            rounds: params::augmenter_count(&self.aug_seq, "aug_default")?,
            label_width: self.label_width,
        };
        let shape = (&self.shape, self.batch.batching().size);
        let seeds = Seeds { base: 111, order: self.order.seed, augmentation: self.seed_aug };
        let mut images = Images {
            dtype,
            ..Images::new(records, list, task, shape, seeds, &self.threads, &self.prefetch)?
        };
        if pinned && self.device_id >= 0 {
            images.device = Device { kind: DeviceKind::CPU_PINNED, id: self.device_id };
        }
        let mean = match last.mean.mean_img.as_str() {
            path if path.is_empty() || dtype == DType::U8 => Mean::Levels(last.mean.levels()),
            path => images.mean_image(path)?,
        };
        let normalization = Normalization {
            mean,
            deviations: [last.std_r, last.std_g, last.std_b, last.std_a],
            scale: last.scale,
            lighting: Some([last.max_random_contrast, last.max_random_illumination]),
            mirrors: last.mirror,
            mirrors_at_random: last.rand_mirror,
        };
        images.normalization = normalization.restricted_to(dtype);
        Ok(prefetch::iterate(images, self.batch.batching(), self.prefetch.depth()))
    }
}

struct Classification {
    augmentation: Augmentation,
    rounds: usize,
    label_width: usize,
}

impl Task for Classification {
    fn label_width(&self) -> usize {
        self.label_width
    }

    fn prepare(
        &self,
        canvas: &mut Canvas,
        labels: &mut Vec<f32>,
        (_, size): (Channels, Size),
        twister: &mut Twister,
    ) -> Result<()> {
        let (count, width) = (labels.len(), self.label_width);
        ensure!(count == width, "it has {count} labels, but label_width is {width}");
        (0..self.rounds).try_for_each(|_| self.augmentation.apply(canvas, size, twister))
    }
}
