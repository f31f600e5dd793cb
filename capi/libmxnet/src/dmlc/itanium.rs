//! Objects with virtual methods, and exceptions, as libstdc++ has them.

use std::ffi::{CStr, c_char};

use remx_abi::{Result, guard};

use crate::ffi::c_string;

unsafe extern "C-unwind" {
    #[link_name = "_ZSt21__throw_runtime_errorPKc"]
    fn throw_runtime_error(message: *const c_char) -> !;
    /// Of `__cxxabiv1::__class_type_info`, which describes a class without a base.
    #[link_name = "_ZTVN10__cxxabiv117__class_type_infoE"]
    static TYPE_INFO_VTABLE: VTable<usize>;
}

/// What `dynamic_cast` and `typeid` read.
#[repr(C)]
pub struct TypeInfo {
    methods: *const usize,
    mangled_name: *const c_char,
}

// SAFETY: both pointers lead to constants.
unsafe impl Sync for TypeInfo {}

impl TypeInfo {
    pub const fn new(mangled_name: &'static CStr) -> Self {
        // SAFETY: this only takes an address.
        let methods = unsafe { &raw const TYPE_INFO_VTABLE.methods };
        Self { methods, mangled_name: mangled_name.as_ptr() }
    }
}

/// `Methods` has the class's virtual methods in the order of their declaration.
#[repr(C)]
pub struct VTable<Methods> {
    offset_to_top: isize,
    type_info: &'static TypeInfo,
    methods: Methods,
}

impl<Methods> VTable<Methods> {
    pub const fn new(type_info: &'static TypeInfo, methods: Methods) -> Self {
        Self { offset_to_top: 0, type_info, methods }
    }
}

#[repr(C)]
pub struct Object<Methods, State> {
    methods: *const Methods,
    pub state: State,
}

impl<Methods, State> Object<Methods, State> {
    /// The caller frees it with `delete`.
    pub fn create(vtable: &'static VTable<Methods>, state: State) -> *mut Self {
        // C++ also reads what stands before the methods.
        let methods = std::ptr::from_ref(vtable)
            .wrapping_byte_add(std::mem::offset_of!(VTable<Methods>, methods))
            .cast();
        Box::into_raw(Box::new(Self { methods, state }))
    }
}

/// The two entries of a virtual destructor.
#[repr(C)]
pub struct Destructors<T> {
    destroy: unsafe extern "C" fn(*mut T),
    delete: unsafe extern "C" fn(*mut T),
}

impl<T> Destructors<T> {
    pub const fn new() -> Self {
        unsafe extern "C" fn destroy<T>(this: *mut T) {
            // SAFETY: C++ destroys an object once.
            unsafe { this.drop_in_place() }
        }
        unsafe extern "C" fn delete<T>(this: *mut T) {
            // SAFETY: the object is from `Object::create`, and C++ deletes it once.
            drop(unsafe { Box::from_raw(this) })
        }
        Self { destroy, delete }
    }
}

/// Runs the body of a C++ function, which must be `extern "C-unwind"`, and throws its error.
pub fn or_throw<T>(body: impl FnOnce() -> Result<T>) -> T {
    guard(body).into_result().unwrap_or_else(|error| {
        let message = c_string(&error.to_string());
        // SAFETY: the exception copies the text.
        unsafe { throw_runtime_error(message.as_ptr()) }
    })
}
