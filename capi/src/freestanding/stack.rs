//! The three ways in which C has a stack walked.

use core::ffi::{c_int, c_void};

use tickprof::{
    FramePointers, Frames, PageReader, Registers, StackRange, StackReader, StackScan, Walker,
    WithUserStack,
};

use super::state::ram;
use crate::pointers::given;

const PAGE: usize = 4096;
const WORD: usize = size_of::<usize>();

type Read = extern "C" fn(*mut c_void, usize, &mut usize) -> c_int;

/// Only C can give it callbacks or addresses, for which the header has it vouch. The default
/// reads nothing.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Stack {
    sp: usize,
    fp: usize,
    link: usize,
    top: usize,
    read: Option<Read>,
    walk: Option<extern "C" fn(*mut c_void, &mut Frames<'_>)>,
    is_code: Option<extern "C" fn(*mut c_void, usize) -> c_int>,
    context: *mut c_void,
    user: *const User,
    reserved: [usize; 1],
}

impl Stack {
    /// # Safety
    /// `sp` is 0, or the kernel has page tables to read the stack through.
    #[allow(dead_code, reason = "only RISC-V has a machine timer")]
    pub unsafe fn new(sp: usize, fp: usize, link: usize) -> Self {
        Self { sp, fp, link, ..Self::default() }
    }

    pub fn user(&self) -> Option<&User> {
        // SAFETY: it is null, or C lends it for as long as the stack.
        unsafe { self.user.as_ref() }
    }

    /// Takes the registers of the caller of the function that `here` is in, and returns its PC.
    ///
    /// # Safety
    /// That function is still running whenever this stack is walked.
    #[inline(always)]
    pub unsafe fn start_at_caller(&mut self, here: Registers) -> usize {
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

#[repr(C)]
pub struct User {
    pc: usize,
    sp: usize,
    fp: usize,
    link: usize,
    page_table: usize,
    read: Option<Read>,
    reserved: [usize; 2],
}

pub struct Walk<'a> {
    pub stack: Option<&'a Stack>,
    pub is_user: bool,
}

impl Walker for Walk<'_> {
    #[inline(never)]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        let Some(stack) = self.stack else { return };
        let mut own = OneStack { stack, is_user: self.is_user, page_table: 0 };
        let Some(user) = stack.user().filter(|_| !self.is_user) else { return own.walk(frames) };
        let &User { pc, sp, fp, link, page_table, read, .. } = user;
        let stack = &Stack { sp, fp, link, read, context: stack.context, ..Stack::default() };
        WithUserStack::new(own, pc, OneStack { stack, is_user: true, page_table }).walk(frames);
    }

    fn max_frames(&self) -> usize {
        if self.stack.is_some() { usize::MAX } else { 0 }
    }
}

/// The kernel's or a user's.
struct OneStack<'a> {
    stack: &'a Stack,
    is_user: bool,
    page_table: usize,
}

impl OneStack<'_> {
    #[inline(always)]
    fn reader(&self) -> Reader {
        let Self { stack, is_user, page_table } = *self;
        if let Some(read) = stack.read {
            return Reader::Callback(read, stack.context);
        }
        if let Some(ram) = ram().filter(|_| stack.sp != 0 && (is_user || stack.top == 0)) {
            let tables = ram.page_tables();
            let tables = given(page_table).map_or(tables, |root| tables.root(root));
            return Reader::Pages(tables.reader(is_user));
        }
        // SAFETY: the caller vouches for the memory from `sp` to `top`, or else to the end of its
        // page. A user's stack pointer could be anything, so its range is empty.
        Reader::Range(unsafe {
            match stack.top {
                _ if is_user || stack.sp == 0 => StackRange::above(stack.sp, 0),
                0 => StackRange::to_boundary(stack.sp, PAGE),
                // That much can be read, but the stack need not end there.
                top => StackRange::above(stack.sp, top.saturating_sub(stack.sp)),
            }
        })
    }
}

impl Walker for OneStack<'_> {
    #[inline(never)]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        let stack = self.stack;
        if let Some(walk) = stack.walk {
            return walk(stack.context, frames);
        }
        let reader = &self.reader();
        match stack.is_code {
            Some(is_code) => {
                StackScan::new(stack.sp, reader, |word| is_code(stack.context, word) != 0)
                    .walk(frames);
            }
            None => FramePointers::new(stack.sp, stack.fp, reader).link(stack.link).walk(frames),
        }
    }
}

enum Reader {
    Callback(Read, *mut c_void),
    Pages(PageReader),
    Range(StackRange),
}

impl StackReader for &Reader {
    #[inline(never)]
    fn read(&self, address: usize) -> Option<usize> {
        match self {
            Reader::Callback(read, context) => {
                let mut value = 0;
                (read(*context, address, &mut value) == 0).then_some(value)
            }
            Reader::Pages(pages) => pages.read(address),
            Reader::Range(range) => range.read(address),
        }
    }

    fn top(&self) -> Option<usize> {
        if let Reader::Range(range) = self { range.top() } else { None }
    }

    fn top_is_guess(&self) -> bool {
        true
    }
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_push(frames: Option<&mut Frames<'_>>, return_address: usize) -> c_int {
    frames.is_some_and(|frames| frames.push(return_address)).into()
}
