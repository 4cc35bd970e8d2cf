//! Choosing who is due at each tick, and answering on a suspended thread's behalf.

use core::fmt::Write as _;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};
use std::string::String;
use std::sync::{Mutex, PoisonError, RwLock};

use super::cpu_clock::Meter;
use super::wall_clock::Watch;
use super::{Look, Place, Scale, Thread as _, while_suspended};
use crate::hosted::capture::{Capture, hurry_collector};
use crate::hosted::census::write_off;
use crate::hosted::os::{self, System};
use crate::hosted::session::{self, Session, lock};
use crate::hosted::slots::Slot;
use crate::hosted::{Clock, Error, lifecycle};
use crate::sampler::mailbox::Request;
use crate::sampler::thread::Tick;
use crate::{Nanos, Registers, Sys, SysError, ThreadId};

/// Dormant threads are looked at in turn, for one part in this many of each period.
const DORMANT_DUTY: u64 = 50;
/// After a suspension, a thread is left alone for twice as long as that took, but at most this long:
/// a suspension that took longer was waiting for a CPU.
const LONGEST_RESPITE_NANOS: u64 = 5_000_000;

#[derive(Default)]
struct Looks {
    meter: Meter,
    watch: Watch,
    at: Option<Nanos>,
    interruptions: usize,
    /// On the `cpu` clock, as the last look left it. The collector may have roused it since.
    was_dormant: bool,
}

/// What is kept for each thread. Its locks are taken before a suspension, never during one.
#[derive(Default)]
pub(in crate::hosted) struct ThreadState {
    thread: RwLock<Option<os::Thread>>,
    looks: Mutex<Looks>,
    is_dormant: AtomicBool,
    left_alone_until: AtomicU64,
    /// The profiler thread of another copy of this crate: the two could suspend each other for good.
    is_a_profiler: AtomicBool,
}

impl ThreadState {
    /// Prepares for a thread that is new to its slot. Returns its CPU time, unless it has ended.
    pub(in crate::hosted) fn attach(
        &self,
        session: &Session,
        _: usize,
        thread: ThreadId,
    ) -> Option<u64> {
        let thread = os::open_thread(session, thread)?;
        let cpu = thread.look()?.cpu_nanos;
        *lock(&self.looks) = Looks { meter: Meter::starting_at(cpu), ..Looks::default() };
        self.is_dormant.store(false, Relaxed);
        self.is_a_profiler.store(false, Relaxed);
        self.replace(Some(thread));
        Some(cpu)
    }

    pub(in crate::hosted) fn enrolled(&self, _: &Session, _: ThreadId) {}

    pub(in crate::hosted) fn detach(&self) {
        self.replace(None);
    }

    fn replace(&self, thread: Option<os::Thread>) {
        *self.thread.write().unwrap_or_else(PoisonError::into_inner) = thread;
    }

    fn with_thread<T>(&self, work: impl FnOnce(&os::Thread) -> Option<T>) -> Option<T> {
        work(self.thread.read().unwrap_or_else(PoisonError::into_inner).as_ref()?)
    }

    fn look(&self) -> Option<Look> {
        self.with_thread(os::Thread::look)
    }

    pub(in crate::hosted) fn cpu_time(&self, _: ThreadId) -> Option<u64> {
        Some(self.look()?.cpu_nanos)
    }

    pub(in crate::hosted) fn name(&self, _: ThreadId) -> Option<String> {
        let name = self.with_thread(os::Thread::name)?;
        self.is_a_profiler.store(name.as_bytes() == lifecycle::PROFILER_THREAD.to_bytes(), Relaxed);
        Some(name)
    }

    /// CPU time that has been seen and not yet given to a sample; negative if given too early.
    pub(in crate::hosted) fn take_debt(&self) -> i64 {
        lock(&self.looks).meter.take_debt()
    }
}

fn scale(session: &Session) -> Scale {
    Scale { period: session.period_nanos(), quantum: os::clock_quantum() }
}

/// On the collector: notices a dormant thread that has run, should that be before its turn.
pub(in crate::hosted) fn check_thread(session: &Session, slot: &Slot, _: ThreadId, cpu: u64) {
    if session.settings.clock == Clock::Cpu
        && slot.os.is_dormant.load(Relaxed)
        && cpu > lock(&slot.os.looks).meter.clock()
    {
        slot.os.is_dormant.store(false, Relaxed);
    }
}

