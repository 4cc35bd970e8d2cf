//! Keeping track of threads as they come and go: their names, and their time that no sample has.

use std::string::String;
use std::vec::Vec;

use super::search::SearchPace;
use crate::hosted::accounting::{CpuAccount, ProcessAccount, WallAccount};
use crate::hosted::capture::{Note, Recorder, Slot};
use crate::hosted::internals::{Lost, SourceKind};
use crate::hosted::platform::{Clock, SampleSource, ThreadFinder, has_spare_memory};
use crate::{Loss, Nanos, ThreadId};

/// How many threads have their clock read in a round, in turn.
const CHECKS_PER_ROUND: usize = 16;
/// A thread names itself some time after it starts, so its name is read again at this age, and
/// each time that has doubled.
const RENAME_NANOS: u64 = 50_000_000;

pub(super) struct TrackedThread<'a, T> {
    pub(super) id: ThreadId,
    pub(super) slot: &'a Slot,
    pub(super) handle: T,
    pub(super) is_dormant: bool,
    /// It did not make itself known.
    was_searched_for: bool,
    name: String,
    found_at: u64,
    rename_at: u64,
    /// Its CPU clock when last read, which is all that is known once it has ended.
    clock: u64,
}

pub(super) struct Registry<'a, S: SampleSource> {
    pub(super) recorder: &'a Recorder,
    pub(super) source: S,
    /// By slot.
    pub(super) threads: Vec<Option<TrackedThread<'a, S::Thread>>>,
    pub(super) pace: SearchPace,
    /// The profiler thread and the collector.
    own: [ThreadId; 2],
    /// The last listing, in order and without those two.
    listed: Vec<ThreadId>,
    process: ProcessAccount,
    /// As last reported.
    unsettled: u64,
    is_sampling: bool,
    next_check: usize,
}

impl<'a, S: SampleSource> Registry<'a, S> {
    pub(super) fn new(recorder: &'a Recorder, source: S, own: [ThreadId; 2]) -> Self {
        Self {
            recorder,
            source,
            threads: Vec::new(),
            pace: SearchPace::new(S::Finder::SHORTEST_INTERVAL_NANOS),
            own,
            listed: Vec::new(),
            process: ProcessAccount::default(),
            unsettled: 0,
            is_sampling: false,
            next_check: 0,
        }
    }

    pub(super) fn is_sampling(&self) -> bool {
        self.is_sampling
    }

    /// Takes on new threads and retires ended ones. With `thorough`, whatever that costs.
    pub(super) fn search(&mut self, now: Nanos, thorough: bool) {
        let (platform, finder) = (self.recorder.platform, self.source.finder());
        if !thorough && !self.pace.is_listing_due(now.0, || finder.may_have_changed()) {
            return;
        }
        let own_time = || platform.own_cpu_time(self.own[0]).unwrap_or(0);
        let (cpu_before, before) = (own_time(), platform.now());
        self.listed.clear();
        let is_whole = finder.list(&mut self.listed).is_some();
        let (cpu, wall) = (own_time().saturating_sub(cpu_before), platform.now().0 - before.0);
        self.listed.retain(|thread| !self.own.contains(thread));
        self.listed.sort_unstable();
        self.pace.listed(now.0, cpu, wall);
        self.adopt_new(now, false);
        self.listed.iter().for_each(|&thread| _ = self.recorder.slots.enroll(thread));
        self.adopt_new(now, true);
        // A listing can miss a thread while others end, so each is confirmed to be gone.
        for index in 0..if is_whole { self.threads.len() } else { 0 } {
            if let Some(tracked) = &self.threads[index]
                && self.listed.binary_search(&tracked.id).is_err()
                && self.source.cpu_time(&tracked.handle).is_none()
            {
                self.retire(index);
            }
        }
    }

    /// Whether the last listing had no thread left but the profiler's own.
    pub(super) fn has_program_ended(&mut self) -> bool {
        self.source.finder().only_own_threads_run(&self.listed)
    }

    /// Takes on the threads that have been found, or have made themselves known.
    pub(super) fn adopt_new(&mut self, now: Nanos, was_searched_for: bool) {
        while let Some(index) = self.recorder.slots.take_new() {
            if self.adopt(index, now, was_searched_for).is_none() {
                self.recorder.slots.free(index);
            }
        }
    }

