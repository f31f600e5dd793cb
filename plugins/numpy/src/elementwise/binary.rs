//! Functions of two elements, which may have different types.

use std::marker::PhantomData;

use remx_sdk::prelude::*;
use remx_tensor_spec::Scalar;

use crate::types;

/// The type of a function's result.
#[derive(Clone, Copy, PartialEq)]
enum Gives {
    /// That in which the operands meet.
    Joint,
    /// The same, but two booleans are refused.
    Number,
    /// The same, but float64 for integers to a negative power, which NumPy refuses.
    Power,
    /// The same if that is a float, else float32.
    Float,
    Boolean,
}

impl Gives {
    fn of(self, joint: DType) -> DType {
        match self {
            Self::Joint | Self::Number | Self::Power => joint,
            Self::Float => types::as_float(joint),
            Self::Boolean => DType::BOOL,
        }
    }

    fn for_arrays(self, types: &mut Types) -> Result<()> {
        let is_open = |port| types.get(port).is_none();
        let has_float =
            [In(0), In(1)].iter().any(|&port| types.get(port).is_some_and(DType::is_float));
        if self == Self::Float && !has_float && (is_open(In(0)) || is_open(In(1))) {
            return Ok(());
        }
        match (types::of_inputs(types), self) {
            (Some(DType::BOOL), Self::Number) => bail!("lhs and rhs cannot both be booleans"),
            (Some(joint), _) => types::set_result(types, self.of(joint)),
            (None, Self::Boolean) => types::boolean(types),
            (None, _) => types.all_same(),
        }
    }
}

trait Function: Send + Sync + 'static {
    const GIVES: Gives;

    fn apply(a: Expr, b: Expr, result: DType) -> Expr;
}

