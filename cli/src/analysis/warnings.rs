//! What makes a profile less than it seems: one line each, which says how to fix it.

use tickprof::format::Flags;

use super::advice::Advice;
use super::filter::Selection;
use super::missed_ticks::Cause;
use crate::model::dumps::Usage;
use crate::model::profile::{CUT, Measure};
use crate::model::summary::Summary;
use crate::model::summary::counts::{Counts, Reason};
use crate::model::summary::setting::Stop;
use crate::model::tally::Z_95;
use crate::model::units::{counted, duration, percent, thousands};
use crate::model::warning::Warning;

/// With fewer, a share can be five points off.
const ENOUGH_SAMPLES: f64 = 400.0;
/// The percentage of samples, ticks or time whose absence can change a profile's shape.
const HEAVY: f64 = 5.0;
/// The percentage of cut stacks that shows in a flame graph.
const VISIBLE: f64 = 1.0;

pub fn collect<const N: usize>(checks: [(&'static str, Option<String>); N]) -> Vec<Warning> {
    checks.into_iter().filter_map(|(kind, message)| Some(Warning::new(kind, message?))).collect()
}

/// What can be told without names, but for the `cause` of missed ticks.
pub fn about_dumps(summary: &Summary, cause: &Cause) -> Vec<Warning> {
    let mut warnings = Vec::from_iter(summary.emulator.iter().flat_map(super::emulator::warnings));
    warnings.extend(about_input(summary));
    let names_refused = (summary.names_refused > 0).then(|| {
        let refused = counted(summary.names_refused, "record");
        let fix = Advice::new(summary).longer_queue("names_kib");
        format!("{refused} of names, modules or code did not fit: {fix}")
    });
    warnings.extend(collect([
        ("heavy_loss", heavy_loss(summary, Measure::Time)),
        ("heavy_loss", heavy_loss(summary, Measure::Bytes)),
        ("ticks_missed", ticks_missed(summary, cause)),
        ("stopped_early", stopped_early(summary)),
        ("unsampled_time", unsampled_time(summary)),
        ("names_refused", names_refused),
    ]));
    warnings
}

pub fn about_events(summary: &Summary) -> Vec<Warning> {
    [about_input(summary), collect([("events_refused", events_refused(summary))])].concat()
}

/// All that a reader of these samples should know.
pub fn about_selection(selection: &Selection<'_>) -> Vec<Warning> {
    let profile = selection.profile;
    // Events were kept only if the view depends on them.
    let refused = events_refused(&profile.summary).filter(|_| !profile.events.is_empty());
    let own = collect([
        ("cut_stacks", cut_stacks(selection)),
        ("few_samples", few_samples(selection)),
        ("events_refused", refused),
    ]);
    [&profile.warnings[..], &own].concat()
}

pub fn about_timeline(selection: &Selection<'_>) -> Option<Warning> {
    let message = format!(
        "samples without a time are laid end to end, so their order on the timeline means nothing: {}",
        Advice::new(&selection.profile.summary).times()
    );
    let untimed = (selection.chosen.iter())
        .any(|chosen| chosen.seconds.is_none() && !chosen.entry.context.is_unsampled);
    untimed.then(|| Warning::new("no_times", message))
}

/// The likely reason for a dump without samples, and its fix.
pub fn why_empty(summary: &Summary) -> String {
    let advice = Advice::new(summary);
    main_loss(&summary.time).map_or_else(|| advice.first_samples(), |reason| advice.on_loss(reason))
}

fn about_input(summary: &Summary) -> Vec<Warning> {
    let advice = Advice::new(summary);
    let lost_lines = summary.damaged_lines - summary.repeated_lines;
    let damaged = (lost_lines > 0).then(|| {
        format!(
            "{} of the dump's {} lines arrived damaged or not at all: {}",
            thousands(lost_lines),
            thousands(summary.lines.saturating_add(lost_lines)),
            advice.whole_lines()
        )
    });
    let cut_short = summary.cut_short.then(|| {
        let fix = advice.on_missing_end();
        format!("the dump is cut short, so the end of the run may be missing: {fix}")
    });
    let duplicate = summary.dumps.iter().find(|dump| dump.usage == Usage::Duplicate).map(|dump| {
        format!(
            "dump {} of {} repeats another, in whole or in part: only the fullest copy is read",
            dump.number, dump.file
        )
    });
    let empty = summary.empty_files.first().map(|file| match summary.empty_files.len() {
        1 => format!("{file} is empty, and is left out: its program wrote nothing before it ended"),
        all => format!(
            "{all} files such as {file} are empty, and are left out: their programs wrote nothing"
        ),
    });
    collect([
        ("empty_file", empty),
        ("several_dumps", several_dumps(summary)),
        ("duplicate_dump", duplicate),
        ("cut_short", cut_short),
        ("damaged_lines", damaged),
    ])
}

fn several_dumps(summary: &Summary) -> Option<String> {
    summary.dumps.chunk_by(|a, b| a.number < b.number).find_map(|dumps| {
        let (file, count) = (&dumps[0].file, dumps.len());
        let used = Vec::from_iter(dumps.iter().filter(|dump| dump.used));
        if used.windows(2).any(|pair| !pair[0].drained && !pair[1].continues && !pair[1].recorded) {
            return Some(format!(
                "dumps from one boot can hold the same samples, since `dump` keeps them: merge \
                 those of {file} only if they are of different boots"
            ));
        }
        let had_to_choose = dumps.iter().any(|dump| !dump.is_empty && dump.usage == Usage::Unused);
        let latest = dumps.iter().find(|dump| dump.usage == Usage::Latest && had_to_choose)?.number;
        Some(format!(
            "{file} has {count} dumps and this is number {latest}: pick another with --dump N, \
             or in a diff with --old-dump and --new-dump"
        ))
    })
}

/// Samples dropped in a phase are gone by the program's own choice.
fn unwanted_losses(counts: &Counts) -> impl Iterator<Item = (Reason, u64)> {
    let losses = counts.lost_by_reason.iter().map(|(&reason, &lost)| (reason, lost));
    losses.filter(|&(reason, lost)| reason != Reason::Phase && lost > 0)
}

fn main_loss(counts: &Counts) -> Option<Reason> {
    unwanted_losses(counts).max_by_key(|&(_, lost)| lost).map(|(reason, _)| reason)
}

fn heavy_loss(summary: &Summary, measure: Measure) -> Option<String> {
    let counts = summary.counts(measure);
    let what = if measure == Measure::Time { "samples" } else { "allocation samples" };
    let lost: f64 = unwanted_losses(counts).map(|(_, lost)| lost as f64).sum();
    let share = percent(lost, counts.taken as f64);
    let reason = main_loss(counts)?;
    let unused =
        unused_cpus(summary).filter(|_| matches!(reason, Reason::Overwritten | Reason::Full));
    let fix = unused.unwrap_or_else(|| Advice::new(summary).about(measure).on_loss(reason));
    (share >= HEAVY).then(|| format!("{share:.0}% of the {what} were lost: {fix}"))
}

fn stopped_early(summary: &Summary) -> Option<String> {
    let is_told = heavy_loss(summary, Measure::Time).is_some();
    let unused =
        unused_cpus(summary).filter(|_| summary.stopped == Some(Stop::Full) && !is_told)?;
    Some(format!("sampling stopped when its memory was full: {unused}"))
}

/// Memory is shared evenly between the CPUs that were configured, whether they run or not.
fn unused_cpus(summary: &Summary) -> Option<String> {
    // A CPU's samples stand together, so a damaged log can lack them all.
    let (configured, used) = (
        summary.cpus_configured.filter(|_| summary.whole && summary.emulator.is_none())?,
        summary.cpus.len() as u64,
    );
    let unused = configured.checked_sub(used).filter(|&unused| unused > 0 && used > 0)?;
    let ids = summary.cpus.iter().map(|cpu| cpu.id.min(configured));
    let gaps = [0]
        .into_iter()
        .chain(ids.clone().map(|id| id.saturating_add(1)))
        .zip(ids.chain([configured]));
    let gaps = gaps.filter(|(first, end)| first < end).map(|(first, end)| match end - 1 {
        last if last == first => first.to_string(),
        last => format!("{first} to {last}"),
    });
    let renumber =
        if summary.cpus.last()?.id < used { "" } else { "number the others from 0 and " };
    let advice = Advice::new(summary);
    Some(format!(
        "CPU{} {} took no sample yet held {:.0}% of the memory; {renumber}set {} to {used}, or {}",
        if unused == 1 { "" } else { "s" },
        Vec::from_iter(gaps).join(", "),
        percent(unused as f64, configured as f64),
        advice.setting("cpus"),
        advice.more_memory()
    ))
}

fn ticks_missed(summary: &Summary, cause: &Cause) -> Option<String> {
    const STARVED: &str = "the host starved the emulator, so free a core for it or lower the rate";
    let (missed, due) = summary.ticks_missed.zip(summary.ticks_due)?;
    let share = percent(missed as f64, due as f64);
    let [rate, clock] = ["rate", "clock_hz"].map(|name| Advice::new(summary).setting(name));
    let settings = format!("check that {rate} and {clock} are true");
    let why = match cause {
        _ if summary.flags["masked"] > 0 => {
            format!(
                ", from a timer that nothing holds back: most likely {STARVED}; else {settings}"
            )
        }
        Cause::Masked(function) => format!(
            " while interrupts were off, most of all until {function} turned them on: sample from \
             an NMI, an FIQ or RISC-V's machine timer"
        ),
        Cause::NotMasked => format!(
            ", and the gaps end anywhere in the code: most likely {STARVED}; else a trap handler \
             ran that long, or {settings}"
        ),
        Cause::Unknown => format!(
            ": either {STARVED}, or the kernel held them back, which an NMI or FIQ gets past; a \
             report with --elf tells which"
        ),
    };
    (share >= HEAVY).then(|| {
        format!(
            "about {} of {} ticks ({share:.0}%) never arrived{why}",
            thousands(missed),
            thousands(due)
        )
    })
}

fn cut_stacks(selection: &Selection<'_>) -> Option<String> {
    let share = percent(selection.flagged(CUT).weight, selection.total.weight);
    let weight = |flag: &Flags| selection.flagged(*flag).weight;
    let main =
        CUT.iter().max_by(|a, b| weight(a).total_cmp(&weight(b))).filter(|_| share >= VISIBLE)?;
    let catalog = &selection.profile.catalog;
    let cut = selection.chosen.iter().filter(|chosen| chosen.entry.context.flags.contains(main));
    let depth = cut.map(|chosen| catalog.all_calls(chosen.entry.stack).count()).max().unwrap_or(0);
    let why = Advice::new(&selection.profile.summary).on_cut_stacks(main, depth);
    Some(format!("{share:.0}% of the stacks did not reach their root, and begin with {why}"))
}

fn unsampled_time(summary: &Summary) -> Option<String> {
    let unsampled = summary.unsampled_microseconds as f64 / 1e6;
    let sampled = summary.weight as f64 * summary.seconds_per_weight()?;
    let share = percent(unsampled, unsampled + sampled);
    let cause = Advice::new(summary).on_unsampled_time();
    (share >= HEAVY).then(|| {
        format!(
            "{} of {} time ({share:.0}%) is in no sample, from {cause}; `tickprof \
             info` lists them",
            duration(unsampled),
            if summary.is_wall_time() { "wall" } else { "CPU" }
        )
    })
}

fn events_refused(summary: &Summary) -> Option<String> {
    (summary.events_refused > 0).then(|| {
        format!(
            "{} did not fit, and a lost boundary joins two frames: {}",
            counted(summary.events_refused, "event"),
            Advice::new(summary).longer_queue("events_kib")
        )
    })
}

fn few_samples(selection: &Selection<'_>) -> Option<String> {
    let sampled = selection.sampled();
    let (samples, effective) = (sampled.samples, sampled.effective_samples());
    if samples == 0 {
        return Some(match selection.idle_left_out.samples {
            0 => format!("there are no samples: {}", why_empty(&selection.profile.summary)),
            _ => "every sample is idle: add --idle include, or profile under load".to_owned(),
        });
    }
    (effective < ENOUGH_SAMPLES).then(|| {
        let uneven = if effective < 0.8 * samples as f64 { " of uneven weight" } else { "" };
        let summary = &selection.profile.summary;
        let is_range = selection.seconds < summary.duration_seconds;
        let fix = Advice::new(summary).about(selection.measure).more_samples(is_range);
        format!(
            "with only {}{uneven}, shares can be {:.0} points off: {fix}",
            counted(samples, "sample"),
            Z_95 * 50.0 / (effective + 4.0).sqrt()
        )
    })
}
