//! Normalisations that keep no state between batches.

use remx_sdk::prelude::*;

use crate::convolution::per_group;
use crate::rules::{one_float_type, shaped_like_data};
use crate::sums::{mean_and_variance, sum_over, widened};

/// Standardises `data` along `axis`, then applies gamma and beta, inputs 1 and 2, along `channel`.
/// Returns that, and the mean and the standard deviation if the operator has outputs for them.
fn standardise(
    forward: &Forward,
    data: Value,
    [axis, channel]: [usize; 2],
    eps: f32,
) -> Vec<Value> {
    let mut along = vec![1; data.shape().len()];
    along[channel] = forward.input(1).size();
    let [gamma, beta] = [1, 2].map(|index| forward.input(index).reshape(&along));
    let formula = |[x, gamma, beta]: [Expr; 3]| {
        let mean = x.mean(axis as i32);
        let deviation = ((x - mean).square().mean(axis as i32) + eps).sqrt();
        [(x - mean) * deviation.recip() * gamma + beta, mean, deviation]
    };
    match forward.output_spec(1) {
        Ok(_) => as_outputs(forward, map_all([data, gamma, beta], formula)),
        Err(_) => as_outputs(forward, [map([data, gamma, beta], |operands| formula(operands)[0])]),
    }
}

/// As many of the results as the operator has outputs, in their shapes and types.
fn as_outputs(forward: &Forward, results: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let specs = (0..).map_while(|index| forward.output_spec(index).ok());
    specs.zip(results).map(|(spec, value)| value.reshape(spec.shape()).cast(spec.dtype())).collect()
}

fn add_statistics(signature: &mut Signature, wanted: bool) -> Result<()> {
    if wanted {
        signature.set_outputs(["output", "mean", "std"]);
    }
    Ok(())
}

/// States the length of gamma and beta, and the shape of the statistics if they are returned.
fn set_shapes(shapes: &mut Shapes, channels: i64, statistics: &[i64]) -> Result<()> {
    [In(1), In(2)].into_iter().try_for_each(|port| shapes.set(port, [channels]))?;
    (1..shapes.output_count()).try_for_each(|index| shapes.set(Out(index), statistics.to_vec()))
}

const AFFINE_INPUTS: [&str; 3] = ["data: The input.", "gamma: The scales.", "beta: The shifts."];

#[derive(Params)]
struct LayerNorm(remx_nn_spec::LayerNorm);

/// Brings each line along an axis to mean 0 and variance 1, then scales and shifts it.
#[operator(name = "LayerNorm", aliases = ["_npx_layer_norm"], inputs = AFFINE_INPUTS)]
impl Operator for LayerNorm {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        add_statistics(signature, self.0.statistics.output_mean_var)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shaped_like_data(shapes, 1)? else { return Ok(()) };
        let axis = axis_index(self.0.axis, dims.len())?;
        let channels = std::mem::replace(&mut dims[axis], 1);
        set_shapes(shapes, channels, &dims)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        let axis = axis_index(self.0.axis, data.shape().len())?;
        Ok(standardise(forward, data, [axis, axis], self.0.statistics.eps))
    }
}

#[derive(Params)]
struct GroupNorm(remx_nn_spec::GroupNorm);

/// Brings each group of channels of each example to mean 0 and variance 1, then scales and shifts
/// it. `gamma` and `beta` have one number for each group.
#[operator(name = "GroupNorm", inputs = AFFINE_INPUTS)]
impl Operator for GroupNorm {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        add_statistics(signature, self.0.statistics.output_mean_var)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shaped_like_data(shapes, 3)? else { return Ok(()) };
        let groups = i64::try_from(self.0.num_groups).map_err(|_| error!("too many groups"))?;
        per_group("the data's channels", dims[1], groups)?;
        set_shapes(shapes, groups, &[dims[0], groups])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (shape, groups) = (forward.input(0).shape(), self.0.num_groups);
        let grouped = [shape[0], groups, shape[1..].iter().product::<usize>() / groups];
        let data = forward.input(0).reshape(&grouped);
        Ok(standardise(forward, data, [2, 1], self.0.statistics.eps))
    }
}

