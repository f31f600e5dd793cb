//! Making indices, and writing at them.

use remx_sdk::prelude::*;

#[derive(Params)]
struct RangeLike {
    /// The first number.
    #[param(default = 0)]
    start: f64,
    /// The distance between numbers.
    #[param(default = 1)]
    step: f64,
    /// How often each number appears.
    #[param(default = 1, min = 1)]
    repeat: usize,
    /// Has no effect: the result is on the device of the data.
    #[param(default = "", name = "ctx")]
    _ctx: String,
    /// Makes the result a vector as long as this axis. Otherwise it has the shape of the data.
    axis: Option<i32>,
}

/// Evenly spaced numbers, as many as the data has elements, or as one of its axes is long.
#[operator(name = "_contrib_arange_like", aliases = ["_npx_arange_like"], zero_gradient)]
impl Operator for RangeLike {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        match (self.axis, shapes.dims(In(0))) {
            (None, _) => shapes.all_same(),
            (Some(axis), Some(dims)) => shapes.set(Out(0), [dims[axis_index(axis, dims.len())?]]),
            (Some(_), None) => Ok(()),
        }
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let out = forward.output_spec(0)?;
        if out.size() == 0 {
            return Ok(vec![Value::full(out.shape(), out.dtype(), 0.0)]);
        }
        let places = op("_arange").attr("start", 0).attr("stop", out.size());
        let numbers = map([places.attr("dtype", DType::F64).call([])], |[place]| {
            (place / self.repeat as f64).floor() * self.step + self.start
        });
        Ok(vec![numbers.cast(out.dtype()).reshape(out.shape())])
    }
}

#[derive(Params)]
struct IndexArray {
    /// The axes to give the index along. The default is all of them.
    axes: Option<Vec<i64>>,
}

impl IndexArray {
    fn chosen(&self, rank: usize) -> Result<Vec<usize>> {
        match &self.axes {
            Some(axes) => axes.iter().map(|&axis| axis_index(axis, rank)).collect(),
            None => Ok((0..rank).collect()),
        }
    }
}

/// The index of each element, along a new last axis, as int64.
#[operator(name = "_contrib_index_array", zero_gradient)]
impl Operator for IndexArray {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        dims.push(self.chosen(dims.len())?.len() as i64);
        shapes.set(Out(0), dims)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::I64)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let shape = call.shape(In(0));
        let with_stride = |axis: usize| (shape[axis], shape[axis + 1..].iter().product());
        let axes: Vec<(usize, usize)> =
            self.chosen(shape.len())?.into_iter().map(with_stride).collect();
        parallel::rows(call.output_slice(0), axes.len(), 8 * axes.len(), |place, out| {
            for (out, (length, stride)) in out.iter_mut().zip(&axes) {
                *out = (place / stride % length) as i64;
            }
        });
        Ok(())
    }
}

#[derive(Params)]
struct IndexCopy {}

/// A copy of `old_tensor` in which the rows at `index_vector` are those of `new_tensor`.
#[operator(
    name = "_contrib_index_copy",
    inputs = [
        "old_tensor: The array to start from.",
        "index_vector: The place of each new row. A negative one counts from the end.",
        "new_tensor: The new rows.",
    ],
)]
impl Operator for IndexCopy {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])?;
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        ensure!(!dims.is_empty(), "old_tensor needs an axis");
        dims[0] = shapes.rank(In(1), 1)?[0];
        shapes.set(In(2), dims)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), In(2), Out(0)])?;
        types.get(In(0)).inspect(|&dtype| types.default_to(In(1), dtype));
        Ok(())
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (out, new, shape) = (call.output_slice::<T>(0), call.input_slice(2), call.shape(In(0)));
        let (rows, width) = (shape[0] as f64, shape[1..].iter().product::<usize>());
        out.copy_from_slice(call.input_slice(0));
        for (source, &index) in call.input_slice::<f64>(1).iter().enumerate() {
            let is_valid = (-rows..rows).contains(&index);
            ensure!(is_valid, "index_vector has {index}, but old_tensor has {rows} rows");
            let row = index.trunc().rem_euclid(rows) as usize;
            out[row * width..][..width].copy_from_slice(&new[source * width..][..width]);
        }
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (head, indices) = (g.output_grad(0), g.input(1));
        let zeros = Value::full(&g.input(2).shape(), head.dtype(), 0.0);
        Ok(vec![
            op("_contrib_index_copy").call([head, indices, zeros]),
            Value::ZERO,
            op("take").attr("mode", "wrap").call([head, indices]),
        ])
    }
}
