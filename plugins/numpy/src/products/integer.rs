//! Matrix products of integers, which floats could not hold exactly.

use remx_sdk::prelude::*;

use crate::values::permuted;

#[derive(Params)]
struct Transposes {
    transpose_a: bool,
    transpose_b: bool,
}

/// As `batch_dot`, on three axes.
#[operator(name = "_integer_batch_dot", internal)]
fn batch_dot(transposes: &Transposes, lhs: Value, rhs: Value) -> Value {
    let swapped = |value, swaps| if swaps { permuted(value, &[0, 2, 1]) } else { value };
    let rows = [swapped(lhs, transposes.transpose_a), swapped(rhs, !transposes.transpose_b)];
    op("_integer_row_products").call(rows)
}

#[derive(Params)]
struct RowProducts;

/// For each batch, the sum of the products of each row of `lhs` and each row of `rhs`.
#[operator(name = "_integer_row_products", inputs = ["lhs", "rhs"], internal)]
impl Operator for RowProducts {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (lhs, rhs) = (shapes.rank(In(0), 3)?, shapes.rank(In(1), 3)?);
        shapes.set(In(1), [lhs[0], UNKNOWN, lhs[2]])?;
        shapes.set(Out(0), [lhs[0], lhs[1], rhs[1]])
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let [lhs, rhs] = [0, 1].map(|index| call.input_slice::<i64>(index));
        let (&[_, rows, length], &[_, columns, _]) = (call.shape(In(0)), call.shape(In(1))) else {
            unreachable!("the shape rule states three axes");
        };
        parallel::rows(call.output_slice::<i64>(0), columns, columns * length, |row, out| {
            let (a, matrix) =
                (&lhs[row * length..][..length], &rhs[row / rows * columns * length..]);
            for (column, out) in out.iter_mut().enumerate() {
                let products =
                    a.iter().zip(&matrix[column * length..]).map(|(a, b)| a.wrapping_mul(*b));
                *out = products.fold(0, i64::wrapping_add);
            }
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let product = |transpose_a, other| {
            batch_dot(&Transposes { transpose_a, transpose_b: false }, g.output_grad(0), other)
        };
        Ok(vec![product(false, g.input(1)), product(true, g.input(0))])
    }
}
