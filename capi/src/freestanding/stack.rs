//! The four ways in which C has a stack walked.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;

use tickprof::{
    FramePointers, Frames, PageReader, Registers, StackRange, StackReader, StackScan, Walker,
    WithUserStack,
};

use super::state::{Ram, code, ram};
use crate::pointers::given;

const PAGE: usize = 4096;
const WORD: usize = size_of::<usize>();

/// Elsewhere the kernel's map of RAM is one range, which need not end with a page.
const HAS_PAGE_TABLES: bool = cfg!(all(
    target_has_atomic = "ptr",
    not(any(target_arch = "arm", target_arch = "loongarch64"))
));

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
    /// `sp` is 0 or a user's, or its page can be read, or the kernel has given its page tables.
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
        if code().is_some() {
            // Only the command can find the caller's.
            (self.sp, self.fp, self.link) = (here.sp(), here.fp(), 0);
            return here.pc();
        }
        let is_below = cfg!(any(
            target_arch = "riscv32",
            target_arch = "riscv64",
            target_arch = "loongarch64"
        ));
        let below = if is_below { 2 } else { 0 };
        let record = here.fp().wrapping_sub(below * WORD);
        let is_own = record.wrapping_sub(here.sp()) <= PAGE && record.is_multiple_of(WORD);
        let [fp, pc] = match core::ptr::with_exposed_provenance::<[usize; 2]>(record) {
            // SAFETY: it is the running function's own frame, unless that has no frame pointer.
            record if is_own && !record.is_null() => unsafe { record.read_volatile() },
            _ => [0, here.pc()],
        };
        (self.sp, self.fp, self.link) = (record.wrapping_add(2 * WORD), fp, 0);
        if cfg!(target_arch = "arm") { pc & !1 } else { pc }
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
    /// `None` if the port has not said.
    pub is_user: Option<bool>,
}

impl Walker for Walk<'_> {
    #[inline(never)]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        let Some(stack) = self.stack else { return };
        let mut own = OneStack { stack, is_user: self.is_user, page_table: 0 };
        let user = stack.user().filter(|_| self.is_user != Some(true));
        let Some(user) = user else { return own.walk(frames) };
        let &User { pc, sp, fp, link, page_table, read, .. } = user;
        let stack = &Stack { sp, fp, link, read, context: stack.context, ..Stack::default() };
        WithUserStack::new(own, pc, OneStack { stack, is_user: Some(true), page_table })
            .walk(frames);
    }

    fn max_frames(&self) -> usize {
        if self.stack.is_some() { usize::MAX } else { 0 }
    }
}

/// The kernel's or a user's.
struct OneStack<'a> {
    stack: &'a Stack,
    is_user: Option<bool>,
    page_table: usize,
}

impl Walker for OneStack<'_> {
    #[inline(never)]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        let Self { stack, is_user, page_table } = *self;
        if let Some(walk) = stack.walk {
            return walk(stack.context, frames);
        }
        let has_pages = HAS_PAGE_TABLES && stack.sp != 0 && stack.read.is_none();
        let mut pages = ram().filter(|_| has_pages).map(|ram| {
            let tables = ram.page_tables();
            given(page_table).map_or(tables, |root| tables.root(root)).reader(false)
        });
        let is_kernel = match &mut pages {
            Some(pages) => pages.restrict(is_user, frames),
            None => is_user != Some(true),
        };
        let reader = &match (stack.read, &pages) {
            (Some(read), _) => Reader::Callback(read, stack.context),
            (_, Some(pages)) if !is_kernel || stack.top == 0 => Reader::Pages(pages),
            // SAFETY: the caller vouches for the memory from `sp` to `top`, or else to the end of
            // RAM or of its page. A user's stack pointer could be anything, so its range is empty.
            _ => Reader::Range(unsafe {
                match (stack.top, ram().filter(|_| !HAS_PAGE_TABLES).map(Ram::range)) {
                    _ if !is_kernel || stack.sp == 0 => StackRange::above(stack.sp, 0),
                    (0, None) => StackRange::to_boundary(stack.sp, PAGE),
                    (0, Some(ram)) if stack.sp < ram.start => StackRange::above(stack.sp, 0),
                    // That much can be read, but the stack need not end there.
                    (0, Some(Range { end: top, .. })) | (top, _) => {
                        StackRange::above(stack.sp, top.saturating_sub(stack.sp))
                    }
                }
            }),
        };
        match (stack.is_code, code().filter(|_| is_kernel)) {
            (Some(is_code), _) => {
                StackScan::new(stack.sp, reader, |word| is_code(stack.context, word) != 0)
                    .walk(frames);
            }
            (None, Some(code)) => {
                let registers = Registers::new(0, stack.sp, stack.fp, stack.link, false);
                // SAFETY: the header asks that the code can be read.
                return unsafe { registers.stack_words(reader, code) }.walk(frames);
            }
            (None, None) => {
                FramePointers::new(stack.sp, stack.fp, reader).link(stack.link).walk(frames)
            }
        }
        if let Some(pages) = pages {
            pages.end_walk(frames);
        }
    }
}

enum Reader<'a> {
    Callback(Read, *mut c_void),
    Pages(&'a PageReader),
    Range(StackRange),
}

impl StackReader for &Reader<'_> {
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

    fn words_from(&self, address: usize) -> &[AtomicUsize] {
        match self {
            Reader::Callback(..) => &[],
            Reader::Pages(pages) => pages.words_from(address),
            Reader::Range(range) => range.words_from(address),
        }
    }

    fn top(&self) -> Option<usize> {
        if let Reader::Range(range) = self { range.top() } else { None }
    }

    fn top_is_guess(&self) -> bool {
        true
    }

    fn can_return_to(&self, word: usize, pc: usize) -> bool {
        if let Reader::Pages(pages) = self { pages.can_return_to(word, pc) } else { true }
    }
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_push(frames: Option<&mut Frames<'_>>, return_address: usize) -> c_int {
    frames.is_some_and(|frames| frames.push(return_address)).into()
}
