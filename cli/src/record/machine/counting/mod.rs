//! Counting a machine's instructions, and recording a window of its run, with a plugin in QEMU.
//!
//! ```text
//! cli/plugin ── "whose code is this?", "sample now" ─▶ plugin ─▶ owners, samples ─▶ recorder
//!     └─ counters, in a file that both map ─▶ counts ─▶ dump
//! ```

mod counts;
#[cfg(unix)]
pub mod equip;
mod owners;
mod plugin;
mod protocol;
mod samples;
mod window;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, ensure};
use tickprof::format::{self, Record, State};

use self::counts::{Reading, Written};
pub use self::plugin::Plugin;
use self::protocol::DISK_CONTROLLERS;
pub use self::protocol::Phase;
pub use self::window::Window;
use super::connection::Fault;
use super::interface::Machine;
use super::qemu::Qemu;
use super::recorder::Recorder;
use super::timer::{self, Clock, LONGEST_SLEEP};
use super::{CommandLine, DEFAULT_RATE};
use crate::record::Options;

/// The counts so far are written this often, unless that would take more than a part in so many of
/// the time, or add less than such a part to the run.
const WRITING_PERIOD: Duration = Duration::from_secs(1);
const PAUSE_PER_WRITING: u32 = 100;
/// A guest sleeps for good if it has run nothing for so long.
const SILENCE: Duration = Duration::from_millis(250);
/// A guest has come to rest if it has since napped this many times as often as before, and some more.
const NAPS_AT_REST: (u64, u64) = (4, 100);

/// A recording with the plugin.
pub struct Counting<'a> {
    plugin: Plugin<'a>,
    /// The machine's disks, each with when it was last written.
    disks: Vec<(PathBuf, Option<SystemTime>)>,
    has_steady_clock: bool,
    written: Written,
    /// Whether the latest look found that nothing had run for long. QEMU's exit corrects a counter.
    is_silent: bool,
}

impl<'a> Counting<'a> {
    /// `None` if `line` has no plugin of ours. Its paths start at `folder`.
    pub fn prepare(
        recorder: &mut Recorder<Qemu>,
        (line, folder): (&CommandLine, &Path),
        options: &Options<'a>,
    ) -> Result<Option<Self>, Fault> {
        let Some((socket, added)) = line.plugin() else { return Ok(None) };
        options.window.check(&recorder.guest.locator.files)?;
        let machine = &mut recorder.machine;
        let listing = machine.stub.ask_monitor("info block")?;
        let disks = disk_files(&listing).map(|file| folder.join(file));
        let disks = Vec::from_iter(disks.map(|path| (path.clone(), modified(&path))));
        let has_icount = machine.describe().icount != 0;
        let mut setup = Plugin::setup(machine.model(), machine.cpus(), options.counts);
        if options.counts && has_icount && (!disks.is_empty() || line.has_virtio()) {
            setup.awaits_disks = true;
            setup.disk_registers = disk_registers(&machine.stub.ask_monitor("info mtree -f")?);
        }
        let plugin = Plugin::listen(&socket, setup, options.window)?;
        if !added.is_empty() {
            let why = if options.counts && has_icount {
                "that the run repeats"
            } else {
                "that it takes a plugin"
            };
            options.progress.note(&format!("QEMU gets {added}, so {why}"));
        }
        let mut subject = format!("the machine at {} Hz", options.rate.unwrap_or(DEFAULT_RATE));
        if options.counts {
            recorder.dump.remote.count_instructions();
            subject = "the machine's instructions".to_owned();
        }
        let edges = ["from", "to"].into_iter().zip(options.window.0);
        subject.extend(edges.filter_map(|(word, name)| Some(format!(" {word} {}", name?))));
        options.progress.start(&subject);
        let has_steady_clock = has_icount && line.has_steady_clock();
        let (written, is_silent) = Default::default();
        Ok(Some(Self { plugin, disks, has_steady_clock, written, is_silent }))
    }

    /// As [`timer::run`].
    pub fn run(
        &mut self,
        recorder: &mut Recorder<Qemu>,
        options: &Options<'_>,
    ) -> (Option<Fault>, Duration) {
        let mut clock = Clock::new(options.signals.clone());
        let last = if options.counts { Phase::After } else { Phase::Within };
        let (mut ended, mut length) =
            (self.serve_until(last, recorder, options, &mut clock), clock.read().time);
        if !options.counts && matches!(ended, Ok(State::Ended)) {
            let options = Options {
                duration: options.duration.map(|all| all.saturating_sub(length)),
                ..*options
            };
            ended = recorder.forget_times().and_then(|()| {
                let fault;
                (fault, length) = timer::run(recorder, Some(&mut self.plugin), &options);
                fault.map_or(Ok(State::Running), Err)
            });
        }
        let state = match &ended {
            _ if self.plugin.table().phase() == Phase::After => State::Ended,
            Ok(state) => *state,
            Err(fault) => timer::state_after(fault, &mut recorder.machine, options),
        };
        recorder.dump.remote.stop_because(state);
        let finished = self.finish(recorder, state, options);
        (finished.err().map(Fault::Failed).or(ended.err()), length)
    }

