//! What gives samples their context: events, marks, frame boundaries, names and snapshots.

use crate::dump::link_queue_writer;
use crate::format::{self, Body, Numbers, SNAPSHOT_KIND, list, write_alone};
use crate::sample::Field;
use crate::store::{ThreadFilter, describe};
use crate::word::{Word, repeated};
use crate::{Error, Frames, Name, Profiler, Sample, ThreadId, Walker};

/// When, and on which thread, something happened. Both are optional.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Stamp {
    time: Option<u64>,
    thread: Option<ThreadId>,
}

impl Stamp {
    /// A stamp with no time and no thread.
    pub const fn new() -> Self {
        Self { time: None, thread: None }
    }

    /// The time, on the same clock as [`Sample::time`].
    pub const fn time(self, time: u64) -> Self {
        Self { time: Some(time), ..self }
    }

    /// The thread.
    pub fn thread(self, thread: impl Into<ThreadId>) -> Self {
        Self { thread: Some(thread.into()), ..self }
    }

    fn thread_number(&self) -> Option<u64> {
        self.thread.map(|thread| thread.0 as u64)
    }
}

impl Profiler {
    /// Notes an event with a code and bytes of your choice. Like marks and frames, it is dropped
    /// while the profiler is not running, and never takes the place of a sample.
    pub fn event(&self, stamp: Stamp, code: u32, bytes: &[u8]) -> Result<(), Error> {
        let (time, thread) = (stamp.time, stamp.thread_number());
        let event = format::Event { time, thread, code: code.into(), bytes: list(bytes) };
        self.note(stamp, ThreadFilter::Everything, &event)
    }

    /// Notes a named moment.
    pub fn mark(&self, stamp: Stamp, text: &str) -> Result<(), Error> {
        let mark = format::Mark {
            time: stamp.time,
            thread: stamp.thread_number(),
            text: list(text.as_bytes()),
        };
        self.note(stamp, ThreadFilter::Everything, &mark)
    }

    /// Notes that one frame ends and the next begins, so that reports can pick the slow ones.
    pub fn frame(&self, stamp: Stamp) -> Result<(), Error> {
        self.note(
            stamp,
            ThreadFilter::Frames,
            &format::Frame { time: stamp.time, thread: stamp.thread_number() },
        )
    }

    fn note(&self, stamp: Stamp, needs: ThreadFilter, record: &impl Body) -> Result<(), Error> {
        let unwanted = |_| self.header().threads.filter(stamp.thread) < needs;
        if !self.is_running() || stamp.thread.is_some_and(unwanted) {
            return Ok(());
        }
        link_queue_writer();
        self.events().push(&|out| record.write(out))
    }

    /// Stores text for a label or a phase. Each call stores it again, so keep the result.
    pub fn name(&self, text: &str) -> Result<Name, Error> {
        let id = self.ready()?.names_given.add(1).wrapping_add(1);
        self.define(&format::Name { id: id as u64, text: list(text.as_bytes()) })?;
        Name::from_raw(id).ok_or(Error::QueueFull)
    }

    /// Names a thread. The last name given holds.
    pub fn name_thread(&self, thread: ThreadId, name: &str) -> Result<(), Error> {
        self.define(&format::Thread { id: thread.0 as u64, name: list(name.as_bytes()) })
    }

    pub(crate) fn define(&self, record: &impl Body) -> Result<(), Error> {
        self.ready()?;
        link_queue_writer();
        self.names().push(&|out| record.write(out))
    }

    /// Notes where one thread is now, to 64 frames, for "where is it stuck?". Call it for each
    /// thread with its saved registers. It counts for no time, and works while stopped too.
    pub fn snapshot(&self, sample: Sample, mut walker: impl Walker) -> Result<(), Error> {
        self.snapshot_of(&sample, &mut walker)
    }

    #[inline(never)]
    pub(crate) fn snapshot_of(
        &self,
        sample: &Sample,
        walker: &mut dyn Walker,
    ) -> Result<(), Error> {
        self.snapshot_in(&repeated![Word::new(0); 63], *sample, walker)
    }

    pub(crate) fn snapshot_in(
        &self,
        slots: &[Word],
        mut sample: Sample,
        walker: &mut dyn Walker,
    ) -> Result<(), Error> {
        if self.ready()?.threads.filter(sample.get(Field::Thread).map(ThreadId))
            == ThreadFilter::Nothing
        {
            return Ok(());
        }
        self.add_context(&mut sample);
        let mut frames = Frames::new(slots, false).of(&sample);
        walker.walk(&mut frames);
        let callers = slots.get(..frames.len()).unwrap_or_default();
        sample.flags |= frames.flags;
        sample.set(Field::Link, frames.link);
        let mut numbers = Numbers::ZERO;
        describe(&sample, &mut numbers);
        link_queue_writer();
        self.events().push(&|out| write_alone(out, SNAPSHOT_KIND, &numbers, callers))
    }
}
