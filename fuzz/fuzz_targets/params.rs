//! A file of arrays, in any format, is refused, or its arrays can be saved and read again unchanged.

#![no_main]

use remx_fuzz::{accepted, load_plugins};
use remx_runtime::files::{array_from_bytes, array_to_bytes, arrays_from_bytes};

libfuzzer_sys::fuzz_target!(init: load_plugins(), |bytes: &[u8]| {
    for array in accepted(arrays_from_bytes(bytes)).into_iter().flat_map(|list| list.arrays) {
        // A sparse array may have many more rows than its file has bytes, and is slow to save.
        if array.as_ref().is_some_and(|array| array.shape().first() > Some(&bytes.len())) {
            continue;
        }
        let saved = array_to_bytes(array.as_ref()).unwrap();
        let loaded = array_from_bytes(&saved).unwrap();
        assert!(array_to_bytes(loaded.as_ref()).unwrap() == saved);
    }
});
