//! Finding a frame whose rule needs a register that is not known.
//!
//! Of a blocked thread the kernel gives only `pc` and `sp`. The missing register points into the
//! frame, so the stack is searched for a value that leads to a return address, and from there to the
//! root. That is not proof: a frame's unused bytes often hold whole chains from earlier calls. So the
//! function's code must also give that very size, or else the calls must allow no other reading.

use std::ops::Range;

use super::{Code, Unwinder};
use crate::code::{Control, FrameSize, frame_size};
use crate::{Frame, Place, Step, Stop};

/// How many of a thread's outermost frames can belong to the C library's start-up code.
const START_FRAMES: usize = 3;
/// A chain that runs off the end of a copy that was cut must be this long to count.
const LEAST_CUT_CHAIN: usize = 8;
/// Bounds the work for one stack, in frames stepped.
const MOST_STEPS: usize = 1 << 15;

/// The sizes that were last worked out, since threads wait at the same few places again and again.
#[derive(Default)]
pub struct FrameSizes([(u64, FrameSize); 32]);

/// Whom a call instruction calls, compared with the function whose frame is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Callee {
    This,
    /// It calls through a pointer.
    Anyone,
    Other(u64),
}

/// What the frames above a candidate say of it.
#[derive(Default)]
struct FramesAbove {
    /// The function is called further up too.
    calls_this: bool,
    /// The function has a frame further up.
    has_this: bool,
    /// A call through a pointer, further up, could be the true one.
    calls_anyone: bool,
}

struct Search<'a, 'b, C> {
    unwinder: &'a mut Unwinder<'b, C>,
    sizes: &'a mut FrameSizes,
    steps_left: usize,
}

impl<C: Code> Unwinder<'_, C> {
    /// As [`Self::caller_of`], for a frame of which few registers are known.
    pub fn search_caller_of(&mut self, frame: &Frame, sizes: &mut FrameSizes) -> Step {
        let step = self.caller_of(frame);
        let Err(Stop::Needs(register)) = step else { return step };
        Search { unwinder: self, sizes, steps_left: MOST_STEPS }.caller_of(frame, register)
    }
}

impl<C: Code> Search<'_, '_, C> {
    /// The caller of `frame`, whose rule needs `register`.
    fn caller_of(&mut self, frame: &Frame, register: u8) -> Step {
        let function = self.unwinder.code.function(frame.place.instruction());
        let function =
            function.filter(|_| register != frame.arch.return_address).ok_or(Stop::Broken)?;
        let size = self.size_of(frame, register);
        if let Some(exact) = size.exact {
            match self.step_with(frame, register, frame.sp() + exact) {
                Ok(caller) if self.can_have_called(caller.place, &function) => return Ok(caller),
                Err(stop) if self.unwinder.is_limit(stop) => return Err(stop),
                _ => {}
            }
        }
        let (stack, word) = (self.unwinder.stack, frame.arch.word);
        let values = (frame.sp() + size.least..).step_by(word as usize);
        // Whether the true return address may have been passed over, as one for another function.
        let mut may_have_passed = false;
        for value in values.take_while(|&value| stack.word(value, word).is_some()) {
            let Ok(caller) = self.step_with(frame, register, value) else { continue };
            let Some(mut callee) = self.callee(caller.place, &function) else { continue };
            let Some(above) = self.follow_to_root(&caller, &function) else { continue };
            if let Callee::Other(other) = callee {
                let (jumps_here, jumps_anywhere) = self.tail_calls(other, &function);
                may_have_passed |= jumps_anywhere;
                if jumps_here {
                    callee = Callee::This;
                }
            }
            match callee {
                Callee::Other(_) => {}
                // That call made some other frame of this chain, so the chain is an old one.
                _ if above.calls_this && !above.has_this => {}
                // Recursion looks just like what an earlier, deeper call has left.
                _ if above.has_this => break,
                Callee::Anyone if above.calls_anyone || may_have_passed => break,
                _ => return Ok(caller),
            }
        }
        Err(Stop::Broken)
    }

