//! A table that grows without moving, so that a signal handler can read it.

use std::boxed::Box;
use std::sync::OnceLock;
use std::vec::Vec;

const CHUNK: usize = 64;
/// An index fits in 16 bits.
const CAPACITY: usize = 1 << 16;

pub struct Table<T>(Box<[OnceLock<Vec<T>>]>);

impl<T: Default> Table<T> {
    pub fn new() -> Self {
        Self((0..CAPACITY / CHUNK).map(|_| OnceLock::new()).collect())
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        self.0.get(index / CHUNK)?.get()?.get(index % CHUNK)
    }

    /// `None` if the table or the memory is full.
    pub fn get_or_grow(&self, index: usize) -> Option<&T> {
        let chunk = self.0.get(index / CHUNK)?;
        if chunk.get().is_none() {
            let mut entries = Vec::new();
            entries.try_reserve_exact(CHUNK).ok()?;
            entries.resize_with(CHUNK, T::default);
            chunk.get_or_init(|| entries);
        }
        self.get(index)
    }
}
