use std::sync::LazyLock;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{ArrayHandle, FunctionTable, Item, Outcome, RSlice, Result, Table, TypeCode, guard};

use crate::arrays::Array;
use crate::function::{Function, Opaque, Packed};

/// # Safety
/// Each array in it must be a valid handle.
unsafe fn unpack(value: &remx_abi::Packed) -> Result<Packed> {
    Ok(match value.code {
        TypeCode::NULL => Packed::Null,
        TypeCode::INT => Packed::Int(value.bits as i64),
        TypeCode::UINT => Packed::UInt(value.bits),
        TypeCode::FLOAT => Packed::Float(f64::from_bits(value.bits)),
        TypeCode::TEXT => Packed::Text(String::from_utf8(value.bytes.to_vec())?),
        TypeCode::BYTES => Packed::Bytes(value.bytes.to_vec()),
        TypeCode::ARRAY => {
            // SAFETY: the caller's promise.
            Packed::Array(unsafe { Array::tracked_alias_of(ArrayHandle(value.bits as _)) }?)
        }
        // SAFETY: the caller's promise.
        TypeCode::OBJECT => Packed::Tuple(
            value.items.iter().map(|item| unsafe { unpack(item) }).collect::<Result<_>>()?,
        ),
        TypeCode(code) => Packed::Opaque(Opaque { code, bits: value.bits }),
    })
}

fn pack(value: Packed) -> remx_abi::Packed {
    let word = |code, bits| remx_abi::Packed { code, bits, ..Default::default() };
    match value {
        Packed::Null => word(TypeCode::NULL, 0),
        Packed::Int(number) => word(TypeCode::INT, number as u64),
        Packed::UInt(number) => word(TypeCode::UINT, number),
        Packed::Float(number) => word(TypeCode::FLOAT, number.to_bits()),
        Packed::Text(text) => {
            remx_abi::Packed { bytes: text.into_bytes().into(), ..word(TypeCode::TEXT, 0) }
        }
        Packed::Bytes(bytes) => {
            remx_abi::Packed { bytes: bytes.into(), ..word(TypeCode::BYTES, 0) }
        }
        Packed::Array(array) => word(TypeCode::ARRAY, array.into_raw() as u64),
        Packed::Tuple(items) => remx_abi::Packed {
            items: items.into_iter().map(pack).collect(),
            ..word(TypeCode::OBJECT, 0)
        },
        Packed::Opaque(Opaque { code, bits }) => word(TypeCode(code), bits),
    }
}

unsafe extern "C" fn call(
    item: Item,
    arguments: RSlice<'_, remx_abi::Packed>,
) -> Outcome<remx_abi::Packed> {
    // SAFETY: the host's promise, and it lends valid handles.
    guard(|| unsafe {
        let arguments = arguments.iter().map(|value| unpack(value)).collect::<Result<Vec<_>>>()?;
        item.get::<Function>()(&arguments).map(pack)
    })
}

pub(crate) fn table() -> Table {
    static TABLE: LazyLock<Table> =
        LazyLock::new(|| Table::new(FunctionTable { call }.leak_into_prefix()));
    *TABLE
}
