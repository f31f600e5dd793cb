//! Shape and type inference for symbols.

use std::ffi::c_int;

use remx_abi::{DType, PartialShape, Result, ensure, error};
use remx_runtime::base::mode;
use remx_runtime::symbol::{Known, SymbolCell, from_user_shape};

use crate::ffi::{Handle, List, Out, Slot, Text, slot, status};

/// Shapes whose dimensions stand in one list, with `count + 1` offsets into it.
pub fn read_shapes<O: Copy + TryInto<usize>, D: Copy + Into<i64>>(
    count: u32,
    offsets: &List<O>,
    dims: &List<D>,
) -> Result<Vec<PartialShape>> {
    let offsets = offsets.get(if count == 0 { 0 } else { count as usize + 1 })?;
    let offsets: Option<Vec<usize>> =
        offsets.iter().map(|&offset| offset.try_into().ok()).collect();
    let offsets = offsets
        .filter(|offsets| offsets.is_sorted())
        .ok_or_else(|| error!("the offsets of the shapes do not ascend"))?;
    let dims: Vec<i64> =
        dims.get(offsets.last().copied().unwrap_or(0))?.iter().map(|&dim| dim.into()).collect();
    offsets.windows(2).map(|range| from_user_shape(&dims[range[0]..range[1]])).collect()
}

pub fn read_dtypes(count: u32, codes: &List<c_int>) -> Result<Vec<DType>> {
    let dtype = |&code| {
        ensure!(
            DType(code).is_known() || DType(code) == DType::UNKNOWN,
            "{code} is not the code of a type"
        );
        Ok(DType(code))
    };
    codes.get(count)?.iter().map(dtype).collect()
}

/// For facts by position, Python passes an empty list of keys that is not null but holds a null.
fn known<F>(keys: &List<Text>, facts: Vec<F>) -> Result<Known<'_, F>> {
    if keys.is_null() || facts.is_empty() || keys.get(1)?[0].optional()?.is_none() {
        return Ok(Known::ByPosition(facts));
    }
    Ok(Known::ByName(keys.texts(facts.len())?.into_iter().zip(facts).collect()))
}

/// Where the shapes of the arguments, of the outputs or of the auxiliary states go.
struct ShapeList<N, R, D>(Out<N>, Out<*const R>, Out<*const *const D>);

fn narrow<T: TryFrom<i64>>(number: i64) -> Result<T> {
    number.try_into().map_err(|_| error!("a dimension of {number} needs the 64-bit function"))
}

impl<N: TryFrom<usize>, R: TryFrom<i64> + 'static, D: TryFrom<i64> + 'static> ShapeList<N, R, D> {
    fn set(&self, slot: Slot, shapes: &[PartialShape]) -> Result<()> {
        // Outside NumPy mode, and in the unsigned forms, what is unknown is 0.
        let unknown = if mode::is_numpy() && D::try_from(-1).is_ok() { -1 } else { 0 };
        let shapes = || shapes.iter().map(|shape| shape.as_ref().into_option());
        let dim = |&dim: &i64| narrow(dim.max(unknown));
        let ranks = shapes().map(|shape| narrow(shape.map_or(unknown, |dims| dims.len() as i64)));
        let dims = shapes().map(|shape| {
            Ok(slot.list(shape.into_iter().flatten().map(dim).collect::<Result<Vec<D>>>()?))
        });
        self.0.set_count(shapes().len())?;
        self.1.set(slot.list(ranks.collect::<Result<Vec<R>>>()?))?;
        self.2.set(slot.list(dims.collect::<Result<Vec<_>>>()?))
    }
}

/// The partial forms call a result complete however little is known.
macro_rules! infer_shape {
    ($($name:ident($offset:ty, $dim:ty, $count:ty, $rank:ty, partial = $partial:literal);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            symbol: Handle<SymbolCell>, count: u32, keys: List<Text>, offsets: List<$offset>, dims: List<$dim>,
            argument_count: Out<$count>, argument_ranks: Out<*const $rank>, argument_dims: Out<*const *const $dim>,
            output_count: Out<$count>, output_ranks: Out<*const $rank>, output_dims: Out<*const *const $dim>,
            state_count: Out<$count>, state_ranks: Out<*const $rank>, state_dims: Out<*const *const $dim>,
            complete: Out<c_int>,
        ) -> c_int {
            status(|| {
                let known = known(&keys, read_shapes(count, &offsets, &dims)?)?;
                let inferred = symbol.symbol()?.listing().complete()?.infer_shapes(known)?;
                let slot = slot!();
                ShapeList(argument_count, argument_ranks, argument_dims).set(slot, &inferred.arguments)?;
                ShapeList(output_count, output_ranks, output_dims).set(slot, &inferred.outputs)?;
                ShapeList(state_count, state_ranks, state_dims).set(slot, &inferred.auxiliary)?;
                complete.set(($partial | inferred.is_complete).into())
            })
        }
    )*};
}
infer_shape! {
    MXSymbolInferShape(u32, u32, u32, u32, partial = false);
    MXSymbolInferShapePartial(u32, u32, u32, u32, partial = true);
    MXSymbolInferShapeEx(u32, c_int, u32, c_int, partial = false);
    MXSymbolInferShapePartialEx(u32, c_int, u32, c_int, partial = true);
    MXSymbolInferShape64(i64, i64, usize, c_int, partial = false);
    MXSymbolInferShapePartial64(i64, i64, usize, c_int, partial = true);
    MXSymbolInferShapeEx64(i64, i64, usize, c_int, partial = false);
    MXSymbolInferShapePartialEx64(i64, i64, usize, c_int, partial = true);
}

macro_rules! infer_type {
    ($($name:ident(partial = $partial:literal);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            symbol: Handle<SymbolCell>, count: u32, keys: List<Text>, codes: List<c_int>,
            argument_count: Out<u32>, arguments: Out<*const DType>,
            output_count: Out<u32>, outputs: Out<*const DType>,
            state_count: Out<u32>, states: Out<*const DType>,
            complete: Out<c_int>,
        ) -> c_int {
            status(|| {
                let known = known(&keys, read_dtypes(count, &codes)?)?;
                let inferred = symbol.symbol()?.listing().complete()?.infer_types(known)?;
                let slot = slot!();
                for (count, out, dtypes) in [
                    (argument_count, arguments, inferred.arguments),
                    (output_count, outputs, inferred.outputs),
                    (state_count, states, inferred.auxiliary),
                ] {
                    count.set_count(dtypes.len())?;
                    out.set(slot.list(dtypes))?;
                }
                complete.set(($partial | inferred.is_complete).into())
            })
        }
    )*};
}
infer_type! {
    MXSymbolInferType(partial = false);
    MXSymbolInferTypePartial(partial = true);
}
