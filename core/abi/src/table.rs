use std::ffi::c_void;

use abi_stable::StableAbi;
use abi_stable::abi_stability::abi_checking::{
    CheckingGlobals, check_layout_compatibility_with_globals,
};
use abi_stable::type_layout::TypeLayout;

use crate::{RStr, Result, ensure, guard};

/// Whether `newer` is `older` with at most some fields added at the ends of tables.
pub fn extends(newer: &'static TypeLayout, older: &'static TypeLayout) -> bool {
    // abi_stable's default remembers each type it has seen, and after an older plugin refuses a newer.
    check_layout_compatibility_with_globals(older, newer, &CheckingGlobals::new()).is_ok()
}

/// The reference type of a table of functions that is found by name.
///
/// # Safety
/// `Self` must be the one-pointer reference that abi_stable derives for a prefix type.
pub unsafe trait NamedTable: StableAbi + Copy + Send + Sync + 'static {
    const NAME: &'static str;
}

macro_rules! named_table {
    ($reference:ty, $name:literal) => {
        // SAFETY: the macro is given only references to prefix types.
        unsafe impl $crate::NamedTable for $reference {
            const NAME: &'static str = $name;
        }
    };
}
pub(crate) use named_table;

/// A [`NamedTable`] whose type travels with it, so that the root need not know it.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Table {
    name: RStr<'static>,
    layout: &'static TypeLayout,
    functions: *const c_void,
}

// SAFETY: it points to an immutable, static table.
unsafe impl Send for Table {}
// SAFETY: as above.
unsafe impl Sync for Table {}

impl Table {
    pub fn new<T: NamedTable>(table: T) -> Self {
        // SAFETY: a `NamedTable` is one pointer.
        let functions = unsafe { std::mem::transmute_copy(&table) };
        Self { name: T::NAME.into(), layout: T::LAYOUT, functions }
    }

    pub fn name(&self) -> &'static str {
        self.name.as_str()
    }

    /// Equal for two values only if they are the same table.
    pub fn address(&self) -> usize {
        self.functions as usize
    }

    /// Checks that one side's layout extends the other's. This is slow: keep the result.
    pub fn open<T: NamedTable>(&self) -> Result<T> {
        ensure!(self.name() == T::NAME, "expected a {} table, not {}", T::NAME, self.name);
        ensure!(
            extends(T::LAYOUT, self.layout) || extends(self.layout, T::LAYOUT),
            "the {} table has another layout; rebuild the plugin with this version's SDK",
            T::NAME
        );
        // SAFETY: the layouts agree, and accessors of a prefix type check for newer fields.
        Ok(unsafe { std::mem::transmute_copy(&self.functions) })
    }
}

/// Static data that tells a table's functions which offer is meant. Only its plugin reads it.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy)]
pub struct Item(*const c_void);

// SAFETY: it is made from a static reference to a `Sync` value.
unsafe impl Send for Item {}
// SAFETY: as above.
unsafe impl Sync for Item {}

impl Item {
    pub fn new<T: Sync>(value: &'static T) -> Self {
        Self(std::ptr::from_ref(value).cast())
    }

    /// # Safety
    /// The item must have been made from a `T`.
    pub unsafe fn get<T>(self) -> &'static T {
        // SAFETY: the caller's promise.
        unsafe { &*self.0.cast() }
    }
}

/// One thing that a plugin provides: an operator, a kernel, a key-value store, a service.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Offer {
    pub name: RStr<'static>,
    /// Among offers of one name and kind the highest wins, and among equals the latest.
    pub priority: i32,
    /// Its name is the kind of the offer.
    pub table: Table,
    pub item: Item,
}

/// The customary values of [`Offer::priority`].
pub mod priority {
    /// Stands in for something that is missing.
    pub const PLACEHOLDER: i32 = -100;
    /// The plugins that come with remx.
    pub const BUNDLED: i32 = 0;
    /// The default, which replaces what comes with remx.
    pub const USER: i32 = 100;
    /// Added to a plugin's priority for its kernels, which must outrank their operator.
    pub const KERNEL_BONUS: i32 = 10;
}

/// An owned value that only the library which made it can look into.
#[repr(C)]
#[derive(StableAbi)]
pub struct Object {
    value: *mut c_void,
    release: unsafe extern "C" fn(*mut c_void),
}

// SAFETY: it is made only from values that are `Send` and `Sync`.
unsafe impl Send for Object {}
// SAFETY: as above.
unsafe impl Sync for Object {}

impl Object {
    pub fn new<T: Send + Sync + 'static>(value: T) -> Self {
        unsafe extern "C" fn release<T>(value: *mut c_void) {
            // A panic in a destructor has nobody to report to.
            let _ = guard(|| {
                // SAFETY: `new` boxed a `T`, and `drop` calls this once.
                drop(unsafe { Box::from_raw(value.cast::<T>()) });
                Ok(())
            });
        }
        Self { value: Box::into_raw(Box::new(value)).cast(), release: release::<T> }
    }

    /// # Safety
    /// The object must have been made from a `T`, by the calling library.
    pub unsafe fn get<T>(&self) -> &T {
        // SAFETY: the caller's promise.
        unsafe { &*self.value.cast() }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `release` belongs to `value`, and libraries are never unloaded.
        unsafe { (self.release)(self.value) }
    }
}
