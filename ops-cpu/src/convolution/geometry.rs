//! The shapes of a convolution over two spatial axes.

use crate::tasks;

/// The geometry of a convolution along one spatial axis.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub input: usize,
    pub kernel: usize,
    pub stride: usize,
    pub pad: usize,
    pub dilation: usize,
}

impl Axis {
    /// Whether the kernel fits the padded input, and positions are far from overflowing.
    fn is_valid(&self) -> bool {
        let sizes = [self.input, self.kernel, self.stride, self.pad, self.dilation];
        sizes.iter().all(|&size| size <= i32::MAX as usize)
            && ![self.kernel, self.stride, self.dilation].contains(&0)
            && self.window() <= self.input + 2 * self.pad
    }

    pub fn window(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The outputs whose windows have no padding.
    pub fn whole_windows(&self) -> std::ops::Range<usize> {
        let last = (self.pad + self.input).checked_sub(self.window());
        self.pad.div_ceil(self.stride)..last.map_or(0, |last| last / self.stride + 1)
    }

    /// The taps of a window that are inside the input.
    pub fn taps_inside(&self, output: usize) -> std::ops::Range<usize> {
        let below = |edge: usize| edge.saturating_sub(output * self.stride).div_ceil(self.dilation);
        let end = below(self.pad + self.input).min(self.kernel);
        below(self.pad).min(end)..end
    }

    pub fn output(&self) -> usize {
        (self.input + 2 * self.pad - self.window()) / self.stride + 1
    }
}

/// The shapes of a convolution. Weights are `[filters, channels / groups, height, width]`.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    pub batch: usize,
    pub channels: usize,
    pub filters: usize,
    pub groups: usize,
    pub height: Axis,
    pub width: Axis,
}

impl Convolution {
    /// Of so many images, rows and columns.
    pub fn pointwise([batch, rows, columns]: [usize; 3], channels: usize, filters: usize) -> Self {
        let [height, width] =
            [rows, columns].map(|input| Axis { input, kernel: 1, stride: 1, pad: 0, dilation: 1 });
        Self { batch, channels, filters, groups: 1, height, width }
    }

    pub fn is_valid(&self) -> bool {
        self.groups > 0
            && self.channels.is_multiple_of(self.groups)
            && self.filters.is_multiple_of(self.groups)
            && self.height.is_valid()
            && self.width.is_valid()
    }

    pub(super) fn check(&self, data: &[f32], weight: &[f32], out: &[f32]) {
        assert!(self.is_valid() && !data.is_empty() && !out.is_empty());
        assert_eq!(data.len(), self.batch * self.channels * self.input_plane());
        assert_eq!(weight.len(), self.filters * self.group_channels() * self.taps());
        assert_eq!(out.len(), self.batch * self.filters * self.output_plane());
    }

    pub fn is_depthwise(&self) -> bool {
        self.groups == self.channels && self.groups == self.filters
    }

    /// Whether it is one matrix product of the pixels as they lie.
    pub fn is_pointwise(&self) -> bool {
        let is_plain = |axis: Axis| (axis.kernel, axis.stride, axis.pad) == (1, 1, 0);
        self.groups == 1 && is_plain(self.height) && is_plain(self.width)
    }

    /// The images, rows and columns of the data.
    pub fn input_size(&self) -> [usize; 3] {
        [self.batch, self.height.input, self.width.input]
    }

    pub fn output_size(&self) -> [usize; 3] {
        [self.batch, self.height.output(), self.width.output()]
    }

    pub fn group_channels(&self) -> usize {
        self.channels / self.groups
    }

    pub fn group_filters(&self) -> usize {
        self.filters / self.groups
    }

    pub fn taps(&self) -> usize {
        self.height.kernel * self.width.kernel
    }

    pub fn input_plane(&self) -> usize {
        self.height.input * self.width.input
    }

    pub fn output_plane(&self) -> usize {
        self.height.output() * self.width.output()
    }

    /// How many threads one pass can keep busy.
    pub fn threads(&self) -> usize {
        let outputs = self.batch * self.filters * self.output_plane();
        let window = self.group_channels() * self.taps();
        // With few pixels it is the weights that take the time, on their way from memory.
        tasks::threads_for((outputs.saturating_mul(window + 16) / 16).max(self.filters * window))
    }
}
