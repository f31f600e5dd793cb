use std::ops::Deref;

/// A value that shares its cache line with no other, so that threads which write one do not slow
/// those of its neighbours. CPUs fetch lines of 64 bytes in pairs.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct CacheLine<T>(pub T);

impl<T> Deref for CacheLine<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
