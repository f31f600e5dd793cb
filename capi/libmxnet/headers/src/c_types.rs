//! How MXNet's headers spell the types of our arguments.

use std::collections::HashMap;

use quote::ToTokens;
use syn::{GenericArgument, ItemType, PathArguments, Type};

use crate::Result;

/// Rust types that a header declares by hand, or that C has already, with their names there.
const NAMED: [(&str, &str); 26] = [
    ("AsyncFunction", "EngineAsyncFunc"),
    ("CachedOp", "CachedOpHandle"),
    ("CallbackList", "MXCallbackList"),
    ("Creator", "DataIterCreator"),
    ("DType", "c_int"),
    ("DataIterator", "DataIterHandle"),
    ("Deleter", "EngineFuncParamDeleter"),
    ("Executor", "ExecutorHandle"),
    ("FloatArrays", "NDListHandle"),
    ("Function", "MXNetFunctionHandle"),
    ("Graph", "GraphHandle"),
    ("Kernel", "CudaKernelHandle"),
    ("KvStore", "KVStoreHandle"),
    ("Module", "CudaModuleHandle"),
    ("NdArray", "NDArrayHandle"),
    ("Object", "MXNetObjectHandle"),
    ("OpHandle", "AtomicSymbolCreator"),
    ("Predictor", "PredictorHandle"),
    ("Profiled", "ProfileHandle"),
    ("RecordReader", "RecordIOHandle"),
    ("RecordWriter", "RecordIOHandle"),
    ("Snapshot", "SnapshotHandle"),
    ("SymbolCell", "SymbolHandle"),
    ("SyncFunction", "EngineSyncFunc"),
    ("TypeCode", "c_int"),
    ("u8", "c_char"),
];

/// Pointers that MXNet declares otherwise than the rules give: how the function's name starts,
/// the argument, and its type.
const EXCEPTIONS: &[(&str, &str, &str)] = &[
    ("MXAutogradBackwardEx", "storage_types", "*mut *mut c_int"),
    ("MXAutogradMarkVariables", "requests", "*mut u32"),
    ("MXCustomFunctionRecord", "list", "*mut MXCallbackList"),
    ("MXCustomOpRegister", "creator", "CustomOpPropCreator"),
    ("MXDataIterGetIndex", "out", "*mut *mut u64"),
    ("MXEnginePush", "device", "ContextHandle"),
    ("MXEnginePushAsync(", "read", "EngineVarHandle"),
    ("MXEnginePushAsync(", "written", "EngineVarHandle"),
    ("MXEnginePushSync(", "read", "EngineVarHandle"),
    ("MXEnginePushSync(", "written", "EngineVarHandle"),
    ("MXExecutorBind", "requests", "*mut u32"),
    ("MXFuncInvoke", "keys", "*mut *mut c_char"),
    ("MXFuncInvoke", "scalars", "*mut f32"),
    ("MXFuncInvoke", "values", "*mut *mut c_char"),
    ("MXKVStorePullRowSparse", "rows", "*const NDArrayHandle"),
    ("MXNDArrayCreateSparseEx", "index_types", "*mut c_int"),
    ("MXNDArrayCreateSparseEx(", "index_ranks", "*mut u32"),
    ("MXNDArrayCreateSparseEx64", "index_ranks", "*mut c_int"),
    ("MXNDArrayGetData(", "out", "*mut *mut c_void"),
    ("MXNDArrayLoadFrom", "buffer", "*const c_void"),
    ("MXNDArrayReshape(", "dims", "*mut c_int"),
    ("MXNDArrayReshape64", "dims", "*mut i64"),
    ("MXNDArraySyncCopyFromCPU", "data", "*const c_void"),
    ("MXNDArraySyncCopyToCPU", "data", "*mut c_void"),
    ("MXNetFuncCall", "codes", "*mut c_int"),
    ("MXNetFuncCall", "value", "*mut MXNetValue"),
    ("MXNetFuncCall", "values", "*mut MXNetValue"),
    ("MXOptimizeForBackend", "new_argument_names", "*mut *mut *mut c_char"),
    ("MXOptimizeForBackend", "new_state_names", "*mut *mut *mut c_char"),
    ("MXPredCreate", "parameters", "*const c_void"),
    ("MXPredGetOutput(", "data", "*mut f32"),
    ("MXPredSetInput", "data", "*const f32"),
    ("MXSetProcessProfilerConfig", "keys", "*const *const c_char"),
    ("MXSetProcessProfilerConfig", "values", "*const *const c_char"),
    ("MXSetProfilerConfig", "keys", "*const *const c_char"),
    ("MXSetProfilerConfig", "values", "*const *const c_char"),
];

