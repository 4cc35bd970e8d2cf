//! Noticing what makes a profile less than it seems.

use tickprof::format::{Flags, Marker};

use super::filter::Selection;
use super::times::ChosenSamples;
use crate::model::dumps::Usage;
use crate::model::function::{Function, Kind};
use crate::model::losses::Reason;
use crate::model::measure::Measure;
use crate::model::profile::CUT;
use crate::model::stack::marker_name;
use crate::model::summary::emulator::Emulator;
use crate::model::summary::ending::Stop;
use crate::model::summary::{DumpSummary, Summary};
use crate::model::units::percent;
use crate::model::warning::{Place, UnusedCpus, Warning, WhyMissed};

/// With fewer, a share can be five points off.
const ENOUGH_SAMPLES: f64 = 400.0;
/// The percentage of samples, ticks or time whose absence can change a profile's shape.
const HEAVY: f64 = 5.0;
/// The percentage of cut stacks that shows in a flame graph.
const VISIBLE: f64 = 1.0;
/// The percentage of the run from which waiting for a core, or for a stop to end, changes a profile.
const LONG_WAIT: f64 = 20.0;
/// With fewer disk requests than one in this many stops, few of them meet one.
const STOPS_PER_REQUEST: u64 = 10;

/// What can be told without names, but for the `cause` of missed ticks.
pub fn about_dumps(summary: &Summary, cause: WhyMissed) -> Vec<Warning> {
    let loss = heavy_loss(summary, Measure::Time);
    let is_full = summary.stopped == Some(Stop::Full) && loss.is_none();
    let records = summary.names_refused;
    let own = [
        loss,
        heavy_loss(summary, Measure::Bytes),
        ticks_missed(summary, cause),
        unused_cpus(summary).filter(|_| is_full).map(|unused| Warning::StoppedEarly { unused }),
        unsampled_time(summary),
        (records > 0).then_some(Warning::NamesRefused { records }),
    ];
    // What bends an emulator's time leaves its counts as they are.
    let holds = |of: &Option<Warning>| {
        !summary.is_counted()
            || matches!(of, Some(Warning::OtherCodeRan { .. } | Warning::GuestReset { .. }))
    };
    let of_emulator = summary.emulator.iter().flat_map(about_emulator).filter(holds);
    let found =
        of_emulator.chain(about_counting(summary)).chain(about_input(summary)).chain(own).flatten();
    summary.warnings.iter().cloned().chain(found).collect()
}

pub fn about_events(summary: &Summary) -> Vec<Warning> {
    about_input(summary).into_iter().chain([events_refused(summary)]).flatten().collect()
}

/// All that a reader of these samples should know.
pub fn about_selection(selection: &Selection<'_>) -> Vec<Warning> {
    let profile = selection.profile;
    // Events were kept only if the view depends on them.
    let refused = events_refused(&profile.summary).filter(|_| !profile.events.is_empty());
    let estimated =
        (profile.summary.is_counted() && !selection.is_exact).then_some(Warning::Estimated);
    let few = few_samples(selection).filter(|_| !profile.summary.is_counted());
    let own = [unseen_calls(selection), few, estimated, refused];
    profile
        .warnings
        .iter()
        .cloned()
        .chain(cut_stacks(selection))
        .chain(own.into_iter().flatten())
        .collect()
}

/// For a view of lines or instructions.
pub fn about_lines(summary: &Summary) -> Option<Warning> {
    summary.lands_after_blocks().then_some(Warning::LandsAfterBlocks)
}

pub fn about_timeline(selection: &Selection<'_>) -> Option<Warning> {
    if selection.is_exact {
        return Some(Warning::Estimated);
    }
    selection.untimed().any(|of| !of.entry.context.is_unsampled).then_some(Warning::NoTimes)
}

/// `found` has what naming found in each dump that is used. A share in one is of that dump alone, so
/// the warning names the dump: the heaviest of those that say the same.
pub fn about_names(summary: &Summary, found: Vec<Vec<Warning>>) -> Vec<Warning> {
    let is_merged = found.len() > 1;
    let mut alike: Vec<(Warning, Vec<(&DumpSummary, Warning)>)> = Vec::new();
    for (dump, found) in summary.used().zip(found) {
        // From outside, code with interrupts off is sampled like any other.
        let holds = |of: &Warning| summary.emulator.is_none() || of.kind() != "interrupt_pile_up";
        for warning in found.into_iter().filter(holds) {
            let plain = warning.without_share().unwrap_or_else(|| warning.clone());
            match alike.iter_mut().find(|(known, _)| *known == plain) {
                Some((_, dumps)) => dumps.push((dump, warning)),
                None => alike.push((plain, vec![(dump, warning)])),
            }
        }
    }
    let merge = |(_, dumps): (Warning, Vec<(&DumpSummary, Warning)>)| {
        let (samples, more) = (dumps.iter().map(|of| of.0.samples as f64).sum(), dumps.len() - 1);
        let (dump, warning) = dumps.into_iter().max_by_key(|(dump, _)| dump.samples)?;
        if !is_merged || warning.without_share().is_none() {
            return Some(warning);
        }
        let place = match dump.process_name.as_ref().zip(dump.process_id) {
            Some((name, id)) => Place::Process { name: name.to_string(), id },
            None => Place::Dump { file: dump.file.clone(), number: dump.number },
        };
        let all = summary.time.samples as f64;
        let is_notable = all == 0.0 || percent(samples, all) >= HEAVY;
        is_notable.then(|| Warning::InDump { place, more, warning: warning.into() })
    };
    alike.into_iter().filter_map(merge).collect()
}

