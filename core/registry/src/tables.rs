//! Operators, kernels and other offers, by name.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use arc_swap::ArcSwap;
use once_cell::sync::Lazy;
use remx_abi::{Attr, Item, KernelRef, NamedTable, Offer, OperatorRef, Schema, priority};
use rustc_hash::FxHashMap;

use crate::{Plugin, Source};

pub struct Operator {
    pub name: &'static str,
    pub priority: i32,
    pub schema: Schema,
    /// See [`remx_abi::note`].
    pub notes: Vec<Attr>,
    pub source: &'static Source,
    pub table: OperatorRef,
    pub item: Item,
}

/// What a name or an alias stands for. It never moves, so a frontend may keep its address.
#[repr(C)]
pub struct Slot {
    mark: u64,
    name: &'static str,
    operator: ArcSwap<&'static Operator>,
    is_vacant: AtomicBool,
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

    /// Whether a new build of its plugin has dropped the name. `operator` is then the last that had it.
    pub fn is_vacant(&self) -> bool {
        self.is_vacant.load(Ordering::Acquire)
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
    /// In the order of loading.
    plugins: Vec<&'static Plugin>,
    /// The vacant ones too.
    slots: FxHashMap<&'static str, &'static Slot>,
    /// What each slot that is not vacant holds.
    holders: FxHashMap<&'static str, &'static Operator>,
    /// The name of each role's operator.
    roles: FxHashMap<&'static str, &'static str>,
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
    TABLES.load().slots.get(name).copied().filter(|slot| !slot.is_vacant())
}

/// In the order of loading, without the builds that have been replaced.
pub fn plugins() -> Vec<&'static Plugin> {
    TABLES.load().plugins.clone()
}

/// Sorted by name.
pub fn slots() -> Vec<&'static Slot> {
    let mut slots: Vec<_> = TABLES.load().slots.values().copied().collect();
    slots.retain(|slot| !slot.is_vacant());
    slots.sort_unstable_by_key(|slot| slot.name);
    slots
}

pub fn by_role(role: &str) -> Option<&'static Slot> {
    slot(TABLES.load().roles.get(role)?)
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

/// Adds a plugin, in place of its earlier builds. The loader calls it for one plugin at a time.
pub(crate) fn register(plugin: &'static Plugin) {
    let mut tables = Tables::clone(&TABLES.load());
    if tables.plugins.iter().any(|known| plugin.is_build_of(known)) {
        let Tables { plugins, slots, .. } = tables;
        tables = Tables { slots, ..Tables::default() };
        for known in plugins {
            if !plugin.is_build_of(known) {
                tables.add(known);
            } else if known.source.path != plugin.source.path {
                let [new, old] = [plugin, known].map(|it| it.source.path.display());
                crate::warn(format_args!("{new} replaces {old}"));
            }
        }
    }
    for name in tables.add(plugin) {
        crate::warn(format_args!("{} replaces the operator {name}", plugin.source.path.display()));
    }
    tables.update_slots();
    TABLES.store(Arc::new(tables));
    GENERATION.fetch_add(1, Ordering::Release);
}

impl Operator {
    /// Its own, and then its aliases.
    pub fn names(&'static self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.schema.aliases.iter().map(|alias| alias.as_str()))
    }

    /// The last note with this key.
    pub fn note(&self, key: &str) -> Option<&str> {
        self.notes.iter().rfind(|note| note.key == key).map(|note| note.value.as_str())
    }
}

impl Tables {
    /// Returns the names of the public operators that it replaces.
    fn add(&mut self, plugin: &'static Plugin) -> Vec<&'static str> {
        self.plugins.push(plugin);
        for &kernel in &plugin.kernels {
            let kernels = self.kernels.entry(kernel.name).or_default();
            let place = kernels.partition_point(|known| known.priority > kernel.priority);
            kernels.insert(place, kernel);
        }
        let path: Arc<str> = plugin.source.path.display().to_string().into();
        for &offer in &plugin.offers {
            if ![OperatorRef::NAME, KernelRef::NAME].contains(&offer.table.name()) {
                let stack =
                    self.others.entry((offer.table.name(), offer.name.as_str())).or_default();
                let place = stack.partition_point(|(known, _)| known.priority > offer.priority);
                stack.insert(place, (offer, path.clone()));
            }
        }
        let replacing = plugin.operators.iter().filter(|operator| self.add_operator(operator));
        replacing.filter(|it| !it.schema.internal).map(|it| it.name).collect()
    }

    /// Whether it replaces one.
    fn add_operator(&mut self, operator: &'static Operator) -> bool {
        let former = self.holders.get(operator.name).copied();
        let replaced = former
            .filter(|former| former.name == operator.name && former.priority <= operator.priority);
        // A placeholder's other names may yet come from another plugin.
        let replaced = replaced.filter(|former| former.priority > priority::PLACEHOLDER);
        for name in operator.names().chain(replaced.into_iter().flat_map(Operator::names)) {
            let holder = self.holders.entry(name).or_insert(operator);
            if holder.priority <= operator.priority {
                *holder = operator;
            }
        }
        if !operator.schema.role.is_empty() {
            let holder = self.roles.entry(&operator.schema.role).or_insert(operator.name);
            if self.holders[holder].priority <= operator.priority {
                *holder = operator.name;
            }
        }
        replaced.is_some()
    }

    /// Only here does anything change that others can already see.
    fn update_slots(&mut self) {
        for (&name, &holder) in &self.holders {
            let slot = self.slots.entry(name).or_insert_with(|| {
                let (operator, is_vacant) = (ArcSwap::from_pointee(holder), false.into());
                Box::leak(Box::new(Slot { mark: Slot::MARK, name, operator, is_vacant }))
            });
            if !std::ptr::eq(slot.operator(), holder) {
                slot.operator.store(Arc::new(holder));
            }
        }
        for (name, slot) in &self.slots {
            slot.is_vacant.store(!self.holders.contains_key(name), Ordering::Release);
        }
    }
}
