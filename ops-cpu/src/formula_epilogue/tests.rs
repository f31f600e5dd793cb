use rand::Rng;
use remx_sdk::expr::{Primitive as P, Scalar};
use remx_sdk::{DType, Expr};

use super::*;
use crate::tasks::unravel;
use crate::testing::{assert_within, pick, seeded, small_integers};

#[test]
fn blocks_of_any_size_read_operands_of_every_extent() {
    let rng = &mut seeded();
    let formula = Formula::trace(&[DType::F32; 2], |x| vec![x[0] * x[1] + 1, x[0] - x[1]]);
    for trial in 0..100 {
        let shape = [pick(rng, &[1, 3]), pick(rng, &[1, 5, 70]), pick(rng, &[1, 7, 64, 2100])];
        let own = shape.map(|len| if rng.random() { len } else { 1 });
        let [given, operand] = [shape, own].map(|it| small_integers(rng, it.iter().product()));
        let level = pick(rng, &Level::all());
        let (mut first, mut second) = (given.clone(), vec![f32::NAN; given.len()]);
        let (compiled, targets) = (Compiled::new(level, &formula), [None, Some(&mut second[..])]);
        let epilogue =
            FormulaEpilogue::new(level, &compiled, &shape, [(&operand[..], &own[..])], targets);
        for pixels in Blocks::about(shape[0] * shape[1], 1 + trial % 2, 1).iter() {
            for channels in Blocks::about(shape[2], 1 + trial % 3, 1).iter() {
                // SAFETY: the block is inside the results.
                unsafe { epilogue.apply_in(first.as_mut_ptr(), pixels.clone(), channels) };
            }
        }
        for (at, x) in given.into_iter().enumerate() {
            let place = unravel(at, shape).into_iter().zip(own);
            let y = operand[place.fold(0, |at, (index, len)| at * len + index % len)];
            assert_eq!([first[at], second[at]], [x * y + 1.0, x - y], "{own:?} in {shape:?}");
        }
    }
}

#[test]
fn a_ramp_is_the_formula_that_it_stands_for() {
    let rng = &mut seeded();
    let (values, mut ramps) = ([f32::NAN, f32::INFINITY, -9.0, -2.5, -1.0, 0.0, 0.25, 2.0, 7.0], 0);
    for _ in 0..2000 {
        let steps: Vec<_> = (0..rng.random_range(1..6))
            .map(|_| {
                let primitive = pick(
                    rng,
                    &[P::ADD, P::SUB, P::MUL, P::DIV, P::MAX, P::MIN, P::SIGMOID, P::ERF, P::TANH],
                );
                (primitive, pick(rng, &[None, Some(-2.0), Some(0.5), Some(4.0)]), rng.random())
            })
            .collect();
        let ordered = |flips: bool| if flips { [1, 0] } else { [0, 1] };
        let formula = Formula::trace(&[DType::F32], |x| {
            vec![steps.iter().fold(x[0], |y, &(primitive, other, flips)| {
                let operands = [y, other.map_or(x[0], |constant: f64| constant.into())];
                Expr::apply(primitive, &ordered(flips).map(|i| operands[i])[..primitive.arity()])
            })]
        });
        let Some(ramp) = Ramp::of(&formula) else { continue };
        ramps += 1;
        for x in values {
            let wanted = steps.iter().fold(x, |y, &(primitive, other, flips)| {
                let [a, b] = ordered(flips).map(|i| [y, other.map_or(x, |it| it as f32)][i]);
                f32::apply(primitive, a, b, 0.0)
            });
            let mut found = [0.0];
            vectorized!(s => s.store(ramp.apply(s, s.splat(x)), &mut found));
            assert_within(&found, &[wanted], &[wanted.abs().max(1.0)], (&formula, x));
        }
    }
    assert!(ramps > 100);
}

#[test]
fn the_common_activations_are_ramps() {
    let hard_swish = |x: Expr| x * ((x + 3).max(0).min(6) / 6);
    for activation in [hard_swish, Expr::silu, Expr::gelu, Expr::relu, Expr::tanh] {
        assert!(Ramp::of(&Formula::trace(&[DType::F32], |x| vec![activation(x[0])])).is_some());
    }
}
