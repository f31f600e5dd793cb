//! Updates of several weights, whose inputs are one group for each weight and then shared ones.

use remx_sdk::prelude::*;

pub struct Groups {
    pub count: usize,
    /// The states that follow each weight and its gradient.
    pub states: &'static [&'static str],
    /// Whether a float32 copy of the weight follows those, which are then float32 too.
    pub mixed: bool,
    pub shared: &'static [&'static str],
}

impl Groups {
    fn size(&self) -> usize {
        2 + self.states.len() + usize::from(self.mixed)
    }

    /// The position of the first shared input.
    pub fn end(&self) -> usize {
        self.count * self.size()
    }

    /// Also checks that each of `lists`, a parameter's name and length, has one item for each weight.
    pub fn signature(&self, signature: &mut Signature, lists: &[(&str, usize)]) -> Result<()> {
        for &(name, length) in lists {
            ensure!(length == self.count, "{name} has {length} items for {} weights", self.count);
        }
        let states = [self.states, if self.mixed { &["weight32"] } else { &[] }].concat();
        let names = [&["weight", "grad"], &states[..]].concat();
        let numbered = |names: &[&str]| -> Vec<String> {
            let group = |index| names.iter().map(move |name| format!("{name}_{index}"));
            (0..self.count).flat_map(group).collect()
        };
        let shared = self.shared.iter().map(|&name| name.into());
        signature.set_inputs(numbered(&names).into_iter().chain(shared));
        numbered(&states).iter().for_each(|name| signature.mutate(name));
        if self.count > 1 {
            signature.set_outputs((0..self.count).map(|index| format!("output{index}")));
        }
        Ok(())
    }

    pub fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        (0..self.count).try_for_each(|index| {
            let inputs = index * self.size()..(index + 1) * self.size();
            shapes.same(inputs.map(In).chain([Out(index)]))
        })
    }

    pub fn types(&self, types: &mut Types) -> Result<()> {
        for index in 0..self.count {
            let (start, end) = (index * self.size(), (index + 1) * self.size());
            let wide = if self.mixed { start + 2 } else { end };
            types.same((start..wide).map(In).chain([Out(index)]))?;
            (wide..end).try_for_each(|input| types.set(In(input), DType::F32))?;
        }
        (self.end()..types.input_count()).for_each(|input| types.default_to(In(input), DType::F32));
        Ok(())
    }

    /// Calls `update` with each weight's index and inputs.
    pub fn update(
        &self,
        forward: &Forward,
        update: impl Fn(usize, Vec<Value>) -> Value,
    ) -> Result<Vec<Value>> {
        let groups = forward.inputs()[..self.end()].chunks(self.size()).enumerate();
        Ok(groups.map(|(index, group)| update(index, group.to_vec())).collect())
    }
}

/// Starts the definition of an update of several weights.
pub fn define(name: &'static str, doc: &'static str) -> Definition {
    let inputs = ["data[]: Each weight with its gradient and states, then any shared inputs."];
    Definition::new(name).doc(doc).inputs(inputs)
}
