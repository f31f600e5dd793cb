//! A row expression along one axis, as a backend's kernel needs it.

use remx_abi::{DType, Primitive as P, Spec};

use super::RowExpression;
use super::axes::{Axes, aligned};
use crate::expr::formula::is_along_axis;
use crate::expr::{Formula, Layout};
use crate::kernel::Request;

/// A call of `_row_expression` that is not empty, and reduces along one axis. Its *lines* run along that.
pub struct Lines {
    /// Without overridden derivatives.
    pub formula: Formula,
    /// The type that it is computed in.
    pub dtype: DType,
    /// The elements of a line.
    pub length: usize,
    /// Whether nothing but ones follows the axis.
    pub is_last_axis: bool,
    /// The lines, and where each starts in each input and then in each output, in units of `pitches`.
    layout: Layout,
    /// For each operand, the elements after the axis, and its own length along it.
    pitches: Vec<[usize; 2]>,
    /// For each term, whether it changes along a line.
    pub varies: Vec<bool>,
    /// For each term, how many passes over a line must come before it. A reduction is made in the last of them.
    pub passes_before: Vec<usize>,
    /// For each output, whether several lines add to the same elements.
    pub is_summed: Vec<bool>,
    /// The joint shape, and the axis.
    pub shape: Vec<usize>,
    pub axis: usize,
}

impl Lines {
    pub fn new(request: &Request) -> Option<Self> {
        let node: RowExpression = request.params().ok()?;
        let (inputs, outputs, shape) = (request.inputs(), request.outputs(), node.shape());
        let specs = || inputs.iter().chain(outputs);
        let fits = node.check(specs()).is_ok()
            && node.formula().input_count() <= inputs.len()
            && node.formula().results().len() == outputs.len()
            && specs().all(|spec| spec.dtype().is_known())
            && !shape.contains(&0);
        let axes = Axes::of_reductions(node.formula().terms()).iter().collect::<Vec<_>>();
        let axis = match axes[..] {
            [axis] if fits => axis,
            [] if fits => shape.len().checked_sub(1)?,
            _ => return None,
        };
        let types: Vec<DType> = inputs.iter().map(Spec::dtype).collect();
        let formula = Formula::trace(&types, |inputs| node.formula().apply(inputs));
        let mut shapes: Vec<_> = specs().map(|spec| aligned(spec.shape(), shape.len())).collect();
        let pitch = |own: &mut Vec<usize>| {
            [own[axis + 1..].iter().product(), std::mem::replace(&mut own[axis], 1)]
        };
        let pitches: Vec<[usize; 2]> = shapes.iter_mut().map(pitch).collect();
        let mut lines = shape.to_vec();
        let length = std::mem::replace(&mut lines[axis], 1);
        let layout =
            Layout::new(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>(), &lines).ok()?;

        let (mut varies, mut passes_before) = (Vec::new(), Vec::new());
        for term in formula.terms() {
            let operands = || term.arguments().iter().map(|&operand| operand as usize);
            varies.push(match term.primitive {
                P::INPUT => pitches[term.operands[0] as usize][1] > 1,
                _ => !is_along_axis(term) && operands().any(|operand| varies[operand]),
            });
            let before = operands().map(|operand| passes_before[operand]).max().unwrap_or(0);
            passes_before.push(before + usize::from(is_along_axis(term)));
        }
        // A result that is to be summed along the axis too has said so, with a `ROW_SUM`.
        let reduced = Axes::of_terms(node.formula().terms());
        let is_plain = |(&result, [_, own]): (&u32, &[usize; 2])| {
            *own == length || reduced[result as usize].has(axis)
        };
        node.formula().results().iter().zip(&pitches[inputs.len()..]).all(is_plain).then(|| Self {
            dtype: formula.compute_type(specs().map(Spec::dtype)),
            is_last_axis: shape[axis + 1..].iter().all(|&dim| dim == 1),
            is_summed: shapes[inputs.len()..].iter().map(|own| *own != lines).collect(),
            shape: shape.to_vec(),
            formula,
            length,
            layout,
            pitches,
            varies,
            passes_before,
            axis,
        })
    }

    /// An operand's shape, with leading ones up to the rank of the joint shape.
    pub fn aligned(&self, shape: &[usize]) -> Vec<usize> {
        aligned(shape, self.shape.len())
    }

    pub fn count(&self) -> usize {
        self.layout.size()
    }

    /// The distance between the elements of a line in an operand; 0 if it has one for all.
    /// Outputs are counted after inputs.
    pub fn step(&self, operand: usize) -> usize {
        let [after, length] = self.pitches[operand];
        if length > 1 { after } else { 0 }
    }

    /// Whether no two lines share an operand's elements.
    pub fn has_own_lines(&self, operand: usize) -> bool {
        self.count() == 1 || !self.layout.strides[operand].contains(&0)
    }

    /// Fills `starts` with where the lines from `first` on start in an operand.
    pub fn locate(&self, operand: usize, first: usize, starts: &mut [usize]) {
        let ([after, length], inner) = (self.pitches[operand], self.layout.dims.len() - 1);
        let (run, stride) = (self.layout.dims[inner], self.layout.strides[operand][inner]);
        let (mut left, mut within, mut start) = (0, 0, 0);
        for (line, place) in (first..).zip(starts) {
            if left == 0 {
                let offset = self.layout.offset(operand, line);
                (left, within) = (run - line % run, offset % after);
                start = (offset - within) * length + within;
            }
            *place = start;
            (left, within, start) = (left - 1, within + stride, start + stride);
            if within == after {
                (within, start) = (0, start + after * (length - 1));
            }
        }
    }
}
