//! Sorting. NaN ranks above all numbers, and equal elements keep their order.

use remx_sdk::prelude::*;
use remx_tensor_spec::elements::{Elements, PIECE, fill_output, mark_output};
use remx_tensor_spec::ordering::{ArgSort, Returns, Sort, TopK};
use remx_tensor_spec::{Lookup, Mode};

use crate::dims::{Lanes, product};
use crate::dtypes::fill_indices;
use crate::ranking::Ranking;

define! {
    /// The `k` largest or smallest elements along an axis, in order. NaN ranks above all numbers.
    "topk" = Ranked<TopK>, aliases(["_npx_topk"]);
    /// Sorts along an axis. NaN ranks above all numbers.
    "sort" = Ranked<Sort>, aliases(["_npi_sort"]);
    /// The indices that sort along an axis. Equal elements keep their order.
    "argsort" = Ranked<ArgSort>, aliases(["_npi_argsort"]);
}

#[derive(Params)]
struct Ranked<P: Params>(P);

#[operator]
impl<P: Params + Copy + Into<TopK> + Send + Sync + 'static> Operator for Ranked<P> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let top: TopK = self.0.into();
        if top.has_values() {
            signature.set_outputs(["output0"]);
            signature.add_output("output1", top.ret_typ == Returns::Value);
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (top, Some(dims)): (TopK, _) = (self.0.into(), shapes.dims(In(0))) else {
            return Ok(());
        };
        let (axis, mut dims) = match top.axis {
            Some(axis) => (axis_index(axis, dims.len())?, dims),
            None => (0, vec![product(&dims)]),
        };
        if top.k > 0 {
            let length = std::mem::replace(&mut dims[axis], top.k.into());
            ensure!(
                length == UNKNOWN || length >= dims[axis],
                "k is {}, but the axis has length {length}",
                top.k
            );
        }
        if top.ret_typ == Returns::Mask {
            return shapes.all_same();
        }
        (0..shapes.output_count()).try_for_each(|i| shapes.set(Out(i), dims.iter().copied()))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let top: TopK = self.0.into();
        match top.ret_typ {
            Returns::Indices => return types.set(Out(0), top.dtype),
            Returns::Both => types.set(Out(1), top.dtype)?,
            Returns::Value => types.set(Out(1), DType::I64)?,
            Returns::Mask => {}
        }
        types.same([In(0), Out(0)])
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let (top, data): (TopK, _) = (self.0.into(), Elements::<T>::of(call, 0));
        let lanes @ Lanes { outer, length, inner } = Lanes::along(call.shape(In(0)), top.axis)?;
        let k = if top.k > 0 { top.k as usize } else { length };
        let for_indices = match top.ret_typ {
            Returns::Indices => Some(0),
            Returns::Mask => None,
            Returns::Value | Returns::Both => call.wants(1).then_some(1),
        };
        let in_place = for_indices.filter(|&i| inner == 1 && call.dtype(Out(i)) == DType::I64);
        let mut own = scratch::filled(0, if in_place.is_some() { 0 } else { outer * inner * k });
        let by_lane = in_place.map_or(&mut own[..], |output| call.output_slice(output));
        Ranking { lanes, k, rising: top.is_ascend }.rank(data, by_lane);

        // For a position in the result: the index in its lane, and the place in the input.
        let by_lane = &*by_lane;
        let find = |at: usize| match inner {
            1 => (by_lane[at], at / k * length + by_lane[at] as usize),
            _ => {
                let (block, rank, column) = (at / inner / k, at / inner % k, at % inner);
                let index = by_lane[(block * inner + column) * k + rank];
                (index, (block * length + index as usize) * inner + column)
            }
        };
        if top.ret_typ == Returns::Mask {
            mark_output(call, 0, (0..by_lane.len()).map(|at| find(at).1));
        } else if top.has_values() {
            fill_output(call, 0, (PIECE, 4 * PIECE), &|start, values| {
                (start..).zip(values).for_each(|(at, value)| *value = data.get(find(at).1));
            });
        }
        let Some(output) = for_indices.filter(|_| in_place.is_none()) else { return Ok(()) };
        fill_indices(call, output, (PIECE, 2 * PIECE), &|start, indices| {
            (start..).zip(indices).for_each(|(at, index)| *index = find(at).0);
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let top: TopK = self.0.into();
        let lookup = Lookup::elements(top.axis, Mode::Raise);
        let spread = || lookup.spread(g.output_grad(0), g.output(1), &g.input(0).shape());
        Ok(top.has_values().then(spread).into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn nan_is_highest_and_ties_keep_their_order() {
        let data = [0.0, -f32::NAN, -1.0, f32::INFINITY, -0.0, f32::NEG_INFINITY];
        let order = |ascend| {
            Case::new("argsort").attr("is_ascend", ascend).input(&[6], &data).run().unwrap()
        };
        assert_eq!(order(true)[0].as_slice().unwrap(), [5.0, 2.0, 0.0, 4.0, 3.0, 1.0]);
        assert_eq!(order(false)[0].as_slice().unwrap(), [1.0, 3.0, 0.0, 4.0, 2.0, 5.0]);
    }

    #[test]
    fn large_integers_are_told_apart() {
        let out = Case::new("topk").input(&[3], &[1i64 << 60, (1 << 60) + 1, i64::MIN]).run();
        assert_eq!(out.unwrap()[0][0], 1.0);
    }
}
