//! Walking the kernel's copy of a stack.

use tickprof::format::Flags;
use tickprof_unwind::code::Target;
use tickprof_unwind::{Arch, Code, Frame, FrameSizes, Memory, Place, Rule, Stop, Unwinder};

use super::kernel::SYSTEM_TIME;
use super::memory::LiveMemory;
use super::space::{Mapping, Space, SpaceCode};

/// The most frames of a program's stack.
pub const DEPTH: usize = 2048;
/// Where the kernel stops following frame pointers, unless it has been told otherwise.
const LONGEST_CHAIN: usize = 127;
const LARGEST_COPY: u64 = 1 << 16;

/// What the kernel gives of a thread.
#[derive(Default)]
pub struct Capture<'a> {
    /// Its own stack from the PC on, if the thread was in the kernel.
    pub kernel: &'a [u64],
    pub frame: Option<Frame>,
    /// From the stack pointer up to a limit, or to the first page that is not in memory.
    pub stack: &'a [u8],
    /// Whether that was the limit.
    pub is_cut: bool,
    /// The program's PC, and where its frame pointers lead.
    pub frame_pointers: &'a [u64],
}

#[derive(Clone)]
pub struct Stack {
    /// The PC, and then return addresses.
    pub addresses: Vec<u64>,
    /// How many of them are the kernel's.
    pub in_kernel: usize,
    pub flags: Flags,
    pub generation: u64,
}

impl Stack {
    pub fn of_system_time() -> Self {
        Self { addresses: vec![SYSTEM_TIME], in_kernel: 1, flags: Flags::SYSTEM, generation: 0 }
    }

    /// An address within each frame's instruction.
    pub fn instructions(&self) -> impl Iterator<Item = u64> {
        self.addresses.iter().enumerate().map(|(index, at)| at.wrapping_sub((index > 0).into()))
    }

    /// Keeps the program's part alone, if it has one.
    pub fn leave_kernel(&mut self) {
        if (1..self.addresses.len()).contains(&self.in_kernel) {
            self.addresses.drain(..std::mem::take(&mut self.in_kernel));
            self.addresses[0] -= 1;
        }
    }
}

impl Space {
    pub fn walk(&self, capture: &Capture<'_>) -> Stack {
        let (mut addresses, in_kernel) = (Vec::with_capacity(64), capture.kernel.len());
        addresses.extend(capture.kernel);
        let mut flags = if in_kernel > 0 { Flags::SYSTEM } else { Flags::empty() };
        // While a process ends, or is in `exec`, the kernel works for no code of its own.
        let has_program = |frame: &Frame| in_kernel == 0 || self.at(frame.place.pc()).is_some();
        match capture.frame.filter(has_program) {
            Some(frame) => {
                // A reader takes one off each caller, to get into its instruction.
                addresses.push(frame.place.pc().wrapping_add((in_kernel > 0).into()));
                flags |= self.add_callers(frame, capture, &mut addresses);
            }
            None if in_kernel == 0 => (addresses, flags) = (vec![0], Flags::BROKEN),
            None => {}
        }
        Stack { addresses, in_kernel, flags, generation: 0 }
    }

    /// Whether all of the program's part of `stack` is in binaries.
    pub fn has_files_for(&self, stack: &Stack) -> bool {
        let mut own = stack.instructions().skip(stack.in_kernel);
        own.all(|address| self.at(address).is_some_and(|mapping| mapping.binary().is_some()))
    }

