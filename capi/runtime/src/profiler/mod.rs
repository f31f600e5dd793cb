//! The profiler: a trace file, and tables of totals. While it is off, each probe is one load.

mod config;
mod objects;
mod probes;
mod totals;
mod trace;

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

pub use config::Config;
use config::Subject;
pub use objects::Object;
use parking_lot::Mutex;
pub use probes::api_call;
pub(crate) use probes::{Charge, Place, in_executor, span};
use remx_abi::{Result, ensure};
pub use totals::{Format, Order};
use totals::{Totals, Unit};
use trace::{Label, Trace};

use crate::base::fork;

/// The subjects that are being recorded now, a bit for each.
static RECORDED: AtomicU8 = AtomicU8::new(0);
static PROFILER: Mutex<Option<Profiler>> = Mutex::new(None);

#[inline]
fn is_recorded(subjects: u8) -> bool {
    RECORDED.load(Relaxed) & subjects != 0
}

#[derive(Default)]
struct Profiler {
    config: Config,
    is_running: bool,
    is_paused: bool,
    has_run: bool,
    /// From the start of a run until the dump that finishes it.
    trace: Option<Trace>,
    totals: Option<Totals>,
    /// The number of the one thread that should still dump at intervals.
    timer: u64,
}

fn with_profiler<R>(action: impl FnOnce(&mut Profiler) -> R) -> R {
    let _running = fork::hold_off();
    action(PROFILER.lock().get_or_insert_default())
}

/// The time since the profiler was first used.
fn now() -> Duration {
    static ORIGIN: OnceLock<Instant> = OnceLock::new();
    ORIGIN.get_or_init(Instant::now).elapsed()
}

impl Profiler {
    /// Puts the settings and the state into effect.
    fn apply(&self) {
        let is_on = self.is_running && !self.is_paused;
        RECORDED.store(if is_on { self.config.subjects | Subject::USER } else { 0 }, Relaxed);
    }

    fn dump(&mut self) -> Result<()> {
        self.trace.as_mut().map_or(Ok(()), |trace| trace.write(&self.config.path))
    }

    fn restart_timer(&mut self) -> Result<()> {
        self.timer += 1;
        let (timer, period) = (self.timer, self.config.dump_period);
        let Some(period) = period.filter(|_| self.trace.is_some()) else { return Ok(()) };
        // After a failure the events stay pending, so the user's own dump reports it.
        let tick = move |profiler: &mut Self| profiler.timer == timer && profiler.dump().is_ok();
        std::thread::Builder::new().name("remx-profiler".into()).spawn(move || {
            std::thread::sleep(period);
            while with_profiler(tick) {
                std::thread::sleep(period);
            }
        })?;
        Ok(())
    }

    fn total(&mut self, label: Label, unit: Unit, value: f64) {
        if let Some(totals) = &mut self.totals {
            totals.add(label.category, label.name, unit, value);
        }
    }
}

fn install_handlers() {
    extern "C" fn at_exit() {
        if let Err(error) = with_profiler(Profiler::dump) {
            remx_registry::warn(error.message());
        }
    }
    /// The parent's trace is not the child's to write.
    extern "C" fn in_child() {
        RECORDED.store(0, Relaxed);
        std::mem::forget(PROFILER.try_lock().map(|mut profiler| profiler.take()));
    }
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        remx_platform::process::at_exit(at_exit);
        // SAFETY: `fork` waits until the lock is free.
        unsafe { remx_platform::process::at_fork(None, None, in_child) };
    });
}

/// Replaces all settings. Events that have not been dumped go to the new file.
pub fn configure(config: Config) -> Result<()> {
    install_handlers();
    with_profiler(|profiler| {
        profiler.totals = config.keeps_totals.then(|| profiler.totals.take().unwrap_or_default());
        if let Some(trace) = &mut profiler.trace
            && config.path != profiler.config.path
        {
            trace.leave_file();
        }
        profiler.config = config;
        profiler.apply();
        profiler.restart_timer()
    })
}

pub fn set_running(is_running: bool) -> Result<()> {
    install_handlers();
    with_profiler(|profiler| {
        (profiler.is_running, profiler.is_paused) = (is_running, false);
        profiler.has_run |= is_running;
        profiler.apply();
        if is_running && profiler.trace.is_none() {
            profiler.trace = Some(Trace::default());
            profiler.restart_timer()?;
        }
        Ok(())
    })
}

pub fn set_paused(is_paused: bool) {
    with_profiler(|profiler| {
        profiler.is_paused = is_paused;
        profiler.apply();
    });
}

/// Adds the new events to the file. Once it is `finished`, the next run starts the file anew.
pub fn dump(finished: bool) -> Result<()> {
    with_profiler(|profiler| {
        ensure!(profiler.has_run, "the profiler has not run, so there is nothing to dump");
        profiler.dump()?;
        if finished {
            profiler.trace = None;
            profiler.restart_timer()?;
        }
        Ok(())
    })
}

/// The totals so far. It is empty unless the settings ask for them.
pub fn report(format: Format, order: Order, reset: bool) -> String {
    with_profiler(|profiler| {
        let Some(totals) = &mut profiler.totals else { return String::new() };
        let report = totals.report(format, order);
        if reset {
            *totals = Totals::default();
        }
        report
    })
}

/// Starts the profiler if `MXNET_PROFILER_AUTOSTART` says so.
pub fn autostart() -> Result<()> {
    if !remx_abi::environment_switch("MXNET_PROFILER_AUTOSTART", false) {
        return Ok(());
    }
    let mut config = Config::default();
    if !remx_abi::environment_switch("MXNET_PROFILER_MODE", true) {
        config.subjects = Subject::SYMBOLIC;
    }
    configure(config)?;
    set_running(true)
}
