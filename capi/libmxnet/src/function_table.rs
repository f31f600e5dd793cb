//! The table of functions from before there were operators. Each now calls operators.

use std::ffi::{c_char, c_int};

use remx_abi::{DType, Device, Result, Tuple, bail, ensure, error};
use remx_runtime::array::Array;
use remx_runtime::autograd::NdArray;
use remx_runtime::autograd::views;
use remx_runtime::base::mode;
use remx_runtime::{autograd, operator};

use crate::ffi::{Handle, List, Out, Text, lasting, status};
use crate::library::with_plugins;

/// The bits of a type mask.
const ARRAYS_FIRST: c_int = 1;
const MAKES_EMPTY_TARGET: c_int = 4;

struct Function {
    name: &'static str,
    doc: &'static str,
    /// The names and docs of the arrays that it reads, and of its scalars. It writes one array.
    arrays: &'static [(&'static str, &'static str)],
    scalars: &'static [(&'static str, &'static str)],
    /// The types of the two, as MXNet spells them.
    types: [&'static str; 2],
    run: fn(&Call) -> Result<()>,
}

struct Call<'a> {
    name: &'static str,
    arrays: Vec<&'a NdArray>,
    scalars: &'a [f32],
    target: &'a NdArray,
    parameters: &'a [List<u8>],
}

static FUNCTIONS: [Function; 4] = [
    Function {
        name: "_set_value",
        doc: "Fills the target with one value.",
        arrays: &[],
        scalars: &[("src", "The value.")],
        types: ["", "real_t"],
        run: |call| call.operator(&[("src", &f64::from(call.scalars[0]).to_string())]),
    },
    Function {
        name: "_onehot_encode",
        doc: "Writes a row for each index, with 1 at the index and 0 elsewhere.",
        arrays: &[("lhs", "The indices."), ("rhs", "A matrix of the result's shape.")],
        scalars: &[],
        types: ["NDArray", ""],
        run: |call| call.operator(&[]),
    },
    Function {
        name: "fill_element_0index",
        doc: "Replaces one element in each row of a matrix.",
        arrays: &[("lhs", "The matrix."), ("mhs", "The new values."), ("rhs", "Their columns.")],
        scalars: &[],
        types: ["NDArray", ""],
        run: |call| call.operator(&[]),
    },
    Function {
        name: "_imdecode",
        doc: "Decodes and crops the image in its one parameter, as planes in BGR order.",
        arrays: &[("mean", "What to subtract, or an empty array.")],
        scalars: &[
            ("index", "The place in a target that is a batch."),
            ("x0", "The first column."),
            ("y0", "The first row."),
            ("x1", "The column after the last."),
            ("y1", "The row after the last. If it equals y0, nothing is cropped."),
            ("c", "The number of channels."),
            ("size", "The length of the image file in bytes."),
        ],
        types: ["NDArray-or-Symbol", "int"],
        run: decode_image,
    },
];

fn apply(operator: &str, attrs: &[(&str, &str)], inputs: &[&NdArray]) -> Result<NdArray> {
    Ok(autograd::invoke(operator::by_name(operator)?, attrs, inputs, &[])?.remove(0))
}

impl Call<'_> {
    /// Runs the operator of the function's name.
    fn operator(&self, attrs: &[(&str, &str)]) -> Result<()> {
        autograd::invoke(operator::by_name(self.name)?, attrs, &self.arrays, &[self.target])
            .map(drop)
    }
}

fn decode_image(call: &Call) -> Result<()> {
    ensure!(call.scalars.iter().all(|&scalar| scalar >= 0.0), "a scalar is negative");
    let [index, x0, y0, x1, y1, channels, size] = std::array::from_fn(|i| call.scalars[i] as usize);
    let [bytes] = call.parameters else { bail!("it takes one parameter: the image file") };
    let file = Array::allocate(&[size], DType::U8, Device::CPU)?;
    crate::contents::copy_in(&file, bytes, size)?;
    let attrs = [("flag", if channels == 1 { "0" } else { "1" }), ("to_rgb", "0")];
    let image = apply("_cvimdecode", &attrs, &[&file.into()])?;

    let whole = image.array()?.shape().to_vec();
    let (begin, end) = match y0 == y1 {
        true => ([0; 3], [whole[0], whole[1], channels]),
        false => ([y0, x0, 0], [y1, x1, channels]),
    };
    let fits = (0..3).all(|axis| begin[axis] < end[axis] && end[axis] <= whole[axis]);
    let [begin, end, whole] = [&begin[..], &end, &whole].map(|dims| Tuple(dims).to_string());
    ensure!(fits, "cannot crop an image of shape {whole} from {begin} to {end}");
    let cropped = apply("slice", &[("begin", &begin), ("end", &end)], &[&image])?;
    let planes = apply("transpose", &[("axes", "(2, 0, 1)")], &[&cropped])?;

    let (mean, given) = (call.arrays[0], call.target.get());
    let dtype = given.clone().or(mean.get()).map_or(DType::F32, |array| array.dtype());
    let mut planes = apply("Cast", &[("dtype", dtype.name())], &[&planes])?;
    if mean.get().is_some() {
        planes = apply("elemwise_sub", &[], &[&planes, mean])?;
    }
    let is_batch = given.is_some_and(|array| array.shape().len() == 4);
    let row = is_batch.then(|| views::at(call.target, index as i64)).transpose()?;
    let target = row.as_ref().unwrap_or(call.target);
    autograd::invoke(operator::by_name("_copyto")?, &[], &[&planes], &[target]).map(drop)
}

