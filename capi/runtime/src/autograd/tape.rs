//! The nodes of the tape.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use remx_abi::{Device, Error, Result, Spec};

use super::function::Callback;
use super::variable::Variable;
use crate::array::{Array, Identity};
use crate::graph::observe::{Place, current_place};
use crate::graph::{Gradient, Passes, Program, Saved};
use crate::operator::Config;
use crate::symbol::Listing;

/// An array and its place on the tape.
#[derive(Clone)]
pub struct Tracked {
    pub(crate) array: Array,
    pub(crate) entry: Option<Entry>,
}

impl From<Array> for Tracked {
    fn from(array: Array) -> Self {
        Self { array, entry: None }
    }
}

impl AsRef<Array> for Tracked {
    fn as_ref(&self) -> &Array {
        &self.array
    }
}

impl Tracked {
    /// For the result of a call under `record()`: one without a history is known to be a constant.
    pub(crate) fn or_constant(self) -> Self {
        static CONSTANT: LazyLock<Arc<TapeNode>> =
            LazyLock::new(|| TapeNode::new(Reach::Nothing, Kind::Constant));
        let constant = || Entry { node: CONSTANT.clone(), index: 0 };
        Self { entry: Some(self.entry.unwrap_or_else(constant)), ..self }
    }

    pub(crate) fn reach(&self) -> Reach {
        self.entry.as_ref().map_or(Reach::Nothing, |entry| entry.node.reach)
    }

    pub(crate) fn needs_gradient(&self) -> bool {
        self.reach() > Reach::Nothing
    }
}

/// An output of a node.
#[derive(Clone)]
pub(crate) struct Entry {
    pub node: Arc<TapeNode>,
    pub index: usize,
}

impl Entry {
    /// The index of every hidden output.
    pub const HIDDEN: usize = usize::MAX;

    pub fn key(&self) -> Key {
        (self.node.number, self.index)
    }
}

/// A node's number, and the index of an output.
pub(crate) type Key = (u64, usize);

/// What a backward pass from a value does to the variables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// It comes from none that wants a gradient, and so has no history.
    Nothing,
    /// It gives them zeros: each way to them is blocked, as by `argmax` or `stop_gradient`.
    Zeros,
    Gradient,
}

pub(crate) struct TapeNode {
    /// A node's inputs have lower numbers.
    pub number: u64,
    pub reach: Reach,
    /// For [`Reach::Zeros`]: the oldest operation whose gradient is blocked on the way here.
    blocked: Weak<TapeNode>,
    pub kind: Kind,
}

pub(crate) enum Kind {
    Variable(Variable),
    /// Computed under `record()`, from nothing that wants a gradient.
    Constant,
    /// It depends on recorded values in a way that is not known, so a gradient for it is this error.
    Unknown(Error),
    /// None once a backward pass has released it.
    Operation(Mutex<Option<Arc<Operation>>>),
}

/// A recorded call of an operator or of a program.
#[derive(Clone)]
pub(crate) struct Operation {
    /// Those that need a gradient.
    pub inputs: Vec<Option<Entry>>,
    /// The other inputs, in their order.
    pub constants: Vec<Identity>,
    pub origin: Origin,
    /// The visible ones.
    pub outputs: Vec<Spec>,
    pub device: Device,
    pub rule: Rule,
    pub place: Place,
}

/// What was called.
#[derive(Clone)]
pub(crate) enum Origin {
    Operator(Arc<Config>),
    /// A cached operator, and whether its nodes stand singly in the symbol of a history.
    Symbol(Arc<Listing>, bool),
    /// The graph of its program: a gradient, or a stage of a symbol.
    Graph,
    Function,
    /// Nothing: its output is its first input.
    Link,
}

/// How an operation's gradient is computed.
#[derive(Clone)]
pub(crate) enum Rule {
    /// An error waits until a gradient arrives.
    Operator {
        gradient: Result<Arc<Gradient>>,
        saved: Saved,
    },
    /// All outputs of the program's graph are outputs of the node, since higher orders read them.
    Program {
        program: Arc<Program>,
        passes: Arc<Passes>,
        saved: Saved,
    },
    Callback(Arc<Callback>),
}

impl Rule {
    /// The gradient from all heads.
    pub fn gradient(&self) -> Option<&Gradient> {
        match self {
            Self::Operator { gradient, .. } => gradient.as_deref().ok(),
            Self::Program { program, .. } => {
                let roots = program.roots.as_ref().filter(|roots| roots.error.is_none())?;
                Some(&roots.gradient)
            }
            Self::Callback(_) => None,
        }
    }

    pub fn saved(&self) -> Option<&Saved> {
        let (Self::Operator { saved, .. } | Self::Program { saved, .. }) = self else {
            return None;
        };
        Some(saved)
    }
}

