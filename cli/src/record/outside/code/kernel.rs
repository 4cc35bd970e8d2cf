//! The names of the running kernel's functions.

use std::fs;
use std::ops::Range;

use crate::record::outside::Access;

/// Where the kernel's addresses begin.
pub const KERNEL: u64 = 1 << 63;
/// Stands for all of the kernel, where it does not let us look inside. No code can lie there.
pub const SYSTEM_TIME: u64 = KERNEL;
/// A symbol has no size. One with more room after it is the last of its module.
const LARGEST_FUNCTION: u64 = 1 << 16;

#[derive(Default)]
pub struct KernelNames {
    text: Vec<u8>,
    /// The address of each function in order, and where the text has its name.
    functions: Vec<(u64, Range<u32>)>,
    scheduler: Range<u64>,
}

impl KernelNames {
    pub fn read(access: Access) -> Self {
        let text = (access >= Access::Kernel).then(|| fs::read("/proc/kallsyms").ok());
        Self::parse(text.flatten().unwrap_or_default())
    }

    /// Of lines such as `ffffffffc0a01000 t ext4_read\t[ext4]`. A hidden address reads as 0.
    pub fn parse(text: Vec<u8>) -> Self {
        let (mut functions, mut start) = (Vec::new(), 0);
        for end in memchr::memchr_iter(b'\n', &text) {
            if let [digits @ .., b' ', b't' | b'T' | b'w' | b'W', b' '] =
                &text[start..end.min(start + 19)]
                && let Ok(address @ KERNEL..) =
                    <[u8; 8] as hex::FromHex>::from_hex(digits).map(u64::from_be_bytes)
            {
                let end = memchr::memchr(b'\t', &text[start..end]).map_or(end, |tab| start + tab);
                functions.push((address, start as u32 + 19..end as u32));
            }
            start = end + 1;
        }
        // Of several names for one address, the last is the function's, and the others are marks.
        functions.sort_by_key(|(address, _)| *address);
        let find = |wanted: &[u8]| {
            let is_it = |name: &Range<u32>| text[name.start as usize..name.end as usize] == *wanted;
            functions.iter().rfind(|(_, name)| is_it(name)).map_or(0, |(address, _)| *address)
        };
        let scheduler = find(b"__sched_text_start")..find(b"__sched_text_end");
        Self { text, functions, scheduler }
    }

    /// Every wait ends in the scheduler. As for `ps`, the function before that says what it is for.
    pub fn without_scheduler(&self, stack: &[u64]) -> Vec<u64> {
        let first = stack.iter().position(|address| !self.scheduler.contains(address));
        let mut rest = stack[first.unwrap_or(0)..].to_vec();
        if first > Some(0) {
            rest[0] -= 1;
        }
        rest
    }

    /// Whether `stack` is in the part of an `exec` that takes the old program's memory away.
    pub fn replaces_program(&self, stack: &[u64]) -> bool {
        let is_it = |name: &[u8]| matches!(name, b"begin_new_exec" | b"flush_old_exec");
        stack.iter().any(|&address| is_it(self.function(address).1))
    }

    /// The extent and the name of the function at `address`, or else [`SYSTEM_TIME`]'s.
    pub fn function(&self, address: u64) -> (Range<u64>, &[u8]) {
        let after = self.functions.partition_point(|(start, _)| *start <= address);
        let found = self.functions[..after].last().and_then(|(start, name)| {
            let next = self.functions.get(after).map_or(u64::MAX, |(next, _)| *next);
            let extent = *start..next.min(start.saturating_add(LARGEST_FUNCTION));
            let name = &self.text[name.start as usize..name.end as usize];
            extent.contains(&address).then_some((extent, name))
        });
        found.unwrap_or((SYSTEM_TIME..SYSTEM_TIME + 1, b"[system time]"))
    }
}
