//! A library's partitioner: strategies that run one after another, as one graph pass.

use std::ffi::c_int;
use std::ptr::null;

use remx_passes::{Candidate, Graph, Node, Ports};
use remx_sdk::pass::{GraphPass, Rewrite};
use remx_sdk::{Offers, Result, ensure, error};

use crate::annotations;
use crate::arguments::{Pairs, Tensors, c_string, call_with_arrays};
use crate::entry_points::Function;
use crate::library::{Library, text};
use crate::selector::{Marks, SelectorObject};

/// Offers the library's partitioner number `index`.
pub fn offer(library: &'static Library, index: c_int, offers: &mut Offers) -> Result<()> {
    let mut name = null();
    // SAFETY: it only stores the name, which belongs to the library's registry.
    let (count, name) = unsafe {
        let count = || (library.api.partitioner)(index, &mut name);
        (library.call("REGISTER_PARTITIONER", count)?, text(name))
    };
    ensure!(count > 0, "partitioner {name} is incomplete; call addStrategy on it");
    let strategies: Result<_> = (0..count).map(|i| Strategy::read(library, index, i)).collect();
    let strategies = strategies.map_err(|error| error.within(format!("partitioner {name}")))?;
    offers.graph_pass(name.leak(), Partitioner { library, strategies });
    Ok(())
}

struct Partitioner {
    library: &'static Library,
    strategies: Vec<Strategy>,
}

struct Strategy {
    /// The operator of the nodes that it makes.
    operator: String,
    selection: Selection,
    review: Option<Function>,
}

#[derive(Clone, Copy)]
enum Selection {
    SupportedOps(Function),
    Selector(Function),
}

impl Strategy {
    fn read(library: &Library, partitioner: c_int, index: c_int) -> Result<Self> {
        let (mut name, mut operator) = (null(), null());
        let [mut supported, mut selector, mut review] = [None; 3];
        // SAFETY: it only stores to these places, and the names belong to the library's registry.
        let (name, operator) = unsafe {
            library.call("addStrategy", || {
                (library.api.strategy)(
                    partitioner,
                    index,
                    &mut name,
                    &mut supported,
                    &mut selector,
                    &mut review,
                    &mut operator,
                )
            })?;
            (text(name), text(operator))
        };
        let selection =
            supported.map(Selection::SupportedOps).or(selector.map(Selection::Selector));
        let selection = selection.ok_or_else(|| {
            error!("strategy {name} is incomplete; call setSupportedOps or setCreateSelector")
        })?;
        Ok(Self { operator, selection, review })
    }
}

impl GraphPass for Partitioner {
    fn run(&self, rewrite: &mut Rewrite) -> Result<()> {
        let mut graph = Graph::read(rewrite)?;
        // The library must see the node numbers that partitioning will use.
        graph.tidy()?;
        let run = Run {
            library: self.library,
            options: Pairs::new(&rewrite.options)?,
            arguments: Tensors::named(&rewrite.arguments)?,
            states: Tensors::named(&rewrite.states)?,
            is_inferred: annotations::is_inferred(&graph),
        };
        if run.is_inferred {
            annotations::annotate(&mut graph);
        }
        let is_dedup = |(key, value): &(String, String)| key == "dedup_subgraph" && value == "True";
        let ports =
            if rewrite.options.iter().any(is_dedup) { Ports::Shared } else { Ports::PerUse };
        for strategy in &self.strategies {
            let review = |candidate: &mut Candidate| run.node_for(strategy, candidate);
            match strategy.selection {
                Selection::SupportedOps(function) => {
                    let marks = Marks::ask(self.library, function, &graph, &run.options)?;
                    graph.partition(marks, ports, review)?;
                }
                Selection::Selector(create) => {
                    let object =
                        SelectorObject::create(self.library, create, &graph, &run.options)?;
                    graph.partition(object, ports, review)?;
                }
            }
        }
        graph.write(rewrite)
    }
}

/// What one `optimize_for` shows to the library.
struct Run {
    library: &'static Library,
    options: Pairs,
    arguments: Tensors,
    states: Tensors,
    is_inferred: bool,
}

impl Run {
    /// The node that takes the candidate's place, unless the library rejects it.
    fn node_for(&self, strategy: &Strategy, candidate: &mut Candidate) -> Result<Option<Node>> {
        describe_inputs(candidate);
        let mut outputs = Vec::new();
        if self.is_inferred {
            let subgraph = &mut candidate.subgraph;
            annotations::annotate(subgraph);
            outputs.extend(subgraph.outputs.iter().map(|&output| subgraph.inferred(output)));
        }
        let attrs = annotations::of_outputs(&outputs);
        let node =
            Node { attrs, ..Node::new(&strategy.operator, format!("_op{}", candidate.index)) };
        match strategy.review {
            Some(function) => self.review(function, candidate, node),
            None => Ok(Some(node)),
        }
    }

    /// Returns `node` with the attributes that the library adds, if it accepts the candidate.
    fn review(
        &self,
        function: Function,
        candidate: &Candidate,
        mut node: Node,
    ) -> Result<Option<Node>> {
        let Self { library, options, .. } = self;
        let json = c_string(&candidate.subgraph.to_json())?;
        let (mut accept, mut keys, mut values, mut count) = (0, null(), null(), 0);
        // SAFETY: each list is as long as its count, and the attributes are ours to free.
        unsafe {
            library.check("reviewSubgraph", || {
                call_with_arrays!(
                    library.api.review,
                    [
                        function,
                        json.as_ptr(),
                        candidate.index as c_int,
                        &mut accept,
                        options.keys.as_ptr(),
                        options.values.as_ptr(),
                        options.count,
                        &mut keys,
                        &mut values,
                        &mut count
                    ],
                    [self.arguments, self.states],
                    []
                )
            })?;
            for (key, value) in
                library.take(keys, count).into_iter().zip(library.take(values, count))
            {
                node.attrs.insert(library.take_text(key), library.take_text(value));
            }
        }
        Ok((accept != 0).then_some(node))
    }
}

/// Says on each of the subgraph's variables whether it is one of the model's, and which.
fn describe_inputs(candidate: &mut Candidate) {
    let flag = |is_set| String::from(if is_set { "True" } else { "False" });
    for (id, source) in candidate.subgraph.variables().into_iter().zip(&candidate.sources) {
        let attrs = &mut candidate.subgraph[id].attrs;
        attrs.insert("isArg".into(), flag(source.is_variable()));
        attrs.insert("isAux".into(), flag(source.is_state));
        if source.is_variable() {
            attrs.insert("argName".into(), source.name.clone());
        }
    }
}
