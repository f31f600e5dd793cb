//! `MNISTIter`.

use std::sync::Arc;

use std::ops::Range;

use remx_sdk::Device;
use remx_sdk::Twister;
use remx_sdk::iterator::{Batch, DataIterator, DataSource};
use remx_sdk::prelude::*;

use crate::batches::{Batching, Dataset, Examples, LastBatch, Pass};
use crate::buffer::Buffer;
use crate::files::{self, cannot_read};
use crate::params::{IgnoredKeys, MAX_BATCH, PrefetchParams, Shard};
use crate::prefetch;

register!(|offers| offers.iterator::<MnistParams>(
    "MNISTIter",
    "Reads MNIST's IDX files, with each pixel divided by 256. A last partial batch is left out."
));

#[derive(Params)]
struct MnistParams {
    /// The file of images.
    #[param(default = "./train-images-idx3-ubyte")]
    image: String,
    /// The file of labels.
    #[param(default = "./train-labels-idx1-ubyte")]
    label: String,
    /// How many examples a batch has.
    #[param(default = 128, min = 1, max = MAX_BATCH)]
    batch_size: usize,
    /// Shuffles the examples once. Every epoch has that order.
    #[param(default = true)]
    shuffle: bool,
    /// Gives each image as a vector, in place of the shape (1, height, width).
    #[param(default = false)]
    flat: bool,
    /// The seed of the shuffle.
    #[param(default = 0)]
    seed: i32,
    /// Has no effect.
    #[param(name = "silent", default = false)]
    _silent: bool,
    #[param(flatten)]
    shard: Shard,
    #[param(flatten)]
    prefetch: PrefetchParams,
    #[param(flatten)]
    _ignored: IgnoredKeys,
}

impl DataSource for MnistParams {
    fn open(self) -> Result<Box<dyn DataIterator>> {
        let ([count, height, width], pixels) = read_idx(&self.image)?;
        let ([label_count], labels) = read_idx(&self.label)?;
        let (image, label) = (&self.image, &self.label);
        ensure!(height * width > 0, "the images of {image} are empty");
        ensure!(
            count == label_count,
            "{image} has {count} images, but {label} has {label_count} labels"
        );
        let mut order: Vec<usize> = share(self.shard.checked()?, count).collect();
        if self.shuffle {
            Twister::new(self.seed as u32).shuffle(&mut order);
        }
        let shape = if self.flat { vec![height * width] } else { vec![1, height, width] };
        let (name, dtype) = (self.shard.name(image), self.prefetch.float_dtype()?);
        let batching = Batching { size: self.batch_size, last: LastBatch::Drop };
        // A batch takes less time to make than to hand over.
        Ok(prefetch::iterate(Mnist { name, pixels, labels, order, shape, dtype }, batching, 0))
    }
}

fn share(shard: Shard, count: usize) -> Range<usize> {
    let boundary = |part: usize| (count as u128 * part as u128 / shard.num_parts as u128) as usize;
    boundary(shard.part_index)..boundary(shard.part_index + 1)
}

/// The shape and the elements of an IDX file of bytes.
fn read_idx<const RANK: usize>(path: &str) -> Result<([usize; RANK], Vec<u8>)> {
    const OF_BYTES: u8 = 8;
    let input = files::single(path.as_ref())?;
    let read = || {
        let mut bytes = input.read_all()?;
        remx_files::refuse_foreign(&bytes)?;
        let words = bytes.as_chunks::<4>().0;
        ensure!(
            words.len() > RANK && words[0] == [0, 0, OF_BYTES, RANK as u8],
            "it is not an IDX file of bytes with {RANK} dimensions"
        );
        let shape: [usize; RANK] =
            std::array::from_fn(|axis| u32::from_be_bytes(words[axis + 1]) as usize);
        bytes.drain(..4 * (RANK + 1));
        ensure!(
            shape.iter().map(|&length| length as u128).product::<u128>() <= bytes.len() as u128,
            "it is cut short: its header has the shape {}, but {} bytes follow",
            Tuple(&shape),
            bytes.len()
        );
        Ok((shape, bytes))
    };
    read().map_err(|cause: Error| cannot_read(&input.path, cause))
}

struct Mnist {
    name: String,
    pixels: Vec<u8>,
    labels: Vec<u8>,
    order: Vec<usize>,
    shape: Vec<usize>,
    dtype: DType,
}

impl Dataset for Mnist {
    type Example = usize;
    type Carried = ();

    fn name(&self) -> String {
        self.name.clone()
    }

    fn examples(self: Arc<Self>, _: &Pass<Self>) -> Result<Examples<usize>> {
        Ok(Box::new(self.order.clone().into_iter().map(Ok)))
    }

    fn batch(&self, examples: &[usize]) -> Result<Batch> {
        let mut data = Buffer::new(examples.len(), &self.shape, self.dtype, Device::CPU)?;
        let mut label = Buffer::new(examples.len(), &[], self.dtype, Device::CPU)?;
        let mut scaled = vec![0.0; self.shape.iter().product()];
        for ((&index, data), label) in examples.iter().zip(data.slots()).zip(label.slots()) {
            let pixels = &self.pixels[index * scaled.len()..];
            scaled.iter_mut().zip(pixels).for_each(|(to, &from)| *to = f32::from(from) / 256.0);
            data.fill(&scaled);
            label.fill(&[f32::from(self.labels[index])]);
        }
        let indices = examples.iter().map(|&index| index as u64).collect();
        Ok(Batch { data: data.finish(), label: label.finish(), indices, padding: 0 })
    }
}
