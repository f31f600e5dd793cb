//! Several arrays made into one.

use remx_sdk::parallel::GRAIN;
use remx_sdk::prelude::*;
use remx_tensor_spec::parts::{Concat, Stack};
use remx_tensor_spec::{Strided, rules};

use super::copy::scatter;
use crate::dims::Lanes;
use crate::in_place::TASK;

/// From this mean length on, the parts of a row are copied one after another.
const LONG_PART: usize = 16;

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

/// Fills each of the `rows` of `out` with a row of each input. All inputs share one parallel loop.
fn join_rows<T: Bits>(inputs: &[&[T]], rows: usize, out: &mut [T]) {
    let (width, widths) =
        (out.len() / rows, Vec::from_iter(inputs.iter().map(|it| it.len() / rows)));
    let ends = Vec::from_iter(widths.iter().scan(0, |end, width| {
        *end += width;
        Some(*end)
    }));
    parallel::rows(out, GRAIN, GRAIN, |task, mut out| {
        let (mut row, mut column) = (task * GRAIN / width, task * GRAIN % width);
        let mut part = ends.partition_point(|&end| end <= column);
        while !out.is_empty() {
            let left = ends[part] - column;
            let (run, rest) = out.split_at_mut(left.min(out.len()));
            run.copy_from_slice(&inputs[part][(row + 1) * widths[part] - left..][..run.len()]);
            (out, column, part) = (rest, ends[part], part + 1);
            if part == inputs.len() {
                (row, column, part) = (row + 1, 0, 0);
            }
        }
    });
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
        let (axis, count) = (axis_index(self.0.axis(), whole.len())?, call.input_count());
        let rows = Lanes::around(whole, axis).outer;
        if out.len() > TASK && out.len() / rows >= LONG_PART * count {
            join_rows(&Vec::from_iter((0..count).map(|i| call.input_slice(i))), rows, out);
            return Ok(());
        }
        for (i, part) in parts(whole, axis, (0..count).map(|i| call.size(In(i)))).enumerate() {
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
