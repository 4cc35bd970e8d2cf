//! Reading the process's memory without ever faulting, whatever the address is.
//!
//! The kernel does the reading. That also keeps it from a sanitizer, which checks every `memcpy`.
//! Where a seccomp filter might kill for `process_vm_readv`, a thread reads its own stack after
//! probing each page, and other memory is read through procfs.

use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use std::io;
use std::os::unix::fs::FileExt;

use super::arch::RED_ZONE;
use super::probe::{PAGE, read_after_probing};
use super::procfs::is_under_seccomp;
use crate::ThreadId;
use crate::hosted::os::unix::{self, KeptFile};
use crate::hosted::platform::Copied;

/// An address on the first stack, above all frames. The lower it is, the less each sample copies.
static MAIN_STACK_TOP: AtomicUsize = AtomicUsize::new(0);
static MAIN_STACK_SIZE: AtomicUsize = AtomicUsize::new(0);

pub fn prepare() {
    if MAIN_STACK_TOP.load(Relaxed) != 0 {
        return;
    }
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid to write. Where the C library has that word, it never changes.
    let top = unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        let first_sp = ptr::with_exposed_provenance::<usize>(unix::symbol(c"__libc_stack_end"));
        first_sp.as_ref().map_or_else(|| libc::getauxval(libc::AT_RANDOM) as usize, |&sp| sp)
    };
    // The kernel keeps other mappings at least this far away.
    MAIN_STACK_SIZE.store(limit.rlim_cur.min(128 << 20) as usize, Relaxed);
    MAIN_STACK_TOP.store(top, Relaxed);
}

#[inline]
pub fn current_thread() -> ThreadId {
    // SAFETY: takes no arguments.
    ThreadId(unsafe { libc::syscall(libc::SYS_gettid) } as usize)
}

/// Reads until `room` is full or a page cannot be read, and returns how far it got. `None` where
/// the call is not to be had. `caller` stands for the process, whose first thread may have ended.
#[inline]
pub fn read_through_kernel(caller: ThreadId, address: usize, room: &mut [u8]) -> Option<usize> {
    if is_under_seccomp() {
        return None;
    }
    let local = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
    let remote = libc::iovec { iov_base: ptr::with_exposed_provenance_mut(address), ..local };
    // SAFETY: the kernel writes only to `room`, and checks what it reads.
    let read = unsafe {
        libc::syscall(
            libc::SYS_process_vm_readv,
            caller.0,
            &local,
            1_usize,
            &remote,
            1_usize,
            0_usize,
        )
    };
    let is_unreadable = || io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT);
    usize::try_from(read).ok().or_else(|| is_unreadable().then_some(0))
}

/// Copies from just below `sp` up to `top`, or as far as can be read if there is none. A page that
/// the program has protected below a known top is filled with what is no address.
#[inline]
fn copy_stack(
    sp: usize,
    top: Option<usize>,
    room: &mut [u8],
    mut read: impl FnMut(usize, &mut [u8]) -> Option<usize>,
) -> Option<Copied> {
    // An epilogue's unwind rules point at registers that it has already popped.
    let start = (sp & !7).saturating_sub(RED_ZONE);
    let depth = top.unwrap_or(usize::MAX) - start;
    let (len, mut bytes) = (depth.min(room.len()) & !7, 0);
    while bytes < len {
        bytes += read(start + bytes, &mut room[bytes..len])?;
        if top.is_none() && start + bytes >= sp {
            break;
        }
        let next_page = len.min(bytes + PAGE - (start + bytes) % PAGE);
        room[bytes..next_page].fill(0xff);
        bytes = next_page;
    }
    Some(Copied { start, bytes, is_cut: bytes == room.len() })
}

/// The nearest of `tops` that is above `sp` and within reach.
fn top_above(sp: usize, tops: &[usize], reach: usize) -> Option<usize> {
    tops.iter().copied().filter(|top| top.checked_sub(sp).is_some_and(|depth| depth <= reach)).min()
}