    fn serve_until(
        &mut self,
        last: Phase,
        recorder: &mut Recorder<Qemu>,
        options: &Options<'_>,
        clock: &mut Clock,
    ) -> Result<State, Fault> {
        let mut next_writing = Instant::now() + WRITING_PERIOD;
        let (mut sum, mut changed_at) = (0, Instant::now());
        while self.plugin.table().phase() < last {
            let left = options.duration.map(|limit| limit.saturating_sub(clock.read().time));
            if options.signals.asked_to_stop() {
                return Ok(State::Interrupted);
            } else if left == Some(Duration::ZERO) {
                return Ok(State::StoppedAtLimit);
            }
            let patience = left.map_or(LONGEST_SLEEP, |left| left.min(LONGEST_SLEEP));
            self.plugin.serve(recorder, patience, &mut || clock.read().time)?;
            let now = Instant::now();
            let is_quiet = options.counts && now - self.plugin.asked_at >= LONGEST_SLEEP;
            let new_sum = || self.plugin.table().sum(recorder.machine.cpus());
            if !is_quiet || std::mem::replace(&mut sum, new_sum()) != sum {
                changed_at = now;
            }
            self.is_silent = now - changed_at >= SILENCE;
            if options.counts && now >= next_writing {
                let table = self.plugin.table();
                let reading = Reading::take(table, recorder.machine.cpus(), false);
                self.written.update((&reading, table), &self.plugin.owners, recorder, false)?;
                next_writing = now
                    + WRITING_PERIOD
                        .max(now.elapsed() * PAUSE_PER_WRITING)
                        .max(clock.read().time / PAUSE_PER_WRITING);
            }
        }
        Ok(State::Ended)
    }

    fn finish(
        &mut self,
        recorder: &mut Recorder<Qemu>,
        state: State,
        options: &Options<'_>,
    ) -> Result<()> {
        let (phase, Window(names)) = (self.plugin.table().phase(), self.plugin.window);
        if options.window.is_given() {
            let [start, stop] = names.map(|name| name.unwrap_or_default().as_bytes().into());
            let window = format::Window { start, stop, edges_reached: phase as u64 };
            recorder.dump.remote.define(&Record::Window(window))?;
        }
        ensure!(
            self.plugin.table().used().load(Relaxed) > 0,
            "QEMU ran no instruction under the plugin; check that the command works without tickprof"
        );
        if options.counts {
            self.write_last_counts(recorder, state)?;
        }
        match names[0].filter(|_| phase == Phase::Before) {
            Some(name) => Err(anyhow!("--start-at: the machine never entered `{name}`")),
            None => Ok(()),
        }
    }

    fn write_last_counts(&mut self, recorder: &mut Recorder<Qemu>, state: State) -> Result<()> {
        let (table, cpus, is_cut_off) =
            (self.plugin.table(), recorder.machine.cpus(), state != State::Ended);
        let read = || {
            let [naps, until_rest] = table.naps().map(|naps| naps.load(Relaxed));
            let has_rested = is_cut_off
                && table.has_worked().load(Relaxed) == 0
                && naps >= until_rest * (1 + NAPS_AT_REST.0) + NAPS_AT_REST.1
                && until_rest > 0;
            (Reading::take(table, cpus, has_rested), has_rested || (naps > 0 && self.is_silent))
        };
        // A machine that still runs stands meanwhile.
        let mut at_stop = None;
        _ = recorder.machine.stop(&mut |_, _, _| _ = at_stop.get_or_insert_with(read));
        let (reading, is_at_rest) = at_stop.unwrap_or_else(read);
        self.written.update((&reading, table), &self.plugin.owners, recorder, true)?;

        let changed = self.disks.iter().find(|(path, then)| modified(path) != *then);
        let changed =
            changed.map_or(Path::new(""), |(path, _)| path.strip_prefix(".").unwrap_or(path));
        let [before_work, before_exit] = table.input().map(|flag| flag.load(Relaxed) != 0);
        Ok(recorder.dump.remote.define(&Record::Counting(format::Counting {
            steady_clock: self.has_steady_clock.into(),
            typed_input: (before_work || (before_exit && !is_cut_off)).into(),
            changed_disk: changed.as_os_str().as_encoded_bytes().into(),
            slow_disk: (recorder.has_used_disks && self.plugin.disk_stops == 0).into(),
            at_rest: (is_cut_off && is_at_rest).into(),
        }))?)
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

/// By `info block`, whose entries start as `hd0 (#block12): disk.img (raw)`.
fn disk_files(listing: &str) -> impl Iterator<Item = &str> {
    let entries = listing.lines().filter(|line| !line.starts_with(' '));
    entries.filter_map(|line| Some(line.split_once(": ")?.1.rsplit_once(" (")?.0))
}

/// By `info mtree -f`, whose lines are as `10001000-100011ff (prio 0, i/o): virtio-mmio`.
fn disk_registers(regions: &str) -> Vec<Range<u64>> {
    let range = |line: &str| {
        let ((first, _), (_, name)) =
            (line.trim_start().split_once('-')?, line.split_once("i/o): ")?);
        let (_, offsets) = DISK_CONTROLLERS.into_iter().find(|(of, _)| name.starts_with(of))?;
        let first = u64::from_str_radix(first, 16).ok()?;
        Some(first.checked_add(offsets.start)?..first.checked_add(offsets.end)?)
    };
    regions.lines().filter_map(range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drive_without_a_medium_has_no_file() {
        let listing = "x0 (#block1): my (1).img (raw)\r\n    Attached to: /a (b)\r\n\r\n\
                       sd0: [not inserted]\r\n\r\nnode: b.iso (raw, read-only)\r\n";
        assert_eq!(Vec::from_iter(disk_files(listing)), ["my (1).img", "b.iso"]);
    }
}