/// On two arrays that broadcast.
#[derive(Params)]
struct Arrays<F>(#[param(skip)] PhantomData<F>);

#[operator]
impl<F: Function> Operator for Arrays<F> {
    fn types(&self, types: &mut Types) -> Result<()> {
        F::GIVES.for_arrays(types)
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        let joint = types::promoted(inputs[0].dtype(), inputs[1].dtype());
        vec![F::apply(inputs[0], inputs[1], F::GIVES.of(joint))]
    }
}

/// On an array and a number, which is the second operand unless `FIRST`.
#[derive(Params)]
struct WithScalar<F, const FIRST: bool>(Scalar, #[param(skip)] PhantomData<F>);

impl<F: Function, const FIRST: bool> WithScalar<F, FIRST> {
    fn result(&self, dtype: DType, is_int: bool) -> DType {
        match F::GIVES {
            Gives::Float | Gives::Boolean => F::GIVES.of(dtype),
            _ if dtype.is_float() => dtype,
            Gives::Power if self.0.scalar.as_f64() < 0.0 => DType::F64,
            _ if is_int => types::with_number(dtype, self.0.scalar),
            _ => DType::F64,
        }
    }
}

#[operator]
impl<F: Function, const FIRST: bool> Operator for WithScalar<F, FIRST> {
    fn types(&self, types: &mut Types) -> Result<()> {
        // As in MXNet, integers can be multiplied by 2.0 in place.
        let is_int = self.0.is_int || types.get(Out(0)).is_some_and(|dtype| !dtype.is_float());
        types::at_least_from_input(types, &|dtype| self.result(dtype, is_int))
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        let (data, dtype) = (inputs[0], inputs[0].dtype());
        let is_compared = F::GIVES == Gives::Boolean;
        let scalar = if is_compared { self.0.compared_with(dtype) } else { self.0.scalar }.into();
        let (a, b) = if FIRST { (scalar, data) } else { (data, scalar) };
        vec![F::apply(a, b, self.result(dtype, self.0.is_int))]
    }
}

type Named<F> = Arrays<F>;
type Second<F> = WithScalar<F, false>;
type First<F> = WithScalar<F, true>;

/// A form's inputs, and what it adds to the function's docs.
#[rustfmt::skip]
macro_rules! form {
    (Arrays $doc:literal) => { (["lhs", "rhs"], concat!($doc, " `a` is from `lhs` and `b` from `rhs`, which are broadcast.")) };
    (Named $doc:literal) => { (["x1", "x2"], concat!($doc, " `a` is from `x1` and `b` from `x2`, which are broadcast.")) };
    (Second $doc:literal) => { (["data"], concat!($doc, " `a` is from `data`, and `b` is `scalar`.")) };
    (First $doc:literal) => { (["data"], concat!($doc, " `a` is `scalar`, and `b` is from `data`.")) };
}

macro_rules! functions {
    ($(
        #[doc = $doc:literal]
        $gives:ident |$a:ident, $b:ident $(, $result:ident)?| $body:expr => $($form:ident $name:literal),+;
    )+) => {$(
        const _: () = {
            struct This;

            impl Function for This {
                const GIVES: Gives = Gives::$gives;

                fn apply($a: Expr, $b: Expr, _result: DType) -> Expr {
                    $(let $result = _result;)?
                    $body
                }
            }

            register!(|offers| {$(
                let (inputs, doc) = form!($form $doc);
                offers.operator::<$form<This>>(Definition::new($name).doc(doc.trim()).inputs(inputs));
            )+});
        };
    )+};
}

functions! {
    /// `a + b`.
    Joint |a, b| a + b => Arrays "_npi_add", Second "_npi_add_scalar";
    /// `a - b`.
    Number |a, b| a - b =>
        Arrays "_npi_subtract", Second "_npi_subtract_scalar", First "_npi_rsubtract_scalar";
    /// `a * b`.
    Joint |a, b| a * b => Arrays "_npi_multiply", Second "_npi_multiply_scalar";
    /// `a / b`. For integers it is float32.
    Float |a, b| a / b =>
        Arrays "_npi_true_divide", Second "_npi_true_divide_scalar", First "_npi_rtrue_divide_scalar";
    /// The remainder of `a / b`, with the sign of `b`. Integers get no gradient.
    Joint |a, b, result| match result.is_float() {
        true => b.eq(0).select(f64::NAN, a.modulo(b)),
        false => a.modulo(b).detach(),
    } => Arrays "_npi_mod", Second "_npi_mod_scalar", First "_npi_rmod_scalar";
    /// `a` to the power of `b`.
    Power |a, b| a.pow(b) => Second "_npi_power_scalar";
    /// `a` with the sign of `b`.
    Float |a, b| {
        // The reciprocal shows the sign of a zero.
        (b + b.recip()).lt(0).select(-a.abs(), a.abs())
    } => Arrays "_npi_copysign", Second "_npi_copysign_scalar", First "_npi_rcopysign_scalar";
    /// `a` times 2 to the power of `b`.
    Float |a, b| {
        // In two steps, since the power alone may be out of range where the product is not.
        let (half, power) = ((b * 0.5).trunc(), |exponent: Expr| Expr::from(0.5).pow(-exponent));
        a.mul_no_nan(power(half)).mul_no_nan(power(b - half))
    } =>
        Arrays "_npi_ldexp", Second "_npi_ldexp_scalar", First "_npi_rldexp_scalar";
    /// The angle of the point with the ordinate `a` and the abscissa `b`, in radians.
    Float |a, b| a.atan2(b) =>
        Named "_npi_arctan2", Second "_npi_arctan2_scalar", First "_npi_rarctan2_scalar";
    /// `sqrt(a * a + b * b)`.
    Float |a, b| a.hypot(b) => Named "_npi_hypot";

    /// `a == b`.
    Boolean |a, b| a.eq(b) => Arrays "_npi_equal", Second "_npi_equal_scalar";
    /// `a != b`.
    Boolean |a, b| a.ne(b) => Arrays "_npi_not_equal", Second "_npi_not_equal_scalar";
    /// `a > b`.
    Boolean |a, b| a.gt(b) => Arrays "_npi_greater", Second "_npi_greater_scalar";
    /// `a >= b`.
    Boolean |a, b| a.ge(b) => Arrays "_npi_greater_equal", Second "_npi_greater_equal_scalar";
    /// `a < b`.
    Boolean |a, b| a.lt(b) => Arrays "_npi_less", Second "_npi_less_scalar";
    /// `a <= b`.
    Boolean |a, b| a.le(b) => Arrays "_npi_less_equal", Second "_npi_less_equal_scalar";
}
