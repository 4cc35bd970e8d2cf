//! What naming each dump found, as warnings about all of them.

use crate::Map;
use crate::model::summary::{DumpSummary, Summary};
use crate::model::units::percent;
use crate::model::warning::Warning;
use crate::symbols::{Finding, FindingKind};

/// A share of a smaller part of the profile than this is not worth a warning.
const LEAST_PERCENT: f64 = 5.0;

/// `findings` has a list for each dump that is used. A share in one is of that dump alone, so the
/// warning names the dump: the heaviest of those that say the same.
pub fn warnings(summary: &Summary, findings: Vec<Vec<Finding>>) -> Vec<Warning> {
    let is_merged = findings.len() > 1;
    let mut alike: Map<_, Vec<(&DumpSummary, String)>> = Map::default();
    for (dump, findings) in summary.dumps.iter().filter(|dump| dump.used).zip(findings) {
        for Finding { kind, message } in findings.into_iter().filter_map(|of| fitted(summary, of)) {
            let key = (kind, without_share(&message));
            alike.entry(key).or_default().push((dump, message));
        }
    }
    let all = summary.time.samples as f64;
    let mut warnings = Vec::new();
    for ((kind, plain), dumps) in alike {
        let samples: f64 = dumps.iter().map(|(dump, _)| dump.samples as f64).sum();
        let more = match dumps.len() - 1 {
            0 => String::new(),
            more => format!(" (and likewise in {more} more)"),
        };
        let Some((dump, mut message)) = dumps.into_iter().max_by_key(|of| of.0.samples) else {
            continue;
        };
        if is_merged && message != plain {
            if all > 0.0 && percent(samples, all) < LEAST_PERCENT {
                continue;
            }
            message = match dump.process_name.as_ref().zip(dump.process_id) {
                Some((name, id)) => format!("in process {name} ({id}){more}: {message}"),
                None => format!("in dump {} of {}{more}: {message}", dump.number, dump.file),
            };
        }
        warnings.push(Warning::new(kind.name(), message));
    }
    warnings
}

/// From outside, code with interrupts off is sampled like any other, and a stack is unwound only
/// with the files that `record` was given.
fn fitted(summary: &Summary, finding: Finding) -> Option<Finding> {
    let Finding { kind, message } = &finding;
    match kind {
        _ if summary.emulator.is_none() => Some(finding),
        FindingKind::InterruptsOff => None,
        FindingKind::ForeignCode => {
            let (fact, _) = message.split_once(';').unwrap_or((message, ""));
            let message = format!("{fact}; record again with that code's file as --elf");
            Some(Finding { message, ..finding })
        }
        _ => Some(finding),
    }
}

fn without_share(message: &str) -> String {
    match message.split_once('%') {
        Some((before, after)) => format!("{}{after}", before.trim_end_matches(char::is_numeric)),
        None => message.to_owned(),
    }
}
