//! Packed functions, and the objects in which a frontend passes them tuples.

use std::ffi::{CStr, c_char, c_int};

use remx_abi::{Packed, Result, TypeCode, bail, ensure};
use remx_runtime::base::Boxed;
use remx_runtime::host::function::{self, PluginFunction};

use crate::ffi::{Handle, List, New, Out, Slot, Text, lasting, slot, status};
use crate::library::with_plugins;

/// How deep tuples may be nested.
const MAX_DEPTH: usize = 32;

/// The functions with which a frontend builds its arguments.
#[derive(Clone, Copy)]
enum Builtin {
    Integer,
    Tuple,
    Nothing,
}

const BUILTINS: [(&str, Builtin); 3] =
    [("_Integer", Builtin::Integer), ("_ADT", Builtin::Tuple), ("_nop", Builtin::Nothing)];

enum Function {
    Builtin(Builtin),
    Plugin(PluginFunction),
}

impl Boxed for Function {
    const KIND: &'static str = "MXNetFunctionHandle";
}

/// An integer or a tuple.
struct Object(Packed);

impl Boxed for Object {
    const KIND: &'static str = "MXNetObjectHandle";
}

/// `MXNetByteArray`.
#[repr(C)]
struct Bytes {
    data: *const u8,
    size: usize,
}

/// # Safety
/// `bits` must be what `code` says that it is.
unsafe fn read(code: TypeCode, bits: u64) -> Result<Packed> {
    let is_pointer = [TypeCode::TEXT, TypeCode::BYTES].contains(&code);
    ensure!(!is_pointer || bits != 0, "a string argument is null");
    // SAFETY: the caller's promise.
    let bytes = unsafe {
        match code {
            TypeCode::OBJECT if bits == 0 => return read(TypeCode::NULL, 0),
            TypeCode::OBJECT => return Ok(Object::from_handle(bits as _)?.0.clone()),
            TypeCode::TEXT => CStr::from_ptr(bits as _).to_bytes(),
            TypeCode::BYTES => match *(bits as *const Bytes) {
                Bytes { size: 0, .. } => &[],
                Bytes { data, size } => std::slice::from_raw_parts(data, size),
            },
            _ => &[],
        }
    };
    Ok(Packed { code, bits, bytes: bytes.into(), ..Packed::default() })
}

fn object(value: Packed) -> (TypeCode, u64) {
    (TypeCode::OBJECT, Object(value).into_handle() as u64)
}

fn write(slot: Slot, value: Packed) -> Result<(TypeCode, u64)> {
    Ok(match value.code {
        TypeCode::OBJECT => tuple(value.items.into())?,
        TypeCode::TEXT => (value.code, slot.text(String::from_utf8_lossy(&value.bytes)) as u64),
        TypeCode::BYTES => {
            let size = value.bytes.len();
            (value.code, slot.list([Bytes { data: slot.list(value.bytes), size }]) as u64)
        }
        code => (code, value.bits),
    })
}

fn tuple(items: Vec<Packed>) -> Result<(TypeCode, u64)> {
    fn check(items: &[Packed], depth: usize) -> Result<()> {
        ensure!(depth <= MAX_DEPTH, "tuples are nested more than {MAX_DEPTH} deep");
        ensure!(
            items.iter().all(|item| item.code != TypeCode::ARRAY),
            "a tuple cannot hold an array"
        );
        items
            .iter()
            .filter(|item| item.code == TypeCode::OBJECT)
            .try_for_each(|item| check(&item.items, depth + 1))
    }
    check(&items, 1)?;
    Ok(object(Packed { code: TypeCode::OBJECT, items: items.into(), ..Packed::default() }))
}

#[unsafe(no_mangle)]
extern "C" fn MXNetFuncCall(
    function: Handle<Function>,
    values: List<u64>,
    codes: List<TypeCode>,
    count: c_int,
    value: Out<u64>,
    code: Out<TypeCode>,
) -> c_int {
    status(|| {
        let arguments = codes.get(count)?.iter().zip(values.get(count)?);
        // SAFETY: the caller says what each value is.
        let arguments = arguments
            .map(|(&code, &bits)| unsafe { read(code, bits) })
            .collect::<Result<Vec<_>>>()?;
        let result = match function.get()? {
            Function::Builtin(Builtin::Nothing) => (TypeCode::NULL, 0),
            Function::Builtin(Builtin::Tuple) => tuple(arguments)?,
            Function::Builtin(Builtin::Integer) => match &arguments[..] {
                [number] if number.code == TypeCode::INT => object(number.clone()),
                _ => bail!("_Integer takes one integer"),
            },
            Function::Plugin(function) => {
                // SAFETY: the caller lends its arrays.
                let result = unsafe { function.call(&arguments) }?;
                write(slot!(), result)?
            }
        };
        code.set(result.0)?;
        value.set(result.1)
    })
}

/// Gives null for a name that is not known.
#[unsafe(no_mangle)]
extern "C" fn MXNetFuncGetGlobal(name: Text, out: New<Function>) -> c_int {
    with_plugins(|| {
        let name = name.get()?;
        match BUILTINS.iter().find(|(known, _)| *known == name) {
            Some(&(_, builtin)) => out.hand(Function::Builtin(builtin)),
            None if function::names().contains(&name) => {
                out.hand(Function::Plugin(PluginFunction::find(name)?))
            }
            None => out.hand_optional(None),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNetFuncListGlobalNames(count: Out<c_int>, out: Out<*const *const c_char>) -> c_int {
    with_plugins(|| {
        let names = [BUILTINS.map(|(name, _)| name).into(), function::names()].concat();
        count.set_count(names.len())?;
        out.set(lasting::texts(names))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNetFuncFree(function: Handle<Function>) -> c_int {
    status(|| function.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXNetObjectFree(object: Handle<Object>) -> c_int {
    status(|| object.free())
}
