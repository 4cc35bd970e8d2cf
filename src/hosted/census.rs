//! Keeping track of threads as they come and go: their names, and their time that no sample has.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};
use std::collections::{HashMap, HashSet};
use std::string::String;
use std::sync::Arc;
use std::vec::Vec;

use super::capture::Capture;
use super::os::{self, System};
use super::session::Session;
use super::slots::Slot;
use super::unwind::Stack;
use super::{Clock, Error};
use crate::format::{Body, Unsampled};
use crate::sample::Field;
use crate::{Nanos, Sample, Sys, ThreadId};

/// The threads are listed at least this often, and whenever their number changes.
const LIST_NANOS: u64 = 100_000_000;
/// But listing gets no more than one part in this many of the time.
const LIST_DUTY: u64 = 100;
/// How many threads have their clock read in a round, in turn.
const CHECKS_PER_ROUND: usize = 16;

/// Sets the process's CPU time against what has been accounted for, so that the time of threads
/// that came and went unseen is known too. A stretch lasts from a start or resume to the next pause.
#[derive(Default)]
pub(super) struct CpuLedger {
    at_start_of_stretch: AtomicU64,
    spent: AtomicU64,
    accounted: AtomicU64,
    /// Whether the threads have been listed in this stretch.
    listed: AtomicBool,
}

impl CpuLedger {
    fn program_cpu(session: &Session) -> u64 {
        let own = session
            .own_threads
            .iter()
            .filter_map(|thread| os::own_cpu_time(ThreadId(thread.load(SeqCst))));
        let own: u64 = own.sum();
        os::process_cpu_time().saturating_sub(own)
    }

    pub(super) fn account(&self, nanos: u64) {
        self.accounted.fetch_add(nanos, Relaxed);
    }

    pub(super) fn begin_stretch(&self, session: &Session) {
        self.listed.store(false, SeqCst);
        self.at_start_of_stretch.store(Self::program_cpu(session), Relaxed);
        for (_, slot) in session.slots.live() {
            if let Some(cpu) = cpu_time(slot) {
                slot.see_cpu(cpu);
            }
        }
    }

    pub(super) fn end_stretch(&self, session: &Session) {
        let spent =
            Self::program_cpu(session).saturating_sub(self.at_start_of_stretch.load(Relaxed));
        self.spent.fetch_add(spent, Relaxed);
        for (_, slot) in session.slots.live() {
            if let Some(cpu) = cpu_time(slot) {
                write_off(session, slot, cpu);
            }
        }
    }
}

fn cpu_time(slot: &Slot) -> Option<u64> {
    slot.os.cpu_time(slot.thread()?)
}

/// Settles a thread's time up to `cpu` as unsampled, or as unwanted if the thread is paused or hidden.
pub(super) fn write_off(session: &Session, slot: &Slot, cpu: u64) -> u64 {
    let nanos = slot.see_cpu(cpu).saturating_add_signed(slot.os.take_debt());
    if slot.thread().is_some_and(|thread| !session.profiler().wants_samples_of(thread)) {
        session.cpu.account(nanos);
    } else {
        slot.unsampled_nanos.fetch_add(nanos, Relaxed);
    }
    nanos
}

/// Time that a blocked thread has spent in one place.
pub(super) type Wait = (Sample, Arc<Stack>);

/// A stack that a blocked thread's time goes to, on the wall clock.
struct Held {
    number: u16,
    sample: Sample,
    stack: Arc<Stack>,
}

impl Held {
    fn for_micros(&self, session: &Session, micros: u64, until: Nanos) -> Option<Wait> {
        let period = session.period_nanos();
        let count = (micros * 1000 + period / 2) / period;
        let sample = self
            .sample
            .time(until.0)
            .with(Field::Weight, micros as usize)
            .with(Field::Count, count as usize);
        (count > 0).then(|| (sample, self.stack.clone()))
    }
}

#[derive(Default)]
struct Known {
    slot: Option<usize>,
    name: String,
    /// When it was found. A thread names itself some time after it starts, so its name is read again
    /// each time that its age has doubled.
    found_at: Nanos,
    rename_at: Option<Nanos>,
    /// Its CPU clock when last read while sampling.
    cpu: u64,
    held: Option<Held>,
}

