//! One process: its threads, its code, and the dump of the program that it runs now.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use tickprof::format::{self, Record, State};

use super::code::{Capture, Definitions, Mapped, Shelf, Space, Stack};
use super::dump::Dump;
use super::pool::{Output, Pool, Shared, UNSHARED};
use super::record::Stamp;
use super::rings::Purpose;
use super::timeline::Timeline;
use super::{Access, Settings};

/// What all processes share.
pub struct Common {
    pub settings: Settings,
    pub shelf: Shelf,
    /// The id of the first dump, and how many there have been.
    pub first_id: u32,
    pub begun: Cell<u32>,
    pub pool: RefCell<Pool>,
    /// Lines that are ready to be written.
    pub text: String,
    /// All that the ended dumps account for.
    pub micros: u64,
    /// By CPU, the lost samples that no thread has been found to lack yet. It is negative
    /// where they have been missed before the kernel has told of them.
    pub lost: HashMap<usize, i64>,
    /// The rings that have no room, by their CPUs.
    pub full: HashSet<(usize, Purpose)>,
    /// While news is being lost: the processes that are known to run the same program all along.
    pub unchanged: Option<HashSet<u32>>,
}

pub struct Thread {
    pub name: Vec<u8>,
    /// Whether the dump has that name.
    is_named: bool,
    pub timeline: Timeline,
    /// With which it last left its CPU, and that CPU.
    waits_in: Option<(Stack, usize)>,
    pub has_ended: bool,
}

pub struct Process {
    id: u32,
    pub parent: u32,
    pub threads: HashMap<u32, Thread>,
    pub space: Space,
    began: u64,
    /// When it last ran, once it has no thread left. Freeing its memory comes after that.
    pub ended: Option<u64>,
    /// A thread of its own profiler, which records it for as long as that lasts.
    pub own_profiler: Option<u32>,
    /// Only begun for something to say: a build has thousands of processes that get no sample.
    output: Option<Shared>,
    pub may_share: bool,
    is_sharing: bool,
    /// Nanoseconds, of threads that are not worth a name.
    unsampled: u64,
}

impl Process {
    pub fn new(id: u32, parent: u32, space: Space, began: u64) -> Self {
        let (threads, ended, own_profiler, output, unsampled) = Default::default();
        let (may_share, is_sharing): (bool, bool) = (true, false);
        Self {
            id,
            parent,
            threads,
            space,
            began,
            ended,
            own_profiler,
            output,
            may_share,
            is_sharing,
            unsampled,
        }
    }

    pub fn add_thread(&mut self, id: u32, name: &[u8], timeline: Timeline) {
        let (is_named, waits_in, has_ended) = Default::default();
        let thread = Thread { name: name.into(), is_named, timeline, waits_in, has_ended };
        self.threads.insert(id, thread);
    }

    pub fn rename(&mut self, id: u32, name: &[u8], common: &Common) {
        let Some(thread) = self.threads.get_mut(&id) else { return };
        thread.name = name.into();
        if std::mem::take(&mut thread.is_named) {
            self.dump_for(id, common);
        }
    }

    /// That of its dump. A shared one tells processes apart by their one thread, and knows code by its files.
    fn output(&mut self, common: &Common) -> &Shared {
        let may_share: bool = self.may_share && self.threads.keys().eq([&self.id]);
        let fits = |of: &Shared| may_share && of.borrow().definitions.is_of_program(&self.space);
        if self.is_sharing && !self.output.as_ref().is_some_and(fits) {
            self.output = None;
            self.threads.values_mut().for_each(|of| (of.is_named, of.waits_in) = (false, None));
        }
        if self.output.is_none() {
            let name: &[u8] = self.threads.get(&self.id).map_or(&[], |thread| &thread.name);
            let is_wanted: bool = may_share && common.begun.get() >= UNSHARED;
            let found: Option<Shared> =
                common.pool.borrow().find(name, &self.space).filter(|_| is_wanted);
            self.is_sharing = found.is_some() || is_wanted && self.space.program.is_some();
            self.output = Some(found.unwrap_or_else(|| {
                let id: u32 =
                    (common.first_id + common.begun.replace(common.begun.get() + 1)) % (1 << 24);
                let dump: Dump = Dump::new(id, common.settings, [self.id, self.parent], self.began);
                let (definitions, state, used_at) =
                    (Definitions::default(), State::Ended, self.began);
                let new: Shared =
                    Rc::new(RefCell::new(Output { dump, definitions, state, used_at }));
                if self.is_sharing {
                    common.pool.borrow_mut().add(name, new.clone());
                }
                new
            }));
            // The process goes by the name of its first thread.
            self.dump_for(self.id, common);
        }
        let output: &Shared = self.output.as_ref().expect("it has been begun");
        let Output { dump, definitions, .. } = &mut *output.borrow_mut();
        definitions.begin(&self.space, &common.shelf, dump);
        output
    }

