//! A trained model that is ready to predict: an executor, made from a checkpoint's two files.

use remx_abi::{DType, Device, PartialShape, Result, ensure, error};
use rustc_hash::FxHashMap;

use crate::array::Array;
use crate::executor::Executor;
use crate::files::ArrayList;
use crate::handle::Boxed;
use crate::mode;
use crate::op::to_partial;
use crate::symbol::{Symbol, Variable};

/// What predictors are made from. Those of one model share its parameters.
#[derive(Clone)]
pub struct Model {
    symbol: Symbol,
    device: Device,
    parameters: FxHashMap<String, Array>,
    shapes: FxHashMap<String, PartialShape>,
    dtypes: FxHashMap<String, DType>,
}

pub struct Predictor {
    model: Model,
    executor: Executor,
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
    /// The parameters are named as in a checkpoint, with `arg:` or `aux:` in front.
    pub fn new(symbol: Symbol, parameters: ArrayList, device: Device) -> Result<Self> {
        ensure!(parameters.names.len() == parameters.arrays.len(), "the parameters have no names");
        let named = |(name, array): (String, Option<Array>)| {
            let name = name.strip_prefix("arg:").or_else(|| name.strip_prefix("aux:"))?;
            Some((name.to_owned(), array?))
        };
        let parameters = parameters.names.into_iter().zip(parameters.arrays).filter_map(named);
        let (shapes, dtypes) = Default::default();
        Ok(Self { symbol, device, parameters: parameters.collect(), shapes, dtypes })
    }

    /// Gives inputs their shapes. One whose type is never given is float32.
    pub fn with_inputs(
        mut self,
        shapes: Vec<(&str, PartialShape)>,
        dtypes: Vec<(&str, DType)>,
    ) -> Result<Self> {
        let names: Vec<String> =
            self.symbol.listing().variables().into_iter().map(|variable| variable.name).collect();
        for (name, shape) in shapes {
            let is_known = names.iter().any(|known| known == name);
            ensure!(is_known, "the symbol has no input '{name}'; it has {}", names.join(", "));
            self.shapes.insert(name.into(), shape);
            self.dtypes.entry(name.into()).or_insert(DType::F32);
            self.parameters.remove(name);
        }
        self.dtypes.extend(dtypes.into_iter().map(|(name, dtype)| (name.into(), dtype)));
        Ok(self)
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
            let array = array.map_or_else(|| Array::zeros(spec, self.device), Ok)?;
            if *is_auxiliary { states.push(array) } else { arguments.push((array, None)) }
        }
        let executor = Executor::bind(&self.symbol, self.device, arguments, states)?;
        Ok(Predictor { model: self.clone(), executor })
    }
}

impl Predictor {
    /// Another predictor of the same model. Inputs whose shapes stay are shared with this one.
    pub fn reshaped(&self, shapes: Vec<(&str, PartialShape)>) -> Result<Self> {
        self.model.clone().with_inputs(shapes, Vec::new())?.bind(|name| self.input(name).ok())
    }

    pub fn executor(&self) -> &Executor {
        &self.executor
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
        let unknown =
            || error!("the shape of output {index} depends on data, so run forward first");
        outputs[index].clone().ok_or_else(unknown)
    }
}
