//! Each instruction set against the definitions, on the values where CPUs differ.

use super::*;

const VALUES: [f32; 16] = [
    0.0,
    -0.0,
    f32::NAN,
    f32::INFINITY,
    f32::NEG_INFINITY,
    0.5,
    -1.5,
    2.5,
    255.9,
    -129.25,
    1e-40,
    8_388_609.0,
    3e9,
    -3e9,
    1e19,
    // The pair of least `i16`.
    f32::from_bits(0x8000_8000),
];

/// Checks an operation on every pair of [`VALUES`] against the portable level.
macro_rules! as_portable {
    ($s:ident, $a:ident, $b:ident => $($operation:expr),* $(,)?) => {$({
        let run = |level: Level, turn: usize| {
            let (mut out, mut other) = (VALUES, VALUES);
            other.rotate_left(turn);
            vectorized!(level, $s => $s.update(&mut out, [&other], |$a, [$b]| $operation));
            out.map(|x| if x.is_nan() { f32::NAN } else { x }.to_bits())
        };
        for level in Level::all() {
            for turn in 0..VALUES.len() {
                let expected = run(Level::Portable(portable::Portable), turn);
                assert_eq!(run(level, turn), expected, "{level:?}: {}", stringify!($operation));
            }
        }
    })*};
}

#[test]
fn comparisons_and_roundings_agree() {
    as_portable!(s, a, b =>
        a.min_or(b),
        a.max_or(b),
        Vector::select(a.lt(b), a, b),
        Vector::select(a.le(b), a, s.splat(7.0)),
        Vector::select(a.eq(b), s.splat(7.0), b),
        Vector::select(a.ne(b), s.splat(7.0), b),
        s.splat(4.0).splat_mul_add(a, b),
        a.round_ties_even() * b,
        a.floor() * b,
        a.ceil() * b,
        a.trunc() * b,
        a.abs().sqrt() / b,
    );
}

#[test]
fn operations_on_bits_agree() {
    as_portable!(s, a, b =>
        a.mul_add_integers(-3, b),
        s.mul_add_pairs(a, -5, b),
        a.shift_integers(3).max_integers(b).convert_integers(),
        a.shift_into_exponent() ^ b.shift_out_exponent(),
    );
}

#[test]
fn products_of_pairs_are_exact() {
    let (mut weights, half) = (VALUES, |x: f32, at: u32| i32::from((x.to_bits() >> at) as i16));
    for level in Level::all().into_iter().filter(|level| level.integers_per_lane() == 2) {
        for _ in 0..VALUES.len() {
            weights.rotate_left(1);
            let mut sums = [f32::from_bits(9); 16];
            vectorized!(level, s => s.update(&mut sums, [&VALUES, &weights], |sum, [x, w]| {
                // SAFETY: every level that takes pairs has the instructions.
                unsafe { sum.add_integer_products(x, w) }
            }));
            for ((sum, x), w) in sums.into_iter().zip(VALUES).zip(weights) {
                let expected =
                    (9 + half(x, 0) * half(w, 0)).wrapping_add(half(x, 16) * half(w, 16));
                assert_eq!(sum.to_bits() as i32, expected, "{level:?}");
            }
            let mut differences = VALUES;
            vectorized!(level, s => s.update(&mut differences, [&VALUES], |sum, [w]| {
                let x = s.splat(weights[0]);
                // SAFETY: as above.
                unsafe { sum.add_splat_integer_products(x, w) ^ sum.add_integer_products(x, w) }
            }));
            assert_eq!(differences.map(f32::to_bits), [0; 16], "{level:?}");
        }
    }
}

#[test]
fn bytes_convert_as_casts_do() {
    // Beyond the range of `i64` the instruction sets differ.
    let values = VALUES.map(|x| if x >= i64::MAX as f32 { 2_147_483_648.0 } else { x });
    for level in Level::all() {
        let (mut bytes, mut back) = ([7; 16], [[7.0; 16]; 2]);
        vectorized!(level, s => for at in (0..values.len()).step_by(s.lanes()) {
            // SAFETY: the arrays are whole vectors long.
            unsafe {
                s.load(&values[at..]).write_bytes(bytes[at..].as_mut_ptr());
                s.store(s.read_bytes(bytes[at..].as_ptr(), false), &mut back[0][at..]);
                s.store(s.read_bytes(bytes[at..].as_ptr(), true), &mut back[1][at..]);
            }
        });
        assert_eq!(bytes, values.map(|x| x as i64 as u8), "{level:?}");
        assert_eq!(back, [bytes.map(f32::from), bytes.map(|byte| f32::from(byte as i8))]);
    }
}

#[test]
fn a_square_is_transposed() {
    let from: [f32; 9 * SQUARE] = std::array::from_fn(|at| at as f32);
    for level in Level::all() {
        let mut to = [-1.0; 10 * SQUARE];
        // SAFETY: both have so many rows of those lengths.
        vectorized!(level, s => unsafe { s.transpose_square(from.as_ptr(), 9, to.as_mut_ptr(), 10) });
        let moved = |at: usize| if at % 10 < SQUARE { from[at % 10 * 9 + at / 10] } else { -1.0 };
        assert_eq!(to, std::array::from_fn(moved), "{level:?}");
    }
}
