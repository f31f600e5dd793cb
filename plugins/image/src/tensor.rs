//! From images to a network's input, which has the channels first.

use remx_pixels::vectorized;
use remx_sdk::prelude::*;

use crate::layout::{image_or_batch, images, input_bytes};

#[derive(Params)]
struct ToTensor {}

/// Moves the channels of an image, or of each in a batch, to the front, and divides by 255.
#[operator(name = "_image_to_tensor", aliases = ["_npx__image_to_tensor"])]
impl Operator for ToTensor {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = image_or_batch(shapes)? else { return Ok(()) };
        dims.last_chunk_mut::<3>().into_iter().for_each(|image| image.rotate_right(1));
        shapes.set(Out(0), dims)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::F32)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        match input_bytes(call) {
            _ if call.size(Out(0)) == 0 => {}
            Some(bytes) => to_planes(call, bytes),
            None => to_planes(call, call.input_slice::<f32>(0)),
        }
        Ok(())
    }

    fn gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        let head = backward.output_grad(0);
        let axes: &[i64] = if head.shape().len() == 3 { &[1, 2, 0] } else { &[0, 2, 3, 1] };
        let moved = op("transpose").attr("axes", axes).call([head / 255.0]);
        Ok(vec![moved.cast(backward.input(0).dtype())])
    }
}

fn to_planes<T: Copy + Default + Into<f32> + Send + Sync>(call: &Call, data: &[T]) {
    let (images, out) = (images(call, data), call.output_slice::<f32>(0));
    let planes = out.chunks_mut(data.len() / images.len());
    parallel::each(images.into_iter().zip(planes), |(image, out)| {
        let (width, height) = (image.size.width, image.size.height);
        let mut row = scratch::filled(T::default(), width * image.channels);
        for y in 0..height {
            image.split_row(y, &mut row);
            for (channel, samples) in row.chunks_exact(width).enumerate() {
                let pairs = out[(channel * height + y) * width..].iter_mut().zip(samples);
                vectorized(
                    #[inline(always)]
                    || pairs.for_each(|(out, &sample)| *out = sample.into() / 255.0),
                );
            }
        }
    });
}

#[derive(Params)]
struct Normalize {
    /// What is subtracted from each channel, or from all.
    #[param(default = "(0, 0, 0, 0)")]
    mean: Vec<f32>,
    /// What each channel, or all, is then divided by.
    #[param(default = "(1, 1, 1, 1)")]
    std: Vec<f32>,
}

/// `(data - mean) / std` for each channel of (channels, height, width), or of a batch of those.
#[operator(name = "_image_normalize", aliases = ["_npx__image_normalize"])]
impl Operator for Normalize {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()?;
        let channels = image_or_batch(shapes)?.map_or(UNKNOWN, |dims| dims[dims.len() - 3]);
        for (name, values, default) in [("mean", &self.mean, 0.0), ("std", &self.std, 1.0)] {
            let count = values.len() as i64;
            ensure!(
                count == 1 || [count, UNKNOWN].contains(&channels) || values == &[default; 4],
                "{name} has {count} items, but data has {channels} channels"
            );
        }
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        match call.dtype(In(0)) {
            DType::F64 => self.normalize::<f64>(call),
            _ => self.normalize::<f32>(call),
        }
        Ok(())
    }

    fn gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        let scale = op("_image_normalize").attr("mean", 0).attr("std", &self.std);
        Ok(vec![scale.call([backward.output_grad(0)])])
    }
}

impl Normalize {
    fn normalize<T: Float + From<f32>>(&self, call: &Call) {
        let shape = call.shape(In(0));
        let (channels, area) = (shape[shape.len() - 3], shape[shape.len() - 2..].iter().product());
        let data = call.input_slice::<T>(0);
        parallel::rows(call.output_slice::<T>(0), area, area / 4, |plane, out| {
            let of_plane = |values: &[f32]| values[plane % channels % values.len()].into();
            let (mean, std): (T, T) = (of_plane(&self.mean), of_plane(&self.std));
            let pairs = out.iter_mut().zip(&data[plane * area..]);
            vectorized(
                #[inline(always)]
                move || pairs.for_each(|(out, &value)| *out = (value - mean) / std),
            );
        });
    }
}
