//! Several arrays made into one.

use remx_sdk::prelude::*;
use remx_tensor_spec::parts::{Concat, Stack};
use remx_tensor_spec::{Strided, rules};

use super::copy::scatter;
use crate::dims::Lanes;

define! {
    /// Joins arrays along one of their axes.
    "Concat" = Joined<Concat>, aliases(["concat", "_sparse_concat"]),
        inputs(["data[]: The arrays to join."]), count("num_args");
    /// Joins arrays of one shape along a new axis.
    "stack" = Joined<Stack>, inputs(["data[]: The arrays to join."]), count("num_args");
}

/// The places in `whole` of parts with these sizes that follow each other along `axis`.
pub fn parts(
    whole: &[usize],
    axis: usize,
    sizes: impl Iterator<Item = usize>,
) -> impl Iterator<Item = Strided> {
    let Lanes { outer, length, inner } = Lanes::around(whole, axis);
    sizes.scan(0, move |start, size| {
        let width = size.checked_div(outer).unwrap_or(0);
        *start += width;
        Some(Strided::whole(&[outer, length * inner]).narrowed(1, *start - width, width))
    })
}

pub trait Join: Params + Send + Sync + 'static {
    /// An axis of the output.
    fn axis(&self) -> i32;

    fn shapes(&self, shapes: &mut Shapes) -> Result<()>;
}

#[derive(Params)]
pub struct Joined<J: Join>(J);

#[operator]
impl<J: Join> Operator for Joined<J> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (out, whole) = (call.output_slice::<T>(0), call.shape(Out(0)));
        let sizes = (0..call.input_count()).map(|i| call.size(In(i)));
        for (i, part) in parts(whole, axis_index(self.0.axis(), whole.len())?, sizes).enumerate() {
            scatter(call.input_slice(i), out, &part);
        }
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (head, whole) = (g.output_grad(0), g.output_grad(0).shape());
        let sizes = g.inputs().iter().map(|input| input.size());
        let cut = |(i, part): (usize, Strided)| {
            if g.wants(i) { part.select(head, &g.input(i).shape()) } else { Value::ZERO }
        };
        Ok(parts(&whole, axis_index(self.0.axis(), whole.len())?, sizes)
            .enumerate()
            .map(cut)
            .collect())
    }
}

impl Join for Concat {
    fn axis(&self) -> i32 {
        self.dim
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        rules::concatenated(shapes, self.dim)
    }
}

impl Join for Stack {
    fn axis(&self) -> i32 {
        self.axis
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        rules::stacked(shapes, self.axis)
    }
}