impl Operation {
    pub fn new(origin: Origin, rule: Rule, inputs: &[Tracked], visible: &[Array]) -> Self {
        let constants = inputs.iter().filter(|input| !input.needs_gradient());
        Self {
            origin,
            constants: constants.map(|input| input.array.identity()).collect(),
            inputs: inputs
                .iter()
                .map(|input| input.entry.clone().filter(|_| input.needs_gradient()))
                .collect(),
            outputs: visible.iter().map(Array::spec).collect(),
            device: visible.first().map_or(Device::CPU, Array::result_device),
            rule,
            place: current_place(),
        }
    }

    fn reach(&self) -> Reach {
        let flows = |input: &Option<Entry>| {
            input.as_ref().is_some_and(|entry| entry.node.reach == Reach::Gradient)
        };
        let flows = match self.rule.gradient() {
            Some(gradient) => gradient.targets.iter().any(|&target| flows(&self.inputs[target])),
            None => self.inputs.iter().any(flows),
        };
        if flows { Reach::Gradient } else { Reach::Zeros }
    }

    fn oldest_blocked(&self) -> Weak<TapeNode> {
        let blocked = |Entry { node, .. }: &Entry| match (node.reach, &node.kind) {
            (Reach::Gradient, Kind::Operation(_)) => Some(node.clone()),
            _ => node.blocked.upgrade(),
        };
        let oldest =
            self.inputs.iter().flatten().filter_map(blocked).min_by_key(|node| node.number);
        oldest.as_ref().map_or_else(Weak::new, Arc::downgrade)
    }

    /// Puts it on the tape. `outputs` are the visible ones and then any others that it made.
    pub fn record(self, outputs: Vec<Array>) -> Vec<Tracked> {
        let visible = self.outputs.len();
        let reach = self.reach();
        let blocked = if reach == Reach::Zeros { self.oldest_blocked() } else { Weak::new() };
        let kind = Kind::Operation(Some(Arc::new(self)).into());
        let node = Arc::new(TapeNode { number: next_number(), reach, blocked, kind });
        let entry = |index| (index < visible).then(|| Entry { node: node.clone(), index });
        outputs
            .into_iter()
            .enumerate()
            .map(|(index, array)| Tracked { array, entry: entry(index) })
            .collect()
    }
}

fn next_number() -> u64 {
    static NUMBERS: AtomicU64 = AtomicU64::new(0);
    NUMBERS.fetch_add(1, Relaxed)
}

impl TapeNode {
    pub fn new(reach: Reach, kind: Kind) -> Arc<Self> {
        Arc::new(Self { number: next_number(), reach, blocked: Weak::new(), kind })
    }

    /// Whether an array of it still has a history. One that no gradient flows through, such as a count
    /// of right answers, becomes a constant once the step that it was computed from is over.
    pub fn is_current(&self) -> bool {
        self.is_live() && self.blocked.upgrade().is_none_or(|node| node.is_live())
    }

    pub fn needs_gradient(&self) -> bool {
        self.reach > Reach::Nothing
    }

    pub fn is_live(&self) -> bool {
        match &self.kind {
            Kind::Operation(operation) => operation.lock().is_some(),
            _ => true,
        }
    }

    pub fn variable(&self) -> Option<&Variable> {
        match &self.kind {
            Kind::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    pub fn operation(&self) -> Option<Arc<Operation>> {
        let Kind::Operation(operation) = &self.kind else { return None };
        operation.lock().clone()
    }

    /// From now on a write need not preserve what it has saved.
    pub fn follow_writes(&self) {
        let Kind::Operation(operation) = &self.kind else { return };
        if let Some(operation) = &mut *operation.lock()
            && let Rule::Operator { saved, .. } | Rule::Program { saved, .. } =
                &mut Arc::make_mut(operation).rule
        {
            saved.follow_writes();
        }
    }

    /// Takes the operation, with all that it has saved, off the tape.
    pub fn release(&self) -> Option<Arc<Operation>> {
        let Kind::Operation(operation) = &self.kind else { return None };
        operation.lock().take()
    }
}

impl Drop for TapeNode {
    /// A long tape would overflow the stack if each node dropped the one before it.
    fn drop(&mut self) {
        let mut pending: Vec<Arc<Operation>> = self.release().into_iter().collect();
        while let Some(operation) = pending.pop() {
            let sources =
                Arc::into_inner(operation).into_iter().flat_map(|operation| operation.inputs);
            let orphans = sources.flatten().filter_map(|entry| Arc::into_inner(entry.node));
            pending.extend(orphans.filter_map(|node| node.release()));
        }
    }
}
