//! Numbers for a store's string keys, which an updater gets if it takes no strings, as Perl's.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct KeyNumbers(Mutex<FxHashMap<String, i32>>);

impl KeyNumbers {
    /// Keys count from 0, in the order in which they are first asked for.
    pub fn of(&self, key: &str) -> i32 {
        let mut numbers = self.0.lock();
        let next = numbers.len() as i32;
        *numbers.entry(key.into()).or_insert(next)
    }
}