    /// Returns why the stack did not reach its root.
    fn add_callers(
        &self,
        mut frame: Frame,
        capture: &Capture<'_>,
        callers: &mut Vec<u64>,
    ) -> Flags {
        let (arch, start, first) = (frame.arch, frame.sp(), callers.len());
        let copy = (start, capture.stack);
        let cut_copy = capture.is_cut.then_some(start);
        let mut unwinder = Unwinder { code: SpaceCode(self, arch), stack: &copy, cut_copy };
        let (mut sizes, mut certain) = (FrameSizes::default(), first);
        let stop = loop {
            if let Rule::Offsets(rule) = unwinder.code.rule(frame.place)
                && rule.step_in_place(arch, &mut frame, &copy)
            {
                frame.place = Place::Returning(unwinder.code.without_signature(frame.place.pc()));
            } else {
                frame = match unwinder.search_caller_of(&frame, &mut sizes) {
                    Ok(caller) => caller,
                    Err(stop) => break stop,
                };
            }
            if !unwinder.code.holds(frame.place.instruction()) {
                break Stop::Broken;
            } else if callers.len() - first + 1 == DEPTH {
                return Flags::TRUNCATED;
            }
            callers.push(frame.place.instruction().wrapping_add(1));
            certain = if frame.place.is_calling() { certain } else { callers.len() };
        };
        if let Some(ending) = self.follow_go(capture, arch, first, callers) {
            return ending;
        } else if stop == Stop::Root {
            return Flags::empty();
        }
        // A walk that has gone astray can take a step or two before it fails. An interpreter may
        // return to where no call is.
        let found = callers.len();
        while let Some(&last) = callers[certain..].last()
            && unwinder.code.file_at(last - 1).is_some()
            && !unwinder.can_return_to(Place::Returning(last))
        {
            callers.pop();
        }
        let is_sound = callers.len() == found;
        if let (Stop::Outside(address), Rule::Offsets(_)) = (stop, unwinder.code.rule(frame.place))
            && is_sound
            && address.wrapping_sub(start) < LARGEST_COPY
        {
            self.fill_hole(start + capture.stack.len() as u64, address);
            return Flags::TRUNCATED;
        }
        if unwinder.is_limit(stop) && is_sound { Flags::TRUNCATED } else { Flags::BROKEN }
    }

    /// The kernel's copy ends at a page that the thread has never touched, as in a large buffer.
    /// Reading it from here maps the page of zeros there, so that later copies get past it.
    fn fill_hole(&self, start: u64, last: u64) {
        LiveMemory(self.process)
            .read(start, &mut vec![0; (last + 1).saturating_sub(start) as usize]);
    }

    /// Go's runtime leaves a goroutine's stack for the thread's, and only its frame pointers lead
    /// back. So the kernel's chain takes over, from the last of `callers` that it has too.
    fn follow_go(
        &self,
        capture: &Capture<'_>,
        arch: &'static Arch,
        first: usize,
        callers: &mut Vec<u64>,
    ) -> Option<Flags> {
        let chain = capture.frame_pointers;
        let is_go =
            |address: &u64| self.at(*address).and_then(|of| of.elf()).is_some_and(|of| of.is_go);
        if !is_go(self.program.as_ref().map(|program| &program.addresses.start)?) {
            return None;
        }
        // A thread starts with the frame pointer of its maker, which leads on past its root.
        let is_root = |&to: &u64| SpaceCode(self, arch).rule(Place::Returning(to)) == Rule::Root;
        let root: Option<usize> = chain.iter().skip(1).position(is_root);
        let is_cut: bool = root.is_none() && capture.kernel.len() + chain.len() >= LONGEST_CHAIN;
        let (mut kept, mut rest) = (first, chain.get(1..root.map_or(chain.len(), |at| at + 2))?);
        for (index, caller) in callers.iter().enumerate().skip(first) {
            if rest.first() == Some(caller) {
                (kept, rest) = (index + 1, &rest[1..]);
            }
        }
        let rest = &rest[..rest.iter().position(|&of| self.at(of).is_none()).unwrap_or(rest.len())];
        let last = rest.last().or(callers[..kept].last())?;
        // Where the chain is cut and the tables went further, they know more.
        (is_go(last) && !(is_cut && rest.is_empty())).then_some(())?;
        callers.truncate(kept);
        let hidden: Option<u64> =
            rest.first().and_then(|&next| self.hidden_caller(arch, &callers[first - 1..], next));
        callers.extend(hidden.iter().chain(rest));
        Some(if is_cut { Flags::TRUNCATED } else { Flags::empty() })
    }

    /// Before Go 1.21, `systemstack` makes no frame record, so the chain goes from the last of `inner`
    /// to the caller's caller, at `next`. The function between is the one that is called there, or
    /// else the one whose closure runs.
    fn hidden_caller(&self, arch: &'static Arch, inner: &[u64], next: u64) -> Option<u64> {
        let (mut code, &last) = (SpaceCode(self, arch), inner.last()?);
        let own: u64 = code.function(last - u64::from(inner.len() > 1))?.start;
        let start: u64 = match code.text().call_before(next) {
            Some(Target::Address(called)) => called,
            _ => {
                let closure: u64 = code.function(*inner.iter().nth_back(1)?)?.start;
                let mapping: &Mapping = self.at(closure)?;
                let owner: u64 = mapping.elf()?.owner_of(closure.wrapping_sub(mapping.bias()))?;
                owner.wrapping_add(mapping.bias())
            }
        };
        (start != own && start != code.function(next - 1)?.start).then_some(start + 1)
    }
}
