//! What an executor really runs.

use std::fmt::Write;

use remx_abi::Result;

use super::Executor;
use crate::graph::Label;
use crate::model::compiled::Compiled;
use crate::symbol::Symbol;

impl Executor {
    /// The symbol, with one node for the layers that a kernel of the forward pass fuses. If its shapes
    /// depend on data, nothing has been planned yet, and it is the symbol as it was bound.
    pub fn optimized_symbol(&self) -> Result<Symbol> {
        let Compiled::Whole(program) = self.compile(self.is_differentiated())? else {
            let variables = self.compiled.symbol.nodes.iter().filter(|node| node.config.is_none());
            let variables = variables.map(|it| Symbol::variable_with(&it.name, it.attrs.clone()));
            return Ok(self.compiled.symbol.apply(&variables.collect::<Vec<_>>()));
        };
        let plan = &program.passes()?.forward;
        let nodes = |label: &Label| label.parts().iter().filter_map(|part| part.node).collect();
        let kernels = plan.constant_kernels().chain(plan.kernels());
        let kernels: Vec<_> = kernels.map(|(name, label)| (name, nodes(label))).collect();
        self.compiled.symbol.fused(&kernels)
    }

    /// The symbol, the kernels of each pass, and last the most memory that a pass holds at once.
    pub fn describe(&self) -> Result<String> {
        let mut text = self.compiled.symbol.to_string();
        // Module reads the number in the third line from the end.
        let Compiled::Whole(program) = self.compile(self.is_differentiated())? else {
            return Ok(text + "Total 0 MB allocated\nbeforehand, since its shapes depend on data\n");
        };
        let passes = program.passes()?;
        let backward = passes.backward.as_ref().map(|it| it.recipe.plan()).transpose()?;
        let mut list = |title: &str, kernels: &mut dyn Iterator<Item = (&'static str, &Label)>| {
            for (name, Label { layer, .. }) in kernels {
                let layers = layer.as_deref().unwrap_or_default();
                let _ = writeln!(text, "{title}:{name}, Layers: {layers}");
            }
        };
        list("Constant", &mut passes.forward.constant_kernels());
        list("Step", &mut passes.forward.kernels());
        list("Backward", &mut backward.iter().flat_map(|plan| plan.kernels()));
        let bytes = passes.forward.peak_bytes();
        let megabytes = bytes.div_ceil(1 << 20);
        text +=
            &format!("Total {megabytes} MB allocated\nat most, by a forward pass ({bytes} bytes)");
        if let Some(backward) = backward {
            text += &format!("; a backward pass takes {} bytes more", backward.peak_bytes());
        }
        Ok(text + "\n")
    }
}
