//! `cumsum`.

use remx_sdk::half::{bf16, f16};
use remx_sdk::prelude::*;
use remx_tensor_spec::dims::{Lanes, product};
use remx_tensor_spec::elements::Elements;

use crate::types;
use crate::values::{along, reversed};

#[derive(Params)]
struct RunningSum(remx_numpy_spec::RunningSum);

fn scan<T: Number>(data: Elements<T>, lanes: Lanes, out: &mut [T], add: impl Fn(T, T) -> T + Sync) {
    let (inner, size) = (lanes.inner, lanes.length * lanes.inner);
    parallel::rows(out, size, size, |block, out| {
        data.copy_to(block * size, out);
        if inner == 1 {
            let mut total = T::zero();
            for out in out {
                total = add(total, *out);
                *out = total;
            }
            return;
        }
        let (mut previous, rest) = out.split_at_mut(inner);
        for row in rest.chunks_exact_mut(inner) {
            row.iter_mut().zip(&*previous).for_each(|(out, &total)| *out = add(total, *out));
            previous = row;
        }
    });
}

/// For each element, the sum of it and all before it along an axis. For integers and booleans it is
/// int64, but outside NumPy mode an int32 stays.
#[operator(name = "_np_cumsum", aliases = ["cumsum"], inputs = ["a"], dispatch = Out(0))]
impl Operator for RunningSum {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        match (shapes.dims(In(0)), self.0.axis) {
            (Some(dims), None) => shapes.set(Out(0), [product(&dims)]),
            (Some(dims), Some(axis)) => axis_index(axis, dims.len()).and(shapes.all_same()),
            (None, Some(_)) => shapes.all_same(),
            (None, None) => Ok(()),
        }
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        match self.0.dtype {
            Some(dtype) => types.set(Out(0), dtype),
            // `mx.nd.cumsum` is this operator too, and classic operators do not mix types.
            None if types.get(In(0)) == Some(DType::I32) && !types.is_numpy() => types.all_same(),
            None => types::at_least_from_input(types, &types::of_sum),
        }
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let lanes = Lanes::along(call.shape(In(0)), self.0.axis)?;
        let (data, out) = (Elements::<T>::of(call, 0), call.output_slice(0));
        // As in NumPy, each sum continues from the one before as that is stored.
        let round: Option<fn(f64) -> f64> = match call.dtype(Out(0)) {
            DType::F16 => Some(|sum| f16::from_f64(sum).into()),
            DType::BF16 => Some(|sum| bf16::from_f64(sum).into()),
            _ => None,
        };
        match round {
            Some(round) => scan(data, lanes, out, |a, b| T::of(round((a + b).as_f64()))),
            None => scan(data, lanes, out, |a, b| a + b),
        }
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (input, (head, axis)) = (g.input(0), along(g.output_grad(0), self.0.axis)?);
        let dtype = types::promoted(head.dtype(), input.dtype());
        let sum = op("_np_cumsum").attr("axis", axis).attr("dtype", dtype);
        let sums = reversed(sum.call([reversed(head, &[axis])]), &[axis]);
        Ok(vec![sums.cast(input.dtype()).reshape(&input.shape())])
    }
}
