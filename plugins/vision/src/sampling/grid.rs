//! Grids for `BilinearSampler`.

use remx_sdk::prelude::*;

use crate::common::{exactly, one_float_type};

/// The x and the y of each pixel, each as `[1, height, width]`, and half of each axis's extent.
fn pixel_places([height, width]: [usize; 2], dtype: DType) -> [(Value, f64); 2] {
    [(width, [1, 1, width]), (height, [1, height, 1])].map(|(length, shape)| {
        let places =
            op("_arange").attr("start", 0).attr("stop", length).attr("dtype", dtype).call([]);
        (places.reshape(&shape).broadcast_to(&[1, height, width]), (length.max(2) - 1) as f64 / 2.0)
    })
}

fn stack<const N: usize>(planes: [Value; N]) -> Value {
    op("Concat").attr("num_args", N).attr("dim", 0).call(planes)
}

/// In at least float32, which tells the pixels apart.
fn widened(value: Value) -> Value {
    if value.dtype() == DType::F64 { value } else { value.cast(DType::F32) }
}

fn affine_grid(matrices: Value, [height, width]: [usize; 2]) -> Value {
    let (batch, dtype) = (matrices.shape()[0], matrices.dtype());
    let [x, y] = pixel_places([height, width], dtype).map(|(places, half)| places / half - 1.0);
    let homogeneous = stack([x, y, Value::full(&[1, height, width], dtype, 1.0)]);
    op("dot")
        .call([matrices.reshape(&[2 * batch, 3]), homogeneous])
        .reshape(&[batch, 2, height, width])
}

fn warp_grid(flow: Value) -> Value {
    let axes = pixel_places([flow.shape()[2], flow.shape()[3]], flow.dtype());
    let halves = stack(axes.map(|(_, half)| Value::full(&[1, 1, 1], flow.dtype(), half)));
    map([flow, stack(axes.map(|(places, _)| places)), halves], |[flow, place, half]| {
        (flow + place) / half - 1
    })
}

fn target(shape: &[usize]) -> Result<[usize; 2]> {
    ensure!(!shape.contains(&0), "target_shape must be given, and cannot have a 0");
    exactly("target_shape", shape)
}

#[derive(Choice, Clone, Copy, PartialEq)]
enum Transform {
    Affine,
    Warp,
}

#[derive(Params)]
struct GridGenerator {
    /// Whether the data is a 2 by 3 matrix for each image, or a flow in pixels.
    transform_type: Transform,
    /// The height and width of an affine grid.
    #[param(default = "(0, 0)", max = i32::MAX)]
    target_shape: Vec<usize>,
}

/// Makes a grid for `BilinearSampler`, as (batch, 2, height, width).
#[operator(
    name = "GridGenerator",
    inputs = ["data: Affine maps as (batch, 6), or flows as (batch, 2, height, width)."],
)]
impl Operator for GridGenerator {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        if self.transform_type == Transform::Warp {
            shapes.set(In(0), [UNKNOWN, 2, UNKNOWN, UNKNOWN])?;
            return shapes.all_same();
        }
        let [height, width] = target(&self.target_shape)?;
        shapes.set(In(0), [UNKNOWN, 6])?;
        shapes.set(Out(0), [UNKNOWN, 2, height as i64, width as i64])?;
        shapes.same_dim([(In(0), 0), (Out(0), 0)]).map(drop)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let grid = match self.transform_type {
            Transform::Affine => {
                affine_grid(widened(forward.input(0)), target(&self.target_shape)?)
            }
            Transform::Warp => warp_grid(widened(forward.input(0))),
        };
        Ok(vec![grid.cast(forward.input(0).dtype())])
    }
}

#[derive(Choice, Clone, Copy)]
enum OnlyAffine {
    Affine,
}

#[derive(Choice, Clone, Copy)]
enum OnlyBilinear {
    Bilinear,
}

#[derive(Params)]
struct SpatialTransformer {
    /// The height and width of the result.
    #[param(default = "(0, 0)", max = i32::MAX)]
    target_shape: Vec<usize>,
    /// The kind of map.
    #[param(name = "transform_type")]
    _transform_type: OnlyAffine,
    /// The kind of interpolation.
    #[param(name = "sampler_type")]
    _sampler_type: OnlyBilinear,
    /// Has no effect.
    #[param(name = "cudnn_off")]
    _cudnn_off: Option<bool>,
}

/// `BilinearSampler` on the affine grid of `GridGenerator`.
#[operator(
    name = "SpatialTransformer",
    inputs = [
        "data: The images, as (batch, channels, height, width).",
        "loc: A 2 by 3 matrix for each image, as (batch, 6).",
    ],
)]
impl Operator for SpatialTransformer {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (data, [height, width]) = (shapes.rank(In(0), 4)?, target(&self.target_shape)?);
        shapes.set(In(1), [data[0], 6])?;
        shapes.set(Out(0), [data[0], data[1], height as i64, width as i64])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let grid = affine_grid(widened(forward.input(1)), target(&self.target_shape)?);
        let out = op("BilinearSampler").call([widened(forward.input(0)), grid]);
        Ok(vec![out.cast(forward.input(0).dtype())])
    }
}