    fn size_of(&mut self, frame: &Frame, register: u8) -> FrameSize {
        if register != frame.arch.fp {
            return FrameSize::default();
        }
        let (code, pc) = (&mut self.unwinder.code, frame.place.pc());
        let cached = &mut self.sizes.0[pc as usize % self.sizes.0.len()];
        if cached.0 != pc {
            let function = code.function(frame.place.instruction()).unwrap_or_default();
            *cached = (pc, frame_size(&code.text(), function, pc));
        }
        cached.1
    }

    /// Steps as if `register` held `value`, if that leads to a place where a function can return to.
    fn step_with(&mut self, frame: &Frame, register: u8, value: u64) -> Step {
        self.steps_left = self.steps_left.checked_sub(1).ok_or(Stop::Broken)?;
        let mut frame = *frame;
        frame.set(register, Some(value));
        let caller = self.unwinder.caller_of(&frame)?;
        if self.unwinder.can_return_to(caller.place) { Ok(caller) } else { Err(Stop::Broken) }
    }

    fn callee(&self, place: Place, function: &Range<u64>) -> Option<Callee> {
        let text = self.unwinder.code.text();
        let target = text.call_before(place.pc())?;
        Some(match text.destination(target) {
            Some(address) if address == function.start => Callee::This,
            Some(address) => Callee::Other(address),
            None => Callee::Anyone,
        })
    }

    fn can_have_called(&mut self, place: Place, function: &Range<u64>) -> bool {
        match self.callee(place, function) {
            Some(Callee::Other(other)) => self.tail_calls(other, function) != (false, false),
            _ => true,
        }
    }

    /// `None` if no chain leads from `first` to the root.
    fn follow_to_root(&mut self, first: &Frame, function: &Range<u64>) -> Option<FramesAbove> {
        let (mut frame, mut above, mut len) = (*first, FramesAbove::default(), 1);
        // For the last few frames, the outermost first: its library, and whether it calls a pointer.
        let mut last = [(None, false); START_FRAMES];
        last[0].0 = self.unwinder.code.file_at(frame.place.instruction());
        let stop = loop {
            self.steps_left = self.steps_left.checked_sub(1)?;
            above.has_this |= function.contains(&frame.place.instruction());
            frame = match self.step_by_size(&frame) {
                Ok(caller) => caller,
                Err(stop) => break stop,
            };
            len += 1;
            let callee = self.callee(frame.place, function);
            above.calls_this |= callee == Some(Callee::This);
            last.rotate_right(1);
            above.calls_anyone |= last[0].1;
            last[0] = (
                self.unwinder.code.file_at(frame.place.instruction()),
                callee == Some(Callee::Anyone),
            );
        };
        // The C library calls `main`, or a thread's function, only once.
        let is_start = |library| stop == Stop::Root && (len < START_FRAMES || library == last[1].0);
        above.calls_anyone |= last.iter().any(|&(library, calls)| calls && !is_start(library));
        let is_long_and_cut = self.unwinder.is_limit(stop) && len >= LEAST_CUT_CHAIN;
        (stop == Stop::Root || is_long_and_cut).then_some(above)
    }

    fn step_by_size(&mut self, frame: &Frame) -> Step {
        match self.unwinder.caller_of(frame) {
            Err(Stop::Needs(register)) => {
                let size = self.size_of(frame, register).exact.ok_or(Stop::Broken)?;
                self.step_with(frame, register, frame.sp() + size)
            }
            step => step,
        }
    }

    /// Whether the function at `start` jumps into `function`, and whether it jumps out at all.
    fn tail_calls(&mut self, start: u64, function: &Range<u64>) -> (bool, bool) {
        let Some(other) = self.unwinder.code.function(start) else { return (false, true) };
        let text = self.unwinder.code.text();
        let (mut jumps_here, mut jumps_anywhere) = (false, false);
        for (_, instruction) in text.instructions(other.clone()) {
            match instruction.control {
                control if control.jumps_to().is_some_and(|to| other.contains(&to)) => {}
                Control::Branch(to) => jumps_here |= function.contains(&to),
                Control::Jump(target) => {
                    let to = text.destination(target);
                    jumps_here |= to.is_some_and(|to| function.contains(&to));
                    jumps_anywhere = true;
                }
                _ => {}
            }
        }
        (jumps_here, jumps_anywhere)
    }
}
