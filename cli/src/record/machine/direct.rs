//! Reading a machine's RAM in QEMU's own memory, while QEMU waits in the middle of a stop.
//!
//! Before its resume, a stop has QEMU's monitor save two pages to a pipe of ours that holds one. The
//! first wakes us, and the second waits until we take the first out. If we die, the write fails, and
//! QEMU goes on as well.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use foldhash::HashMap;

use super::connection::{Fault, WAIT_STEP, is_readable};
use super::interface::{AddressSpace, Content, Unread};
use super::ram::{MemoryMap, PAGE};
use super::stub::{Answers, Hold, Stub, monitor};
use super::suspension;

/// After this, the answers are read as they come. QEMU may have no room for more, or be paused.
const USUAL_STOP: Duration = Duration::from_millis(1);

pub struct Direct {
    memory: File,
    /// Physical addresses, and where the first of them lies in QEMU.
    regions: Vec<(RangeInclusive<u64>, u64)>,
    pipe: PipeReader,
    /// Without it, the pipe would read as ended between QEMU's writes.
    _writer: PipeWriter,
    capacity: usize,
    /// Our folder in `/proc`. The pipe's path leads through it, so that it cannot name a file of a later
    /// process with our id.
    _folder: File,
    /// The request that makes QEMU wait.
    hold: String,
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

        let (_folder, (pipe, _writer)) = (File::open("/proc/self")?, io::pipe()?);
        // It is rounded up to a page of the host.
        let Ok(capacity) = rustix::pipe::fcntl_setpipe_size(&pipe, 1) else { return Ok(None) };
        let is_long = |of: &RangeInclusive<u64>| of.end() - of.start() >= 2 * capacity as u64;
        let Some(source) = map.readable().find(is_long) else { return Ok(None) };
        let (process, start) = (std::process::id(), source.start());
        let path = format!("/proc/{process}/fd/{}/fd/{}", _folder.as_raw_fd(), pipe.as_raw_fd());
        let save = |length: usize| monitor(&format!("pmemsave {start:#x} {length} \"{path}\""));
        stub.ask_one(&save(capacity))?;
        if !is_readable(&pipe, Duration::ZERO) {
            return Ok(None);
        }
        suspension::put_off_during_stops()?;
        let (hold, pages) = (save(2 * capacity), HashMap::default());
        Ok(Some(Self { memory, regions, pipe, _writer, capacity, _folder, hold, pages }))
    }

    /// As [`Stub::stop`]. With answers, QEMU waits until [`Self::release`], or until this is dropped.
    pub fn stop(&mut self, stub: &mut Stub, requests: &[String]) -> Result<Option<Answers>, Fault> {
        stub.end_hold()?;
        if is_readable(&self.pipe, Duration::ZERO) {
            self.release()?;
        }
        let await_start = || _ = is_readable(&self.pipe, USUAL_STOP);
        let answers =
            stub.stop(requests, Some(Hold { request: &self.hold, await_start: &await_start }))?;
        let gives_up = stub.patience();
        let mut steps = (0..).take_while(|&step| !gives_up(step * WAIT_STEP)).chain([0]);
        // QEMU has answered all else, so a wait in vain means that it cannot write.
        if answers.is_some() && !steps.any(|_| is_readable(&self.pipe, WAIT_STEP)) {
            stub.end_hold()?;
            return Err(Fault::nonsense("a write to our pipe", b""));
        }
        Ok(answers)
    }

    pub fn release(&mut self) -> io::Result<()> {
        self.pages.clear();
        self.pipe.read_exact(&mut vec![0; self.capacity])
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
