//! `dot`, `matmul`, `tensordot` and `einsum`.

use remx_sdk::prelude::*;
use remx_tensor_spec::dims::distinct_axes;

use super::contract::contract;
use super::einsum;
use super::subscripts::{Label, Subscripts};

define! {
    /// Sums products over the last axis of `a` and the last but one of `b`, or its only one. A
    /// scalar multiplies each element.
    "_np_dot" = Contracted<Dot>, inputs(["a", "b"]);
    /// The products of the matrices in the last two axes. The other axes are broadcast. A vector
    /// counts as a row on the left and as a column on the right.
    "_npi_matmul" = Contracted<Matmul>, inputs(["a", "b"]), outputs(["out"]);
    /// Sums products over pairs of axes. The other axes of `a`, then those of `b`, remain.
    "_npi_tensordot" = Contracted<NamedAxes>, inputs(["a", "b"]);
    /// Sums products over the last axes of `a` and as many first axes of `b`.
    "_npi_tensordot_int_axes" = Contracted<MeetingAxes>, inputs(["a", "b"]);
    /// Sums products as a formula in Einstein's notation says, such as `ij,jk->ik`.
    "_npi_einsum" = Contracted<Einsum>, inputs(["data[]: The factors."]), count("num_args");
}

trait Contraction: Params + Send + Sync + 'static {
    fn subscripts(&self, ranks: &[usize]) -> Result<Subscripts>;
}

#[derive(Params)]
struct Contracted<C: Contraction>(C);

#[operator]
impl<C: Contraction> Operator for Contracted<C> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let ranks = (0..shapes.input_count()).map(|i| Some(shapes.dims(In(i))?.len()));
        let Some(ranks) = ranks.collect::<Option<Vec<_>>>() else { return Ok(()) };
        self.0.subscripts(&ranks)?.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        crate::types::joint(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let ranks: Vec<usize> = forward.inputs().iter().map(|input| input.shape().len()).collect();
        Ok(vec![contract(forward.inputs(), &self.0.subscripts(&ranks)?, forward.output_spec(0)?)])
    }
}

/// Sums over `axes[0][i]` of `a` and `axes[1][i]` of `b`. As in MXNet (np_tensordot_op.cc), a scalar
/// multiplies each element whatever the axes are, which `inner` relies on.
fn paired(ranks: &[usize], axes: [&[i64]; 2]) -> Result<Subscripts> {
    ensure!(axes[0].len() == axes[1].len(), "a and b must have equally many axes to sum over");
    let axes = if ranks.contains(&0) { [&[][..]; 2] } else { axes };
    let left = distinct_axes(axes[0], ranks[0]).map_err(|error| error.within("a"))?;
    let right = distinct_axes(axes[1], ranks[1]).map_err(|error| error.within("b"))?;
    let a: Vec<Label> = (0..ranks[0]).collect();
    let mut b: Vec<Label> = (ranks[0]..ranks[0] + ranks[1]).collect();
    right.iter().zip(&left).for_each(|(&axis, &label)| b[axis] = label);
    let output = a.iter().chain(&b).copied().filter(|label| !left.contains(label)).collect();
    Ok(Subscripts { inputs: vec![a, b], output, broadcasts_sums: false })
}

#[derive(Params)]
struct Dot;

impl Contraction for Dot {
    fn subscripts(&self, ranks: &[usize]) -> Result<Subscripts> {
        paired(ranks, [&[-1], &[if ranks[1] == 1 { -1 } else { -2 }]])
    }
}

#[derive(Params)]
struct Matmul;

impl Contraction for Matmul {
    fn subscripts(&self, ranks: &[usize]) -> Result<Subscripts> {
        let formula = match ranks {
            [0, _] | [_, 0] => bail!("a and b must have at least 1 dimension"),
            [1, 1] => "k,k->",
            [1, _] => "k,...kj->...j",
            [_, 1] => "...ik,k->...i",
            _ => "...ik,...kj->...ij",
        };
        Ok(Subscripts { broadcasts_sums: false, ..einsum::parse(formula, ranks)? })
    }
}

#[derive(Params)]
struct NamedAxes {
    /// The axes of `a` to sum over.
    a_axes_summed: Vec<i64>,
    /// For each, its partner in `b`.
    b_axes_summed: Vec<i64>,
}

impl Contraction for NamedAxes {
    fn subscripts(&self, ranks: &[usize]) -> Result<Subscripts> {
        paired(ranks, [&self.a_axes_summed, &self.b_axes_summed])
    }
}

#[derive(Params)]
struct MeetingAxes {
    /// How many axes of each array to sum over.
    axes: usize,
}

impl Contraction for MeetingAxes {
    fn subscripts(&self, ranks: &[usize]) -> Result<Subscripts> {
        let (count, fewest) = (self.axes, ranks[0].min(ranks[1]));
        ensure!(count <= fewest || fewest == 0, "axes is {count}, but an array has only {fewest}");
        let count = count.min(fewest) as i64;
        let [last, first] = [-count..0, 0..count].map(Vec::from_iter);
        paired(ranks, [&last, &first])
    }
}

#[derive(Params)]
struct Einsum {
    /// The number of arrays.
    #[param(name = "num_args", min = 1, max = 64)]
    _count: usize,
    /// A letter for each axis of each array, then `->` and the letters of the result. Without
    /// those, the letters that occur once remain, in alphabetical order.
    #[param(default = "")]
    subscripts: String,
    /// Not used: a cheap order of products is always chosen.
    #[param(name = "optimize", default = 0)]
    _optimize: i32,
}

impl Contraction for Einsum {
    fn subscripts(&self, ranks: &[usize]) -> Result<Subscripts> {
        let place = |error: Error| error.within(format_args!("subscripts '{}'", self.subscripts));
        einsum::parse(&self.subscripts, ranks).map_err(place)
    }
}
