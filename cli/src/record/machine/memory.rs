//! Reading a CPU's virtual memory at one stop, without ever touching a device.
//!
//! QEMU translates each page, and it is read by its physical address only if that is RAM or ROM.
//! To save a round trip, a page is read where it last lay in the batch that asks where it lies now.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::connection::Fault;
use super::ram::{Kind, MemoryMap, PAGE};
use super::registers::value;
use super::stub::{Stub, monitor};

/// Memory is read in aligned pieces of this size.
pub const CHUNK: u64 = 256;
pub type Chunk = [u8; CHUNK as usize];
/// The most that one answer holds.
const LONGEST_READ: u64 = 2048;
/// How much of a stack is read when a word of it is needed.
const READ_AHEAD: u64 = 1024;
/// How many chunks a prefetch may gather from several samples.
const LARGEST_FORECAST: usize = 16;
const MOST_REMEMBERED_PAGES: usize = 4096;

/// What a CPU's next sample is likely to read, from what the last ones did.
#[derive(Default)]
pub struct Prefetch {
    chunks: BTreeSet<u64>,
    /// Where each page last lay. All of these are readable.
    pages: HashMap<u64, u64>,
    /// For how many samples in a row it has been right.
    pub streak: u32,
}

impl Prefetch {
    /// Adds the stack at `sp`, which a sample could not read.
    pub fn expect_stack(&mut self, sp: u64) {
        self.chunks.extend(chunks_from(sp, READ_AHEAD));
    }
}

enum Question {
    Choose,
    Translate(u64),
    Read { start: u64, length: u64 },
}

/// Requests, and what each one's answer means.
#[derive(Default)]
pub struct Batch {
    pub requests: Vec<String>,
    questions: Vec<Question>,
}

impl Batch {
    fn push(&mut self, request: String, question: Question) {
        self.requests.push(request);
        self.questions.push(question);
    }
}

/// What has been read of one CPU's memory at this stop.
#[derive(Default)]
pub struct Snapshot {
    /// The monitor's number of the CPU, unless it is the only one.
    cpu: Option<u64>,
    /// Physical pages by virtual ones.
    pages: HashMap<u64, Option<u64>>,
    /// By physical address.
    chunks: HashMap<u64, Chunk>,
    used: BTreeSet<u64>,
    /// Something was needed that no prefetch would have held.
    was_surprised: bool,
}

impl Snapshot {
    pub fn new(cpu: Option<u64>) -> Self {
        Self { cpu, ..Self::default() }
    }

    /// What to ask for along with the registers.
    pub fn prefetch(&self, map: &MemoryMap, prefetch: &Prefetch) -> Batch {
        let chunks = prefetch.chunks.iter().copied().filter(|_| prefetch.streak > 0);
        self.batch(map, prefetch, chunks)
    }

    /// `chunks` are in order.
    fn batch(
        &self,
        map: &MemoryMap,
        prefetch: &Prefetch,
        chunks: impl Iterator<Item = u64>,
    ) -> Batch {
        let (mut untranslated, mut reads) = (Vec::new(), Vec::<(u64, u64)>::new());
        for chunk in chunks {
            let page = chunk & !(PAGE - 1);
            let physical = self.pages.get(&page).copied().unwrap_or_else(|| {
                untranslated.push(page);
                prefetch.pages.get(&page).copied()
            });
            let physical =
                physical.filter(|&page| map.is_readable(page)).map(|at| at + chunk % PAGE);
            match (physical.filter(|at| !self.chunks.contains_key(at)), reads.last_mut()) {
                (Some(at), Some((start, length)))
                    if at.checked_sub(*start) == Some(*length) && *length < LONGEST_READ =>
                {
                    *length += CHUNK;
                }
                (Some(at), _) => reads.push((at, CHUNK)),
                (None, _) => {}
            }
        }
        untranslated.dedup();
        let mut batch = Batch::default();
        if let Some(cpu) = self.cpu.filter(|_| !untranslated.is_empty()) {
            batch.push(monitor(&format!("cpu {cpu}")), Question::Choose);
        }
        for page in untranslated {
            batch.push(monitor(&format!("gva2gpa {page:#x}")), Question::Translate(page));
        }
        for (start, length) in reads {
            batch.push(format!("m{start:x},{length:x}"), Question::Read { start, length });
        }
        batch
    }

    pub fn take_answers(
        &mut self,
        batch: &Batch,
        answers: &mut impl Iterator<Item = Vec<u8>>,
    ) -> Result<(), Fault> {
        for (question, answer) in batch.questions.iter().zip(answers) {
            match *question {
                Question::Choose if answer.is_empty() => {}
                Question::Choose => return Err(Fault::nonsense("the choice of a CPU", &answer)),
                Question::Translate(page) => _ = self.pages.insert(page, translation(&answer)?),
                Question::Read { start, length } => {
                    let bytes = hex::decode(&answer).ok().filter(|of| of.len() as u64 == length);
                    let bytes = bytes.ok_or_else(|| Fault::nonsense("memory", &answer))?;
                    let addresses = (start..=u64::MAX).step_by(CHUNK as usize);
                    self.chunks.extend(addresses.zip(bytes.as_chunks().0.iter().copied()));
                }
            }
        }
        Ok(())
    }

