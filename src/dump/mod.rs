//! Getting the data out: all at once, or a few lines at a time.

#[cfg(feature = "decode")]
pub(crate) mod image;
mod summary;
mod writer;

use core::fmt;
use core::mem::MaybeUninit;

#[cfg(target_has_atomic = "ptr")]
use spin::mutex::SpinMutex;

use crate::footprint::IS_MICROCONTROLLER;
use crate::format::Output;
#[cfg(not(target_has_atomic = "ptr"))]
use crate::one_core::SpinMutex;
use crate::store::ReadMode;
use crate::word::retry_briefly;
use crate::{Error, Profiler};
pub(crate) use summary::link_build_id_writer;
pub(crate) use writer::link_queue_writer;
use writer::{DumpWriter, Scratch, StopReason};

/// Keeps a dump's state off the stack, which in an interrupt handler may be very small. The second
/// serves a panic handler that has interrupted the first.
#[cfg(not(all(loom, test)))]
static SCRATCH: [SpinMutex<Scratch>; SCRATCHES] =
    [const { SpinMutex::new(Scratch::new()) }; SCRATCHES];
#[cfg_attr(all(loom, test), allow(dead_code))]
const SCRATCHES: usize = if IS_MICROCONTROLLER { 1 } else { 2 };
#[cfg(all(loom, test))]
static SCRATCH: [SpinMutex<Scratch>; 0] = [];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Amount {
    All,
    /// Lines that are well filled, up to this many bytes.
    Some(usize),
    AllAndEnd,
}

impl Profiler {
    /// Writes all that is in memory as one whole dump, and keeps it. Sampling may go on meanwhile.
    /// Except on a microcontroller, a last line gives people the number of samples and the command that reads them.
    ///
    /// It takes no lock that it would wait for, so it works in a panic handler and in an interrupt
    /// handler, whatever they interrupted. Each line reaches `out` in one `write_str`, unless a
    /// single stack is longer than a line. If two other dumps or drains are under way, it needs
    /// 2 KiB more of stack; on a microcontroller, 1 KiB more if one is.
    #[inline]
    pub fn dump(&self, mut out: &mut (impl fmt::Write + ?Sized)) -> Result<(), Error> {
        self.ready()?;
        self.write(&mut out, ReadMode::Keep, Amount::AllAndEnd).map(drop)
    }

    /// Takes all that is in memory, and writes it as the next part of one long dump, which
    /// [`finish`](Self::finish) ends. Returns how many bytes it wrote.
    #[inline]
    pub fn drain(&self, mut out: &mut (impl fmt::Write + ?Sized)) -> Result<usize, Error> {
        self.take(&mut out, Amount::All)
    }

    /// Like [`drain`](Self::drain), for an idle loop: it writes whole lines of at most `max_bytes`
    /// together, and returns 0 while there is too little to fill one. A line that cannot be made
    /// that short is written alone. Lines of 400 bytes or more waste the least.
    #[inline]
    pub fn drain_some(
        &self,
        mut out: &mut (impl fmt::Write + ?Sized),
        max_bytes: usize,
    ) -> Result<usize, Error> {
        self.take(&mut out, Amount::Some(max_bytes))
    }

    /// Drains the rest and ends the dump. The counts start afresh, and so does the next drain.
    ///
    /// If this has interrupted a drain, or a sample on its way into a table of counted stacks, it
    /// returns [`Error::Busy`]; a panic handler can then [`dump`](Self::dump) the rest.
    #[inline]
    pub fn finish(&self, mut out: &mut (impl fmt::Write + ?Sized)) -> Result<usize, Error> {
        self.take(&mut out, Amount::AllAndEnd)
    }

    fn take(&self, out: &mut dyn Output, amount: Amount) -> Result<usize, Error> {
        let header = self.ready()?;
        let _consuming = match amount {
            Amount::Some(_) => header.consumer_lock.try_lock(),
            _ => retry_briefly(|| header.consumer_lock.try_lock()),
        }
        .ok_or(Error::Busy)?;
        let written = self.write(out, ReadMode::Consume, amount)?;
        if amount == Amount::AllAndEnd {
            self.reset_counts();
        }
        Ok(written)
    }

    #[inline]
    fn write(&self, out: &mut dyn Output, mode: ReadMode, amount: Amount) -> Result<usize, Error> {
        let scratch = match SCRATCH.as_slice() {
            [only] => only.try_lock(),
            all => all.iter().find_map(SpinMutex::try_lock),
        };
        let written = match scratch {
            Some(mut scratch) => DumpWriter::run(self, out, scratch.for_job(mode, amount)),
            None => self.write_with_scratch_on_stack(out, mode, amount),
        };
        written.map_err(Error::from)
    }

    /// For a dump that has interrupted two others, or runs beside them.
    #[cold]
    #[inline(never)]
    fn write_with_scratch_on_stack(
        &self,
        out: &mut dyn Output,
        mode: ReadMode,
        amount: Amount,
    ) -> Result<usize, StopReason> {
        DumpWriter::run(
            self,
            out,
            Scratch::new_in(&mut MaybeUninit::uninit()).for_job(mode, amount),
        )
    }
}
