//! A symbol, and what it has been compiled to for each case that it has met.

use std::hash::BuildHasher;
use std::sync::Arc;

use remx_abi::{Mode, Result, Spec, ensure};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::outline::{Monitoring, Outline};
use super::stages::Stages;
use crate::array::Array;
use crate::autograd::{Caller, Origin, Tracked};
use crate::base::Mutex;
use crate::base::cache::{Cache, Key};
use crate::graph::observe::{Detour, detour};
use crate::graph::{HeadsSeen, Options, Program, Usage};
use crate::symbol::Listing;

/// At first, between this many cases and twice as many are kept.
const CASES: usize = 32;
/// That number may grow until it times the symbol's nodes is this.
const MOST_NODES: usize = 1 << 17;
/// How many cases are remembered as having been made.
const REMEMBERED: usize = 1 << 14;

/// By the mode, and by the inputs' shapes, types and use. Each case that has to be made again adds
/// room for one, so a decoder comes to keep a plan for each length, and shapes that never recur take none.
pub(super) struct Cases<T> {
    kept: Mutex<Cache<T>>,
    /// The hashes of their keys.
    made: Mutex<FxHashSet<u64>>,
    limit: usize,
}

/// Whatever has a shape and a type.
pub(super) trait Operand {
    fn layout(&self) -> (&[usize], remx_abi::DType);
}

impl Operand for Tracked {
    fn layout(&self) -> (&[usize], remx_abi::DType) {
        (self.array.shape(), self.array.dtype())
    }
}

impl Operand for Spec {
    fn layout(&self) -> (&[usize], remx_abi::DType) {
        (self.shape(), self.dtype())
    }
}

impl<T: Clone> Cases<T> {
    /// For a symbol with so many nodes.
    pub fn new(nodes: usize) -> Self {
        let limit = MOST_NODES / nodes.max(CASES);
        Self { kept: Cache::new(CASES).into(), made: Mutex::default(), limit }
    }

    fn was_made_before(&self, key: &Key) -> bool {
        let mut made = self.made.lock();
        if made.len() >= REMEMBERED {
            made.clear();
        }
        !made.insert(FxBuildHasher.hash_one(key.bytes()))
    }

    /// What was made for this case before, or else what `make` gives.
    pub fn get(
        &self,
        inputs: &[impl Operand],
        usage: &Usage,
        mode: Mode,
        make: impl FnOnce(Vec<Spec>) -> Result<T>,
    ) -> Result<T> {
        let (mut key, layouts) = (Key::new(mode), inputs.iter().map(Operand::layout));
        for ((shape, dtype), &(storage, wants)) in layouts.clone().zip(usage) {
            key.tensor(shape, dtype);
            key.number((storage.0 as usize) << 1 | usize::from(wants));
        }
        if let Some(known) = self.kept.lock().get(&key) {
            return Ok(known);
        }
        let _detour = detour(Detour::Plan, "", layouts.clone().map(|(shape, _)| shape));
        let made = make(layouts.map(|(shape, dtype)| Spec::new(shape, dtype)).collect())?;
        // On a GPU a case may keep memory of its own.
        if !mode.has(Mode::GPU) && self.was_made_before(&key) {
            self.kept.lock().grow(self.limit);
        }
        let evicted = self.kept.lock().insert(&key, made.clone());
        drop(evicted);
        Ok(made)
    }
}

#[derive(Clone)]
pub(super) enum Compiled {
    Whole(Arc<Program>),
    Staged(Arc<Stages>),
}

pub(super) struct CompiledSymbol {
    pub symbol: Arc<Listing>,
    is_auxiliary: Vec<bool>,
    recomputes: bool,
    /// In predicting and in training.
    pub heads: [Arc<HeadsSeen>; 2],
    monitoring: Mutex<Option<Monitoring>>,
    cases: Cases<Compiled>,
}

impl CompiledSymbol {
    pub fn new(symbol: Arc<Listing>) -> Self {
        let is_auxiliary = symbol.variables().iter().map(|it| it.is_auxiliary).collect();
        let recomputes = remx_abi::environment_switch("MXNET_BACKWARD_DO_MIRROR", false);
        if recomputes {
            crate::device::keep_fewer_idle_blocks();
        }
        let ((heads, monitoring), cases) = (Default::default(), Cases::new(symbol.nodes.len()));
        Self { symbol, is_auxiliary, recomputes, heads, monitoring, cases }
    }

    pub fn set_monitor(&self, monitoring: Monitoring) {
        let former = self.monitoring.lock().replace(monitoring);
        let outdated = std::mem::replace(&mut *self.cases.kept.lock(), Cache::new(CASES));
        drop((former, outdated));
    }

    /// `inputs` are in the order of the symbol's variables.
    pub fn compile(&self, inputs: &[impl Operand], usage: &Usage, mode: Mode) -> Result<Compiled> {
        self.cases.get(inputs, usage, mode, |specs| {
            let monitoring = self.monitoring.lock().clone();
            let outline = Outline::new(&self.symbol, &specs, mode, monitoring.as_ref())?;
            if self.symbol.reads_data() {
                return Ok(Compiled::Staged(Stages::new(outline, self.recomputes).into()));
            }
            let heads = self.heads[usize::from(mode.has(Mode::TRAINING))].clone();
            let (visible, graph) = (outline.heads.len(), outline.whole(specs)?);
            drop(outline);
            let options = Options { mode, visible, recomputes: self.recomputes, heads };
            Program::compile(graph, usage.clone(), options).map(Compiled::Whole)
        })
    }

    pub fn compile_for(&self, inputs: &[Tracked], caller: Caller) -> Result<Compiled> {
        let (needed, given) = (self.is_auxiliary.len(), inputs.len());
        ensure!(given == needed, "the cached operator takes {needed} inputs, but got {given}");
        self.compile(inputs, &caller.usage(inputs, |index| self.is_auxiliary[index]), caller.mode)
    }

    pub fn run(
        &self,
        (compiled, origin): (&Compiled, Origin),
        inputs: &[Tracked],
        destinations: &[Option<Array>],
        caller: Caller,
    ) -> Result<Vec<Tracked>> {
        match compiled {
            Compiled::Whole(program) => {
                for (index, (array, spec)) in destinations.iter().zip(&program.outputs).enumerate()
                {
                    if let Some(has) =
                        array.as_ref().filter(|it| !it.has_spec(spec)).map(Array::spec)
                    {
                        remx_abi::bail!("output {index} is {spec}, but the array for it is {has}");
                    }
                }
                caller.run(program, origin, inputs, destinations)
            }
            Compiled::Staged(stages) => {
                let operand = |(input, &is_state): (&Tracked, &bool)| match is_state {
                    true => input.array.clone().into(),
                    false => input.clone(),
                };
                let results =
                    stages.run(inputs.iter().zip(&self.is_auxiliary).map(operand), caller)?;
                caller.deliver(inputs, &[], results, destinations)
            }
        }
    }
}
