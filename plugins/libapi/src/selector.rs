//! The two ways in which a library chooses the nodes for its subgraphs.

use std::ffi::c_int;
use std::ptr::{null, null_mut};

use remx_passes::{Graph, NodeId, Selector};
use remx_sdk::{Result, ensure};

use crate::arguments::{Pairs, c_string};
use crate::entry_points::{Function, Object, SelectNeighbour};
use crate::library::Library;

/// What `supportedOps` has said of each node: one of these two, or a subgraph's number.
pub struct Marks(Vec<c_int>);

const NO_SUBGRAPH: c_int = -2;
const ANY_SUBGRAPH: c_int = -1;

impl Marks {
    pub fn ask(
        library: &Library,
        function: Function,
        graph: &Graph,
        options: &Pairs,
    ) -> Result<Self> {
        let json = c_string(&graph.to_json())?;
        let mut marks = vec![NO_SUBGRAPH; graph.nodes().len()];
        // SAFETY: each list is as long as its count.
        library.check("supportedOps", || unsafe {
            (library.api.supported_ops)(
                function,
                json.as_ptr(),
                marks.len() as c_int,
                marks.as_mut_ptr(),
                options.keys.as_ptr(),
                options.values.as_ptr(),
                options.count,
            )
        })?;
        Ok(Self(marks))
    }
}

impl Selector for Marks {
    fn select(&mut self, _: &Graph, node: NodeId) -> Result<bool> {
        Ok(self.0[node.0] != NO_SUBGRAPH)
    }

    fn select_input(&mut self, _: &Graph, member: NodeId, input: NodeId) -> Result<bool> {
        Ok([self.0[member.0], ANY_SUBGRAPH].contains(&self.0[input.0]))
    }

    fn select_output(&mut self, graph: &Graph, member: NodeId, reader: NodeId) -> Result<bool> {
        self.select_input(graph, member, reader)
    }
}

/// A `CustomOpSelector`. There is no entry point that would delete it.
///
/// MXNet calls its `Reset` only to start a region again after finding a cycle. Regions are never
/// started again here, so neither is that called.
pub struct SelectorObject<'a> {
    library: &'a Library,
    object: Object,
}

impl<'a> SelectorObject<'a> {
    pub fn create(
        library: &'a Library,
        function: Function,
        graph: &Graph,
        options: &Pairs,
    ) -> Result<Self> {
        let (json, mut object) = (c_string(&graph.to_json())?, null_mut());
        let (keys, values, count) = (options.keys.as_ptr(), options.values.as_ptr(), options.count);
        // SAFETY: the lists have `count` strings.
        library.check("createSelector", || unsafe {
            (library.api.create_selector)(function, json.as_ptr(), &mut object, keys, values, count)
        })?;
        ensure!(!object.is_null(), "createSelector of {} created nothing", library.path);
        Ok(Self { library, object })
    }

    fn takes(
        &self,
        name: &str,
        ask: SelectNeighbour,
        member: NodeId,
        other: NodeId,
    ) -> Result<bool> {
        let mut answer = 0;
        // SAFETY: the object is alive, and knows both nodes.
        self.library.call(name, || unsafe {
            ask(self.object, member.0 as c_int, other.0 as c_int, &mut answer)
        })?;
        Ok(answer != 0)
    }
}

impl Selector for SelectorObject<'_> {
    fn select(&mut self, _: &Graph, node: NodeId) -> Result<bool> {
        let (select, mut answer) = (self.library.api.select, 0);
        // SAFETY: the object is alive, and knows the node.
        let ask = || unsafe { select(self.object, node.0 as c_int, &mut answer) };
        self.library.call("Select", ask)?;
        Ok(answer != 0)
    }

    fn select_input(&mut self, _: &Graph, member: NodeId, input: NodeId) -> Result<bool> {
        self.takes("SelectInput", self.library.api.select_input, member, input)
    }

    fn select_output(&mut self, _: &Graph, member: NodeId, reader: NodeId) -> Result<bool> {
        self.takes("SelectOutput", self.library.api.select_output, member, reader)
    }

    fn filter(&mut self, _: &Graph, members: &[NodeId]) -> Result<Vec<NodeId>> {
        let members: Vec<c_int> = members.iter().map(|id| id.0 as c_int).collect();
        let (filter, mut kept, mut count) = (self.library.api.filter, null(), 0);
        // SAFETY: the object is alive, and the list that it stores is ours to free.
        let kept = unsafe {
            self.library.call("Filter", || {
                filter(self.object, members.as_ptr(), members.len() as c_int, &mut kept, &mut count)
            })?;
            self.library.take(kept, count)
        };
        Ok(kept.into_iter().map(|id| NodeId(id as usize)).collect())
    }
}
