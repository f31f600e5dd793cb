//! The row function of each primitive, in each compute type.

use std::mem::MaybeUninit;

use remx_sdk::expr::{Primitive as P, Scalar};
use remx_sdk::simd::{
    Level, MAX_LANES, Simd, Twice, Vector, hint_all, interleaved, math, vectorized,
};
use remx_sdk::{DType, Element};

use super::{blocks, conversions};

/// Stands for the primitive that returns its operand. Inputs are loaded, so their code is free.
pub const COPY: P = P::INPUT;
/// Two primitives in one pass, as `(a + b) * c`. Each still rounds its result.
const ADD_MUL: P = P(1000);
const SUB_MUL: P = P(1001);
const MUL_MUL: P = P(1002);
const MUL_ADD: P = P(1003);

/// The values of one term across a tile.
#[derive(Clone, Copy)]
pub struct Operand<T> {
    pub values: *const T,
    /// All are equal, and only `MAX_LANES` of them are stored.
    pub is_uniform: bool,
}

impl<T> Operand<T> {
    #[inline(always)]
    pub fn at(self, index: usize) -> *const T {
        self.values.wrapping_add(index & usize::from(self.is_uniform).wrapping_sub(1))
    }
}

/// One primitive applied across a tile.
pub struct Row<T> {
    pub level: Level,
    pub primitive: P,
    /// Those past the primitive's arity repeat the first.
    pub operands: [Operand<T>; 3],
    pub out: *mut T,
    pub len: usize,
    /// As many values to fetch meanwhile. It need not be valid.
    pub ahead: *const T,
    /// Whether `out` is aligned for vectors, and may be written past the caches.
    pub streams: bool,
}

/// To call one, `out` and the operands must have `len` values, and overlap only exactly.
pub type RowFunction<T> = unsafe fn(&Row<T>);

/// A type that formulas are computed in.
pub trait Computed: Scalar {
    fn row_function(primitive: P) -> RowFunction<Self>;

    /// The primitive, if there is one, that is `second(first(a, b), c)`, where `second` commutes.
    fn pair(_first: P, _second: P) -> Option<P> {
        None
    }

    /// # Safety
    /// As [`Element::load`].
    unsafe fn widen(level: Level, dtype: DType, source: *const u8, out: &mut [Self]) {
        // SAFETY: the caller's promise.
        unsafe { conversions::widen(level, dtype, source, out) }
    }

    /// # Safety
    /// As [`Element::store`].
    unsafe fn narrow(level: Level, values: &[Self], dtype: DType, target: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { conversions::narrow(level, values, dtype, target) }
    }
}

/// Roughly how many cycles a primitive takes for eight values.
pub const fn cost(primitive: P) -> usize {
    match primitive {
        P::DIV | P::SQRT => 6,
        P::EXP | P::EXPM1 | P::LN | P::LN1P | P::TANH | P::SIGMOID | P::ERF => 20,
        P::SIN | P::COS => 25,
        ADD_MUL | SUB_MUL | MUL_MUL | MUL_ADD => 2,
        P::MOD => 200,
        P::POW | P::ATAN2 | P::HYPOT => 60,
        _ if primitive.0 <= P::ROUND_EVEN.0 => 2,
        _ if primitive.0 <= P::ATANH.0 => 60,
        _ => 200,
    }
}

/// # Safety
/// See [`RowFunction`].
pub unsafe fn one_by_one<T: Scalar>(row: &Row<T>) {
    let [a, b, c] = row.operands;
    for i in 0..row.len {
        // SAFETY: `i` is inside the tile.
        unsafe { *row.out.add(i) = T::apply(row.primitive, *a.at(i), *b.at(i), *c.at(i)) };
    }
}

impl Computed for f64 {
    fn row_function(primitive: P) -> RowFunction<Self> {
        blocks::of_f64(primitive)
    }
}

impl Computed for i64 {
    fn row_function(primitive: P) -> RowFunction<Self> {
        blocks::of_i64(primitive)
    }
}

