//! Two-dimensional convolution of NCHW images, and its gradients.
//!
//! Each pass copies a cache-sized patch of the image, with its padding, and lets the matrix
//! microkernel read the windows from there. Vectors run across channels, so strides, dilation and
//! narrow maps cost nothing extra. Most 3x3 kernels go to [`winograd`] instead. The order of every sum
//! depends on the shapes and the instruction set, never on the threads.

mod data_gradient;
mod depthwise;
mod forward;
pub mod lowered;
mod patch;
#[cfg(test)]
mod tests;
mod weight_gradient;
pub mod winograd;

pub use self::winograd::transforms;
use crate::simd::Level;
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

    fn window(&self) -> usize {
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
    pub fn is_valid(&self) -> bool {
        self.groups > 0
            && self.channels.is_multiple_of(self.groups)
            && self.filters.is_multiple_of(self.groups)
            && self.height.is_valid()
            && self.width.is_valid()
    }

    pub fn forward(
        &self,
        level: Level,
        data: &[f32],
        weight: &[f32],
        bias: Option<&[f32]>,
        out: &mut [f32],
    ) {
        self.check(data, weight, out);
        assert!(bias.is_none_or(|bias| bias.len() == self.filters));
        if data.is_empty() || out.is_empty() {
            for (index, plane) in out.chunks_mut(self.output_plane()).enumerate() {
                plane.fill(bias.map_or(0.0, |bias| bias[index % self.filters]));
            }
        } else if self.is_depthwise() {
            depthwise::forward(level, self, data, weight, bias, out);
        } else if !(winograd::suits(self)
            && winograd::forward(level, self, data, weight, bias, out))
        {
            forward::run(level, self, data, weight, bias, out);
        }
    }

    pub fn data_gradient(
        &self,
        level: Level,
        out_grad: &[f32],
        weight: &[f32],
        data_grad: &mut [f32],
    ) {
        self.check(data_grad, weight, out_grad);
        if data_grad.is_empty() || out_grad.is_empty() {
            data_grad.fill(0.0);
        } else if self.is_depthwise() {
            depthwise::data_gradient(level, self, out_grad, weight, data_grad);
        } else if !(winograd::suits(self)
            && winograd::data_gradient(level, self, out_grad, weight, data_grad))
        {
            let run =
                if lowered::suits(self) { lowered::data_gradient } else { data_gradient::run };
            run(level, self, out_grad, weight, data_grad);
        }
    }

    /// Also computes the bias gradient, if asked, while `out_grad` is in the cache.
    pub fn weight_gradient(
        &self,
        level: Level,
        out_grad: &[f32],
        data: &[f32],
        weight_grad: &mut [f32],
        mut bias_grad: Option<&mut [f32]>,
    ) {
        self.check(data, weight_grad, out_grad);
        if data.is_empty() || out_grad.is_empty() {
            weight_grad.fill(0.0);
        } else if self.is_depthwise() {
            depthwise::weight_gradient(level, self, out_grad, data, weight_grad);
        } else if winograd::suits(self)
            && winograd::weight_gradient(
                level,
                self,
                out_grad,
                data,
                weight_grad,
                bias_grad.as_deref_mut(),
            )
        {
            return;
        } else if lowered::suits(self) {
            lowered::weight_gradient(level, self, out_grad, data, weight_grad);
        } else {
            return weight_gradient::run(level, self, out_grad, data, weight_grad, bias_grad);
        }
        if let Some(bias_grad) = bias_grad {
            self.bias_gradient(level, out_grad, bias_grad);
        }
    }

    pub fn bias_gradient(&self, level: Level, out_grad: &[f32], bias_grad: &mut [f32]) {
        let plane = self.output_plane();
        assert!(
            bias_grad.len() == self.filters && out_grad.len() == self.batch * self.filters * plane
        );
        tasks::for_each_chunk(
            tasks::threads_for(out_grad.len() / 4),
            bias_grad,
            1,
            |filter, total| {
                let planes = out_grad.chunks(plane).skip(filter).step_by(self.filters);
                total[0] = planes
                    .map(|plane| f64::from(crate::rows::sum(level, plane)))
                    .sum::<f64>() as f32;
            },
        );
    }

    fn check(&self, data: &[f32], weight: &[f32], out: &[f32]) {
        assert!(self.is_valid());
        assert_eq!(data.len(), self.batch * self.channels * self.input_plane());
        assert_eq!(weight.len(), self.filters * self.group_channels() * self.taps());
        assert_eq!(out.len(), self.batch * self.filters * self.output_plane());
    }

    pub fn is_depthwise(&self) -> bool {
        self.groups == self.channels && self.groups == self.filters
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
        tasks::threads_for(outputs.saturating_mul(self.group_channels() * self.taps() + 16) / 16)
    }
}
