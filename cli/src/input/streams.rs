//! Sorting checked lines into dumps.
//!
//! A line's id is not enough: a kernel that boots the same way twice uses the same ids, and its
//! first lines may be the same too. So a line that was seen before is held until the next ones
//! show whether it was a repeat or the start of another boot.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use tickprof::format::{self, Line, Origin};

use super::spool::Spool;
use crate::Map;
use crate::model::dump::{Detail, Dump};
use crate::model::units::thousands;

/// Checksums are remembered for this many lines at each end of a dump.
const REMEMBERED: usize = 2048;
/// How many lines may overtake one that still belongs to their dump.
const LATENESS: u64 = 8;

/// In a file's distinct stacks together. A few digits can stand for 4,096 callers, so a file's
/// size does not bound the memory that it takes.
const MOST_FRAMES: u64 = 100_000_000;

pub struct Streams<'a> {
    detail: Detail,
    may_merge: bool,
    spool: Option<&'a mut Spool>,
    dumps: Vec<Dump>,
    /// The latest dump with each id.
    open: Map<u32, Stream>,
    /// The dump that the last good line went to.
    current: Option<usize>,
    /// Broken lines since then.
    broken: u64,
    /// In the distinct stacks of all dumps.
    frames: u64,
}

struct Stream {
    dump: usize,
    checksums: BTreeMap<u64, u32>,
    forgotten: Option<RangeInclusive<u64>>,
    /// A rising run of lines that the dump already has.
    held: Vec<(u64, Box<[u8]>)>,
}

/// How a line stands to the latest dump with its id.
enum Relation {
    Next,
    Seen,
    /// It cannot belong to this dump.
    Foreign,
}

impl<'a> Streams<'a> {
    pub fn new(detail: Detail, may_merge: bool, spool: Option<&'a mut Spool>) -> Self {
        Self {
            detail,
            may_merge,
            spool,
            dumps: Vec::new(),
            open: Map::default(),
            current: None,
            broken: 0,
            frames: 0,
        }
    }

    pub fn add_dump(&mut self, kind: Origin) -> &mut Dump {
        self.dumps.push_mut(Dump::new(kind, self.detail))
    }

    /// Those so far, for a reader who does not wait for the end.
    pub fn dumps_mut(&mut self) -> &mut [Dump] {
        &mut self.dumps
    }

    pub fn forget_samples(&mut self, dump: usize) {
        self.frames -= self.dumps[dump].frames;
        self.dumps[dump].forget_samples();
    }

    pub fn add_broken(&mut self) {
        self.broken += 1;
    }

    /// Broken lines that no good line has followed.
    pub fn broken_lines(&self) -> u64 {
        self.broken
    }

    /// `text` is the line as it was found.
    pub fn add(&mut self, line: &Line<'_>, text: &[u8]) -> Result<()> {
        self.sort(line, text)?;
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        ensure!(
            self.frames <= MOST_FRAMES,
            "its distinct stacks have more than the limit of {} frames: record for less time or \
             with a lower depth, or split the file",
            thousands(MOST_FRAMES)
        );
        Ok(())
    }