    pub fn dump(&mut self, common: &Common) -> RefMut<'_, Dump> {
        RefMut::map(self.output(common).borrow_mut(), |output| &mut output.dump)
    }

    /// The dump, once it has the name of thread `id`.
    fn dump_for(&mut self, id: u32, common: &Common) -> RefMut<'_, Dump> {
        self.output(common);
        let thread = self.threads.get_mut(&id).filter(|thread| !thread.is_named);
        let record = thread.map(|thread| {
            thread.is_named = true;
            let (id, name) = (id.into(), thread.name.clone().into());
            match self.is_sharing {
                true => Record::Process(format::Process { id, name }),
                false => Record::Thread(format::Thread { id, name }),
            }
        });
        let mut dump: RefMut<'_, Dump> = self.dump(common);
        record.into_iter().for_each(|record| dump.define(record));
        dump
    }

    /// Samples of no known thread.
    pub fn lose(&mut self, count: u64, common: &Common) {
        self.output(common);
        let thread: Option<u32> = self.is_sharing.then_some(self.id);
        self.dump(common).lose(thread, count);
    }

    pub fn map(&mut self, mapped: &Mapped<'_>, time: u64, common: &mut Common) {
        let file = common.shelf.find(mapped, [self.id, self.parent], time);
        self.space.map(mapped, file.clone());
        if let Some(output) = self.output.as_ref().filter(|_| !self.is_sharing) {
            let Output { dump, definitions, .. } = &mut *output.borrow_mut();
            definitions.make_way(&mapped.addresses, file.as_ref(), dump);
            definitions.begin(&self.space, &common.shelf, dump);
        }
    }

    /// The stack of `capture`, with all defined that names it. Without one, that of system time.
    fn stack(&mut self, capture: Option<&Capture<'_>>, common: &Common) -> Stack {
        let walk = |of: &Capture<'_>| {
            let is_gone: bool =
                of.stack.is_empty() && common.shelf.kernel.replaces_program(of.kernel);
            self.space.walk(&Capture { frame: of.frame.filter(|_| !is_gone), ..*of })
        };
        let mut stack: Stack = capture.map_or_else(Stack::of_system_time, walk);
        self.may_share = self.may_share && self.space.has_files_for(&stack);
        let output: Shared = self.output(common).clone();
        let Output { dump, definitions, .. } = &mut *output.borrow_mut();
        definitions.cover(&mut stack, &self.space, &common.shelf, dump);
        stack
    }

    /// Without a `capture`, only its timer has fired.
    pub fn tick(&mut self, stamp: Stamp, capture: Option<&Capture<'_>>, common: &Common) {
        let Stamp { time, thread, cpu, .. } = stamp;
        self.threads.get_mut(&thread).into_iter().for_each(|of| of.timeline.tick(time, cpu));
        self.ended = self.ended.map(|_| time);
        if self.own_profiler.is_none() && capture.is_some() {
            let stack = self.stack(capture, common);
            self.dump_for(thread, common).add(&stack, 1, time, thread, cpu);
        }
    }

    pub fn waits(&mut self, stamp: Stamp, capture: &Capture<'_>, common: &Common) {
        let kernel = common.shelf.kernel.without_scheduler(capture.kernel);
        let capture = &Capture { kernel: &kernel, ..*capture };
        let mut stack = self.own_profiler.is_none().then(|| self.stack(Some(capture), common));
        // A wait uses no system time.
        stack.iter_mut().for_each(|stack| stack.flags.remove(format::Flags::SYSTEM));
        if let Some(thread) = self.threads.get_mut(&stamp.thread) {
            thread.waits_in = stack.map(|stack| (stack, stamp.cpu));
        }
    }

    pub fn switch_out(&mut self, stamp: Stamp, is_preempted: bool) {
        let Some(thread) = self.threads.get_mut(&stamp.thread) else { return };
        thread.timeline.switch_out(stamp.time, stamp.cpu);
        // A wait for a CPU belongs to the code that wants it, however the kernel came to take it.
        if let Some((stack, _)) = thread.waits_in.as_mut().filter(|_| is_preempted) {
            stack.leave_kernel();
        }
    }

    pub fn switch_in(&mut self, stamp: Stamp, common: &Common) {
        let Some(thread) = self.threads.get_mut(&stamp.thread) else { return };
        thread.timeline.switch_in(stamp.time, stamp.cpu);
        self.settle_wait(stamp.thread, stamp.time, common);
        self.threads.entry(stamp.thread).and_modify(|thread| thread.waits_in = None);
    }

    fn settle_wait(&mut self, id: u32, now: u64, common: &Common) {
        let Some(thread) = self.threads.get_mut(&id) else { return };
        let count = thread.timeline.take_waited();
        if count > 0 && common.settings.is_wall_clock && self.own_profiler.is_none() {
            // A stack is of no use in another dump.
            self.output(common);
            let (waits_in, micros) =
                (self.threads[&id].waits_in.clone(), common.settings.period / 1000);
            match (waits_in, self.dump_for(id, common)) {
                (Some((stack, cpu)), mut dump) => dump.add(&stack, count, now, id, cpu),
                (None, mut dump) => dump.add_unsampled(Some(id), count * micros),
            }
        }
    }

    /// Gives the dump the time of thread `id` that has no sample of its own.
    pub fn settle(&mut self, id: u32, now: u64, is_last: bool, common: &mut Common) {
        let Settings { access, period, .. } = common.settings;
        let thread = self.threads.get_mut(&id).filter(|thread| !thread.has_ended);
        let Some(Thread { timeline, has_ended, is_named, .. }) = thread else { return };
        if is_last {
            timeline.end(now)
        } else {
            timeline.advance(now)
        }
        let missing = Vec::from_iter(timeline.take_missing());
        let rest: u64 = timeline.take_throttled() + if is_last { timeline.take_rest() } else { 0 };
        let was_sampled = *is_named || !missing.is_empty();
        *has_ended = is_last;
        self.settle_wait(id, now, common);
        if access == Access::ByCpu || self.own_profiler.is_some() || common.unchanged.is_some() {
            return;
        }
        for (cpu, count) in missing {
            let unclaimed = common.lost.entry(cpu).or_default();
            let is_full: bool = common.full.contains(&(cpu, Purpose::Ticks));
            let lost: u64 = if is_full { count } else { count.min((*unclaimed).max(0) as u64) };
            *unclaimed -= lost as i64;
            self.dump_for(id, common).lose(Some(id), lost);
            match count - lost {
                0 => {}
                count if access == Access::UserMode => {
                    let stack = self.stack(None, common);
                    self.dump_for(id, common).add(&stack, count, now, id, cpu);
                }
                count => self.dump(common).add_unsampled(Some(id), count * period / 1000),
            }
        }
        match rest {
            0 => {}
            _ if was_sampled => self.dump(common).add_unsampled(Some(id), rest / 1000),
            _ => self.unsampled += rest,
        }
    }

    /// With any `state` but `Running`, the dump ends.
    pub fn flush(&mut self, now: u64, state: State, common: &mut Common) {
        let is_last = state != State::Running;
        if common.settings.follows_switches() {
            for id in Vec::from_iter(self.threads.keys().copied()) {
                self.settle(id, now, is_last, common);
            }
        }
        if self.unsampled >= 1000 {
            let micros = std::mem::take(&mut self.unsampled) / 1000;
            self.output(common);
            let thread: Option<u32> = self.is_sharing.then_some(self.id);
            self.dump(common).add_unsampled(thread, micros);
        }
        self.threads.retain(|&id, thread| !thread.has_ended || id == self.id);
        self.space.forget_generated_code();
        let Some(mut output) = self.output.as_ref().map(|of| of.borrow_mut()) else { return };
        if self.is_sharing {
            output.used_at = output.used_at.max(now);
            output.state = if is_last && state != State::Ended { state } else { output.state };
        } else {
            let Output { dump, definitions, .. } = &mut *output;
            definitions.name_generated_code(dump);
            common.text += &dump.take_text(now, state);
            common.micros += if is_last { dump.micros } else { 0 };
        }
    }

    /// The process that it is after an `exec`, whose thread goes on with its timers.
    pub fn execute(mut self, stamp: Stamp, name: &[u8], common: &mut Common) -> Self {
        let Stamp { time, thread, cpu, .. } = stamp;
        self.settle(thread, time, false, common);
        let fresh = || Timeline::new(common.settings.period, time, true);
        let running = self.threads.get_mut(&thread).filter(|thread| !thread.has_ended);
        let mut timeline = running.map_or_else(fresh, |thread| {
            thread.has_ended = true;
            std::mem::replace(&mut thread.timeline, fresh())
        });
        timeline.runs(time, cpu);
        self.flush(time, State::Ended, common);
        let mut next = Self::new(self.id, self.parent, Space::new(self.id), time);
        next.add_thread(thread, name, timeline);
        next
    }
}