/// There is no signal for the program to take away.
pub(in crate::hosted) fn check_health(_: &Session) {}

/// None is used, so a program can name one for Linux and still run here.
pub(in crate::hosted) fn choose_signal(_: &'static str, _: Option<&str>) -> Result<i32, Error> {
    Ok(0)
}

/// Chooses who is due at each tick. It lives on the profiler thread.
pub(in crate::hosted) struct Chooser {
    session: &'static Session,
    /// The slot of the dormant thread that was looked at last.
    turn: usize,
    last_tick: Nanos,
    awake_since: Nanos,
}

impl Chooser {
    pub(in crate::hosted) fn new(session: &'static Session) -> Self {
        os::become_profiler_thread();
        Self { session, turn: 0, last_tick: Nanos(0), awake_since: Nanos(0) }
    }

    /// Sampling has started or resumed.
    pub(in crate::hosted) fn wake(&mut self, now: Nanos) {
        (self.last_tick, self.awake_since) = (now, now);
    }

    pub(in crate::hosted) fn ask(&mut self, tick: Tick) {
        let session = self.session;
        let is_dormant = |slot: &Slot| slot.os.is_dormant.load(Relaxed);
        for (index, slot) in session.slots.live().filter(|(_, slot)| !is_dormant(slot)) {
            self.look_at(index, slot, tick);
        }
        let deadline = Nanos(System.now().0 + session.period_nanos() / DORMANT_DUTY);
        let slots = session.slots.len();
        for _ in 0..slots {
            self.turn = (self.turn + 1) % slots;
            if let Some(slot) = session.slots.get(self.turn)
                && slot.thread().is_some()
                && is_dormant(slot)
            {
                self.look_at(self.turn, slot, tick);
                if System.now() >= deadline {
                    break;
                }
            }
        }
        self.last_tick = tick.now;
    }

    /// Dormant threads have been where they were since their last turn.
    pub(in crate::hosted) fn rest(&mut self) {
        let session = self.session;
        for (_, slot) in session.slots.live().filter(|_| session.settings.clock == Clock::Wall) {
            let elapsed = self.since_last_look(&mut lock(&slot.os.looks), self.last_tick);
            if slot.thread().is_some_and(|thread| session.profiler().wants_samples_of(thread)) {
                slot.wall.hold(elapsed);
            }
        }
    }

    fn since_last_look(&self, looks: &mut Looks, now: Nanos) -> u64 {
        let since = looks.at.replace(now).unwrap_or(self.last_tick).max(self.awake_since);
        now.0.saturating_sub(since.0)
    }

    fn look_at(&self, index: usize, slot: &Slot, tick: Tick) {
        let session = self.session;
        let is_too_soon = tick.now.0 < slot.os.left_alone_until.load(Relaxed);
        if is_too_soon || session.is_closing() || !session.profiler().is_running() {
            return;
        }
        let Some((thread, look)) = slot.thread().zip(slot.os.look()) else {
            return slot.os.is_dormant.store(true, Relaxed);
        };
        let is_wanted = session.profiler().wants_samples_of(thread);
        let is_due = match session.settings.clock {
            Clock::Cpu => self.is_due_on_cpu(slot, look, is_wanted),
            Clock::Wall => self.is_due_on_wall(slot, look, is_wanted, tick),
        };
        if is_due {
            let before = System.now().0;
            slot.ask(session, index, tick.now, Request::TICK);
            let after = System.now().0;
            let until = after + (2 * (after - before)).min(LONGEST_RESPITE_NANOS);
            slot.os.left_alone_until.store(until, Relaxed);
        }
    }

    fn is_due_on_cpu(&self, slot: &Slot, look: Look, is_wanted: bool) -> bool {
        let (now, scale) = (System.now(), scale(self.session));
        let mut looks = lock(&slot.os.looks);
        let ran = look.cpu_nanos.saturating_sub(looks.meter.clock());
        let ran_unwatched = looks.was_dormant && ran > 2 * (scale.period + scale.quantum);
        let is_due = looks.meter.is_due(now, look, scale);
        looks.was_dormant = looks.meter.is_dormant(now, scale);
        slot.os.is_dormant.store(looks.was_dormant, Relaxed);
        drop(looks);
        if ran_unwatched || !is_wanted {
            write_off(self.session, slot, look.cpu_nanos);
        }
        is_due && is_wanted
    }

