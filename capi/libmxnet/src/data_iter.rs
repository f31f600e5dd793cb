//! Data iterators.

use std::ffi::{c_char, c_int, c_uint};

use remx_abi::{Result, error};
use remx_runtime::autograd::NdArray;
use remx_runtime::host::iterator::{self, DataIterator, Source};

use crate::ffi::{Handle, List, New, Out, Text, lasting, pairs, status};
use crate::library::with_plugins;
use crate::operators::Description;

/// `DataIterCreator`.
#[repr(transparent)]
struct Creator(*const Source);

impl Creator {
    fn get(&self) -> Result<&'static Source> {
        let found = iterator::sources().into_iter().find(|&source| std::ptr::eq(source, self.0));
        found.ok_or_else(|| error!("the handle is not a valid DataIterCreator"))
    }
}

#[unsafe(no_mangle)]
extern "C" fn MXListDataIters(count: Out<c_uint>, out: Out<*const Creator>) -> c_int {
    with_plugins(|| {
        let sources = iterator::sources();
        count.set_count(sources.len())?;
        out.set(lasting::pointers(sources.into_iter().map(std::ptr::from_ref)).cast())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterGetIterInfo(
    creator: Creator,
    name: Out<*const c_char>,
    doc: Out<*const c_char>,
    count: Out<c_uint>,
    names: Out<*const *const c_char>,
    types: Out<*const *const c_char>,
    docs: Out<*const *const c_char>,
) -> c_int {
    status(|| {
        let source = creator.get()?;
        Description { name, doc, count, columns: [names, types, docs] }
            .set(source.name(), &source.schema()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterCreateIter(
    creator: Creator,
    count: c_uint,
    keys: List<Text>,
    values: List<Text>,
    out: New<DataIterator>,
) -> c_int {
    status(|| out.hand(creator.get()?.open(&pairs(count, &keys, &values)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterFree(iterator: Handle<DataIterator>) -> c_int {
    status(|| iterator.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterBeforeFirst(iterator: Handle<DataIterator>) -> c_int {
    status(|| iterator.get()?.reset())
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterNext(iterator: Handle<DataIterator>, has_batch: Out<c_int>) -> c_int {
    status(|| has_batch.set(iterator.get()?.advance()?.into()))
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterGetData(iterator: Handle<DataIterator>, out: New<NdArray>) -> c_int {
    status(|| out.hand(NdArray::from(iterator.get()?.batch()?.data)))
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterGetLabel(iterator: Handle<DataIterator>, out: New<NdArray>) -> c_int {
    status(|| out.hand(NdArray::from(iterator.get()?.batch()?.label)))
}

/// The list lasts until this iterator's next batch.
#[unsafe(no_mangle)]
extern "C" fn MXDataIterGetIndex(
    iterator: Handle<DataIterator>,
    out: Out<*const u64>,
    count: Out<u64>,
) -> c_int {
    status(|| {
        let indices = iterator.get()?.batch()?.indices;
        count.set_count(indices.len())?;
        out.set(indices.as_ptr())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterGetPadNum(iterator: Handle<DataIterator>, out: Out<c_int>) -> c_int {
    status(|| out.set_count(iterator.get()?.batch()?.padding as usize))
}
