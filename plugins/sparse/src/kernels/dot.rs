//! `dot`.

use remx_sdk::StorageKind;
use remx_sdk::arrays::invoke;
use remx_sdk::prelude::*;
use remx_tensor_spec::Dot;

use super::product::Factor;
use super::{Case, Kernel};
use crate::arrays::keys::Groups;
use crate::arrays::{CSR, DENSE, Dense, Indices, Operand, ROW_SPARSE, Sparse};

fn transposes(case: &Case) -> (bool, bool) {
    case.params().map_or((false, false), |dot: Dot| (dot.transpose_a, dot.transpose_b))
}

fn rule(case: &Case, inputs: &[StorageKind], wished: StorageKind) -> Option<StorageKind> {
    let asked = case.params::<Dot>()?.forward_stype.map(StorageKind::from);
    asked.or(Some(match (inputs, transposes(case)) {
        _ if wished != StorageKind::UNKNOWN => wished,
        ([CSR, DENSE | ROW_SPARSE], (true, false)) => ROW_SPARSE,
        ([DENSE, CSR], (false, _)) if case.output.shape().len() == 2 => CSR,
        _ => DENSE,
    }))
}

/// The rows of the other factor, and where the `wanted` ones are among them.
fn with_rows<R>(
    factor: &Operand,
    wanted: &[i64],
    action: impl FnOnce(&Dense, &[i64]) -> Result<R>,
) -> Result<R> {
    match factor.sparse().filter(|factor| factor.kind() == ROW_SPARSE) {
        Some(factor) => action(&factor.values, &factor.find_rows(wanted)?),
        None => action(&factor.dense()?, wanted),
    }
}

fn product(csr: &Sparse, other: &Operand, mut out: Dense) -> Result<Operand> {
    with_rows(other, csr.indices(), |rows, columns| {
        Factor { starts: csr.starts(), columns, values: Some(&csr.values) }.multiply(rows, &mut out)
    })?;
    Ok(Operand::Dense(out))
}

/// With `csr` transposed. The result stores a row for each of its columns that is used.
fn transposed_product(csr: &Sparse, other: &Operand, shape: &[usize]) -> Result<Sparse> {
    let Groups { indices, starts, positions } = Groups::new(csr.indices(), csr.shape[1])?;
    let wanted = Indices(csr.offsets(1, false)?.0.gather(&positions)?);
    let values = csr.values.gather(&positions)?;
    let mut out =
        Dense::allocate(&Sparse::values_shape(ROW_SPARSE, shape, indices.len()), values.dtype())?;
    with_rows(other, &wanted, |rows, columns| {
        Factor { starts: &starts, columns, values: Some(&values) }.multiply(rows, &mut out)
    })?;
    Ok(Sparse::row_sparse(shape, out, indices))
}

/// As in MXNet, each row stores every column that the row-sparse `transpose` has as a row.
fn transposed_to_csr(transpose: &Sparse) -> Result<Sparse> {
    let (shape, count) = ([transpose.shape[1], transpose.shape[0]], transpose.count());
    let starts: Vec<i64> = scratch::collect((0..=shape[0]).map(|row| (row * count) as i64));
    let mut columns = Indices::allocate(shape[0] * count)?;
    let rows = columns.chunks_mut(count.max(1));
    rows.for_each(|row| row.copy_from_slice(transpose.indices()));
    Sparse::csr(&shape, transpose.values.transposed()?.flat()?, &starts, columns)
}

/// The transpose of the product of the transposes.
fn with_csr_on_the_right(case: &Case, lhs: Dense, rhs: &Sparse, as_csr: bool) -> Result<Operand> {
    let (transpose_a, transpose_b) = transposes(case);
    let shape = [case.output.shape()[1], case.output.shape()[0]];
    let other = Operand::Dense(if transpose_a { lhs } else { lhs.transposed()? });
    let transpose = match transpose_b {
        true => product(rhs, &other, Dense::allocate(&shape, case.output.dtype())?)?,
        false => Operand::Sparse(transposed_product(rhs, &other, &shape)?),
    };
    match transpose.sparse().filter(|_| as_csr) {
        Some(transpose) => transposed_to_csr(transpose).map(Operand::Sparse),
        None => transpose.dense()?.transposed().map(Operand::Dense),
    }
}

fn run(case: &Case, call: &Call) -> Result<()> {
    let (lhs, rhs) = (Operand::of(call, In(0))?, Operand::of(call, In(1))?);
    let (out, (transpose_a, transpose_b)) = (call.array(Out(0))?, transposes(case));
    let is_matrix = |index: usize| case.inputs[index].shape().len() == 2;
    let dense_result = || match call.is_sparse(Out(0)) {
        true => Dense::allocate(case.output.shape(), case.output.dtype()),
        false => Dense::of(call, Out(0)),
    };
    let result = match (&lhs, &rhs) {
        (Operand::Sparse(lhs), _) if lhs.kind() == CSR && (!transpose_b || is_matrix(1)) => {
            let rhs = if transpose_b { Operand::Dense(rhs.dense()?.transposed()?) } else { rhs };
            match transpose_a {
                true => Operand::Sparse(transposed_product(lhs, &rhs, case.output.shape())?),
                false => product(lhs, &rhs, dense_result()?)?,
            }
        }
        (_, Operand::Sparse(rhs)) if rhs.kind() == CSR && is_matrix(0) => {
            with_csr_on_the_right(case, lhs.dense()?, rhs, out.storage()? == CSR)?
        }
        _ => {
            let text = |flag: bool| if flag { "1" } else { "0" };
            let attrs = [("transpose_a", text(transpose_a)), ("transpose_b", text(transpose_b))];
            let result = dense_result()?;
            invoke("dot", &attrs, &[&lhs.dense()?.array, &rhs.dense()?.array], &[&result.array])?;
            Operand::Dense(result)
        }
    };
    result.deliver(&out)
}

register!(|offers| Kernel { rule, run, in_place: false }.offer(offers, &["dot"]));
