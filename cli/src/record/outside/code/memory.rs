//! Reading another process's memory, and files, a page at a time.

use std::cell::RefCell;

use foldhash::HashMap;
use tickprof_unwind::Memory;

pub const PAGE: u64 = 4096;
const MOST_PAGES: usize = 128;

/// That of the process which has this thread, as it is now. Reading it stops nothing.
#[derive(Clone, Copy)]
pub struct LiveMemory(pub u32);

impl Memory for LiveMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let iov_len = buffer.len();
        let to = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len };
        let from = libc::iovec { iov_base: address as *mut _, iov_len };
        // SAFETY: `buffer` is valid to write, and the kernel checks the other address.
        unsafe { libc::process_vm_readv(self.0.cast_signed(), &to, 1, &from, 1, 0).max(0) as usize }
    }
}

/// The pages that have been read lately.
#[derive(Default)]
pub struct Pages(RefCell<HashMap<u64, Vec<u8>>>);

impl Pages {
    /// Reads no further than the end of a page. `fill` is as [`Memory::read`].
    pub fn read(
        &self,
        at: u64,
        buffer: &mut [u8],
        fill: impl Fn(u64, &mut [u8]) -> usize,
    ) -> usize {
        let (mut pages, start) = (self.0.borrow_mut(), at - at % PAGE);
        if pages.len() == MOST_PAGES && !pages.contains_key(&start) {
            pages.clear();
        }
        let page = pages.entry(start).or_insert_with(|| {
            let mut page = vec![0; PAGE as usize];
            let length = fill(start, &mut page);
            page.truncate(length);
            page
        });
        (start, &page[..]).read(at, buffer)
    }
}

/// Fills `buffer` by as many calls of `read` as get anything.
pub fn in_pieces(at: u64, buffer: &mut [u8], read: impl Fn(u64, &mut [u8]) -> usize) -> usize {
    let mut done = 0;
    while done < buffer.len()
        && let more @ 1.. = read(at.wrapping_add(done as u64), &mut buffer[done..])
    {
        done += more;
    }
    done
}