#[derive(Params)]
struct InstanceNorm(remx_nn_spec::InstanceNorm);

/// Brings each channel of each example to mean 0 and variance 1, then scales and shifts it.
#[operator(name = "InstanceNorm", inputs = AFFINE_INPUTS)]
impl Operator for InstanceNorm {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shaped_like_data(shapes, 3)? else { return Ok(()) };
        set_shapes(shapes, dims[1], &[])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let shape = forward.input(0).shape();
        let data = forward.input(0).reshape(&[shape[0], shape[1], shape[2..].iter().product()]);
        Ok(standardise(forward, data, [2, 1], self.0.eps))
    }
}

#[derive(Params)]
struct Moments {
    /// The axes to reduce. The default is all.
    axes: Option<Vec<i64>>,
    /// Keeps those axes, with length 1.
    #[param(default = false)]
    keepdims: bool,
}

impl Moments {
    fn axes(&self, rank: usize) -> Result<Vec<usize>> {
        let given = self.axes.iter().flatten().map(|&axis| axis_index(axis, rank));
        let given = given.collect::<Result<Vec<_>>>()?;
        Ok((0..rank).filter(|axis| given.is_empty() || given.contains(axis)).collect())
    }
}

/// The mean and the biased variance.
#[operator(name = "moments", outputs = ["output0", "output1"])]
impl Operator for Moments {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        let axes = self.axes(dims.len())?;
        let left = |(axis, dim)| match axes.contains(&axis) {
            true => self.keepdims.then_some(1),
            false => Some(dim),
        };
        shapes.set(Out(0), dims.into_iter().enumerate().filter_map(left))?;
        shapes.same([Out(0), Out(1)])
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, mut kept) = (forward.input(0), forward.input(0).shape());
        let axes = self.axes(kept.len())?;
        if data.dtype().size() >= 4 || axes.is_empty() {
            return Ok(as_outputs(forward, mean_and_variance(data, &axes)));
        }
        // These take no widened copy.
        let count: usize = axes.iter().map(|&axis| std::mem::replace(&mut kept[axis], 1)).product();
        let [mean, squares] = ["_mean_as", "_squared_deviations"].map(|name| {
            let call = op(name).attr("axis", &axes).attr("keepdims", true);
            call.output(&kept, DType::F32).call([data])
        });
        Ok(as_outputs(forward, [mean, squares / count as f64]))
    }
}

#[derive(Choice, Clone, Copy)]
enum Extent {
    Instance,
    Channel,
    Spatial,
}

#[derive(Params)]
struct L2Normalization {
    /// Added to the sum of squares.
    #[param(default = 1e-10)]
    eps: f32,
    /// The vectors: all of each example, the channels at each position, or each channel's positions.
    #[param(default = "instance")]
    mode: Extent,
}

/// Divides each vector by its Euclidean length.
#[operator(name = "L2Normalization", shapes = Shapes::all_same, types = one_float_type)]
fn l2_normalization(params: &L2Normalization, data: Value) -> Result<Value> {
    let rank = data.shape().len();
    let (axes, least_rank) = match params.mode {
        Extent::Instance => (1..rank, 1),
        Extent::Channel => (1..2, 2),
        Extent::Spatial => (2..rank, 3),
    };
    ensure!(rank >= least_rank, "this mode needs data of {least_rank} dimensions, not {rank}");
    if axes.len() == 1 {
        return Ok(map([data], |[x]| x / (x.square().sum(axes.start as i32) + params.eps).sqrt()));
    }
    let squares = sum_over(widened(data).square(), axes);
    Ok(data / map([squares], |[total]| (total + params.eps).sqrt()))
}
