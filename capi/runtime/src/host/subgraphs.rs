//! The host's `subgraphs` table.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    Builder, Instance, Mode, Object, Outcome, Port, PortFlags, RSlice, RSliceMut, RStr, RVec,
    Result, SubgraphsTable, Table, Traits, ValueId, ensure, guard,
};

use crate::autograd::LiveTracer;
use crate::graph::trace::{GraphTracer, Tracer, ids, needs_data};
use crate::graph::{Graph, Label, Value};
use crate::model::cached_op::CachedOp;
use crate::model::graph_of;
use crate::symbol::{Declared, Listing, Symbol};

/// How deep subgraphs may hold subgraphs. All that walks them is recursive.
const MAX_NESTING: usize = 16;

extern "C" fn open(json: RStr<'_>) -> Outcome<Instance> {
    thread_local!(static NESTING: Cell<usize> = const { Cell::new(0) });
    let port = |name: String, is_mutated| Port {
        name: name.into(),
        flags: PortFlags::NONE.with(PortFlags::MUTATED, is_mutated),
        variable_attrs: RVec::new(),
    };
    let outer = NESTING.replace(NESTING.get() + 1);
    let opened = guard(|| {
        ensure!(outer < MAX_NESTING, "subgraphs are nested more than {MAX_NESTING} deep");
        let symbol = Symbol::from_plugin_json(&json)?;
        let listing = symbol.listing();
        Ok(Instance {
            inputs: listing
                .variables()
                .into_iter()
                .map(|variable| port(variable.name, variable.is_auxiliary))
                .collect(),
            outputs: symbol.output_names().into_iter().map(|name| port(name, false)).collect(),
            traits: Traits::NONE.with(Traits::READS_DATA, listing.reads_data()),
            state: Object::new(CachedOp::new(&symbol)?),
        })
    });
    NESTING.set(outer);
    opened
}

unsafe extern "C" fn infer<F: Declared>(
    state: &Object,
    mode: Mode,
    mut inputs: RSliceMut<'_, F>,
    mut outputs: RSliceMut<'_, F>,
) -> Outcome<()> {
    guard(|| {
        // SAFETY: the plugin passes a state from `open`.
        unsafe { state.get::<CachedOp>() }.listing().infer_ports(mode, &mut inputs, &mut outputs)
    })
}

/// The graph of a subgraph for these inputs, and the tracer that it will be added to.
fn graph_for<'a>(
    tracer: &'a mut dyn Any,
    symbol: &Arc<Listing>,
    inputs: &[Value],
) -> Result<(&'a mut GraphTracer, Graph)> {
    let (needed, given) = (symbol.variables().len(), inputs.len());
    ensure!(given == needed, "the subgraph takes {needed} inputs, but got {given}");
    let tracer = tracer.downcast_mut::<GraphTracer>().filter(|_| !symbol.reads_data());
    let tracer = tracer.ok_or_else(|| needs_data("the subgraph"))?;
    graph_of(symbol, tracer.graph.specs_of(inputs), tracer.mode).map(|graph| (tracer, graph))
}

/// Adds the subgraph's nodes to a recipe, or runs them.
unsafe extern "C" fn call(
    state: &Object,
    builder: Builder,
    inputs: RSlice<'_, ValueId>,
) -> Outcome<RVec<ValueId>> {
    // SAFETY: the plugin passes a state from `open`, and a builder that it has been lent.
    let (symbol, tracer) = unsafe { (state.get::<CachedOp>(), <dyn Tracer>::of(builder.graph)) };
    guard(|| {
        let (inputs, tracer): (_, &mut dyn Any) = (tracer.values(&inputs)?, tracer);
        if let Some(live) = tracer.downcast_mut::<LiveTracer>() {
            let made = symbol.call(&live.arrays(&inputs), &[], live.caller)?;
            return Ok(ids(live.add(made)));
        }
        let (tracer, graph) = graph_for(tracer, symbol.listing(), &inputs)?;
        Ok(ids(tracer.graph.inline(&graph, &inputs, &Label::default())))
    })
}

/// Adds the subgraph's backward pass to a recipe, and returns each input's gradient.
unsafe extern "C" fn gradient(
    state: &Object,
    builder: Builder,
    inputs: RSlice<'_, ValueId>,
    heads: RSlice<'_, ValueId>,
    wanted: RSlice<'_, bool>,
) -> Outcome<RVec<ValueId>> {
    // SAFETY: as in `call`.
    let (symbol, tracer) = unsafe { (state.get::<CachedOp>(), <dyn Tracer>::of(builder.graph)) };
    guard(|| {
        let (inputs, heads) = (tracer.values(&inputs)?, tracer.values(&heads)?);
        let (tracer, forward) = graph_for(tracer, symbol.listing(), &inputs)?;
        tracer.add_gradient(&forward, [&inputs, &heads], &wanted)
    })
}

pub(super) fn table() -> Table {
    Table::new(
        SubgraphsTable { open, infer_shapes: infer, infer_types: infer, gradient, call }
            .leak_into_prefix(),
    )
}
