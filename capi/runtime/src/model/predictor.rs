//! A trained model that is ready to predict: an executor, made from a checkpoint's two files.

use parking_lot::Mutex;
use remx_abi::{DType, Device, PartialShape, Result, Spec, ensure, error};
use rustc_hash::FxHashMap;

use crate::array::Array;
use crate::base::Boxed;
use crate::base::mode;
use crate::files::ArrayList;
use crate::graph::eager;
use crate::model::executor::Executor;
use crate::operator::to_partial;
use crate::symbol::{Symbol, Variable};

/// What predictors are made from. Those of one model share its parameters.
#[derive(Clone)]
pub struct Model {
    symbol: Symbol,
    device: Device,
    parameters: FxHashMap<String, Array>,
    /// What the file holds for inputs, such as a first recurrent state. They start as copies of it.
    saved_inputs: FxHashMap<String, Array>,
    shapes: FxHashMap<String, PartialShape>,
    dtypes: FxHashMap<String, DType>,
}

pub struct Predictor {
    model: Model,
    executor: Executor,
    /// The shape that each output had when a C caller last asked.
    output_dims: Mutex<FxHashMap<usize, Vec<u32>>>,
}

impl Boxed for Predictor {
    const KIND: &'static str = "PredictorHandle";
}

/// The part of a symbol that ends in the nodes of these names.
pub fn up_to(symbol: &Symbol, nodes: &[&str]) -> Result<Symbol> {
    let internals = symbol.internals();
    let names = internals.output_names();
    let output = |node: &&str| {
        let index = names.iter().position(|name| name.strip_suffix("_output") == Some(node));
        internals.output(index.ok_or_else(|| error!("the symbol has no output {node}_output"))?)
    };
    nodes.iter().map(output).collect::<Result<Vec<_>>>().map(Symbol::group)
}

fn by_name<V: Clone>(values: &FxHashMap<String, V>) -> FxHashMap<&str, V> {
    values.iter().map(|(name, value)| (name.as_str(), value.clone())).collect()
}

impl Model {
    /// The parameters are named as in a checkpoint, with `arg:` or `aux:` in front, or all without.
    pub fn new(symbol: Symbol, parameters: ArrayList, device: Device) -> Result<Self> {
        ensure!(parameters.names.len() == parameters.arrays.len(), "the parameters have no names");
        fn unprefixed(name: &str) -> Option<&str> {
            name.strip_prefix("arg:").or_else(|| name.strip_prefix("aux:"))
        }
        let has_prefixes = parameters.names.iter().any(|name| unprefixed(name).is_some());
        let named = |(name, array): (String, Option<Array>)| {
            let name = if has_prefixes { unprefixed(&name)? } else { &name };
            Some((name.to_owned(), array?))
        };
        let parameters = parameters.names.into_iter().zip(parameters.arrays).filter_map(named);
        let (saved_inputs, shapes, dtypes) = Default::default();
        Ok(Self { symbol, device, parameters: parameters.collect(), saved_inputs, shapes, dtypes })
    }

    /// Gives inputs their shapes. One whose type is neither given nor saved is float32. As in MXNet,
    /// other names are passed over: callers list a label, or all the inputs of a larger model.
    pub fn with_inputs(
        mut self,
        shapes: Vec<(&str, PartialShape)>,
        dtypes: Vec<(&str, DType)>,
    ) -> Self {
        let variables = self.symbol.listing().variables();
        let is_known = |name: &str| variables.iter().any(|variable| variable.name == name);
        for (name, shape) in shapes {
            if is_known(name) {
                let saved = self.parameters.remove(name);
                let dtype = saved.as_ref().map_or(DType::F32, Array::dtype);
                self.shapes.insert(name.into(), shape);
                self.dtypes.entry(name.into()).or_insert(dtype);
                self.saved_inputs.extend(saved.map(|array| (name.into(), array)));
            } else if !name.ends_with("label") {
                remx_registry::warn(format_args!(
                    "the predictor has no input '{name}', and ignores it"
                ));
            }
        }
        let dtypes = dtypes.into_iter().filter(|(name, _)| is_known(name));
        self.dtypes.extend(dtypes.map(|(name, dtype)| (name.into(), dtype)));
        self
    }