    fn sort(&mut self, line: &Line<'_>, text: &[u8]) -> Result<()> {
        let Some(stream) = self.open.get_mut(&line.id) else {
            self.start(line.id);
            return self.accept(line, text);
        };
        let last_held = stream.held.last().map(|(sequence, _)| *sequence);
        match stream.relation(line, self.dumps[stream.dump].has_ended) {
            Relation::Seen if last_held == Some(line.sequence) => {
                self.dumps[stream.dump].lines.repeated += 1;
            }
            Relation::Seen => {
                if last_held > Some(line.sequence) {
                    self.settle(line.id)?;
                }
                self.open[&line.id].held.push((line.sequence, text.into()));
            }
            Relation::Next => {
                self.settle(line.id)?;
                self.accept(line, text)?;
            }
            Relation::Foreign => {
                if last_held >= Some(line.sequence) {
                    self.settle(line.id)?;
                }
                self.restart(line.id)?;
                self.accept(line, text)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Dump>> {
        for id in Vec::from_iter(self.open.keys().copied()) {
            self.settle(id)?;
        }
        self.charge_broken_to_current();
        self.check_size()?;
        self.dumps.iter_mut().for_each(Dump::finish);
        Ok(self.dumps)
    }

    /// Held lines that go through the whole dump again are another boot; others are repeats.
    fn settle(&mut self, id: u32) -> Result<()> {
        let stream = &mut self.open[&id];
        match &stream.held[..] {
            [(first, _), .., (last, _)] if (*first, *last) == stream.ends() => self.restart(id),
            held => {
                self.dumps[stream.dump].lines.repeated += held.len() as u64;
                stream.held.clear();
                Ok(())
            }
        }
    }

    /// Starts another dump with this id, from the lines that are held.
    fn restart(&mut self, id: u32) -> Result<()> {
        let held = std::mem::take(&mut self.open[&id].held);
        self.start(id);
        held.iter().try_for_each(|(_, text)| {
            let mut lines = format::lines(text).flat_map(|(_, line)| line);
            lines.try_for_each(|line| self.accept(&line, text))
        })
    }

    fn start(&mut self, id: u32) {
        let dump = self.dumps.len();
        self.add_dump(Origin::Dump);
        let stream = Stream { dump, checksums: BTreeMap::new(), forgotten: None, held: Vec::new() };
        self.open.insert(id, stream);
    }

    fn accept(&mut self, line: &Line<'_>, text: &[u8]) -> Result<()> {
        let stream = &self.open[&line.id];
        let index = stream.dump;
        let expected =
            stream.checksums.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
        let skipped = line.sequence.saturating_sub(expected);
        // A broken line also leaves a gap, and counts once.
        self.broken = self.broken.saturating_sub(skipped);
        self.current.get_or_insert(index);
        self.charge_broken_to_current();
        self.current = Some(index);

        let dump = &mut self.dumps[index];
        let was_late = u64::from(line.sequence < expected);
        dump.lines.damaged = dump.lines.damaged.saturating_add(skipped).saturating_sub(was_late);
        let elsewhere = self.frames - dump.frames;
        dump.add_line(line, line.sequence == expected, MOST_FRAMES.saturating_sub(elsewhere));
        self.frames = elsewhere + dump.frames;
        if self.may_merge {
            dump.identity.add(line);
        }
        self.open[&line.id].remember(line);
        self.spool.as_mut().map_or(Ok(()), |spool| spool.add(text, &mut dump.extents))
    }

    fn charge_broken_to_current(&mut self) {
        if let Some(lines) = self.current.map(|index| &mut self.dumps[index].lines) {
            lines.add_broken(std::mem::take(&mut self.broken));
        }
    }
}

impl Stream {
    /// The lowest and highest sequence numbers so far.
    fn ends(&self) -> (u64, u64) {
        let mut sequences = self.checksums.keys().copied();
        let first = sequences.next().unwrap_or(0);
        (first, sequences.next_back().unwrap_or(first))
    }

    fn relation(&self, line: &Line<'_>, has_ended: bool) -> Relation {
        let (first, last) = self.ends();
        let is_forgotten =
            self.forgotten.as_ref().is_some_and(|range| range.contains(&line.sequence));
        let is_late = self.held.is_empty()
            && line.sequence > first
            && last.saturating_sub(line.sequence) <= LATENESS;
        match self.checksums.get(&line.sequence) {
            Some(&checksum) if checksum == line.checksum => Relation::Seen,
            Some(_) => Relation::Foreign,
            None if is_forgotten => Relation::Seen,
            None if line.sequence > last && has_ended => Relation::Foreign,
            None if line.sequence > last || is_late => Relation::Next,
            None => Relation::Foreign,
        }
    }

    fn remember(&mut self, line: &Line<'_>) {
        self.checksums.insert(line.sequence, line.checksum);
        if self.checksums.len() > 2 * REMEMBERED {
            let middle =
                || *self.checksums.keys().nth(REMEMBERED).expect("there are twice as many");
            let from = self.forgotten.as_ref().map_or_else(middle, |range| *range.start());
            let (&oldest, _) = self.checksums.range(from..).next().expect("later lines are kept");
            self.checksums.remove(&oldest);
            self.forgotten = Some(from..=oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use tickprof::format::{Record, Sample, SampleHead, Writer};

    use super::*;

    /// Reads one line of 100 stacks, of 10 frames each, with room for `frames` more.
    fn read(frames: u64) -> (Streams<'static>, Result<()>) {
        let head = |pc| SampleHead { pc, count: 1, ..SampleHead::default() };
        let samples =
            (0..100).map(|pc| Record::Sample(Sample { head: head(pc), callers: &[7; 9] }));
        let mut writer = Writer::new(1);
        writer.write(&Vec::from_iter(samples));
        let text = writer.take();
        let mut streams =
            Streams { frames: MOST_FRAMES - frames, ..Streams::new(Detail::Totals, false, None) };
        let result = format::lines(text.as_bytes())
            .try_for_each(|(_, line)| streams.add(&line.unwrap(), &[]));
        (streams, result)
    }

    #[test]
    fn stacks_that_differ_at_the_top_share_their_callers() {
        let (streams, result) = read(1000);
        result.unwrap();
        let callers = |index: usize| streams.dumps[0].stacks[index].as_raw().callers;
        assert!(std::ptr::eq(callers(0), callers(99)));
    }

    #[test]
    fn reading_stops_at_the_stack_that_passes_the_limit() {
        let (streams, result) = read(50);
        assert!(result.unwrap_err().to_string().contains("100,000,000 frames"));
        assert_eq!(streams.dumps[0].stacks.len(), 6);
    }
}
