//! `Embedding` with a row-sparse weight, and with a row-sparse gradient.

use remx_sdk::prelude::*;

use super::product::Factor;
use super::{Case, Kernel};
use crate::arrays::keys::Groups;
use crate::arrays::{DENSE, Dense, ROW_SPARSE, Sparse};

/// As in MXNet, these kernels refuse an index that the dense ones would clip.
fn check_range(indices: &[i64], limit: usize) -> Result<()> {
    match indices.iter().find(|&&index| index as usize >= limit) {
        Some(index) => bail!("data holds the index {index}, but input_dim is {limit}"),
        None => Ok(()),
    }
}

fn forward(_: &Case, call: &Call) -> Result<()> {
    let (indices, weight) = (call.input_slice::<i64>(0), Sparse::input(call, 1, ROW_SPARSE)?);
    check_range(indices, weight.shape[0])?;
    weight.values.gather_into(&weight.find_rows(indices)?, &mut Dense::of(call, Out(0))?);
    Ok(())
}

fn backward(_: &Case, call: &Call) -> Result<()> {
    let (data, shape) = (Dense::of(call, In(1))?.cast(DType::I64)?, call.shape(Out(1)));
    check_range(data.slice(), shape[0])?;
    let Groups { indices, starts, positions } = Groups::new(data.slice(), shape[0])?;
    let heads = Dense::of(call, In(0))?.view(&[data.size(), shape[1]])?;
    let mut sums = Dense::allocate(&[indices.len(), shape[1]], heads.dtype())?;
    Factor { starts: &starts, columns: &positions, values: None }.multiply(&heads, &mut sums)?;
    Sparse::row_sparse(shape, sums, indices).store(&call.array(Out(1))?)
}

register!(|offers| {
    let rule = |_: &Case, inputs: &[_], _| (inputs == [DENSE, ROW_SPARSE]).then_some(DENSE);
    Kernel { rule, run: forward, in_place: false }.offer(offers, &["Embedding"]);
    let rule = |case: &Case, _: &[_], _| case.flag("sparse_grad").then_some(ROW_SPARSE);
    Kernel { rule, run: backward, in_place: false }.offer(offers, &["_backward_Embedding"]);
});
