//! Choosing who is due at each tick, and answering on a suspended thread's behalf.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;
use std::io;
use std::string::String;
use std::sync::{Arc, Mutex};

use super::{Thread as _, Threads, while_suspended};
use crate::hosted::accounting::{CpuActivity, Resolution, StackReuse, ThreadStatus};
use crate::hosted::capture::{Capture, Note, Recorder, Slot, lock};
use crate::hosted::error::Error;
use crate::hosted::internals::{Fallback, Request, SourceKind, Tick};
use crate::hosted::platform::{Clock, PROFILER_THREAD, SampleSource, ThreadRegisters};
use crate::{Nanos, SysError, ThreadId};

/// After a suspension, a thread is left alone for twice as long as that took, but at most this long:
/// a suspension that took longer was waiting for a CPU.
const LONGEST_GAP_NANOS: u64 = 5_000_000;

pub struct Suspension<T> {
    recorder: Arc<Recorder>,
    threads: T,
    /// The system's error, if a thread could not be resumed.
    stuck: AtomicI32,
}

/// What has been seen of a thread.
#[derive(Default)]
struct History {
    activity: CpuActivity,
    stack_reuse: StackReuse,
    interruptions: usize,
}

pub struct SampledThread<T> {
    id: ThreadId,
    slot: usize,
    thread: T,
    /// Only the profiler thread locks it.
    history: Mutex<History>,
    was_dormant: bool,
    left_alone_until: Nanos,
    /// The profiler thread of another copy of this crate: the two could suspend each other for good.
    is_a_profiler: bool,
}

impl<T: Threads> Suspension<T> {
    pub fn new(recorder: Arc<Recorder>, threads: T) -> Self {
        Self { recorder, threads, stuck: AtomicI32::new(0) }
    }

    /// Whether the thread is due, and whether it is dormant.
    fn read_on_cpu_clock(
        &self,
        target: &SampledThread<T::Thread>,
        slot: &Slot,
        status: ThreadStatus,
    ) -> (bool, bool) {
        let (now, resolution) = (self.recorder.platform.now().0, self.resolution());
        let activity = &mut lock(&target.history).activity;
        let ran = status.cpu_nanos.saturating_sub(activity.clock());
        let ran_while_dormant =
            target.was_dormant && ran > 2 * (resolution.period + resolution.step);
        let is_due = activity.is_due(now, status, resolution);
        let is_wanted = self.recorder.wants(target.id);
        if ran_while_dormant || !is_wanted {
            self.recorder.write_off(slot, status.cpu_nanos);
        }
        (is_due && is_wanted, activity.is_dormant(now, resolution))
    }

    /// The same, and gives the time since the last reading to the thread's last stack or to its next.
    fn read_on_wall_clock(
        &self,
        target: &SampledThread<T::Thread>,
        slot: &Slot,
        status: ThreadStatus,
    ) -> (bool, bool) {
        let (recorder, resolution) = (&*self.recorder, self.resolution());
        let (now, stack_reuse) =
            (recorder.platform.now().0, &mut lock(&target.history).stack_reuse);
        let has_moved = stack_reuse.is_due(now, status, resolution);
        let is_wanted = recorder.wants(target.id);
        let wall = &mut slot.accounts().wall;
        wall.advance(now);
        if !is_wanted {
            wall.take_pending();
        } else if !has_moved && wall.stay() {
            return (false, stack_reuse.is_dormant());
        }
        // One that was not read for a while was still waiting for most of that.
        let for_the_next = if target.was_dormant { resolution.period } else { u64::MAX };
        recorder.note(Note::Waited(target.id, wall.leave(for_the_next, resolution.period)));
        (is_wanted && recorder.has_buffers_to_spare(), false)
    }

    /// What `Sys::signal` is here: suspends the thread, posts for it and resumes it.
    fn ask(&self, target: &SampledThread<T::Thread>, slot: &Slot, request: Request) {
        let (recorder, stuck, resolution) = (&*self.recorder, &self.stuck, self.resolution());
        recorder.ask(slot, request, &|| {
            if target.is_a_profiler {
                return Err(SysError::Other(0));
            }
            let history = &mut *lock(&target.history);
            while_suspended(&target.thread, &|code| stuck.store(code, Relaxed), |registers| {
                let Some(claim) = slot.mailbox.claim() else { return };
                let mut capture = Capture::new(recorder.platform.now(), target.id, registers);
                let is_tick = claim.request.ticks > 0 && recorder.core().is_running();
                let weigh = || weigh::<T>(recorder, slot, history, &registers, resolution);
                let nanos = is_tick.then(weigh).flatten();
                nanos.inspect(|&nanos| capture.weigh(nanos));
                capture.is_held = capture.is_sample && recorder.clock == Clock::Wall;
                let copy = |room: &mut [u8]| {
                    // SAFETY: all of this runs while the thread is suspended.
                    Some(unsafe { target.thread.copy_stack(registers.sp(), room) })
                };
                match recorder.post_for(slot, &mut capture, copy) {
                    true if capture.is_held => slot.accounts().wall.hold(),
                    true => recorder.account_for(nanos.unwrap_or(0)),
                    false => {}
                }
            })
        });
        recorder.wake_collector_if_filling();
    }
}

