//! Following a family of processes through the kernel's records, which may be of the whole machine.
//! Nothing of any other process gets past here.

use std::path::PathBuf;
use std::time::Duration;

use foldhash::HashMap;
use tickprof::format::State;

use super::code::{KernelNames, Shelf, Space};
use super::process::{Common, Process};
use super::record::{Event, Stamp};
use super::rings::Purpose;
use super::timeline::Timeline;
use super::{Access, Settings, attach};
use crate::Map;
use crate::symbols::Build;

/// How long a process that has ended is kept for samples of the kernel's clearing up after it.
const AFTERMATH_NANOS: u64 = 100_000_000;
/// The name of the thread with which a linked profiler writes.
const OWN_PROFILER: &[u8] = b"tickprof-write";

/// How many of a CPU's latest samples were the family's, of how many, and whose the last of them was.
#[derive(Default)]
struct Share {
    ours: u64,
    all: u64,
    process: u32,
}

pub struct Tracker {
    common: Common,
    /// Where linked profilers write.
    folder: PathBuf,
    /// The command, whose family counts from its `exec` on.
    expected: Option<u32>,
    root: u32,
    processes: Map<u32, Process>,
    shares: HashMap<usize, Share>,
    changed_at: u64,
    /// Whether samples may be missing that no count has.
    has_gaps: bool,
    /// Whether a ring has had no room for a sample, of whichever process.
    has_overflowed: bool,
    /// Whether some of the family's time is in a linked profiler's dump.
    has_met_profiler: bool,
}

impl Tracker {
    pub fn new(
        settings: Settings,
        kernel: KernelNames,
        folder: PathBuf,
        keep: Box<dyn Fn(Build) + Send>,
    ) -> Self {
        let (text, micros, lost, full, unchanged, begun, pool) = Default::default();
        let first_id: u32 = (super::now() / 1000) as u32 % (1 << 24);
        let shelf = Shelf::new(kernel, keep);
        let common =
            Common { settings, shelf, first_id, begun, pool, text, micros, lost, full, unchanged };
        let (expected, root, processes, shares, changed_at) = Default::default();
        let (has_gaps, has_overflowed, has_met_profiler) = (false, false, false);
        Self {
            common,
            folder,
            expected,
            root,
            processes,
            shares,
            changed_at,
            has_gaps,
            has_overflowed,
            has_met_profiler,
        }
    }

    pub fn settings(&self) -> Settings {
        self.common.settings
    }

    pub fn expect(&mut self, command: u32) {
        (self.expected, self.root, self.changed_at) = (Some(command), command, super::now());
    }

    /// Takes on a process that is running, unless it has been.
    pub fn adopt(&mut self, id: u32, parent: u32, now: u64) -> &mut Process {
        self.root = if self.root == 0 { id } else { self.root };
        let new = || Process::new(id, parent, Space::new(id), now);
        let process: &mut Process = self.processes.entry(id).or_insert_with(new);
        process.may_share &= id != self.root;
        process
    }

    pub fn running(&self) -> impl Iterator<Item = u32> {
        self.processes.iter().filter(|(_, process)| process.ended.is_none()).map(|(&id, _)| id)
    }

    /// When a process last started, or mapped code.
    pub fn changed_at(&self) -> u64 {
        self.changed_at
    }

    /// If news has been lost before `now`, finds what it told of.
    pub fn catch_up(&mut self, now: u64) {
        if self.common.unchanged.is_some() {
            let threads = self.processes.values_mut().flat_map(|of| of.threads.values_mut());
            threads.for_each(|thread| thread.timeline.start_over(now));
            self.common.unchanged = None;
            attach::describe_again(now, self);
        }
    }

    fn lose_news(&mut self) {
        let is_same = |&id: &u32| attach::still_runs(id, &self.processes[&id].space) == Some(true);
        if self.common.unchanged.is_none() {
            self.common.unchanged = Some(self.running().filter(is_same).collect());
        }
        self.has_gaps = true;
    }