fn about_emulator(emulator: &Emulator) -> [Option<Warning>; 8] {
    let &Emulator { icount, stops, disk_requests: requests, resets, .. } = emulator;
    let over = |percent: f64, least: f64| (percent >= least).then_some(percent);
    let uses_disks = requests > stops / STOPS_PER_REQUEST && stops >= 100;
    [
        icount.then_some(Warning::Icount),
        emulator.wrong_binary.clone().map(|path| Warning::OtherCodeRan { path }),
        (emulator.cpus_take_turns && !icount).then_some(Warning::CpusTakeTurns),
        over(emulator.starved_percent, LONG_WAIT)
            .map(|percent| Warning::EmulatorStarved { percent }),
        over(emulator.unseen_percent, 2.0 * LONG_WAIT)
            .map(|percent| Warning::BurstsMissed { percent }),
        over(emulator.stopped_percent, LONG_WAIT).map(|percent| Warning::LongStops { percent }),
        uses_disks.then_some(Warning::DiskWaits { requests }),
        (resets > 0).then_some(Warning::GuestReset { resets }),
    ]
}

fn about_counting(summary: &Summary) -> [Option<Warning>; 2] {
    let causes = summary.counting.as_ref().map(|counting| counting.varies_by.clone());
    let open = summary.window.as_ref().filter(|window| !window.reached_stop);
    [
        causes.filter(|causes| !causes.is_empty()).map(|causes| Warning::MayNotRepeat { causes }),
        open.and_then(|window| window.stop_at.clone())
            .map(|function| Warning::StopNotReached { function }),
    ]
}

fn about_input(summary: &Summary) -> [Option<Warning>; 5] {
    let lost = summary.damaged_lines - summary.repeated_lines;
    let (files, lines) = (summary.empty_files.len(), summary.lines.saturating_add(lost));
    let duplicate = summary.dumps.iter().find(|dump| dump.usage == Usage::Duplicate);
    [
        summary.empty_files.first().map(|file| Warning::EmptyFile { file: file.clone(), files }),
        summary.dumps.chunk_by(|a, b| a.number < b.number).find_map(several_dumps),
        duplicate.map(|of| Warning::DuplicateDump { file: of.file.clone(), number: of.number }),
        summary.cut_short.then_some(Warning::CutShort),
        (lost > 0).then_some(Warning::DamagedLines { lost, lines }),
    ]
}

/// `dumps` are those of one file.
fn several_dumps(dumps: &[DumpSummary]) -> Option<Warning> {
    let (file, used) = (dumps[0].file.clone(), Vec::from_iter(dumps.iter().filter(|of| of.used)));
    if used.windows(2).any(|pair| !pair[0].drained && !pair[1].continues && !pair[1].recorded) {
        return Some(Warning::OverlappingDumps { file });
    }
    let had_to_choose = dumps.iter().any(|dump| !dump.is_empty && dump.usage == Usage::Unused);
    let chosen = dumps.iter().find(|dump| dump.usage == Usage::Latest && had_to_choose)?.number;
    Some(Warning::SeveralDumps { file, dumps: dumps.len(), chosen })
}

fn heavy_loss(summary: &Summary, measure: Measure) -> Option<Warning> {
    let counts = summary.counts(measure);
    let percent = percent(counts.unwanted() as f64, counts.taken as f64);
    let reason = counts.main_loss().filter(|_| percent >= HEAVY)?;
    let unused =
        unused_cpus(summary).filter(|_| matches!(reason, Reason::Overwritten | Reason::Full));
    Some(Warning::HeavyLoss { percent, of_allocations: measure != Measure::Time, reason, unused })
}

fn unused_cpus(summary: &Summary) -> Option<UnusedCpus> {
    // A CPU's samples stand together, so a damaged log can lack them all.
    let configured =
        summary.cpus_configured.filter(|_| summary.whole && summary.emulator.is_none())?;
    let used = summary.parts.cpus.len() as u64;
    let ids = summary.parts.cpus.iter().map(|cpu| cpu.id.min(configured));
    let firsts = [0].into_iter().chain(ids.clone().map(|id| id.saturating_add(1)));
    let gaps = firsts.zip(ids.chain([configured])).filter(|(first, end)| first < end);
    let numbers = gaps.map(|(first, end)| (first, end - 1)).collect();
    (1..configured).contains(&used).then_some(UnusedCpus { numbers, used, configured })
}

