//! What opens every report: how the profile was taken, and how far to trust it.

use std::io::{self, Write};

use tickprof::format::{Fallback, Flags, SourceKind, System};

use crate::analysis::filter::Selection;
use crate::model::measure::Measure;
use crate::model::profile::{CUT, Context};
use crate::model::summary::counting::Counting;
use crate::model::summary::ending::Stop;
use crate::model::summary::{DumpSummary, Summary};
use crate::model::tally::{Share, Tally};
use crate::model::tokens::{self, Token};
use crate::model::units::{bytes, counted, duration, hertz, percent, thousands};
use crate::render::text::escape;
use crate::render::{FAINT, HEADING};

pub fn write(out: &mut dyn Write, selection: &Selection<'_>) -> io::Result<()> {
    let summary = &selection.profile.summary;
    writeln!(out, "{HEADING}{}{HEADING:#}: {}", escape(&summary.title()), setting(summary))?;
    facts(selection).try_for_each(|(name, text)| write_fact(out, name, Some(text)))
}

/// The lines below the title, each with its name.
pub fn facts(selection: &Selection<'_>) -> impl Iterator<Item = (&'static str, String)> {
    let summary = &selection.profile.summary;
    let made_up = summary.counts(selection.measure).has_made_up();
    let lines = [
        ("source", source(summary)),
        ("counted", count(summary)),
        ("window", window(summary)),
        ("duration", Some(length_and_rates(summary))),
        ("samples", Some(kept_and_lost(summary, selection.measure))),
        ("", made_up.then(|| "the kept ones make up for the lost, in proportion".to_owned())),
        ("stopped", stopped(summary)),
        ("allocated", allocated(selection)),
        ("idle", idle(selection)),
        ("showing", filtered(selection)),
        ("left out", unsampled_left_out(selection)),
        ("of which", breakdown(selection)),
        ("also", also(summary, selection.measure)),
    ];
    lines.into_iter().filter_map(|(name, text)| Some((name, text?)))
}

/// A line of a header, if there is something to say.
pub fn write_fact(out: &mut dyn Write, name: &str, text: Option<String>) -> io::Result<()> {
    text.map_or(Ok(()), |text| writeln!(out, "{FAINT}{name:<10}{FAINT:#}{}", escape(&text)))
}