    /// Whether the ring has no room after the latest record, so that those to come are lost.
    pub fn set_full(&mut self, cpu: usize, purpose: Purpose, is_full: bool) {
        if !is_full {
            self.common.full.remove(&(cpu, purpose));
        } else if self.common.full.insert((cpu, purpose)) && purpose == Purpose::News {
            self.lose_news();
        }
        self.has_gaps |= is_full;
        self.has_overflowed |= is_full && purpose == Purpose::Ticks;
    }

    pub fn wants_sample(&mut self, stamp: Stamp) -> bool {
        let is_ours = self.processes.contains_key(&stamp.process);
        let share = self.shares.entry(stamp.cpu).or_default();
        if share.all == 128 {
            (share.ours, share.all) = (share.ours / 2, share.all / 2);
        }
        share.all += 1;
        if is_ours {
            (share.ours, share.process) = (share.ours + 1, stamp.process);
        }
        is_ours
    }

    pub fn take(&mut self, stamp: Stamp, event: Event<'_>) {
        let Stamp { time, process: id, thread, .. } = stamp;
        match event {
            Event::Started { by_process, by_thread } => {
                return self.start(stamp, by_process, by_thread);
            }
            Event::Executed(name) => return self.execute(stamp, name),
            Event::Throttled(_) => self.has_gaps = true,
            _ => {}
        }
        let (Some(process), common) = (self.processes.get_mut(&id), &mut self.common) else {
            return;
        };
        // After an `exec` that was not heard of, the old program would lend its names to the new.
        let is_known: bool = common.unchanged.as_ref().is_none_or(|all| all.contains(&id));
        match event {
            Event::Tick(_) if !is_known && process.own_profiler.is_none() => {
                process.tick(stamp, None, common);
                self.processes.entry(self.root).and_modify(|root| root.dump(common).lose(None, 1));
            }
            Event::Tick(capture) => process.tick(stamp, Some(capture), common),
            Event::Waits(_) if !is_known => {}
            Event::Throttled(is_throttled) => {
                let of = process.threads.entry(thread);
                of.and_modify(|of| of.timeline.throttle(time, stamp.cpu, is_throttled));
            }
            Event::Waits(capture) => process.waits(stamp, capture, common),
            Event::SwitchedIn => process.switch_in(stamp, common),
            Event::SwitchedOut { is_preempted } => process.switch_out(stamp, is_preempted),
            Event::Mapped(mapped) => {
                process.map(&mapped, time, common);
                self.changed_at = time;
            }
            Event::Named(name) => {
                process.rename(thread, name, common);
                let has_dump = |id: u32| self.folder.join(format!("{id}.tickprof")).exists();
                if name == OWN_PROFILER && (has_dump(id) || has_dump(attach::own_id(id))) {
                    process.flush(time, State::Running, common);
                    (process.own_profiler, self.has_met_profiler) = (Some(thread), true);
                }
            }
            Event::Ended => {
                process.settle(thread, time, true, common);
                if process.own_profiler == Some(thread) {
                    process.flush(time, State::Running, common);
                    process.own_profiler = None;
                }
                // The first thread usually lasts longest, and is quickly found.
                let lives = |id: &u32| process.threads.get(id).is_some_and(|of| !of.has_ended);
                let has_threads = lives(&id) || process.threads.keys().any(lives);
                process.ended = (!has_threads).then_some(time);
            }
            Event::Started { .. } | Event::Executed(_) => {}
        }
    }

    fn start(&mut self, stamp: Stamp, by_process: u32, by_thread: u32) {
        let Stamp { time, process: id, thread, .. } = stamp;
        // Its id has been used again, perhaps by a stranger.
        if let Some(mut old) = (id != by_process).then(|| self.processes.swap_remove(&id)).flatten()
        {
            old.flush(old.ended.unwrap_or(time), State::Ended, &mut self.common);
        }
        let Some(parent) = self.processes.get(&by_process) else { return };
        let name = parent.threads.get(&by_thread).map(|of| of.name.clone()).unwrap_or_default();
        if id != by_process {
            let child = Process::new(id, by_process, parent.space.forked(id), time);
            self.processes.insert(id, child);
            self.changed_at = time;
        }
        let timeline = Timeline::new(self.common.settings.period, time, false);
        self.processes[&id].add_thread(thread, &name, timeline);
    }

