//! Go's runtime leaves a goroutine's stack for the thread's, and only its frame pointers lead back.
//!
//! The goroutine moves on once the handler returns. So the handler adds its frame records to the copy,
//! linked as if they lay there, and the unwinder follows them as any others.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::memory::read_through_kernel;
use crate::ThreadId;
use crate::hosted::platform::Copied;

/// A caller's frame pointer, and a return address.
const RECORD: usize = 16;
const MOST_RECORDS: usize = 128;

/// Where the binary lies that has Go's runtime, if any has.
static CODE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

pub fn found_at(code: Range<usize>) {
    CODE[0].store(code.start, Relaxed);
    CODE[1].store(code.end, Relaxed);
}

#[inline]
pub fn is_loaded() -> bool {
    CODE[1].load(Relaxed) != 0
}

/// The frame pointer of the record at `offset`, if its return address is in Go's code.
fn record_at(bytes: &[u8], offset: usize) -> Option<usize> {
    let ([fp, address], _) = bytes.get(offset..)?.as_chunks::<8>().0.split_first_chunk()?;
    let is_go =
        (CODE[0].load(Relaxed)..CODE[1].load(Relaxed)).contains(&usize::from_ne_bytes(*address));
    is_go.then(|| usize::from_ne_bytes(*fp))
}

fn link(room: &mut [u8], offset: usize, to: usize) -> Option<()> {
    *room.get_mut(offset..)?.first_chunk_mut()? = to.to_ne_bytes();
    Some(())
}

/// `fp` is the interrupted frame pointer. Safe in a signal handler.
#[inline(never)]
pub fn join_stacks(
    caller: ThreadId,
    fp: usize,
    copied: &mut Copied,
    room: &mut [u8],
) -> Option<()> {
    let mut end = copied.bytes.min(room.len().checked_sub(RECORD * MOST_RECORDS)?);
    let own = room.get(..end)?;
    let (mut last, mut next) = (None, fp);
    while let offset = next.wrapping_sub(copied.start)
        && offset < end
        && last < Some(offset)
    {
        // A C library's frames may come first.
        (last, next) = (Some(offset), usize::from_ne_bytes(*own.get(offset..)?.first_chunk()?));
    }
    let mut last = last.filter(|&last| record_at(own, last).is_some())?;
    for _ in 0..MOST_RECORDS {
        let record = room.get_mut(end..end + RECORD)?;
        let mut read = [0; RECORD];
        (read_through_kernel(caller, next, &mut read)? == RECORD).then_some(())?;
        next = record_at(&read, 0)?;
        record.iter_mut().zip(read).for_each(|(byte, new)| *byte = new);
        link(room, last, copied.start + end)?;
        (last, end) = (end, end + RECORD);
        (copied.bytes, copied.is_cut) = (end, false);
    }
    copied.is_cut = true;
    link(room, last, if next == 0 { 0 } else { copied.start + end })
}
