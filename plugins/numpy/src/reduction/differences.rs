//! Differences between neighbours.

use remx_sdk::prelude::*;
use remx_tensor_spec::Literal;

use crate::values::{concat, flat, narrowed};

fn differences(data: Value, axis: usize) -> Value {
    let Some(count) = data.shape()[axis].checked_sub(1) else { return data };
    let is_boolean = data.dtype() == DType::BOOL;
    let pairs = [1, 0].map(|start| narrowed(data, axis, start, count));
    map(pairs, |[later, earlier]| if is_boolean { later.ne(earlier) } else { later - earlier })
}

#[derive(Params)]
struct Repeated {
    /// How many times differences are taken.
    #[param(default = 1)]
    n: usize,
    /// The axis along which the neighbours lie.
    #[param(default = -1)]
    axis: i32,
}

/// Each element less the one before it along an axis. For booleans, whether the two differ.
#[operator(name = "_npi_diff")]
fn diff(&Repeated { n, axis }: &Repeated, a: Value) -> Result<Value> {
    let shape = a.shape();
    let axis = axis_index(axis, shape.len())?;
    if n >= shape[axis] {
        return Ok(narrowed(a, axis, 0, 0));
    }
    Ok((0..n).fold(a, |data, _| differences(data, axis)))
}

#[derive(Params)]
struct Extended {
    /// Whether the second input goes in front of the differences.
    #[param(default = false)]
    to_begin_arr_given: bool,
    /// Whether the last input goes after the differences.
    #[param(default = false)]
    to_end_arr_given: bool,
    /// A number to put in front of the differences.
    to_begin_scalar: Option<Literal>,
    /// A number to put after the differences.
    to_end_scalar: Option<Literal>,
}

/// The differences between neighbours in the flattened first input, with more elements at the ends.
#[operator(name = "_npi_ediff1d", inputs = ["input1", "input2", "input3"])]
impl Operator for Extended {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("input2", self.to_begin_arr_given || self.to_end_arr_given);
        signature.keep_input_if("input3", self.to_begin_arr_given && self.to_end_arr_given);
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])?;
        let Some(dtype) = types.get(In(0)) else { return Ok(()) };
        (1..types.input_count()).for_each(|index| types.default_to(In(index), dtype));
        Ok(())
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, last) = (flat(forward.input(0)), forward.inputs().len() - 1);
        let end = |is_given: bool, input, number: Option<Literal>| match is_given {
            true => Some(flat(forward.input(input)).cast(data.dtype())),
            false => number.map(|number| number.filled(&[1], data.dtype())),
        };
        let before = end(self.to_begin_arr_given, 1, self.to_begin_scalar);
        let after = end(self.to_end_arr_given, last, self.to_end_scalar);
        Ok(vec![concat([before, Some(differences(data, 0)), after].into_iter().flatten(), 0)])
    }
}
