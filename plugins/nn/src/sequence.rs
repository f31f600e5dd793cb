//! Operators on a batch of sequences that are padded to one length.

use std::ops::RangeInclusive;

use remx_sdk::prelude::*;
use remx_tensor_spec::{Lookup, Mode};

use crate::rules::typed_by_data;

const INPUTS: [&str; 2] = [
    "data: The sequences, as (time, batch, ...) or (batch, time, ...).",
    "sequence_length: The length of each, if `use_sequence_length`.",
];

#[derive(Params)]
struct Lengths {
    /// Takes `sequence_length`. Otherwise every sequence fills the time axis.
    #[param(default = false)]
    use_sequence_length: bool,
}

#[derive(Params)]
struct Time {
    /// The time axis: 0 or 1. The batch is the other one.
    #[param(default = 0, min = 0, max = 1)]
    axis: usize,
}

impl Lengths {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("sequence_length", self.use_sequence_length);
        Ok(())
    }

    /// States the shape of the lengths, and returns the data's.
    fn shapes(&self, shapes: &mut Shapes, time: &Time) -> Result<Option<Vec<i64>>> {
        let Some(dims) = shapes.dims(In(0)) else { return Ok(None) };
        ensure!(dims.len() >= 2, "data must have at least 2 dimensions, not {}", dims.len());
        if self.use_sequence_length {
            shapes.set(In(1), [dims[1 - time.axis]])?;
        }
        Ok(Some(dims))
    }

    /// Calls the operator `name` on the head gradient, with the same lengths.
    fn apply_to_head(&self, name: &str, time: &Time, g: &Backward) -> Result<Vec<Value>> {
        let call = op(name).attr("use_sequence_length", self.use_sequence_length);
        let inputs = [&[g.output_grad(0)], &g.inputs()[1..]].concat();
        Ok(vec![call.attr("axis", time.axis).call(inputs)])
    }
}

impl Time {
    /// Each step's number and each sequence's length, in shapes that broadcast to the data's.
    fn steps_and_lengths(&self, forward: &Forward) -> [Value; 2] {
        let shape = forward.input(0).shape();
        let mut across = vec![1; shape.len()];
        across[1 - self.axis] = shape[1 - self.axis];
        let steps = Value::positions(shape[self.axis], self.axis, shape.len());
        let lengths = match forward.inputs().get(1) {
            Some(lengths) => map([lengths.cast(steps.dtype())], |[length]| length.trunc().detach()),
            None => Value::full(&across, steps.dtype(), shape[self.axis] as f64),
        };
        [steps, lengths.reshape(&across)]
    }

    /// The data at `steps`, which broadcast to `shape`. One past the end is an error.
    fn look_up(&self, data: Value, steps: Value, shape: &[usize]) -> Value {
        let lookup = Lookup::elements(Some(self.axis as i32), Mode::Raise);
        lookup.select(data, steps.broadcast_to(shape), shape)
    }
}

/// The layout of the data, whose rows are the elements of one step of one sequence.
struct Batch {
    time_first: bool,
    steps: usize,
    width: usize,
    lengths: Vec<usize>,
}

impl Batch {
    /// The lengths are input 1, if there is one.
    fn new(call: &Call, shape: &[usize], time: &Time, valid: RangeInclusive<i64>) -> Result<Self> {
        let (steps, count) = (shape[time.axis], shape[1 - time.axis]);
        let lengths = match call.input_count() {
            1 => scratch::filled(steps as i64, count),
            _ => scratch::copy_of(call.input_slice(1)),
        };
        if let Some(length) = lengths.iter().find(|length| !valid.contains(length)) {
            bail!("sequence_length {length} is out of range for data of {steps} steps");
        }
        let lengths = scratch::collect(lengths.into_iter().map(|length| length as usize));
        Ok(Self { time_first: time.axis == 0, steps, width: shape[2..].iter().product(), lengths })
    }

    fn row<'a, T>(&self, data: &'a [T], step: usize, sequence: usize) -> &'a [T] {
        let row = match self.time_first {
            true => step * self.lengths.len() + sequence,
            false => sequence * self.steps + step,
        };
        &data[row * self.width..][..self.width]
    }

    /// Fills each row of `out` with the elements that `source` gives for its step and its
    /// sequence, or else with `padding`.
    fn fill<'a, T: Bits>(
        &self,
        out: &mut [T],
        padding: T,
        source: impl Fn(usize, usize) -> Option<&'a [T]> + Sync,
    ) {
        parallel::rows(out, self.width, self.width, |row, out| {
            let found = match self.time_first {
                true => source(row / self.lengths.len(), row % self.lengths.len()),
                false => source(row % self.steps, row / self.steps),
            };
            match found {
                Some(elements) => out.copy_from_slice(elements),
                None => out.fill(padding),
            }
        });
    }
}