    fn adopt(&mut self, index: usize, now: Nanos, was_searched_for: bool) -> Option<()> {
        let slot = self.recorder.slots.get(index)?;
        let id = slot.thread().filter(|id| !self.own.contains(id) && has_spare_memory())?;
        self.threads.try_reserve((index + 1).saturating_sub(self.threads.len())).ok()?;
        self.threads.resize_with(self.threads.len().max(index + 1), || None);
        let mut tracked = TrackedThread {
            id,
            slot,
            handle: self.source.attach(id, index)?,
            is_dormant: false,
            was_searched_for,
            name: String::new(),
            found_at: now.0,
            rename_at: now.0 + RENAME_NANOS,
            clock: 0,
        };
        *slot.accounts() = Default::default();
        if self.is_sampling {
            // It started while sampling was on, so all its time counts.
            tracked.begin(self.recorder, &mut self.source, now, true);
        }
        tracked.read_name(self.recorder, &mut self.source);
        self.threads[index] = Some(tracked);
        Some(())
    }

    fn retire(&mut self, index: usize) {
        let Some(mut tracked) = self.threads[index].take() else { return };
        let (recorder, core) = (self.recorder, self.recorder.core());
        // Windows still has the name of a thread that has ended.
        tracked.read_name(recorder, &mut self.source);
        core.lose(Lost(Loss::ThreadGone, tracked.slot.mailbox.withdraw()));
        if self.is_sampling {
            tracked.end(recorder, &mut self.source, &mut self.process);
            if tracked.was_searched_for {
                self.pace.note_end(recorder.platform.now().0);
            }
        }
        recorder.note(Note::Ended(tracked.id));
        // The id may be used again. If the thread was chosen, the others stay hidden.
        let _ = core.hide_thread(tracked.id, false);
        while core.resume_thread(tracked.id).is_ok() {}
        recorder.slots.free(index);
    }

    /// Reads a few threads' clocks, and their names if those are due.
    pub(super) fn check_some(&mut self, now: Nanos) {
        let mut checks = 0;
        for _ in 0..self.threads.len() {
            self.next_check = (self.next_check + 1) % self.threads.len();
            let Some(tracked) = &mut self.threads[self.next_check] else { continue };
            // A clock that has gone back is that of a new thread with the same id.
            match self.source.cpu_time(&tracked.handle).filter(|&clock| clock >= tracked.clock) {
                Some(clock) => tracked.check(self.recorder, &mut self.source, now, clock),
                None => self.retire(self.next_check),
            }
            checks += 1;
            if checks == CHECKS_PER_ROUND {
                break;
            }
        }
    }

    fn program_cpu_time(&self) -> u64 {
        let platform = self.recorder.platform;
        let own: u64 = self.own.iter().filter_map(|&thread| platform.own_cpu_time(thread)).sum();
        platform.process_cpu_time().saturating_sub(own)
    }

    /// Arms every thread. With `from_birth`, the time that the process has used so far counts.
    pub(super) fn begin_stretch(&mut self, from_birth: bool) {
        let now = self.recorder.platform.now();
        self.search(now, false);
        self.is_sampling = true;
        let now = self.recorder.platform.now();
        self.process.begin_stretch(if from_birth { 0 } else { self.program_cpu_time() });
        for tracked in self.threads.iter_mut().flatten() {
            tracked.begin(self.recorder, &mut self.source, now, from_birth);
        }
    }

    pub(super) fn end_stretch(&mut self) {
        self.is_sampling = false;
        let now = self.recorder.platform.now();
        for tracked in self.threads.iter_mut().flatten() {
            self.recorder.core().lose(Lost(Loss::Unanswered, tracked.slot.mailbox.withdraw()));
            if let Some(clock) = self.source.cpu_time(&tracked.handle) {
                tracked.clock = clock;
                tracked.wait_until(self.recorder, now);
            }
            tracked.end(self.recorder, &mut self.source, &mut self.process);
        }
        self.process.end_stretch(self.program_cpu_time());
        // Threads' accounts have just taken their parts of it.
        self.report_unsettled(0);
    }

    /// Tells the collector of the time that has gathered without a new sample.
    pub(super) fn report(&mut self, now: Nanos) {
        let period = self.recorder.core().period_nanos();
        let (mut process, mut are_all_wanted): (ProcessAccount, bool) = (self.process, true);
        for tracked in self.threads.iter().flatten() {
            self.recorder.collect(tracked.slot, now);
            let mut accounts = tracked.slot.accounts();
            let waited = accounts.wall.take_held(period);
            let unsampled = core::mem::take(&mut accounts.unsampled);
            process.close(&accounts.cpu, 0, self.source.resolution());
            drop(accounts);
            are_all_wanted &= self.recorder.core().wants_samples_of(tracked.id);
            self.recorder.note(Note::Waited(tracked.id, waited));
            self.recorder.note(Note::Unsampled(Some(tracked.id), unsampled));
        }
        // A program that is killed never closes its accounts, so a copy of them is closed.
        if self.is_sampling && weighs_cpu_time(self.recorder, &self.source) {
            process.end_stretch(self.program_cpu_time());
            let left: u64 =
                process.take_unsampled(self.recorder.accounted(), self.source.resolution());
            self.report_unsettled(if are_all_wanted { left } else { 0 });
        }
    }

