//! The parameters of the recurrent operators, shared with the backends that override them.

use remx_sdk::prelude::*;

#[derive(Choice, Clone, Copy, PartialEq)]
pub enum Mode {
    RnnRelu,
    RnnTanh,
    Lstm,
    Gru,
}

impl Mode {
    pub fn gates(self) -> usize {
        match self {
            Self::RnnRelu | Self::RnnTanh => 1,
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }

    /// How many vectors a step saves for its gradient: the gates, and then an LSTM's old cell state
    /// and the tanh of its new one, or the recurrent term of a GRU's candidate.
    pub fn saved(self) -> usize {
        match self {
            Self::RnnRelu | Self::RnnTanh => 1,
            Self::Lstm => 6,
            Self::Gru => 4,
        }
    }
}

/// The limits of an LSTM's cell state.
#[derive(Params, Clone, Copy)]
pub struct Clip {
    /// The least value of an LSTM's cell state. It goes with `lstm_state_clip_max`.
    #[param(name = "lstm_state_clip_min")]
    pub min: Option<f64>,
    /// The greatest value of an LSTM's cell state. It goes with `lstm_state_clip_min`.
    #[param(name = "lstm_state_clip_max")]
    pub max: Option<f64>,
    /// Makes clipping turn NaN into the least value.
    #[param(name = "lstm_state_clip_nan", default = false)]
    pub nan: bool,
}

impl Clip {
    pub fn limits<T: Float>(&self) -> Option<(T, T)> {
        Some((T::of(self.min?), T::of(self.max?)))
    }
}

/// Each layer is a few nodes of a graph, so their number needs a bound.
const MOST_LAYERS: i32 = 10_000;

#[derive(Params)]
pub struct Rnn {
    /// The number of hidden units in each layer and direction.
    #[param(min = 1)]
    pub state_size: u32,
    /// How many layers are stacked.
    #[param(min = 1, max = MOST_LAYERS)]
    pub num_layers: u32,
    /// Also runs each layer from the end of the sequence, and joins the two results.
    #[param(default = false)]
    pub bidirectional: bool,
    /// The kind of cell.
    pub mode: Mode,
    /// The probability of dropout between layers, in training.
    #[param(default = 0, min = 0, max = 1)]
    pub p: f32,
    /// Also returns the last states.
    #[param(default = false)]
    pub state_outputs: bool,
    /// Multiplies an LSTM's state at each step by a matrix, which leaves this many numbers.
    #[param(min = 1, max = i32::MAX)]
    pub projection_size: Option<usize>,
    #[param(flatten)]
    pub clip: Clip,
    /// Takes the input `sequence_length`.
    #[param(default = false)]
    pub use_sequence_length: bool,
}

/// Of `_rnn_sweep`: one direction of one layer.
#[derive(Params)]
pub struct Sweep {
    pub mode: Mode,
    #[param(flatten)]
    pub clip: Clip,
    pub reverse: bool,
    pub projected: bool,
}
