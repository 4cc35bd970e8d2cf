//! User programs: loading an ELF, and the system calls of the `abi` crate.

use core::fmt::Write;
use core::sync::atomic::{AtomicU32, Ordering};
use core::{mem, slice, str};

use abi::{Call, STACK_SIZE, SignalEntry};
use elf::ElfBytes;
use elf::abi::{PT_LOAD, PT_NOTE};
use elf::endian::LittleEndian;
use elf::note::Note;
use heapless::Vec;

use crate::arch::{self, TrapFrame};
use crate::console::Console;
use crate::memory::{FRAMES_END, PAGE, RAM_END, allocate_frame, direct_map};
use crate::options;
use crate::paging::{Access, AddressSpace, USER_END};
use crate::scheduler::{self, Thread, TrapRequest};
use crate::thread::{self, Priority, ThreadId};

/// The most that a program's file may take.
const FILE_SIZE: usize = 16 << 20;
const STACK_TOP: usize = 0x7000_0000;

/// A program that was started.
pub struct Program {
    pub id: u32,
    pub name: &'static str,
    pub build_id: &'static [u8],
    pub main_thread: ThreadId,
}

/// Starts the ELF that QEMU loaded at the physical address given by the option `name=`.
pub fn start(name: &'static str) -> Program {
    static NEXT_ID: AtomicU32 = AtomicU32::new(1);
    let address =
        options::number(name).unwrap_or_else(|| panic!("{name}= must say where that file is"));
    assert!((FRAMES_END..=RAM_END - FILE_SIZE).contains(&address), "{name}= is not in free RAM");
    // SAFETY: this is RAM above the frame allocator's, which nothing writes.
    let file = unsafe { slice::from_raw_parts(direct_map::<u8>(address), FILE_SIZE) };
    let elf = ElfBytes::<LittleEndian>::minimal_parse(file).expect("a program is an ELF");

    let space = AddressSpace::for_user();
    let mut build_id = &[][..];
    for segment in elf.segments().expect("a program has segments") {
        if segment.p_type == PT_LOAD {
            let data = elf.segment_data(&segment).expect("the segment is in the file");
            load(space, segment.p_vaddr as usize, segment.p_memsz as usize, data);
        } else if segment.p_type == PT_NOTE
            && let Some(Note::GnuBuildId(id)) =
                elf.segment_data_as_notes(&segment).ok().and_then(|mut notes| notes.next())
        {
            build_id = id.0;
        }
    }
    load(space, STACK_TOP - STACK_SIZE, STACK_SIZE, &[]);

    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    let thread = Thread::new(name, Priority::Normal, id, space);
    let main_thread =
        spawn(thread, elf.ehdr.e_entry as usize, STACK_TOP).expect("room for a thread");
    Program { id, name, build_id, main_thread }
}

/// Maps `size` bytes at `start`: `data`, then zeros.
fn load(space: AddressSpace, start: usize, size: usize, data: &[u8]) {
    assert!(start.saturating_add(size) <= USER_END, "a segment lies in the kernel's half");
    for page in (start / PAGE * PAGE..start + size).step_by(PAGE) {
        if space.user_pointer::<u8>(page).is_none() {
            // SAFETY: the frame is new, and the page is an unmapped one of the program's half.
            unsafe { space.map(page, allocate_frame(), Access::User) };
        }
    }
    for (address, &byte) in (start..).zip(data) {
        // SAFETY: the frame was allocated above, and no thread of the program runs yet.
        unsafe { space.user_pointer::<u8>(address).expect("mapped above").write(byte) };
    }
}

fn spawn(thread: Thread, entry: usize, stack: usize) -> Option<ThreadId> {
    scheduler::add(arch::cpu(), thread, |_| TrapFrame::calling(entry, stack, [0; 4], Access::User))
}

pub(crate) fn system_call(frame: &mut TrapFrame) {
    let [number, arguments @ ..] = frame.arguments();
    let result = Call::from_number(number).and_then(|call| perform(call, arguments));
    frame.set_result(result.unwrap_or(abi::FAILED));
}

fn perform(call: Call, [first, second, third]: [usize; 3]) -> Option<usize> {
    let space = AddressSpace::active();
    // SAFETY: the pointer is aligned and lies in a mapped frame, and frames are never freed.
    let word = || space.user_pointer(first).map(|word| unsafe { AtomicU32::from_ptr(word) });
    match call {
        Call::Write => write(space, first, second)?,
        Call::Now => return Some(arch::now() as usize),
        Call::Wait => scheduler::wait(word()?, second as u32, third as u64),
        Call::Wake => scheduler::wake(word()?),
        Call::Signal => {
            // SAFETY: every address but 0 is a valid value, and only user mode jumps to it.
            let entry = unsafe { mem::transmute::<usize, Option<SignalEntry>>(second) }?;
            scheduler::signal(ThreadId(first.try_into().ok()?), entry).then_some(())?;
        }
        Call::SignalReturn => scheduler::leave(TrapRequest::Signal),
        Call::Spawn => {
            let thread = Thread::new("user", Priority::Urgent, thread::current_program(), space);
            return spawn(thread, first, second).map(|id| id.0 as usize);
        }
        Call::ThreadId => return Some(ThreadId::current().0 as usize),
        Call::Exit => scheduler::leave(TrapRequest::ForGood),
    }
    Some(0)
}

fn write(space: AddressSpace, start: usize, length: usize) -> Option<()> {
    let mut bytes = Vec::<u8, { abi::MAX_WRITE }>::new();
    for address in start..start.checked_add(length)? {
        bytes.push(space.read_user(address)?).ok()?;
    }
    Console.write_str(str::from_utf8(&bytes).ok()?).ok()
}
