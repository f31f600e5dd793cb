//! The ways in which an executor gets its arrays: given, inferred, or taken from another.

use remx_abi::{DType, Device, PartialShape, Result, Spec, StorageKind, Tuple, ensure, error};
use rustc_hash::FxHashMap;

use super::{Binding, Executor, fits, pass_mode, zeros};
use crate::array::Array;
use crate::autograd::Request;
use crate::base::mode;
use crate::model::compiled::{Compiled, CompiledSymbol};
use crate::symbol::{Symbol, Variable};

/// What `simple_bind` is told.
#[derive(Default)]
pub struct BindOptions<'a> {
    pub shapes: FxHashMap<&'a str, PartialShape>,
    pub dtypes: FxHashMap<&'a str, DType>,
    pub storage: FxHashMap<&'a str, StorageKind>,
    /// Where the variables of each `ctx_group` go.
    pub groups: FxHashMap<&'a str, Device>,
    /// One for each argument.
    pub requests: Vec<Request>,
    /// Lends its auxiliary states, and the arguments in `shared_names` with their gradients.
    pub shared_executor: Option<&'a Executor>,
    pub shared_names: Vec<&'a str>,
    /// Arrays by name that other arguments may reuse. New ones are added.
    pub shared_buffers: Option<FxHashMap<String, Array>>,
}

impl Executor {
    /// `arguments` and `auxiliary` are in the orders in which the symbol lists them.
    pub fn bind(
        symbol: &Symbol,
        device: Device,
        arguments: Vec<(Array, Option<(Array, Request)>)>,
        auxiliary: Vec<Array>,
    ) -> Result<Self> {
        let symbol = symbol.listing().instantiate()?;
        let variables = symbol.variables();
        let states = variables.iter().filter(|variable| variable.is_auxiliary).count();
        let (needed, given) =
            ((variables.len() - states, states), (arguments.len(), auxiliary.len()));
        ensure!(
            needed == given,
            "the symbol has {} arguments and {} auxiliary states, but got {} and {}",
            needed.0,
            needed.1,
            given.0,
            given.1
        );
        let (mut arguments, mut auxiliary) =
            (arguments.into_iter(), auxiliary.into_iter().map(|array| (array, None)));
        let bind = |variable: Variable| {
            let (array, gradient) =
                if variable.is_auxiliary { auxiliary.next() } else { arguments.next() }?;
            Some(Binding { variable, array, gradient })
        };
        let bindings = variables.into_iter().filter_map(bind).collect();
        Self::new(CompiledSymbol::new(symbol.into()), device, bindings, &[])
    }

