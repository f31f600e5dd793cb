//! The host's `subgraphs` table.

use std::cell::Cell;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    Builder, Instance, Mode, Object, Outcome, Port, PortFlags, RSlice, RSliceMut, RStr, RVec,
    SubgraphsTable, Table, Traits, ValueId, ensure, guard,
};

use crate::cached_op::CachedOp;
use crate::graph;
use crate::symbol::{Declared, Symbol};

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

unsafe extern "C" fn call(
    state: &Object,
    builder: Builder,
    inputs: RSlice<'_, ValueId>,
) -> Outcome<RVec<ValueId>> {
    // SAFETY: the plugin passes a state from `open`, and a builder that it has been lent.
    guard(|| unsafe { graph::call_symbol(builder, state.get(), &inputs) })
}

unsafe extern "C" fn gradient(
    state: &Object,
    builder: Builder,
    inputs: RSlice<'_, ValueId>,
    heads: RSlice<'_, ValueId>,
    wanted: RSlice<'_, bool>,
) -> Outcome<RVec<ValueId>> {
    // SAFETY: as in `call`.
    guard(|| unsafe {
        graph::differentiate_symbol(
            builder,
            state.get::<CachedOp>().listing(),
            [&inputs, &heads],
            &wanted,
        )
    })
}

pub(super) fn table() -> Table {
    Table::new(
        SubgraphsTable { open, infer_shapes: infer, infer_types: infer, gradient, call }
            .leak_into_prefix(),
    )
}
