//! A symbol with operators that read data, such as `boolean_mask` or `while_loop`. What lies between
//! them is compiled for the sizes that they have given.

use std::ops::Range;
use std::sync::Arc;

use remx_abi::Result;

use super::compiled::Cases;
use super::outline::Outline;
use crate::autograd::{Caller, Origin, Tracked};
use crate::graph::{HeadsSeen, Op, Options, Program, observe};

struct Stage {
    items: Range<usize>,
    /// Entries of the symbol.
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    work: Work,
}

enum Work {
    DataSized(Cases<Arc<Op>>),
    Planned(Cases<Arc<Program>>, Arc<HeadsSeen>),
}

pub(super) struct Stages {
    pub outline: Outline,
    stages: Vec<Stage>,
    /// For each entry, the last item that reads it.
    last_reads: Vec<usize>,
    recomputes: bool,
}

impl Stages {
    pub fn new(outline: Outline, recomputes: bool) -> Self {
        let mut last_reads = vec![0; outline.inferred.len()];
        for (place, item) in outline.items.iter().enumerate() {
            item.inputs.iter().for_each(|&entry| last_reads[entry] = place);
        }
        outline.heads.iter().for_each(|&entry| last_reads[entry] = usize::MAX);
        let (mut stages, mut start) = (Vec::new(), 0);
        for items in outline.items.chunk_by(|a, b| !outline.reads_data(a) && !outline.reads_data(b))
        {
            let (made, end) =
                (items.iter().flat_map(|item| item.outputs.clone()), start + items.len());
            let (inputs, outputs, work) = if outline.reads_data(&items[0]) {
                (items[0].inputs.clone(), made.collect(), Work::DataSized(Cases::new(1)))
            } else {
                let mut known: rustc_hash::FxHashSet<usize> = made.clone().collect();
                let read = items.iter().flat_map(|item| &item.inputs).copied();
                let inputs = read.filter(|&entry| known.insert(entry)).collect();
                let outputs = made.filter(|&entry| last_reads[entry] >= end).collect();
                (inputs, outputs, Work::Planned(Cases::new(outline.items.len()), Arc::default()))
            };
            stages.push(Stage { items: start..end, inputs, outputs, work });
            start = end;
        }
        Self { outline, stages, last_reads, recomputes }
    }

    /// The outputs may share memory with the inputs and with each other.
    pub fn run(
        &self,
        inputs: impl Iterator<Item = Tracked>,
        caller: Caller,
    ) -> Result<Vec<Tracked>> {
        let mut values: Vec<Option<Tracked>> = vec![None; self.last_reads.len()];
        inputs.zip(&self.outline.variables).for_each(|(input, &entry)| values[entry] = Some(input));
        let read = |values: &[Option<Tracked>], entries: &[usize]| -> Vec<Tracked> {
            entries.iter().filter_map(|&entry| values[entry].clone()).collect()
        };
        for stage in &self.stages {
            let results = self.run_stage(stage, &read(&values, &stage.inputs), caller)?;
            stage.outputs.iter().zip(results).for_each(|(&entry, it)| values[entry] = Some(it));
            let touched = stage.inputs.iter().chain(&stage.outputs);
            let dead = touched.filter(|&&entry| self.last_reads[entry] < stage.items.end);
            dead.for_each(|&entry| values[entry] = None);
        }
        Ok(read(&values, &self.outline.heads))
    }

    fn run_stage(&self, stage: &Stage, inputs: &[Tracked], caller: Caller) -> Result<Vec<Tracked>> {
        let (items, mode) = (&self.outline.items[stage.items.clone()], caller.mode);
        let usage = caller.usage(inputs, |_| false);
        let (programs, heads) = match &stage.work {
            Work::Planned(programs, heads) => (programs, heads.clone()),
            Work::DataSized(ops) => {
                let op =
                    ops.get(inputs, &usage, mode, |specs| self.outline.prepare(&items[0], specs))?;
                let in_step =
                    || observe::in_step(stage.items.start, &self.outline.label(&items[0]));
                let _step = observe::is_on().then(in_step);
                let results = caller.call(&op, inputs, &[]);
                return results.map_err(|error| self.outline.blame(&items[0], error));
            }
        };
        let program = programs.get(inputs, &usage, mode, |specs| {
            let graph = self.outline.graph(items, [&stage.inputs, &stage.outputs], specs)?;
            let (visible, recomputes) = (stage.outputs.len(), self.recomputes);
            Program::compile(graph, usage.clone(), Options { mode, visible, recomputes, heads })
        })?;
        let mut results = caller.run(&program, Origin::Graph, inputs, &[])?;
        // What follows from data alone must not ask later operators for a gradient.
        let constant = results.iter_mut().zip(program.flows()).filter(|(_, flows)| !**flows);
        constant.for_each(|(result, _)| result.entry = None);
        Ok(results)
    }
}
