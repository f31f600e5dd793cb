//! [`Expr`], and the list of terms that arithmetic on it records.

use std::cell::{Cell, RefCell};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};
use std::sync::atomic::{AtomicU32, Ordering};

use remx_abi::{DType, Primitive, Term};

/// A symbolic scalar. Arithmetic on it records a formula, and numbers mix in freely.
///
/// Comparisons give 1 or 0. The formula is computed in one type for all of its terms:
/// see [`Formula::compute_type`](super::Formula::compute_type). An `Expr` is valid only
/// while its formula is being written.
#[derive(Clone, Copy, Debug)]
pub struct Expr {
    node: u32,
    trace: u32,
}

#[derive(Clone, Debug)]
pub(super) enum Node {
    Term(Term),
    /// Has `value`, and these derivatives in place of its own.
    Overridden {
        value: Expr,
        derivatives: Vec<(Expr, Expr)>,
    },
}

#[derive(Default)]
pub(super) struct Trace {
    pub nodes: Vec<Node>,
    pub input_types: Vec<DType>,
}

impl Trace {
    /// For each node, whether the results, or the overridden derivatives that are kept, need it.
    pub fn needed_for(&self, results: &[Expr], keeps_overrides: bool) -> Vec<bool> {
        let mut needed = vec![false; self.nodes.len()];
        results.iter().for_each(|result| needed[result.index()] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            match node {
                _ if !needed[index] => {}
                Node::Term(term) => {
                    term.arguments().iter().for_each(|&i| needed[i as usize] = true)
                }
                Node::Overridden { value, derivatives } => {
                    let derivatives = derivatives.iter().filter(|_| keeps_overrides);
                    let derivatives = derivatives.flat_map(|(to, derivative)| [to, derivative]);
                    derivatives.chain([value]).for_each(|expr| needed[expr.index()] = true);
                }
            }
        }
        needed
    }
}

thread_local! {
    static TRACES: RefCell<Vec<Trace>> = const { RefCell::new(Vec::new()) };
    /// The number of the innermost trace, or 0.
    static CURRENT: Cell<u32> = const { Cell::new(0) };
}

impl Expr {
    /// A node of the current trace.
    pub(super) fn at(node: u32) -> Self {
        Self { node, trace: CURRENT.get() }
    }

    #[track_caller]
    pub(super) fn index(self) -> usize {
        assert!(
            self.trace == CURRENT.get(),
            "this Expr belongs to another formula; keep the numbers, and make it again in each call"
        );
        self.node as usize
    }
}

#[track_caller]
pub(super) fn with_trace<R>(action: impl FnOnce(&mut Trace) -> R) -> R {
    assert!(CURRENT.get() != 0, "an Expr is used only in a formula, such as that of `map`");
    TRACES.with_borrow_mut(|traces| action(traces.last_mut().expect("a trace is current")))
}

/// Runs `body` with a new trace. Input `i` is node `i`.
pub(super) fn record<R>(input_types: &[DType], body: impl FnOnce(&[Expr]) -> R) -> R {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    struct Close(u32);
    impl Drop for Close {
        fn drop(&mut self) {
            TRACES.with_borrow_mut(Vec::pop);
            CURRENT.set(self.0);
        }
    }
    let trace = Trace { nodes: Vec::with_capacity(32), input_types: input_types.to_vec() };
    TRACES.with_borrow_mut(|traces| traces.push(trace));
    let _close = Close(CURRENT.replace(COUNT.fetch_add(2, Ordering::Relaxed) | 1));
    let input = |index| push_term(Primitive::INPUT, [index as u32, 0, 0], 0.0);
    body(&(0..input_types.len()).map(input).collect::<Vec<_>>())
}

#[track_caller]
fn push(node: Node) -> Expr {
    with_trace(|trace| {
        trace.nodes.push(node);
        Expr::at(trace.nodes.len() as u32 - 1)
    })
}

#[track_caller]
pub(super) fn push_term(primitive: Primitive, operands: [u32; 3], constant: f64) -> Expr {
    push(Node::Term(Term { primitive, operands, constant }))
}

macro_rules! unary {
    ($($method:ident = $primitive:ident),*) => {$(
        #[doc = concat!("See [`Primitive::", stringify!($primitive), "`].")]
        #[track_caller]
        pub fn $method(self) -> Self {
            Self::apply(Primitive::$primitive, &[self])
        }
    )*};
}

macro_rules! binary {
    ($($method:ident = $primitive:ident),*) => {$(
        #[doc = concat!("See [`Primitive::", stringify!($primitive), "`].")]
        #[track_caller]
        pub fn $method(self, other: impl Into<Self>) -> Self {
            Self::apply(Primitive::$primitive, &[self, other.into()])
        }
    )*};
}

impl Expr {
    /// A primitive, with as many operands as it takes.
    #[track_caller]
    pub fn apply(primitive: Primitive, operands: &[Self]) -> Self {
        assert!(!operands.is_empty() && operands.len() == primitive.arity());
        let mut indices = [0; 3];
        for (index, operand) in indices.iter_mut().zip(operands) {
            *index = operand.index() as u32;
        }
        push_term(primitive, indices, 0.0)
    }