    /// Gives the time since the last look to the thread's last stack or to its next.
    fn is_due_on_wall(&self, slot: &Slot, look: Look, is_wanted: bool, tick: Tick) -> bool {
        let (session, scale) = (self.session, scale(self.session));
        let mut looks = lock(&slot.os.looks);
        let mut elapsed = self.since_last_look(&mut looks, tick.now);
        let (was_dormant, has_stack) = (looks.watch.is_dormant(), slot.wall.has_stack());
        let has_moved = looks.watch.is_due(tick.now, look, scale);
        slot.os.is_dormant.store(looks.watch.is_dormant(), Relaxed);
        if !is_wanted {
            slot.wall.forget_stack();
            return false;
        }
        if has_stack && !has_moved {
            slot.wall.hold(elapsed);
            return false;
        }
        if has_stack && was_dormant {
            // It was not looked at for a while, and for most of that it was still waiting.
            slot.wall.hold(elapsed.saturating_sub(scale.period));
            elapsed = elapsed.min(scale.period);
        }
        slot.wall.owe(elapsed);
        // So that a thousand threads seen for the first time do not empty the pool.
        let has_room = session.pool.in_use() < session.pool.capacity() * 3 / 4;
        if !has_room {
            slot.wall.forget_stack();
        }
        has_room
    }
}

/// What `Sys::signal` does: suspends the thread in slot `index`, posts for it and resumes it.
pub(in crate::hosted) fn answer_for(index: usize) -> Result<(), SysError> {
    let answered = session::with(|session| {
        let slot = session.slots.get(index)?;
        let id = slot.thread()?;
        if slot.os.is_a_profiler.load(Relaxed) {
            return Some(Err(SysError::Other(0)));
        }
        let answered = slot.os.with_thread(|thread| {
            let mut looks = lock(&slot.os.looks);
            Some(while_suspended(thread, &|code| give_up(session, id, code), |registers| {
                let Some(claim) = slot.mailbox.claim() else { return };
                let mut capture = Capture::new(System.now(), id, registers);
                let ticks = if session.profiler().is_running() { claim.request.ticks } else { 0 };
                let nanos = (ticks > 0).then(|| charge(session, slot, &mut looks, registers));
                let (count, nanos) = nanos.flatten().map_or((0, 0), |nanos| (ticks, nanos));
                capture.snapshot = claim.request.snapshot;
                if count > 0 || capture.snapshot {
                    capture.weigh(count, nanos);
                    let copy = |room: &mut [u8]| thread.copy_stack(registers.sp, room);
                    capture.post_quietly_for(session, slot, copy);
                }
            }))
        });
        hurry_collector(session);
        answered
    });
    answered.flatten().unwrap_or(Err(SysError::ThreadGone))
}

/// The time that a sample of a suspended thread stands for, or `None` if it is not to be taken.
fn charge(session: &Session, slot: &Slot, looks: &mut Looks, registers: Registers) -> Option<u64> {
    let (place, scale): (Place, Scale) = (os::place(registers.pc), scale(session));
    if session.settings.clock == Clock::Wall {
        looks.watch.stopped_at(registers, place);
        slot.os.is_dormant.store(looks.watch.is_dormant(), Relaxed);
        return Some(slot.wall.take_owed());
    }
    if !looks.meter.was_running(System.now(), place, scale) {
        return None;
    }
    let mut used = slot.see_cpu(looks.meter.clock());
    let interruptions = session.profiler().header().interruptions.get();
    if core::mem::replace(&mut looks.interruptions, interruptions) != interruptions {
        // Some of it may have been used during a pause that was too short to be seen.
        let excess = used.saturating_sub(scale.period + scale.quantum);
        session.cpu.account(excess);
        used -= excess;
    }
    Some(looks.meter.weigh(used, scale))
}

/// The thread is still suspended, and may hold the allocator's lock.
fn give_up(session: &Session, thread: ThreadId, code: i32) {
    let mut message = heapless::String::<128>::new();
    let _ = writeln!(
        message,
        "tickprof: cannot resume thread {} (system error {code}); profiling has stopped",
        thread.0
    );
    os::write_to_stderr(message.as_bytes());
    lifecycle::request_close(session);
}
