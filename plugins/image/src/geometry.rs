//! Crops and flips.

use remx_sdk::prelude::*;

use crate::layout::{image_or_batch, images};

#[derive(Params)]
struct Crop {
    /// The left edge of the part to keep.
    #[param(max = i32::MAX)]
    x: usize,
    /// Its top edge.
    #[param(max = i32::MAX)]
    y: usize,
    /// Its width.
    #[param(min = 1, max = i32::MAX)]
    width: usize,
    /// Its height.
    #[param(min = 1, max = i32::MAX)]
    height: usize,
}

/// Cuts a rectangle out of an image, or out of each image of a batch.
#[operator(name = "_image_crop", aliases = ["_npx__image_crop"])]
impl Operator for Crop {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = image_or_batch(shapes)? else { return Ok(()) };
        let sides = [("x", self.x, "width", self.width), ("y", self.y, "height", self.height)];
        for (dim, (edge, start, side, length)) in dims.iter_mut().rev().skip(1).zip(sides) {
            let end = (start + length) as i64;
            ensure!(
                *dim == UNKNOWN || end <= *dim,
                "{edge} + {side} is {end}, but the image's {side} is {dim}"
            );
            *dim = length as i64;
        }
        shapes.set(Out(0), dims)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        let lacks_batch = 4 - data.shape().len();
        let begin = [None, Some(self.y), Some(self.x)];
        let end = [None, Some(self.y + self.height), Some(self.x + self.width)];
        let slice =
            op("slice").attr("begin", &begin[lacks_batch..]).attr("end", &end[lacks_batch..]);
        Ok(vec![slice.call([data])])
    }
}

#[derive(Params)]
struct FlipIf {
    sideways: bool,
}

/// Flips `data` unless `coin` is 0.
#[operator(name = "_image_flip_if", inputs = ["data", "coin"], internal)]
impl Operator for FlipIf {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        image_or_batch(shapes)?;
        shapes.same([In(0), Out(0)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (data, out) = (call.input_slice::<T>(0), call.output_slice::<T>(0));
        if data.is_empty() || call.input_slice::<f32>(1) == [0.0] {
            out.copy_from_slice(data);
            return Ok(());
        }
        let images = images(call, data);
        for (image, out) in images.iter().zip(out.chunks_mut(data.len() / images.len())) {
            if self.sideways {
                image.mirror_into(out);
            } else {
                let rows = out.rchunks_mut(image.row(0).len()).enumerate();
                rows.for_each(|(y, out)| out.copy_from_slice(image.row(y)));
            }
        }
        Ok(())
    }

    fn gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        Ok(vec![flip_if(backward.output_grad(0), self.sideways, backward.input(1))])
    }
}

#[derive(Params)]
struct Coin {}

/// 0 or 1, with equal chances.
#[operator(name = "_image_coin", inputs = [], internal, random, zero_gradient)]
impl Operator for Coin {
    fn compute(&self, call: &Call) -> Result<()> {
        let keeps = call.draw_serially(|twister| twister.chance(0.5))?;
        call.output_slice::<f32>(0).fill((!keeps).into());
        Ok(())
    }
}

fn flip_if(data: Value, sideways: bool, coin: Value) -> Value {
    op("_image_flip_if").attr("sideways", sideways).call([data, coin])
}

fn always() -> Value {
    Value::full(&[1], DType::F32, 1.0)
}

fn sometimes() -> Value {
    op("_image_coin").output(&[1], DType::F32).call([])
}

fn same_images(shapes: &mut Shapes) -> Result<()> {
    shapes.all_same().and(image_or_batch(shapes).map(drop))
}

/// Swaps the left and right of an image.
#[operator(aliases = ["_npx__image_flip_left_right"], shapes = same_images)]
fn _image_flip_left_right(data: Value) -> Value {
    flip_if(data, true, always())
}

/// Swaps the top and bottom of an image.
#[operator(aliases = ["_npx__image_flip_top_bottom"], shapes = same_images)]
fn _image_flip_top_bottom(data: Value) -> Value {
    flip_if(data, false, always())
}

/// Swaps the left and right of an image, half of the time.
#[operator(aliases = ["_npx__image_random_flip_left_right"], shapes = same_images)]
fn _image_random_flip_left_right(data: Value) -> Value {
    flip_if(data, true, sometimes())
}

/// Swaps the top and bottom of an image, half of the time.
#[operator(aliases = ["_npx__image_random_flip_top_bottom"], shapes = same_images)]
fn _image_random_flip_top_bottom(data: Value) -> Value {
    flip_if(data, false, sometimes())
}
