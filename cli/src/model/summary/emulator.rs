//! What a recording of an emulated machine says of the emulator.

use serde::Serialize;
use tickprof::format;

#[derive(Clone, Serialize)]
pub struct Emulator {
    pub version: String,
    /// Its clock counts instructions.
    pub icount: bool,
    /// One thread of the host runs several CPUs in turn.
    pub cpus_take_turns: bool,
    /// The share of the run for which the guest stood still to be sampled.
    pub stopped_percent: f64,
    /// The share of the run for which the CPU that waited most had no core of the host.
    pub starved_percent: f64,
    /// The share of the time for which the host ran the CPUs that no busy sample stands for.
    pub unseen_percent: f64,
    /// Its samples weigh the time for which the guest ran, and not the host's.
    pub knows_run_time: bool,
    pub stops: u64,
    pub disk_requests: u64,
    pub resets: u64,
    /// A file whose addresses held other code than the file does.
    pub wrong_binary: Option<String>,
}

impl Emulator {
    pub fn of(record: &format::Emulator<'_>, knows_run_time: bool) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let percent = |micros: u64| 100.0 * micros as f64 / record.micros.max(1) as f64;
        // A sliver of the run is within what a halted guest costs, and the noise of few samples.
        let unseen = record.ran_micros.saturating_sub(record.seen_micros);
        let unseen = if percent(unseen) < 5.0 { 0 } else { unseen };
        Self {
            version: text(&record.version),
            icount: record.icount != 0,
            cpus_take_turns: record.cpus_take_turns != 0,
            stopped_percent: percent(record.stopped_micros),
            starved_percent: percent(record.starved_micros),
            unseen_percent: 100.0 * unseen as f64 / record.ran_micros.max(1) as f64,
            knows_run_time,
            stops: record.stops,
            disk_requests: record.disk_requests,
            resets: record.resets,
            wrong_binary: Some(text(&record.wrong_binary)).filter(|path| !path.is_empty()),
        }
    }
}