    /// Infers the arrays that the symbol needs, and allocates or borrows them.
    pub fn simple_bind(symbol: &Symbol, device: Device, options: &mut BindOptions) -> Result<Self> {
        let symbol = symbol.listing().instantiate()?;
        let specs = symbol.infer_variables(&options.shapes, &options.dtypes, mode::current())?;
        let lent: FxHashMap<&str, &Binding> = (options.shared_executor.iter())
            .flat_map(|executor| &executor.bindings)
            .map(|binding| (binding.variable.name.as_str(), binding))
            .collect();
        let (variables, mut requests) = (symbol.variables(), options.requests.iter().copied());
        let request = |variable: &Variable| {
            if variable.is_auxiliary { None } else { requests.next() }
                .filter(|&request| request != Request::Null)
        };
        let requests: Vec<_> = variables.iter().map(request).collect();
        let kind = |variable: &Variable| {
            let given = options.storage.get(variable.name.as_str()).copied();
            given.unwrap_or(variable.storage).0.max(StorageKind::DENSE.0)
        };
        let kinds: Vec<_> = variables.iter().map(kind).map(StorageKind).collect();
        let usage = kinds.iter().copied().zip(requests.iter().map(Option::is_some)).collect();
        let mode = pass_mode(mode::on(device), requests.iter().any(Option::is_some));
        let compiled = CompiledSymbol::new(symbol.into());
        let gradient_kinds = match compiled.compile(&specs, &usage, mode)? {
            Compiled::Whole(program) => program.passes()?.gradient_storage.clone(),
            Compiled::Staged(_) => vec![StorageKind::DENSE; specs.len()],
        };
        let bind = |(index, (variable, spec)): (usize, (Variable, Spec))| {
            let name = variable.name.as_str();
            let device = variable
                .group
                .as_deref()
                .and_then(|group| options.groups.get(group))
                .copied()
                .unwrap_or(device);
            let is_parameter = variable.is_auxiliary || options.shared_names.contains(&name);
            let lender = lent.get(name).filter(|_| is_parameter);
            let mut obtain =
                |key: String, kind, lent: Option<&Array>| match (lent, &mut options.shared_buffers)
                {
                    (Some(array), _) if array.has_spec(&spec) => Ok(array.clone()),
                    (Some(array), _) => Err(error!(
                        "{name} is {spec}, but {} in the executor that it is shared with",
                        array.spec()
                    )),
                    (None, Some(buffers)) if !is_parameter => {
                        reuse_or_allocate(buffers, key, &spec, kind, device)
                    }
                    (None, _) => zeros(&spec, kind, device),
                };
            let array = obtain(name.into(), kinds[index], lender.map(|lender| &lender.array))?;
            let lent_gradient = lender.and_then(|lender| Some(&lender.gradient.as_ref()?.0));
            let gradient = requests[index].map(|request| {
                Ok::<_, remx_abi::Error>((
                    obtain(format!("grad of {name}"), gradient_kinds[index], lent_gradient)?,
                    request,
                ))
            });
            Ok(Binding { array, gradient: gradient.transpose()?, variable })
        };
        let bindings =
            variables.into_iter().zip(specs).enumerate().map(bind).collect::<Result<_>>()?;
        Self::new(compiled, device, bindings, &[])
    }

    /// The same symbol with other shapes, in the same memory where that is large enough.
    pub fn reshape(
        &self,
        shapes: &FxHashMap<&str, PartialShape>,
        partial: bool,
        may_grow: bool,
    ) -> Result<Self> {
        let dtypes = self
            .bindings
            .iter()
            .map(|binding| (binding.variable.name.as_str(), binding.array.dtype()))
            .collect();
        let specs = self.compiled.symbol.infer_variables(shapes, &dtypes, self.mode)?;
        let rebind = |(binding, spec): (&Binding, Spec)| {
            let (name, from, to) =
                (&binding.variable.name, Tuple(binding.array.shape()), Tuple(spec.shape()));
            let may_change = partial || shapes.contains_key(name.as_str());
            ensure!(
                may_change || binding.array.has_spec(&spec),
                "{name} would change from shape {from} to {to}; if that is intended, set partial_shaping=True"
            );
            let grows = spec.size() > binding.array.size();
            ensure!(
                may_grow || !grows,
                "{name} would grow from shape {from} to {to}; if that is intended, set allow_up_sizing=True"
            );
            let resize = |array: &Array| {
                let kind = array.storage_kind();
                if fits(array, &Spec::new(spec.shape(), array.dtype()), kind) && !grows {
                    array.view(0, spec.shape())
                } else {
                    zeros(&spec, kind, array.device())
                }
            };
            let gradient = binding
                .gradient
                .as_ref()
                .map(|(array, request)| resize(array).map(|array| (array, *request)));
            Ok(Binding {
                variable: binding.variable.clone(),
                array: resize(&binding.array)?,
                gradient: gradient.transpose()?,
            })
        };
        Self::new(
            CompiledSymbol::new(self.compiled.symbol.clone()),
            self.device,
            self.bindings.iter().zip(specs).map(rebind).collect::<Result<_>>()?,
            &self.outputs(),
        )
    }
}

fn reuse_or_allocate(
    buffers: &mut FxHashMap<String, Array>,
    key: String,
    spec: &Spec,
    kind: StorageKind,
    device: Device,
) -> Result<Array> {
    match buffers.get(&key).filter(|buffer| fits(buffer, spec, kind)) {
        Some(buffer) => buffer.view(0, spec.shape()),
        None => zeros(spec, kind, device).inspect(|array| drop(buffers.insert(key, array.clone()))),
    }
}
