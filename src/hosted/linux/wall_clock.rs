//! The `wall` clock: every thread's time counts, and a blocked thread is interrupted only once.
//!
//! A thread whose CPU clock stands still is where it was. One that has run and is blocked again is
//! looked up in procfs: at the same stack pointer, its stack is copied from outside. So a call that
//! is retried after `EINTR` is never interrupted again, and can time out.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use spin::mutex::SpinMutex;

use super::procfs::{self, Place};
use super::thread::cpu_time;
use crate::hosted::capture::{Capture, registers};
use crate::hosted::session::Session;
use crate::hosted::slots::{MAX_THREADS, Slot};
use crate::sampler::mailbox::{Lost, Request};
use crate::sampler::thread::Tick;
use crate::{Loss, Nanos, Registers, ThreadId};

/// A thread that has not run for this many looks is dormant, and is looked at in turn with the others.
const LOOKS_UNTIL_DORMANT: u32 = 8;
const DORMANT_LOOKS_PER_TICK: usize = 8;
/// So that a thousand threads seen for the first time do not empty the pool.
const WAKINGS_PER_TICK: usize = 16;
/// CPU time that it takes to get back into an interrupted call.
const RETRY_NANOS: u64 = 50_000;
/// Where procfs cannot say where a thread is, CPU time that shows it has moved on.
const REAL_WORK_NANOS: u64 = 2_000_000;

#[derive(Clone, Copy, Default)]
struct Looks {
    at: Option<Nanos>,
    clock: u64,
    still: u32,
    /// Where the thread was blocked when it was last asked.
    place: Option<Place>,
    /// It is blocked, and not to be signalled.
    is_deaf: bool,
    /// It has been seen blocked since it answered, so if it runs again it has woken by itself.
    has_settled: bool,
}

#[derive(Default)]
pub(super) struct Watch {
    /// The profiler thread's own.
    looks: SpinMutex<Looks>,
    /// As the signal handler last saw them.
    registers: [AtomicUsize; 4],
    clock: AtomicU64,
}

impl Watch {
    pub(super) fn reset(&self) {
        *self.looks.lock() = Looks::default();
    }

    pub(super) fn seen_at(&self, thread: ThreadId, at: Registers) {
        for (saved, value) in self.registers.iter().zip([at.pc, at.sp, at.fp, at.link]) {
            saved.store(value, Relaxed);
        }
        self.clock.store(cpu_time(thread).unwrap_or(0), Relaxed);
    }

    fn registers(&self) -> Registers {
        let [pc, sp, fp, link] = self.registers.each_ref().map(|saved| saved.load(Relaxed));
        registers(pc, sp, fp, link)
    }
}

pub(in crate::hosted) struct Chooser {
    session: &'static Session,
    /// A bit for each slot.
    dormant: [u64; MAX_THREADS / 64],
    dormant_count: usize,
    turn: usize,
    last_tick: Nanos,
    awake_since: Nanos,
    wakings_left: usize,
}

impl Chooser {
    pub(super) fn new(session: &'static Session) -> Self {
        let (dormant, never) = ([0; MAX_THREADS / 64], Nanos(0));
        Self {
            session,
            dormant,
            dormant_count: 0,
            turn: 0,
            last_tick: never,
            awake_since: never,
            wakings_left: 0,
        }
    }

    pub(super) fn wake(&mut self, now: Nanos) {
        (self.last_tick, self.awake_since) = (now, now);
    }

    pub(super) fn ask(&mut self, tick: Tick) {
        let stride = self.dormant_count.div_ceil(DORMANT_LOOKS_PER_TICK).max(1);
        self.turn = (self.turn + 1) % stride;
        (self.dormant_count, self.wakings_left) = (0, WAKINGS_PER_TICK);
        let mut until_turn = self.turn;
        for index in 0..self.session.slots.len() {
            let (group, bit) = (index / 64, 1 << (index % 64));
            let is_its_turn = until_turn == 0;
            until_turn = if is_its_turn { stride - 1 } else { until_turn - 1 };
            if self.dormant[group] & bit == 0 || is_its_turn {
                let is_dormant =
                    self.look_at(index, tick).is_none_or(|still| still >= LOOKS_UNTIL_DORMANT);
                self.dormant[group] =
                    if is_dormant { self.dormant[group] | bit } else { self.dormant[group] & !bit };
            }
            self.dormant_count += usize::from(self.dormant[group] & bit != 0);
        }
        self.last_tick = tick.now;
    }

