use std::sync::LazyLock;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{Attr, Item, NotesTable, Outcome, PackageTable, RString, RVec, Table, guard};

pub(crate) type Notes = Vec<(&'static str, &'static str)>;

unsafe extern "C" fn list(item: Item) -> Outcome<RVec<Attr>> {
    // SAFETY: the host's promise.
    let notes: &Notes = unsafe { item.get() };
    guard(|| Ok(notes.iter().map(|&(key, value)| Attr::new(key, value)).collect()))
}

pub(crate) fn table() -> Table {
    static TABLE: LazyLock<Table> =
        LazyLock::new(|| Table::new(NotesTable { list }.leak_into_prefix()));
    *TABLE
}

unsafe extern "C" fn version(item: Item) -> RString {
    // SAFETY: the host's promise.
    (*unsafe { item.get::<&str>() }).into()
}

pub(crate) fn package_table() -> Table {
    Table::new(PackageTable { version }.leak_into_prefix())
}
