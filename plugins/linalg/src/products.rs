//! Products of matrices.

use remx_sdk::prelude::*;

use crate::algebra::{Factor, permuted, product, scaled, split_shape};
use crate::rules::{floats, relate, relate_with_rows_at};

#[derive(Params)]
struct Product {
    /// Multiplies with the transpose of `A`.
    #[param(default = false)]
    transpose_a: bool,
    /// Multiplies with the transpose of `B`.
    #[param(default = false)]
    transpose_b: bool,
    /// Scales the product.
    #[param(default = 1)]
    alpha: f64,
}

#[derive(Params)]
struct Rows {
    /// The axis along which the rows are counted. The columns are always along the last.
    #[param(default = -2)]
    axis: i32,
}

impl Product {
    /// Every further port has the product's shape.
    fn shapes(&self, shapes: &mut Shapes, rows: &Rows) -> Result<()> {
        let mut ports = vec![
            (In(0), if self.transpose_a { "km" } else { "mk" }),
            (In(1), if self.transpose_b { "nk" } else { "kn" }),
            (Out(0), "mn"),
        ];
        ports.extend((2..shapes.input_count()).map(|index| (In(index), "mn")));
        relate_with_rows_at(shapes, &ports, Some(rows.axis))
    }

    /// Without `alpha`.
    fn multiply(&self, forward: &Forward, rows: &Rows) -> Result<Value> {
        let shape = forward.output_spec(0)?.shape();
        let (axis, last) = (axis_index(rows.axis, shape.len())?, shape.len() - 1);
        let [outer, inner] = [&shape[..axis], &shape[axis + 1..last]].map(|d| d.iter().product());
        let swap = |value: Value, own: [usize; 4]| match inner {
            1 => value.reshape(&[own[0], own[2], own[1], own[3]]),
            _ => permuted(value.reshape(&own), &[0, 2, 1, 3]),
        };
        let [left, right] = [(0, self.transpose_a), (1, self.transpose_b)].map(|(i, transpose)| {
            let own = forward.input(i).shape();
            Factor {
                matrix: swap(forward.input(i), [outer, own[axis], inner, own[last]]),
                transpose,
            }
        });
        Ok(swap(product(left, right), [outer, inner, shape[axis], shape[last]]).reshape(shape))
    }
}

#[derive(Params)]
struct Gemm2(Product, Rows);

/// The matrix product `alpha * A * B`, for each position on the leading axes.
#[operator(name = "_linalg_gemm2", aliases = ["linalg_gemm2"], inputs = ["A", "B"])]
impl Operator for Gemm2 {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes, &self.1)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(vec![scaled(self.0.multiply(forward, &self.1)?, self.0.alpha)])
    }
}

#[derive(Params)]
struct Gemm {
    #[param(flatten)]
    product: Product,
    /// Scales `C`.
    #[param(default = 1)]
    beta: f64,
    #[param(flatten)]
    rows: Rows,
}

/// `alpha * A * B + beta * C` with a matrix product, for each position on the leading axes.
#[operator(name = "_linalg_gemm", aliases = ["linalg_gemm"], inputs = ["A", "B", "C"])]
impl Operator for Gemm {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.product.shapes(shapes, &self.rows)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (alpha, product) = (self.product.alpha, self.product.multiply(forward, &self.rows)?);
        // As in BLAS, a NaN in C does not count if beta is 0.
        Ok(vec![match self.beta {
            0.0 => scaled(product, alpha),
            beta => map([product, forward.input(2)], |[product, c]| product * alpha + c * beta),
        }])
    }
}

#[derive(Params)]
struct Syrk {
    /// Puts the transpose first.
    #[param(default = false)]
    transpose: bool,
    /// Scales the product.
    #[param(default = 1)]
    alpha: f64,
}

/// `alpha` times the product of each matrix and its transpose.
#[operator(name = "_linalg_syrk", aliases = ["linalg_syrk"], inputs = ["A"])]
impl Operator for Syrk {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        relate(shapes, &[(In(0), if self.transpose { "kn" } else { "nk" }), (Out(0), "nn")])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let factor = |transpose| Factor { matrix: forward.input(0), transpose };
        Ok(vec![scaled(product(factor(self.transpose), factor(!self.transpose)), self.alpha)])
    }
}

#[derive(Params)]
struct KhatriRao;

/// The Khatri-Rao product: each column is the Kronecker product of that column of all the matrices.
#[operator(name = "khatri_rao", inputs = ["args[]: The matrices."], count = "num_args")]
impl Operator for KhatriRao {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        ensure!(signature.input_count() > 0, "args must hold at least one matrix");
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (inputs, mut rows) = ((0..shapes.input_count()).map(In), 1);
        for input in inputs.clone() {
            rows = match (rows, shapes.rank(input, 2)?[0]) {
                (UNKNOWN, _) | (_, UNKNOWN) => UNKNOWN,
                (a, b) => a.checked_mul(b).ok_or_else(|| error!("the result has too many rows"))?,
            };
        }
        shapes.set(Out(0), [rows, UNKNOWN])?;
        shapes.same_dim(inputs.chain([Out(0)]).map(|port| (port, 1))).map(drop)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let pair = |left: Value, right: Value| {
            let ((_, above, columns), (_, below, _)) = (split_shape(left), split_shape(right));
            (left.reshape(&[above, 1, columns]) * right).reshape(&[above * below, columns])
        };
        Ok(Vec::from_iter(forward.inputs().iter().copied().reduce(pair)))
    }
}