    /// The variables that are neither inputs nor parameters, and are not named like labels.
    pub fn unset_variables(&self) -> Vec<String> {
        let is_set = |name: &String| {
            self.parameters.contains_key(name)
                || self.shapes.contains_key(name)
                || name.ends_with("label")
        };
        let names = self.symbol.listing().variables().into_iter().map(|variable| variable.name);
        names.filter(|name| !is_set(name)).collect()
    }

    /// A predictor with inputs and outputs of its own.
    pub fn predictor(&self) -> Result<Predictor> {
        self.bind(|_| None)
    }

    /// `former` offers arrays to keep for the variables that are no parameters.
    fn bind(&self, former: impl Fn(&str) -> Option<Array>) -> Result<Predictor> {
        let (mut shapes, mut dtypes) = (by_name(&self.shapes), by_name(&self.dtypes));
        for (name, array) in &self.parameters {
            shapes.insert(name, to_partial(array.shape()));
            dtypes.insert(name, array.dtype());
        }
        let listing = self.symbol.listing().complete()?;
        let specs = listing.infer_variables(&shapes, &dtypes, mode::current())?;
        let (mut arguments, mut states) = (Vec::new(), Vec::new());
        for (Variable { name, is_auxiliary, .. }, spec) in listing.variables().iter().zip(&specs) {
            let fits = |array: &Array| array.has_spec(spec);
            let array = self.parameters.get(name).cloned().or_else(|| former(name).filter(fits));
            let array = array.map_or_else(|| self.new_input(name, spec), Ok)?;
            if *is_auxiliary { states.push(array) } else { arguments.push((array, None)) }
        }
        let executor = Executor::bind(&self.symbol, self.device, arguments, states)?;
        Ok(Predictor { model: self.clone(), executor, output_dims: Mutex::default() })
    }

    fn new_input(&self, name: &str, spec: &Spec) -> Result<Array> {
        let input = Array::zeros(spec, self.device)?;
        if let Some(saved) = self.saved_inputs.get(name).filter(|saved| saved.has_spec(spec)) {
            eager::copy(saved, &input)?;
        }
        Ok(input)
    }
}

impl Predictor {
    /// Another predictor of the same model. Inputs whose shapes stay are shared with this one.
    pub fn reshaped(&self, shapes: Vec<(&str, PartialShape)>) -> Result<Self> {
        if shapes.iter().all(|(name, _)| self.input(name).is_err()) {
            shapes.iter().try_for_each(|(name, _)| self.input(name).map(drop))?;
        }
        self.model.clone().with_inputs(shapes, Vec::new()).bind(|name| self.input(name).ok())
    }

    pub fn executor(&self) -> &Executor {
        &self.executor
    }

    /// Keeps the `dims` of an output for a C caller, until the predictor is freed or they change.
    pub fn keep_dims(&self, index: usize, dims: Vec<u32>) -> *mut u32 {
        let mut all = self.output_dims.lock();
        let kept = all.entry(index).or_default();
        if *kept != dims {
            *kept = dims;
        }
        kept.as_mut_ptr()
    }

    pub fn input(&self, name: &str) -> Result<Array> {
        let found = self.executor.bindings().iter().find(|binding| binding.variable.name == name);
        let found = found.ok_or_else(|| error!("the predictor has no input '{name}'"))?;
        Ok(found.array.clone())
    }

    pub fn output(&self, index: usize) -> Result<Array> {
        let outputs = self.executor.outputs();
        let count = outputs.len();
        ensure!(index < count, "the predictor has {count} outputs, so no output {index}");
        Ok(outputs[index].clone())
    }
}
