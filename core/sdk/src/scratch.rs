//! Buffers whose size depends on the operands. Where `vec!` and `collect` would end the process
//! for lack of memory, these unwind, and the call fails with an error.

use remx_abi::error;

/// As `Vec::with_capacity`.
pub fn reserve<T>(count: usize) -> Vec<T> {
    let mut items = Vec::new();
    if items.try_reserve_exact(count).is_err() {
        let bytes = count.saturating_mul(size_of::<T>());
        error!("out of memory: cannot allocate {bytes} bytes").unwind();
    }
    items
}

/// As `vec![value; count]`.
pub fn filled<T: Clone>(value: T, count: usize) -> Vec<T> {
    let mut items = reserve(count);
    items.resize(count, value);
    items
}

/// As `collect`, for an iterator that knows its length.
pub fn collect<T>(source: impl IntoIterator<Item = T>) -> Vec<T> {
    let source = source.into_iter();
    let mut items = reserve(source.size_hint().0);
    items.extend(source);
    items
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
