use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{FlatGraph, Item, NewGraph, OptimizerTable, Outcome, Table, guard};

use crate::optimizer::Optimizer;

extern "C" fn optimize<O: Optimizer>(_: Item, graph: &FlatGraph<'_>) -> Outcome<NewGraph> {
    guard(|| O::optimize(graph))
}

pub(crate) fn table<O: Optimizer>() -> Table {
    Table::new(OptimizerTable { optimize: optimize::<O> }.leak_into_prefix())
}
