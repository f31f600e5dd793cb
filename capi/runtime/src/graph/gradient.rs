//! The backward pass of an operator or of a whole graph, and what it keeps of the forward pass.

use std::sync::Arc;

use remx_abi::{Device, Result, bail};
use rustc_hash::FxHashMap;

use super::{Graph, Recipe};
use crate::array::{Array, Snapshot};
use crate::engine::Failure;

/// What an input of a backward graph is, in terms of the forward pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Input(usize),
    Output(usize),
    /// The gradient of a visible output.
    Head(usize),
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

/// When a loss layer's gradient reads its labels.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Labels {
    #[default]
    AtForward,
    /// An executor's users may set them between the passes, as MXNet's Q-learning example does.
    AtBackward,
}

/// What one forward pass has left for its gradient.
#[derive(Clone, Default)]
pub(crate) struct Saved {
    /// For each source that is no head.
    values: Vec<Option<Snapshot>>,
    /// Of the visible outputs that have failed, by index.
    failures: Vec<(usize, Arc<Failure>)>,
}

impl Gradient {
    pub(super) fn new(
        graph: Graph,
        sources: Vec<Source>,
        targets: Vec<usize>,
        labels: Vec<usize>,
    ) -> Self {
        let mut is_state = graph.mutated_values();
        is_state.truncate(sources.len());
        Self { recipe: Recipe::new(graph), sources, targets, labels, is_state }
    }

    /// `outputs` start with the `visible` ones.
    pub fn save(
        &self,
        inputs: &[impl AsRef<Array>],
        outputs: &[Array],
        visible: usize,
        labels: Labels,
    ) -> Saved {
        let is_late = |input| labels == Labels::AtBackward && self.labels.contains(&input);
        let save = |(&source, &is_state): (&Source, &bool)| match source {
            Source::Input(index) if is_state || is_late(index) => {
                Some(Snapshot::following(inputs[index].as_ref()))
            }
            Source::Input(index) => Some(inputs[index].as_ref().snapshot()),
            Source::Output(index) => Some(outputs[index].snapshot()),
            Source::Head(_) => None,
        };
        let failure = |(index, output)| Some((index, Failure::of(output)?));
        Saved {
            values: self.sources.iter().zip(&self.is_state).map(save).collect(),
            failures: outputs[..visible].iter().enumerate().filter_map(failure).collect(),
        }
    }

    /// What `other` needs, of what was saved for this gradient of the same forward pass.
    pub fn select(&self, saved: Saved, other: &Self) -> Result<Saved> {
        let values: FxHashMap<_, _> = self.sources.iter().zip(saved.values).collect();
        let find = |source| match (source, values.get(source)) {
            (&Source::Head(_), _) => Ok(None),
            (_, Some(value)) => Ok(value.clone()),
            _ => bail!("this gradient needs a value that the hybridized block has not saved"),
        };
        Ok(Saved { values: other.sources.iter().map(find).collect::<Result<_>>()?, ..saved })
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
        Some(self.recipe.output_specs().map(|spec| failure.lost_array(spec, device)).collect())
    }
}

impl Saved {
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

    /// For each source; none for a head.
    pub fn arrays(&self) -> Result<Vec<Option<Array>>> {
        self.values.iter().map(|value| value.as_ref().map(Snapshot::array).transpose()).collect()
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
