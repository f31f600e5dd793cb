//! Several arrays made into one.

use remx_sdk::prelude::*;
use remx_tensor_spec::dims::{product, sum};
use remx_tensor_spec::rules;

use super::reshape::at_least;
use crate::listing::{OnlyListed, Unlisted};
use crate::types;
use crate::values::concat;

const INPUTS: [&str; 1] = ["data[]: The arrays to join."];

define! {
    /// Joins arrays along their axis `axis`, by default 0. With None they are flattened first.
    "_npi_concatenate" = Joined<Concatenate>, inputs(INPUTS), count("num_args");
    /// Joins arrays along their second axis, or vectors end to end.
    "_npi_hstack" = Joined<Sideways<false>>, inputs(INPUTS), count("num_args");
    /// Joins arrays along their third axis, which those with fewer are given.
    "_npi_dstack" = Joined<Sideways<true>>, inputs(INPUTS), count("num_args");
    /// Joins arrays along their first axis. A vector counts as a row.
    "_npi_vstack" = Joined<Lines<false>>, inputs(INPUTS), count("num_args");
    /// Joins arrays along their second axis. A vector counts as a column.
    "_npi_column_stack" = Joined<Lines<true>>, inputs(INPUTS), count("num_args");
    /// Joins arrays of one shape along a new axis.
    "_npi_stack" = Stack, inputs(INPUTS), count("num_args");
}

/// The inputs, in the type of the output.
fn converted(forward: &Forward) -> Result<Vec<Value>> {
    let dtype = forward.output_spec(0)?.dtype();
    Ok(forward.inputs().iter().map(|input| input.cast(dtype)).collect())
}

#[derive(Clone, Copy)]
enum Joint {
    Axis(i32),
    Flat,
    Horizontal,
    Depth,
    Rows,
    Columns,
}

impl Joint {
    /// The dimensions with which an input takes part.
    fn lifted(self, dims: &[i64]) -> Vec<i64> {
        match self {
            Self::Flat => vec![product(dims)],
            Self::Horizontal => at_least(1, dims),
            Self::Rows => at_least(2, dims),
            Self::Depth => at_least(3, dims),
            Self::Columns if dims.len() < 2 => vec![product(dims), 1],
            Self::Columns | Self::Axis(_) => dims.to_vec(),
        }
    }

    fn axis(self, lifted_rank: usize) -> i32 {
        match self {
            Self::Axis(axis) => axis,
            Self::Flat | Self::Rows => 0,
            Self::Horizontal => (lifted_rank > 1).into(),
            Self::Columns => 1,
            Self::Depth => 2,
        }
    }

    fn shapes(self, shapes: &mut Shapes) -> Result<()> {
        let inputs: Vec<_> = (0..shapes.input_count()).map(|i| shapes.dims(In(i))).collect();
        let is_unchanged = |dims: &Option<Vec<i64>>| dims.iter().all(|d| self.lifted(d) == *d);
        match (self, &inputs[0]) {
            (Self::Axis(axis), _) => return rules::concatenated(shapes, axis),
            (_, Some(first)) if inputs.iter().all(|dims| dims.is_some() && is_unchanged(dims)) => {
                return rules::concatenated(shapes, self.axis(first.len()));
            }
            _ => {}
        }
        let mut lengths = vec![UNKNOWN; inputs.len()];
        for (index, own) in inputs.iter().enumerate() {
            let Some(mut dims) = own.as_deref().map(|dims| self.lifted(dims)) else { continue };
            let axis = self.axis(dims.len()) as usize;
            lengths[index] = dims[axis];
            dims[axis] = if index + 1 == inputs.len() { sum(&lengths) } else { UNKNOWN };
            let name = shapes.name(In(index)).to_owned();
            shapes
                .set(Out(0), dims)
                .map_err(|error| error.within(format!("{name} does not fit")))?;
        }
        Ok(())
    }

    fn compose(self, forward: &Forward) -> Result<Vec<Value>> {
        let rank = forward.output_spec(0)?.shape().len();
        let lifted = |input: &Value| {
            let dims: Vec<i64> = input.shape().iter().map(|&dim| dim as i64).collect();
            input.reshape(&self.lifted(&dims).iter().map(|&dim| dim as usize).collect::<Vec<_>>())
        };
        Ok(vec![concat(converted(forward)?.iter().map(lifted), axis_index(self.axis(rank), rank)?)])
    }
}

#[derive(Params)]
struct Count {
    /// The number of arrays.
    #[param(name = "num_args", min = 1)]
    _count: usize,
}

trait Join: Params + Send + Sync + 'static {
    /// Whether the ports are `data0` and `out`, not `arg0` and `output`.
    const HAS_OWN_NAMES: bool;

    fn joint(&self) -> Joint;
}

#[derive(Params)]
struct Joined<J: Join> {
    #[param(flatten)]
    _count: Count,
    #[param(flatten)]
    join: J,
}

#[operator]
impl<J: Join> Operator for Joined<J> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        if J::HAS_OWN_NAMES {
            signature.set_inputs((0..signature.input_count()).map(|i| format!("data{i}")));
            signature.set_outputs(["out"]);
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.join.joint().shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types::joint(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        self.join.joint().compose(forward)
    }
}

#[derive(Params)]
struct UnusedDim {
    /// Not used.
    #[param(name = "dim", default = 1)]
    _dim: i32,
}

#[derive(Params)]
struct Along {
    #[param(default = 0)]
    axis: Option<i32>,
}

/// MXNet lists the parameters of the classic `Concat` for it (np_matrix_op.cc).
#[derive(Params)]
struct Concatenate(Unlisted<Along>, OnlyListed<UnusedDim>);

impl Join for Concatenate {
    const HAS_OWN_NAMES: bool = true;

    fn joint(&self) -> Joint {
        self.0.0.axis.map_or(Joint::Flat, Joint::Axis)
    }
}

#[derive(Params)]
struct Sideways<const DEPTH: bool> {
    #[param(flatten)]
    _dim: UnusedDim,
}

impl<const DEPTH: bool> Join for Sideways<DEPTH> {
    const HAS_OWN_NAMES: bool = true;

    fn joint(&self) -> Joint {
        if DEPTH { Joint::Depth } else { Joint::Horizontal }
    }
}

#[derive(Params)]
struct Lines<const COLUMNS: bool>;

impl<const COLUMNS: bool> Join for Lines<COLUMNS> {
    const HAS_OWN_NAMES: bool = false;

    fn joint(&self) -> Joint {
        if COLUMNS { Joint::Columns } else { Joint::Rows }
    }
}

#[derive(Params)]
struct Stack {
    /// The position of the new axis.
    #[param(default = 0)]
    axis: i32,
    #[param(flatten)]
    _count: Count,
}

#[operator]
impl Operator for Stack {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        rules::stacked(shapes, self.axis)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types::joint(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(vec![op("stack").attr("axis", self.axis).call(converted(forward)?)])
    }
}
