//! The fixed pool of buffers that stacks are copied into. Taking and posting one never waits.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use std::boxed::Box;
use std::vec::Vec;

use super::Capture;
use crate::hosted::error::Error;
use crate::hosted::internals::Word;
use crate::hosted::platform::{Pages, ThreadRegisters};
use crate::{Nanos, ThreadId};

#[derive(Clone, Copy)]
pub struct PoolSize {
    pub rate: u32,
    pub stack_kib: usize,
    /// For a runtime's own walker.
    pub frames: usize,
}

pub struct Pool {
    /// For each buffer: the copy of the stack, then the frames that a runtime's own walker found.
    memory: Pages,
    stack_bytes: usize,
    frames: usize,
    stride: usize,
    captures: Box<[UnsafeCell<Capture>]>,
    /// One bit for each buffer. The lowest free one is used, so that few pages are ever touched.
    taken: Box<[AtomicU64]>,
    posted: Box<[AtomicU64]>,
    in_use: AtomicUsize,
}

// SAFETY: a capture and its memory are reached only through the one `Buffer` that owns their bit.
unsafe impl Sync for Pool {}

impl Pool {
    pub(super) fn new(size: PoolSize) -> Result<Self, Error> {
        // Enough for a twentieth of a second on every CPU.
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let count = (size.rate as usize * cpus / 20).clamp(256, 4096).next_multiple_of(64);
        let (stack_bytes, frames) = (size.stack_kib * 1024, size.frames);
        let empty = Capture::new(Nanos(0), ThreadId(0), ThreadRegisters::at(0, 0));
        let stride = (stack_bytes + frames * size_of::<Word>()).next_multiple_of(4096);
        let bits = || (0..count / 64).map(|_| AtomicU64::new(0)).collect();
        Ok(Self {
            memory: Pages::new(count * stride)?,
            stack_bytes,
            frames,
            stride,
            captures: (0..count).map(|_| UnsafeCell::new(empty)).collect(),
            taken: bits(),
            posted: bits(),
            in_use: AtomicUsize::new(0),
        })
    }

    pub fn capacity(&self) -> usize {
        self.captures.len()
    }

    pub fn in_use(&self) -> usize {
        self.in_use.load(Relaxed)
    }

    pub(super) fn take(&self) -> Option<Buffer<'_>> {
        for (group, bits) in self.taken.iter().enumerate() {
            let mut seen = bits.load(Relaxed);
            // Each failure means that another thread got a buffer, so this is bounded.
            while seen != u64::MAX {
                let bit = seen.trailing_ones();
                let before = bits.fetch_or(1 << bit, Acquire);
                if before & 1 << bit == 0 {
                    self.in_use.fetch_add(1, Relaxed);
                    return Some(Buffer { pool: self, index: group * 64 + bit as usize });
                }
                seen |= before;
            }
        }
        None
    }

    /// Adds every buffer that has been posted, and puts the oldest first. With room for the
    /// pool's capacity, it does not allocate.
    pub fn take_posted<'a>(&'a self, buffers: &mut Vec<Buffer<'a>>) {
        for (group, bits) in self.posted.iter().enumerate() {
            let posted = bits.swap(0, Acquire);
            let indices = (0..64).filter(|bit| posted >> bit & 1 != 0).map(|bit| group * 64 + bit);
            buffers.extend(indices.map(|index| Buffer { pool: self, index }));
        }
        buffers.sort_unstable_by_key(|buffer| buffer.capture().time);
    }
}

/// The sole access to one buffer. Dropping it frees the buffer.
pub struct Buffer<'a> {
    pool: &'a Pool,
    index: usize,
}

impl Buffer<'_> {
    pub fn capture(&self) -> &Capture {
        // SAFETY: this is the buffer's only owner.
        unsafe { &*self.pool.captures[self.index].get() }
    }

    /// The capture, the room for its stack, and the room for frames.
    pub fn parts(&mut self) -> (&mut Capture, &mut [u8], &[Word]) {
        let pool = self.pool;
        // SAFETY: this is the buffer's only owner. Its stride lies inside the pages, holds both
        // parts, and is aligned for words, as is the stack's whole number of KiB.
        unsafe {
            let stack = pool.memory.bytes().cast::<u8>().add(self.index * pool.stride);
            (
                &mut *pool.captures[self.index].get(),
                core::slice::from_raw_parts_mut(stack, pool.stack_bytes),
                core::slice::from_raw_parts(stack.add(pool.stack_bytes).cast(), pool.frames),
            )
        }
    }

    /// Hands the buffer to the collector.
    pub(super) fn post(self) {
        self.pool.posted[self.index / 64].fetch_or(1 << (self.index % 64), Release);
        core::mem::forget(self);
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.pool.in_use.fetch_sub(1, Relaxed);
        self.pool.taken[self.index / 64].fetch_and(!(1 << (self.index % 64)), Release);
    }
}
