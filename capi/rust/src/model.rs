//! A saved model: its symbol and its parameters.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::path::Path;
use std::ptr::null;

use crate::error::ensure;
use crate::gradients::Variable;
use crate::mode::Mode;
use crate::sys::{Handle, c_string, call, pointers, read_texts};
use crate::tensor::{handles, to_tensors};
use crate::{Error, Input, Recording, Result, Tensor};

// Which variables `NNSymbolListInputNames` gives.
const ALL: c_int = 0;
const STATES: c_int = 2;

/// A symbol, and the values of those variables that are not its inputs.
pub struct Model {
    symbol: Handle,
    /// In the order of a call.
    variables: Vec<String>,
    states: Vec<String>,
    outputs: Vec<String>,
    params: BTreeMap<String, Tensor>,
    mode: Mode,
}

impl Model {
    /// Reads a file such as `net-symbol.json`. Load the plugins that it needs first.
    pub fn load(symbol: impl AsRef<Path>) -> Result<Self> {
        let path = symbol.as_ref();
        let json = std::fs::read_to_string(path).map_err(|error| Error(error.to_string()));
        json.and_then(|json| Self::from_json(&json)).map_err(|error| error.within(path.display()))
    }

    pub fn from_json(json: &str) -> Result<Self> {
        // Only a model that was saved in NumPy mode has this key.
        let mode = Mode { is_numpy: json.contains(r#""is_np_shape":"#), ..Mode::default() };
        let json = c_string(json).map_err(|_| Error("the symbol is not valid JSON".into()))?;
        let (mut count, mut names) = (0, null());
        // SAFETY: it gives a new symbol, and each list of names is read before the next call.
        mode.during(|| unsafe {
            let read = |out: &mut _| call!(MXSymbolCreateFromJSON(json.as_ptr(), out));
            let symbol = Handle::new(|api| api.MXSymbolFree, read)?;
            let mut list = |which| {
                call!(NNSymbolListInputNames(symbol.raw, which, &raw mut count, &raw mut names))
                    .map(|()| read_texts(names, count))
            };
            let (variables, states) = (list(ALL)?, list(STATES)?);
            call!(MXSymbolListOutputs(symbol.raw, &raw mut count, &raw mut names))?;
            let outputs = read_texts(names, count);
            Ok(Self { symbol, variables, states, outputs, params: BTreeMap::new(), mode })
        })
    }

    /// Takes values from a `.params`, `.safetensors` or `.npz` file. Other arrays in it are passed over.
    pub fn with_params(mut self, path: impl AsRef<Path>) -> Result<Self> {
        let file = c_string(path.as_ref())?;
        let (mut count, mut arrays, mut name_count, mut names) = (0, null(), 0, null());
        // SAFETY: each list has the length that goes with it, and the arrays are new.
        let (names, arrays) = self.mode.during(|| unsafe {
            let (out, out_names) = (&raw mut arrays, &raw mut names);
            call!(MXNDArrayLoad(
                file.as_ptr(),
                &raw mut count,
                out,
                &raw mut name_count,
                out_names
            ))?;
            Ok((read_texts(names, name_count), Tensor::take_all(arrays, count as usize)?))
        })?;
        let mut found = BTreeMap::new();
        for (name, array) in names.iter().zip(arrays) {
            let bare = ["arg:", "aux:"].iter().find_map(|prefix| name.strip_prefix(prefix));
            found.insert(bare.unwrap_or(name), array);
        }
        let take = |name: &String| Some((name.clone(), found.get(name.as_str())?.clone()));
        let taken: Vec<_> = self.variables.iter().filter_map(take).collect();
        let (path, fits) = (path.as_ref().display(), count == 0 || !taken.is_empty());
        ensure!(fits, "{path} has no array with the name of one of the model's variables");
        self.params.extend(taken);
        Ok(self)
    }

    /// Gives a variable a value, so that it is no input.
    pub fn with_param(mut self, name: &str, value: &dyn Input) -> Result<Self> {
        let is_known = self.variables.iter().any(|known| known == name);
        ensure!(is_known, "the model has no variable {name}");
        self.params.insert(name.into(), value.to_tensor()?);
        Ok(self)
    }

    /// Runs it in training mode: dropout drops, and a recorded pass updates the running statistics.
    #[must_use]
    pub fn training(mut self) -> Self {
        self.mode.is_training = true;
        self
    }

    /// The variables without a value, in the order in which [`Runnable::run`] takes them. That is the
    /// order in which the model first uses them.
    pub fn input_names(&self) -> Vec<&str> {
        let variables = self.variables.iter().map(String::as_str);
        variables.filter(|name| !self.params.contains_key(*name)).collect()
    }

    pub fn output_names(&self) -> &[String] {
        &self.outputs
    }

    pub fn params(&self) -> &BTreeMap<String, Tensor> {
        &self.params
    }

    /// Writes a file that [`Model::with_params`] and MXNet's frontends read.
    pub fn save_params(&self, path: impl AsRef<Path>) -> Result<()> {
        let key = |name: &String| {
            c_string(format!("{}:{name}", if self.states.contains(name) { "aux" } else { "arg" }))
        };
        let keys = self.params.keys().map(key).collect::<Result<Vec<_>>>()?;
        let arrays: Vec<_> = self.params.values().map(Tensor::raw).collect();
        let (path, count) = (c_string(path.as_ref())?, keys.len() as u32);
        // SAFETY: both lists have that many items.
        self.mode.during(|| unsafe {
            call!(MXNDArraySave(path.as_ptr(), count, arrays.as_ptr(), pointers(&keys).as_ptr()))
        })
    }

    pub fn into_runnable(self) -> Result<Runnable> {
        // SAFETY: it takes a symbol, and gives a new cached operator.
        let graph = self.mode.during(|| unsafe {
            Handle::new(
                |api| api.MXFreeCachedOp,
                |out| call!(MXCreateCachedOp(self.symbol.raw, out)),
            )
        })?;
        Ok(Runnable { model: self, graph })
    }
}

/// A model that is compiled for each set of input shapes and types when it first meets that. Any number
/// of threads may run it at once.
pub struct Runnable {
    model: Model,
    graph: Handle,
}

impl Runnable {
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Replaces a parameter, as a step of training does.
    pub fn set_param(&mut self, name: &str, value: &dyn Input) -> Result<()> {
        let old = self.model.params.get_mut(name);
        let old = old.ok_or_else(|| Error(format!("the model has no parameter {name}")))?;
        let new = value.to_tensor()?;
        let fits = (old.shape(), old.dtype()) == (new.shape(), new.dtype());
        ensure!(fits, "{name} is {old:?}, but its new value is {new:?}");
        *old = new;
        Ok(())
    }

    /// Takes the inputs in the order of [`Model::input_names`], and gives the outputs.
    pub fn run(&self, inputs: &[&dyn Input]) -> Result<Vec<Tensor>> {
        let operands = self.operands(inputs, |_, value| value)?;
        self.model.mode.during(|| self.invoke(&operands))
    }

    /// As [`Runnable::run`], and keeps what the gradients of the inputs and parameters need.
    pub fn record(&self, inputs: &[&dyn Input]) -> Result<Recording> {
        let variables = self.operands(inputs, |param, value| match param {
            None => Variable::Input(value),
            Some(name) if self.model.states.contains(name) => Variable::State(value),
            Some(name) => Variable::Param(name.clone(), value),
        })?;
        Recording::new(variables, self.model.mode, |operands| self.invoke(operands))
    }

    /// `make` gets each variable's value, and its name if it is a parameter.
    fn operands<T>(
        &self,
        inputs: &[&dyn Input],
        make: impl Fn(Option<&String>, Tensor) -> T,
    ) -> Result<Vec<T>> {
        let (names, given) = (self.model.input_names(), inputs.len());
        ensure!(names.len() == given, "the model takes the inputs {names:?}, but got {given}");
        let mut inputs = to_tensors(inputs)?.into_iter();
        let operand = |name| match self.model.params.get(name) {
            Some(value) => Some(make(Some(name), value.clone())),
            None => inputs.next().map(|value| make(None, value)),
        };
        Ok(self.model.variables.iter().filter_map(operand).collect())
    }

    fn invoke(&self, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        let (operands, mut count, mut outputs) = (handles(operands), 0, null());
        // SAFETY: the list has that many arrays, and the outputs are new ones.
        unsafe {
            let (graph, given) = (self.graph.raw, operands.len() as c_int);
            call!(MXInvokeCachedOp(
                graph,
                given,
                operands.as_ptr(),
                &raw mut count,
                &raw mut outputs
            ))?;
            Tensor::take_all(outputs, count as usize)
        }
    }
}
