//! The iterators over RecordIO files of images.

mod augment;
mod canvas;
mod classification;
mod detection;
mod draws;
mod lists;
mod mean_file;
mod normalize;
mod params;
mod records;

use std::sync::{Arc, Mutex, PoisonError};

use canvas::Canvas;
use draws::{Example, Seeds, Twisters};
use lists::LabelList;
use normalize::{Mean, Normalization};
use params::{ShapeParam, ThreadParams};
use records::{Contents, Record, Records};
use remx_pixels::{Channels, Encoded, Size};
use remx_sdk::iterator::Batch;
use remx_sdk::prelude::*;
use remx_sdk::{Device, Twister, warn};

use crate::batches::{Dataset, Examples, Pass};
use crate::buffer::Buffer;
use crate::params::{Consumer, PrefetchParams};
use crate::{files, workers};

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
        twister: &mut Twister,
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
    seeds: Seeds,
    batch_size: usize,
}

impl Images {
    fn new(
        records: Records,
        list: Option<LabelList>,
        task: impl Task,
        (shape, batch_size): (&ShapeParam, usize),
        seeds: Seeds,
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
            seeds,
            batch_size,
        })
    }

    fn dims(&self) -> [usize; 3] {
        let (channels, size) = self.shape;
        [channels as usize, size.height, size.width]
    }

    fn open<'a>(&self, contents: Contents<'a>) -> Result<(Encoded<'a>, Vec<f32>)> {
        let listed = self.list.as_ref().map(|list| list.get(contents.id));
        let labels = listed.unwrap_or(Ok(contents.labels))?;
        Ok((Encoded::open(contents.image, self.shape.0, true)?, labels))
    }

    /// The example's size and its label, without decoding it.
    fn outline(&self, record: &Record) -> Result<(Canvas, Vec<f32>)> {
        record.read(|contents| {
            self.open(contents).map(|(image, labels)| (Canvas::outline(image.size()), labels))
        })
    }

    /// The example's id, its image and its label.
    fn load(&self, record: &Record, twister: &mut Twister) -> Result<(u64, Canvas, Vec<f32>)> {
        record.read(|contents| {
            let (id, (image, mut labels)) = (contents.id, self.open(contents)?);
            let mut canvas =
                image.decode(format_args!("{}, image {id}", self.records.name))?.into();
            self.task.prepare(&mut canvas, &mut labels, self.shape, twister)?;
            let (size, wanted) = (canvas.view()?.size, self.shape.1);
            ensure!(size == wanted, "it has {size} pixels, but data_shape needs {wanted}");
            Ok((id, canvas, labels))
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
        let (channels, examples) = (self.dims()[0], self.records.in_order());
        let examples = examples.collect::<Result<Vec<_>>>()?;
        ensure!(!examples.is_empty(), "{} has no examples", self.name());
        let sums = Mutex::new(vec![0u64; self.dims().iter().product()]);
        workers::try_each(self.threads, examples.iter().enumerate(), |(place, record)| {
            let image = self.load(record, &mut Twister::new(place as u32))?.1.view()?.to_image()?;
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
    type Carried = Arc<Twisters>;

    fn name(&self) -> String {
        self.records.name.clone()
    }

    fn examples(self: Arc<Self>, pass: &Pass<Self>) -> Result<Examples<Example>> {
        Ok(self.drawn_examples(pass))
    }

    fn carried(example: &Example) -> Option<Arc<Twisters>> {
        Some(example.twisters.clone())
    }

    fn batch(&self, examples: &[Example]) -> Result<Batch> {
        let (count, width) = (examples.len(), self.task.label_width());
        let mut data = Buffer::new(count, &self.dims(), self.dtype, self.device)?;
        let mut label = Buffer::for_labels(count, &[width], DType::F32, self.device)?;
        let mut indices = vec![0; count];
        let tasks = examples.iter().zip(data.slots()).zip(label.slots()).zip(&mut indices);
        workers::try_each(self.threads, tasks, |(((example, data), label), index)| {
            let mut twister = example.twister();
            let (id, mut canvas, labels) = self.load(&example.record, &mut twister)?;
            self.normalization.write(canvas.view()?, self.normalization.draw(&mut twister), data);
            label.fill(&labels);
            *index = id;
            Ok(())
        })?;
        Ok(Batch { data: data.finish(), label: label.finish(), indices, padding: 0 })
    }
}