fn ticks_missed(summary: &Summary, cause: WhyMissed) -> Option<Warning> {
    let (missed, due) = summary.ticks_missed.zip(summary.ticks_due)?;
    let cause = if summary.parts.flags["masked"] > 0 { WhyMissed::Unmaskable } else { cause };
    let is_heavy = percent(missed as f64, due as f64) >= HEAVY;
    is_heavy.then_some(Warning::TicksMissed { missed, due, cause })
}

/// One for each reason that takes other advice.
fn cut_stacks(selection: &Selection<'_>) -> Vec<Warning> {
    let catalog = &selection.profile.catalog;
    let is_trap = |of: &Function| of.kind == Kind::Crossing;
    let (mut in_traps, mut in_programs, mut others) = (0.0, 0.0, Vec::new());
    for chosen in selection.chosen.iter().filter(|of| of.entry.context.flags.intersects(CUT)) {
        let (flags, weight) = (chosen.entry.context.flags, chosen.tally.weight);
        match Vec::from_iter(catalog.all_calls(chosen.entry.stack).map(|id| catalog.function(id)))[..]
        {
            [_, .., root] if is_trap(root) => in_traps += weight,
            [.., entry, trap, call, root]
                if is_trap(trap) && call.binary != entry.binary && &*root.name == "[unknown]" =>
            {
                in_programs += weight
            }
            ref all => others.push((flags, weight, all.len())),
        }
    }
    let visible =
        |weight: f64| Some(percent(weight, selection.total.weight)).filter(|&of| of >= VISIBLE);
    let with = |flag: Flags| others.iter().filter(move |of| of.0.intersects(flag));
    let weight = |flag: &Flags| with(*flag).map(|of| of.1).sum::<f64>();
    let main = CUT.iter().max_by(|a, b| weight(a).total_cmp(&weight(b)));
    let usual = visible(weight(&CUT)).zip(main).map(|(percent, main)| Warning::CutStacks {
        percent,
        flag: with(main).fold(main, |all, of| all | of.0 & Flags::STACK_WORDS).bits(),
        depth: with(main).map(|of| of.2).max().unwrap_or(0),
    });
    let at_traps = [(in_traps, false), (in_programs, true)].map(|(weight, lacks_program)| {
        visible(weight).map(|percent| Warning::CutAtTraps { percent, lacks_program })
    });
    [usual].into_iter().chain(at_traps).flatten().collect()
}

fn unseen_calls(selection: &Selection<'_>) -> Option<Warning> {
    let catalog = &selection.profile.catalog;
    let is_unseen = |chosen: &&ChosenSamples<'_>| {
        let leaf = catalog.all_calls(chosen.entry.stack).next();
        leaf.is_some_and(|leaf| *catalog.function(leaf).name == *marker_name(Marker::SystemCall))
    };
    let weight = selection.chosen.iter().filter(is_unseen).map(|chosen| chosen.tally.weight).sum();
    let percent = percent(weight, selection.total.weight);
    (percent >= HEAVY).then_some(Warning::UnseenCalls { percent })
}

fn unsampled_time(summary: &Summary) -> Option<Warning> {
    let seconds = summary.unsampled_seconds();
    let percent = percent(seconds, seconds + summary.sampled_seconds()?);
    (percent >= HEAVY).then_some(Warning::UnsampledTime { percent, seconds })
}

fn events_refused(summary: &Summary) -> Option<Warning> {
    let events = summary.events_refused;
    (events > 0).then_some(Warning::EventsRefused { events })
}

fn few_samples(selection: &Selection<'_>) -> Option<Warning> {
    let sampled = selection.sampled();
    let (samples, worth) = (sampled.samples, sampled.effective_samples());
    if samples == 0 {
        return Some(Warning::NoSamples { are_idle: selection.idle_left_out.samples > 0 });
    }
    (worth < ENOUGH_SAMPLES).then(|| Warning::FewSamples {
        samples,
        worth,
        of_allocations: selection.measure != Measure::Time,
        is_range: selection.seconds < selection.profile.summary.duration_seconds,
    })
}

#[cfg(test)]
mod tests {
    use tickprof::format;

    use super::*;

    /// Of a run of ten seconds.
    fn kinds(ran_millis: u64, seen_millis: u64, stopped_millis: u64) -> Vec<String> {
        let emulator = Emulator::of(
            &format::Emulator {
                micros: 10_000_000,
                ran_micros: ran_millis * 1000,
                seen_micros: seen_millis * 1000,
                stopped_micros: stopped_millis * 1000,
                ..Default::default()
            },
            true,
        );
        about_emulator(&emulator).iter().flatten().map(Warning::kind).collect()
    }

    #[test]
    fn work_that_no_sample_saw_is_warned_of_unless_it_is_a_sliver() {
        assert_eq!(kinds(2300, 600, 0), ["bursts_missed"]);
        assert!(kinds(2300, 2100, 0).is_empty() && kinds(400, 100, 0).is_empty());
        assert!(kinds(5000, 10_000, 0).is_empty());
    }

    #[test]
    fn long_stops_are_warned_of_until_the_rate_is_lowered() {
        assert_eq!(kinds(0, 0, 3000), ["long_stops"]);
        assert!(kinds(0, 0, 3000 / 4).is_empty());
    }
}
