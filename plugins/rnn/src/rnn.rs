//! The fused layer: products over all steps at once around a sweep for each layer and direction.

use remx_rnn_spec::Mode;
use remx_sdk::prelude::*;

#[derive(Params)]
struct Rnn(remx_rnn_spec::Rnn);

impl Rnn {
    fn is_lstm(&self) -> bool {
        self.0.mode == Mode::Lstm
    }

    fn directions(&self) -> usize {
        1 + usize::from(self.0.bidirectional)
    }

    /// How many layers there are in all directions.
    fn sweeps(&self) -> usize {
        self.0.num_layers as usize * self.directions()
    }

    /// The length of the state that a step hands on.
    fn width(&self) -> usize {
        self.0.projection_size.unwrap_or(self.0.state_size as usize)
    }

    /// The matrices in `parameters`, in order. The biases have one column.
    fn layout(&self, features: usize) -> Vec<[usize; 2]> {
        let size = self.0.state_size as usize;
        let (gates, width) = (self.0.mode.gates() * size, self.width());
        let mut matrices = Vec::new();
        for sweep in 0..self.sweeps() {
            let is_first = sweep < self.directions();
            matrices.push([gates, if is_first { features } else { self.directions() * width }]);
            matrices.push([gates, width]);
            matrices.extend(self.0.projection_size.map(|_| [width, size]));
        }
        matrices.extend(vec![[gates, 1]; 2 * self.sweeps()]);
        matrices
    }

    /// Cuts `parameters` into its matrices.
    fn unpack(&self, parameters: Value, features: usize) -> Vec<Value> {
        let layout = self.layout(features);
        let pieces = split(parameters, layout.iter().map(|[rows, columns]| rows * columns));
        pieces.into_iter().zip(layout).map(|(piece, shape)| piece.reshape(&shape)).collect()
    }
}

/// Pieces of these lengths along the first axis.
pub fn split(whole: Value, lengths: impl Iterator<Item = usize>) -> Vec<Value> {
    let starts = lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length)));
    match starts.collect::<Vec<_>>() {
        starts if starts.len() == 1 => vec![whole],
        starts => op("_split_v2").attr("indices", starts).attr("axis", 0).call_all([whole]),
    }
}

pub fn join(parts: Vec<Value>, axis: usize) -> Value {
    match parts[..] {
        [only] => only,
        _ => op("Concat").attr("num_args", parts.len()).attr("dim", axis).call(parts),
    }
}

/// The input's share of the gates at every step, from the data, its weight and its bias.
pub fn input_shares(sources: [Value; 3]) -> Value {
    op("FullyConnected").attr("num_hidden", sources[2].size()).attr("flatten", false).call(sources)
}

/// A stack of recurrent layers over a batch of sequences.
///
/// With `a = W x + b` from the step's input and `u = R h + d` from the last state, the new state is:
///
/// - `rnn_relu`, `rnn_tanh`: that function of `a + u`.
/// - `lstm`: `a + u` has the parts `i, f, g, o`. Then `c = sigmoid(f) * c + sigmoid(i) * tanh(g)` and
///   `h = sigmoid(o) * tanh(c)`.
/// - `gru`: `a` and `u` have three parts, and the sigmoids of the first two sums are `r` and `z`. Then
///   `h = (1 - z) * tanh(a[2] + r * u[2]) + z * h`.
///
/// `parameters` holds `W`, `R` and any projection for each layer and direction, and after all those
/// `b` and `d` for each.
#[operator(
    name = "RNN",
    aliases = ["_npx_rnn"],
    inputs = [
        "data: The sequences, as (steps, batch, features).",
        "parameters: All weights and biases in one vector.",
        "state: The first state, as (layers * directions, batch, size).",
        "state_cell: An LSTM's first cell state.",
        "sequence_length: Each sequence's number of steps. The output is zero after them.",
    ],
)]
impl Operator for Rnn {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("state_cell", self.is_lstm());
        signature.keep_input_if("sequence_length", self.0.use_sequence_length);
        let states = if self.0.state_outputs { 1 + usize::from(self.is_lstm()) } else { 0 };
        signature.set_outputs(["output", "state_output", "statecell_output"][..=states].to_vec());

