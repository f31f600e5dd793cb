//! Convolutions whose windows are read at learnt offsets.

use remx_nn_spec::{Axis, Layout, Window};
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

use crate::common::{one_float_type, product};

register!(|offers| {
    const DATA: &str = "data: The images, as (batch, channels, height, width).";
    const OFFSET: &str = "offset: For each window, a shift down and one across for each of its \
        elements, as (batch, num_deformable_group * kernel size * 2, ...).";
    const MASK: &str = "mask: For each window, a factor for each of its elements.";
    const WEIGHT: &str = "weight: The filters, as (num_filter, channels / num_group, ...).";
    const BIAS: &str = "bias: One number for each filter.";

    offers.operator::<Deformable<false>>(
        Definition::new("_contrib_DeformableConvolution")
            .doc("A convolution in which each element of each window is shifted by its own offset.")
            .inputs([DATA, OFFSET, WEIGHT, BIAS]),
    );
    offers.operator::<Deformable<true>>(
        Definition::new("_contrib_ModulatedDeformableConvolution")
            .doc(
                "A convolution in which each element of each window has its own offset and factor.",
            )
            .inputs([DATA, OFFSET, MASK, WEIGHT, BIAS]),
    );
});

#[derive(Params)]
struct Filters {
    #[param(flatten)]
    window: Window,
    /// The number of output channels.
    #[param(min = 1)]
    num_filter: u32,
    /// Splits the channels and the filters into this many independent groups.
    #[param(default = 1, min = 1)]
    num_group: u32,
    /// Splits the channels into this many groups, each with its own offsets.
    #[param(default = 1, min = 1)]
    num_deformable_group: u32,
    /// Has no effect.
    #[param(default = 1024, name = "workspace")]
    _workspace: u64,
    /// Leaves the bias out.
    #[param(default = false)]
    no_bias: bool,
    /// Has no effect.
    #[param(default = 64, name = "im2col_step")]
    _im2col_step: u32,
    /// The order of the axes, which must be NCHW.
    #[param(type_info = "{None, 'NCDHW', 'NCHW', 'NCW'},optional, default='None'")]
    layout: Option<Layout>,
}

struct Deformable<const MODULATED: bool>(Filters);

impl<const MODULATED: bool> Params for Deformable<MODULATED> {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        Filters::parse(attrs).map(Self)
    }

    /// The older operator has one parameter less, and its counts are signed.
    fn describe(params: &mut Vec<ParamInfo>) {
        Filters::describe(params);
        if !MODULATED {
            params.retain(|info| info.name != "im2col_step");
            for info in params.iter_mut().filter(|info| info.name.starts_with("num_")) {
                info.type_info =
                    info.type_info.replace(" (non-negative)", "").replace("=1", "='1'");
            }
        }
    }
}

impl<const MODULATED: bool> Deformable<MODULATED> {
    const WEIGHT: usize = if MODULATED { 3 } else { 2 };
}

#[operator]
impl<const MODULATED: bool> Operator for Deformable<MODULATED> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("bias", !self.0.no_bias);
        ensure!(self.0.window.axes()?.len() == 2, "kernel must have 2 numbers");
        ensure!(self.0.layout.is_none_or(|layout| layout == Layout::Nchw), "layout must be NCHW");
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Filters { num_filter, num_group, num_deformable_group, .. } = self.0;
        let [filters, groups, parts] = [num_filter, num_group, num_deformable_group].map(i64::from);
        let (data, axes) = (shapes.rank(In(0), 4)?, self.0.window.axes()?);
        let divides = |count: i64, by: i64| count == UNKNOWN || count % by == 0;
        ensure!(divides(filters, groups), "num_group does not divide num_filter");
        ensure!(divides(data[1], groups), "num_group does not divide the data's channels");
        ensure!(
            divides(data[1], parts),
            "num_deformable_group does not divide the data's channels"
        );

        let windows = |index: usize| match data[2 + index].try_into() {
            Ok(input) => {
                Axis { input, ..axes[index] }.travel().map(|n| (n / axes[index].stride + 1) as i64)
            }
            Err(_) => Ok(UNKNOWN),
        };
        let (height, width, [rows, columns]) =
            (windows(0)?, windows(1)?, [0, 1].map(|i| axes[i].kernel as i64));
        shapes.set(In(1), [data[0], product(&[parts, rows, columns, 2])?, height, width])?;
        if MODULATED {
            shapes.set(In(2), [data[0], parts * rows * columns, height, width])?;
        }
        shapes.set(In(Self::WEIGHT), [filters, data[1].div_euclid(groups), rows, columns])?;
        if !self.0.no_bias {
            shapes.set(In(Self::WEIGHT + 1), [filters])?;
        }
        shapes.set(Out(0), [data[0], filters, height, width])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let Filters { window, num_filter, num_group, no_bias, .. } = &self.0;
        let (data, out) = (forward.input(0).shape(), forward.output_spec(0)?.shape());
        let (parts, taps) =
            (self.0.num_deformable_group as usize, window.kernel.iter().product::<usize>());
        // Each group of channels that has its own offsets counts as an image.
        let images = data[0] * parts;
        let mut columns = op("_shifted_columns")
            .attr("kernel", &window.kernel)
            .attr("stride", &window.stride)
            .attr("dilate", &window.dilate)
            .attr("pad", &window.pad)
            .attr("padded", MODULATED)
            .call([
                forward.input(0).reshape(&[images, data[1] / parts, data[2], data[3]]),
                forward.input(1).reshape(&[images, 2 * taps, out[2], out[3]]),
            ]);
        if MODULATED {
            columns *= forward.input(2).reshape(&[images, 1, taps, out[2] * out[3]]);
        }
        let mut operands = forward.inputs()[Self::WEIGHT - 1..].to_vec();
        operands[0] = columns.reshape(&[data[0], data[1] * taps, out[2], out[3]]);
        operands[1] = operands[1].reshape(&[out[1], operands[1].size() / out[1], 1, 1]);
        let call = op("Convolution").attr("kernel", [1, 1]).attr("num_filter", num_filter);
        Ok(call.attr("num_group", num_group).attr("no_bias", no_bias).call_all(operands))
    }
}
