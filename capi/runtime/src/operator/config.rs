//! An operator with its parameters parsed.

use std::sync::Arc;

use remx_abi::{Attr, Error, Instance, Object, Port, PortFlags, Result, Traits, ensure, error};
use remx_registry::{Operator, Slot};

/// Notes on a node that users write without underscores, and that no operator is shown.
pub(crate) const SHORT_KEYS: [&str; 5] =
    ["ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage"];

/// An operator that a user may name.
pub fn by_name(name: &str) -> Result<&'static Slot> {
    let slot = remx_registry::slot(name).filter(|slot| !slot.operator().schema.internal);
    slot.ok_or_else(|| {
        error!("there is no operator {name}; if a plugin provides it, load that first")
    })
}

/// The operator that does one of the runtime's own jobs.
pub(crate) fn by_role(role: &str) -> Result<&'static Slot> {
    remx_registry::by_role(role).ok_or_else(|| {
        error!(
            "no loaded plugin has an operator for the role '{role}'; is {} missing?",
            remx_platform::library::file_name("remx_tensor")
        )
    })
}

pub(crate) struct Config {
    pub slot: &'static Slot,
    pub operator: &'static Operator,
    /// The operator's, but for the gradient of a composition.
    name: &'static str,
    pub attrs: Vec<Attr>,
    pub instance: Instance,
    /// How many of the outputs the user sees.
    pub visible: usize,
    /// The indices of the inputs that it may change.
    pub mutated: Vec<usize>,
}

impl Config {
    /// From a user's attributes. `input_count` sets a variadic operator's count if they do not.
    pub fn from_user<'a>(
        slot: &'static Slot,
        attrs: impl IntoIterator<Item = (&'a str, &'a str)>,
        input_count: Option<usize>,
    ) -> Result<Arc<Self>> {
        let attrs = attrs.into_iter().filter(|(key, _)| !SHORT_KEYS.contains(key));
        Self::new(slot, attrs.map(|(key, value)| Attr::new(key, value)).collect(), input_count)
    }

    pub fn new(
        slot: &'static Slot,
        mut attrs: Vec<Attr>,
        input_count: Option<usize>,
    ) -> Result<Arc<Self>> {
        let operator = slot.operator();
        let (name, plugin) = (slot.name(), &operator.source.name);
        ensure!(!slot.is_vacant(), "the new build of the plugin {plugin} has no operator {name}");
        let count_key = &operator.schema.count_parameter;
        if let Some(count) = input_count
            && !count_key.is_empty()
            && !attrs.iter().any(|attr| attr.key == *count_key)
        {
            attrs.push(Attr::new(count_key.as_str(), count.to_string()));
        }
        // SAFETY: the item belongs to the table.
        let instance = unsafe { operator.table.configure()(operator.item, attrs[..].into()) };
        let instance = instance.into_result().map_err(|error| error.within(operator.name))?;
        let visible =
            instance.outputs.iter().take_while(|port| !port.flags.has(PortFlags::HIDDEN)).count();
        let is_mutated = |&index: &usize| instance.inputs[index].flags.has(PortFlags::MUTATED);
        let mutated = (0..instance.inputs.len()).filter(is_mutated).collect();
        Ok(Arc::new(Self {
            slot,
            operator,
            name: operator.name,
            attrs,
            instance,
            visible,
            mutated,
        }))
    }

    /// For a composition without a gradient of its own: `_backward_NAME`, if a backend offers a kernel
    /// of that name. It takes the head gradients and the inputs. It has no rules, and so no state.
    pub fn of_gradient_kernel(&self) -> Option<Arc<Self>> {
        let name = remx_registry::kernels(&format!("_backward_{}", self.name)).first()?.name;
        let plain = |port: &Port| Port { flags: PortFlags::NONE, ..port.clone() };
        let instance = Instance {
            state: Object::new(()),
            inputs: self.outputs()[..self.visible].iter().chain(self.inputs()).map(plain).collect(),
            outputs: self.inputs().iter().map(plain).collect(),
            traits: Traits::COMPOSITION,
        };
        let (attrs, visible) = (self.attrs.clone(), self.inputs().len());
        Some(Arc::new(Self { name, attrs, instance, visible, mutated: Vec::new(), ..*self }))
    }

    pub(super) fn has_rules(&self) -> bool {
        self.name == self.operator.name
    }

    pub fn attr(&self, key: &str) -> Option<&str> {
        self.attrs.iter().find(|attr| attr.key == key).map(|attr| attr.value.as_str())
    }

    /// Whether no plugin has replaced the operator since.
    pub fn is_current(&self) -> bool {
        std::ptr::eq(self.slot.operator(), self.operator) && !self.slot.is_vacant()
    }

    /// Itself, or its successor.
    pub fn current(self: &Arc<Self>) -> Result<Arc<Self>> {
        if self.is_current() { Ok(self.clone()) } else { self.configured_again() }
    }

    fn configured_again(&self) -> Result<Arc<Self>> {
        let successor = Self::new(self.slot, self.attrs.clone(), None)?;
        let fits =
            successor.inputs().len() == self.inputs().len() && successor.visible == self.visible;
        ensure!(
            fits,
            "{} was replaced by an operator with other inputs or outputs; make the symbol again, or call hybridize() again",
            self.name()
        );
        Ok(successor)
    }

    /// Itself, or a new instance if it has a life of its own.
    pub fn instantiate(self: &Arc<Self>) -> Result<Arc<Self>> {
        if self.has(Traits::STATEFUL) { self.configured_again() } else { Ok(self.clone()) }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn blame(&self, error: Error) -> Error {
        error.within(self.name())
    }

    pub fn has(&self, flag: Traits) -> bool {
        self.instance.traits.has(flag)
    }

    pub fn inputs(&self) -> &[Port] {
        &self.instance.inputs
    }

    /// The hidden ones too.
    pub fn outputs(&self) -> &[Port] {
        &self.instance.outputs
    }

    pub fn mutates(&self, input: usize) -> bool {
        self.instance.inputs[input].flags.has(PortFlags::MUTATED)
    }

    pub fn check_input_count(&self, given: usize) -> Result<()> {
        let names = || {
            self.inputs()
                .iter()
                .take(8)
                .map(|port| port.name.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let count = self.inputs().len();
        ensure!(
            given == count,
            "{} takes {count} inputs ({}), but got {given}",
            self.name(),
            names()
        );
        Ok(())
    }
}
