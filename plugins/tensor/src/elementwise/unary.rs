//! Functions of one element.

use std::f64::consts::PI;

use remx_sdk::prelude::*;
use remx_tensor_spec::Literal;

macro_rules! functions {
    ($(#[doc = $doc:literal] $name:literal $aliases:tt |$x:pat_param| $body:expr;)+) => {$(
        const _: () = {
            #[derive(Params)]
            struct Function;

            #[operator]
            impl Operator for Function {
                fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
                    let $x = inputs[0];
                    vec![$body]
                }
            }

            define!(#[doc = $doc] $name = Function, aliases($aliases););
        };
    )+};
}

functions! {
    /// The absolute value.
    "abs" ["_sparse_abs"] |x| x.abs();
    /// -1, 0 or 1, as the element is negative, zero or positive.
    "sign" ["_sparse_sign"] |x| x.sign();
    /// `-x`.
    "negative" ["_sparse_negative"] |x| -x;
    /// `1 / x`.
    "reciprocal" [] |x| x.recip();
    /// 1 where the element is 0, and 0 elsewhere.
    "logical_not" [] |x| x.eq(0);
    /// Zeros, in the shape and type of the input.
    "zeros_like" ["_sparse_zeros_like"] |_| 0.into();
    /// Ones, in the shape and type of the input.
    "ones_like" [] |_| 1.into();

    /// Rounds up.
    "ceil" ["_sparse_ceil"] |x| x.ceil();
    /// Rounds down.
    "floor" ["_sparse_floor"] |x| x.floor();
    /// Rounds towards zero.
    "trunc" ["_sparse_trunc"] |x| x.trunc();
    /// Rounds towards zero.
    "fix" ["_sparse_fix"] |x| x.trunc();
    /// Rounds to the nearest whole number. Halves go away from zero.
    "round" ["_sparse_round"] |x| x.round();
    /// Rounds to the nearest whole number. Halves go down, unlike in NumPy.
    "rint" ["_sparse_rint"] |x| (x - x.floor()).le(x.ceil() - x).select(x.floor(), x.ceil());

    /// `x * x`.
    "square" ["_sparse_square"] |x| x.square().with_derivatives([(x, x * 2)]);
    /// The square root.
    "sqrt" ["_sparse_sqrt"] |x| x.sqrt();
    /// The reciprocal of the square root.
    "rsqrt" ["_sparse_rsqrt"] |x| x.sqrt().recip();
    /// The cube root.
    "cbrt" ["_sparse_cbrt"] |x| x.cbrt();
    /// The reciprocal of the cube root.
    "rcbrt" [] |x| x.cbrt().recip();
    /// The exponential.
    "exp" ["_sparse_exp"] |x| x.exp();
    /// `exp(x) - 1`, accurate near 0.
    "expm1" ["_sparse_expm1"] |x| x.exp_m1();
    /// The natural logarithm.
    "log" ["_sparse_log"] |x| x.ln();
    /// `log(1 + x)`, accurate near 0.
    "log1p" ["_sparse_log1p"] |x| x.ln_1p();
    /// The logarithm to base 2.
    "log2" ["_sparse_log2"] |x| x.log2();
    /// The logarithm to base 10.
    "log10" ["_sparse_log10"] |x| x.log10();

    /// The sine of an angle in radians.
    "sin" ["_sparse_sin"] |x| x.sin();
    /// The cosine of an angle in radians.
    "cos" ["_sparse_cos"] |x| x.cos();
    /// The tangent of an angle in radians.
    "tan" ["_sparse_tan"] |x| x.tan();
    /// The inverse sine, in radians.
    "arcsin" ["_sparse_arcsin"] |x| x.asin();
    /// The inverse cosine, in radians.
    "arccos" ["_sparse_arccos"] |x| x.acos();
    /// The inverse tangent, in radians.
    "arctan" ["_sparse_arctan"] |x| x.atan();
    /// The hyperbolic sine.
    "sinh" ["_sparse_sinh"] |x| x.sinh();
    /// The hyperbolic cosine.
    "cosh" ["_sparse_cosh"] |x| x.cosh();
    /// The hyperbolic tangent.
    "tanh" ["_sparse_tanh"] |x| x.tanh();
    /// The inverse hyperbolic sine.
    "arcsinh" ["_sparse_arcsinh"] |x| x.asinh();
    /// The inverse hyperbolic cosine.
    "arccosh" ["_sparse_arccosh"] |x| x.acosh();
    /// The inverse hyperbolic tangent.
    "arctanh" ["_sparse_arctanh"] |x| x.atanh();
    /// Converts radians to degrees.
    "degrees" ["_sparse_degrees"] |x| x * (180.0 / PI);
    /// Converts degrees to radians.
    "radians" ["_sparse_radians"] |x| x * (PI / 180.0);

    /// The error function.
    "erf" ["_npx_erf"] |x| x.erf();
    /// The inverse of the error function.
    "erfinv" ["_npx_erfinv"] |x| x.erfinv();
    /// The gamma function.
    "gamma" ["_npx_gamma", "_sparse_gamma"] |x| x.gamma();
    /// The logarithm of the absolute value of the gamma function.
    "gammaln" ["_npx_gammaln", "_sparse_gammaln"] |x| x.ln_gamma();
    /// The logistic function, `1 / (1 + exp(-x))`.
    "sigmoid" ["_sparse_sigmoid"] |x| x.sigmoid();
}

