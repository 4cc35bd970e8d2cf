//! Recording Linux processes from outside. The kernel copies registers and stacks into rings, and one
//! thread of the command unwinds them as they come.
//!
//! ```text
//! events ─▶ rings ─▶ record ─▶ tracker ─▶ process ─▶ dump, or one of the pool
//!                                 │          ├─ code/     which code lies where, and the walk
//!                        attach ──┘          └─ timeline  the time that has no sample of its own
//! ```

mod attach;
mod code;
mod dump;
mod events;
mod pool;
mod process;
mod record;
mod rings;
#[cfg(test)]
mod tests;
mod timeline;
mod tracker;

use std::fs::File;
use std::io::Write;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use tickprof::format::State;

use self::code::KernelNames;
pub use self::events::Access;
use self::events::{Events, MoreDescriptors};
use self::rings::Bell;
use self::tracker::Tracker;
use crate::record::system::process::is_alive;
use crate::symbols::Build;

/// The most that a `record` which is killed loses.
const WRITE_NANOS: u64 = 100_000_000;
/// While processes start, their files are opened this soon, before they can be deleted.
const BRIEF_PAUSE: Duration = Duration::from_millis(10);
const LONG_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Settings {
    pub access: Access,
    pub rate: u32,
    pub is_wall_clock: bool,
    /// Between samples, in nanoseconds.
    period: u64,
}

impl Settings {
    /// The period is about 1% longer than asked, so that it sweeps any cycle of a round length.
    pub fn new(access: Access, rate: u32, is_wall_clock: bool) -> Self {
        // Linux lowers this where sampling is slow, and drops what goes beyond it without a count.
        let limit = std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").ok();
        let limit = limit.and_then(|text| text.trim().parse::<u32>().ok()).unwrap_or(u32::MAX);
        let micros = 1_000_000 / u64::from(rate.min(limit / 2).max(1));
        let more = micros * (600 + now() / 1000 % 800) / 100_000;
        Self { access, rate, is_wall_clock, period: (micros + more.max(1)) * 1000 }
    }

    /// Whether the kernel says when each thread runs. Samples by CPU alone miss no CPU time.
    fn follows_switches(&self) -> bool {
        self.is_wall_clock || self.access != Access::ByCpu
    }
}

/// On the samples' clock, which is that of a linked profiler too.
fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The process that a thread belongs to, unless that has ended.
pub fn leader_of(thread: u32) -> Option<u32> {
    attach::status(thread, "Tgid:").filter(|&process| is_alive(process))
}

/// Where the results go.
pub struct Outputs {
    /// The file for the dumps of all processes. Those that link tickprof write theirs beside it.
    pub dumps: PathBuf,
    /// Is given each binary that a stack is in.
    pub keep: Box<dyn Fn(Build) + Send>,
}

enum Order {
    Follow(u32),
    End { state: State, cpu_time: Option<Duration> },
}

/// Sampling ends when this is dropped.
pub struct Outside {
    orders: Sender<Order>,
    bell: Bell,
    thread: Option<JoinHandle<Result<Vec<u32>>>>,
}

impl Outside {
    /// For the command that the calling thread starts next, and is then to [follow](Self::follow).
    pub fn for_command(settings: Settings, outputs: Outputs) -> Result<Self> {
        let names = KernelNames::read(settings.access);
        Self::start(Events::for_children(settings)?, settings, names, outputs, None)
    }

    pub fn attach(process: u32, settings: Settings, outputs: Outputs) -> Result<Self> {
        let names = KernelNames::read(settings.access);
        let threads = attach::threads(process);
        let events = Events::for_threads(settings, &threads)?;
        Self::start(events, settings, names, outputs, Some((process, threads)))
    }

    fn start(
        mut events: Events,
        settings: Settings,
        names: KernelNames,
        Outputs { dumps, keep }: Outputs,
        running: Option<(u32, Vec<u32>)>,
    ) -> Result<Self> {
        let file = File::create(&dumps).context("cannot create a dump; check TMPDIR")?;
        let ((orders, received), bell) = (mpsc::channel(), events.rings.bell());
        let read = move || {
            // A ring holds a tenth of a second, which is less than a crowded machine makes one wait.
            let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -15);
            let folder = dumps.parent().unwrap_or(Path::new("")).into();
            let mut tracker = Tracker::new(settings, names, folder, keep);
            match running {
                Some((id, watched)) => attach::describe(id, now(), Some(&watched), &mut tracker),
                None => match received.recv() {
                    Ok(Order::Follow(process)) => tracker.expect(process),
                    _ => return Ok(Vec::new()),
                },
            }
            // Each binary that is mapped is held open.
            let _more = MoreDescriptors::allow();
            follow(&mut events, &mut tracker, &received, file)
        };
        let thread = thread::Builder::new().name("outside".into()).spawn(read)?;
        Ok(Self { orders, bell, thread: Some(thread) })
    }

    pub fn follow(&self, process: u32) {
        let _ = self.orders.send(Order::Follow(process));
    }

    /// Ends the dumps, and returns the processes that run on. `cpu_time` is what the system has
    /// counted for all of them.
    pub fn finish(mut self, state: State, cpu_time: Option<Duration>) -> Result<Vec<u32>> {
        self.end(state, cpu_time)
    }

    fn end(&mut self, state: State, cpu_time: Option<Duration>) -> Result<Vec<u32>> {
        let _ = self.orders.send(Order::End { state, cpu_time });
        self.bell.ring();
        let ended = self.thread.take().map(JoinHandle::join);
        ended.map_or(Ok(Vec::new()), |ended| ended.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        let _ = self.end(State::Interrupted, None);
    }
}

fn follow(
    events: &mut Events,
    tracker: &mut Tracker,
    orders: &Receiver<Order>,
    mut file: File,
) -> Result<Vec<u32>> {
    let mut write = |text: String| {
        file.write_all(text.as_bytes()).context("cannot write the samples; free some space")
    };
    let mut next_write = 0;
    loop {
        let (order, time) = (orders.try_recv(), now());
        events.rings.read_until(time, tracker);
        tracker.catch_up(time);
        match order {
            Ok(Order::End { state, cpu_time }) => {
                let running = tracker.finish(time, state, cpu_time);
                return write(tracker.take_text()).map(|()| running);
            }
            Err(TryRecvError::Disconnected) => return Ok(Vec::new()),
            _ if time >= next_write => {
                tracker.flush(time);
                write(tracker.take_text())?;
                next_write = time + WRITE_NANOS;
            }
            _ => {}
        }
        let has_news = time < tracker.changed_at() + WRITE_NANOS;
        events.rings.wait(if has_news { BRIEF_PAUSE } else { LONG_PAUSE });
    }
}
