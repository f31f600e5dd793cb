//! A pointwise layer, the depthwise one that follows it, and perhaps another pointwise one.

use std::sync::OnceLock;

use remx_nn_spec::{ConvolutionGeometry, Window};
use remx_sdk::expr::Formula;
use remx_sdk::prelude::*;

use crate::convolution::{self, Convolution, Epilogue, Filters, Method, Operands};
use crate::formula_epilogue::{Compiled, FormulaEpilogue};
use crate::kernels::convolution::{kept_weights, of_images};
use crate::kernels::level;

/// The inputs are the data, for each layer the weight and those of a scale and a shift that it has,
/// and the addend.
#[derive(Params)]
struct Widened {
    /// Of the depthwise layer.
    #[param(flatten)]
    window: Window,
    /// For each layer, whether it has a scale and whether a shift, as 0 or 1.
    given: Vec<usize>,
    /// Two for each layer.
    limits: Vec<f32>,
    /// Whether the third layer has one.
    addend: bool,
    /// The layers' formulas, each of one input and one result.
    first: Option<Formula>,
    second: Option<Formula>,
    third: Option<Formula>,
    #[param(skip)]
    compiled: OnceLock<[Option<Compiled>; 3]>,
}

#[operator(name = "_cpu_widened_depthwise", inputs = ["operands[]"], count = "num_args", internal)]
impl Operator for Widened {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let &[batch, rows, columns, channels] = call.shape(In(0)) else {
            bail!("data must be images")
        };
        let (level, wide, axes) =
            (level()?, call.shape(In(1))[0], self.window.over(&[rows, columns])?);
        let geometry =
            ConvolutionGeometry { batch, channels: wide, filters: wide, groups: wide, axes };
        let depthwise = of_images(geometry).ok_or_else(|| error!("the images are too large"))?;
        let convs = [
            Convolution::pointwise(depthwise.input_size(), channels, wide),
            depthwise,
            Convolution::pointwise(depthwise.output_size(), wide, call.shape(Out(0))[3]),
        ];
        let compiled = self.compiled.get_or_init(|| {
            [&self.first, &self.second, &self.third]
                .map(|it| Some(Compiled::new(level, it.as_ref()?)))
        });
        let formulas = [0, 1, 2].map(|i| {
            let shape = [batch, convs[i].output_plane(), convs[i].filters];
            Some(FormulaEpilogue::new(level, compiled[i].as_ref()?, &shape, [], [None]))
        });
        let (data, mut inputs, mut layers) = (call.input_slice(0), 1.., Vec::with_capacity(3));
        for (index, (given, limits)) in self.given.chunks(2).zip(self.limits.chunks(2)).enumerate()
        {
            let (conv, weight) = (convs[index], inputs.next().unwrap_or_default());
            let method = if index == 1 { Method::Depthwise } else { Method::Direct };
            let weights = kept_weights(call, weight, method, &conv)?;
            let [scale, shift, addend] = [given[0] == 1, given[1] == 1, self.addend && index == 2]
                .map(|is_given| is_given.then(|| inputs.next())?.map(|it| call.input_slice(it)));
            let (limits, formula) = ([limits[0], limits[1]], formulas[index].as_ref());
            let epilogue = Epilogue { scale, shift, addend, limits, formula };
            let filters = Filters::new(call.input_slice(weight));
            layers.push(Operands { conv, data, filters, weights, epilogue });
        }
        convolution::widened::run(level, &layers, call.output_slice(0));
        Ok(())
    }
}