/// The rectifier, `max(x, 0)`.
#[operator(aliases = ["_sparse_relu"])]
fn relu(data: Expr) -> Expr {
    let rectified = data.max(0);
    // Where it is not positive it is 0 or NaN, and so is its derivative.
    let derivative = rectified.select(rectified.gt(0).select(1, rectified), 0);
    rectified.with_derivatives([(data, derivative)])
}

/// `x / (1 + abs(x))`.
#[operator]
fn softsign(data: Expr) -> Expr {
    let divisor = data.abs() + 1;
    (data / divisor).with_derivatives([(data, divisor.square().recip())])
}

#[derive(Params)]
struct Line {
    /// The slope.
    #[param(default = 0.2)]
    alpha: f32,
    /// The value at 0.
    #[param(default = 0.5)]
    beta: f32,
}

/// `alpha * x + beta`, limited to the range from 0 to 1.
#[operator]
fn hard_sigmoid(line: &Line, data: Expr) -> Expr {
    let limited = (data * line.alpha + line.beta).clamp(0, 1);
    limited.with_derivatives([(data, limited.gt(0) * limited.lt(1) * line.alpha)])
}

#[derive(Params)]
struct Sharpness {
    /// The curve is quadratic within `1 / scalar^2` of 0.
    #[param(default = 1, type_info = "float")]
    scalar: f64,
}

/// `(scalar * x)^2 / 2` near 0, and `abs(x) - 0.5 / scalar^2` further out.
#[operator(aliases = ["_npx_smooth_l1"])]
fn smooth_l1(sharpness: &Sharpness, data: Expr) -> Expr {
    let curvature = sharpness.scalar.powi(2);
    let is_far = data.abs().gt(1.0 / curvature);
    is_far.select(data.abs() - 0.5 / curvature, data.square() * (0.5 * curvature))
}

#[derive(Params)]
struct Clip {
    /// The lowest value.
    #[param(type_info = "float, required")]
    a_min: Literal,
    /// The highest value.
    #[param(type_info = "float, required")]
    a_max: Literal,
}

/// Limits each element to the range from `a_min` to `a_max`.
#[operator(aliases = ["_npi_clip", "_sparse_clip"])]
fn clip(range: &Clip, data: Expr) -> Expr {
    // A limit that is not whole would have integers computed as floats, which rounds large ones.
    let limit = |number: Literal| match data.dtype() {
        dtype if dtype.is_float() || dtype == DType::BOOL || number.as_f64().is_nan() => number,
        _ => Literal::Integer(number.whole().unwrap_or(number.as_f64() as i64)),
    };
    data.clamp(limit(range.a_min), limit(range.a_max))
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn relu_passes_nan_on() {
        let out = &Case::new("relu").input(&[3], &[f32::NAN, -1.0, 2.0]).run().unwrap()[0];
        assert!(out[0].is_nan());
        assert_eq!([out[1], out[2]], [0.0, 2.0]);
    }

    #[test]
    fn rint_takes_halves_down() {
        let out = Case::new("rint").input(&[4], &[1.5f32, -1.5, 2.6, -0.4]).run().unwrap();
        assert_eq!(out[0].as_slice().unwrap(), [1.0, -2.0, 3.0, 0.0]);
    }
}
