//! Row functions that are plain loops over blocks of one size, for the compiler to vectorise.

use std::mem::MaybeUninit;

use remx_sdk::expr::{Primitive as P, Scalar};
use remx_sdk::simd::math::double;
use remx_sdk::simd::{MAX_LANES, hint_all, vectorized};

use super::primitives::{Operand, Row, RowFunction, one_by_one};
use super::via_double::{
    acos, acosh, asin, asinh, atan2, atanh, cbrt, cosh, hypot, log2, log10, pow, sinh,
};

/// A uniform operand has a whole block.
type Block<T> = [T; MAX_LANES];

/// Calls `whole` with a row and a length in whole blocks: this row, and a padded copy of its rest.
///
/// # Safety
/// See [`RowFunction`].
unsafe fn padded<T: Scalar>(row: &Row<T>, whole: unsafe fn(&Row<T>, usize)) {
    let rest = row.len % MAX_LANES;
    let len = row.len - rest;
    // SAFETY: the caller's promise, and each copy is inside the tile and inside a block.
    unsafe {
        whole(row, len);
        if rest == 0 {
            return;
        }
        let mut blocks = [[T::one(); MAX_LANES]; 3];
        for (block, operand) in blocks.iter_mut().zip(row.operands) {
            operand.at(len).copy_to_nonoverlapping(block.as_mut_ptr(), rest);
        }
        let operands =
            blocks.each_ref().map(|it| Operand { values: it.as_ptr(), is_uniform: false });
        let mut last = MaybeUninit::<Block<T>>::uninit();
        let out = last.as_mut_ptr().cast();
        whole(&Row { operands, out, ..*row }, MAX_LANES);
        row.out.add(len).copy_from_nonoverlapping(out, rest);
    }
}

/// The row function of a formula on one element of each operand.
macro_rules! in_blocks {
    ($type:ty, |$a:pat_param, $b:pat_param, $c:pat_param| $formula:expr) => {{
        /// # Safety
        /// As for [`RowFunction`], with `len` values, which are whole blocks.
        unsafe fn whole(row: &Row<$type>, len: usize) {
            vectorized!(row.level, _s => {
                // As copies they stay in registers.
                let Row { operands, out, ahead, .. } = *row;
                for at in (0..len).step_by(MAX_LANES) {
                    // This also keeps the compiler from vectorising across blocks, with gathers.
                    hint_all(ahead.wrapping_add(at).cast(), size_of::<Block<$type>>() / size_of::<f32>());
                    let mut results = [<$type>::default(); MAX_LANES];
                    // SAFETY: the caller's promise.
                    let read = |i: usize| unsafe { operands[i].at(at).cast::<Block<$type>>().read() };
                    let blocks = [read(0), read(1), read(2)];
                    for lane in 0..MAX_LANES {
                        let ($a, $b, $c) = (blocks[0][lane], blocks[1][lane], blocks[2][lane]);
                        results[lane] = $formula;
                    }
                    // SAFETY: as above.
                    unsafe { out.add(at).cast::<Block<$type>>().write(results) };
                }
            })
        }
        /// # Safety
        /// See [`RowFunction`].
        unsafe fn any(row: &Row<$type>) {
            // SAFETY: the caller's promise.
            unsafe { padded(row, whole) }
        }
        any as RowFunction<$type>
    }};
}

/// A `match` on a primitive that gives its row function: by the definition for the first list, and
/// by a formula for the second.
macro_rules! row_functions {
    ($type:ty, $primitive:expr, [$($defined:ident)*], [$($name:ident => |$a:pat_param, $b:pat_param| $formula:expr,)*]) => {
        match $primitive {
            $(P::$defined => in_blocks!($type, |a, b, c| <$type>::apply(P::$defined, a, b, c)),)*
            $(P::$name => in_blocks!($type, |$a, $b, _| $formula),)*
            _ => one_by_one,
        }
    };
}

/// For the primitives that have no form on vectors of `f32`.
pub fn of_f32(primitive: P) -> RowFunction<f32> {
    row_functions!(f32, primitive, [], [
        POW => |a, b| pow(a.into(), b.into()) as f32,
        ATAN2 => |a, b| atan2(a.into(), b.into()) as f32,
        HYPOT => |a, b| hypot(a.into(), b.into()) as f32,
        CBRT => |a, _| cbrt(a.into()) as f32,
        LOG2 => |a, _| log2(a.into()) as f32,
        LOG10 => |a, _| log10(a.into()) as f32,
        ASIN => |a, _| asin(a.into()) as f32,
        ACOS => |a, _| acos(a.into()) as f32,
        ATAN => |a, _| atan2(a.into(), 1.0) as f32,
        SINH => |a, _| sinh(a.into()) as f32,
        COSH => |a, _| cosh(a.into()) as f32,
        ASINH => |a, _| asinh(a.into()) as f32,
        ACOSH => |a, _| acosh(a.into()) as f32,
        ATANH => |a, _| atanh(a.into()) as f32,
    ])
}

pub fn of_f64(primitive: P) -> RowFunction<f64> {
    row_functions!(f64, primitive,
        [ADD SUB MUL DIV MAX MIN EQ NE LT LE SELECT NEG ABS FLOOR CEIL TRUNC ROUND ROUND_EVEN SQRT],
        [
            INPUT => |a, _| a,
            EXP => |a, _| double::exp(a),
            EXPM1 => |a, _| double::exp_m1(a),
            LN => |a, _| double::ln(a),
            LN1P => |a, _| double::ln_1p(a),
            TANH => |a, _| double::tanh(a),
            SIGMOID => |a, _| double::sigmoid(a),
            ERF => |a, _| double::erf(a),
        ]
    )
}

pub fn of_i64(primitive: P) -> RowFunction<i64> {
    if let P::DIV | P::MOD = primitive {
        return divide;
    }
    row_functions!(i64, primitive, [ADD SUB MUL MAX MIN EQ NE LT LE SELECT NEG ABS], [
        INPUT => |a, _| a,
    ])
}

/// No instruction set divides vectors of integers, but `f64` divides those of 32 bits exactly.
///
/// # Safety
/// See [`RowFunction`].
unsafe fn divide(row: &Row<i64>) {
    #[inline(always)]
    fn quotient(a: i64, b: i64) -> i64 {
        let ratio = f64::from(a as i32) / f64::from(b as i32);
        // SAFETY: what does not fit, after a division by 0, is replaced.
        unsafe {
            (if ratio.abs() <= i32::MAX.into() { ratio } else { 0.0 })
                .to_int_unchecked::<i32>()
                .into()
        }
    }
    let is_narrow = |operand: &Operand<i64>| {
        let len = if operand.is_uniform { 1 } else { row.len };
        // SAFETY: the caller's promise.
        let values = unsafe { std::slice::from_raw_parts(operand.values, len) };
        vectorized!(row.level, _s => values.iter().fold(0, |all, x| all | x.unsigned_abs()) < 1 << 31)
    };
    let quotients = in_blocks!(i64, |a, b, _| quotient(a, b));
    let remainders = in_blocks!(i64, |a, b, _| {
        let rest = if b == 0 { 0 } else { a - quotient(a, b) * b };
        if (rest != 0) & ((rest < 0) != (b < 0)) { rest + b } else { rest }
    });
    let function = match row.primitive {
        _ if !row.operands[..2].iter().all(is_narrow) => one_by_one,
        P::DIV => quotients,
        _ => remainders,
    };
    // SAFETY: the caller's promise.
    unsafe { function(row) }
}
