//! The three ways in which C has a stack walked.

use core::ffi::{c_int, c_void};

use tickprof::{FramePointers, Frames, Registers, StackRange, StackReader, StackScan, Walker};

const PAGE: usize = 4096;
const WORD: usize = size_of::<usize>();

/// Only C can give it callbacks or addresses, for which the header has it vouch.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Stack {
    sp: usize,
    fp: usize,
    link: usize,
    top: usize,
    read: Option<extern "C" fn(*mut c_void, usize, &mut usize) -> c_int>,
    walk: Option<extern "C" fn(*mut c_void, &mut Frames<'_>)>,
    is_code: Option<extern "C" fn(*mut c_void, usize) -> c_int>,
    context: *mut c_void,
    reserved: [usize; 2],
}

impl Stack {
    /// Takes the registers of the caller of the function that `here` is in, and returns its PC.
    #[inline(always)]
    pub fn start_at_caller(&mut self, here: Registers) -> usize {
        let below = if cfg!(any(target_arch = "riscv32", target_arch = "riscv64")) { 2 } else { 0 };
        let record = here.fp().wrapping_sub(below * WORD);
        // SAFETY: it is the running function's own frame, unless that has no frame pointer.
        let frame = unsafe {
            StackRange::above(here.sp(), record.wrapping_sub(here.sp()).min(PAGE) + 2 * WORD)
        };
        let [fp, pc] = frame.read_pair(record).unwrap_or([0, here.pc()]);
        (self.sp, self.fp, self.link) = (record.wrapping_add(2 * WORD), fp, 0);
        pc
    }
}

pub struct Walk<'a> {
    pub stack: Option<&'a Stack>,
    pub is_user: bool,
}

impl Walker for Walk<'_> {
    #[inline(never)]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        let Some(stack) = self.stack else { return };
        // SAFETY: the caller vouches for the memory from `sp` to `top`, or else to the end of its
        // page. A user's stack pointer could be anything, so its range is empty.
        let range = unsafe {
            match stack.top {
                _ if self.is_user || stack.sp == 0 => StackRange::new(0..0),
                0 => StackRange::to_boundary(stack.sp, PAGE),
                top => StackRange::new(stack.sp..top),
            }
        };
        let reader = Reader { stack, range };
        match (stack.walk, stack.is_code) {
            (Some(walk), _) => walk(stack.context, frames),
            (_, Some(is_code)) => {
                StackScan::new(stack.sp, reader, |word| is_code(stack.context, word) != 0)
                    .walk(frames);
            }
            _ => FramePointers::new(stack.sp, stack.fp, reader).link(stack.link).walk(frames),
        }
    }

    fn max_frames(&self) -> usize {
        if self.stack.is_some() { usize::MAX } else { 0 }
    }
}

struct Reader<'a> {
    stack: &'a Stack,
    range: StackRange,
}

impl StackReader for Reader<'_> {
    #[inline(never)]
    fn read(&self, address: usize) -> Option<usize> {
        let Some(read) = self.stack.read else { return self.range.read(address) };
        let mut value = 0;
        (read(self.stack.context, address, &mut value) == 0).then_some(value)
    }

    fn top(&self) -> Option<usize> {
        self.range.top().filter(|_| self.stack.read.is_none())
    }
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_push(frames: Option<&mut Frames<'_>>, return_address: usize) -> c_int {
    frames.is_some_and(|frames| frames.push(return_address)).into()
}
