//! Compiled formulas against the SDK's definition of each primitive.

use rand::Rng;
use rand::rngs::SmallRng;
use remx_sdk::expr::{Formula, Layout, Primitive as P, Scalar};
use remx_sdk::params::ParamValue;
use remx_sdk::simd::Level;
use remx_sdk::{DType, Element, RawTensor};

use super::Compiled;
use crate::testing::{pick, seeded};

const EDGES: [f64; 14] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    0.49999997,
    -2.5,
    3.5,
    7.3,
    8388609.0,
    1e-40,
    -80.0,
    f64::INFINITY,
    f64::NAN,
];
/// The primitives whose vector forms round differently from the definition.
const APPROXIMATED: [P; 7] = [P::EXP, P::EXPM1, P::LN, P::LN1P, P::TANH, P::SIGMOID, P::ERF];

/// How far a primitive may be from the definition, in proportion.
fn tolerance(primitive: P, dtype: DType) -> f64 {
    let is_elementary = (P::CBRT.0..=P::ATANH.0).contains(&primitive.0)
        || [P::POW, P::ATAN2, P::HYPOT].contains(&primitive);
    match (dtype, APPROXIMATED.contains(&primitive)) {
        (DType::F32, is_approximated) if is_approximated || is_elementary => 5e-7,
        (DType::F64, true) => 1e-15,
        _ => 0.0,
    }
}

#[derive(Clone)]
struct Array {
    shape: Vec<usize>,
    dtype: DType,
    words: Vec<u64>,
}

impl Array {
    fn new<T: Element>(shape: &[usize], dtype: DType, values: &[T]) -> Self {
        let mut words = vec![0; values.len()];
        // SAFETY: no element is larger than a word.
        unsafe { T::store(values, dtype, words.as_mut_ptr().cast()) };
        Self { shape: shape.to_vec(), dtype, words }
    }

    fn random(rng: &mut SmallRng, shape: &[usize], dtype: DType) -> Self {
        let draw =
            |_| if rng.random_bool(0.2) { pick(rng, &EDGES) } else { rng.random_range(-9.0..9.0) };
        Self::new(shape, dtype, &(0..shape.iter().product()).map(draw).collect::<Vec<f64>>())
    }

    fn values<T: Element>(&self) -> Vec<T> {
        let mut values = vec![T::default(); self.words.len()];
        // SAFETY: the words hold that many elements.
        unsafe { T::load(self.dtype, self.words.as_ptr().cast(), &mut values) };
        values
    }

    fn raw(&mut self) -> RawTensor<'_> {
        RawTensor { data: self.words.as_mut_ptr().cast(), shape: &self.shape, dtype: self.dtype }
    }
}

fn evaluate<T: Scalar>(
    formula: &Formula,
    layout: &Layout,
    inputs: &[Array],
    types: &[DType],
) -> Vec<Array> {
    let inputs: Vec<Vec<T>> = inputs.iter().map(Array::values).collect();
    let mut terms: Vec<Vec<T>> = Vec::new();
    for term in formula.terms() {
        let [a, b, c] = term.operands.map(|operand| operand as usize);
        let value = |i| match term.primitive {
            P::INPUT => inputs[a][layout.offset(a, i)],
            P::CONSTANT => T::of(term.constant),
            primitive => T::apply(primitive, terms[a][i], terms[b][i], terms[c][i]),
        };
        terms.push((0..layout.size()).map(value).collect());
    }
    let results = formula.results().iter().zip(types);
    results
        .map(|(&result, &dtype)| Array::new(&layout.dims, dtype, &terms[result as usize]))
        .collect()
}

/// Compares at every level. Targets overwrite inputs where `in_place` and their form allow it.
fn check(
    text: &str,
    inputs: &[Array],
    shape: &[usize],
    types: &[DType],
    in_place: bool,
    tolerance: f64,
) {
    let formula = Formula::parse(text).unwrap();
    let layout =
        Layout::new(&inputs.iter().map(|input| &input.shape[..]).collect::<Vec<_>>(), shape)
            .unwrap();
    let input_types: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
    let expected = match formula.compute_type(input_types.iter().chain(types).copied()) {
        DType::F32 => evaluate::<f32>(&formula, &layout, inputs, types),
        DType::I64 => evaluate::<i64>(&formula, &layout, inputs, types),
        _ => evaluate::<f64>(&formula, &layout, inputs, types),
    };
    for level in Level::all() {
        let mut arrays = inputs.to_vec();
        let mut targets = Vec::new();
        for (index, &dtype) in types.iter().enumerate() {
            if in_place
                && inputs
                    .get(index)
                    .is_some_and(|input| input.shape == shape && input.dtype == dtype)
            {
                targets.push(index);
            } else {
                targets.push(arrays.len());
                arrays.push(Array::new(shape, dtype, &vec![99.0; layout.size()]));
            }
        }
        let raw: Vec<RawTensor> = arrays.iter_mut().map(Array::raw).collect();
        let raw_targets: Vec<RawTensor> = targets.iter().map(|&index| raw[index]).collect();
        let compiled = Compiled::new(level, &formula, layout.clone(), &input_types, types);
        // SAFETY: the arrays have the compiled shapes and types, and overlap only as allowed.
        unsafe { compiled.run(&raw[..inputs.len()], &raw_targets) };
        for (&target, expected) in targets.iter().zip(&expected) {
            for (actual, expected) in
                arrays[target].values::<f64>().into_iter().zip(expected.values::<f64>())
            {
                let close = actual.to_bits() == expected.to_bits()
                    || (actual.is_nan() && expected.is_nan())
                    || (actual - expected).abs()
                        < tolerance * (expected.abs() + f64::from(f32::MIN_POSITIVE));
                assert!(
                    close,
                    "{actual}, not {expected}: {text} on {shape:?} {input_types:?} to {types:?} at {level:?}"
                );
            }
        }
    }
}

