//! A symbol that is called like one operator: what `hybridize()` makes.

use std::sync::Arc;

use remx_abi::{Device, Result, ensure};

use super::compiled::{Compiled, CompiledSymbol};
use crate::array::Array;
use crate::autograd::{Caller, Invocation, NdArray, Origin, Tracked};
use crate::base::Boxed;
use crate::graph::{Monitor, observe};
use crate::symbol::{Listing, Symbol};

pub struct CachedOp {
    compiled: CompiledSymbol,
    is_inlined: bool,
    is_static: bool,
}

impl Boxed for CachedOp {
    const KIND: &'static str = "CachedOpHandle";
}

impl CachedOp {
    pub fn new(symbol: &Symbol) -> Result<Self> {
        let compiled = CompiledSymbol::new(symbol.listing().instantiate()?.into());
        Ok(Self { compiled, is_inlined: true, is_static: false })
    }

    /// With more than `limit` operators it is a single node in the symbol of a recorded history.
    pub fn inlined_up_to(self, limit: usize) -> Self {
        let is_inlined = self.listing().nodes.iter().flat_map(|node| &node.config).count() <= limit;
        Self { is_inlined, ..self }
    }

    /// A static one may keep memory for each set of shapes, to replay its work on a GPU.
    pub fn static_if(self, is_static: bool) -> Self {
        Self { is_static, ..self }
    }

    pub(crate) fn listing(&self) -> &Arc<Listing> {
        &self.compiled.symbol
    }

    pub fn set_monitor(&self, monitor: Monitor) {
        self.compiled.set_monitor((monitor, false));
    }

    /// `inputs` are in the order of the symbol's variables. It writes to `outputs`, or if there
    /// are none returns new arrays.
    pub fn invoke(&self, inputs: &[&NdArray], outputs: &[&NdArray]) -> Result<Vec<NdArray>> {
        let visible = self.listing().heads.len();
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
        let compiled = self.compiled.compile_for(inputs, caller)?;
        if let Compiled::Whole(program) = &compiled
            && self.is_static
            && caller.mode.has(remx_abi::Mode::GPU)
            && !caller.recording
            && destinations.is_empty()
            && !observe::is_on()
        {
            let arrays: Vec<Array> = inputs.iter().map(|input| input.array.clone()).collect();
            let passes = program.passes()?;
            if let Some(outputs) = passes.replays.run(&passes.forward, &arrays, caller.device)? {
                return Ok(outputs.into_iter().map(Tracked::from).collect());
            }
        }
        let origin = Origin::Symbol(self.compiled.symbol.clone(), self.is_inlined);
        self.compiled.run((&compiled, origin), inputs, destinations, caller)
    }
}
