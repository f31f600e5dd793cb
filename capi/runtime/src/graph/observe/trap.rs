//! Finds the operator that makes a NaN from numbers, or an infinity from finite ones.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use remx_abi::{Result, Traits, ensure};
use serde_json::{Value as Json, json};

use super::ledger::describe_array;
use super::site::{Visit, visit, with_site};
use super::summary::Summary;
use super::{CHECKS, OBSERVER, does};
use crate::array::Array;
use crate::graph::{Label, Op};

/// Whether the user has been told of a NaN, or has asked for one.
static IS_NAN_KNOWN: AtomicBool = AtomicBool::new(false);

struct Operand {
    facts: Json,
    summary: Option<Summary>,
}

impl Operand {
    fn new(name: &str, array: &Array) -> Self {
        let mut facts = describe_array(array);
        facts["name"] = name.into();
        Self { facts, summary: Summary::of(array) }
    }

    fn to_json(&self) -> Json {
        let mut facts = self.facts.clone();
        if let Some(Summary { range, nans, infinities }) = self.summary {
            facts["range"] = json!((range[0] <= range[1]).then_some(range));
            (facts["nans"], facts["infinities"]) = (nans.into(), infinities.into());
        }
        facts
    }
}

/// Whether there are NaNs, and whether infinities.
#[derive(Clone, Copy, Default)]
struct Kinds {
    nan: bool,
    infinity: bool,
}

impl Kinds {
    fn among(operands: &[Operand]) -> Self {
        let summaries = || operands.iter().flat_map(|operand| operand.summary);
        let nan = summaries().any(|summary| summary.nans > 0);
        Self { nan, infinity: summaries().any(|summary| summary.infinities > 0) }
    }
}

/// One of the user's operators, from before it runs, since it may overwrite its inputs. What its parts
/// pass to each other is not checked: one may mask what another has made.
pub(crate) struct Check {
    label: Label,
    attrs: Json,
    inputs: Vec<Operand>,
    /// What its parameters spell out, as in `full(shape, -inf)`.
    asked: Kinds,
    /// The inputs that it changes.
    states: Vec<(String, Array)>,
    /// It fills in an array, whose old contents may never have been set.
    updates_input: bool,
    _cover: Option<Visit>,
}

impl Check {
    #[inline]
    pub fn is_due() -> bool {
        does(CHECKS) && with_site(|site| !site.is_covered)
    }

    /// `ops` are its parts.
    pub fn start<'a>(
        label: &Label,
        ops: impl Iterator<Item = &'a Op> + Clone,
        inputs: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> Self {
        let attrs = ops.clone().flat_map(|op| &op.config.attrs);
        let words =
            attrs.clone().flat_map(|attr| attr.value.split(|it: char| !it.is_ascii_alphanumeric()));
        let numbers = words.filter_map(|word| word.parse::<f64>().ok());
        let (nan, infinity) = (numbers.clone().any(f64::is_nan), { numbers }.any(f64::is_infinite));
        // A callback's own calls are the user's too.
        let calls_back = { ops }.any(|op| op.contains(Traits::REENTRANT));
        Self {
            label: with_site(|site| label.within(&site.label)),
            inputs: inputs.into_iter().map(|(name, array)| Operand::new(name, array)).collect(),
            attrs: attrs.map(|attr| (attr.key.as_str(), attr.value.as_str())).collect(),
            asked: Kinds { nan, infinity },
            states: Vec::new(),
            updates_input: false,
            _cover: (!calls_back).then(|| visit(|site| site.is_covered = true)),
        }
    }

    /// Runs an eager call, and checks it.
    pub fn call(
        op: &Op,
        inputs: &[&Array],
        destinations: &[Option<Array>],
        run: impl FnOnce() -> Result<Vec<Array>>,
    ) -> Result<Vec<Array>> {
        let names = op.config.inputs().iter().map(|port| port.name.as_str());
        let label = Label { operator: Some(op.config.name()), ..Label::default() };
        let mut check = Self::start(&label, [op].into_iter(), names.zip(inputs.iter().copied()));
        check.label.operator = label.operator;
        check.updates_input =
            destinations.iter().flatten().any(|to| inputs.iter().any(|input| input.overlaps(to)));
        for &index in &op.config.mutated {
            check.watch_state(&op.config.inputs()[index].name, inputs[index]);
        }
        let outputs = run()?;
        let names = op.config.outputs()[..op.config.visible].iter().map(|port| port.name.as_str());
        check.finish(names.zip(&outputs)).map(|()| outputs)
    }

    pub fn watch_state(&mut self, name: &str, array: &Array) {
        self.states.push((format!("new {name}"), array.clone()));
    }

    /// Whether this thread is in a backward pass, and the array is one of its head gradients.
    pub fn is_head(array: &Array) -> bool {
        with_site(|site| site.heads.contains(&array.storage_id()))
    }

    pub fn is_backward() -> bool {
        with_site(|site| site.is_backward)
    }

    pub fn finish<'a>(self, outputs: impl IntoIterator<Item = (&'a str, &'a Array)>) -> Result<()> {
        let states = self.states.iter().map(|(name, array)| Operand::new(name, array));
        let outputs = outputs.into_iter().filter(|(_, array)| array.dtype().is_float());
        let outputs = outputs.map(|(name, array)| Operand::new(name, array));
        let outputs: Vec<Operand> = outputs.chain(states).collect();
        let Some(kind) = self.judge(Kinds::among(&outputs)) else { return Ok(()) };
        let (place, is_backward) = with_site(|site| (site.place, site.is_backward));
        let finding = json!({
            "kind": kind,
            "place": place,
            "is_backward": is_backward,
            "layer": self.label.layer.as_deref(),
            "operator": self.label.operator,
            "attrs": self.attrs,
            "inputs": self.inputs.iter().map(Operand::to_json).collect::<Vec<_>>(),
            "outputs": outputs.iter().map(Operand::to_json).collect::<Vec<_>>(),
        });
        let stops = OBSERVER.load_full().is_some_and(|it| it.stops_at(&finding.to_string()));
        let operator = self.label.operator.unwrap_or("an operator");
        ensure!(!stops, "{operator} has made a NaN or an infinity, and --trap-nan is on");
        Ok(())
    }

    fn judge(&self, made: Kinds) -> Option<&'static str> {
        let given = Kinds::among(&self.inputs);
        if made.nan && !(given.nan && self.updates_input) {
            let was_known = IS_NAN_KNOWN.swap(true, Relaxed);
            match (given.nan, self.asked.nan) {
                (false, false) => return Some("nan"),
                (true, _) if !was_known => return Some("given nan"),
                _ => {}
            }
        }
        let is_excused = given.nan || given.infinity || self.asked.infinity;
        (made.infinity && !is_excused).then_some("infinity")
    }
}