pub(super) struct Census {
    finder: os::ThreadFinder,
    threads: HashMap<ThreadId, Known>,
    ended_waits: Vec<Wait>,
    listed_at: Nanos,
    list_not_before: Nanos,
    next_check: usize,
    program_has_ended: bool,
}

impl Census {
    pub(super) fn new() -> Result<Self, Error> {
        Ok(Self {
            finder: os::ThreadFinder::new()?,
            threads: HashMap::new(),
            ended_waits: Vec::new(),
            listed_at: Nanos(0),
            list_not_before: Nanos(0),
            next_check: 0,
            program_has_ended: false,
        })
    }

    /// Whether no thread is left but the profiler's own.
    pub(super) fn program_has_ended(&self) -> bool {
        self.program_has_ended
    }

    pub(super) fn name_of(&self, thread: ThreadId) -> String {
        self.threads.get(&thread).map(|known| known.name.clone()).unwrap_or_default()
    }

    pub(super) fn refresh(&mut self, session: &Session, thorough: bool) {
        let now = System.now();
        let is_due = || now.0 - self.listed_at.0 >= LIST_NANOS || self.finder.may_have_changed();
        if thorough || (now >= self.list_not_before && is_due()) {
            let before = os::own_cpu_time(System.current_thread());
            let listed = self.finder.list();
            let cost = os::own_cpu_time(System.current_thread())
                .zip(before)
                .map_or(0, |(after, before)| after - before)
                // A coarse clock can charge a whole step of its own to a short listing.
                .min(System.now().0.saturating_sub(now.0));
            (self.listed_at, self.list_not_before) =
                (now, Nanos(now.0 + (cost * LIST_DUTY).min(5 * LIST_NANOS)));
            if let Some(listed) = listed {
                self.reconcile(session, listed, now);
            }
        }
        if session.is_awake() {
            self.check_some(session);
        }
    }

    fn reconcile(&mut self, session: &Session, mut listed: HashSet<ThreadId>, now: Nanos) {
        for own in &session.own_threads {
            listed.remove(&ThreadId(own.load(SeqCst)));
        }
        let born_while_sampling = session.is_awake() && session.cpu.listed.swap(true, SeqCst);
        for &thread in &listed {
            let known = self.threads.entry(thread).or_default();
            if known.slot.is_none() {
                known.slot = session.slots.enroll(session, thread, born_while_sampling);
                known.found_at = now;
                // A thread that is alone is not new, and may not expect a file to be opened beside it.
                known.rename_at = (listed.len() > 1).then_some(Nanos(now.0 + LIST_NANOS / 2));
            } else if known.rename_at.is_some_and(|at| now >= at) {
                known.rename_at = Some(Nanos(2 * now.0 - known.found_at.0));
            } else {
                continue;
            }
            known.read_name(session, thread);
        }
        // A listing can miss a thread while others end, so each is confirmed to be gone.
        let is_gone = |&(_, slot): &(usize, &Slot)| {
            slot.thread().is_some_and(|thread| !listed.contains(&thread))
                && cpu_time(slot).is_none()
        };
        for (index, slot) in session.slots.live().filter(is_gone) {
            self.retire(session, index, slot);
        }
        self.threads.retain(|thread, known| known.slot.is_some() || listed.contains(thread));
        self.program_has_ended =
            session.orphaned.load(SeqCst) && self.finder.only_own_threads_run(&listed);
    }

    fn retire(&mut self, session: &Session, index: usize, slot: &Slot) {
        let Some(thread) = slot.thread() else { return };
        if let Some(mut known) = self.threads.remove(&thread) {
            // Windows still has the name of a thread that has ended.
            known.read_name(session, thread);
            if session.is_awake() {
                write_off(session, slot, known.cpu);
            }
            self.ended_waits.extend(known.take_held(session, 1));
        }
        report_unsampled(session, slot);
        let profiler = session.profiler();
        // The id may be used again. If the thread was chosen, the others stay hidden.
        let _ = profiler.hide_thread(thread, false);
        while profiler.resume_thread(thread).is_ok() {}
        session.slots.retire(session, index);
    }

