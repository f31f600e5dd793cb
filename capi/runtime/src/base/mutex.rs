//! A lock for a short step on something that a forked child goes on using.

use std::ops::{Deref, DerefMut};

use super::fork::{Running, hold_off};

/// `fork` waits while it is locked, so nothing may call a frontend meanwhile.
#[derive(Default)]
pub struct Mutex<T>(parking_lot::Mutex<T>);

pub struct Guard<'a, T> {
    value: parking_lot::MutexGuard<'a, T>,
    _running: Running,
}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    pub fn lock(&self) -> Guard<'_, T> {
        let _running = hold_off();
        Guard { value: self.0.lock(), _running }
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self(value.into())
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