/// The time that a sample of a suspended thread stands for, or `None` if it is not to be taken.
fn weigh<T: Threads>(
    recorder: &Recorder,
    slot: &Slot,
    history: &mut History,
    registers: &ThreadRegisters,
    resolution: Resolution,
) -> Option<u64> {
    let (pc_kind, mut accounts) = (T::pc_kind(registers.pc()), slot.accounts());
    if recorder.clock == Clock::Wall {
        history.stack_reuse.stopped_at(registers.pc(), registers.sp(), pc_kind);
        return Some(accounts.wall.pending());
    }
    let (now, clock) = (recorder.platform.now().0, history.activity.clock());
    history.activity.weigh_if_running(now, pc_kind, resolution, |ran_throughout| {
        let interruptions = recorder.core().interruptions();
        if core::mem::replace(&mut history.interruptions, interruptions) != interruptions {
            // Some of the time may have been used during a pause that was too short to be seen.
            recorder.account_for(accounts.cpu.write_off_excess(clock, resolution));
        }
        accounts.cpu.weigh_repaying(clock, ran_throughout, resolution)
    })
}

impl<T: Threads> SampleSource for Suspension<T> {
    type Thread = SampledThread<T::Thread>;
    type Finder = T;

    fn kind(&self) -> (SourceKind, Fallback) {
        (SourceKind::Suspension, Fallback::None)
    }

    fn resolution(&self) -> Resolution {
        Resolution { period: self.recorder.core().period_nanos(), step: T::clock_step() }
    }

    fn needs_ticks(&self) -> bool {
        true
    }

    fn finder(&mut self) -> &mut T {
        &mut self.threads
    }

    fn attach(&mut self, id: ThreadId, slot: usize) -> Option<Self::Thread> {
        Some(SampledThread {
            id,
            slot,
            thread: self.threads.open(id).filter(|thread| thread.status().is_some())?,
            history: Mutex::default(),
            was_dormant: false,
            left_alone_until: Nanos(0),
            is_a_profiler: false,
        })
    }

    fn cpu_time(&mut self, target: &Self::Thread) -> Option<u64> {
        Some(target.thread.status()?.cpu_nanos)
    }

    fn name(&mut self, target: &mut Self::Thread) -> Option<String> {
        let name = target.thread.name()?;
        target.is_a_profiler = name.as_bytes() == PROFILER_THREAD.to_bytes();
        Some(name)
    }

    fn arm(&mut self, target: &mut Self::Thread, clock: u64, _: u64) -> u64 {
        let (activity, interruptions) =
            (CpuActivity::starting_at(clock), self.recorder.core().interruptions());
        *lock(&target.history) = History { activity, interruptions, ..History::default() };
        target.was_dormant = false;
        0
    }

    fn tick(&mut self, target: &mut Self::Thread, tick: Tick) -> bool {
        let recorder = &*self.recorder;
        let is_stuck = self.stuck.load(Relaxed) != 0;
        if tick.now < target.left_alone_until || !recorder.core().is_running() || is_stuck {
            return target.was_dormant;
        }
        let Some((slot, status)) = recorder.slots.get(target.slot).zip(target.thread.status())
        else {
            return true;
        };
        let (is_due, is_dormant) = match recorder.clock {
            Clock::Cpu => self.read_on_cpu_clock(target, slot, status),
            Clock::Wall => self.read_on_wall_clock(target, slot, status),
        };
        target.was_dormant = is_dormant;
        if is_due {
            let before = recorder.platform.now().0;
            self.ask(target, slot, Request::TICK);
            let after = recorder.platform.now().0;
            target.left_alone_until = Nanos(after + (2 * (after - before)).min(LONGEST_GAP_NANOS));
            target.was_dormant |= lock(&target.history).stack_reuse.is_dormant();
        }
        target.was_dormant
    }

    fn take_snapshot(&mut self, target: &mut Self::Thread) {
        if let Some(slot) = self.recorder.slots.get(target.slot) {
            self.ask(target, slot, Request::SNAPSHOT);
        }
    }

    fn maintain(&mut self, _: Nanos) -> Result<bool, Error> {
        match self.stuck.load(Relaxed) {
            0 => Ok(false),
            code => {
                let source = io::Error::from_raw_os_error(code);
                Err(Error::System { operation: "resume a thread", source })
            }
        }
    }
}
