//! Elementwise non-linearities that are chosen by a parameter.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use remx_sdk::prelude::*;

use crate::rules::{one_float_type, shaped_like_data};

#[derive(Choice, Clone, Copy)]
enum Function {
    Relu,
    Sigmoid,
    Softrelu,
    Softsign,
    Tanh,
}

#[derive(Params)]
struct Activation {
    /// The function. `softrelu` is `log(1 + exp(x))` and `softsign` is `x / (1 + abs(x))`.
    act_type: Function,
}

/// Applies an activation function to each element.
#[operator(name = "Activation", aliases = ["_npx_activation"], types = one_float_type)]
fn activation(params: &Activation, data: Expr) -> Expr {
    match params.act_type {
        Function::Relu => {
            let out = data.max(0);
            out.with_derivatives([(data, out.gt(0))])
        }
        Function::Sigmoid => data.sigmoid(),
        Function::Softrelu => {
            let out = data.max(0) + (-data.abs()).exp().ln_1p();
            out.with_derivatives([(data, -(-out).exp_m1())])
        }
        Function::Softsign => {
            let divisor = data.abs() + 1;
            (data / divisor).with_derivatives([(data, divisor.square().recip())])
        }
        Function::Tanh => data.tanh(),
    }
}

#[derive(Choice, Clone, Copy, PartialEq)]
enum Rectifier {
    Elu,
    Gelu,
    Leaky,
    Prelu,
    Rrelu,
    Selu,
}

#[derive(Params)]
struct LeakyRelu {
    /// The function.
    #[param(default = "leaky")]
    act_type: Rectifier,
    /// The factor on the negative side, for `leaky` and `elu`.
    #[param(default = 0.25)]
    slope: f32,
    /// The least slope of `rrelu`.
    #[param(default = 0.125)]
    lower_bound: f32,
    /// The greatest slope of `rrelu`.
    #[param(default = 0.334)]
    upper_bound: f32,
}

const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

fn leaky(x: Expr, slope: impl Into<Expr>) -> Expr {
    x.gt(0).select(x, x * slope)
}

fn elu(x: Expr, factor: f64) -> Expr {
    // The `min` keeps the unused side finite, for higher derivatives.
    let derivative = x.gt(0).select(1, x.min(0).exp() * factor);
    x.gt(0).select(x, x.exp_m1() * factor).with_derivatives([(x, derivative)])
}

fn gelu(x: Expr) -> Expr {
    let z = x * FRAC_1_SQRT_2;
    let (twice_below, bell) = (z.erf() + 1, (z * -z).exp());
    // One guard against infinity times 0 is enough, where the derived gradient has several.
    let derivative = (twice_below + bell.select(z * bell, 0) * FRAC_2_SQRT_PI) * 0.5;
    (x * 0.5 * twice_below).with_derivatives([(x, derivative)])
}

/// Gamma's shape at the data's rank: a vector lies along the channels, anything else comes first.
fn aligned(gamma: &[usize], data: &[usize]) -> Result<Vec<usize>> {
    let mut shape = vec![1; usize::from(gamma.len() == 1 && data.len() > 1)];
    shape.extend(gamma);
    let fits = shape.len() <= data.len() && shape.iter().zip(data).all(|(&g, &d)| g == 1 || g == d);
    ensure!(fits, "gamma of shape {} does not fit data of shape {}", Tuple(gamma), Tuple(data));
    shape.resize(data.len(), 1);
    Ok(shape)
}

/// A rectifier that is not flat on the negative side.
///
/// There `leaky` is `slope * x`, `prelu` is `gamma * x` and `elu` is `slope * (exp(x) - 1)`;
/// `selu` is `elu` with fixed scales. `rrelu` draws each slope between the bounds in training, and
/// takes their mean otherwise; its second output holds the slopes.
/// `gelu` is `x` times the normal distribution function of `x`.
#[operator(
    name = "LeakyReLU",
    aliases = ["_npx_leaky_relu"],
    inputs = ["data: The input.", "gamma: The slopes of `prelu`: one, or one for each channel."],
)]
impl Operator for LeakyRelu {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.variable_attr("gamma", "__init__", r#"["Constant", {"value": 0.25}]"#);
        signature.keep_input_if("gamma", self.act_type == Rectifier::Prelu);
        if self.act_type == Rectifier::Rrelu {
            signature.add_output("mask", false);
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(data) = shaped_like_data(shapes, 0)? else { return Ok(()) };
        if self.act_type != Rectifier::Prelu {
            return shapes.all_same();
        }
        match (shapes.known(In(1)), shapes.known(In(0))) {
            (Some(gamma), Some(data)) => aligned(&gamma, &data).map(drop),
            _ if shapes.dims(In(1)).is_none() && data.len() > 1 => shapes.set(In(1), [data[1]]),
            _ => Ok(()),
        }
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        let sloped = |slopes| map([data, slopes], |[x, slope]| leaky(x, slope));
        Ok(vec![match self.act_type {
            Rectifier::Leaky => map([data], |[x]| leaky(x, self.slope)),
            Rectifier::Elu => map([data], |[x]| elu(x, self.slope.into())),
            Rectifier::Selu => map([data], |[x]| elu(x, SELU_ALPHA) * SELU_SCALE),
            Rectifier::Gelu => map([data], |[x]| gelu(x)),
            Rectifier::Prelu => {
                let gamma = forward.input(1);
                sloped(gamma.reshape(&aligned(&gamma.shape(), &data.shape())?))
            }
            Rectifier::Rrelu => {
                let (low, high) = (self.lower_bound, self.upper_bound);
                let slopes = if forward.is_training() {
                    let draw = op("_random_uniform").attr("low", low).attr("high", high);
                    draw.output_like(data).call([])
                } else {
                    Value::full(&data.shape(), data.dtype(), ((low + high) / 2.0).into())
                };
                return Ok(vec![sloped(slopes), slopes]);
            }
        }])
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    fn activate(function: &str, data: [f64; 3]) -> Vec<f64> {
        let case = Case::new("Activation").attr("act_type", function).input(&[3], &data);
        case.run().unwrap().into_iter().flatten().collect()
    }

    #[test]
    fn every_function_passes_nan_on() {
        for function in ["relu", "sigmoid", "softrelu", "softsign", "tanh"] {
            assert!(activate(function, [f64::NAN, 0.0, 1.0])[0].is_nan(), "{function}");
        }
    }

    #[test]
    fn softrelu_does_not_overflow() {
        assert_eq!(activate("softrelu", [-1e4, 0.0, 1e4]), [0.0, 2f64.ln(), 1e4]);
    }
}
