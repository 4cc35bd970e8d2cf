//! Guessing a stack from the code addresses that lie on it.

use crate::format::Flags;
use crate::{Frames, StackReader, Walker};

/// A walker for code that has neither frame pointers nor unwind data.
///
/// It takes every word on the stack that points into known code for a return address. Stale ones
/// and function pointers pass for callers, so the stacks are flagged as guessed.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct StackScan<R, F> {
    sp: usize,
    stack: R,
    is_code: F,
    max_words: usize,
}

impl<R: StackReader, F: Fn(usize) -> bool> StackScan<R, F> {
    /// Scans upwards from `sp` as far as `stack` can read. `is_code` runs on the sample path.
    pub const fn new(sp: usize, stack: R, is_code: F) -> Self {
        Self { sp, stack, is_code, max_words: 2048 }
    }

    /// The most words to look at, 2048 by default. A stack that goes on past them is flagged as cut.
    pub const fn max_words(mut self, max_words: usize) -> Self {
        self.max_words = max_words;
        self
    }

    fn scan(&self, frames: &mut Frames<'_>) {
        let mut address = self.sp;
        for _ in 0..self.max_words {
            let Some(word) = self.stack.read(address) else { return };
            if word != 0 && (self.is_code)(word) && !frames.push(word) {
                return;
            }
            address = address.wrapping_add(size_of::<usize>());
        }
        if self.stack.read(address).is_some() {
            frames.flags |= Flags::TRUNCATED;
        }
    }
}

impl<R: StackReader, F: Fn(usize) -> bool> Walker for StackScan<R, F> {
    fn walk(&mut self, frames: &mut Frames<'_>) {
        self.stack.begin_walk(None, frames);
        frames.mark_guessed();
        self.scan(frames);
        self.stack.end_walk(frames);
    }
}
