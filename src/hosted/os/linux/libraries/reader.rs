//! Choosing how libraries are read.

use core::ptr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd as _, FromRawFd as _};
use std::os::unix::fs::FileExt as _;
use std::sync::Mutex;

use crate::hosted::capture::lock;
use crate::hosted::modules::Reader;
use crate::hosted::os::linux::memory::ProcessMemory;
use crate::hosted::os::unix::KeptFile;

pub(super) fn choose() -> Reader {
    let (mut memory, probe) = (ProcessMemory::default(), 0_u8);
    if memory.read(ptr::from_ref(&probe).expose_provenance(), &mut [0]) == 1 {
        let memory = Mutex::new(memory);
        return Reader::new(move |at, buffer| lock(&memory).read(at, buffer) == buffer.len());
    }
    // Under a seccomp filter, a process that has dropped its privileges has neither of the usual ways.
    let file = Mutex::new(KeptFile::opened_by("".as_ref(), |_| file_in_memory()).ok());
    Reader::new(move |at, buffer| {
        let mut file = lock(&file);
        file.as_mut()
            .and_then(|file| file.get().ok())
            .is_some_and(|file| read_through(file, at, buffer))
    })
}

fn file_in_memory() -> io::Result<File> {
    // SAFETY: the name ends in a zero.
    match unsafe { libc::syscall(libc::SYS_memfd_create, c"tickprof".as_ptr(), libc::MFD_CLOEXEC) }
    {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and nobody else has it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor as i32) }),
    }
}

fn read_through(file: &File, address: usize, buffer: &mut [u8]) -> bool {
    // SAFETY: the kernel checks what it reads.
    let written = unsafe {
        libc::syscall(libc::SYS_pwrite64, file.as_raw_fd(), address, buffer.len(), 0_usize)
    };
    usize::try_from(written) == Ok(buffer.len()) && file.read_exact_at(buffer, 0).is_ok()
}

#[test]
fn a_file_in_memory_reads_what_is_mapped_and_nothing_else() {
    let (file, text, mut buffer) = (file_in_memory().unwrap(), *b"text", [0; 4]);
    assert!(read_through(&file, text.as_ptr().expose_provenance(), &mut buffer) && buffer == text);
    assert!(!read_through(&file, 8, &mut buffer));
}
