use std::sync::{LazyLock, Mutex};

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    Attr, Batch, Item, IteratorTable, Object, Outcome, ROption, RSlice, Result, Schema, Table,
    error, guard,
};

use crate::iterator::DataIterator;
use crate::params::{Attrs, ParamInfo};

type Open = Box<dyn Fn(&mut Attrs) -> Result<Box<dyn DataIterator>> + Sync>;
type State = Mutex<Box<dyn DataIterator>>;

pub(crate) struct OfferedIterator {
    pub doc: &'static str,
    pub params: fn() -> Vec<ParamInfo>,
    pub open: Open,
}

unsafe extern "C" fn describe(item: Item) -> Outcome<Schema> {
    // SAFETY: the host's promise.
    let offered: &OfferedIterator = unsafe { item.get() };
    guard(|| {
        let arguments = (offered.params)().into_iter().map(ParamInfo::into_argument).collect();
        Ok(Schema { doc: offered.doc.into(), arguments, ..Schema::default() })
    })
}

unsafe extern "C" fn create(item: Item, attrs: RSlice<'_, Attr>) -> Outcome<Object> {
    // SAFETY: the host's promise.
    let offered: &OfferedIterator = unsafe { item.get() };
    guard(|| Ok(Object::new(State::new((offered.open)(&mut Attrs::new(&attrs))?))))
}

/// # Safety
/// `object` must come from `create`.
unsafe fn with_iterator<R>(
    object: &Object,
    body: impl FnOnce(&mut dyn DataIterator) -> Result<R>,
) -> Outcome<R> {
    // SAFETY: the caller's promise.
    let state = unsafe { object.get::<State>() };
    guard(|| body(state.lock().map_err(|_| error!("it has panicked before"))?.as_mut()))
}

unsafe extern "C" fn reset(object: &Object) -> Outcome<()> {
    // SAFETY: the host's promise.
    unsafe { with_iterator(object, |iterator| iterator.reset()) }
}

unsafe extern "C" fn next(object: &Object) -> Outcome<ROption<Batch>> {
    let hand_over = |batch: crate::iterator::Batch| Batch {
        data: batch.data.into_handle(),
        label: batch.label.into_handle(),
        indices: batch.indices.into(),
        padding: batch.padding,
    };
    // SAFETY: the host's promise.
    unsafe { with_iterator(object, |iterator| Ok(iterator.next_batch()?.map(hand_over).into())) }
}

pub(crate) fn table() -> Table {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        Table::new(IteratorTable { describe, create, reset, next }.leak_into_prefix())
    });
    *TABLE
}