    /// Teaches `prefetch` what this sample needed.
    pub fn finish(self, map: &MemoryMap, prefetch: &mut Prefetch) {
        let mut was_right = !self.was_surprised && self.used.is_subset(&prefetch.chunks);
        if prefetch.pages.len() > MOST_REMEMBERED_PAGES {
            prefetch.pages.clear();
        }
        for page in self.used.iter().map(|chunk| chunk & !(PAGE - 1)) {
            if let Some(&Some(physical)) = self.pages.get(&page)
                && map.is_readable(physical)
            {
                was_right &= prefetch.pages.insert(page, physical) == Some(physical);
            }
        }
        prefetch.streak = if was_right { prefetch.streak.saturating_add(1) } else { 0 };
        prefetch.chunks.extend(&self.used);
        if prefetch.chunks.len() > LARGEST_FORECAST {
            prefetch.chunks = self.used;
        }
    }

    fn get(&self, address: u64) -> Option<&Chunk> {
        let page = (*self.pages.get(&(address & !(PAGE - 1)))?)?;
        self.chunks.get(&(page + address % PAGE / CHUNK * CHUNK))
    }
}

fn translation(answer: &[u8]) -> Result<Option<u64>, Fault> {
    let text = String::from_utf8_lossy(answer);
    let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    match text.trim().split_once("gpa: ") {
        None if text.starts_with("Unmapped") => Ok(None),
        found => (found.and_then(|(_, address)| number(address)).map(|at| Some(at & !(PAGE - 1))))
            .ok_or_else(|| Fault::nonsense("a physical address", answer)),
    }
}

/// The chunks of `length` bytes from that of `address`, as far as its page goes.
fn chunks_from(address: u64, length: u64) -> impl Iterator<Item = u64> + Clone {
    let first = address & !(CHUNK - 1);
    (0..length.min(PAGE - first % PAGE) / CHUNK).map(move |index| first + index * CHUNK)
}

/// What finding code and walking a stack need. `None` is memory that cannot be read.
pub trait Memory {
    /// The chunk that holds `address`. Those of the next `ahead` bytes are likely to be wanted too.
    fn chunk(&mut self, address: u64, ahead: u64) -> Result<Option<Chunk>, Fault>;

    /// The page that holds `address`.
    fn page(&mut self, address: u64) -> Result<Option<Vec<u8>>, Fault>;

    /// A word of the stack.
    fn word(&mut self, address: u64, bytes: u64) -> Result<Option<u64>, Fault> {
        let mut word = Vec::new();
        for at in (0..bytes).map(|offset| address.wrapping_add(offset)) {
            if word.is_empty() || at.is_multiple_of(CHUNK) {
                let Some(chunk) = self.chunk(at, READ_AHEAD)? else { return Ok(None) };
                word.extend(
                    chunk[(at % CHUNK) as usize..].iter().take(bytes as usize - word.len()),
                );
            }
        }
        Ok(Some(value(&word)))
    }
}

/// One CPU's memory, read from the stub as it is needed.
pub struct GuestMemory<'a> {
    pub stub: &'a mut Stub,
    pub map: &'a MemoryMap,
    pub prefetch: &'a Prefetch,
    pub snapshot: &'a mut Snapshot,
}

impl GuestMemory<'_> {
    fn fetch(&mut self, chunks: impl Iterator<Item = u64> + Clone) -> Result<(), Fault> {
        // The second batch is for a page that had moved.
        for _ in 0..2 {
            let batch = self.snapshot.batch(self.map, self.prefetch, chunks.clone());
            if !batch.requests.is_empty() {
                let answers = self.stub.ask(&batch.requests)?;
                self.snapshot.take_answers(&batch, &mut answers.into_iter())?;
            }
        }
        Ok(())
    }

    /// Whether `address` lies in ROM or flash.
    pub fn is_read_only(&mut self, address: u64) -> Result<bool, Fault> {
        self.chunk(address, CHUNK)?;
        let page = self.snapshot.pages.get(&(address & !(PAGE - 1))).copied().flatten();
        Ok(matches!(page.and_then(|page| self.map.kind(page)), Some(Kind::Rom | Kind::Flash)))
    }
}

impl Memory for GuestMemory<'_> {
    fn chunk(&mut self, address: u64, ahead: u64) -> Result<Option<Chunk>, Fault> {
        self.snapshot.used.insert(address & !(CHUNK - 1));
        if self.snapshot.get(address).is_none() {
            self.fetch(chunks_from(address, ahead))?;
        }
        Ok(self.snapshot.get(address).copied())
    }

    fn page(&mut self, address: u64) -> Result<Option<Vec<u8>>, Fault> {
        self.snapshot.was_surprised = true;
        let chunks = chunks_from(address & !(PAGE - 1), PAGE);
        self.fetch(chunks.clone())?;
        let chunks: Option<Vec<Chunk>> = chunks.map(|at| self.snapshot.get(at).copied()).collect();
        Ok(chunks.map(|chunks| chunks.concat()))
    }
}
