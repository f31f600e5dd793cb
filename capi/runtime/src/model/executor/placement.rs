//! Puts an executor's outputs on the devices of their nodes' groups.

use remx_abi::{Device, Result};
use rustc_hash::FxHashMap;

use super::{Executor, zeros};

impl Executor {
    /// A node is on the device of its `ctx_group`, or else on that of its first input. Only its
    /// output is there: all nodes run on the executor's device, with copies of what is elsewhere.
    pub fn placed(self, groups: &FxHashMap<&str, Device>) -> Result<Self> {
        if groups.is_empty() {
            return Ok(self);
        }
        let mut bound = self.bindings.iter().map(|binding| binding.array.device());
        let mut devices: Vec<Device> = Vec::new();
        for node in &self.compiled.symbol.nodes {
            let of_group = || groups.get(node.attrs.get("__ctx_group__")?.as_str()).copied();
            let device = match node.config {
                None => bound.next(),
                Some(_) => of_group().or_else(|| Some(devices[node.inputs.first()?.0])),
            };
            devices.push(device.unwrap_or(self.device));
        }
        for (output, &(node, _)) in self.outputs.lock().iter_mut().zip(&self.compiled.symbol.heads)
        {
            if output.device() != devices[node] {
                *output = zeros(&output.spec(), output.storage_kind(), devices[node])?;
            }
        }
        Ok(self)
    }
}
