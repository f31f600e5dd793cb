//! An LSTM whose weights, inputs and hidden states are rounded to 8 bits.

use remx_sdk::prelude::*;

use crate::float_layer::{AttrMap, FloatLayer, Quantized};
use crate::range::{Range, per_unit, range_types, saturate};

#[derive(Choice, Clone, Copy, PartialEq)]
enum Mode {
    RnnRelu,
    RnnTanh,
    Lstm,
    Gru,
}

#[derive(Params)]
struct Lstm {
    /// The number of hidden units in each layer and direction.
    state_size: u32,
    /// How many layers are stacked.
    num_layers: u32,
    /// Also runs each layer from the end of the sequence, and joins the two results.
    #[param(default = false)]
    bidirectional: bool,
    /// The kind of cell. It must be `lstm`.
    mode: Mode,
    /// Has no effect.
    #[param(name = "p", default = 0)]
    _dropout: f32,
    /// Also returns the last states.
    #[param(default = false)]
    state_outputs: bool,
    /// Not supported.
    projection_size: Option<usize>,
    /// The least value of the cell state. It goes with `lstm_state_clip_max`.
    lstm_state_clip_min: Option<f64>,
    /// The greatest value of the cell state.
    lstm_state_clip_max: Option<f64>,
    /// Has no effect.
    #[param(name = "lstm_state_clip_nan", default = false)]
    _clip_nan: bool,
    /// Not supported.
    #[param(default = false)]
    use_sequence_length: bool,
}

impl FloatLayer for Lstm {
    const NAME: &'static str = "RNN";

    fn operands(&self) -> usize {
        3 + usize::from(self.mode == Mode::Lstm) + usize::from(self.use_sequence_length)
    }

    fn results(&self) -> usize {
        if self.state_outputs && self.mode == Mode::Lstm { 3 } else { 1 }
    }

    /// MXNet's graph pass adds this mark.
    fn adjust(&self, attrs: &mut AttrMap) {
        attrs.remove("quantized");
    }
}

/// An LSTM on uint8 data, with float32 results.
///
/// The weights of each gate's unit are rounded to int8, and the hidden state to the data's steps.
#[operator(
    name = "_contrib_quantized_rnn",
    inputs = [
        "data: The sequences, as uint8 of shape (steps, batch, features).",
        "parameters: All weights and then all biases, as for `RNN`.",
        "state: The first hidden states.",
        "state_cell: The first cell states.",
        "data_scale: The steps of the data for one real unit.",
        "data_shift: The step that stands for zero.",
    ],
    zero_gradient,
)]
impl Operator for Quantized<Lstm> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let lstm = &self.params;
        ensure!(lstm.mode == Mode::Lstm, "mode must be lstm");
        ensure!(lstm.projection_size.is_none(), "projection_size is not supported");
        ensure!(!lstm.use_sequence_length, "use_sequence_length is not supported");
        // Symbols have these names in MXNet, misspelling and all.
        signature.set_inputs(["data", "parameters", "state", "state_cell", "min_data", "max_data"]);
        let outputs = ["output", "state_output", "statecell_ouput"];
        signature.set_outputs(outputs.into_iter().take(lstm.results()));
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.infer_shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(In(0), DType::U8)?;
        range_types(types, 1)?;
        types.set(Out(0), DType::F32)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (lstm, data) = (&self.params, forward.input(0));
        ensure!(data.size() > 0, "data of shape {} is empty", Tuple(&data.shape()));
        let grid = Grid { scale: forward.input(4), shift: forward.input(5) };
        let sweeps = lstm.unpack(forward.input(1), data.shape()[2]);
        let [hidden, cells] = [2, 3].map(|input| split(forward.input(input), 0, sweeps.len()));

        let mut sequence =
            map([grid.scale, grid.shift, data], |[scale, shift, data]| (data - shift) / scale);
        let (mut last_hidden, mut last_cells) = (Vec::new(), Vec::new());
        for layer in sweeps.chunks(lstm.directions()) {
            let mut sides = Vec::new();
            for (direction, weights) in layer.iter().enumerate() {
                let index = last_hidden.len();
                let mut state = [grid.snap(hidden[index]), cells[index]];
                sides.push(lstm.sweep(weights, grid, sequence, &mut state, direction == 1));
                last_hidden.push(state[0]);
                last_cells.push(state[1]);
            }
            sequence = join(sides, 2);
        }
        let results = [sequence, join(last_hidden, 0), join(last_cells, 0)];
        Ok(results[..lstm.results()].to_vec())
    }
}