    fn report_unsettled(&mut self, nanos: u64) {
        if core::mem::replace(&mut self.unsettled, nanos) != nanos {
            self.recorder.note(Note::Unsettled(nanos));
        }
    }

    /// Between stretches: reports the CPU time that no thread's account has, and starts afresh.
    pub(super) fn close_accounts(&mut self) {
        let accounted = self.recorder.take_accounted();
        let unseen = self.process.take_unsampled(accounted, self.source.resolution());
        if weighs_cpu_time(self.recorder, &self.source) {
            self.recorder.note(Note::Unsampled(None, unseen));
        }
    }

    pub(super) fn read_names(&mut self) {
        for tracked in self.threads.iter_mut().flatten() {
            tracked.read_name(self.recorder, &mut self.source);
        }
    }
}

/// Suspension on the wall clock charges nothing to CPU accounts.
fn weighs_cpu_time(recorder: &Recorder, source: &impl SampleSource) -> bool {
    recorder.clock == Clock::Cpu || source.kind().0 != SourceKind::Suspension
}

impl<T> TrackedThread<'_, T> {
    fn read_name(&mut self, recorder: &Recorder, source: &mut impl SampleSource<Thread = T>) {
        if has_spare_memory()
            && let Some(name) = source.name(&mut self.handle).filter(|name| *name != self.name)
        {
            self.name = name.clone();
            recorder.note(Note::Name(self.id, name));
        }
    }

    fn begin(
        &mut self,
        recorder: &Recorder,
        source: &mut impl SampleSource<Thread = T>,
        now: Nanos,
        from_birth: bool,
    ) {
        let Some(clock) = source.cpu_time(&self.handle) else { return };
        let behind = if from_birth { clock } else { 0 };
        let mut accounts = self.slot.accounts();
        accounts.cpu = CpuAccount::starting_at(clock - behind);
        accounts.wall = WallAccount::starting_at(now.0);
        drop(accounts);
        (self.clock, self.is_dormant) = (clock, false);
        let made_up = source.arm(&mut self.handle, clock, behind);
        recorder.write_off(self.slot, clock - made_up);
    }

    fn check(
        &mut self,
        recorder: &Recorder,
        source: &mut impl SampleSource<Thread = T>,
        now: Nanos,
        clock: u64,
    ) {
        self.is_dormant &= clock == core::mem::replace(&mut self.clock, clock);
        source.check(&mut self.handle, clock);
        if now.0 >= self.rename_at {
            self.rename_at = 2 * now.0 - self.found_at;
            self.read_name(recorder, source);
        }
    }

    /// A dormant thread has been where it was since its last turn.
    fn wait_until(&self, recorder: &Recorder, now: Nanos) {
        if recorder.clock == Clock::Wall && recorder.core().wants_samples_of(self.id) {
            let mut accounts = self.slot.accounts();
            accounts.wall.advance(now.0);
            accounts.wall.stay();
        }
    }

    fn end(
        &mut self,
        recorder: &Recorder,
        source: &mut impl SampleSource<Thread = T>,
        process: &mut ProcessAccount,
    ) {
        source.disarm(&mut self.handle);
        let resolution = source.resolution();
        let mut accounts = core::mem::take(&mut *self.slot.accounts());
        let debt =
            if weighs_cpu_time(recorder, source) { accounts.cpu.debt(self.clock) } else { 0 };
        let is_wanted = recorder.core().wants_samples_of(self.id);
        let beyond_doubt =
            if is_wanted { process.close(&accounts.cpu, debt, resolution) } else { debt };
        recorder.account_for(beyond_doubt);
        accounts.unsampled +=
            if is_wanted { beyond_doubt + accounts.wall.take_queued() } else { 0 };
        recorder.note(Note::Waited(self.id, accounts.wall.leave(0, resolution.period)));
        recorder.note(Note::Unsampled(Some(self.id), accounts.unsampled));
    }
}
