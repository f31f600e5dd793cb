//! The profiler's settings.

use std::path::PathBuf;
use std::time::Duration;

use remx_abi::{Result, bail, error};

/// What can be recorded, as bits.
pub(super) struct Subject;

impl Subject {
    pub const SYMBOLIC: u8 = 1;
    pub const IMPERATIVE: u8 = 2;
    pub const API: u8 = 4;
    pub const MEMORY: u8 = 8;
    /// Tasks, frames, events, counters and markers, which no setting turns off.
    pub const USER: u8 = 16;
    const ALL: u8 = Self::SYMBOLIC | Self::IMPERATIVE | Self::API | Self::MEMORY;
}

pub struct Config {
    pub(super) subjects: u8,
    pub(crate) path: PathBuf,
    /// None if the file is written only on request and at exit.
    pub(super) dump_period: Option<Duration>,
    pub(super) keeps_totals: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            subjects: Subject::ALL,
            path: "profile.json".into(),
            dump_period: None,
            keeps_totals: false,
        }
    }
}

fn flag(text: &str) -> Result<bool> {
    remx_abi::parse_switch(text).ok_or_else(|| remx_abi::error!("expected a boolean"))
}

fn period(text: &str) -> Result<Duration> {
    let period = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    period.filter(|period| !period.is_zero()).ok_or_else(|| error!("expected seconds above 0"))
}

impl Config {
    /// A setting that is not given has its default.
    pub fn parse(settings: &[(&str, &str)]) -> Result<Self> {
        let mut config = Self { dump_period: Some(Duration::from_secs(1)), ..Self::default() };
        let (mut is_all, mut is_continuous) = (false, true);
        for &(key, text) in settings {
            let mut leave_out_unless = |subject: u8| {
                flag(text).map(|is_wanted| config.subjects &= if is_wanted { !0 } else { !subject })
            };
            let outcome = match key {
                "profile_symbolic" => leave_out_unless(Subject::SYMBOLIC),
                "profile_imperative" => leave_out_unless(Subject::IMPERATIVE),
                "profile_api" => leave_out_unless(Subject::API),
                "profile_memory" => leave_out_unless(Subject::MEMORY),
                "profile_all" => flag(text).map(|on| is_all = on),
                "aggregate_stats" => flag(text).map(|on| config.keeps_totals = on),
                "continuous_dump" => flag(text).map(|on| is_continuous = on),
                "dump_period" => period(text).map(|period| config.dump_period = Some(period)),
                "filename" => {
                    config.path = text.into();
                    Ok(())
                }
                "profile_process" if matches!(text, "worker" | "server") => Ok(()),
                "profile_process" => Err(error!("expected worker or server")),
                _ => bail!("the profiler has no setting '{key}'"),
            };
            outcome.map_err(|error| {
                error.within(format_args!("the profiler's setting {key} cannot be '{text}'"))
            })?;
        }
        config.subjects |= if is_all { Subject::ALL } else { 0 };
        config.dump_period.take_if(|_| !is_continuous);
        Ok(config)
    }
}
