use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::path::Path;

use remx_abi::{Result, ensure, error};
use remx_runtime::base::Boxed;

use super::Slot;

/// A handle that the caller lends, or gives back to be freed.
#[repr(transparent)]
pub struct Handle<T>(*mut c_void, PhantomData<T>);

impl<T: Boxed> Handle<T> {
    pub const NULL: Self = Self(std::ptr::null_mut(), PhantomData);

    /// A new handle, or a null one.
    fn new(value: Option<T>) -> Self {
        value.map_or(Self::NULL, |value| Self(value.into_handle(), PhantomData))
    }

    pub fn get(&self) -> Result<&T> {
        // SAFETY: the caller keeps a handle alive during the call.
        unsafe { T::from_handle(self.0) }
    }

    pub fn optional(&self) -> Result<Option<&T>> {
        if self.0.is_null() { Ok(None) } else { self.get().map(Some) }
    }

    pub fn raw(&self) -> *mut c_void {
        self.0
    }

    pub fn free(self) -> Result<()> {
        // SAFETY: the caller has given the handle up.
        unsafe { T::free(self.0) }
    }
}

/// `const char*`.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn bytes(&self) -> Result<&[u8]> {
        ensure!(!self.0.is_null(), "a string argument is null");
        // SAFETY: the caller passes a string that ends in a zero byte.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn get(&self) -> Result<&str> {
        let bytes = self.bytes()?;
        str::from_utf8(bytes)
            .map_err(|_| error!("the string '{}' is not UTF-8", bytes.escape_ascii()))
    }

    pub fn optional(&self) -> Result<Option<&str>> {
        if self.0.is_null() { Ok(None) } else { self.get().map(Some) }
    }

    pub fn path(&self) -> Result<&Path> {
        Ok(remx_platform::file::path_of(self.bytes()?)?)
    }
}

/// `const T*`, whose length is another argument.
#[repr(transparent)]
pub struct List<T>(*const T);

impl<T> List<T> {
    pub const NULL: Self = Self(std::ptr::null());

    /// For a pointer inside an argument.
    ///
    /// # Safety
    /// It must be null, or point to as many items as will be asked for.
    pub unsafe fn new(start: *const T) -> Self {
        Self(start)
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// `count` must be the length that the caller gave for this list.
    pub fn get(&self, count: impl TryInto<usize>) -> Result<&[T]> {
        let count = count.try_into().map_err(|_| error!("the length of a list is negative"))?;
        if count == 0 {
            return Ok(&[]);
        }
        ensure!(!self.is_null(), "a list of {count} items is null");
        // SAFETY: the caller passes that many items.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }
}

impl List<Text> {
    pub fn texts(&self, count: impl TryInto<usize>) -> Result<Vec<&str>> {
        self.get(count)?.iter().map(Text::get).collect()
    }
}

impl<T: Boxed> List<Handle<T>> {
    pub fn values(&self, count: impl TryInto<usize>) -> Result<Vec<&T>> {
        self.get(count)?.iter().map(Handle::get).collect()
    }

    /// The list itself may be null too.
    pub fn optional_values(&self, count: u32) -> Result<Vec<Option<&T>>> {
        if self.is_null() {
            Ok(vec![None; count as usize])
        } else {
            self.get(count)?.iter().map(Handle::optional).collect()
        }
    }
}

pub fn pairs<'a>(
    count: impl TryInto<usize> + Copy,
    keys: &'a List<Text>,
    values: &'a List<Text>,
) -> Result<Vec<(&'a str, &'a str)>> {
    keys.get(count)?
        .iter()
        .zip(values.get(count)?)
        .map(|(key, value)| Ok((key.get()?, value.get()?)))
        .collect()
}

/// `T*`, for a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn set(&self, value: T) -> Result<()> {
        ensure!(!self.0.is_null(), "the pointer for a result is null");
        self.set_if_wanted(value);
        Ok(())
    }

    pub fn set_if_wanted(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the caller passes room for a `T`.
            unsafe { self.0.write(value) }
        }
    }

    /// For an argument that the caller fills in first.
    pub fn given(&self) -> Result<&T> {
        // SAFETY: the caller has initialised it.
        unsafe { self.0.as_ref() }.ok_or_else(|| error!("the pointer for a result is null"))
    }

    /// Sets a count or a size, which must fit.
    pub fn set_count(&self, count: usize) -> Result<()>
    where
        T: TryFrom<usize>,
    {
        self.set(
            count.try_into().map_err(|_| {
                error!("{count} is too large for this function; use its 64-bit form")
            })?,
        )
    }

    /// For a buffer that the caller has said is that long.
    pub fn copy_from(&self, items: &[T]) -> Result<()>
    where
        T: Copy,
    {
        if !items.is_empty() {
            ensure!(!self.0.is_null(), "the buffer for a result is null");
            // SAFETY: the caller passes room for that many.
            unsafe { std::ptr::copy(items.as_ptr(), self.0, items.len()) };
        }
        Ok(())
    }
}

impl Out<*mut c_void> {
    /// Gives the caller a new handle.
    pub fn hand(&self, value: impl Boxed) -> Result<()> {
        ensure!(!self.0.is_null(), "the pointer for a result is null");
        self.set(value.into_handle())
    }
}

/// Where a new handle goes, which the caller frees.
pub type New<T> = Out<Handle<T>>;

impl<T: Boxed> New<T> {
    pub fn hand(&self, value: T) -> Result<()> {
        self.hand_optional(Some(value))
    }

    pub fn hand_optional(&self, value: Option<T>) -> Result<()> {
        self.set(Handle::NULL)?;
        self.set(Handle::new(value))
    }

    /// For room that the caller has said holds that many handles.
    pub fn hand_each(&self, values: Vec<T>) -> Result<()> {
        let mut values = values.into_iter().enumerate();
        values.try_for_each(|(index, value)| Self(self.0.wrapping_add(index)).hand(value))
    }
}

/// Where a list of new handles goes. A slot keeps the list, and the caller frees the handles.
pub type NewList<T> = Out<List<Handle<T>>>;

impl<T: Boxed + 'static> NewList<T> {
    pub fn hand_all(
        &self,
        slot: Slot,
        values: impl IntoIterator<Item: Into<Option<T>>>,
    ) -> Result<()> {
        self.set(List::NULL)?;
        self.set_list(slot.list(values.into_iter().map(|value| Handle::new(value.into()))))
    }
}

impl<T> Out<List<T>> {
    pub fn set_list(&self, start: *const T) -> Result<()> {
        self.set(List(start))
    }
}
