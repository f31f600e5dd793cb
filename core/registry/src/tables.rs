//! Operators, kernels and other offers, by name.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwap;
use once_cell::sync::Lazy;
use remx_abi::{
    Item, KernelRef, NamedTable, Offer, OperatorRef, Result, Schema, Table, ensure, priority,
};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Operator {
    pub name: &'static str,
    pub priority: i32,
    pub schema: Schema,
    pub table: OperatorRef,
    pub item: Item,
}

/// What a name or an alias stands for. It never moves, so a frontend may keep its address.
#[repr(C)]
pub struct Slot {
    mark: u64,
    name: &'static str,
    operator: ArcSwap<&'static Operator>,
}

impl Slot {
    const MARK: u64 = u64::from_ne_bytes(*b"OpHandle");

    /// None for null, and for the address of something else.
    ///
    /// # Safety
    /// Any other address must have an aligned word to read, as every handle has.
    pub unsafe fn at(address: *const Self) -> Option<&'static Self> {
        // SAFETY: the caller's promise; only a slot starts with the mark, and it is never freed.
        unsafe { (address.cast::<u64>().as_ref() == Some(&Self::MARK)).then(|| &*address) }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn operator(&self) -> &'static Operator {
        **self.operator.load()
    }
}

#[derive(Clone, Copy)]
pub struct Kernel {
    pub name: &'static str,
    pub priority: i32,
    pub table: KernelRef,
    pub item: Item,
}

/// Offers, best first, each with the plugin that made it.
pub type Stack = Vec<(Offer, Arc<str>)>;

#[derive(Clone, Default)]
struct Tables {
    slots: FxHashMap<&'static str, &'static Slot>,
    roles: FxHashMap<&'static str, &'static Slot>,
    /// Best first.
    kernels: FxHashMap<&'static str, Vec<Kernel>>,
    /// By kind and name.
    others: BTreeMap<(&'static str, &'static str), Stack>,
}

static TABLES: Lazy<ArcSwap<Tables>> = Lazy::new(ArcSwap::default);
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Changes whenever a plugin is loaded. What was prepared before is then out of date.
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Acquire)
}

pub fn slot(name: &str) -> Option<&'static Slot> {
    TABLES.load().slots.get(name).copied()
}

/// Sorted by name.
pub fn slots() -> Vec<&'static Slot> {
    let mut slots: Vec<_> = TABLES.load().slots.values().copied().collect();
    slots.sort_unstable_by_key(|slot| slot.name);
    slots
}

pub fn by_role(role: &str) -> Option<&'static Slot> {
    TABLES.load().roles.get(role).copied()
}

/// Best first.
pub fn kernels(operator: &str) -> Vec<Kernel> {
    TABLES.load().kernels.get(operator).cloned().unwrap_or_default()
}

/// The best offer of a kind other than operators and kernels.
pub fn find(kind: &str, name: &str) -> Option<Offer> {
    let tables = TABLES.load();
    let others: &BTreeMap<(&str, &str), Stack> = &tables.others;
    others.get(&(kind, name)).map(|stack| stack[0].0)
}

/// As [`find`], with the worse offers too.
pub fn stacked(kind: &str, name: &str) -> Stack {
    let tables = TABLES.load();
    let others: &BTreeMap<(&str, &str), Stack> = &tables.others;
    others.get(&(kind, name)).cloned().unwrap_or_default()
}

/// The best offer of each name, sorted by name.
pub fn offers(kind: &str) -> Vec<Offer> {
    let tables = TABLES.load();
    let best = tables.others.values().map(|stack| stack[0].0);
    best.filter(|offer| offer.table.name() == kind).collect()
}

/// Opens each distinct table once, because the check is slow.
fn open_once<T: NamedTable>(opened: &mut FxHashMap<usize, T>, table: Table) -> Result<T> {
    if let Some(&known) = opened.get(&table.address()) {
        return Ok(known);
    }
    Ok(*opened.entry(table.address()).or_insert(table.open()?))
}

/// Registers all of a plugin's offers, or none. The loader calls it for one plugin at a time.
pub(crate) fn register(offers: &[Offer], plugin: &str) -> Result<()> {
    let mut tables = Tables::clone(&TABLES.load());
    let (mut operator_tables, mut kernel_tables) = Default::default();
    let (mut operators, mut names) = (Vec::new(), FxHashSet::default());
    for &offer in offers {
        let Offer { priority, item, table, .. } = offer;
        let name = offer.name.as_str();
        if table.name() == OperatorRef::NAME {
            let table: OperatorRef = open_once(&mut operator_tables, table)?;
            // SAFETY: the item was offered with the table.
            let schema =
                unsafe { table.describe()(item) }.into_result().map_err(|e| e.within(name))?;
            let operator: &Operator =
                Box::leak(Box::new(Operator { name, priority, schema, table, item }));
            for name in operator.names() {
                ensure!(is_identifier(name), "'{name}' cannot be the name of an operator");
                ensure!(names.insert(name), "it defines the operator {name} twice");
            }
            operators.push(operator);
        } else if table.name() == KernelRef::NAME {
            let kernel =
                Kernel { name, priority, table: open_once(&mut kernel_tables, table)?, item };
            let kernels = tables.kernels.entry(name).or_default();
            kernels.insert(kernels.partition_point(|known| known.priority > priority), kernel);
        } else {
            let stack = tables.others.entry((table.name(), name)).or_default();
            let place = stack.partition_point(|(known, _)| known.priority > priority);
            stack.insert(place, (offer, plugin.into()));
        }
    }
    // Nothing below fails, and only now do slots that others can see change.
    operators.into_iter().for_each(|operator| tables.add(operator, plugin));
    TABLES.store(Arc::new(tables));
    GENERATION.fetch_add(1, Ordering::Release);
    Ok(())
}

/// The frontends paste names into generated source.
fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Operator {
    fn names(&'static self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.schema.aliases.iter().map(|alias| alias.as_str()))
    }
}

impl Tables {
    fn add(&mut self, operator: &'static Operator, plugin: &str) {
        let former = self.slots.get(operator.name).map(|slot| slot.operator());
        let replaced = former
            .filter(|former| former.name == operator.name && former.priority <= operator.priority);
        // A placeholder's other names may yet come from another plugin.
        let replaced = replaced.filter(|former| former.priority > priority::PLACEHOLDER);
        if replaced.is_some() && !operator.schema.internal {
            crate::warn(format_args!("{plugin} replaces the operator {}", operator.name));
        }
        for name in operator.names().chain(replaced.into_iter().flat_map(Operator::names)) {
            let new = || {
                &*Box::leak(Box::new(Slot {
                    mark: Slot::MARK,
                    name,
                    operator: ArcSwap::from_pointee(operator),
                }))
            };
            let slot = self.slots.entry(name).or_insert_with(new);
            if slot.operator().priority <= operator.priority {
                slot.operator.store(Arc::new(operator));
            }
        }
        if !operator.schema.role.is_empty() {
            let slot = self.slots[operator.name];
            let holder = self.roles.entry(&operator.schema.role).or_insert(slot);
            if holder.operator().priority <= operator.priority {
                *holder = slot;
            }
        }
    }
}
