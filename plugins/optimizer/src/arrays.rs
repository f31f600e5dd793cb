//! What a training loop does to many arrays at once: measures, checks and clears them.

use remx_optimizer_spec::MAX_WEIGHTS;
use remx_sdk::prelude::*;
use remx_tensor_spec::elements::{Elements, pieces};

fn names(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|index| format!("array_{index}"))
}

/// The sum of `term` over an input, in `f64`.
fn total(call: &Call, input: usize, term: impl Fn(f64) -> f64 + Sync) -> f64 {
    fn of<T: Float>(values: Elements<T>, term: impl Fn(f64) -> f64 + Sync) -> f64 {
        const BLOCK: usize = 4 * parallel::GRAIN;
        let parts = parallel::map(values.size().div_ceil(BLOCK), |block| {
            let (mut lanes, mut reader) = ([0.0; 8], values.reader());
            for piece in pieces(block * BLOCK..values.size().min((block + 1) * BLOCK)) {
                for chunk in reader.read(piece).chunks(lanes.len()) {
                    lanes.iter_mut().zip(chunk).for_each(|(lane, x)| *lane += term(x.as_f64()));
                }
            }
            lanes
        });
        parts.as_flattened().iter().fold(0.0, |sum, part| sum + part)
    }
    match call.dtype(In(input)) {
        DType::F64 => of::<f64>(Elements::of(call, input), term),
        _ => of::<f32>(Elements::of(call, input), term),
    }
}

#[derive(Params)]
struct Arrays {
    /// The number of arrays.
    #[param(min = 1, max = MAX_WEIGHTS)]
    num_arrays: usize,
}

#[derive(Params)]
struct SumSquares(Arrays);

/// The sum of the squares of each array, in float32.
#[operator(name = "multi_sum_sq", inputs = ["data[]: The arrays."])]
impl Operator for SumSquares {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(names(self.0.num_arrays));
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.set(Out(0), [self.0.num_arrays])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same((0..self.0.num_arrays).map(In))?;
        types.set(Out(0), DType::F32)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        for (index, out) in call.output_slice::<f64>(0).iter_mut().enumerate() {
            *out = total(call, index, |x| x * x);
        }
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let total = |array: &Value| {
            let flat = array.reshape(&[array.size()]).cast(DType::F32);
            (flat * flat).sum_to(&[1])
        };
        Ok(vec![op("Concat").attr("dim", 0).call(forward.inputs().iter().map(total))])
    }
}

#[derive(Params)]
struct Reset(Arrays);

/// Sets every element of the arrays to 0.
#[operator(name = "reset_arrays", inputs = ["data[]: The arrays."], outputs = [])]
impl Operator for Reset {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs([""; 0]);
        names(self.0.num_arrays).for_each(|name| signature.add_mutated_input(name));
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        (0..call.input_count()).for_each(|index| call.mutated_slice::<f32>(index).fill(0.0));
        Ok(())
    }
}

#[derive(Params)]
struct AllFinite<const MANY: bool>(remx_optimizer_spec::AllFinite<MANY>);

#[operator]
impl<const MANY: bool> Operator for AllFinite<MANY> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        match MANY {
            true => signature.set_inputs(names(self.0.num_arrays)),
            false => signature.set_inputs(["data"]),
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.set(Out(0), [1])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::F32)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let is_finite = |index| total(call, index, |x| x * 0.0) == 0.0;
        let out = &mut call.output_slice::<f32>(0)[0];
        if !(0..call.input_count()).all(is_finite) {
            *out = 0.0;
        } else if self.0.verdict.init_output {
            *out = 1.0;
        }
        Ok(())
    }
}

register!(|offers| {
    let doc = "1 if no element is infinite or NaN, otherwise 0.";
    offers.operator::<AllFinite<false>>(Definition::new("all_finite").doc(doc).inputs([]));
    let many = Definition::new("multi_all_finite").doc(doc).inputs(["data[]: The arrays."]);
    offers.operator::<AllFinite<true>>(many);
});