/// The arguments that C++ may leave out, with their values.
const DEFAULTS: [(&str, &str, &str); 8] = [
    ("MXCreateCachedOpEX", "thread_safe", "false"),
    ("MXEnginePush", "name", "NULL"),
    ("MXEnginePush", "priority", "0"),
    ("MXEnginePush", "property", "NULL"),
    ("MXEnginePush", "wait", "false"),
    ("MXFuncGetInfo", "return_type", "NULL"),
    ("MXKVStoreGetNumDeadNode", "timeout", "60"),
    ("MXSymbolGetAtomicSymbolInfo", "return_type", "NULL"),
];

/// cbindgen knows no default arguments, so each travels through it in its argument's name.
pub fn spell_defaults(header: &str) -> String {
    DEFAULTS.iter().fold(header.into(), |text, (_, _, value)| {
        text.replace(&format!("_DEFAULT_{value}"), &format!(" DEFAULT({value})"))
    })
}

fn look_up<'a>(table: &[(&str, &str, &'a str)], function: &str, argument: &str) -> Option<&'a str> {
    let call = format!("{function}(");
    let found = table.iter().find(|(start, name, _)| call.starts_with(start) && *name == argument);
    found.map(|&(_, _, value)| value)
}

fn is_pointer(plain: &str) -> bool {
    plain.starts_with('*') || plain.ends_with("Handle") || plain.ends_with("Creator")
}

/// MXNet never makes a list of pointers const.
fn list_of(item: &str) -> String {
    format!("*{} {item}", if is_pointer(item) { "mut" } else { "const" })
}

#[derive(Default)]
pub struct CTypes {
    aliases: HashMap<String, Type>,
}

impl CTypes {
    /// An alias that is named like one of MXNet's types stands for that.
    pub fn add_alias(&mut self, alias: &ItemType) {
        let name = alias.ident.to_string();
        if !(name.starts_with("MX") || name.ends_with("Handle") || name.ends_with("Callback")) {
            self.aliases.insert(name, (*alias.ty).clone());
        }
    }

    /// `name: type`, with a plain type.
    pub fn argument(&self, function: &str, name: &str, rust: &Type) -> Result<String> {
        let mut plain = self.plain(rust)?;
        if let Some(exception) = look_up(EXCEPTIONS, function, name) {
            if !is_pointer(&plain) {
                return Err(format!("{name} is no pointer, so it cannot be {exception}").into());
            }
            plain = exception.into();
        }
        if function.starts_with("NN") {
            plain = plain.replace("AtomicSymbolCreator", "OpHandle");
        }
        Ok(match look_up(&DEFAULTS, function, name) {
            Some(value) => format!("{name}_DEFAULT_{value}: {plain}"),
            None => format!("{name}: {plain}"),
        })
    }

    /// The type in Rust, as raw pointers to numbers and to the headers' own types.
    pub fn plain(&self, rust: &Type) -> Result<String> {
        let last = match rust {
            Type::Ptr(pointer) if pointer.mutability.is_some() => {
                return Ok(format!("*mut {}", self.plain(&pointer.elem)?));
            }
            Type::Ptr(pointer) => return Ok(list_of(&self.plain(&pointer.elem)?)),
            Type::Path(path) => path.path.segments.last(),
            _ => None,
        };
        let last = last.ok_or_else(|| format!("C has no type {}", rust.to_token_stream()))?;
        let parameter = || match &last.arguments {
            PathArguments::AngleBracketed(list) => match list.args.first() {
                Some(GenericArgument::Type(parameter)) => self.plain(parameter),
                _ => Err(format!("{} has no type parameter", last.ident).into()),
            },
            _ => Err(format!("{} has no parameter", last.ident).into()),
        };
        let name = last.ident.to_string();
        Ok(match name.as_str() {
            "Text" => "*const c_char".into(),
            "Handle" | "MaybeUninit" => parameter()?,
            "List" => list_of(&parameter()?),
            "Out" | "New" => format!("*mut {}", parameter()?),
            "NewList" => format!("*mut *mut {}", parameter()?),
            _ => match (NAMED.iter().find(|(rust, _)| *rust == name), self.aliases.get(&name)) {
                (Some((_, c_name)), _) => (*c_name).into(),
                (None, Some(aliased)) => self.plain(aliased)?,
                (None, None) => name,
            },
        })
    }
}
