//! The command line, and starting the profiler as it asks.

use spin::Once;

use crate::println;
use crate::profiling::{self, SAMPLER};
use crate::timer::Source;

pub(crate) static COMMAND_LINE: Once<&str> = Once::new();

/// The value of `name=value`.
pub fn text(name: &str) -> Option<&'static str> {
    let mut options = COMMAND_LINE.get()?.split(' ').filter_map(|word| word.split_once('='));
    options.find(|(key, _)| *key == name).map(|(_, value)| value)
}

/// The same, for a number in decimal or after `0x`.
pub fn number(name: &str) -> Option<usize> {
    let text = text(name)?;
    let parsed =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| usize::from_str_radix(hex, 16));
    Some(parsed.unwrap_or_else(|_| panic!("{name}= takes a number, not {text}")))
}

/// The interrupt that `way=` names, if it names one.
pub fn source() -> Option<Source> {
    match text("way") {
        None | Some("thread") => None,
        Some("timer") => Some(Source::Timer),
        Some("unmaskable") => Some(Source::Unmaskable),
        Some(other) => panic!("way= takes thread, timer or unmaskable, not {other}"),
    }
}

/// Starts sampling by `way=`, with `seed=`. It stops after `samples=`, and dumps at exit.
pub fn start_profiler(default_samples: usize) {
    let samples = number("samples").unwrap_or(default_samples);
    let config =
        profiling::timer_config().stop_after(samples).seed(number("seed").unwrap_or(0) as u32);
    let (started, from) = match source() {
        Some(source) => (profiling::start_from_timer(source, config), "interrupt handler"),
        None => (SAMPLER.init(config), "profiler thread"),
    };
    started.unwrap_or_else(|error| panic!("cannot start the profiler: {error}"));
    println!("taking {samples} samples from the {from}");
}
