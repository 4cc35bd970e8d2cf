//! Reading a machine's RAM in QEMU's own memory, while QEMU waits in the middle of a stop.
//!
//! Before its resume, a stop has QEMU's monitor save a page to a pipe of ours that is full. Taking one
//! page out lets QEMU go on, and its write fills the pipe again. If we die, the write fails, and QEMU
//! goes on as well.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;

use super::connection::Fault;
use super::interface::{AddressSpace, Content, Unread};
use super::ram::{MemoryMap, PAGE};
use super::stub::{Stub, monitor};
use super::suspension;

pub struct Direct {
    memory: File,
    /// Physical addresses, and where the first of them lies in QEMU.
    regions: Vec<(RangeInclusive<u64>, u64)>,
    pipe: PipeReader,
    capacity: usize,
    /// Our folder in `/proc`. The pipe's path leads through it, so that it cannot name a file of a later
    /// process with our id.
    _folder: File,
    /// The request that makes QEMU wait.
    pub wait: String,
    /// What this stop has read.
    pages: HashMap<u64, Vec<u8>>,
}

impl Direct {
    /// `thread` is any of QEMU's. `None` if we may not read its memory, or it cannot open our pipe.
    pub fn open(stub: &mut Stub, map: &MemoryMap, thread: u32) -> Result<Option<Self>, Fault> {
        let Ok(memory) = File::open(format!("/proc/{thread}/mem")) else { return Ok(None) };
        let mut regions = Vec::new();
        for range in map.readable() {
            let answer = stub.ask_monitor(&format!("gpa2hva {:#x}", range.start()))?;
            let place = answer.trim().rsplit_once(" is 0x").map(|(_, digits)| digits);
            let place = place.and_then(|digits| u64::from_str_radix(digits, 16).ok());
            let is_mapped = |&at: &u64| memory.read_exact_at(&mut [0], at).is_ok();
            let Some(place) = place.filter(is_mapped) else { return Ok(None) };
            regions.push((range, place));
        }

        let (folder, (pipe, _)) = (File::open("/proc/self")?, io::pipe()?);
        // SAFETY: takes plain numbers. It rounds up to a page of the host, and returns that.
        let capacity = unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, 1) };
        let Ok(capacity) = usize::try_from(capacity) else { return Ok(None) };
        let is_long = |range: &RangeInclusive<u64>| range.end() - range.start() >= capacity as u64;
        let Some(source) = map.readable().find(is_long) else { return Ok(None) };
        let (process, start) = (std::process::id(), source.start());
        let path = format!("/proc/{process}/fd/{}/fd/{}", folder.as_raw_fd(), pipe.as_raw_fd());
        let wait = monitor(&format!("pmemsave {start:#x} {capacity} \"{path}\""));
        // This first one fills the pipe. It prints nothing unless it fails.
        if !stub.ask_one(&wait)?.is_empty() {
            return Ok(None);
        }
        suspension::put_off_during_stops()?;
        let pages = HashMap::default();
        Ok(Some(Self { memory, regions, pipe, capacity, _folder: folder, wait, pages }))
    }

    /// Lets QEMU go on, and waits until it has.
    pub fn release(&mut self, stub: &mut Stub) -> Result<(), Fault> {
        self.pages.clear();
        self.pipe.read_exact(&mut vec![0; self.capacity])?;
        match stub.answer(&self.wait)? {
            complaint if complaint.is_empty() => Ok(()),
            complaint => Err(Fault::nonsense("a write to our pipe", &complaint)),
        }
    }

    fn read_page(&self, page: u64) -> Option<Vec<u8>> {
        let (range, place) = self.regions.iter().find(|(range, _)| range.contains(&page))?;
        let mut bytes = vec![0; PAGE as usize];
        self.memory.read_exact_at(&mut bytes, place + (page - range.start())).ok()?;
        Some(bytes)
    }
}

impl AddressSpace for Direct {
    fn read(&mut self, address: u64, bytes: &mut [u8], _: Content) -> Result<(), Unread> {
        let page = address & !(PAGE - 1);
        if !self.pages.contains_key(&page) {
            self.pages.insert(page, self.read_page(page).ok_or(Unread::Absent)?);
        }
        bytes.copy_from_slice(&self.pages[&page][(address % PAGE) as usize..][..bytes.len()]);
        Ok(())
    }
}
