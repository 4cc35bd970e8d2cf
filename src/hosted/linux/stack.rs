//! Copying a stack without ever faulting, whatever the stack pointer is.
//!
//! A plain copy is used only within the thread's own stack, and only over pages that a fault-safe
//! read has already got through. Everything else, such as a coroutine's stack, is read by the kernel.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::system::{System, errno};
use crate::Sys;
use crate::hosted::capture::Copied;

const PAGE: usize = 4096;

/// Sandboxes and emulators may lack `process_vm_readv`.
static KERNEL_CAN_READ: AtomicBool = AtomicBool::new(false);
static MAIN_STACK_TOP: AtomicUsize = AtomicUsize::new(0);
static MAIN_STACK_SIZE: AtomicUsize = AtomicUsize::new(0);

pub(super) fn prepare() {
    let word = 1_usize;
    KERNEL_CAN_READ.store(
        read_through_kernel(ptr::from_ref(&word).expose_provenance(), &mut [0; 8]) == 8,
        Relaxed,
    );
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid to write.
    unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) };
    MAIN_STACK_TOP.store(main_stack_top(), Relaxed);
    // The kernel keeps other mappings at least this far away.
    MAIN_STACK_SIZE.store(limit.rlim_cur.min(128 << 20) as usize, Relaxed);
}

/// An address on the first stack, above all frames. The lower it is, the less each sample copies.
fn main_stack_top() -> usize {
    // SAFETY: the name ends in a zero. Where the C library has it, it is a word that never changes.
    unsafe {
        let first_sp = libc::dlsym(libc::RTLD_DEFAULT, c"__libc_stack_end".as_ptr());
        libc::dlerror();
        let above_the_environment = || libc::getauxval(libc::AT_RANDOM) as usize;
        first_sp.cast::<usize>().as_ref().map_or_else(above_the_environment, |&sp| sp)
    }
}

/// Reads until `room` is full or a page cannot be read, and returns how far it got.
fn read_through_kernel(address: usize, room: &mut [u8]) -> usize {
    let local = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
    let remote =
        libc::iovec { iov_base: ptr::with_exposed_provenance_mut(address), iov_len: room.len() };
    // Not the process's id: that is the first thread's, which may have ended.
    let thread = System.current_thread();
    // SAFETY: the kernel writes only to `room`, and checks what it reads.
    let read = unsafe {
        libc::syscall(
            libc::SYS_process_vm_readv,
            thread.0,
            &local,
            1_usize,
            &remote,
            1_usize,
            0_usize,
        )
    };
    read.max(0) as usize
}

/// The kernel reads a new signal mask before it looks at what to do with it, here nothing valid.
fn is_readable(address: usize) -> bool {
    // SAFETY: the call fails either way, and changes nothing.
    let failed =
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address & !7, 0_usize, 8_usize) } != 0;
    address >= PAGE && failed && errno() == libc::EINVAL
}

/// # Safety
/// `room.len()` bytes at `address` are readable.
#[inline]
unsafe fn copy_plainly(address: usize, room: &mut [u8]) {
    // SAFETY: the caller vouches for the source, and `room` is the pool's.
    unsafe {
        libc::memcpy(room.as_mut_ptr().cast(), ptr::with_exposed_provenance(address), room.len())
    };
}

/// Reads what the calling thread knows will not be unmapped meanwhile, but may be protected.
fn read_own(address: usize, room: &mut [u8]) -> usize {
    if KERNEL_CAN_READ.load(Relaxed) {
        return read_through_kernel(address, room);
    }
    let mut len = 0;
    while len < room.len() && is_readable(address + len) {
        len = room.len().min(len + PAGE - (address + len) % PAGE);
    }
    // SAFETY: each page has just been found readable, and stays so.
    unsafe { copy_plainly(address, &mut room[..len]) };
    len
}

/// Where one thread's own stack lies. Only that thread changes it.
#[derive(Default)]
pub(super) struct StackBounds {
    /// The descriptor of the thread that these are of, since a thread's id can be used again.
    owner: AtomicUsize,
    bottom: AtomicUsize,
    top: AtomicUsize,
    /// From here to the top has been read without a fault.
    proven: AtomicUsize,
}

impl StackBounds {
    const fn new() -> Self {
        Self {
            owner: AtomicUsize::new(0),
            bottom: AtomicUsize::new(0),
            top: AtomicUsize::new(0),
            proven: AtomicUsize::new(0),
        }
    }

