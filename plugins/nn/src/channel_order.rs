//! Lets a kernel that wants the channels second serve the layouts that have them last.

use std::borrow::Cow;

use remx_nn_spec::Layout;
use remx_sdk::Port;
use remx_sdk::prelude::*;

/// A call's images and weights, seen with the channels as their second axis.
pub struct ChannelsFirst<'a> {
    pub call: &'a Call<'a>,
    is_stored_last: bool,
}

impl<'a> ChannelsFirst<'a> {
    pub fn new(call: &'a Call<'a>, layout: Option<Layout>) -> Self {
        Self { call, is_stored_last: Layout::has_channels_last(layout) }
    }

    pub fn shape(&self, port: Port) -> Vec<usize> {
        let mut shape = self.call.shape(port).to_vec();
        shape[1..].rotate_right(self.is_stored_last.into());
        shape
    }

    fn channels_and_pixels(&self, port: Port) -> (usize, usize) {
        let shape = self.shape(port);
        (shape[1], shape[2..].iter().product())
    }

    pub fn read<T: Float>(&self, input: usize) -> Cow<'a, [T]> {
        let stored = self.call.input_slice(input);
        if !self.is_stored_last {
            return stored.into();
        }
        let (channels, pixels) = self.channels_and_pixels(In(input));
        let mut copy = scratch::filled(T::zero(), stored.len());
        transpose(stored, [pixels, channels], &mut copy);
        copy.into()
    }

    /// Has `fill` write an output, if that is wanted.
    pub fn write<T: Float>(&self, output: usize, fill: impl FnOnce(&mut [T])) {
        if !self.call.wants(output) {
            return;
        }
        let stored = self.call.output_slice(output);
        let mut copy = self.is_stored_last.then(|| scratch::filled(T::zero(), stored.len()));
        fill(copy.as_deref_mut().unwrap_or(stored));
        if let Some(copy) = copy {
            transpose(&copy, self.channels_and_pixels(Out(output)).into(), stored);
        }
    }
}

/// Transposes each of the matrices that lie one after another in `from`.
fn transpose<T: Float>(from: &[T], [rows, columns]: [usize; 2], to: &mut [T]) {
    /// So many rows are read side by side.
    const BAND: usize = 16;
    parallel::rows(to, rows * columns, rows * columns, |index, to| {
        let bands = from[index * to.len()..][..to.len()].chunks(BAND * columns);
        for (band, first) in bands.zip((0..).step_by(BAND)) {
            for (column, to) in to.chunks_mut(rows).enumerate() {
                let sources = band[column..].iter().step_by(columns);
                to[first..].iter_mut().zip(sources).for_each(|(to, &x)| *to = x);
            }
        }
    });
}
