//! The settings of one run: the program's choices, with the environment's where it has made none.

use core::ops::RangeInclusive;
use std::env;
use std::string::{String, ToString};

use super::output::Lineage;
use super::recording::Recording;
use crate::hosted::capture::{OwnWalker, PoolSize};
use crate::hosted::error::Error;
use crate::hosted::internals::{self, MAX_DEPTH};
use crate::hosted::modules::Unwinding;
use crate::hosted::os::{Native, PLATFORM, SourceSettings, System};
use crate::hosted::platform::{Clock, Source};
use crate::{Config, Store, WhenFull};

const RATES: &str = "a whole number of samples a second from 1 to 10000";
/// How deep a stack is followed for the cold end that a counted stack keeps.
const MOST_COUNTED_FRAMES: usize = 4096;

/// What a builder has been told.
#[derive(Default)]
pub struct Choices {
    pub rate: Option<u32>,
    pub clock: Option<Clock>,
    pub source: Option<Source>,
    pub signal: Option<i32>,
    pub depth: Option<usize>,
    pub stack_kib: Option<usize>,
    pub in_memory_kib: Option<usize>,
    pub when_full: WhenFull,
    pub store: Store,
    pub paused: bool,
    pub stop_after: Option<usize>,
    pub allocation_interval: u32,
    pub flush_on_signals: Option<bool>,
    pub scan_stacks: bool,
    pub walker: Option<OwnWalker>,
}

pub struct Settings {
    pub clock: Clock,
    /// Whether samples are written as they come, or kept until asked for.
    pub streams: bool,
    pub samples_allocations: bool,
    pub(super) source: SourceSettings,
    pub(super) memory_bytes: usize,
    pub(super) pool: PoolSize,
    pub(super) unwinding: Unwinding,
    pub(super) flush_on_signals: bool,
    pub(super) walker: Option<OwnWalker>,
    pub(super) core: Config<'static>,
    pub lineage: Lineage,
    pub(super) recording: Option<&'static Recording>,
    pub(super) process: u32,
}

pub fn check_rate(rate: u32) -> Result<u32, Error> {
    within("rate", rate as usize, 1..=10_000, RATES).map(|_| rate)
}

fn within(
    name: &'static str,
    value: usize,
    range: RangeInclusive<usize>,
    expected: &'static str,
) -> Result<usize, Error> {
    if range.contains(&value) { Ok(value) } else { Err(Error::setting(name, value, expected)) }
}

/// The text of a variable. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_string();
    (!value.is_empty()).then_some(value)
}

/// `given`, or what `parse` makes of the variable.
fn given_or<T>(
    given: Option<T>,
    name: &'static str,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    let Some(text) = variable(name).filter(|_| given.is_none()) else { return Ok(given) };
    parse(&text).map(Some).ok_or_else(|| Error::setting(name, text, expected))
}

fn number(range: RangeInclusive<usize>) -> impl FnOnce(&str) -> Option<usize> {
    move |text| text.parse().ok().filter(|number| range.contains(number))
}

fn one_of<T: Copy, const N: usize>(choices: [(&str, T); N]) -> impl FnOnce(&str) -> Option<T> {
    move |text| {
        choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|choice| choice.1)
    }
}

fn switch(given: Option<bool>, name: &'static str) -> Result<bool, Error> {
    Ok(given_or(given, name, "0 or 1", one_of([("0", false), ("1", true)]))?.unwrap_or(false))
}

fn source(choices: &Choices) -> Result<SourceSettings, Error> {
    let sources = [
        ("auto", Source::Auto),
        ("events", Source::Events),
        ("timers", Source::Timers),
        ("signals", Source::Signals),
    ];
    let expected = "auto, events, timers or signals";
    let source = given_or(choices.source, "TICKPROF_SOURCE", expected, one_of(sources))?;
    let signal = match choices.signal {
        Some(signal) => Some(("signal", signal.to_string())),
        None => variable("TICKPROF_SIGNAL").map(|text| ("TICKPROF_SIGNAL", text)),
    };
    let signal = signal.map(|(name, text)| Native::parse_signal(name, &text)).transpose()?;
    Ok(SourceSettings { source: source.unwrap_or_default(), signal })
}

impl Settings {
    pub(super) fn resolve(
        choices: &Choices,
        lineage: Lineage,
        recording: Option<&'static Recording>,
    ) -> Result<Self, Error> {
        const STACK_SIZES: &str = "a whole number of KiB from 4 to 8192";
        let rate = choices.rate.map(check_rate).transpose()?.map(|rate| rate as usize);
        let rate =
            given_or(rate, "TICKPROF_RATE", RATES, number(1..=10_000))?.unwrap_or(1000) as u32;
        let clocks = one_of([("cpu", Clock::Cpu), ("wall", Clock::Wall)]);
        let clock =
            given_or(choices.clock, "TICKPROF_CLOCK", "cpu or wall", clocks)?.unwrap_or_default();
        let depths = "a whole number of frames from 1 to 2048";
        let depth = given_or(choices.depth, "TICKPROF_DEPTH", depths, number(1..=MAX_DEPTH))?;
        let depth = depth.unwrap_or(MAX_DEPTH);
        let stack_kib =
            given_or(choices.stack_kib, "TICKPROF_STACK_KIB", STACK_SIZES, number(4..=8192))?;
        let stack_kib = within("stack_kib", stack_kib.unwrap_or(64), 4..=8192, STACK_SIZES)?;

        let is_counted = choices.store == Store::Counted;
        let check_kept = |kib| within("in_memory_kib", kib, 256..=1 << 24, "from 256 to 16777216");
        let kept_kib =
            choices.in_memory_kib.or(is_counted.then_some(8192)).map(check_kept).transpose()?;
        // Pages count only once they are touched, so queues that are never drained can be large.
        let (samples_kib, events_kib, names_kib) =
            kept_kib.map_or((512, 256, 512), |kib| (kib, 4096, 8192));
        let rings = if choices.allocation_interval > 0 { 2 } else { 1 };
        let core = Config::new()
            .rate(rate)
            .depth(depth)
            .store(choices.store)
            .when_full(if kept_kib.is_some() { choices.when_full } else { WhenFull::Refuse })
            .paused(choices.paused)
            .allocation_interval(choices.allocation_interval)
            .events_kib(events_kib)
            .names_kib(names_kib);
        let core = choices.stop_after.map_or(core, |samples| core.stop_after(samples));
        let process = std::process::id();
        let seed = internals::fold(process, PLATFORM.now().0 as usize);
        let core = internals::hosted_config(core, Native::KIND, clock == Clock::Wall, seed)?;
        Ok(Self {
            clock,
            streams: kept_kib.is_none(),
            samples_allocations: choices.allocation_interval > 0,
            source: source(choices)?,
            memory_bytes: (4 + rings * samples_kib + events_kib + names_kib) * 1024,
            pool: PoolSize {
                rate,
                stack_kib,
                frames: choices.walker.map_or(0, |walker| walker.words(depth)),
            },
            unwinding: Unwinding {
                most_frames: if is_counted { MOST_COUNTED_FRAMES } else { depth },
                scan_stacks: choices.scan_stacks,
                has_interpreter: choices.walker.is_some_and(OwnWalker::is_interpreter),
            },
            flush_on_signals: switch(choices.flush_on_signals, "TICKPROF_FLUSH_ON_SIGNALS")?,
            walker: choices.walker,
            core,
            lineage,
            recording,
            process,
        })
    }
}
