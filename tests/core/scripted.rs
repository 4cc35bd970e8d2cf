//! A system on a virtual clock. The profiler thread runs on the test's own thread, and everything
//! else happens inside its waits.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use tickprof::{Config, Nanos, Profiler, Sample, Sampler, Sys, SysError, Task, ThreadId};

use crate::support::{Dump, untouched};

pub const MICRO: u64 = 1000;
pub const MILLI: u64 = 1000 * MICRO;
pub const SECOND: u64 = 1000 * MILLI;
/// The thread that calls `init`. Each thread's PC is its id.
pub const MAIN: usize = 1;

/// What a thread does about a signal.
#[derive(Clone, Copy)]
pub enum Answer {
    After(u64),
    /// It is not scheduled until this time.
    NotBefore(u64),
    Never,
    /// `signal` suspends it and posts on its behalf.
    AtOnce,
    Fails(SysError),
}

#[derive(Default)]
pub struct World {
    pub now: u64,
    /// The default is an answer after 10 µs.
    pub answers: HashMap<usize, Answer>,
    /// Added to every wait that runs to its deadline.
    pub lateness: u64,
    /// The next wait that runs to its deadline takes this much longer.
    pub stall: u64,
    /// Waits return after this long at most, for no reason.
    pub spurious_after: Option<u64>,
    /// Wakes do not end a wait that has a deadline.
    pub loses_wakes: bool,
    pub spawn_fails: bool,
    pub at_exit_fails: bool,

    pub signals: Vec<(u64, usize)>,
    /// When each wait ended.
    pub wake_ups: Vec<u64>,
    pub threads: Vec<Task>,
    pub exit_hooks: Vec<Task>,
    pub dumps_at_exit: Vec<Dump>,

    sampler: Option<&'static Sampler<Scripted, 4>>,
    /// By time, then in the order of scheduling.
    script: BTreeMap<(u64, usize), Box<dyn FnOnce()>>,
    scheduled: usize,
    running: Option<usize>,
    woken: bool,
}

thread_local! {
    static WORLD: RefCell<World> = RefCell::default();
}

pub fn world<T>(visit: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(visit)
}

pub fn at(time: u64, action: impl FnOnce() + 'static) {
    world(|world| {
        world.scheduled += 1;
        world.script.insert((time, world.scheduled), Box::new(action));
    });
}

pub fn answers(thread: usize, answer: Answer) {
    world(|world| world.answers.insert(thread, answer));
}

/// Runs the signal handler on `thread`.
pub fn handle_signal(thread: usize) {
    let sampler = world(|world| {
        world.running = Some(thread);
        world.sampler.unwrap()
    });
    sampler.post(Sample::new(thread), [0xca11].as_slice());
    world(|world| world.running = None);
}

pub struct Scripted;

impl Sys for Scripted {
    fn now(&self) -> Nanos {
        Nanos(world(|world| world.now))
    }

    fn current_thread(&self) -> ThreadId {
        ThreadId(world(|world| world.running.unwrap_or(MAIN)))
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        if word.load(SeqCst) != expected {
            return;
        }
        let end = world(|world| {
            world.woken = false;
            let timeout = deadline.map(|Nanos(time)| time + world.lateness + world.stall);
            timeout.into_iter().chain(world.spurious_after.map(|span| world.now + span)).min()
        });
        while let Some(action) = world(|world| world.next_action(end, deadline.is_some())) {
            action();
        }
        world(|world| world.wake_ups.push(world.now));
    }

    fn wake(&self, _: &AtomicU32) {
        world(|world| world.woken = true);
    }

    fn signal(&self, ThreadId(thread): ThreadId) -> Result<(), SysError> {
        let (now, answer, sampler) = world(|world| {
            world.signals.push((world.now, thread));
            (world.now, world.answers.get(&thread).copied(), world.sampler.unwrap())
        });
        match answer.unwrap_or(Answer::After(10 * MICRO)) {
            Answer::After(delay) => at(now + delay, move || handle_signal(thread)),
            Answer::NotBefore(time) => at(time.max(now), move || handle_signal(thread)),
            Answer::Never => {}
            Answer::AtOnce => sampler.post(Sample::new(thread).thread(thread), [].as_slice()),
            Answer::Fails(error) => return Err(error),
        }
        Ok(())
    }

    fn spawn(&self, task: Task) -> Result<(), SysError> {
        world(|world| (!world.spawn_fails).then(|| world.threads.push(task)))
            .ok_or(SysError::Other(11))
    }

    fn at_exit(&self, task: Task) -> Result<(), SysError> {
        world(|world| (!world.at_exit_fails).then(|| world.exit_hooks.push(task)))
            .ok_or(SysError::Other(12))
    }
}

impl World {
    /// Moves the clock to the next thing that happens before a wait ends, or to its `end`.
    fn next_action(&mut self, end: Option<u64>, has_deadline: bool) -> Option<Box<dyn FnOnce()>> {
        if self.woken && !(self.loses_wakes && has_deadline) {
            return None;
        }
        let is_first = |time: u64| end.is_none_or(|end| time <= end);
        if let Some(entry) = self.script.first_entry().filter(|entry| is_first(entry.key().0)) {
            self.now = self.now.max(entry.key().0);
            return Some(entry.remove());
        }
        self.now = self.now.max(end.expect("the profiler thread would sleep for ever"));
        self.stall = 0;
        None
    }
}

#[derive(Clone, Copy)]
pub struct Run {
    pub profiler: &'static Profiler,
    pub sampler: &'static Sampler<Scripted, 4>,
}

impl Run {
    /// Starts a new world, with a sampler that has not been initialized.
    pub fn new() -> Self {
        let profiler = untouched(2048);
        let on_exit = |profiler: &Profiler| {
            let dump = Dump::of(profiler);
            world(|world| world.dumps_at_exit.push(dump));
        };
        let sampler = &*Box::leak(Box::new(Sampler::new(Scripted, profiler, on_exit)));
        WORLD.set(World { sampler: Some(sampler), ..World::default() });
        Self { profiler, sampler }
    }

    pub fn start(config: Config<'_>) -> Self {
        let run = Self::new();
        run.sampler.init(config).unwrap();
        run
    }

    /// Runs the profiler thread until it is shut down at `end`. By then, this many samples are `due`.
    #[track_caller]
    pub fn until(self, end: u64, due: usize) -> Dump {
        at(end, || self.sampler.shut_down());
        world(|world| world.threads.pop()).unwrap().run();
        Dump::after(due, self.profiler)
    }
}

pub fn signal_times(thread: usize) -> Vec<u64> {
    let signals = world(|world| world.signals.clone()).into_iter();
    signals.filter(|signal| signal.1 == thread).map(|signal| signal.0).collect()
}

pub fn wake_ups_between(start: u64, end: u64) -> usize {
    world(|world| world.wake_ups.iter().filter(|&&time| start < time && time < end).count())
}
