//! Functions of two elements, and the names of each one's forms.

use remx_sdk::prelude::*;

use super::binary::{Broadcast, Elementwise, Function, WithScalar};

type Scalar<F> = WithScalar<F, false>;
type ScalarFirst<F> = WithScalar<F, true>;

/// A form's inputs, and what it adds to the function's docs.
#[rustfmt::skip]
macro_rules! form {
    (Elementwise $doc:literal) => { (["lhs", "rhs"], concat!($doc, " `a` is from `lhs` and `b` from `rhs`, which have one shape.")) };
    (Broadcast $doc:literal) => { (["lhs", "rhs"], concat!($doc, " `a` is from `lhs` and `b` from `rhs`, which are broadcast.")) };
    (Scalar $doc:literal) => { (["data"], concat!($doc, " `a` is from `data`, and `b` is `scalar`.")) };
    (ScalarFirst $doc:literal) => { (["data"], concat!($doc, " `a` is `scalar`, and `b` is from `data`.")) };
}

macro_rules! functions {
    (predicates: $predicate:literal, promotes: $promotes:literal; $(
        #[doc = $doc:literal] |$a:ident, $b:ident $(, $dtype:ident)?| $body:expr => $($form:ident $name:literal $aliases:tt),+;
    )+) => {$(
        const _: () = {
            struct This;

            impl Function for This {
                const IS_PREDICATE: bool = $predicate;
                const PROMOTES: bool = $promotes;

                fn apply($a: Expr, $b: Expr, _dtype: DType) -> Expr {
                    $(let $dtype = _dtype;)?
                    $body
                }
            }

            register!(|offers| {$(
                let (inputs, doc) = form!($form $doc);
                let definition = Definition::new($name).doc(doc.trim()).inputs(inputs);
                offers.operator::<$form<This>>(definition.aliases($aliases));
            )+});
        };
    )+};
}

functions! {
    predicates: false, promotes: false;

    /// `a + b`.
    |a, b| a + b =>
        Elementwise "elemwise_add" ["_Plus", "_add", "_plus", "_sparse_elemwise_add"],
        Elementwise "_grad_add" [],
        Broadcast "broadcast_add" ["broadcast_plus", "_sparse_broadcast_add", "_sparse_broadcast_plus"],
        Scalar "_plus_scalar" ["_PlusScalar"];
    /// `a - b`.
    |a, b| a - b =>
        Elementwise "elemwise_sub" ["_Minus", "_minus", "_sub", "_sparse_elemwise_sub"],
        Broadcast "broadcast_sub" ["broadcast_minus", "_sparse_broadcast_minus", "_sparse_broadcast_sub"],
        Scalar "_minus_scalar" ["_MinusScalar"],
        ScalarFirst "_rminus_scalar" ["_RMinusScalar"];
    /// `a * b`.
    |a, b| a * b =>
        Elementwise "elemwise_mul" ["_Mul", "_mul", "_sparse_elemwise_mul"],
        Broadcast "broadcast_mul" ["_sparse_broadcast_mul"],
        Scalar "_mul_scalar" ["_MulScalar"];
    /// `a / b`. For integers it is rounded towards zero, and is 0 if `b` is.
    |a, b| a / b =>
        Elementwise "elemwise_div" ["_Div", "_div", "_sparse_elemwise_div"],
        Broadcast "broadcast_div" ["_sparse_broadcast_div"],
        Scalar "_div_scalar" ["_DivScalar"],
        ScalarFirst "_rdiv_scalar" ["_RDivScalar"];
    /// The remainder of `a / b`, with the sign of `b`, or 0 if `b` is 0. Integers get no gradient.
    |a, b, dtype| if dtype.is_float() { a.modulo(b) } else { a.modulo(b).detach() } =>
        Elementwise "_mod" ["_Mod"],
        Broadcast "broadcast_mod" [],
        Scalar "_mod_scalar" ["_ModScalar"],
        ScalarFirst "_rmod_scalar" ["_RModScalar"];
    /// `a` to the power of `b`.
    |a, b| a.pow(b) =>
        Elementwise "_power" ["_Power"],
        Broadcast "broadcast_power" [],
        Scalar "_power_scalar" ["_PowerScalar"],
        ScalarFirst "_rpower_scalar" ["_RPowerScalar"];
    /// `sqrt(a * a + b * b)`.
    |a, b| a.hypot(b) =>
        Elementwise "_hypot" ["_Hypot"],
        Broadcast "broadcast_hypot" [],
        Scalar "_hypot_scalar" ["_HypotScalar", "_npi_hypot_scalar"];
}

