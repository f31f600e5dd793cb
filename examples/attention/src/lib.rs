//! Causal attention in blocks of queries, with memory that is linear in the length.

use remx_sdk::gemm::gemm;
use remx_sdk::ndarray::s;
use remx_sdk::prelude::*;
use remx_sdk::simd::prelude::*;

plugin!();

const BLOCK: usize = 96;

/// The scaled products of the queries from `first` on with the keys that they may see.
fn scores(query: ArrayView2<f32>, key: ArrayView2<f32>, first: usize) -> Result<Array2<f32>> {
    let end = query.nrows().min(first + BLOCK);
    let (query, key) = (query.slice(s![first..end, ..]), key.slice(s![..end, ..]));
    let mut scores = scratch::zeros((end - first, end));
    gemm((key.ncols() as f32).powf(-0.5), query, key.t(), 0.0, scores.view_mut())?;
    Ok(scores)
}

/// `softmax(query @ key.T / sqrt(depth)) @ value`, where each position sees itself and those before.
#[operator(backward = causal_attention_backward)]
fn causal_attention(
    #[shape(.., length, depth)] query: ArrayView3<f32>,
    #[shape(.., length, depth)] key: ArrayView3<f32>,
    #[shape(.., length, width)] value: ArrayView3<f32>,
    #[shape(.., length, width)] mut out: ArrayViewMut3<f32>,
    #[saved]
    #[shape(.., length)]
    mut log_sum: ArrayViewMut2<f32>,
) -> Result<()> {
    let heads = out.outer_iter_mut().zip(log_sum.outer_iter_mut()).enumerate();
    parallel::try_each(heads, |(head, (mut out, mut log_sum))| {
        let [query, key, value] =
            [query.view(), key.view(), value.view()].map(|all| all.slice_move(s![head, .., ..]));
        for first in (0..query.nrows()).step_by(BLOCK) {
            let mut weights = scores(query, key, first)?;
            let end = weights.ncols();
            vectorized!(s => for (at, row) in (first..).zip(weights.rows_mut()) {
                let (seen, later) = row.into_slice().expect("a row").split_at_mut(at + 1);
                let top = s.max(seen);
                s.update(seen, [], |x, []| (x - top).exp());
                let total = s.sum(seen);
                s.update(seen, [], |x, []| x * total.recip());
                later.fill(0.0);
                log_sum[at] = top + total.ln();
            });
            gemm(
                1.0,
                weights.view(),
                value.slice(s![..end, ..]),
                0.0,
                out.slice_mut(s![first..end, ..]),
            )?;
        }
        Ok(())
    })
}

#[backward]
fn causal_attention_backward(
    query: ArrayView3<f32>,
    key: ArrayView3<f32>,
    value: ArrayView3<f32>,
    log_sum: ArrayView2<f32>,
    out_grad: ArrayView3<f32>,
    mut query_grad: ArrayViewMut3<f32>,
    mut key_grad: ArrayViewMut3<f32>,
    mut value_grad: ArrayViewMut3<f32>,
) -> Result<()> {
    let scale = (key.dim().2 as f32).powf(-0.5);
    let heads =
        query_grad.outer_iter_mut().zip(key_grad.outer_iter_mut()).zip(value_grad.outer_iter_mut());
    parallel::try_each(heads.enumerate(), |(head, ((mut dq, mut dk), mut dv))| {
        let [q, k, v, dout] = [query.view(), key.view(), value.view(), out_grad.view()]
            .map(|all| all.slice_move(s![head, .., ..]));
        for first in (0..q.nrows()).step_by(BLOCK) {
            let mut weights = scores(q, k, first)?;
            let (rows, seen) = (s![first..weights.ncols(), ..], s![..weights.ncols(), ..]);
            let mut grads = scratch::zeros(weights.dim());
            gemm(1.0, dout.slice(rows), v.slice(seen).t(), 0.0, grads.view_mut())?;
            let pairs = weights.rows_mut().into_iter().zip(grads.rows_mut());
            vectorized!(s => for (at, (p, dp)) in (first..).zip(pairs) {
                let [p, dp] = [p, dp].map(|row| row.into_slice().expect("a row"));
                let offset = log_sum[[head, at]];
                s.update(&mut p[..=at], [], |x, []| (x - offset).exp());
                p[at + 1..].fill(0.0);
                let mean = s.dot(p, dp);
                s.update(dp, [p], |dp, [p]| (dp - mean) * p);
            });
            gemm(1.0, weights.t(), dout.slice(rows), 1.0, dv.slice_mut(seen))?;
            gemm(scale, grads.t(), q.slice(rows), 1.0, dk.slice_mut(seen))?;
            gemm(scale, grads.view(), k.slice(seen), 0.0, dq.slice_mut(rows))?;
        }
        Ok(())
    })
}
