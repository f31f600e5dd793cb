//! Prediction from the two files of a checkpoint.

use std::ffi::{c_int, c_void};

use remx_abi::{PartialShape, Result, ensure};
use remx_runtime::files::arrays_from_bytes;
use remx_runtime::model::predictor::{self, Model, Predictor};
use remx_runtime::symbol::Symbol;

use crate::contents::{copy_in, copy_out, narrow_shape};
use crate::ffi::{Handle, List, New, Out, Text, status};
use crate::infer::{read_dtypes, read_shapes};
use crate::library::{device, with_plugins};
use crate::monitor::{ExecutorMonitorCallback, watch_executor};

/// The count of inputs, their names, and their shapes as offsets into one list of dimensions.
struct Inputs(u32, List<Text>, List<u32>, List<u32>);

impl Inputs {
    fn read(&self) -> Result<Vec<(&str, PartialShape)>> {
        let Self(count, names, offsets, dims) = self;
        Ok(names.texts(*count)?.into_iter().zip(read_shapes(*count, offsets, dims)?).collect())
    }
}

/// Defines a function that starts with the arguments which all ways to make a predictor have.
macro_rules! create {
    ($(
        $(#[$doc:meta])*
        $name:ident($($extra:ident: $type:ty),*) { outputs: $outputs:expr, dtypes: $dtypes:expr, copies: $copies:expr }
    )*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            symbol_json: Text, parameters: List<u8>, parameter_bytes: c_int, kind: c_int, id: c_int,
            input_count: u32, input_names: List<Text>, offsets: List<u32>, dims: List<u32>,
            $($extra: $type,)* out: New<Predictor>,
        ) -> c_int {
            with_plugins(|| {
                let symbol = read_symbol(&symbol_json, $outputs)?;
                let parameters = arrays_from_bytes(parameters.get(parameter_bytes)?);
                let parameters = parameters.map_err(|error| error.within("the parameters"))?;
                let inputs = Inputs(input_count, input_names, offsets, dims);
                let model = Model::new(symbol, parameters, device(kind, id))?;
                hand_out(&model.with_inputs(inputs.read()?, $dtypes), $copies, &out)
            })
        }
    )*};
}
create! {
    /// Takes the text of a symbol file and the bytes of a parameter file. The shape of input `i`
    /// is `dims[offsets[i]]` up to `dims[offsets[i + 1]]`, and its type is float32.
    MXPredCreate() { outputs: Vec::new(), dtypes: Vec::new(), copies: 1 }
    /// With other types for some inputs.
    MXPredCreateEx(dtype_count: u32, dtype_names: List<Text>, dtypes: List<c_int>) {
        outputs: Vec::new(),
        dtypes: dtype_names.texts(dtype_count)?.into_iter().zip(read_dtypes(dtype_count, &dtypes)?).collect(),
        copies: 1
    }
    /// With the outputs of the named nodes in place of the symbol's own.
    MXPredCreatePartialOut(output_count: u32, output_nodes: List<Text>) {
        outputs: output_nodes.texts(output_count)?, dtypes: Vec::new(), copies: 1
    }
    /// Fills `out` with a predictor for each thread. They share only the parameters.
    MXPredCreateMultiThread(thread_count: c_int) {
        outputs: Vec::new(), dtypes: Vec::new(), copies: thread_count
    }
}

fn read_symbol(json: &Text, outputs: Vec<&str>) -> Result<Symbol> {
    let symbol = Symbol::from_json(json.bytes()?)?;
    if outputs.is_empty() { Ok(symbol) } else { predictor::up_to(&symbol, &outputs) }
}

fn hand_out(model: &Model, copies: c_int, out: &New<Predictor>) -> Result<()> {
    ensure!(copies > 0, "cannot make {copies} predictors");
    let predictors = (0..copies).map(|_| model.predictor()).collect::<Result<Vec<_>>>()?;
    let unset = model.unset_variables().join(", ");
    if !unset.is_empty() {
        remx_registry::warn(format_args!("the predictor has no values for {unset}, so they are 0"));
    }
    out.hand_each(predictors)
}

/// Makes another predictor of the same parameters. Free both.
#[unsafe(no_mangle)]
extern "C" fn MXPredReshape(
    input_count: u32,
    input_names: List<Text>,
    offsets: List<u32>,
    dims: List<u32>,
    predictor: Handle<Predictor>,
    out: New<Predictor>,
) -> c_int {
    let inputs = Inputs(input_count, input_names, offsets, dims);
    status(|| out.hand(predictor.get()?.reshaped(inputs.read()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXPredGetOutputShape(
    predictor: Handle<Predictor>,
    index: u32,
    dims: Out<*mut u32>,
    rank: Out<u32>,
) -> c_int {
    status(|| {
        let shape: Vec<u32> = narrow_shape(predictor.get()?.output(index as usize)?.shape())?;
        rank.set_count(shape.len())?;
        dims.set(predictor.get()?.keep_dims(index as usize, shape))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXPredGetOutputType(
    predictor: Handle<Predictor>,
    index: u32,
    dtype: Out<c_int>,
) -> c_int {
    status(|| dtype.set(predictor.get()?.output(index as usize)?.dtype().0))
}

/// `data` has `size` elements of the input's own type.
#[unsafe(no_mangle)]
extern "C" fn MXPredSetInput(
    predictor: Handle<Predictor>,
    name: Text,
    data: List<u8>,
    size: u32,
) -> c_int {
    status(|| {
        let (name, size) = (name.get()?, size as usize);
        copy_in(&predictor.get()?.input(name)?, &data, size).map_err(|error| error.within(name))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXPredForward(predictor: Handle<Predictor>) -> c_int {
    status(|| predictor.get()?.executor().forward(false))
}

/// Call it with 0, 1 and so on until no steps are left. Here the whole pass is step 0.
#[unsafe(no_mangle)]
extern "C" fn MXPredPartialForward(
    predictor: Handle<Predictor>,
    step: c_int,
    steps_left: Out<c_int>,
) -> c_int {
    status(|| {
        let executor = predictor.get()?.executor();
        ensure!(step >= 0, "there is no step {step}");
        if step == 0 {
            executor.forward(false)?;
        }
        steps_left.set(0)
    })
}

/// `data` has room for `size` elements of the output's own type.
#[unsafe(no_mangle)]
extern "C" fn MXPredGetOutput(
    predictor: Handle<Predictor>,
    index: u32,
    data: Out<u8>,
    size: u32,
) -> c_int {
    status(|| copy_out(&predictor.get()?.output(index as usize)?, &data, size as usize))
}

/// The callback gets the name and a new handle of each node's outputs; with `all`, of its inputs
/// too.
#[unsafe(no_mangle)]
extern "C" fn MXPredSetMonitorCallback(
    predictor: Handle<Predictor>,
    callback: PredMonitorCallback,
    context: *mut c_void,
    all: bool,
) -> c_int {
    status(|| watch_executor(predictor.get()?.executor(), callback, context, all))
}

type PredMonitorCallback = ExecutorMonitorCallback;

#[unsafe(no_mangle)]
extern "C" fn MXPredFree(predictor: Handle<Predictor>) -> c_int {
    status(|| predictor.free())
}
