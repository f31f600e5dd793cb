//! A symbol that is called like one operator: what `hybridize()` makes.

use std::sync::Arc;

use parking_lot::Mutex;
use remx_abi::{Device, Result, ensure};

use crate::autograd::{self, Tracked};
use crate::cache::{Cache, Key};
use crate::eager::Invocation;
use crate::graph::Program;
use crate::handle::{Boxed, NdArray};
use crate::mode;
use crate::symbol::{Listing, Symbol};

/// It keeps the programs of between this many cases and twice as many.
const PROGRAMS: usize = 32;

pub struct CachedOp {
    symbol: Listing,
    is_auxiliary: Vec<bool>,
    programs: Mutex<Cache<Arc<Program>>>,
}

impl Boxed for CachedOp {
    const KIND: &'static str = "CachedOpHandle";
}

impl CachedOp {
    pub fn new(symbol: &Symbol) -> Result<Self> {
        let symbol = symbol.listing().instantiate()?;
        let is_auxiliary =
            symbol.variables().iter().map(|variable| variable.is_auxiliary).collect();
        Ok(Self { symbol, is_auxiliary, programs: Cache::new(PROGRAMS).into() })
    }

    /// `inputs` are in the order of the symbol's variables. It writes to `outputs`, or if there
    /// are none returns new arrays.
    pub fn invoke(&self, inputs: &[&NdArray], outputs: &[&NdArray]) -> Result<Vec<NdArray>> {
        let (needed, visible) = (self.is_auxiliary.len(), self.symbol.heads.len());
        ensure!(
            inputs.len() == needed,
            "the cached operator takes {needed} inputs, but got {}",
            inputs.len()
        );
        ensure!(
            [0, visible].contains(&outputs.len()),
            "the cached operator has {visible} outputs, but got {}",
            outputs.len()
        );
        let call = Invocation::new(inputs, outputs)?;
        let program = self.program(&call.inputs)?;
        for (index, (destination, spec)) in
            call.destinations.iter().zip(&program.outputs).enumerate()
        {
            if let Some(array) = destination {
                ensure!(
                    array.has_spec(spec),
                    "output {index} is {spec}, but the array for it is {}",
                    array.spec()
                );
            }
        }
        let arrays = call.inputs.iter().map(|input| input.array.clone()).collect();
        let made = program.forward.run(
            arrays,
            &call.destinations,
            visible,
            call.device().unwrap_or(Device::CPU),
        )?;
        let mut results = match call.recording {
            true => autograd::record(program.gradient.clone(), &call.inputs, made, visible, false),
            false => made.into_iter().map(Tracked::from).collect(),
        };
        results.truncate(visible);
        Ok(call.finish(results))
    }

    fn program(&self, inputs: &[Tracked]) -> Result<Arc<Program>> {
        let wants =
            |(input, is_auxiliary): (&Tracked, &bool)| input.needs_gradient() && !is_auxiliary;
        let wanted: Vec<bool> = inputs.iter().zip(&self.is_auxiliary).map(wants).collect();
        let mode = mode::current();
        let mut key = Key::new(mode);
        for (input, &wanted) in inputs.iter().zip(&wanted) {
            key.tensor(input.array.shape(), input.array.dtype());
            key.number(wanted.into());
        }
        if let Some(known) = self.programs.lock().get(&key) {
            return Ok(known);
        }
        let specs = inputs.iter().map(|input| input.array.spec()).collect();
        let program = Arc::new(Program::compile(&self.symbol, specs, &wanted, mode)?);
        let evicted = self.programs.lock().insert(&key, program.clone());
        drop(evicted);
        Ok(program)
    }
}
