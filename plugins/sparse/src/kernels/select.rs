//! CSR matrices made of the rows of others.

use std::ops::Range;

use remx_sdk::prelude::*;
use remx_tensor_spec::parts::Concat;
use remx_tensor_spec::{Mode, slice_range};

use super::{Case, Kernel, Rule, shared_kind};
use crate::arrays::{CSR, DENSE, Dense, Indices, Sparse};

/// Each row of the output is a range of the values of some matrix, whose columns move `shift` left.
fn assemble<'a>(
    call: &Call,
    rows: impl Iterator<Item = (&'a Sparse, Range<usize>)>,
    shift: i64,
) -> Result<()> {
    let (mut starts, mut runs) = (vec![0], Vec::<(&Sparse, Range<usize>)>::new());
    let mut count = 0;
    for (from, range) in rows {
        count += range.len();
        scratch::push(&mut starts, count as i64);
        match runs.last_mut() {
            Some(run) if std::ptr::eq(run.0, from) && run.1.end == range.start => {
                run.1.end = range.end;
            }
            _ => scratch::push(&mut runs, (from, range)),
        }
    }
    let mut values = Dense::allocate(&[count], call.dtype(Out(0)))?;
    let mut columns = Indices::allocate(count)?;
    let (width, mut next) = (values.dtype().size(), 0);
    for (from, range) in runs {
        let bytes = &from.values.slice::<u8>()[range.start * width..range.end * width];
        values.slice_mut()[next * width..][..bytes.len()].copy_from_slice(bytes);
        let places = columns[next..].iter_mut();
        next += range.len();
        places.zip(&from.indices()[range]).for_each(|(place, column)| *place = column - shift);
    }
    Sparse::csr(call.shape(Out(0)), values, &starts, columns)?.store(&call.array(Out(0))?)
}

fn slice(case: &Case, call: &Call) -> Result<()> {
    let data = Sparse::input(call, 0, CSR)?;
    let [begin, end] = ["begin", "end"].map(|key| case.param::<Vec<Option<i64>>>(key));
    let [(top, height), (left, width)] = [0, 1].map(|axis| {
        let ends = [&begin, &end].map(|ends| *ends.as_ref()?.get(axis)?);
        slice_range(ends, 1, data.shape[axis] as i64)
    });
    let cut = |row| {
        let range = data.row(row);
        let from = |column| data.indices()[range.clone()].partition_point(|&own| own < column);
        match width == data.shape[1] {
            true => (&data, range),
            false => (&data, range.start + from(left)..range.start + from(left + width as i64)),
        }
    };
    assemble(call, (top as usize..).take(height).map(cut), left)
}

fn take(case: &Case, call: &Call) -> Result<()> {
    let (data, indices) = (Sparse::input(call, 0, CSR)?, call.input_slice::<i64>(1));
    let (height, wraps) = (data.shape[0] as i64, matches!(case.param("mode"), Some(Mode::Wrap)));
    ensure!(height > 0 || indices.is_empty(), "a has no rows to take");
    let row =
        |index: i64| if wraps { index.rem_euclid(height) } else { index.clamp(0, height - 1) };
    assemble(call, indices.iter().map(|&index| (&data, data.row(row(index) as usize))), 0)
}

fn concat(_: &Case, call: &Call) -> Result<()> {
    let parts = (0..call.input_count()).map(|index| Sparse::input(call, index, CSR));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let rows = parts.iter().flat_map(|part| (0..part.shape[0]).map(move |i| (part, part.row(i))));
    assemble(call, rows, 0)
}

// As in MXNet, other spellings of the same parameters give a dense result.
register!(|offers| {
    let rule: Rule = |case, inputs, _| {
        let step = || case.param::<Vec<Option<i64>>>("step").unwrap_or_default();
        (inputs == [CSR] && matches!(step()[..], [] | [None | Some(1)])).then_some(CSR)
    };
    Kernel { rule, run: slice, in_place: false }.offer(offers, &["slice"]);
    let rule: Rule = |case, inputs, _| {
        let is_taken = inputs == [CSR, DENSE]
            && case.param("axis").unwrap_or(0) == 0
            && case.inputs[1].shape().len() == 1
            && !matches!(case.param("mode"), Some(Mode::Raise));
        is_taken.then_some(CSR)
    };
    Kernel { rule, run: take, in_place: false }.offer(offers, &["take"]);
    let rule: Rule = |case, inputs, _| {
        shared_kind(inputs)
            .filter(|&kind| kind == CSR && case.params().is_some_and(|Concat { dim, .. }| dim == 0))
    };
    Kernel { rule, run: concat, in_place: false }.offer(offers, &["Concat"]);
});