#[inline(always)]
pub fn apply<S: Simd, const CODE: u32>(
    s: S,
    a: S::Vector,
    b: S::Vector,
    c: S::Vector,
) -> S::Vector {
    let (zero, one) = (s.splat(0.0), s.splat(1.0));
    match P(CODE) {
        COPY => a,
        P::ADD => a + b,
        P::SUB => a - b,
        P::MUL => a * b,
        P::DIV => a / b,
        ADD_MUL => (a + b) * c,
        SUB_MUL => (a - b) * c,
        MUL_MUL => a * b * c,
        MUL_ADD => a * b + c,
        P::MAX => Vector::select(a.ne(a), a, a.max_or(b)),
        P::MIN => Vector::select(a.ne(a), a, a.min_or(b)),
        P::EQ => Vector::select(a.eq(b), one, zero),
        P::NE => Vector::select(a.ne(b), one, zero),
        P::LT => Vector::select(a.lt(b), one, zero),
        P::LE => Vector::select(a.le(b), one, zero),
        P::SELECT => Vector::select(a.ne(zero), b, c),
        P::NEG => a ^ s.splat(-0.0),
        P::ABS => math::abs(s, a),
        P::FLOOR => a.floor(),
        P::CEIL => a.ceil(),
        P::TRUNC => a.trunc(),
        // Adding a whole half would carry the largest number below one half up to 1.
        P::ROUND => (a + (s.splat(0.5f32.next_down()) | math::sign_bit(s, a))).trunc(),
        P::ROUND_EVEN => a.round_ties_even(),
        P::SQRT => a.sqrt(),
        P::EXP => math::exp(s, a),
        P::EXPM1 => math::exp_m1(s, a),
        P::LN => math::ln(s, a),
        P::LN1P => math::ln_1p(s, a),
        P::TANH => math::tanh(s, a),
        P::SIGMOID => math::sigmoid(s, a),
        P::ERF => math::erf(s, a),
        P::SIN => math::sin(s, a),
        P::COS => math::cos(s, a),
        P::TAN => math::sin(s, a) / math::cos(s, a),
        _ => unreachable!("the primitive has no vector form"),
    }
}

/// # Safety
/// See [`RowFunction`].
unsafe fn in_vectors<const CODE: u32>(row: &Row<f32>) {
    const UNROLLED: usize = 4;
    #[inline(always)]
    unsafe fn kernel<S: Simd, const CODE: u32>(s: S, row: &Row<f32>) {
        let ([a, b, c], out, rest) = (row.operands, row.out, row.len % S::LANES);
        let (whole, ahead, streams) = (row.len - rest, row.ahead, row.streams);
        // SAFETY: every lane is inside the tile, and a uniform operand has a whole vector.
        unsafe {
            // A cheap primitive on values in the cache would spend half of its time on the loop.
            let mut first = 0;
            if const { cost(P(CODE)) <= cost(P::DIV) } && !streams && ahead == out {
                let [a_step, b_step, c_step] =
                    row.operands.map(|it| usize::from(!it.is_uniform) * S::LANES);
                let (mut a, mut b, mut c) = (a.values, b.values, c.values);
                while first + UNROLLED * S::LANES <= whole {
                    for _ in 0..UNROLLED {
                        apply::<S, CODE>(s, s.read(a), s.read(b), s.read(c)).write(out.add(first));
                        (a, b, c) = (a.add(a_step), b.add(b_step), c.add(c_step));
                        first += S::LANES;
                    }
                }
            }
            for i in (first..whole).step_by(S::LANES) {
                hint_all(ahead.wrapping_add(i), S::LANES);
                let value = apply::<S, CODE>(s, s.read(a.at(i)), s.read(b.at(i)), s.read(c.at(i)));
                if streams { value.stream(out.add(i)) } else { value.write(out.add(i)) }
            }
            if rest > 0 {
                let (a, b) = (s.read_first(a.at(whole), rest), s.read_first(b.at(whole), rest));
                apply::<S, CODE>(s, a, b, s.read_first(c.at(whole), rest))
                    .write_first(out.add(whole), rest);
            }
        }
    }
    if const { !matches!(P(CODE), P::EXP | P::EXPM1 | P::LN | P::LN1P | P::TANH | P::SIGMOID | P::ERF) }
    {
        // SAFETY: the caller's promise.
        return interleaved!(row.level, s => unsafe { kernel::<_, CODE>(s, row) });
    }
    // These are long chains of steps, so even the widest vectors go in pairs.
    let (mut operands, repeated) = (row.operands, &mut MaybeUninit::uninit());
    if operands[0].is_uniform {
        // SAFETY: it has a value.
        operands[0].values =
            repeated.write([unsafe { *operands[0].values }; 2 * MAX_LANES]).as_ptr();
    }
    let row = &Row { operands: [operands[0]; 3], ..*row };
    // SAFETY: the caller's promise, and a uniform operand now has a whole pair.
    vectorized!(row.level, s => unsafe { kernel::<_, CODE>(Twice::of(s), row) })
}

