//! A window that slides over one to three spatial axes.

use std::ops::Range;

use remx_sdk::params::ToAttr;
use remx_sdk::prelude::*;

/// The order of the batch (N), channel (C) and spatial axes.
#[derive(Choice, Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    #[choice("NCW")]
    Ncw,
    #[choice("NCHW")]
    Nchw,
    #[choice("NCDHW")]
    Ncdhw,
    #[choice("NWC")]
    Nwc,
    #[choice("NHWC")]
    Nhwc,
    #[choice("NDHWC")]
    Ndhwc,
}

impl Layout {
    pub fn has_channels_last(layout: Option<Self>) -> bool {
        matches!(layout, Some(Self::Nwc | Self::Nhwc | Self::Ndhwc))
    }

    /// The channel axis and the spatial axes of data with `rank` dimensions.
    pub fn axes(layout: Option<Self>, rank: usize) -> Result<(usize, Range<usize>)> {
        let name = layout.to_attr();
        ensure!(
            layout.is_none() || name.len() == rank,
            "layout {name} does not fit data of {rank} dimensions"
        );
        Ok(if Self::has_channels_last(layout) { (rank - 1, 1..rank - 1) } else { (1, 2..rank) })
    }
}

/// A window's geometry along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// On each side. Window `i` starts at `i * stride - pad`.
    pub pad: usize,
}

impl Axis {
    /// Stands in for the leading axes of data that has fewer than three.
    pub const UNIT: Self = Self { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, pad: 0 };

    /// How many elements the window spans.
    pub fn span(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// How far the window can move within the padded input.
    pub fn travel(&self) -> Result<usize> {
        let padded = self.input + 2 * self.pad;
        padded.checked_sub(self.span()).ok_or_else(|| {
            error!("the kernel spans {}, but the padded data only {padded}", self.span())
        })
    }

    /// The elements of the input that an undilated window covers. There may be none.
    pub fn covered(&self, position: usize) -> Range<usize> {
        let clip = |index: usize| index.saturating_sub(self.pad).min(self.input);
        clip(position * self.stride)..clip(position * self.stride + self.kernel)
    }

    /// Depth, height and width, from the last `axes.len()` of them.
    pub fn three(axes: &[Self]) -> [Self; 3] {
        let mut all = [Self::UNIT; 3];
        all[3 - axes.len()..].copy_from_slice(axes);
        all
    }
}

/// A parameter's value for each of `count` axes. An empty one means `default` for all.
pub fn per_axis(name: &str, values: &[usize], count: usize, default: usize) -> Result<Vec<usize>> {
    if values.is_empty() {
        return Ok(vec![default; count]);
    }
    ensure!(values.len() == count, "{name} {} must be as long as kernel, {count}", Tuple(values));
    Ok(values.to_vec())
}

#[derive(Params, Clone, Debug)]
pub struct Window {
    /// The window's size along each spatial axis: one to three numbers.
    #[param(min = 1, max = i32::MAX)]
    pub kernel: Vec<usize>,
    /// The step from one window to the next. The default is 1 for each axis.
    #[param(default = "()", min = 1, max = i32::MAX)]
    pub stride: Vec<usize>,
    /// The step between the elements of a window. The default is 1 for each axis.
    #[param(default = "()", min = 1, max = i32::MAX)]
    pub dilate: Vec<usize>,
    /// The zeros added on both sides of each axis. The default is none.
    #[param(default = "()", max = i32::MAX)]
    pub pad: Vec<usize>,
}

impl Window {
    /// One for each spatial axis, with `input` and `output` left at 0.
    pub fn axes(&self) -> Result<Vec<Axis>> {
        let count = self.kernel.len();
        ensure!((1..=3).contains(&count), "kernel must have 1 to 3 numbers, not {count}");
        let stride = per_axis("stride", &self.stride, count, 1)?;
        let dilate = per_axis("dilate", &self.dilate, count, 1)?;
        let pad = per_axis("pad", &self.pad, count, 0)?;
        let axis = |i: usize| Axis {
            input: 0,
            output: 0,
            kernel: self.kernel[i],
            stride: stride[i],
            dilation: dilate[i],
            pad: pad[i],
        };
        Ok((0..count).map(axis).collect())
    }

    /// Depth, height and width for an input of these spatial sizes.
    pub fn over(&self, inputs: &[usize]) -> Result<[Axis; 3]> {
        let mut axes = self.axes()?;
        ensure!(inputs.len() == axes.len(), "kernel does not fit the sizes {}", Tuple(inputs));
        for (axis, &input) in axes.iter_mut().zip(inputs) {
            axis.input = input;
            axis.output = axis.travel()? / axis.stride + 1;
        }
        Ok(Axis::three(&axes))
    }
}
