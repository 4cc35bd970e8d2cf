//! What a recording says of its counts of instructions, and of its window.

use serde::Serialize;
use tickprof::format;

use crate::Set;
use crate::model::dump::Dump;
use crate::model::dumps::Dumps;
use crate::model::warning::Variation;

#[derive(Clone, Serialize)]
pub struct Counting {
    pub instructions: u64,
    /// False if counts are missing, as when the recorder was killed.
    pub exact: bool,
    /// Whether another run can be expected to have the same counts.
    pub repeats: bool,
    pub varies_by: Vec<Variation>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Window {
    pub start_at: Option<String>,
    pub stop_at: Option<String>,
    pub reached_stop: bool,
}

fn text(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
}

impl Counting {
    /// `None` unless instructions were counted.
    pub fn of(dumps: &Dumps) -> Option<Self> {
        dumps.used().any(Dump::is_counted).then(|| {
            let counts = dumps.used().flat_map(|dump| dump.executed.values().map(|of| of.count));
            let exact = dumps.used().all(|dump| dump.counting.is_some() && dump.lines.damaged == 0);
            let varies_by = Vec::from_iter(Set::from_iter(dumps.used().flat_map(variations)));
            let instructions = counts.fold(0, u64::saturating_add);
            Self { instructions, exact, repeats: exact && varies_by.is_empty(), varies_by }
        })
    }
}

fn variations(dump: &Dump) -> Vec<Variation> {
    let Some(counting) = &dump.counting else { return Vec::new() };
    let has_several = dump.header.as_ref().is_some_and(|header| header.cpus > 1);
    let all = [
        has_several.then_some(Variation::SeveralCpus),
        (!has_several && counting.steady_clock == 0).then_some(Variation::HostClock),
        (counting.typed_input != 0).then_some(Variation::TypedInput),
        text(&counting.changed_disk).map(|path| Variation::ChangedDisk { path }),
        (!has_several && counting.slow_disk != 0).then_some(Variation::SlowDisk),
    ];
    all.into_iter().flatten().collect()
}

impl Window {
    pub fn of(record: &format::Window<'_>) -> Self {
        let (start_at, stop_at) = (text(&record.start), text(&record.stop));
        Self { start_at, stop_at, reached_stop: record.edges_reached >= 2 }
    }
}
