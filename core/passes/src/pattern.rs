//! Finds chains of nodes that can become one.

use std::ops::Index;

use remx_sdk::Result;

use crate::{Graph, Node, NodeId};

/// What a step of a [`Pattern`] asks of a node: an operator's name, an array of names, or any
/// `|node: &Node| -> bool`.
pub trait NodeTest {
    fn accepts(&self, node: &Node) -> bool;
}

impl NodeTest for &str {
    fn accepts(&self, node: &Node) -> bool {
        node.op == *self
    }
}

impl<const N: usize> NodeTest for [&str; N] {
    fn accepts(&self, node: &Node) -> bool {
        self.contains(&node.op.as_str())
    }
}

impl<F: Fn(&Node) -> bool> NodeTest for F {
    fn accepts(&self, node: &Node) -> bool {
        self(node)
    }
}

type Condition<'a> = Box<dyn Fn(&Graph, &Match) -> bool + 'a>;

struct Step<'a> {
    test: Box<dyn NodeTest + 'a>,
    conditions: Vec<Condition<'a>>,
    is_optional: bool,
    takes_any_input: bool,
}

/// A chain in which each node's first output is the first input of the next. Nothing else reads a node
/// but the last, and no barrier lies among them, so one node can always stand for the whole chain.
///
/// ```
/// # use remx_passes::{Node, Pattern};
/// let residual = Pattern::new("Convolution")
///     .maybe("BatchNorm")
///     .then(["elemwise_add", "broadcast_add"])
///     .at_any_input()
///     .then(|node: &Node| node.attr("act_type") == Some("relu"));
/// ```
#[derive(Default)]
pub struct Pattern<'a> {
    steps: Vec<Step<'a>>,
    prefers_later: bool,
}

impl<'a> Pattern<'a> {
    /// Use `Pattern::default()` to begin with an optional step.
    pub fn new(first: impl NodeTest + 'a) -> Self {
        Self::default().then(first)
    }

    #[must_use]
    pub fn then(mut self, test: impl NodeTest + 'a) -> Self {
        let (test, conditions) = (Box::new(test), Vec::new());
        self.steps.push(Step { test, conditions, is_optional: false, takes_any_input: false });
        self
    }

    /// A step that is taken if it and the steps after it can be.
    #[must_use]
    pub fn maybe(self, test: impl NodeTest + 'a) -> Self {
        self.then(test).with_last(|step| step.is_optional = true)
    }

    /// Lets the last step read the chain as any one of its inputs, as for a sum.
    #[must_use]
    pub fn at_any_input(self) -> Self {
        self.with_last(|step| step.takes_any_input = true)
    }

    /// A condition on the last step. It is given the match so far, which ends with that step's node.
    #[must_use]
    pub fn when(self, condition: impl Fn(&Graph, &Match) -> bool + 'a) -> Self {
        self.with_last(|step| step.conditions.push(Box::new(condition)))
    }

    /// Where two chains meet, the one that begins later goes on, in place of the earlier.
    #[must_use]
    pub fn preferring_later(self) -> Self {
        Self { prefers_later: true, ..self }
    }

    fn with_last(mut self, change: impl FnOnce(&mut Step<'a>)) -> Self {
        change(self.steps.last_mut().expect("a pattern begins with a step"));
        self
    }
}

/// A node for each step of a [`Pattern`]. `found[i]` is that of step `i`, which must have been taken.
#[derive(Clone, Debug, PartialEq)]
pub struct Match(Vec<Option<NodeId>>);

impl Match {
    /// None if that step was left out.
    pub fn get(&self, step: usize) -> Option<NodeId> {
        *self.0.get(step)?
    }

    /// In the order of the chain. There is at least one.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        self.0.iter().flatten().copied()
    }

    pub fn last(&self) -> NodeId {
        self.nodes().next_back().expect("a match has a node")
    }
}

impl Index<usize> for Match {
    type Output = NodeId;

    fn index(&self, step: usize) -> &NodeId {
        self.0[step].as_ref().expect("an optional step was left out: use Match::get")
    }
}

struct Search<'a> {
    graph: &'a Graph,
    steps: &'a [Step<'a>],
    /// For each node, the only read of any of its outputs, as a reader and the position of the input.
    links: Vec<Option<(NodeId, usize)>>,
    is_taken: Vec<bool>,
}

impl Search<'_> {
    /// Whether the remaining steps match from `next` on. If so, it has added them to `found`.
    fn extend(&self, found: &mut Match, next: Option<(NodeId, usize)>) -> bool {
        let Some(step) = self.steps.get(found.0.len()) else { return found.nodes().count() > 0 };
        if let Some((id, position)) = next
            && !self.is_taken[id.0]
            && (position == 0 || step.takes_any_input)
            && step.test.accepts(&self.graph[id])
        {
            found.0.push(Some(id));
            let holds = step.conditions.iter().all(|condition| condition(self.graph, found));
            if holds && self.extend(found, self.links[id.0]) {
                return true;
            }
            found.0.pop();
        }
        found.0.push(None);
        let is_match = step.is_optional && self.extend(found, next);
        if !is_match {
            found.0.pop();
        }
        is_match
    }
}

impl Graph {
    /// The matches, which share no node, in the order of their first nodes. Variables, and nodes that
    /// [`Graph::tidy`] would drop, are in none. The time is linear in the size of the graph.
    pub fn matches(&self, pattern: &Pattern) -> Result<Vec<Match>> {
        // Most patterns concern few graphs, so look for each required step before sorting.
        let occurs = |step: &Step| self.nodes.iter().any(|node| step.test.accepts(node));
        if !pattern.steps.iter().all(|step| step.is_optional || occurs(step)) {
            return Ok(Vec::new());
        }
        let mut order = self.order()?;
        let is_taken = self.nodes.iter().map(Node::is_variable).collect();
        let mut search =
            Search { graph: self, steps: &pattern.steps, links: self.links(&order), is_taken };
        if pattern.prefers_later {
            order.reverse();
        }
        let (mut matches, mut found) = (Vec::new(), Match(Vec::new()));
        for first in order {
            if search.extend(&mut found, Some((first, 0))) {
                found.nodes().for_each(|id| search.is_taken[id.0] = true);
                matches.push(Match(std::mem::take(&mut found.0)));
            }
        }
        if pattern.prefers_later {
            matches.reverse();
        }
        Ok(matches)
    }

    fn links(&self, order: &[NodeId]) -> Vec<Option<(NodeId, usize)>> {
        let phases = self.phases(order.iter().copied());
        let (mut links, mut is_read) = (vec![None; phases.len()], vec![false; phases.len()]);
        self.outputs.iter().for_each(|result| is_read[result.node.0] = true);
        for &reader in order {
            for (position, input) in self[reader].inputs.iter().enumerate() {
                let is_first_read = !std::mem::replace(&mut is_read[input.node.0], true);
                let may_join = input.output == 0 && phases[input.node.0] == phases[reader.0];
                links[input.node.0] = (is_first_read && may_join).then_some((reader, position));
            }
        }
        links
    }
}
