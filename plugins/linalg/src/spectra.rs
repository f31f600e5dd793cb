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
        each_matrix(call, &|item| {
            let [vectors, values] = item.outputs else { unreachable!("there are two outputs") };
            symmetric_eigen(item.inputs[0], true, values, Some(vectors))
        })
    }

    /// The symmetric form of the gradient, as in Seeger et al., arXiv:1710.08717.
    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (u, values, least) = (g.output(0), g.output(1), least_gap(g.output(1)));
        let (turn, dvalues) = (product(g.output_grad(0), t(u)), as_row(g.output_grad(1)));
        let operands = [
            turn,
            transposed(turn),
            dvalues,
            as_column(values),
            as_row(values),
            side_of_diagonal(u),
        ];
        let middle = map(operands, |[turn, opposite, dvalue, row, column, side]| {
            let gap = (row - column).abs().max(least);
            side.eq(0).select(dvalue, (turn - opposite) * side / (gap * 2))
        });
        Ok(vec![product(product(t(u), middle), u)])
    }
}

/// How NumPy's operators find the eigenvalues, and perhaps the eigenvectors as rows.
trait Method: Params + Send + Sync + 'static {
    fn solve(&self, a: &[f64], values: &mut [f64], vectors: Option<&mut [f64]>) -> Result<()>;
}

#[derive(Params)]
struct General;

impl Method for General {
    fn solve(&self, a: &[f64], values: &mut [f64], vectors: Option<&mut [f64]>) -> Result<()> {
        eigen(a, values, vectors)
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
    fn solve(&self, a: &[f64], values: &mut [f64], vectors: Option<&mut [f64]>) -> Result<()> {
        symmetric_eigen(a, self.half == Half::Lower, values, vectors)
    }
}

/// The eigenvalues, and in a second output, if it has one, the eigenvectors as columns.
#[derive(Params)]
struct Spectrum<M: Method>(M);

#[operator(zero_gradient)]
impl<M: Method> Operator for Spectrum<M> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let ports = [(In(0), "nn"), (Out(0), "n"), (Out(1), "nn")];
        relate(shapes, &ports[..1 + shapes.output_count()])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        promoted(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            let n = item.rows;
            let [values, vectors] = item.outputs else {
                return self.0.solve(item.inputs[0], item.outputs[0], None);
            };
            self.0.solve(item.inputs[0], values, Some(vectors))?;
            for row in 1..n {
                (0..row).for_each(|column| vectors.swap(row * n + column, column * n + row));
            }
            Ok(())
        })
    }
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
