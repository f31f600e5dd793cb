//! Caches of whatever is prepared from the registry.

use std::collections::btree_map::{BTreeMap, Entry};

use remx_abi::{DType, Mode, NamedTable, Result, Table};
use remx_registry::Slot;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Mutex;

/// The words that identify a case.
#[derive(Default)]
pub(crate) struct Key(SmallVec<[usize; 32]>);

impl Key {
    pub fn new(mode: Mode) -> Self {
        let mut key = Self::default();
        key.number(remx_registry::generation() as usize);
        key.number(mode.0 as usize);
        key
    }

    /// `outputs` has the first ones, where they are given.
    #[inline(always)]
    pub fn of_call<'a, 'b>(
        slot: &Slot,
        attrs: impl ExactSizeIterator<Item = (&'a str, &'a str)>,
        mode: Mode,
        inputs: impl ExactSizeIterator<Item = (&'b [usize], DType)>,
        outputs: impl Iterator<Item = Option<(&'b [usize], DType)>>,
    ) -> Self {
        let mut key = Self::new(mode);
        key.0.extend_from_slice(&[std::ptr::from_ref(slot).addr(), attrs.len(), inputs.len()]);
        attrs.flat_map(|(name, value)| [name, value]).for_each(|text| key.text(text));
        inputs.for_each(|(shape, dtype)| key.tensor(shape, dtype));
        for output in outputs {
            match output {
                Some((shape, dtype)) => key.tensor(shape, dtype),
                None => key.number(usize::MAX),
            }
        }
        key
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    #[inline]
    pub fn number(&mut self, number: usize) {
        self.0.push(number);
    }

    pub fn text(&mut self, text: &str) {
        self.number(text.len());
        let (words, rest) = text.as_bytes().as_chunks();
        words.iter().for_each(|&word| self.number(usize::from_ne_bytes(word)));
        self.number(rest.iter().fold(0, |word, &byte| word << 8 | usize::from(byte)));
    }

    pub fn tensor(&mut self, shape: &[usize], dtype: DType) {
        self.number(shape.len() << 8 | dtype.0 as usize);
        shape.iter().for_each(|&dim| self.number(dim));
    }
}

type Entries<V> = FxHashMap<Box<[usize]>, V>;

/// Keeps what was used since it last filled up, so entries that come only once push out no others.
pub(crate) struct Cache<V> {
    capacity: usize,
    /// How much of the capacity an entry takes.
    weigh: fn(&V) -> usize,
    recent_weight: usize,
    recent: Entries<V>,
    older: Entries<V>,
}

impl<V: Clone> Cache<V> {
    pub fn new(capacity: usize) -> Self {
        Self::weighing(capacity, |_| 1)
    }

    pub fn weighing(capacity: usize, weigh: fn(&V) -> usize) -> Self {
        let (recent, older) = Default::default();
        Self { capacity, weigh, recent_weight: 0, recent, older }
    }

    /// Makes room for one more, unless its capacity has reached `limit`.
    pub fn grow(&mut self, limit: usize) {
        self.capacity += usize::from(self.capacity < limit);
    }

    pub fn get(&mut self, key: &Key) -> Option<V> {
        if let Some(value) = self.recent.get(&key.0[..]) {
            return Some(value.clone());
        }
        let (key, value) = self.older.remove_entry(&key.0[..])?;
        self.recent_weight += (self.weigh)(&value);
        self.recent.insert(key, value.clone());
        Some(value)
    }

    /// Returns what it pushed out. Dropping that can call a frontend, so release the cache first.
    #[must_use]
    pub fn insert(&mut self, key: &Key, value: V) -> (Option<V>, Entries<V>) {
        let mut evicted = Entries::default();
        if self.recent_weight >= self.capacity {
            evicted = std::mem::replace(&mut self.older, std::mem::take(&mut self.recent));
            self.recent_weight = 0;
        }
        self.recent_weight += (self.weigh)(&value);
        (self.recent.insert(key.0[..].into(), value), evicted)
    }
}

/// Opening a table checks its layout, which is slow, so each is kept.
pub(crate) struct OpenTables<T>(Mutex<BTreeMap<usize, T>>);

impl<T: NamedTable> OpenTables<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn open(&self, table: Table) -> Result<T> {
        Ok(match self.0.lock().entry(table.address()) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => *place.insert(table.open()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_in_use_outlives_a_stream_of_others() {
        let key = |number| {
            let mut key = Key::default();
            key.number(number);
            key
        };
        let mut cache = Cache::new(4);
        for number in 0..100 {
            drop(cache.insert(&key(number), number));
            assert_eq!(cache.get(&key(0)), Some(0));
        }
        assert_eq!(cache.get(&key(1)), None);
        assert!(cache.recent.len() + cache.older.len() <= 10);

        let mut cache = Cache::weighing(100, |&weight| weight);
        (50..90).for_each(|weight| drop(cache.insert(&key(weight), weight)));
        assert_eq!(cache.recent.len() + cache.older.len(), 4);
    }
}
