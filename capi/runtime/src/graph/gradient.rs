//! The backward pass of an operator or of a whole graph, and what it keeps of the forward pass.

use std::sync::Arc;

use remx_abi::{Device, Error, Result, error};
use rustc_hash::FxHashMap;

use super::{Recipe, Value};
use crate::array::{Array, DeferredError, Snapshot};

/// What an input of a backward graph is, in terms of the forward pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Input(usize),
    Output(usize),
    /// The gradient of an output.
    Head(usize),
}

impl Source {
    /// The sources of some values. One that is not `known` is among the `outputs`, or is added to them.
    pub(super) fn of_all(
        read: &[Value],
        known: FxHashMap<Value, Self>,
        outputs: &mut Vec<Value>,
    ) -> Vec<Self> {
        let mut places: FxHashMap<Value, usize> = FxHashMap::default();
        outputs
            .iter()
            .enumerate()
            .for_each(|(place, &value)| _ = places.entry(value).or_insert(place));
        let source = |value: &Value| {
            known.get(value).copied().unwrap_or_else(|| {
                Self::Output(*places.entry(*value).or_insert_with(|| {
                    outputs.push(*value);
                    outputs.len() - 1
                }))
            })
        };
        read.iter().map(source).collect()
    }

    pub(super) fn unsaved() -> Error {
        error!("this gradient needs a value that the forward pass has not saved")
    }
}

pub(crate) struct Gradient {
    pub recipe: Recipe,
    /// For each input of the recipe. Nothing else has to be kept from the forward pass.
    pub sources: Vec<Source>,
    /// For each output of the recipe, the forward input whose gradient it is. The rest are zero.
    pub targets: Vec<usize>,
    /// The forward inputs that are a loss layer's labels.
    pub labels: Vec<usize>,
    /// For each source, whether the recipe changes it, as a callback may an auxiliary state.
    is_state: Vec<bool>,
}

/// Which of the values that a gradient reads keep their contents, whatever is written between the passes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Saving {
    #[default]
    Everything,
    /// An executor's users may set a loss layer's labels then, as MXNet's Q-learning example does.
    AllButLabels,
    /// The caller sees to it that none is written.
    Nothing,
}

/// What one forward pass has left for its gradient.
#[derive(Clone, Default)]
pub(crate) struct Saved {
    /// For each input, and then for each output.
    values: Vec<Option<Snapshot>>,
    input_count: usize,
    /// Of the visible outputs that have failed, by index.
    failures: Vec<(usize, Arc<DeferredError>)>,
}

impl Gradient {
    pub(super) fn new(
        recipe: Recipe,
        sources: Vec<Source>,
        targets: Vec<usize>,
        labels: Vec<usize>,
    ) -> Self {
        let mut is_state = recipe.graph.mutated_values();
        is_state.truncate(sources.len());
        Self { recipe, sources, targets, labels, is_state }
    }

    /// Lost results, if an output that is differentiated has failed and no head gradient can carry its
    /// error, as with a loss layer.
    pub fn lost_results(
        &self,
        saved: &Saved,
        is_differentiated: impl Fn(usize) -> bool,
        device: Device,
    ) -> Option<Result<Vec<Array>>> {
        let (_, failure) = saved.failures.iter().find(|&&(index, _)| {
            is_differentiated(index) && !self.sources.contains(&Source::Head(index))
        })?;
        Some(self.recipe.output_specs().iter().map(|it| failure.lost_array(it, device)).collect())
    }
}

impl Saved {
    /// Keeps what any of the gradients reads. `outputs` start with the `visible` ones.
    pub fn new<'a>(
        gradients: impl IntoIterator<Item = &'a Arc<Gradient>>,
        inputs: &[impl AsRef<Array>],
        (outputs, visible): (&[Array], usize),
        saving: Saving,
    ) -> Self {
        let (mut values, input_count) = (vec![None; inputs.len() + outputs.len()], inputs.len());
        for gradient in gradients {
            let is_late =
                |input| saving == Saving::AllButLabels && gradient.labels.contains(&input);
            for (&source, &is_state) in gradient.sources.iter().zip(&gradient.is_state) {
                let (place, array, follows) = match source {
                    Source::Input(at) => (at, inputs[at].as_ref(), is_state || is_late(at)),
                    Source::Output(at) => (input_count + at, &outputs[at], false),
                    Source::Head(_) => continue,
                };
                let follows = follows || saving == Saving::Nothing;
                let save = || if follows { Snapshot::following(array) } else { array.snapshot() };
                values[place].get_or_insert_with(save);
            }
        }
        let failure = |(index, output)| Some((index, DeferredError::of(output)?));
        let failures = outputs[..visible].iter().enumerate().filter_map(failure).collect();
        Self { values, input_count, failures }
    }

    pub fn get(&self, source: Source) -> Result<Array> {
        let saved = match source {
            Source::Input(index) => self.values[index].as_ref(),
            Source::Output(index) => self.values[self.input_count + index].as_ref(),
            Source::Head(_) => None,
        };
        saved.ok_or_else(Source::unsaved)?.array()
    }

    /// The head gradient of an output that has failed is lost too, so that one bad batch is one error.
    pub fn head<T: AsRef<Array> + From<Array>>(&self, index: usize, given: T) -> Result<T> {
        let head = given.as_ref();
        match self.failures.iter().find(|(failed, _)| *failed == index) {
            Some((_, failure)) => {
                failure.lost_array(&head.spec(), head.result_device()).map(T::from)
            }
            None => Ok(given),
        }
    }

    pub fn arrays(&self) -> impl Iterator<Item = Result<Array>> {
        self.values.iter().flatten().map(Snapshot::array)
    }

    /// From now on a write need not preserve them.
    pub fn follow_writes(&mut self) {
        for snapshot in self.values.iter_mut().flatten() {
            if let Ok(array) = snapshot.array() {
                *snapshot = Snapshot::following(&array);
            }
        }
    }
}