/// The real numbers that uint8 can stand for.
#[derive(Clone, Copy)]
struct Grid {
    scale: Value,
    shift: Value,
}

impl Grid {
    fn snap(self, value: Value) -> Value {
        map([value, self.scale, self.shift], |[value, scale, shift]| {
            (saturate(value * scale + shift, DType::U8) - shift) / scale
        })
    }
}

/// Of one layer and direction.
struct Weights {
    input: Value,
    recurrent: Value,
    bias: Value,
}

impl Lstm {
    fn directions(&self) -> usize {
        1 + usize::from(self.bidirectional)
    }

    /// The weights, rounded. As in oneDNN, a row has one scale in all matrices.
    fn unpack(&self, parameters: Value, features: usize) -> Vec<Weights> {
        let (size, directions) = (self.state_size as usize, self.directions());
        let (rows, count) = (4 * size, self.num_layers as usize * directions);
        let mut start = 0;
        let mut next = |columns: usize| {
            let slice = op("slice_axis").attr("axis", 0).attr("begin", start);
            start += rows * columns;
            slice.attr("end", start).call([parameters]).reshape(&[rows, columns])
        };
        let width = |sweep| if sweep < directions { features } else { directions * size };
        let matrices: Vec<_> = (0..count).map(|sweep| [next(width(sweep)), next(size)]).collect();

        let reaches = matrices.iter().flatten().map(|&matrix| Range::of_rows(matrix).reach());
        let scale = per_unit(127.0, Range::of_rows(join(reaches.collect(), 1)).max);
        let round = |matrix| map([matrix, scale], |[w, scale]| (w * scale).round_even() / scale);
        let weights = |[input, recurrent]: [Value; 2]| Weights {
            input: round(input),
            recurrent: round(recurrent),
            bias: (next(1) + next(1)).reshape(&[rows]),
        };
        matrices.into_iter().map(weights).collect()
    }

    /// The hidden state after each step. `state` is the hidden state and the cell state.
    fn sweep(
        &self,
        weights: &Weights,
        grid: Grid,
        sequence: Value,
        state: &mut [Value; 2],
        is_backward: bool,
    ) -> Value {
        let dense = || op("FullyConnected").attr("num_hidden", weights.bias.size());
        let inputs = dense().attr("flatten", false).call([sequence, weights.input, weights.bias]);
        let mut steps = split(inputs, 0, sequence.shape()[0]);
        let count = steps.len();
        for step in (0..count).map(|step| if is_backward { count - 1 - step } else { step }) {
            let recurrent = dense().attr("flatten", false).attr("no_bias", true);
            let gates = split(steps[step] + recurrent.call([state[0], weights.recurrent]), 2, 4);
            let &[admit, keep, candidate, emit] = &gates[..] else { break };
            state[1] = map([state[1], admit, keep, candidate], |[cell, admit, keep, candidate]| {
                let cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh();
                let limits = self.lstm_state_clip_min.zip(self.lstm_state_clip_max);
                limits.map_or(cell, |(min, max)| cell.clamp(min, max))
            });
            state[0] =
                grid.snap(map([emit, state[1]], |[emit, cell]| emit.sigmoid() * cell.tanh()));
            steps[step] = state[0];
        }
        join(steps, 0)
    }
}

fn split(whole: Value, axis: usize, count: usize) -> Vec<Value> {
    op("SliceChannel").attr("axis", axis).attr("num_outputs", count).call_all([whole])
}

fn join(parts: Vec<Value>, axis: usize) -> Value {
    op("Concat").attr("num_args", parts.len()).attr("dim", axis).call(parts)
}
