//! One thread, through a right to its port.

use std::string::String;

use super::{Failure, Mach, Port, abi, arch};
use crate::hosted::accounting::{RunState, ThreadStatus};
use crate::hosted::os::suspend;
use crate::hosted::platform::{Copied, ThreadRegisters};
use crate::{Registers, SysError, ThreadId};

/// The bits of an address; those above them may hold a pointer's signature.
const ADDRESS_MASK: u64 = (1 << 47) - 1;
/// The sizes of the pieces in which memory is read: the largest page, then the smallest.
const PIECES: [usize; 2] = [16 * 1024, 4 * 1024];

/// A structure as the kernel gives it, in 32-bit words.
struct Answer<const WORDS: usize>([u32; WORDS]);

impl<const WORDS: usize> Answer<WORDS> {
    fn of(ask: impl FnOnce(&mut [u32]) -> Result<(), Failure>) -> Result<Self, SysError> {
        let mut words = [0; WORDS];
        ask(&mut words).map(|()| Self(words)).map_err(classify)
    }

    fn u64_at(&self, offset: usize) -> u64 {
        u64::from(self.0[offset / 4]) | u64::from(self.0[offset / 4 + 1]) << 32
    }
}

fn classify(failure: Failure) -> SysError {
    match failure {
        abi::INVALID_ARGUMENT | abi::TERMINATED | abi::INVALID_DESTINATION | abi::SERVER_DIED => {
            SysError::ThreadGone
        }
        other => SysError::Other(other),
    }
}

pub struct Thread<M: Mach> {
    port: Port<M>,
    id: ThreadId,
    /// The thread's own data, which lies just above its stack unless it is the first thread.
    handle: usize,
}

impl<M: Mach> Thread<M> {
    pub(super) fn new(port: Port<M>) -> Option<Self> {
        let ask = |words: &mut [u32]| port.mach.info(port.name, abi::IDENTIFIER_INFO, words);
        let info = Answer::<{ abi::IDENTIFIER_INFO_BYTES / 4 }>::of(ask).ok()?;
        let id = ThreadId(info.u64_at(abi::THREAD_ID) as usize);
        Some(Self { port, id, handle: info.u64_at(abi::THREAD_HANDLE) as usize })
    }

    /// Unlike a port's name, it is never used again.
    pub fn id(&self) -> ThreadId {
        self.id
    }

    fn info(&self) -> Option<Answer<{ abi::EXTENDED_INFO_BYTES / 4 }>> {
        Answer::of(|words| self.port.mach.info(self.port.name, abi::EXTENDED_INFO, words)).ok()
    }
}

impl<M: Mach> suspend::Thread for Thread<M> {
    fn status(&self) -> Option<ThreadStatus> {
        let info = self.info()?;
        let is_runnable = info.0[abi::RUN_STATE / 4] as i32 == abi::RUNNING;
        Some(ThreadStatus {
            cpu_nanos: info.u64_at(abi::USER_NANOS) + info.u64_at(abi::SYSTEM_NANOS),
            state: if is_runnable { RunState::Runnable } else { RunState::Blocked },
        })
    }

    fn name(&self) -> Option<String> {
        let words = self.info()?.0.map(u32::to_le_bytes);
        let name = words.as_flattened()[abi::NAME..].split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(name).into_owned())
    }

    fn suspend(&self) -> Result<(), SysError> {
        self.port.mach.suspend(self.port.name).map_err(classify)
    }

    fn resume(&self) -> Result<(), SysError> {
        self.port.mach.resume(self.port.name).map_err(classify)
    }

    fn registers(&self) -> Result<ThreadRegisters, SysError> {
        let ask = |words: &mut [u32]| self.port.mach.state(self.port.name, arch::FLAVOR, words);
        let state = Answer::<{ arch::STATE_BYTES / 4 }>::of(ask)?;
        let address = |offset| (state.u64_at(offset) & ADDRESS_MASK) as usize;
        let link = arch::LINK.map_or(0, address);
        let (pc, sp, fp) = (address(arch::PC), address(arch::SP), address(arch::FP));
        Ok(Registers::new(pc, sp, fp, link, false).into())
    }

    unsafe fn copy_stack(&self, sp: usize, room: &mut [u8]) -> Copied {
        copy_memory(self.port.mach, sp, self.handle, room)
    }
}

/// Copies from `sp` up to `top` if that lies above it, or to the first page that cannot be read.
pub fn copy_memory(mach: impl Mach, sp: usize, top: usize, room: &mut [u8]) -> Copied {
    let depth = top.checked_sub(sp).unwrap_or(usize::MAX - sp);
    let (len, mut bytes) = (depth.min(room.len()), 0);
    for piece in PIECES {
        while bytes < len {
            let end = len.min(bytes + piece - (sp + bytes) % piece);
            if mach.read(sp + bytes, &mut room[bytes..end]).is_err() {
                break;
            }
            bytes = end;
        }
    }
    Copied { start: sp, bytes, is_cut: bytes == room.len() && bytes < depth }
}
