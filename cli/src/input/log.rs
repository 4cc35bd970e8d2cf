//! One pass over a file, looking for every kind of dump at once.

use std::io::{self, Read};

use anyhow::{Result, anyhow, bail, ensure};
use tickprof::format::{self, Damage, MARKER, MemoryImage, Origin, VERSION};

use super::console::Console;
use super::lines::Lines;
use super::spool::Spool;
use super::streams::Streams;
use super::{Request, addresses, recordings, source};
use crate::model::dump::{Detail, Dump};
use crate::model::units::counted;

/// Zeros, twice as many as a page of the profiler has.
static FREE: [u8; 8192] = [0; 8192];

/// Returns at least one dump, or says why there is none.
pub fn read(
    reader: impl Read,
    request: &Request<'_>,
    may_merge: bool,
    mut spool: Option<&mut Spool>,
) -> Result<Vec<Dump>> {
    let mut console = request.console.then(Console::default);
    let mut image = MemoryImage::new();
    let mut text = Text::new(request.detail, may_merge, spool.as_deref_mut());
    let mut free_bytes = 0;
    let size = source::read(reader, source::LARGEST_UNPACKED, |bytes| {
        // A console that is gone must not cost the profile.
        if console.as_mut().is_some_and(|console| console.feed(bytes, &mut io::stderr()).is_err()) {
            console = None;
        }
        // Most of an image is free memory. Whole pieces of it hold nothing once enough has passed
        // to end any page, and leaving out multiples of eight bytes keeps the pages aligned.
        let is_free = !image.is_inside_profiler()
            && bytes.chunks(FREE.len()).all(|block| *block == FREE[..block.len()]);
        let skipped = if is_free && free_bytes >= FREE.len() { bytes.len() / 8 * 8 } else { 0 };
        free_bytes = if is_free { free_bytes.saturating_add(bytes.len()) } else { 0 };
        image.feed(&bytes[skipped..]);
        text.feed(&bytes[skipped..])
    })?;
    console.map(|console| console.finish(&mut io::stderr()));
    ensure!(size > 0, "it is empty: check that the program ran, and that its output went here");

    // Memory also holds scraps of the lines that were printed, so its rings come first.
    let profilers = image.finish();
    if profilers.is_empty() {
        return text.finish();
    }
    // Stale pages of an earlier boot do not spoil a profiler that is whole.
    if let (Some(Err(error)), false) = (profilers.first(), profilers.iter().any(Result::is_ok)) {
        bail!(*error);
    }
    let mut dumps = Vec::new();
    for recovered in profilers.into_iter().flatten() {
        let mut text = Text::new(request.detail, may_merge, spool.as_deref_mut());
        text.feed(recovered.as_bytes())?;
        dumps.extend(text.finish()?);
    }
    dumps.iter_mut().for_each(|dump| dump.kind = Origin::MemoryImage);
    Ok(dumps)
}

struct Text<'a> {
    lines: Lines,
    scan: Scan<'a>,
}

struct Scan<'a> {
    streams: Streams<'a>,
    /// Lines of nothing but addresses, and how many other lines there are.
    list: Dump,
    other_lines: u64,
    /// A later version named by a line that could not be checked.
    later_version: Option<u32>,
}

impl<'a> Text<'a> {
    fn new(detail: Detail, may_merge: bool, spool: Option<&'a mut Spool>) -> Self {
        let (streams, list) =
            (Streams::new(detail, may_merge, spool), Dump::new(Origin::AddressList, detail));
        let scan = Scan { streams, list, other_lines: 0, later_version: None };
        Self { lines: Lines::default(), scan }
    }

    fn feed(&mut self, bytes: &[u8]) -> Result<()> {
        self.lines.feed(bytes, |line| self.scan.add(line, false))
    }

    fn finish(mut self) -> Result<Vec<Dump>> {
        self.lines.end_line(|line| self.scan.add(line, true))?;
        let Scan { streams, mut list, other_lines, later_version } = self.scan;
        let broken = streams.broken_lines();
        let dumps = recordings::attach(streams.finish()?)?;
        if !dumps.is_empty() {
            Ok(dumps)
        } else if let Some(version) = later_version {
            Err(too_new(version))
        } else if broken > 0 {
            bail!(
                "it has {} of a dump, and each is damaged: capture the output unchanged, such as \
                 with QEMU's `-serial file:serial.log`, not from a terminal that wraps or cuts lines",
                counted(broken, "line")
            )
        } else if self.lines.is_memory() {
            bail!(
                "it looks like memory, and no profiler is in it: save all of the guest's RAM, \
                 after the kernel has called `init`"
            )
        } else if list.lines.read > other_lines {
            list.lines.damaged = other_lines;
            Ok(vec![list])
        } else {
            bail!(
                "no dump is in it (no line has `{MARKER}{VERSION}.`): have the kernel call `dump` \
                 before it ends, or give the file that the program wrote"
            )
        }
    }
}

impl Scan<'_> {
    /// `is_cut` says that the input ended before the line did.
    fn add(&mut self, text: &[u8], is_cut: bool) -> Result<()> {
        let mut is_dump = false;
        for (range, line) in format::lines(text) {
            is_dump = true;
            match line {
                Ok(line) => self.streams.add(&line, &text[range])?,
                Err(Damage::Newer(version)) => return Err(too_new(version)),
                Err(Damage::Withdrawn) => {}
                Err(Damage::Broken) => {
                    self.later_version = version_of(&text[range]).filter(|&named| named > VERSION);
                    self.streams.add_broken();
                }
            }
        }
        if is_dump {
            return Ok(());
        }
        if let Some((addresses, is_damaged)) = addresses::jos_line(text, is_cut) {
            let dump = self.streams.add_dump(Origin::JosLine);
            dump.add_addresses(&addresses);
            (dump.has_ended, dump.lines.damaged) = (!is_damaged, is_damaged.into());
        } else if let Some(addresses) = addresses::list_line(text) {
            self.list.add_addresses(&addresses);
        } else if !matches!(text.trim_ascii_start(), [] | [b'#', ..]) {
            self.other_lines += 1;
        }
        Ok(())
    }
}

fn version_of(line: &[u8]) -> Option<u32> {
    str::from_utf8(line).ok()?.strip_prefix(MARKER)?.split('.').next()?.parse().ok()
}

fn too_new(version: u32) -> anyhow::Error {
    anyhow!(
        "its dump is in format version {version}, and this command reads up to {VERSION}: install \
         the command from the tickprof release that the program was built with, or a newer one"
    )
}