#[test]
fn each_primitive_keeps_its_meaning() {
    let rng = &mut seeded();
    for dtype in [DType::F32, DType::F64, DType::I64, DType::I32, DType::U8] {
        let inputs = [(); 3].map(|()| Array::random(rng, &[2003], dtype));
        for &primitive in P::ALL.iter().filter(|primitive| primitive.arity() > 0) {
            let operands = &"0 1 2"[..2 * primitive.arity() - 1];
            let text = format!("INPUT 0;INPUT 1;INPUT 2;{} {operands};=3", primitive.name());
            check(&text, &inputs, &[2003], &[dtype], false, tolerance(primitive, dtype));
        }
        check("INPUT 0;CONSTANT 2;POW 0 1;=2", &inputs, &[2003], &[dtype], false, 2e-7);
    }
}

#[test]
fn integers_of_any_size_are_divided_exactly() {
    for bits in [5, 31, 32, 63] {
        let (rng, limit) = (&mut seeded(), i64::MAX >> (63 - bits));
        let inputs = [(); 2].map(|()| {
            let mut draw = || rng.random_range(-limit..=limit) >> rng.random_range(0..bits);
            Array::new(&[999], DType::I64, &[(); 999].map(|()| draw()))
        });
        let text = "INPUT 0;INPUT 1;DIV 0 1;MOD 0 1;=2=3";
        check(text, &inputs, &[999], &[DType::I64; 2], false, 0.0);
    }
}

#[test]
fn branches_that_whole_tiles_avoid_change_nothing() {
    let rng = &mut seeded();
    // Runs of one sign, of which some cover a tile.
    let signs =
        |length: usize| (0..6000).map(move |i| [1.0, -1.0][i / length % 2] * (i % 9 + 1) as f64);
    for dtype in [DType::F32, DType::F64] {
        let inputs = [2500, 1100].map(|it| Array::new(&[6000], dtype, &Vec::from_iter(signs(it))));
        for _ in 0..60 {
            let mut text = "INPUT 0;INPUT 1;CONSTANT 0;LT 0 2;LT 1 2;".to_owned();
            for index in 5..14 {
                let [a, b] = [(); 2].map(|()| pick(rng, &[0, 1, index - 3, index - 2, index - 1]));
                text += &match rng.random_range(0..4) {
                    0 => format!("LT {a} {b};"),
                    1 => format!("MOD {a} {b};"),
                    _ => format!("SELECT {} {a} {b};", pick(rng, &[3, 4, index - 3])),
                };
            }
            check(&(text + "=13"), &inputs, &[6000], &[dtype], rng.random(), 0.0);
        }
    }
}

#[test]
fn random_programs_match_the_definition() {
    let rng = &mut seeded();
    let exact = [
        P::ADD,
        P::SUB,
        P::MUL,
        P::DIV,
        P::MOD,
        P::MAX,
        P::MIN,
        P::LT,
        P::EQ,
        P::SELECT,
        P::NEG,
        P::FLOOR,
    ];
    for _ in 0..1500 {
        let shape: Vec<usize> = (0..rng.random_range(0..5))
            .map(|_| pick(rng, &[0, 1, 2, 2, 3, 3, 7, 17, 100, 700]))
            .collect();
        if shape.iter().product::<usize>() > 20_000 {
            continue;
        }
        let usual =
            pick(rng, &[DType::F32, DType::F32, DType::F32, DType::F16, DType::F64, DType::I32]);
        let dtype =
            |rng: &mut SmallRng| if rng.random_bool(0.1) { pick(rng, &DType::ALL) } else { usual };
        let input = |rng: &mut SmallRng| {
            let skipped = if rng.random_bool(0.2) { rng.random_range(0..=shape.len()) } else { 0 };
            let own: Vec<usize> =
                shape[skipped..].iter().map(|&dim| pick(rng, &[dim, dim, dim, 1])).collect();
            let dtype = dtype(rng);
            Array::random(rng, &own, dtype)
        };
        let inputs: Vec<Array> = (0..rng.random_range(1..4)).map(|_| input(rng)).collect();
        let count = pick(rng, &[1, 2, 3, 5, 9, 30]);
        let mut text = String::new();
        for index in 0..count {
            text += &match rng.random_range(0..if index == 0 { 3 } else { 10 }) {
                0 => format!("CONSTANT {}", pick(rng, &[0.0, 2.0, -3.0, 0.3])),
                1 | 2 => format!("INPUT {}", rng.random_range(0..inputs.len())),
                _ => {
                    let primitive = pick(rng, &exact);
                    let operands =
                        (0..primitive.arity()).map(|_| format!(" {}", rng.random_range(0..index)));
                    primitive.name().to_owned() + &operands.collect::<String>()
                }
            };
            text += ";";
        }
        let types: Vec<DType> = (0..rng.random_range(1..4)).map(|_| dtype(rng)).collect();
        for _ in &types {
            text += &format!("={}", rng.random_range(0..2 * count).min(count - 1));
        }
        check(&text, &inputs, &shape, &types, rng.random(), 0.0);
    }
}
