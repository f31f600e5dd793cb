//! Eigenvalues and eigenvectors.

use remx_sdk::prelude::*;

use crate::algebra::{as_column, as_row, product, side_of_diagonal, t, transposed};
use crate::batch::each_matrix;
use crate::routines::{eigen, symmetric_eigen};
use crate::rules::{floats, promoted, relate};

/// What gradients divide by in place of a smaller gap between two values, as in MXNet.
pub fn least_gap(values: Value) -> f64 {
    if values.dtype() == DType::F64 { 1e-100 } else { 1e-30 }
}

#[derive(Params)]
struct Syevd;

/// The eigenvectors `U`, as rows, and the rising eigenvalues `L` of each symmetric matrix. Only its
/// lower triangle is read. The largest element of each eigenvector is positive.
#[operator(name = "_linalg_syevd", inputs = ["A"], outputs = ["output0", "output1"])]
impl Operator for Syevd {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        relate(shapes, &[(In(0), "nn"), (Out(0), "nn"), (Out(1), "n")])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let dtype = call.dtype(Out(0));
        each_matrix(call, &|item| {
            let [vectors, values] = item.outputs else { unreachable!("there are two outputs") };
            symmetric_eigen(item.inputs[0], true, dtype, values, Some(vectors))
        })
    }

    /// The symmetric form of the gradient, as in Seeger et al., arXiv:1710.08717.
    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (vectors, values) = (g.output(0), g.output(1));
        let turn = product(g.output_grad(0), t(vectors));
        Ok(vec![symmetric_gradient(values, g.output_grad(1), vectors, turn)])
    }
}

/// The eigenvectors are the rows of `u`, and `turn` is their gradient times its transpose.
fn symmetric_gradient(values: Value, dvalues: Value, u: Value, turn: Value) -> Value {
    let operands = [
        turn,
        transposed(turn),
        as_row(dvalues),
        as_column(values),
        as_row(values),
        side_of_diagonal(u),
    ];
    let least = least_gap(values);
    let middle = map(operands, |[turn, opposite, dvalue, row, column, side]| {
        let gap = (row - column).abs().max(least);
        side.eq(0).select(dvalue, (turn - opposite) * side / (gap * 2))
    });
    product(product(t(u), middle), u)
}

/// Eigenvalues, eigenvectors as columns, and the gradients of both.
struct Eigenpairs {
    values: Value,
    vectors: Value,
    dvalues: Value,
    dvectors: Value,
}

/// How NumPy's operators find the eigenvalues, and perhaps the eigenvectors as rows.
trait Method: Params + Send + Sync + 'static {
    fn solve(
        &self,
        a: &[f64],
        dtype: DType,
        values: &mut [f64],
        vectors: Option<&mut [f64]>,
    ) -> Result<()>;

    /// The eigenvalues and the eigenvectors.
    fn decompose(&self, a: Value) -> Vec<Value>;

    fn gradient(&self, pairs: Eigenpairs) -> Value;
}

#[derive(Params)]
struct General;

impl Method for General {
    fn solve(
        &self,
        a: &[f64],
        _: DType,
        values: &mut [f64],
        vectors: Option<&mut [f64]>,
    ) -> Result<()> {
        eigen(a, values, vectors)
    }

    fn decompose(&self, a: Value) -> Vec<Value> {
        op("_npi_eig").call_all([a])
    }

    /// As in Boeddeker et al., arXiv:1701.00392.
    fn gradient(&self, Eigenpairs { values, vectors: v, dvalues, dvectors }: Eigenpairs) -> Value {
        // A change along a vector would change its length, which is fixed.
        let along = op("sum").attr("axis", -2).attr("keepdims", true).call([v * dvectors]);
        let turn = product(t(v), dvectors - v * along);
        let operands =
            [turn, as_row(dvalues), as_column(values), as_row(values), side_of_diagonal(v)];
        let middle = map(operands, |[turn, dvalue, row, column, side]| {
            side.eq(0).select(dvalue, turn.mul_no_nan(side.select(column - row, 1).recip()))
        });
        op("_npi_solve").call([transposed(v), product(middle, t(v))])
    }
}

#[derive(Choice, Clone, Copy, PartialEq)]
enum Half {
    #[choice("L")]
    Lower,
    #[choice("U")]
    Upper,
}

