//! What a kernel derives from an input once, and finds again while that input is unchanged.

use std::any::TypeId;
use std::hash::{Hash, Hasher};

use remx_abi::{DerivedRef, Object, Result};

use crate::Call;
use crate::host::HostTable;

static DERIVED: HostTable<DerivedRef> = HostTable::new();

/// All that it is given, so that no two keys collide.
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the bytes are used")
    }
}

impl Call<'_> {
    /// What `make` gives. It must depend only on the elements of `input` and on `key`: the host keeps
    /// it with that array, for all calls in all graphs, until the array changes.
    pub fn derived<T: Send + Sync + 'static>(
        &self,
        input: usize,
        key: impl Hash,
        make: impl FnOnce() -> T,
    ) -> Result<&T> {
        let (table, mut bytes) = (DERIVED.get()?, Transcript(Vec::with_capacity(128)));
        // The address tells this library from the others.
        (&raw const DERIVED, TypeId::of::<T>(), self.dtype(crate::Port::In(input)), key)
            .hash(&mut bytes);
        let (frame, key) = (self.frame()?, bytes.0[..].into());
        // SAFETY: the call is running, the host keeps the object until it ends, and the key says
        // that this library made the object from a `T`.
        unsafe {
            let kept = table.find()(frame, input, key).as_ref();
            let keep = || &*table.keep()(frame, input, key, Object::new(make()));
            Ok(kept.unwrap_or_else(keep).get())
        }
    }
}
