//! Getting the data out: all at once, or a few lines at a time.

#[cfg(feature = "decode")]
pub(crate) mod image;
mod summary;
mod writer;

use core::fmt;

use spin::mutex::SpinMutex;

use crate::store::{Progress, Reading};
use crate::word::briefly;
use crate::{Error, Profiler};
use writer::{DumpWriter, Halt, Scratch};

/// Keeps the line being built off the stack, which in an interrupt handler may be very small.
static SCRATCH: SpinMutex<Scratch> = SpinMutex::new(Scratch::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Extent {
    /// Lines that are well filled, up to this many bytes.
    Some(usize),
    All,
    AllAndEnd,
}

impl Profiler {
    /// Writes all that is in memory as one whole dump, and keeps it. Sampling may go on meanwhile.
    ///
    /// It takes no lock that it would wait for, so it works in a panic handler and in an interrupt
    /// handler, whatever they interrupted. Each line reaches `out` in one `write_str`, unless a
    /// single stack is longer than a line.
    pub fn dump(&self, out: &mut dyn fmt::Write) -> Result<(), Error> {
        self.ready()?;
        self.write(out, &Progress::default(), Reading::Keep, Extent::AllAndEnd).map(drop)
    }

    /// Takes all that is in memory, and writes it as the next part of one long dump, which
    /// [`finish`](Self::finish) ends. Returns how many bytes it wrote.
    pub fn drain(&self, out: &mut dyn fmt::Write) -> Result<usize, Error> {
        self.take(out, Extent::All)
    }

    /// Like [`drain`](Self::drain), for an idle loop: it writes whole lines of at most `max_bytes`
    /// together, and returns 0 while there is too little to fill one. A line that cannot be made
    /// that short is written alone. Lines of 400 bytes or more waste the least.
    pub fn drain_some(&self, out: &mut dyn fmt::Write, max_bytes: usize) -> Result<usize, Error> {
        self.take(out, Extent::Some(max_bytes))
    }

    /// Drains the rest and ends the dump. The counts start afresh, and so does the next drain.
    ///
    /// If this has interrupted a drain it returns [`Error::Busy`]; a panic handler can then
    /// [`dump`](Self::dump) the rest.
    pub fn finish(&self, out: &mut dyn fmt::Write) -> Result<usize, Error> {
        self.take(out, Extent::AllAndEnd)
    }

    fn take(&self, out: &mut dyn fmt::Write, extent: Extent) -> Result<usize, Error> {
        let header = self.ready()?;
        let _taking = match extent {
            Extent::Some(_) => header.taker.try_lock(),
            _ => briefly(|| header.taker.try_lock()),
        }
        .ok_or(Error::Busy)?;
        let written = self.write(out, &header.drain, Reading::Take, extent)?;
        if extent == Extent::AllAndEnd {
            self.reset_counts();
        }
        Ok(written)
    }

    fn write(
        &self,
        out: &mut dyn fmt::Write,
        progress: &Progress,
        reading: Reading,
        extent: Extent,
    ) -> Result<usize, Error> {
        let mut write = |scratch: &mut Scratch| {
            let mut writer = DumpWriter::new(self, out, scratch, progress, reading, extent);
            match writer.run() {
                Ok(()) | Err(Halt::Budget) => Ok(writer.written),
                Err(Halt::Write) => Err(Error::Write),
            }
        };
        match SCRATCH.try_lock() {
            Some(mut scratch) => write(&mut scratch),
            None => with_scratch_on_stack(&mut write),
        }
    }
}

/// For a dump that has interrupted another, or runs beside one.
#[cold]
#[inline(never)]
fn with_scratch_on_stack(
    write: &mut dyn FnMut(&mut Scratch) -> Result<usize, Error>,
) -> Result<usize, Error> {
    write(&mut Scratch::new())
}
