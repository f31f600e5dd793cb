//! What the library itself records: operators, C functions and memory.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use remx_abi::{Device, DeviceKind};

use super::config::Subject;
use super::totals::Unit;
use super::trace::Label;
use super::{is_recorded, now, with_profiler};

/// What this thread is in the middle of.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// Whether an operator counts as symbolic or imperative.
    subject: u8,
    /// The outermost operator that is running.
    operator: Option<&'static str>,
}

thread_local! {
    static PLACE: Cell<Place> =
        const { Cell::new(Place { subject: Subject::IMPERATIVE, operator: None }) };
}

impl Place {
    pub fn current() -> Self {
        PLACE.get()
    }

    /// Makes it this thread's.
    pub fn enter(self) -> Visit {
        Visit(PLACE.replace(self))
    }
}

const OPERATORS: u8 = Subject::SYMBOLIC | Subject::IMPERATIVE;

/// Puts the thread's place back when it is dropped.
pub(crate) struct Visit(Place);

impl Drop for Visit {
    fn drop(&mut self) {
        PLACE.set(self.0);
    }
}

/// Until it is dropped, this thread's operators count as symbolic.
pub(crate) fn in_executor() -> Option<Visit> {
    is_recorded(OPERATORS).then(|| Place { subject: Subject::SYMBOLIC, ..PLACE.get() }.enter())
}

/// Times a call until it is dropped.
pub struct Span {
    category: &'static str,
    name: Cow<'static, str>,
    start: Duration,
    _visit: Option<Visit>,
}

impl Drop for Span {
    fn drop(&mut self) {
        let (label, end) = (Label { category: self.category, name: &self.name }, now());
        with_profiler(|profiler| {
            profiler.trace.iter_mut().for_each(|trace| trace.call(label, self.start, end));
            profiler.total(label, Unit::Milliseconds, (end - self.start).as_secs_f64() * 1e3);
        });
    }
}

#[inline]
pub(crate) fn span(operator: &'static str) -> Option<Span> {
    if is_recorded(OPERATORS) { start_operator(operator) } else { None }
}

/// The operators that another one runs have a category of their own, so no time counts twice.
#[cold]
fn start_operator(name: &'static str) -> Option<Span> {
    let place = Some(PLACE.get()).filter(|place| is_recorded(place.subject))?;
    let (category, full_name) = match place.operator {
        None => ("operator", name.into()),
        Some(outer) => ("operator part", format!("{outer}::{name}").into()),
    };
    PLACE.set(Place { operator: place.operator.or(Some(name)), ..place });
    Some(Span { category, name: full_name, start: now(), _visit: Some(Visit(place)) })
}

/// Times a C function, if those are recorded and `name` gives one.
#[inline]
pub fn api_call(name: impl FnOnce() -> Option<&'static str>) -> Option<Span> {
    let name = is_recorded(Subject::API).then(name).flatten()?;
    Some(Span { category: "MXNET_C_API", name: name.into(), start: now(), _visit: None })
}

/// The bytes that have been allocated while memory was recorded, and are still held, by device.
static LEVELS: Mutex<BTreeMap<String, i64>> = Mutex::new(BTreeMap::new());

/// Counts toward the memory of a device until it is dropped.
pub(crate) struct Charge {
    device: Device,
    bytes: i64,
}

impl Charge {
    #[inline]
    pub fn new(bytes: usize, device: Device) -> Option<Self> {
        (is_recorded(Subject::MEMORY) && bytes > 0).then(|| {
            change_level(device, bytes as i64);
            Self { device, bytes: bytes as i64 }
        })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        change_level(self.device, -self.bytes);
    }
}

#[cold]
fn change_level(device: Device, change: i64) {
    let name = match device.kind {
        DeviceKind::CPU_PINNED => "Memory: cpu pinned/".into(),
        DeviceKind::CPU_SHARED => "Memory: cpu shared/".into(),
        kind => format!("Memory: {}/{}", kind.name(), device.id),
    };
    let label = Label { category: "Device Storage", name: &name };
    with_profiler(|profiler| {
        let mut levels = LEVELS.lock();
        let level = levels.entry(name.clone()).or_default();
        *level += change;
        if is_recorded(Subject::MEMORY) {
            profiler.trace.iter_mut().for_each(|trace| trace.counter(label, now(), *level));
            profiler.total(label, Unit::Kilobytes, *level as f64 / 1e3);
        }
    });
}