#[repr(transparent)]
struct FunctionHandle(*const Function);

impl FunctionHandle {
    fn get(&self) -> Result<&'static Function> {
        let found = FUNCTIONS.iter().find(|&function| std::ptr::eq(function, self.0));
        found.ok_or_else(|| error!("the handle is not a valid FunctionHandle"))
    }
}

#[unsafe(no_mangle)]
extern "C" fn MXListFunctions(count: Out<u32>, out: Out<*const FunctionHandle>) -> c_int {
    status(|| {
        count.set_count(FUNCTIONS.len())?;
        out.set(lasting::pointers(FUNCTIONS.iter().map(std::ptr::from_ref)).cast())
    })
}

/// Gives null for a name that is not known.
#[unsafe(no_mangle)]
extern "C" fn MXGetFunction(name: Text, out: Out<FunctionHandle>) -> c_int {
    status(|| {
        let name = name.get()?;
        let found = FUNCTIONS.iter().find(|function| function.name == name);
        out.set(FunctionHandle(found.map_or(std::ptr::null(), std::ptr::from_ref)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXFuncGetInfo(
    function: FunctionHandle,
    name: Out<*const c_char>,
    doc: Out<*const c_char>,
    count: Out<u32>,
    names: Out<*const *const c_char>,
    types: Out<*const *const c_char>,
    docs: Out<*const *const c_char>,
    return_type: Out<*const c_char>,
) -> c_int {
    status(|| {
        let function = function.get()?;
        let groups = [function.arrays, function.scalars].into_iter().zip(function.types);
        let arguments: Vec<[&str; 3]> = groups
            .flat_map(|(group, kind)| group.iter().map(move |&(name, doc)| [name, kind, doc]))
            .collect();
        name.set(lasting::text(function.name))?;
        doc.set(lasting::text(function.doc))?;
        return_type.set_if_wanted(lasting::text(""));
        for (column, out) in [names, types, docs].into_iter().enumerate() {
            out.set(lasting::texts(arguments.iter().map(|argument| argument[column])))?;
        }
        count.set_count(arguments.len())
    })
}

/// Says how long the three lists of `MXFuncInvoke` are. In the mask, 1 means that arrays come
/// before scalars, and 4 that a target may be an empty array.
#[unsafe(no_mangle)]
extern "C" fn MXFuncDescribe(
    function: FunctionHandle,
    array_count: Out<u32>,
    scalar_count: Out<u32>,
    target_count: Out<u32>,
    type_mask: Out<c_int>,
) -> c_int {
    status(|| {
        let Function { arrays, scalars, .. } = function.get()?;
        array_count.set_count(arrays.len())?;
        scalar_count.set_count(scalars.len())?;
        target_count.set(1)?;
        type_mask.set(if arrays.is_empty() { 0 } else { ARRAYS_FIRST | MAKES_EMPTY_TARGET })
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXFuncInvoke(
    function: FunctionHandle,
    arrays: List<Handle<NdArray>>,
    scalars: List<f32>,
    targets: List<Handle<NdArray>>,
) -> c_int {
    MXFuncInvokeEx(function, arrays, scalars, targets, 0, List::NULL, List::NULL)
}

/// Parameters go by position, and may hold any bytes.
#[unsafe(no_mangle)]
extern "C" fn MXFuncInvokeEx(
    function: FunctionHandle,
    arrays: List<Handle<NdArray>>,
    scalars: List<f32>,
    targets: List<Handle<NdArray>>,
    count: c_int,
    _keys: List<Text>,
    values: List<List<u8>>,
) -> c_int {
    with_plugins(|| {
        let function = function.get()?;
        let call = Call {
            name: function.name,
            arrays: arrays.values(function.arrays.len())?,
            scalars: scalars.get(function.scalars.len())?,
            target: targets.values(1)?[0],
            parameters: values.get(count)?,
        };
        let was_recording = mode::set_recording(false);
        let outcome = (function.run)(&call);
        mode::set_recording(was_recording);
        // An operator's error starts with its name already.
        outcome.map_err(|error| match error.message().starts_with(function.name) {
            true => error,
            false => error.within(function.name),
        })
    })
}
