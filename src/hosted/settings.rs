//! The settings of one run: the builder's, with the environment's where it has none.

use core::str::FromStr;
use std::env;
use std::string::{String, ToString};

use super::capture::OwnWalker;
use super::{Builder, Error, os};
use crate::{Config, Store, WhenFull, format};

const RATES: &str = "a whole number of samples a second from 1 to 10000";

/// What samples are spread evenly over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// CPU time, that in system calls included. A blocked thread is neither charged nor woken.
    #[default]
    Cpu,
    /// Real time. A blocked thread shows where it waits.
    Wall,
}

pub(super) struct Settings {
    pub(super) clock: Clock,
    pub(super) stack_bytes: usize,
    /// Whether samples are written as they come, or kept until asked for.
    pub(super) streams: bool,
    pub(super) memory_bytes: usize,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux sends signals"))]
    pub(super) signal: i32,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux sends signals"))]
    pub(super) timers_only: bool,
    pub(super) flush_on_signals: bool,
    pub(super) scan_stacks: bool,
    pub(super) walker: Option<OwnWalker>,
    pub(super) core: Config<'static>,
}

pub(super) fn check_rate(name: &'static str, rate: u32) -> Result<u32, Error> {
    if (1..=10_000).contains(&rate) { Ok(rate) } else { Err(Error::setting(name, rate, RATES)) }
}

/// The text of a variable. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_string();
    (!value.is_empty()).then_some(value)
}

fn parsed<T: FromStr>(name: &'static str, expected: &'static str) -> Result<Option<T>, Error> {
    variable(name)
        .map(|text| text.parse().map_err(|_| Error::setting(name, &text, expected)))
        .transpose()
}

fn switch(given: Option<bool>, name: &'static str) -> Result<bool, Error> {
    match (given, variable(name).as_deref()) {
        (Some(given), _) => Ok(given),
        (None, None | Some("0")) => Ok(false),
        (None, Some("1")) => Ok(true),
        (None, Some(other)) => Err(Error::setting(name, other, "0 or 1")),
    }
}

fn rate(given: Option<u32>) -> Result<u32, Error> {
    match given {
        Some(rate) => check_rate("rate", rate),
        None => check_rate("TICKPROF_RATE", parsed("TICKPROF_RATE", RATES)?.unwrap_or(1000)),
    }
}

fn clock(given: Option<Clock>) -> Result<Clock, Error> {
    match (given, variable("TICKPROF_CLOCK")) {
        (Some(given), _) => Ok(given),
        (None, None) => Ok(Clock::Cpu),
        (None, Some(text)) if text.eq_ignore_ascii_case("cpu") => Ok(Clock::Cpu),
        (None, Some(text)) if text.eq_ignore_ascii_case("wall") => Ok(Clock::Wall),
        (None, Some(text)) => Err(Error::setting("TICKPROF_CLOCK", text, "cpu or wall")),
    }
}

fn signal(given: Option<i32>) -> Result<i32, Error> {
    match given {
        Some(signal) => os::choose_signal("signal", Some(&signal.to_string())),
        None => os::choose_signal("TICKPROF_SIGNAL", variable("TICKPROF_SIGNAL").as_deref()),
    }
}

impl Settings {
    pub(super) fn resolve(builder: &Builder) -> Result<Self, Error> {
        let clock = clock(builder.clock)?;
        let timers_only = switch(builder.timers_only, "TICKPROF_TIMERS_ONLY")?
            && os::SYSTEM == format::System::Linux;
        if timers_only && clock == Clock::Wall {
            return Err(Error::setting("the clock", "wall", "cpu when only timers are used"));
        }
        if !(4..=8192).contains(&builder.stack_kib) {
            return Err(Error::setting("stack_kib", builder.stack_kib, "from 4 to 8192"));
        }
        let counted = builder.core.store == Store::Counted;
        let kept_kib = builder.in_memory_kib.or(counted.then_some(8192));
        if let Some(kib) = kept_kib.filter(|kib| !(256..=1 << 24).contains(kib)) {
            return Err(Error::setting("in_memory_kib", kib, "from 256 to 16777216"));
        }
        // Pages count only once they are touched, so queues that are never drained can be large.
        let (samples_kib, events_kib, names_kib) =
            kept_kib.map_or((512, 256, 512), |kib| (kib, 4096, 8192));
        let streams = if builder.core.allocation_interval > 0 { 2 } else { 1 };
        let mut core =
            builder.core.rate(rate(builder.rate)?).events_kib(events_kib).names_kib(names_kib);
        if kept_kib.is_none() {
            core = core.when_full(WhenFull::Refuse);
        }
        core.check()?;
        (core.way_in, core.system, core.clock_hz) =
            (format::WayIn::ProfilerThread, os::SYSTEM, 1_000_000_000);
        core.clock = if clock == Clock::Cpu { format::Clock::Cpu } else { format::Clock::Wall };
        core.process = std::process::id();
        Ok(Self {
            clock,
            stack_bytes: builder.stack_kib * 1024,
            streams: kept_kib.is_none(),
            memory_bytes: (4 + streams * samples_kib + events_kib + names_kib) * 1024,
            signal: signal(builder.signal)?,
            timers_only,
            flush_on_signals: switch(builder.flush_on_signals, "TICKPROF_FLUSH_ON_SIGNALS")?,
            scan_stacks: builder.scan_stacks,
            walker: builder.walker,
            core,
        })
    }
}
