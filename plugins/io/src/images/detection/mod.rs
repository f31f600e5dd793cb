//! `ImageDetRecordIter`.

mod augment;
mod boxes;
mod crop;

use augment::Augmentation;
use boxes::Boxes;
use remx_pixels::{Channels, Size};
use remx_sdk::Twister;
use remx_sdk::iterator::{DataIterator, DataSource};
use remx_sdk::prelude::*;

use super::canvas::Canvas;
use super::lists::LabelList;
use super::normalize::{Mean, Normalization};
use super::params::{
    self, ChunkParams, MeanParams, ShapeParam, ShuffleParams, ThreadParams, Verbose,
};
use super::records::Records;
use super::{Images, Seeds, Task};
use crate::params::{BatchParams, IgnoredKeys, PrefetchParams, Shard};
use crate::prefetch;

register!(|offers| offers.iterator::<DetectionParams>(
    "ImageDetRecordIter",
    "Decodes and augments the images of RecordIO files, together with the boxes of their objects. \
     A label is the image's channels, height and width, a count, that many numbers, and padding."
));

/// The image's channels, height and width, and the count of the numbers that follow.
const PREFIX: usize = 4;

#[derive(Params)]
struct DetectionParams {
    /// A list (`.lst`) whose labels replace those of the records: an id, labels and a path on each line.
    #[param(default = "")]
    path_imglist: String,
    /// The RecordIO file (`.rec`), or a folder of them.
    #[param(default = "./data/imgrec.rec")]
    path_imgrec: String,
    /// The augmenters to apply, between commas. There is one, `det_aug_default`.
    #[param(default = "det_aug_default")]
    aug_seq: String,
    /// How many labels an image has, or -1 for any number.
    #[param(default = -1)]
    label_width: i32,
    #[param(flatten)]
    shape: ShapeParam,
    #[param(flatten)]
    threads: ThreadParams,
    #[param(flatten)]
    shard: Shard,
    #[param(flatten)]
    chunks: ChunkParams,
    /// The count that the labels are padded to. Unless it is positive, that of the image with the most.
    #[param(default = 0)]
    label_pad_width: i32,
    /// What they are padded with.
    #[param(default = -1)]
    label_pad_value: f32,
    #[param(flatten)]
    order: ShuffleParams,
    #[param(flatten)]
    batch: BatchParams,
    #[param(flatten)]
    prefetch: PrefetchParams,
    #[param(flatten)]
    augmentation: Augmentation,
    /// The seed of the order and of the augmentation.
    #[param(name = "seed", default = 0)]
    _seed: i32,
    #[param(flatten)]
    mean: MeanParams,
    /// If it is positive, what the red channel, or the only one, is divided by.
    #[param(default = 0)]
    std_r: f32,
    /// If it is positive, what the green channel is divided by.
    #[param(default = 0)]
    std_g: f32,
    /// If it is positive, what the blue channel is divided by.
    #[param(default = 0)]
    std_b: f32,
    /// If it is positive, what the alpha channel is divided by.
    #[param(default = 0)]
    std_a: f32,
    /// A last factor on every pixel.
    #[param(default = 1)]
    scale: f32,
    #[param(flatten)]
    _verbose: Verbose,
    #[param(flatten)]
    _ignored: IgnoredKeys,
}

fn positive(value: i32) -> Option<usize> {
    usize::try_from(value).ok().filter(|&value| value > 0)
}

impl DataSource for DetectionParams {
    fn open(self) -> Result<Box<dyn DataIterator>> {
        self.augmentation.check()?;
        let records = Records::open(&self.path_imgrec, "", self.shard, &self.chunks, &self.order)?;
        let exact_count = positive(self.label_width);
        let list = Some(&self.path_imglist).filter(|path| !path.is_empty());
        let list = list.map(|path| LabelList::read(path, exact_count)).transpose()?;
        let padded_count = match (positive(self.label_pad_width).or(exact_count), &list) {
            (Some(count), _) => count,
            (None, Some(list)) => list.widest(),
            (None, None) => records.in_order().try_fold(0, |most, record| {
                record?.read(|contents| Ok(contents.labels.len().max(most)))
            })?,
        };
        let task = Detection {
            augmentation: self.augmentation,
            rounds: params::augmenter_count(&self.aug_seq, "det_aug_default")?,
            exact_count,
            padded_count,
            padding: self.label_pad_value,
        };
        let shape = (&self.shape, self.batch.batching().size);
        let seeds = Seeds { base: 233, order: self.order.seed, augmentation: None };
        let mut images = Images {
            dtype: self.prefetch.float_dtype()?,
            ..Images::new(records, list, task, shape, seeds, &self.threads, &self.prefetch)?
        };
        let mean = match (self.mean.mean_img.as_str(), self.mean.levels()) {
            (path, levels) if path.is_empty() || levels != [0.0; 4] => Mean::Levels(levels),
            (path, _) => images.mean_image(path)?,
        };
        let deviations = [self.std_r, self.std_g, self.std_b, self.std_a];
        let deviations = deviations.map(|deviation| if deviation > 0.0 { deviation } else { 1.0 });
        images.normalization =
            Normalization { mean, deviations, scale: self.scale, ..Normalization::default() };
        Ok(prefetch::iterate(images, self.batch.batching(), self.prefetch.depth()))
    }
}

struct Detection {
    augmentation: Augmentation,
    rounds: usize,
    exact_count: Option<usize>,
    padded_count: usize,
    padding: f32,
}

impl Task for Detection {
    fn label_width(&self) -> usize {
        PREFIX + self.padded_count
    }

    fn prepare(
        &self,
        canvas: &mut Canvas,
        labels: &mut Vec<f32>,
        (channels, size): (Channels, Size),
        twister: &mut Twister,
    ) -> Result<()> {
        let (count, room) = (labels.len(), self.padded_count);
        if let Some(exact) = self.exact_count {
            ensure!(count == exact, "it has {count} labels, but label_width is {exact}");
        }
        ensure!(count <= room, "it has {count} labels, but label_pad_width is {room}");
        for _ in 0..self.rounds {
            let mut boxes = Boxes::parse(labels)?;
            self.augmentation.apply(canvas, &mut boxes, size, twister)?;
            *labels = boxes.to_labels();
        }
        let used = canvas.size();
        if used != size && size.covers(used) {
            canvas.pad(Size::new(0, 0), size, 0)?;
        }
        let prefix = [channels as usize, used.height, used.width, labels.len()];
        labels.splice(..0, prefix.map(|count| count as f32));
        labels.resize(self.label_width(), self.padding);
        Ok(())
    }
}
