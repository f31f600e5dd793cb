//! The product of a sparse matrix and a dense one, to which all forms of `dot` and the gradient of
//! an embedding come down.

use bytemuck::Pod;
use remx_sdk::prelude::*;

use crate::arrays::Dense;

/// A matrix in the form of CSR, whose columns need not rise and may be absent.
pub struct Factor<'a> {
    pub starts: &'a [i64],
    pub columns: &'a [i64],
    /// Without any, all are 1.
    pub values: Option<&'a Dense>,
}

impl Factor<'_> {
    pub fn multiply(&self, rows: &Dense, out: &mut Dense) -> Result<()> {
        let is_narrow = out.dtype().is_float() && out.dtype() != DType::F64;
        if is_narrow {
            self.multiply_as::<f32>(rows, out)
        } else {
            self.multiply_as::<f64>(rows, out)
        }
    }

    fn multiply_as<T: Float + Pod>(&self, rows: &Dense, out: &mut Dense) -> Result<()> {
        let mut wide = match out.dtype() == T::DTYPE {
            true => out.alias()?,
            false => Dense::allocate(out.shape(), T::DTYPE)?,
        };
        let values = self.values.map(|values| values.cast(T::DTYPE)).transpose()?;
        let (rows, values) = (rows.cast(T::DTYPE)?, values.as_ref().map(Dense::slice::<T>));
        let (width, rows) = (rows.row_length(), rows.slice::<T>());
        let cost = (self.columns.len() / self.starts.len() + 1) * (width / 2 + 4);
        parallel::rows(wide.slice_mut(), width, cost, |index, out| {
            let range = self.starts[index] as usize..self.starts[index + 1] as usize;
            let columns = &self.columns[range.clone()];
            match values {
                Some(values) => combine(columns, values[range].iter().copied(), rows, out),
                None => combine(columns, std::iter::repeat(T::one()), rows, out),
            }
        });
        wide.copy_to(out)
    }
}

/// `out` becomes the sum of the chosen rows, each times its weight.
fn combine<T: Float>(chosen: &[i64], weights: impl Iterator<Item = T>, rows: &[T], out: &mut [T]) {
    let terms = chosen.iter().zip(weights).filter(|term| *term.0 >= 0);
    if let [out] = out {
        *out = terms.fold(T::zero(), |sum, (&row, weight)| sum + weight * rows[row as usize]);
        return;
    }
    out.fill(T::zero());
    let width = out.len();
    for (&row, weight) in terms {
        let row = &rows[row as usize * width..][..width];
        out.iter_mut().zip(row).for_each(|(sum, &x)| *sum += weight * x);
    }
}