    unary! {
        abs = ABS, floor = FLOOR, ceil = CEIL, trunc = TRUNC, round = ROUND, round_even = ROUND_EVEN,
        sqrt = SQRT, cbrt = CBRT, exp = EXP, exp_m1 = EXPM1, ln = LN, ln_1p = LN1P, log2 = LOG2,
        log10 = LOG10, sin = SIN, cos = COS, tan = TAN, asin = ASIN, acos = ACOS, atan = ATAN,
        sinh = SINH, cosh = COSH, tanh = TANH, asinh = ASINH, acosh = ACOSH, atanh = ATANH,
        sigmoid = SIGMOID, erf = ERF, erfinv = ERFINV, gamma = GAMMA, ln_gamma = LN_GAMMA,
        digamma = DIGAMMA, round_to_f16 = ROUND_TO_F16, round_to_bf16 = ROUND_TO_BF16
    }

    binary! {
        modulo = MOD, pow = POW, max = MAX, min = MIN, eq = EQ, ne = NE, lt = LT, le = LE,
        atan2 = ATAN2, hypot = HYPOT
    }

    /// 1 where this is greater, else 0.
    pub fn gt(self, other: impl Into<Self>) -> Self {
        other.into().lt(self)
    }

    /// 1 where this is greater or equal, else 0.
    pub fn ge(self, other: impl Into<Self>) -> Self {
        other.into().le(self)
    }

    /// `then` where this is not 0, else `otherwise`.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::apply(Primitive::SELECT, &[self, then.into(), otherwise.into()])
    }

    pub fn square(self) -> Self {
        self * self
    }

    /// `1 / self`.
    pub fn recip(self) -> Self {
        1.0 / self
    }

    /// -1, 0 or 1; NaN for NaN.
    pub fn sign(self) -> Self {
        self.gt(0).select(1, self.lt(0).select(-1, self)).detach()
    }

    /// Limits it to a range. NaN stays NaN.
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// The product, but 0 where either factor is, even if the other is infinite or NaN. A gradient
    /// that is written with it keeps what has been masked out of the result.
    pub fn mul_no_nan(self, other: Self) -> Self {
        (self * other).zero_where_zero(&[self, other])
    }

    /// This product, but 0 where one of these `factors` of it is.
    pub(super) fn zero_where_zero(self, factors: &[Self]) -> Self {
        if factors.is_empty() {
            return self;
        }
        let masked = factors.iter().fold(self, |value, factor| factor.select(value, 0));
        // A product that was 0 anyway keeps its derivative.
        masked.with_derivatives([(self, self.eq(0).ge(masked.eq(0)))])
    }

    /// This value with its derivative overridden: each pair is an operand and the derivative with
    /// respect to it. A derivative may use the value itself, and then the inputs need not be kept.
    /// Where a comparison in a derivative fails, or it selects 0, no gradient passes, not even NaN.
    pub fn with_derivatives(self, derivatives: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let derivatives: Vec<_> = derivatives.into_iter().collect();
        derivatives
            .iter()
            .flat_map(|&pair| <[_; 2]>::from(pair))
            .chain([self])
            .for_each(|it| _ = it.index());
        push(Node::Overridden { value: self, derivatives })
    }

    /// This value, through which no gradient flows.
    pub fn detach(self) -> Self {
        self.with_derivatives([])
    }

    /// The type that an input is stored in.
    #[track_caller]
    pub fn dtype(self) -> DType {
        let index = self.index();
        with_trace(|trace| trace.input_types.get(index).copied()).expect("only an input has a type")
    }
}

impl From<f64> for Expr {
    fn from(constant: f64) -> Self {
        push_term(Primitive::CONSTANT, [0; 3], constant)
    }
}

macro_rules! constants {
    ($($type:ty),*) => {$(
        impl From<$type> for Expr {
            fn from(constant: $type) -> Self {
                (constant as f64).into()
            }
        }
    )*};
}
constants!(f32, i32, i64, usize);

impl Neg for Expr {
    type Output = Self;
    fn neg(self) -> Self {
        Self::apply(Primitive::NEG, &[self])
    }
}

macro_rules! arithmetic {
    ($($trait:ident::$method:ident, $assign:ident::$assign_method:ident = $primitive:ident;)*) => {$(
        impl<R: Into<Expr>> $trait<R> for Expr {
            type Output = Expr;
            #[track_caller]
            fn $method(self, other: R) -> Expr {
                Expr::apply(Primitive::$primitive, &[self, other.into()])
            }
        }

        impl<R: Into<Expr>> $assign<R> for Expr {
            #[track_caller]
            fn $assign_method(&mut self, other: R) {
                *self = (*self).$method(other);
            }
        }

        // For one type of each kind: with more, that of `(1.0 - x).abs()` could not be inferred.
        arithmetic!($trait::$method for f64, i32);
    )*};
    ($trait:ident::$method:ident for $($number:ty),*) => {$(
        impl $trait<Expr> for $number {
            type Output = Expr;
            #[track_caller]
            fn $method(self, other: Expr) -> Expr {
                Expr::from(self).$method(other)
            }
        }
    )*};
}
arithmetic! {
    Add::add, AddAssign::add_assign = ADD;
    Sub::sub, SubAssign::sub_assign = SUB;
    Mul::mul, MulAssign::mul_assign = MUL;
    Div::div, DivAssign::div_assign = DIV;
}