#[derive(Params)]
struct Symmetric {
    /// The triangle that is read: `L` for the lower, `U` for the upper.
    #[param(name = "UPLO", default = "L", type_info = ", optional, default=L")]
    half: Half,
}

impl Method for Symmetric {
    fn solve(
        &self,
        a: &[f64],
        dtype: DType,
        values: &mut [f64],
        vectors: Option<&mut [f64]>,
    ) -> Result<()> {
        symmetric_eigen(a, self.half == Half::Lower, dtype, values, vectors)
    }

    fn decompose(&self, a: Value) -> Vec<Value> {
        op("_npi_eigh").attr("UPLO", self.half).call_all([a])
    }

    /// An element of the triangle that is read stands for its mirror image too.
    fn gradient(&self, Eigenpairs { values, vectors, dvalues, dvectors }: Eigenpairs) -> Value {
        let turn = product(t(dvectors), vectors);
        let both = symmetric_gradient(values, dvalues, transposed(vectors), turn);
        let read = if self.half == Half::Lower { 1 } else { -1 };
        map([both, side_of_diagonal(both)], |[x, side]| {
            side.eq(0).select(x, side.eq(read).select(x * 2, 0))
        })
    }
}

/// The eigenvalues, and in a second output, if it has one, the eigenvectors as columns.
#[derive(Params)]
struct Spectrum<M: Method>(M);

#[operator]
impl<M: Method> Operator for Spectrum<M> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let ports = [(In(0), "nn"), (Out(0), "n"), (Out(1), "nn")];
        relate(shapes, &ports[..1 + shapes.output_count()])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        promoted(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let dtype = call.dtype(Out(0));
        each_matrix(call, &|item| {
            let n = item.rows;
            let [values, vectors] = item.outputs else {
                return self.0.solve(item.inputs[0], dtype, item.outputs[0], None);
            };
            self.0.solve(item.inputs[0], dtype, values, Some(vectors))?;
            for row in 1..n {
                (0..row).for_each(|column| vectors.swap(row * n + column, column * n + row));
            }
            Ok(())
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let a = g.input(0);
        if a.size() == 0 {
            return Ok(Vec::new());
        }
        let pairs = match (g.outputs(), g.output_grads()) {
            (&[values, vectors], &[dvalues, dvectors]) => {
                Eigenpairs { values, vectors, dvalues, dvectors }
            }
            _ => {
                let again = self.0.decompose(a);
                let (values, vectors) = (again[0], again[1]);
                let dvalues = reordered(g.output_grad(0), g.output(0), values);
                let dvectors = Value::full(&a.shape(), vectors.dtype(), 0.0);
                Eigenpairs { values, vectors, dvalues, dvectors }
            }
        };
        Ok(vec![self.0.gradient(pairs).cast(a.dtype())])
    }
}

/// `numbers`, which belong to the values `from`, in the order that those have in `to`.
fn reordered(numbers: Value, from: Value, to: Value) -> Value {
    let order = |values| op("argsort").attr("dtype", DType::I64).call([values]);
    let operands = [as_column(numbers), as_column(order(order(from))), as_row(order(order(to)))];
    let matches = map(operands, |[number, from, to]| from.eq(to).select(number, 0));
    op("sum").attr("axis", -2).call([matches])
}

register!(|offers| {
    let values = |name, doc| Definition::new(name).inputs(["A"]).doc(doc);
    let both = |name, doc| values(name, doc).outputs(["output0", "output1"]);
    let doc = "The eigenvalues of each square matrix, in no set order. They must be real.";
    offers.operator::<Spectrum<General>>(values("_npi_eigvals", doc));
    let doc = "The eigenvalues of each square matrix, which must be real, and its right \
               eigenvectors as columns of length 1.";
    offers.operator::<Spectrum<General>>(both("_npi_eig", doc));
    let doc = "The rising eigenvalues of each symmetric matrix.";
    offers.operator::<Spectrum<Symmetric>>(values("_npi_eigvalsh", doc));
    let doc = "The rising eigenvalues of each symmetric matrix, and its eigenvectors as columns. \
               The largest element of each is positive.";
    offers.operator::<Spectrum<Symmetric>>(both("_npi_eigh", doc));
});