    fn execute(&mut self, stamp: Stamp, name: &[u8]) {
        let id = stamp.process;
        if self.expected.take_if(|command| *command == id).is_some() {
            self.adopt(id, std::process::id(), stamp.time);
        }
        let Some(before) = self.processes.swap_remove(&id) else { return };
        let mut process = before.execute(stamp, name, &mut self.common);
        if id == self.root {
            // It says how long the run was, even if it only waits.
            process.may_share = false;
            process.dump(&self.common);
            process.flush(stamp.time, State::Running, &mut self.common);
        }
        self.processes.insert(id, process);
    }

    /// A ring had no room for `count` records.
    pub fn lose(&mut self, stamp: Stamp, purpose: Purpose, count: u64) {
        match purpose {
            Purpose::News if self.common.full.contains(&(stamp.cpu, purpose)) => {}
            Purpose::News => self.lose_news(),
            // The wait's time is known, and is found to have no stack.
            Purpose::Waits => {}
            Purpose::Ticks if self.common.settings.access != Access::ByCpu => {
                let unclaimed: &mut i64 = self.common.lost.entry(stamp.cpu).or_default();
                *unclaimed = unclaimed.saturating_add_unsigned(count).max(0);
            }
            // Nobody knows whose they were. Those around them are the best sign.
            Purpose::Ticks => {
                let Share { ours, all, process } = *self.shares.entry(stamp.cpu).or_default();
                let id = if self.processes.contains_key(&process) { process } else { self.root };
                if let Some(process) = self.processes.get_mut(&id) {
                    process.lose(count * ours / all.max(1), &self.common);
                }
            }
        }
    }

    pub fn flush(&mut self, now: u64) {
        self.processes.retain(|&id, process| {
            let is_over = |&end: &u64| end + AFTERMATH_NANOS < now && id != self.root;
            let ended = process.ended.filter(is_over);
            let state = if ended.is_some() { State::Ended } else { State::Running };
            process.flush(process.ended.unwrap_or(now), state, &mut self.common);
            ended.is_none()
        });
        let Common { pool, text, micros, .. } = &mut self.common;
        *micros += pool.get_mut().flush(now, false, text);
    }

    /// Ends every dump, those of processes that run on in `state`. Returns those.
    pub fn finish(&mut self, now: u64, state: State, cpu_time: Option<Duration>) -> Vec<u32> {
        let (running, common) = (self.running().collect(), &mut self.common);
        let end = |process: &mut Process, common: &mut Common| {
            let state = if process.ended.is_some() { State::Ended } else { state };
            process.flush(process.ended.unwrap_or(now), state, common);
        };
        let root = self.processes.swap_remove(&self.root);
        self.processes.drain(..).for_each(|(_, mut process)| end(&mut process, common));
        common.micros += common.pool.get_mut().flush(now, true, &mut common.text);
        if let Some(mut root) = root {
            let threads = Vec::from_iter(root.threads.keys().copied());
            threads.into_iter().for_each(|thread| root.settle(thread, now, true, common));
            root.flush(root.ended.unwrap_or(now), State::Running, common);
            let mut dump = root.dump(common);
            // A thread's own events end before its memory is freed, and at a set-uid program.
            let Settings { access, is_wall_clock, period, .. } = common.settings;
            let may_lack_time = access != Access::ByCpu || self.has_gaps;
            if may_lack_time && !is_wall_clock && !self.has_met_profiler {
                let used = cpu_time.unwrap_or_default().as_micros() as u64;
                let mut missing: u64 = used.saturating_sub(common.micros + dump.micros);
                // The family's share of a loss was too small a guess, or no record has told of it.
                if access == Access::ByCpu && self.has_overflowed {
                    dump.lose(None, missing / (period / 1000));
                    missing %= period / 1000;
                }
                dump.add_unsampled(None, missing);
            }
            drop(dump);
            end(&mut root, common);
        }
        running
    }

    pub fn take_text(&mut self) -> String {
        std::mem::take(&mut self.common.text)
    }
}