/// Copies the calling thread's stack. Safe in a signal handler.
///
/// # Safety
/// `sp` is a stack pointer of the calling thread, in a frame that has not returned.
#[inline]
pub unsafe fn copy_own_stack(caller: ThreadId, sp: usize, room: &mut [u8]) -> Copied {
    // SAFETY: only reads the thread pointer. The C library puts what it points at above the stack.
    let descriptor = unsafe { libc::pthread_self() } as usize;
    let top = top_above(sp, &[descriptor, MAIN_STACK_TOP.load(Relaxed)], room.len());
    copy_stack(sp, top, room, |address, room| read_through_kernel(caller, address, room))
        // SAFETY: the caller vouches for `sp`, and the descriptor is this thread's.
        .unwrap_or_else(|| unsafe { copy_after_probing(descriptor, sp, room) })
}

/// Of a stack that is not the thread's own, only the page in use is sure to stay mapped.
///
/// # Safety
/// As for [`copy_own_stack`], and `descriptor` is the calling thread's.
#[cold]
unsafe fn copy_after_probing(descriptor: usize, sp: usize, room: &mut [u8]) -> Copied {
    // SAFETY: the caller vouches for the descriptor.
    let own = unsafe { own_stack(descriptor, room) };
    let top = if own.contains(&sp) { own.end } else { (sp | (PAGE - 1)).saturating_add(1) };
    // SAFETY: this is the stack that the calling thread is on, or the page of it that is in use.
    let read = |address, room: &mut [u8]| Some(unsafe { read_after_probing(address, room) });
    let copied = copy_stack(sp, Some(top), room, read).unwrap_or_default();
    Copied { is_cut: copied.is_cut || !own.contains(&sp), ..copied }
}

/// `pthread_getattr_np` allocates, so the bounds are taken from where it would take them: the start
/// and size of the stack's block lie side by side in the descriptor. The first thread has no such pair.
///
/// # Safety
/// `descriptor` is the calling thread's.
unsafe fn own_stack(descriptor: usize, scratch: &mut [u8]) -> core::ops::Range<usize> {
    const DESCRIPTOR_BYTES: usize = 2048;
    let scratch = scratch.get_mut(..DESCRIPTOR_BYTES).unwrap_or_default();
    // SAFETY: a thread's descriptor lasts as long as the thread.
    let len = unsafe { read_after_probing(descriptor, scratch) };
    let words = scratch[..len].as_chunks::<8>().0;
    let mut pairs =
        words.windows(2).map(|pair| (usize::from_ne_bytes(pair[0]), usize::from_ne_bytes(pair[1])));
    let is_block = |&(start, size): &(usize, usize)| {
        let above = start.wrapping_add(size).wrapping_sub(descriptor);
        (PAGE..descriptor).contains(&start)
            && (4 * PAGE..1 << 36).contains(&size)
            && (256..1 << 20).contains(&above)
    };
    let main_top = MAIN_STACK_TOP.load(Relaxed);
    let main = main_top.saturating_sub(MAIN_STACK_SIZE.load(Relaxed))..main_top;
    pairs.find(is_block).map_or(main, |(start, _)| start..descriptor)
}

/// Reads any memory, from one of the profiler's threads.
#[derive(Default)]
pub struct ProcessMemory {
    file: Option<KeptFile>,
}

impl ProcessMemory {
    /// Reads until `room` is full or a page cannot be read, and returns how far it got.
    pub fn read(&mut self, address: usize, room: &mut [u8]) -> usize {
        read_through_kernel(current_thread(), address, room).unwrap_or_else(|| {
            if self.file.is_none() {
                self.file = KeptFile::for_reading("/proc/thread-self/mem").ok();
            }
            let file = self.file.as_mut().and_then(|file| file.get().ok());
            file.and_then(|file| file.read_at(room, address as u64).ok()).unwrap_or(0)
        })
    }

    /// Copies the stack of a thread that is blocked.
    pub fn copy_stack(&mut self, sp: usize, room: &mut [u8]) -> Option<Copied> {
        let top = top_above(sp, &[MAIN_STACK_TOP.load(Relaxed)], room.len());
        copy_stack(sp, top, room, |address, room| Some(self.read(address, room)))
    }
}