/// Multiplies for a small whole exponent, as in the cube of GELU.
///
/// # Safety
/// See [`RowFunction`].
unsafe fn power(row: &Row<f32>) {
    let [base, exponent, _] = row.operands;
    // SAFETY: the caller's promise, and every lane is inside the tile.
    unsafe {
        let count = *exponent.values;
        if !(exponent.is_uniform && [1.0, 2.0, 3.0, 4.0].contains(&count)) {
            return blocks::of_f32(P::POW)(row);
        }
        vectorized!(row.level, s => for at in (0..row.len).step_by(s.lanes()) {
            let lanes = s.lanes().min(row.len - at);
            let base = s.read_some(base.at(at), lanes);
            let mut product = base;
            for _ in 1..count as usize {
                product = product * base;
            }
            s.write_some(product, row.out.add(at), lanes);
        })
    }
}

impl Computed for f32 {
    fn row_function(primitive: P) -> RowFunction<Self> {
        macro_rules! specialised {
            ($($name:ident)*) => {
                match primitive {
                    $(P::$name => in_vectors::<{ P::$name.0 }>,)*
                    ADD_MUL => in_vectors::<{ ADD_MUL.0 }>,
                    SUB_MUL => in_vectors::<{ SUB_MUL.0 }>,
                    MUL_MUL => in_vectors::<{ MUL_MUL.0 }>,
                    MUL_ADD => in_vectors::<{ MUL_ADD.0 }>,
                    P::POW => power,
                    _ => blocks::of_f32(primitive),
                }
            };
        }
        specialised!(INPUT ADD SUB MUL DIV MAX MIN EQ NE LT LE SELECT NEG ABS FLOOR CEIL TRUNC ROUND
            ROUND_EVEN SQRT EXP EXPM1 LN LN1P TANH SIGMOID ERF SIN COS TAN)
    }

    fn pair(first: P, second: P) -> Option<P> {
        match (first, second) {
            (P::ADD, P::MUL) => Some(ADD_MUL),
            (P::SUB, P::MUL) => Some(SUB_MUL),
            (P::MUL, P::MUL) => Some(MUL_MUL),
            (P::MUL, P::ADD) => Some(MUL_ADD),
            _ => None,
        }
    }

    unsafe fn widen(level: Level, dtype: DType, source: *const u8, out: &mut [Self]) {
        // SAFETY: the caller's promise, and each arm reads the type of its `dtype`.
        unsafe {
            match dtype {
                DType::I8 | DType::U8 => vectorized!(level, s => {
                    for (at, out) in (0..).step_by(s.lanes()).zip(out.chunks_mut(s.lanes())) {
                        s.store(s.read_some_bytes(source.add(at), dtype == DType::I8, out.len()), out);
                    }
                }),
                _ => Self::load(dtype, source, out),
            }
        }
    }

    unsafe fn narrow(level: Level, values: &[Self], dtype: DType, target: *mut u8) {
        // SAFETY: the caller's promise, and each arm writes the type of its `dtype`.
        unsafe {
            match dtype {
                // From 2^63 on the definition gives all ones, and the instructions give 0.
                DType::I8 | DType::U8
                    if values.iter().fold(false, |any, &x| any | (x >= i64::MAX as f32)) =>
                {
                    Self::store(values, dtype, target)
                }
                DType::I8 | DType::U8 => vectorized!(level, s => {
                    for (at, values) in (0..).step_by(s.lanes()).zip(values.chunks(s.lanes())) {
                        s.write_some_bytes(s.load(values), target.add(at), values.len());
                    }
                }),
                _ => Self::store(values, dtype, target),
            }
        }
    }
}
