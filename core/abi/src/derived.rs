use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{Frame, Object, RSlice};

/// A table of the host: what a kernel has derived from an input, such as packed weights. It is kept
/// with the array until that changes, and never for one whose memory others can write unseen.
///
/// The key tells apart what is derived from one array. Each pointer is valid until the call ends.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = DerivedRef)))]
pub struct DerivedTable {
    /// Null if nothing is kept.
    pub find:
        unsafe extern "C" fn(frame: Frame, input: usize, key: RSlice<'_, u8>) -> *const Object,
    #[sabi(last_prefix_field)]
    pub keep: unsafe extern "C" fn(
        frame: Frame,
        input: usize,
        key: RSlice<'_, u8>,
        value: Object,
    ) -> *const Object,
}
named_table!(DerivedRef, "derived values");
