//! Results that stay valid until the process ends, as the names and descriptions of MXNet's
//! registries do. Each distinct one is stored once.

use std::collections::HashSet;
use std::ffi::c_char;
use std::hash::Hash;
use std::sync::LazyLock;

use remx_runtime::base::Mutex;

use super::c_string;

type Pool<T> = LazyLock<Mutex<HashSet<&'static [T]>>>;

fn intern<T: Copy + Eq + Hash>(pool: &Pool<T>, items: &[T]) -> *const T {
    let mut known = pool.lock();
    let found = known.get(items).copied();
    let stored = found.unwrap_or_else(|| items.to_vec().leak());
    if found.is_none() {
        known.insert(stored);
    }
    stored.as_ptr()
}

pub fn text(text: impl AsRef<str>) -> *const c_char {
    static TEXTS: Pool<u8> = LazyLock::new(Mutex::default);
    intern(&TEXTS, c_string(text.as_ref()).as_bytes_with_nul()).cast()
}

/// What they point to must last too.
pub fn pointers<T>(pointers: impl IntoIterator<Item = *const T>) -> *const *const T {
    static LISTS: Pool<usize> = LazyLock::new(Mutex::default);
    let addresses: Vec<usize> = pointers.into_iter().map(<*const T>::expose_provenance).collect();
    intern(&LISTS, &addresses).cast()
}

pub fn texts(texts: impl IntoIterator<Item: AsRef<str>>) -> *const *const c_char {
    pointers(texts.into_iter().map(text))
}
