//! What a user records: domains, and their tasks, frames, events, counters and markers.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use remx_abi::{Result, bail, error};

use super::config::Subject;
use super::totals::Unit;
use super::trace::Label;
use super::{is_recorded, now, with_profiler};
use crate::base::Boxed;

/// What a `ProfileHandle` points to.
pub struct Object {
    category: String,
    name: String,
    kind: Kind,
}

enum Kind {
    Domain,
    /// A task, a frame or an event, with its start while it runs.
    Interval(Mutex<Option<Duration>>),
    Counter(AtomicI64),
}

impl Boxed for Object {
    const KIND: &'static str = "ProfileHandle";
}

impl Object {
    pub fn domain(name: &str) -> Self {
        Self { category: String::new(), name: name.into(), kind: Kind::Domain }
    }

    pub fn event(name: &str) -> Self {
        Self { category: "event".into(), name: name.into(), kind: Kind::Interval(None.into()) }
    }

    /// The category of this domain's members. The suffixes are MXNet's.
    fn category(&self, suffix: &str) -> Result<String> {
        let Kind::Domain = self.kind else { bail!("'{}' is not a domain", self.name) };
        Ok(format!("{}{suffix}", self.name))
    }

    pub fn task(&self, name: &str) -> Result<Self> {
        Ok(Self { category: self.category("")?, ..Self::event(name) })
    }

    pub fn frame(&self, name: &str) -> Result<Self> {
        Ok(Self { category: self.category(",frame")?, ..Self::event(name) })
    }

    pub fn counter(&self, name: &str) -> Result<Self> {
        Ok(Self { category: self.category("")?, name: name.into(), kind: Kind::Counter(0.into()) })
    }

    pub fn mark(&self, name: &str, scope: &str) -> Result<()> {
        let scope = match scope {
            "global" => 'g',
            "process" => 'p',
            "thread" | "task" | "marker" => 't',
            _ => {
                bail!("'{scope}' is not a scope; expected global, process, thread, task or marker")
            }
        };
        let label = Label { category: &self.category(",instant_marker")?, name };
        if is_recorded(Subject::USER) {
            with_profiler(|profiler| {
                profiler.trace.iter_mut().for_each(|trace| trace.instant(label, now(), scope));
            });
        }
        Ok(())
    }

    fn label(&self) -> Label<'_> {
        Label { category: &self.category, name: &self.name }
    }

    fn start_time(&self) -> Result<&Mutex<Option<Duration>>> {
        match &self.kind {
            Kind::Interval(start) => Ok(start),
            _ => bail!("'{}' is not a task, a frame or an event", self.name),
        }
    }

    pub fn start(&self) -> Result<()> {
        self.start_time().map(|start| *start.lock() = Some(now()))
    }

    pub fn stop(&self) -> Result<()> {
        let start = self.start_time()?.lock().take();
        let start = start.ok_or_else(|| error!("'{}' has not been started", self.name))?;
        if is_recorded(Subject::USER) {
            let (label, end) = (self.label(), now());
            with_profiler(|profiler| {
                profiler.trace.iter_mut().for_each(|trace| trace.interval(label, start, end));
                profiler.total(label, Unit::Milliseconds, (end - start).as_secs_f64() * 1e3);
            });
        }
        Ok(())
    }

    pub fn set(&self, value: i64) -> Result<()> {
        self.update(|level| level.store(value, Relaxed))
    }

    pub fn adjust(&self, change: i64) -> Result<()> {
        self.update(|level| _ = level.fetch_add(change, Relaxed))
    }

    fn update(&self, change: impl FnOnce(&AtomicI64)) -> Result<()> {
        let Kind::Counter(level) = &self.kind else { bail!("'{}' is not a counter", self.name) };
        change(level);
        if is_recorded(Subject::USER) {
            with_profiler(|profiler| {
                let (label, value) = (self.label(), level.load(Relaxed));
                profiler.trace.iter_mut().for_each(|trace| trace.counter(label, now(), value));
                profiler.total(label, Unit::Level, value as f64);
            });
        }
        Ok(())
    }
}