    /// Reads a few clocks: a thread's last reading is all that is known of it once it has ended.
    fn check_some(&mut self, session: &Session) {
        let slots = session.slots.len();
        for _ in 0..CHECKS_PER_ROUND.min(slots) {
            self.next_check = (self.next_check + 1) % slots;
            let Some(slot) = session.slots.get(self.next_check) else { continue };
            let Some((thread, cpu)) = slot.thread().zip(cpu_time(slot)) else { continue };
            if let Some(known) = self.threads.get_mut(&thread) {
                if cpu < known.cpu {
                    // The thread has ended, and a new one has its id.
                    self.retire(session, self.next_check, slot);
                    continue;
                }
                known.cpu = cpu;
            }
            os::check_thread(session, slot, thread, cpu);
        }
    }

    /// Notes what a capture says of its thread. Returns the time that its last stack had held for,
    /// or adds that to `sample` if it is too short to count as one.
    pub(super) fn saw(
        &mut self,
        session: &Session,
        capture: &Capture,
        sample: &mut Sample,
        stack: &Stack,
    ) -> Option<Wait> {
        if capture.name.is_none() && capture.wall.is_none() {
            return None;
        }
        let known = self.threads.entry(capture.thread).or_default();
        if let Some(name) = &capture.name {
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            known.set_name(session, capture.thread, &String::from_utf8_lossy(name));
        }
        let (number, micros) = capture.wall?;
        let held = Held { number, sample: *sample, stack: stack.clone().into() };
        let wait = known.held.replace(held)?.for_micros(session, micros, capture.time);
        if wait.is_none() {
            sample.set(Field::Weight, sample.get(Field::Weight).unwrap_or(0) + micros as usize);
        }
        wait
    }

    pub(super) fn held_stacks(&mut self, session: &Session, to_the_end: bool) -> Vec<Wait> {
        let unit = if to_the_end { 1 } else { session.period_nanos() / 1000 };
        self.threads.values().filter_map(|known| known.take_held(session, unit)).collect()
    }

    /// The last wait of a thread that has ended.
    pub(super) fn take_ended_wait(&mut self) -> Option<Wait> {
        self.ended_waits.pop()
    }

    /// Forgets the time so far, and names the threads again for the dump that begins now.
    pub(super) fn clear(&mut self, session: &Session) {
        session.cpu.spent.store(0, Relaxed);
        session.cpu.accounted.store(0, Relaxed);
        session.cpu.at_start_of_stretch.store(CpuLedger::program_cpu(session), Relaxed);
        for (_, slot) in session.slots.live() {
            slot.unsampled_nanos.store(0, Relaxed);
        }
        if session.settings.streams {
            for (&thread, known) in &self.threads {
                let _ = session.profiler().name_thread(thread, &known.name);
            }
        }
    }

    pub(super) fn finish(&mut self, session: &Session) {
        for (&thread, known) in &mut self.threads {
            known.read_name(session, thread);
        }
        for (_, slot) in session.slots.live() {
            report_unsampled(session, slot);
        }
        let unseen =
            session.cpu.spent.load(Relaxed).saturating_sub(session.cpu.accounted.load(Relaxed));
        note_unsampled(session, None, unseen);
    }
}

impl Known {
    fn read_name(&mut self, session: &Session, thread: ThreadId) {
        if let Some(name) = self.slot.and_then(|index| session.slots.get(index)?.os.name(thread)) {
            self.set_name(session, thread, &name);
        }
    }

    fn set_name(&mut self, session: &Session, thread: ThreadId, name: &str) {
        if self.name != name && session.profiler().name_thread(thread, name).is_ok() {
            self.name = name.into();
        }
    }

    fn take_held(&self, session: &Session, unit_micros: u64) -> Option<Wait> {
        let (held, slot) = (self.held.as_ref()?, session.slots.get(self.slot?)?);
        held.for_micros(session, slot.wall.take_held(held.number, unit_micros), System.now())
    }
}

fn report_unsampled(session: &Session, slot: &Slot) {
    let nanos = slot.unsampled_nanos.swap(0, Relaxed);
    if note_unsampled(session, slot.thread(), nanos) {
        session.cpu.account(nanos);
    }
}

/// These go with the events, so that `clear` discards them too.
fn note_unsampled(session: &Session, thread: Option<ThreadId>, nanos: u64) -> bool {
    let record = Unsampled { thread: thread.map(|thread| thread.0 as u64), micros: nanos / 1000 };
    session.settings.clock == Clock::Cpu
        && record.micros > 0
        && session.profiler().events().push(&|out| record.write(out)).is_ok()
}