        ensure!(
            self.is_lstm() || self.0.projection_size.is_none(),
            "projection_size needs an LSTM"
        );
        ensure!(self.0.p < 1.0 || self.0.num_layers == 1, "p must be less than 1");
        if self.0.clip.min.is_some() || self.0.clip.max.is_some() {
            ensure!(self.is_lstm(), "lstm_state_clip_min and lstm_state_clip_max need an LSTM");
            let is_range =
                self.0.clip.min.zip(self.0.clip.max).is_some_and(|(min, max)| min <= max);
            ensure!(is_range, "lstm_state_clip_min needs an lstm_state_clip_max that is no less");
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        if shapes.dims(In(0)).is_none() {
            return Ok(());
        }
        let data = shapes.rank(In(0), 3)?;
        let (batch, sweeps, width) = (data[1], self.sweeps() as i64, self.width() as i64);
        if let Ok(features) = data[2].try_into() {
            let sizes = self.layout(features).into_iter().map(|[m, n]| m.saturating_mul(n));
            shapes.set(In(1), [sizes.fold(0, usize::saturating_add)])?;
        }
        let widths = [width, self.0.state_size.into()];
        for (index, width) in widths.into_iter().enumerate().take(1 + usize::from(self.is_lstm())) {
            shapes.set(In(2 + index), [sweeps, batch, width])?;
            if self.0.state_outputs {
                shapes.same([In(2 + index), Out(1 + index)])?;
            }
        }
        if self.0.use_sequence_length {
            shapes.set(In(shapes.input_count() - 1), [batch])?;
        }
        shapes.set(Out(0), [data[0], batch, self.directions() as i64 * width])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let floats = types.input_count() - usize::from(self.0.use_sequence_length);
        types.same((0..floats).map(In).chain((0..types.output_count()).map(Out)))?;
        if let Some(dtype) = types.get(In(0)) {
            types.default_to(In(types.input_count() - 1), dtype);
        }
        types.require_float(In(0))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (dtype, shape) = (forward.input(0).dtype(), forward.input(0).shape());
        let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
        let input = |index| forward.input(index).cast(wide);
        let by_sweep = |index| split(input(index), std::iter::repeat_n(1, self.sweeps()));
        let (size, gates) =
            (self.0.state_size as usize, self.0.mode.gates() * self.0.state_size as usize);

        let (matrices, states) = (self.unpack(input(1), shape[2]), by_sweep(2));
        let memories = match self.is_lstm() {
            true => by_sweep(3),
            false => vec![Value::full(&[1, shape[1], size], wide, 0.0); self.sweeps()],
        };
        let lengths = match forward.inputs().last().filter(|_| self.0.use_sequence_length) {
            Some(&lengths) => lengths,
            None => Value::full(&[shape[1]], DType::F64, shape[0] as f64),
        };
        let (weights, biases) = matrices.split_at(matrices.len() - 2 * self.sweeps());
        let weights: Vec<&[Value]> = weights.chunks(weights.len() / self.sweeps()).collect();

        let (mut data, mut results) = (input(0), Vec::new());
        if self.0.use_sequence_length {
            // The weights' gradient multiplies the padding by 0, so that must not be NaN.
            // The sweep reports a length that is out of range.
            let valid = map([lengths], |[length]| length.max(0).detach());
            data = op("SequenceMask").attr("use_sequence_length", true).call([data, valid]);
        }
        for first in (0..self.sweeps()).step_by(self.directions()) {
            if first > 0 && self.0.p > 0.0 && forward.is_training() {
                let mask = op("_dropout_mask").attr("p", self.0.p).attr("draws", "serial");
                let mask = mask.output(&data.shape(), DType::U8).call([]);
                let scale = 1.0 / (1.0 - f64::from(self.0.p));
                data = map([data, mask], |[x, kept]| kept.select(x * scale, 0));
            }
            for sweep in first..first + self.directions() {
                let [bias, recurrent_bias] =
                    [0, 1].map(|i| biases[2 * sweep + i].reshape(&[gates]));
                let sources = [data, weights[sweep][0], bias];
                let operands = [
                    input_shares(sources),
                    weights[sweep][1],
                    recurrent_bias,
                    states[sweep],
                    memories[sweep],
                    lengths,
                ];
                let call = op("_rnn_sweep")
                    .attr("mode", self.0.mode)
                    .attr("lstm_state_clip_min", self.0.clip.min)
                    .attr("lstm_state_clip_max", self.0.clip.max)
                    .attr("lstm_state_clip_nan", self.0.clip.nan)
                    .attr("reverse", sweep > first)
                    .attr("projected", self.0.projection_size.is_some());
                results.push(call.call_all([&operands, &weights[sweep][2..], &sources].concat()));
            }
            data = join(results[first..].iter().map(|result| result[0]).collect(), 2);
        }
        let last = |index: usize| join(results.iter().map(|result| result[index]).collect(), 0);
        let states = if self.0.state_outputs { 1 + usize::from(self.is_lstm()) } else { 0 };
        Ok([data].into_iter().chain((1..=states).map(last)).map(|out| out.cast(dtype)).collect())
    }
}
