//! One process: its threads, its code, and the dump of the program that it runs now.

use std::cell::Cell;

use foldhash::HashMap;
use tickprof::format::{self, Record, State};

use super::code::{Capture, Definitions, Mapped, Shelf, Space, Stack};
use super::dump::Dump;
use super::record::Stamp;
use super::timeline::Timeline;
use super::{Access, Settings};

/// What all processes share.
pub struct Common {
    pub settings: Settings,
    pub shelf: Shelf,
    pub next_id: Cell<u32>,
    /// Lines that are ready to be written.
    pub text: String,
    /// All that the ended dumps account for.
    pub micros: u64,
    /// By CPU, the lost samples that no thread has been found to lack yet.
    pub lost: HashMap<usize, u64>,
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
    dump: Option<(Dump, Definitions)>,
    /// Nanoseconds, of threads that are not worth a name.
    unsampled: u64,
}

impl Process {
    pub fn new(id: u32, parent: u32, space: Space, began: u64) -> Self {
        let (threads, ended, own_profiler, dump, unsampled) = Default::default();
        Self { id, parent, threads, space, began, ended, own_profiler, dump, unsampled }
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

    pub fn dump(&mut self, common: &Common) -> &mut Dump {
        if self.dump.is_none() {
            let id = common.next_id.replace((common.next_id.get() + 1) % (1 << 24));
            let dump = Dump::new(id, common.settings, [self.id, self.parent], self.began);
            self.dump = Some((dump, Definitions::default()));
            // The process goes by the name of its first thread.
            self.dump_for(self.id, common);
        }
        let (dump, definitions) = self.dump.as_mut().expect("it has been begun");
        definitions.begin(&self.space, &common.shelf, dump);
        dump
    }

    /// The dump, once it has the name of thread `id`.
    fn dump_for(&mut self, id: u32, common: &Common) -> &mut Dump {
        let thread = self.threads.get_mut(&id).filter(|thread| !thread.is_named);
        let record = thread.map(|thread| {
            thread.is_named = true;
            Record::Thread(format::Thread { id: id.into(), name: thread.name.clone().into() })
        });
        let dump = self.dump(common);
        record.into_iter().for_each(|record| dump.define(record));
        dump
    }

    pub fn map(&mut self, mapped: &Mapped<'_>, time: u64, common: &mut Common) {
        let file = common.shelf.find(mapped, [self.id, self.parent], time);
        if let Some((dump, definitions)) = &mut self.dump {
            definitions.make_way(&mapped.addresses, file.as_ref(), dump);
        }
        self.space.map(mapped.addresses.clone(), mapped.offset, file);
    }

    /// The stack of `capture`, with all defined that names it. Without one, that of system time.
    fn stack(&mut self, capture: Option<&Capture<'_>>, common: &Common) -> Stack {
        self.dump(common);
        let (dump, definitions) = self.dump.as_mut().expect("it has been begun");
        let mut stack = capture.map_or_else(Stack::of_system_time, |of| self.space.walk(of));
        definitions.cover(&mut stack, &self.space, &common.shelf, dump);
        stack
    }

    pub fn tick(&mut self, stamp: Stamp, capture: &Capture<'_>, common: &Common) {
        let Stamp { time, thread, cpu, .. } = stamp;
        self.threads.get_mut(&thread).into_iter().for_each(|of| of.timeline.tick(time, cpu));
        self.ended = self.ended.map(|_| time);
        if self.own_profiler.is_none() {
            let stack = self.stack(Some(capture), common);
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
            let (waits_in, micros) = (thread.waits_in.clone(), common.settings.period / 1000);
            match (waits_in, self.dump_for(id, common)) {
                (Some((stack, cpu)), dump) => dump.add(&stack, count, now, id, cpu),
                (None, dump) => dump.add_unsampled(Some(id), count * micros),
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
        let rest = if is_last { timeline.take_rest() } else { 0 };
        let was_sampled = *is_named || !missing.is_empty();
        *has_ended = is_last;
        self.settle_wait(id, now, common);
        if access == Access::ByCpu || self.own_profiler.is_some() {
            return;
        }
        for (cpu, count) in missing {
            let unclaimed = common.lost.entry(cpu).or_default();
            let lost = count.min(*unclaimed);
            *unclaimed -= lost;
            self.dump_for(id, common).lose(Some(id), lost);
            match count - lost {
                0 => {}
                count if access == Access::UserMode => {
                    let stack = self.stack(None, common);
                    self.dump(common).add(&stack, count, now, id, cpu);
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
            self.dump(common).add_unsampled(None, micros);
        }
        self.threads.retain(|&id, thread| !thread.has_ended || id == self.id);
        self.space.forget_generated_code();
        if let Some((dump, definitions)) = &mut self.dump {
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
