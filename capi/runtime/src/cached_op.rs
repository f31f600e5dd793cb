//! A symbol that is called like one operator: what `hybridize()` makes.

use std::sync::Arc;

use remx_abi::{Device, Mode, Result, Spec, ensure};

use crate::array::Array;
use crate::autograd::{self, Origin, Tracked};
use crate::cache::{Cache, Key};
use crate::caller::Caller;
use crate::eager::Invocation;
use crate::engine::Mutex;
use crate::graph::{Interpreter, Monitor, Program};
use crate::handle::{Boxed, NdArray};
use crate::symbol::{Listing, Symbol};

/// It keeps the programs of between this many cases and twice as many.
const PROGRAMS: usize = 32;

pub struct CachedOp {
    symbol: Arc<Listing>,
    is_auxiliary: Vec<bool>,
    reads_data: bool,
    is_inlined: bool,
    is_static: bool,
    programs: Mutex<Cache<Arc<Program>>>,
    interpreters: Mutex<Cache<Arc<Interpreter>>>,
    monitor: Mutex<Option<Monitor>>,
}

impl Boxed for CachedOp {
    const KIND: &'static str = "CachedOpHandle";
}

impl CachedOp {
    pub fn new(symbol: &Symbol) -> Result<Self> {
        let symbol = symbol.listing().instantiate()?;
        let is_auxiliary =
            symbol.variables().iter().map(|variable| variable.is_auxiliary).collect();
        Ok(Self {
            reads_data: symbol.reads_data(),
            symbol: symbol.into(),
            is_auxiliary,
            is_inlined: true,
            is_static: false,
            programs: Cache::new(PROGRAMS).into(),
            interpreters: Cache::new(PROGRAMS).into(),
            monitor: Mutex::default(),
        })
    }

    /// With more than `limit` operators it is a single node in the symbol of a recorded history.
    pub fn inlined_up_to(self, limit: usize) -> Self {
        let is_inlined = self.symbol.nodes.len() - self.is_auxiliary.len() <= limit;
        Self { is_inlined, ..self }
    }

    /// A static one may keep memory for each set of shapes, to replay its work on a GPU.
    pub fn static_if(self, is_static: bool) -> Self {
        Self { is_static, ..self }
    }

    pub(crate) fn listing(&self) -> &Listing {
        &self.symbol
    }

    /// From now on it runs without a plan.
    pub fn set_monitor(&self, monitor: Monitor) {
        *self.monitor.lock() = Some(monitor);
    }

    /// `inputs` are in the order of the symbol's variables. It writes to `outputs`, or if there
    /// are none returns new arrays.
    pub fn invoke(&self, inputs: &[&NdArray], outputs: &[&NdArray]) -> Result<Vec<NdArray>> {
        let visible = self.symbol.heads.len();
        ensure!(
            [0, visible].contains(&outputs.len()),
            "the cached operator has {visible} outputs, but got {}",
            outputs.len()
        );
        let mut call = Invocation::new(inputs, outputs);
        call.read_handles()?;
        let caller = call.caller(call.device().unwrap_or(Device::CPU));
        let results = self.call(&call.inputs, &call.destinations, caller)?;
        Ok(call.finish(results))
    }

    pub(crate) fn call(
        &self,
        inputs: &[Tracked],
        destinations: &[Option<Array>],
        caller: Caller,
    ) -> Result<Vec<Tracked>> {
        let (needed, visible) = (self.is_auxiliary.len(), self.symbol.heads.len());
        ensure!(
            inputs.len() == needed,
            "the cached operator takes {needed} inputs, but got {}",
            inputs.len()
        );
        let monitor = self.monitor.lock().clone();
        if self.reads_data || monitor.is_some() {
            let make = |specs: Vec<Spec>| Interpreter::new(&self.symbol, &specs, caller.mode);
            let interpreter = cached(&self.interpreters, inputs, &[], caller.mode, make)?;
            let results = interpreter.run(inputs, caller, monitor.as_ref(), |_, _, _| ())?;
            return caller.deliver(inputs, std::iter::empty(), results, destinations);
        }
        let wants = |(input, is_auxiliary): (&Tracked, &bool)| {
            caller.recording && input.needs_gradient() && !is_auxiliary
        };
        let wanted: Vec<bool> = inputs.iter().zip(&self.is_auxiliary).map(wants).collect();
        let make = |specs| Program::compile(&self.symbol, specs, &wanted, caller.mode);
        let program = cached(&self.programs, inputs, &wanted, caller.mode, make)?;
        for (index, (destination, spec)) in destinations.iter().zip(&program.outputs).enumerate() {
            if let Some(array) = destination {
                ensure!(
                    array.has_spec(spec),
                    "output {index} is {spec}, but the array for it is {}",
                    array.spec()
                );
            }
        }
        let arrays: Vec<Array> = inputs.iter().map(|input| input.array.clone()).collect();
        let replayed = match self.is_static && !caller.recording && destinations.is_empty() {
            true => program.replays.run(&program.forward, &arrays, caller.device)?,
            false => None,
        };
        let run = || program.forward.run(arrays, destinations, visible, caller.device);
        let is_recorded = program.gradient.is_some();
        let kept = autograd::out_of_the_way(inputs, destinations, |_| is_recorded)?;
        let made = (replayed.map_or_else(run, Ok)?, visible);
        let origin = Origin::Cached {
            symbol: self.symbol.clone(),
            program: program.clone(),
            is_inlined: self.is_inlined,
        };
        let mut results =
            autograd::record(origin, program.gradient.clone(), &kept, made, caller.labels);
        results.truncate(visible);
        Ok(results)
    }
}

/// What was made for this case before, or else what `make` gives.
fn cached<T>(
    cache: &Mutex<Cache<Arc<T>>>,
    inputs: &[Tracked],
    wanted: &[bool],
    mode: Mode,
    make: impl FnOnce(Vec<Spec>) -> Result<T>,
) -> Result<Arc<T>> {
    let mut key = Key::new(mode);
    inputs.iter().for_each(|input| key.tensor(input.array.shape(), input.array.dtype()));
    wanted.iter().for_each(|&wanted| key.number(wanted.into()));
    if let Some(known) = cache.lock().get(&key) {
        return Ok(known);
    }
    let made = Arc::new(make(inputs.iter().map(|input| input.array.spec()).collect())?);
    let evicted = cache.lock().insert(&key, made.clone());
    drop(evicted);
    Ok(made)
}