    pub(super) fn reset(&self) {
        self.owner.store(0, Relaxed);
        self.top.store(0, Relaxed);
    }

    /// `pthread_getattr_np` allocates, so the bounds are taken from where it would take them: the C
    /// library puts a thread's descriptor at the top of its stack's block, and that block's start and
    /// size side by side in the descriptor. The first thread has no such pair.
    #[cold]
    fn find(&self, descriptor: usize, scratch: &mut [u8]) {
        const DESCRIPTOR_BYTES: usize = 2048;
        let scratch = scratch.get_mut(..DESCRIPTOR_BYTES).unwrap_or_default();
        let len = read_own(descriptor, scratch);
        let words = scratch[..len].as_chunks::<8>().0;
        let pairs = words
            .windows(2)
            .map(|pair| (usize::from_ne_bytes(pair[0]), usize::from_ne_bytes(pair[1])));
        let is_block = |&(start, size): &(usize, usize)| {
            let above = start.wrapping_add(size).wrapping_sub(descriptor);
            (PAGE..descriptor).contains(&start)
                && (4 * PAGE..1 << 36).contains(&size)
                && (256..1 << 20).contains(&above)
        };
        let main_top = MAIN_STACK_TOP.load(Relaxed);
        let (bottom, top) = match pairs.into_iter().find(is_block) {
            Some((start, _)) => (start, descriptor),
            None => (main_top.saturating_sub(MAIN_STACK_SIZE.load(Relaxed)), main_top),
        };
        self.bottom.store(bottom, Relaxed);
        self.proven.store(top, Relaxed);
        self.top.store(top, Relaxed);
    }

    /// How far `sp` is from the top, if it is in the thread's own stack.
    fn depth(&self, sp: usize) -> Option<usize> {
        self.top.load(Relaxed).checked_sub(sp).filter(|_| sp >= self.bottom.load(Relaxed))
    }

    /// Copies the calling thread's stack from `sp` up. Safe in a signal handler.
    #[inline]
    pub(super) fn copy(&self, sp: usize, room: &mut [u8]) -> Copied {
        // SAFETY: takes no arguments, and only reads the thread pointer.
        let descriptor = unsafe { libc::pthread_self() } as usize;
        if self.owner.load(Relaxed) != descriptor {
            self.owner.store(descriptor, Relaxed);
            self.find(descriptor, room);
        }
        let Some(depth) = self.depth(sp) else {
            return if KERNEL_CAN_READ.load(Relaxed) {
                self.copy_from_outside(sp, room)
            } else {
                copy_one_page(sp, room)
            };
        };
        let (len, proven) = (depth.min(room.len()), self.proven.load(Relaxed));
        let room = &mut room[..len];
        let bytes = if sp >= proven {
            // SAFETY: this is the calling thread's own stack, and has been read before.
            unsafe { copy_plainly(sp, room) };
            len
        } else {
            read_own(sp, room)
        };
        if sp < proven && sp + bytes >= proven {
            self.proven.store(sp, Relaxed);
        }
        Copied { bytes, is_cut: bytes < depth }
    }

    pub(super) fn can_copy_from_outside(&self) -> bool {
        KERNEL_CAN_READ.load(Relaxed)
    }

    /// Copies the thread's stack from any thread.
    pub(super) fn copy_from_outside(&self, sp: usize, room: &mut [u8]) -> Copied {
        let (capacity, depth) = (room.len(), self.depth(sp).unwrap_or(usize::MAX));
        let bytes = read_through_kernel(sp, &mut room[..depth.min(capacity)]);
        Copied { bytes, is_cut: bytes == capacity && bytes < depth }
    }
}

/// Of a stack that is not the thread's own, only the page in use is sure to stay mapped.
fn copy_one_page(sp: usize, room: &mut [u8]) -> Copied {
    let len = room.len().min(sp.wrapping_neg() % PAGE);
    Copied { bytes: read_own(sp, &mut room[..len]), is_cut: true }
}

/// Copies the calling thread's stack, outside a signal handler.
pub(in crate::hosted) fn copy_own_stack(sp: usize, room: &mut [u8]) -> Copied {
    std::thread_local! {
        static OWN: StackBounds = const { StackBounds::new() };
    }
    OWN.with(|bounds| bounds.copy(sp, room))
}
