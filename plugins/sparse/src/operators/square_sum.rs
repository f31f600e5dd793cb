use remx_sdk::StorageKind;
use remx_sdk::prelude::*;
use remx_tensor_spec::axes::Axes;

use crate::arrays::{DENSE, Dense, Operand, ROW_SPARSE, Sparse};
use crate::kernels::valuewise::Pattern;
use crate::kernels::{Case, Kernel};

#[derive(Params)]
struct SquareSum(Axes);

impl SquareSum {
    fn sum(&self, data: Value, keepdims: bool) -> Value {
        let call = op("sum").attr("axis", &self.0.axis).attr("exclude", self.0.exclude);
        call.attr("keepdims", keepdims).call([data])
    }
}

/// The sum of the squares along the given axes. That of each row of a row-sparse array is
/// row-sparse with `keepdims`.
#[operator(name = "_square_sum")]
impl Operator for SquareSum {
    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(vec![self.sum(map([forward.input(0)], |[x]| x.square()), self.0.keepdims)])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let head = g.output_grad(0).reshape(&self.sum(g.input(0), true).shape());
        Ok(vec![op("_twice_product").call([g.input(0), head])])
    }
}

/// The gradient of `_square_sum`, in the rows that both inputs store.
#[operator(internal)]
fn _twice_product(data: Expr, head: Expr) -> Expr {
    data * head * 2
}

fn keeps_rows(case: &Case) -> bool {
    let Some(Axes { axis, exclude, .. }) = case.params() else { return false };
    let (axes, rank) = (axis.unwrap_or_default(), case.inputs[0].shape().len());
    let names_rows = axes.iter().any(|&axis| axis_index(axis, rank) == Ok(0));
    !axes.is_empty() && names_rows == exclude
}

fn rule(case: &Case, inputs: &[StorageKind], _: StorageKind) -> Option<StorageKind> {
    let Axes { keepdims, .. } = case.params()?;
    let output = || if keeps_rows(case) && keepdims { ROW_SPARSE } else { DENSE };
    (inputs == [ROW_SPARSE]).then(output)
}

fn run(case: &Case, call: &Call) -> Result<()> {
    let (data, shape) = (Sparse::input(call, 0, ROW_SPARSE)?, case.output.shape());
    if !keeps_rows(case) {
        // An output that is left alone becomes zeros.
        return match data.values.size() {
            0 => Ok(()),
            _ => case.run_dense([&data.values], &Dense::of(call, Out(0))?),
        };
    }
    let sums = Dense::allocate(
        &Sparse::values_shape(ROW_SPARSE, shape, data.count()),
        case.output.dtype(),
    )?;
    case.run_dense([&data.values], &sums)?;
    Operand::Sparse(data.with_values(shape, sums)?).deliver(&call.array(Out(0))?)
}

register!(|offers| {
    Kernel { rule, run, in_place: false }.offer(offers, &["_square_sum"]);
    let gradient = Kernel {
        rule: |case, inputs, _| {
            let has_rows = case.inputs[1].shape().first() == case.output.shape().first();
            (inputs[0] == ROW_SPARSE && (has_rows || inputs[1] == DENSE)).then_some(ROW_SPARSE)
        },
        run: |case, call| Pattern::Intersection.run(case, call),
        in_place: true,
    };
    gradient.offer(offers, &["_twice_product"]);
});
