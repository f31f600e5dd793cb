use std::ffi::OsStr;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{Item, LoaderTable, Offer, Outcome, ROption, RSlice, RVec, Table, guard, priority};

use crate::Offers;
use crate::loader::Loader;

extern "C" fn load<L: Loader>(_: Item, path: RSlice<'_, u8>) -> Outcome<ROption<RVec<Offer>>> {
    let mut offers = Offers { priority: priority::USER, list: Vec::new() };
    // SAFETY: the host passes a path's own bytes.
    let path = unsafe { OsStr::from_encoded_bytes_unchecked(&path) };
    guard(|| Ok(L::load(path.as_ref(), &mut offers)?.then(|| offers.list.into()).into()))
}

pub(crate) fn table<L: Loader>() -> Table {
    Table::new(LoaderTable { load: load::<L> }.leak_into_prefix())
}