#[derive(Params)]
struct SequenceMask {
    #[param(flatten)]
    lengths: Lengths,
    /// What the padding becomes.
    #[param(default = 0)]
    value: f32,
    #[param(flatten)]
    time: Time,
}

/// Replaces the steps past the end of each sequence by `value`.
#[operator(name = "SequenceMask", aliases = ["_npx_sequence_mask"], inputs = INPUTS)]
impl Operator for SequenceMask {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.lengths.signature(signature)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])?;
        self.lengths.shapes(shapes, &self.time).map(drop)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        typed_by_data(types)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let batch = Batch::new(call, call.shape(In(0)), &self.time, 0..=i64::MAX)?;
        let (data, value) = (call.input_slice(0), T::encode(self.value.into(), call.dtype(In(0))));
        batch.fill(call.output_slice(0), value, |step, sequence| {
            (step < batch.lengths[sequence]).then(|| batch.row(data, step, sequence))
        });
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let [steps, lengths] = self.time.steps_and_lengths(forward);
        let operands = [forward.input(0), steps, lengths];
        Ok(vec![map(operands, |[x, step, length]| step.lt(length).select(x, self.value))])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        self.lengths.apply_to_head("SequenceMask", &self.time, g)
    }
}

#[derive(Params)]
struct SequenceReverse(Lengths, Time);

/// Reverses each sequence, and leaves its padding in place.
#[operator(name = "SequenceReverse", inputs = INPUTS)]
impl Operator for SequenceReverse {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.0.signature(signature)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])?;
        self.0.shapes(shapes, &self.1).map(drop)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        typed_by_data(types)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (shape, data) = (call.shape(In(0)), call.input_slice(0));
        let batch = Batch::new(call, shape, &self.1, 0..=shape[self.1.axis] as i64)?;
        batch.fill(call.output_slice(0), T::default(), |step, sequence| {
            let mirrored = batch.lengths[sequence].checked_sub(step + 1);
            Some(batch.row(data, mirrored.unwrap_or(step), sequence))
        });
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let sources = map(self.1.steps_and_lengths(forward), |[step, length]| {
            step.lt(length).select(length - 1 - step, step)
        });
        Ok(vec![self.1.look_up(forward.input(0), sources, &forward.input(0).shape())])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        self.0.apply_to_head("SequenceReverse", &self.1, g)
    }
}

#[derive(Params)]
struct SequenceLast(Lengths, Time);

impl SequenceLast {
    fn batch(&self, call: &Call, shape: &[usize]) -> Result<Batch> {
        Batch::new(call, shape, &self.1, 1..=shape[self.1.axis] as i64)
    }
}

/// The last step of each sequence.
#[operator(name = "SequenceLast", inputs = INPUTS)]
impl Operator for SequenceLast {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.0.signature(signature)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = self.0.shapes(shapes, &self.1)? else { return Ok(()) };
        dims.remove(self.1.axis);
        shapes.set(Out(0), dims)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        typed_by_data(types)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (batch, data) = (self.batch(call, call.shape(In(0)))?, call.input_slice::<T>(0));
        parallel::rows(call.output_slice(0), batch.width, batch.width, |sequence, out| {
            out.copy_from_slice(batch.row(data, batch.lengths[sequence] - 1, sequence));
        });
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let ([_, lengths], mut shape) =
            (self.1.steps_and_lengths(forward), forward.input(0).shape());
        let count = std::mem::replace(&mut shape[self.1.axis], 1) as f64;
        let last = map([lengths], |[length]| length.lt(1).select(count, length - 1));
        let rows = self.1.look_up(forward.input(0), last, &shape);
        Ok(vec![rows.reshape(forward.output_spec(0)?.shape())])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let mut gradients = g.kernel([&[g.output_grad(0)], &g.inputs()[1..]].concat());
        gradients.truncate(1);
        Ok(gradients)
    }

    fn backward<T: Bits>(&self, call: &Call) -> Result<()> {
        let (batch, head) = (self.batch(call, call.shape(Out(0)))?, call.input_slice(0));
        batch.fill(call.output_slice(0), T::default(), |step, sequence| {
            let row = &head[sequence * batch.width..][..batch.width];
            (step + 1 == batch.lengths[sequence]).then_some(row)
        });
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![g.forward().call([&[g.output_grad(0)], &g.inputs()[1..]].concat())])
    }
}
