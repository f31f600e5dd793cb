//! One build of one library: its offers, opened and checked.

use std::path::{Path, PathBuf};

use remx_abi::{
    Attr, IteratorRef, KernelRef, NamedTable, NotesRef, Offer, OperatorRef, PackageRef, Result,
    Table, ensure, note,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Kernel, Operator, names};

/// Where an offer comes from.
pub struct Source {
    pub path: PathBuf,
    /// Its package's, or else its file's without `lib` and its extension.
    pub name: String,
    /// Empty if the library states none.
    pub version: String,
    /// Whether it comes with remx.
    pub is_bundled: bool,
}

pub struct Plugin {
    pub source: &'static Source,
    /// All but those that only describe it and its operators.
    pub offers: Vec<Offer>,
    pub operators: Vec<&'static Operator>,
    pub(crate) kernels: Vec<Kernel>,
}

/// Whether a file is named like our own plugins.
pub fn is_bundled(path: &Path) -> bool {
    let prefix = format!("{}remx_", std::env::consts::DLL_PREFIX);
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// The offers of one kind, with their tables. Each table is opened once, because the check is slow.
fn of_kind<T: NamedTable>(offers: &[Offer]) -> Result<Vec<(Offer, T)>> {
    let mut opened = FxHashMap::<usize, T>::default();
    let mut open = |table: Table| -> Result<T> {
        if let Some(&known) = opened.get(&table.address()) {
            return Ok(known);
        }
        Ok(*opened.entry(table.address()).or_insert(table.open()?))
    };
    let offers = offers.iter().filter(|offer| offer.table.name() == T::NAME);
    offers.map(|&offer| Ok((offer, open(offer.table)?))).collect()
}

impl Source {
    fn new(path: &Path, offers: &[Offer]) -> Result<Self> {
        let (name, version) = match of_kind::<PackageRef>(offers)?.first() {
            // SAFETY: the item was offered with the table.
            Some((offer, table)) => (offer.name.into(), unsafe { table.version()(offer.item) }),
            None => (remx_platform::library::name_of(path).replace(' ', "_"), Default::default()),
        };
        Ok(Self { path: path.into(), name, version: version.into(), is_bundled: is_bundled(path) })
    }
}

fn notes(offers: &[Offer]) -> Result<FxHashMap<&'static str, Vec<Attr>>> {
    let list = |(offer, table): (Offer, NotesRef)| {
        // SAFETY: the item was offered with the table.
        let notes = unsafe { table.list()(offer.item) }.into_result()?;
        for Attr { value, .. } in notes.iter().filter(|it| it.key == note::AMP) {
            let (name, policies) = (offer.name, note::AMP_POLICIES);
            let is_known = policies.contains(&value.as_str());
            ensure!(is_known, "{name}: amp is {value:?}, but must be one of {policies:?}");
        }
        Ok((offer.name.as_str(), notes.into()))
    };
    of_kind(offers)?.into_iter().map(list).collect()
}

fn operators(offers: &[Offer], source: &'static Source) -> Result<Vec<&'static Operator>> {
    let (mut notes, mut seen) = (notes(offers)?, FxHashSet::default());
    let describe = |(Offer { name, priority, item, .. }, table): (Offer, OperatorRef)| {
        let name = name.as_str();
        // SAFETY: the item was offered with the table.
        let schema = unsafe { table.describe()(item) }.into_result().map_err(|e| e.within(name))?;
        names::check_operator_arguments(&schema).map_err(|error| error.within(name))?;
        let notes = notes.remove(name).unwrap_or_default();
        let operator: &Operator =
            Box::leak(Box::new(Operator { name, priority, schema, notes, source, table, item }));
        for name in operator.names() {
            names::check_operator_name(name, &operator.schema)?;
            ensure!(seen.insert(name), "it defines the operator {name} twice");
        }
        Ok(operator)
    };
    of_kind(offers)?.into_iter().map(describe).collect()
}

fn check_iterators(offers: &[Offer]) -> Result<()> {
    let mut seen = FxHashSet::default();
    for (offer, table) in of_kind::<IteratorRef>(offers)? {
        let name = offer.name.as_str();
        // SAFETY: the item was offered with the table.
        let schema = unsafe { table.describe()(offer.item) }.into_result();
        names::check_iterator(name, &schema.map_err(|error| error.within(name))?)?;
        ensure!(seen.insert(name), "it defines the data iterator {name} twice");
    }
    Ok(())
}

impl Plugin {
    /// Changes nothing that others can see.
    pub(crate) fn open(path: &Path, mut offers: Vec<Offer>) -> Result<&'static Self> {
        let source = &*Box::leak(Box::new(Source::new(path, &offers)?));
        let operators = operators(&offers, source)?;
        check_iterators(&offers)?;
        let kernel = |(Offer { name, priority, item, .. }, table): (Offer, KernelRef)| Kernel {
            name: name.as_str(),
            priority,
            table,
            item,
        };
        let kernels = of_kind(&offers)?.into_iter().map(kernel).collect();
        offers.retain(|offer| ![NotesRef::NAME, PackageRef::NAME].contains(&offer.table.name()));
        Ok(Box::leak(Box::new(Self { source, offers, operators, kernels })))
    }

    /// Whether both are builds of one library, such as the installed one and that in `target`.
    pub(crate) fn is_build_of(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.source, other.source);
        let key = |offer: &Offer| (offer.table.name(), offer.name);
        let is_shared = |offer: &Offer| other.offers.iter().any(|it| key(it) == key(offer));
        ours.path == theirs.path
            || !ours.version.is_empty()
                && (&ours.name, ours.path.file_name()) == (&theirs.name, theirs.path.file_name())
                && self.offers.iter().any(is_shared)
    }
}
