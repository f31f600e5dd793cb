//! The iterators over RecordIO files of images.

mod augment;
mod canvas;
mod classification;
mod detection;
mod lists;
mod mean_file;
mod normalize;
mod params;
mod records;

use std::sync::{Mutex, PoisonError};

use canvas::Canvas;
use lists::LabelList;
use normalize::{Mean, Normalization};
use params::{ShapeParam, ThreadParams};
use records::{Record, Records};
use remx_pixels::{Channels, Encoded, Size};
use remx_sdk::iterator::Batch;
use remx_sdk::prelude::*;
use remx_sdk::{Device, Stream, warn};

use crate::batches::{Dataset, Examples};
use crate::buffer::Buffer;
use crate::params::{Consumer, PrefetchParams};
use crate::{files, random, workers};

/// What differs between classification and detection.
trait Task: Send + Sync + 'static {
    /// How many numbers a batch has for each example's label.
    fn label_width(&self) -> usize;

    /// Leaves an image of this size, and a label of that width.
    fn prepare(
        &self,
        canvas: &mut Canvas,
        labels: &mut Vec<f32>,
        shape: (Channels, Size),
        stream: &mut Stream,
    ) -> Result<()>;
}

struct Images {
    records: Records,
    /// Replaces the labels of the records.
    list: Option<LabelList>,
    task: Box<dyn Task>,
    shape: (Channels, Size),
    normalization: Normalization,
    dtype: DType,
    device: Device,
    threads: usize,
    seed: [u64; 2],
    /// Whether each epoch draws the same augmentations.
    repeats_draws: bool,
}

#[derive(Clone)]
struct Example {
    record: Record,
    stream: Stream,
}

impl Images {
    fn new(
        records: Records,
        list: Option<LabelList>,
        task: impl Task,
        shape: &ShapeParam,
        threads: &ThreadParams,
        prefetch: &PrefetchParams,
    ) -> Result<Self> {
        Ok(Self {
            records,
            list,
            task: Box::new(task),
            shape: shape.parts()?,
            normalization: Normalization::default(),
            dtype: DType::F32,
            device: Device::CPU,
            threads: match prefetch.ctx {
                Consumer::Cpu => parallel::thread_count(),
                Consumer::Gpu => workers::at_most(threads.preprocess_threads),
            },
            seed: [0; 2],
            repeats_draws: false,
        })
    }

    fn dims(&self) -> [usize; 3] {
        let (channels, size) = self.shape;
        [channels as usize, size.height, size.width]
    }

    /// The example's id, its image and its label.
    fn load(&self, record: &Record, stream: &mut Stream) -> Result<(u64, Canvas, Vec<f32>)> {
        record.read(|contents| {
            let listed = self.list.as_ref().map(|list| list.get(contents.id));
            let mut labels = listed.unwrap_or(Ok(contents.labels))?;
            let image = Encoded::open(contents.image, self.shape.0, true)?;
            let mut canvas =
                image.decode(format_args!("{}, image {}", self.records.name, contents.id))?.into();
            self.task.prepare(&mut canvas, &mut labels, self.shape, stream)?;
            let (size, wanted) = (canvas.view()?.size, self.shape.1);
            ensure!(size == wanted, "it has {size} pixels, but data_shape needs {wanted}");
            Ok((contents.id, canvas, labels))
        })
    }

    /// Reads the mean image, after making it if there is none.
    fn mean_image(&self, path: &str) -> Result<Mean> {
        let path = path.as_ref();
        let path =
            remx_files::path_to_read(path).map_err(|cause| files::cannot_read(path, cause))?;
        if !path.exists() {
            warn(&format!("{} does not exist: computing the mean image", path.display()));
            mean_file::write(path, self.dims(), &self.average()?)?;
        }
        mean_file::read(path, self.shape.0 as usize, self.shape.1)
    }

    fn average(&self) -> Result<Vec<f32>> {
        let (channels, examples) = (self.dims()[0], self.examples(0)?);
        let mut examples = examples.collect::<Result<Vec<_>>>()?;
        ensure!(!examples.is_empty(), "{} has no examples", self.name());
        let sums = Mutex::new(vec![0u64; self.dims().iter().product()]);
        workers::try_each(self.threads, examples.iter_mut(), |example| {
            let image = self.load(&example.record, &mut example.stream)?.1.view()?.to_image()?;
            let mut sums = sums.lock().unwrap_or_else(PoisonError::into_inner);
            sums.iter_mut().zip(image.samples).for_each(|(sum, sample)| *sum += u64::from(sample));
            Ok(())
        })?;
        let sums = sums.into_inner().unwrap_or_else(PoisonError::into_inner);
        let planes = (0..channels).flat_map(|channel| sums[channel..].iter().step_by(channels));
        Ok(planes.map(|&sum| (sum as f64 / examples.len() as f64) as f32).collect())
    }
}

impl Dataset for Images {
    type Example = Example;

    fn name(&self) -> String {
        self.records.name.clone()
    }

    fn examples(&self, pass: u64) -> Result<Examples<Example>> {
        let ([seed, part], round) = (self.seed, if self.repeats_draws { 0 } else { pass });
        Ok(Box::new(self.records.pass(pass).zip(0..).map(move |(record, place)| {
            Ok(Example { record: record?, stream: random::stream([seed, part, round, place]) })
        })))
    }

    fn batch(&self, examples: &[Example]) -> Result<Batch> {
        let (count, width) = (examples.len(), self.task.label_width());
        let mut data = Buffer::new(count, &self.dims(), self.dtype, self.device)?;
        let mut label = Buffer::for_labels(count, &[width], DType::F32, self.device)?;
        let mut indices = vec![0; count];
        let tasks = examples.iter().zip(data.slots()).zip(label.slots()).zip(&mut indices);
        workers::try_each(self.threads, tasks, |(((example, data), label), index)| {
            let mut stream = example.stream.clone();
            let (id, mut canvas, labels) = self.load(&example.record, &mut stream)?;
            self.normalization.write(canvas.view()?, &mut stream, data);
            label.fill(&labels);
            *index = id;
            Ok(())
        })?;
        Ok(Batch { data: data.finish(), label: label.finish(), indices, padding: 0 })
    }
}