/// The header in short.
pub fn one_line(selection: &Selection<'_>) -> String {
    let summary = &selection.profile.summary;
    let (counts, cut) = (summary.counts(selection.measure), selection.flagged(CUT));
    let samples =
        format!("{} kept, {} lost", counted(counts.samples, "sample"), thousands(counts.lost));
    let parts = [
        count(summary).or_else(|| Some(length_and_rates(summary))),
        window(summary),
        summary
            .source
            .filter(|_| !summary.is_counted())
            .map(|source| format!("from {}", source.token())),
        Some(samples),
        allocated(selection),
        idle(selection).map(|idle| format!("idle {idle}")),
        (!cut.is_empty()).then(|| format!("cut stacks {}", cut.share_of(&selection.total))),
        filtered(selection).map(|filtered| format!("showing {filtered}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// Such as `x86_64 Linux, cpu clock, 4 threads`.
pub fn setting(summary: &Summary) -> String {
    let Some(architecture) = summary.architecture else {
        let kind = summary.used().next().map(kind).unwrap_or_default();
        return format!("{kind} without a header");
    };
    let system = match summary.system.unwrap_or_default() {
        System::None => "kernel",
        System::Linux => "Linux",
        System::Windows => "Windows",
        System::MacOs => "macOS",
    };
    let several = |count: usize, what| (count > 1).then(|| counted(count as u64, what));
    let parts = [
        Some(format!("{architecture} {}", system)),
        summary.clock.map(|clock| format!("{} clock", clock.token())),
        several(summary.parts.cpus.len(), "CPU"),
        several(summary.parts.threads.iter().filter(|thread| thread.samples > 0).count(), "thread"),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn kind(dump: &DumpSummary) -> String {
    dump.kind.replace('_', " ").replace("jos", "JOS")
}

/// What interrupted a program's threads, and what would give the full rate.
pub fn source(summary: &Summary) -> Option<String> {
    let describe = |source: SourceKind| {
        let more = match (source, summary.source_fallback) {
            (_, Some(Fallback::OldKernel)) => {
                "; system time is never sampled, as this kernel's timers would cut calls short"
            }
            (SourceKind::Events, _) => " (system time at the kernel's tick)",
            (SourceKind::Timers, None | Some(Fallback::None)) => " (at the kernel's tick at most)",
            (SourceKind::Timers, Some(Fallback::Forbidden)) => {
                ", as perf events are forbidden: `sysctl kernel.perf_event_paranoid=2` gives the \
                 full rate"
            }
            (SourceKind::Timers, Some(Fallback::Seccomp)) => {
                ", under a seccomp filter: if it allows perf_event_open, TICKPROF_SOURCE=events \
                 gives the full rate"
            }
            (SourceKind::Timers, Some(Fallback::Unsupported)) => {
                ", for want of perf events: TICKPROF_SOURCE=signals gives the full rate, but can \
                 cut system calls short"
            }
            (SourceKind::Timers, Some(Fallback::Signal)) => {
                ", as the sampling signal is a real-time one: another, or no TICKPROF_SIGNAL, gives \
                 the full rate"
            }
            (SourceKind::Stub, _) => ": a debugger halted the target for each sample",
            (SourceKind::Outside, Some(Fallback::Forbidden)) => {
                "; system time has no stacks: root, or `sysctl kernel.perf_event_paranoid=1`, \
                 looks inside"
            }
            (SourceKind::Outside, _) => "",
            (SourceKind::Emulator, _) if summary.is_counted() => {
                ": figures without ± are exact, and how they divide among callers is sampled"
            }
            (SourceKind::Emulator, _) => {
                ": this is QEMU's time, in which calls, traps and devices cost more than on hardware"
            }
            (SourceKind::Signals | SourceKind::Suspension | SourceKind::Unknown, _) => "",
        };
        format!("{}{more}", source.token())
    };
    summary.sources().into_iter().map(describe).reduce(|all, next| format!("{all}; {next}"))
}

pub fn count(summary: &Summary) -> Option<String> {
    summary.counting.as_ref().map(|counting| {
        let remark = match counting {
            Counting { exact: false, .. } => "and more that are missing",
            Counting { repeats: true, .. } => "in a run that repeats",
            Counting { repeats: false, .. } => "in a run that may not repeat",
        };
        format!("{}, {remark}", counted(counting.instructions, "instruction"))
    })
}

pub fn window(summary: &Summary) -> Option<String> {
    summary.window.as_ref().map(|window| {
        let stop = window.stop_at.as_deref().filter(|_| window.reached_stop);
        format!(
            "from {} to {}",
            window.start_at.as_deref().unwrap_or("the start"),
            stop.unwrap_or("the end")
        )
    })
}

pub fn length_and_rates(summary: &Summary) -> String {
    let length = match summary.duration_seconds {
        Some(seconds) if summary.duration_is_estimate => format!("about {}", duration(seconds)),
        Some(seconds) => duration(seconds),
        None => "unknown time".to_owned(),
    };
    if summary.is_counted() { length } else { format!("{length}; {}", rates(summary)) }
}

fn rates(summary: &Summary) -> String {
    let mut text = match (summary.rate_asked.map(f64::from), summary.rate_achieved) {
        (Some(asked), Some(got)) => format!("rate {} asked, {} achieved", hertz(asked), hertz(got)),
        (Some(asked), None) => format!("rate {} asked, achieved not measured", hertz(asked)),
        (None, Some(got)) => format!("rate {} achieved", hertz(got)),
        (None, None) => "rate unknown".to_owned(),
    };
    if summary.interruptions > 0 {
        text += &format!("; paused or retuned {}", counted(summary.interruptions, "time"));
    }
    text
}

pub fn stopped(summary: &Summary) -> Option<String> {
    summary.stopped.map(|reason| match reason {
        Stop::Full => "by itself, when its memory was full".to_owned(),
        Stop::Limit if summary.dumps.iter().any(|dump| dump.recorded) => {
            "by itself, after the set time or number of samples".to_owned()
        }
        Stop::Limit => "by itself, after the set number of samples".to_owned(),
    })
}

pub fn kept_and_lost(summary: &Summary, measure: Measure) -> String {
    let counts = summary.counts(measure);
    let mut text = format!("{} kept, {} lost", thousands(counts.samples), thousands(counts.lost));
    if counts.lost > 0 {
        let reasons = counts.lost_by_reason.iter().filter(|(_, count)| **count > 0);
        let reasons = reasons.map(|(why, &n)| format!("{} {}", thousands(n), tokens::words(why)));
        let share = percent(counts.lost as f64, counts.taken as f64);
        text += &format!(" ({share:.1}%: {})", reasons.collect::<Vec<_>>().join(", "));
    }
    text
}

fn allocated(selection: &Selection<'_>) -> Option<String> {
    let all = &selection.unfiltered;
    (selection.measure != Measure::Time).then(|| {
        let count = counted(all.allocations.round() as u64, "allocation");
        let of = if selection.measure == Measure::Bytes { "bytes" } else { "that count" };
        format!("about {} in {count}; shares are of {of}", bytes(all.bytes))
    })
}

fn idle(selection: &Selection<'_>) -> Option<String> {
    let mut with_idle = selection.total;
    with_idle += selection.idle_left_out;
    (!selection.idle_left_out.is_empty()).then(|| {
        let idle = selection.idle_left_out.share_of(&with_idle).exact_if(selection.is_exact);
        let busy = size(selection, &selection.total.share_of(&with_idle));
        format!("{idle}; shares are of busy time, {busy}")
    })
}

fn filtered(selection: &Selection<'_>) -> Option<String> {
    let mut passed = selection.total;
    passed += selection.idle_left_out;
    // Time that was never sampled has only its weight, and sums in another order round otherwise.
    let all = &selection.unfiltered;
    (passed.samples < all.samples || passed.weight < all.weight * (1.0 - 1e-9)).then(|| {
        let share = selection.total.share_of(&selection.unfiltered).exact_if(selection.is_exact);
        format!("{}, {share} of all; shares are of these", size(selection, &share))
    })
}

/// In samples, or in instructions where those were counted.
pub fn size(selection: &Selection<'_>, share: &Share) -> String {
    match selection.profile.summary.is_counted() {
        true => counted(share.weight, "instruction"),
        false => counted(share.samples, "sample"),
    }
}

fn unsampled_left_out(selection: &Selection<'_>) -> Option<String> {
    let seconds = selection.unsampled_left_out.weight / 1e6;
    (seconds > 0.0)
        .then(|| format!("{} that was never sampled, and may belong here", duration(seconds)))
}

/// The shares that a table of functions does not show.
fn breakdown(selection: &Selection<'_>) -> Option<String> {
    let share = |name: &str, keep: &dyn Fn(&Context) -> bool| {
        let kept = selection.chosen.iter().filter(|chosen| keep(&chosen.entry.context));
        let tally: Tally = kept.map(|chosen| chosen.tally).sum();
        let is_exact = selection.is_exact && ["kernel", "user", "firmware", "idle"].contains(&name);
        (!tally.is_empty())
            .then(|| format!("{name} {}", tally.share_of(&selection.total).exact_if(is_exact)))
    };
    let flagged = |name, flag| share(name, &|context| context.flags.intersects(flag));
    let user = flagged("user", Flags::USER).filter(|_| !selection.profile.summary.is_hosted());
    let firmware = flagged("firmware", Flags::FIRMWARE);
    let is_kernel = |of: &Context| !of.flags.intersects(Flags::USER | Flags::FIRMWARE);
    let parts = [
        user.as_ref().or(firmware.as_ref()).and_then(|_| share("kernel", &is_kernel)),
        user,
        firmware,
        flagged("system time", Flags::SYSTEM),
        flagged("idle", Flags::IDLE),
        flagged("interrupts off", Flags::MASKED),
        share("in a phase", &|context| context.phase.is_some()),
        share("never sampled", &|context| context.is_unsampled),
        flagged("cut stacks", CUT),
        flagged("guessed stacks", Flags::GUESSED),
    ];
    joined(parts)
}

/// What else the dump holds, and how to see it.
fn also(summary: &Summary, measure: Measure) -> Option<String> {
    let has =
        |count: u64, what, how| (count > 0).then(|| format!("{} ({how})", counted(count, what)));
    let other = match measure {
        Measure::Time => {
            has(summary.allocations.counts.samples, "allocation sample", "--measure bytes")
        }
        _ => has(summary.time.samples, "time sample", "--measure time"),
    };
    joined([
        other,
        has(summary.events + summary.marks + summary.frames, "event", "tickprof events"),
        has(summary.snapshots, "snapshot", "tickprof snapshots"),
    ])
}

/// Those of `parts` that there are, if any.
pub fn joined(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    parts.into_iter().flatten().reduce(|all, part| format!("{all}, {part}"))
}
