//! Buffers whose size depends on the operands. Where `vec!` and `collect` would end the process
//! for lack of memory, these unwind, and the call fails with an error.

use ndarray::{Array, Dimension, IntoDimension};
use remx_abi::{Result, error};

use crate::Element;

#[cold]
fn out_of_memory<T>(count: usize) -> ! {
    error!("out of memory: cannot allocate {} bytes", count.saturating_mul(size_of::<T>())).unwind()
}

/// As `Vec::with_capacity`.
pub fn reserve<T>(count: usize) -> Vec<T> {
    let mut items = Vec::new();
    if items.try_reserve_exact(count).is_err() {
        out_of_memory::<T>(count);
    }
    items
}

/// As `Vec::reserve`.
#[inline]
pub fn grow<T>(items: &mut Vec<T>, additional: usize) {
    if items.try_reserve(additional).is_err() {
        out_of_memory::<T>(items.len().saturating_add(additional));
    }
}

/// As `Vec::push`.
#[inline]
pub fn push<T>(items: &mut Vec<T>, item: T) {
    grow(items, 1);
    items.push(item);
}

/// As `Vec::extend`.
pub fn extend<T>(items: &mut Vec<T>, source: impl IntoIterator<Item = T>) {
    let source = source.into_iter();
    let (least, most) = source.size_hint();
    grow(items, least);
    if most == Some(least) {
        items.extend(source)
    } else {
        source.for_each(|item| push(items, item))
    }
}

/// As `to_vec`.
pub fn copy_of<T: Clone>(source: &[T]) -> Vec<T> {
    let mut items = reserve(source.len());
    items.extend_from_slice(source);
    items
}

/// As `vec![value; count]`.
pub fn filled<T: Clone>(value: T, count: usize) -> Vec<T> {
    let mut items = reserve(count);
    items.resize(count, value);
    items
}

/// As `Array::zeros`.
pub fn zeros<T: Element, S: IntoDimension>(shape: S) -> Array<T, S::Dim> {
    let shape = shape.into_dimension();
    let values = filled(T::default(), shape.size_checked().unwrap_or(usize::MAX));
    Array::from_shape_vec(shape, values).expect("the values fill the shape")
}

/// As `collect`.
pub fn collect<T>(source: impl IntoIterator<Item = T>) -> Vec<T> {
    let source = source.into_iter();
    let mut items = reserve(source.size_hint().0);
    extend(&mut items, source);
    items
}

/// As `collect` into a `Result`.
pub fn try_collect<T>(source: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut source = source.into_iter();
    let mut items = reserve(source.size_hint().0);
    source.try_for_each(|item| item.map(|item| push(&mut items, item)))?;
    Ok(items)
}

#[cfg(test)]
mod tests {
    use remx_abi::guard;

    #[test]
    fn a_lack_of_memory_is_an_error_and_no_panic() {
        let error = guard(|| Ok(super::filled(0u32, 1 << 58))).unwrap_err();
        assert_eq!(error.message(), format!("out of memory: cannot allocate {} bytes", 1u64 << 60));
    }
}
