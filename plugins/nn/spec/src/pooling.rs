use remx_sdk::prelude::*;

use crate::{Axis, Layout, Window};

#[derive(Choice, Clone, Copy, Debug, PartialEq)]
pub enum PoolType {
    /// NaN wins. A window wholly in the padding gives the lowest finite number. The gradient goes
    /// to the first of equal elements.
    Max,
    /// Divides by the product of [`Pooling::divisor`] over the axes. An empty window gives 0.
    Avg,
    Sum,
    Lp,
}

#[derive(Choice, Clone, Copy, Debug, PartialEq)]
pub enum PoolingConvention {
    Valid,
    Full,
    Same,
}

/// One input and one output.
///
/// `_backward_Pooling` takes the head gradient; then the data for `max` and `lp`; then the output
/// for `lp`. Its one output has the data's shape.
#[derive(Params, Clone, Debug)]
pub struct Pooling {
    /// The window's size along each spatial axis: one to three numbers.
    #[param(default = "()", max = i32::MAX)]
    pub kernel: Vec<usize>,
    /// How the elements of a window are combined.
    #[param(default = "max")]
    pub pool_type: PoolType,
    /// Pools all spatial axes whole, whatever the kernel, stride and pad.
    #[param(default = false)]
    pub global_pool: bool,
    /// On a GPU, uses our own kernel in place of cuDNN.
    #[param(default = false)]
    pub cudnn_off: bool,
    /// `valid` drops a last window that is cut short and `full` keeps it. `same`, for one axis,
    /// starts a window at every stride within the data.
    #[param(default = "valid")]
    pub pooling_convention: PoolingConvention,
    /// The step from one window to the next. The default is 1 for each axis.
    #[param(default = "()", max = i32::MAX)]
    pub stride: Vec<usize>,
    /// The padding on both sides of each axis. The default is none.
    #[param(default = "()", max = i32::MAX)]
    pub pad: Vec<usize>,
    /// The power for `lp`: 1, 2 or 3.
    pub p_value: Option<i32>,
    /// Whether `avg` counts the padding, as it does by default.
    pub count_include_pad: Option<bool>,
    /// The order of the axes. By default the channels are second.
    pub layout: Option<Layout>,
}

/// Data is `[planes, inputs..., lanes]` and the output `[planes, outputs..., lanes]`.
#[derive(Clone, Copy, Debug)]
pub struct PoolingGeometry {
    /// The batch, times the channels if they are second.
    pub planes: usize,
    /// The channels if they are last, otherwise 1.
    pub lanes: usize,
    /// Depth, height and width. Those that the data lacks are [`Axis::UNIT`].
    pub axes: [Axis; 3],
}

impl Pooling {
    /// The geometry along spatial axis `index`, which has `input` elements.
    pub fn axis(&self, index: usize, input: usize) -> Result<Axis> {
        if self.global_pool {
            return Ok(Axis { input, kernel: input, ..Axis::UNIT });
        }
        let mut axis = Axis { input, ..self.window().axes()?[index] };
        let travel = axis.travel()?;
        axis.output = match self.pooling_convention {
            PoolingConvention::Valid => travel / axis.stride + 1,
            PoolingConvention::Full => travel.div_ceil(axis.stride) + 1,
            PoolingConvention::Same => input.div_ceil(axis.stride),
        };
        Ok(axis)
    }

    /// Refuses parameters that conflict.
    pub fn validate(&self) -> Result<()> {
        let has_power = self.pool_type != PoolType::Lp || matches!(self.p_value, Some(1..=3));
        ensure!(has_power, "pool_type lp needs a p_value of 1, 2 or 3");
        if self.global_pool {
            return Ok(());
        }
        ensure!(!self.kernel.contains(&0), "kernel {} must be positive", Tuple(&self.kernel));
        ensure!(!self.stride.contains(&0), "stride {} must be positive", Tuple(&self.stride));
        self.window().axes().map(drop)
    }

    fn window(&self) -> Window {
        // Upstream's tests give a 1-D pooling three pads, and expect the extra ones to be ignored.
        let [kernel, stride, pad] = [&self.kernel, &self.stride, &self.pad]
            .map(|values| values.iter().copied().take(self.kernel.len()).collect());
        Window { kernel, stride, dilate: Vec::new(), pad }
    }

    /// For data of a shape that inference has accepted. Global pooling is one whole window.
    pub fn geometry(&self, data: &[usize]) -> Result<PoolingGeometry> {
        let (channel, spatial) = Layout::axes(self.layout, data.len())?;
        let axes = data[spatial].iter().enumerate().map(|(index, &input)| self.axis(index, input));
        let axes = Axis::three(&axes.collect::<Result<Vec<_>>>()?);
        let (planes, lanes) =
            if channel == 1 { (data[0] * data[1], 1) } else { (data[0], data[channel]) };
        Ok(PoolingGeometry { planes, lanes, axes })
    }

    /// How many elements an average counts along `axis`. What overhangs the padding never counts.
    pub fn divisor(&self, axis: &Axis, position: usize) -> usize {
        if self.count_include_pad == Some(false) {
            return axis.covered(position).len();
        }
        (axis.input + 2 * axis.pad).saturating_sub(position * axis.stride).min(axis.kernel)
    }
}