    /// Gives the time since the last look to the thread's last stack or to its next. Returns for how
    /// many looks it has not run.
    fn look_at(&mut self, index: usize, tick: Tick) -> Option<u32> {
        let session = self.session;
        let slot = session.slots.get(index)?;
        let thread = slot.thread()?;
        let mut looks = slot.os.watch.looks.try_lock()?;
        let since = looks.at.replace(tick.now).unwrap_or(self.last_tick).max(self.awake_since);
        let mut elapsed = tick.now.0.saturating_sub(since.0);
        if !session.profiler().wants_samples_of(thread) {
            return Some(0);
        }
        if slot.collect(session, tick.now) {
            slot.wall.owe(elapsed);
            slot.ask(session, index, tick.now, Request::TICK);
            return Some(0);
        }
        let clock = cpu_time(thread)?;
        let ran = clock.saturating_sub(core::mem::replace(&mut looks.clock, clock));
        let has_stack = slot.wall.has_stack();
        let period = session.period_nanos();
        looks.is_deaf &= ran == 0;
        if (has_stack && ran == 0) || looks.is_deaf {
            match looks.is_deaf {
                true => session.lose(Lost(
                    Loss::Unanswered,
                    (tick.now.0 / period - since.0 / period) as usize,
                )),
                false => slot.wall.hold(elapsed),
            }
            looks.still = looks.still.saturating_add(1);
            return Some(looks.still);
        }
        if has_stack && core::mem::take(&mut looks.still) > 0 {
            // It was not looked at for a while, and for most of that it was still waiting.
            let waited = elapsed.saturating_sub(ran.max(period));
            slot.wall.hold(waited);
            elapsed -= waited;
        }
        let is_on_a_cpu = cpu_time(thread).is_some_and(|later| later > clock);
        let place = if is_on_a_cpu { None } else { procfs::blocked_at(thread) };
        if has_stack && self.reuse_stack(slot, thread, &looks, place, tick.now, elapsed) {
            looks.has_settled |= place.is_some();
            return Some(0);
        }
        let is_deaf = |place: Place| {
            place.awaits_signals
                || procfs::blocks_signal(thread, session.settings.signal)
                || procfs::shuns_signals(thread)
        };
        if self.wakings_left > 0 && place.is_some_and(is_deaf) {
            looks.is_deaf = true;
            session.lose(Lost(Loss::Unanswered, 1));
            return Some(0);
        }
        slot.wall.owe(elapsed);
        if place.is_some() {
            if self.wakings_left == 0 || session.pool.in_use() > session.pool.capacity() / 2 {
                // Look again at the next tick, whether or not it has run by then.
                looks.clock = 0;
                return Some(0);
            }
            self.wakings_left -= 1;
        } else {
            session.lose(Lost(Loss::Overrun, tick.missed));
        }
        (looks.place, looks.has_settled) = (place, false);
        slot.ask(session, index, tick.now, Request::TICK);
        Some(0)
    }

    /// Accounts for a thread that has run without signalling it, if that can be done truthfully.
    fn reuse_stack(
        &self,
        slot: &Slot,
        thread: ThreadId,
        looks: &Looks,
        place: Option<Place>,
        now: Nanos,
        elapsed: u64,
    ) -> bool {
        let watch = &slot.os.watch;
        let (seen, used) =
            (watch.registers(), looks.clock.saturating_sub(watch.clock.load(Relaxed)));
        let stays = match place {
            // A call that is restarted is interrupted one instruction earlier.
            Some(place) if place.sp == seen.sp && place.pc.abs_diff(seen.pc) <= 4 => {
                if slot.os.stack.can_copy_from_outside() {
                    let mut capture = Capture::new(now, thread, seen);
                    capture.weigh(1, elapsed);
                    capture.post_for(self.session, slot, |room| {
                        slot.os.stack.copy_from_outside(seen.sp, room)
                    });
                    return true;
                }
                true
            }
            Some(place) => {
                looks.place == Some(place) && !looks.has_settled && used < REAL_WORK_NANOS
            }
            None => looks.place.is_some() && used < RETRY_NANOS,
        };
        if stays {
            slot.wall.hold(elapsed);
        }
        stays
    }
}