functions! {
    predicates: false, promotes: true;

    /// The larger of `a` and `b`.
    |a, b| a.max(b) =>
        Elementwise "_maximum" ["_Maximum"],
        Broadcast "broadcast_maximum" ["_npi_maximum"],
        Scalar "_maximum_scalar" ["_MaximumScalar", "_npi_maximum_scalar"];
    /// The smaller of `a` and `b`.
    |a, b| a.min(b) =>
        Elementwise "_minimum" ["_Minimum"],
        Broadcast "broadcast_minimum" ["_npi_minimum"],
        Scalar "_minimum_scalar" ["_MinimumScalar", "_npi_minimum_scalar"];
}

functions! {
    predicates: true, promotes: false;

    /// 1 where `a == b`, else 0.
    |a, b| a.eq(b) =>
        Elementwise "_equal" ["_Equal"],
        Broadcast "broadcast_equal" [],
        Scalar "_equal_scalar" ["_EqualScalar"];
    /// 1 where `a != b`, else 0.
    |a, b| a.ne(b) =>
        Elementwise "_not_equal" ["_Not_Equal"],
        Broadcast "broadcast_not_equal" [],
        Scalar "_not_equal_scalar" ["_NotEqualScalar"];
    /// 1 where `a > b`, else 0.
    |a, b| a.gt(b) =>
        Elementwise "_greater" ["_Greater"],
        Broadcast "broadcast_greater" [],
        Scalar "_greater_scalar" ["_GreaterScalar"];
    /// 1 where `a >= b`, else 0.
    |a, b| a.ge(b) =>
        Elementwise "_greater_equal" ["_Greater_Equal"],
        Broadcast "broadcast_greater_equal" [],
        Scalar "_greater_equal_scalar" ["_GreaterEqualScalar"];
    /// 1 where `a < b`, else 0.
    |a, b| a.lt(b) =>
        Elementwise "_lesser" ["_Lesser"],
        Broadcast "broadcast_lesser" [],
        Scalar "_lesser_scalar" ["_LesserScalar"];
    /// 1 where `a <= b`, else 0.
    |a, b| a.le(b) =>
        Elementwise "_lesser_equal" ["_Lesser_Equal"],
        Broadcast "broadcast_lesser_equal" [],
        Scalar "_lesser_equal_scalar" ["_LesserEqualScalar"];
    /// 1 where neither `a` nor `b` is 0, else 0.
    |a, b| a.ne(0) * b.ne(0) =>
        Elementwise "_logical_and" ["_Logical_And"],
        Broadcast "broadcast_logical_and" [],
        Scalar "_logical_and_scalar" ["_LogicalAndScalar"];
    /// 0 where both `a` and `b` are 0, else 1.
    |a, b| a.ne(0).max(b.ne(0)) =>
        Elementwise "_logical_or" ["_Logical_Or"],
        Broadcast "broadcast_logical_or" [],
        Scalar "_logical_or_scalar" ["_LogicalOrScalar"];
    /// 1 where exactly one of `a` and `b` is 0, else 0.
    |a, b| a.ne(0).ne(b.ne(0)) =>
        Elementwise "_logical_xor" ["_Logical_Xor"],
        Broadcast "broadcast_logical_xor" [],
        Scalar "_logical_xor_scalar" ["_LogicalXorScalar"];
}
