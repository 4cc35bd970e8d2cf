//! Noticing that a command built the program which it then ran, as `cargo run` does.

use std::fs;

use crate::model::dump::Dump;
use crate::model::dumps::Dumps;
use crate::model::units::percent;
use crate::model::warning::Warning;

/// A program with less than this percentage of the samples is only a tool of the build.
const LEAST_PERCENT: f64 = 1.0;

/// For the dumps of a run that has just been recorded.
pub fn notice(dumps: &Dumps) -> Option<Warning> {
    let began = dumps.began?;
    let is_new = |dump: &&Dump| {
        let file = dump.layout.first_module.as_ref().and_then(|of| fs::metadata(&of.path).ok());
        dump.process().is_some() && file.and_then(|of| of.modified().ok()) > Some(began)
    };
    let (mut built, others): (Vec<&Dump>, Vec<&Dump>) = dumps.used().partition(is_new);
    built.sort_by_key(|dump| dump.began());
    let last = built.last()?;
    let (before, after): (Vec<&Dump>, Vec<&Dump>) =
        others.into_iter().partition(|dump| dump.began() < last.began());
    let samples = |dumps: &[&Dump]| dumps.iter().map(|dump| dump.samples[0] as f64).sum::<f64>();
    let [before, own, after] = [&before, &built, &after].map(|dumps| samples(dumps));
    let is_notable = |part: f64| percent(part, before + own + after) >= LEAST_PERCENT;
    let names = built.iter().rev().filter_map(|dump| Some(dump.process()?.executable.to_string()));
    let programs = crate::Set::from_iter(names).into_iter().collect();
    (is_notable(before) && is_notable(own) && own > after)
        .then_some(Warning::BuiltFirst { programs })
}
