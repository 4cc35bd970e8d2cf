//! Whole records: reading them from a line, and writing any of them, which tests need.

use alloc::string::String;

use super::digits::{Digits, Input, Malformed};
use super::recording::*;
use super::records::*;
use super::samples::{Sample, Samples};
use super::{Appended, LINE_BYTES, Line, LineBuffer, LineWriter, SampleEncoder};

macro_rules! record_enum {
    ($($name:ident $(<$life:lifetime>)?),*) => {
        /// A record of any kind that this version knows.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Record<'a> {
            Sample(Sample<'a>),
            /// A thread's stack, taken on request. It stands for no time.
            Snapshot(Sample<'a>),
            $($name($name $(<$life>)?),)*
        }

        impl Record<'_> {
            fn read(kind: u8, body: Input<'_>, visit: &mut impl FnMut(Record<'_>)) -> Result<(), Malformed> {
                match kind {
                    $($name::KIND => visit(Record::$name($name::read(body)?)),)*
                    _ => {}
                }
                Ok(())
            }

            pub(crate) fn write(&self, out: &mut dyn Digits) {
                match self {
                    Self::Sample(sample) => write_alone(out, SAMPLES_KIND, sample),
                    Self::Snapshot(sample) => write_alone(out, SNAPSHOT_KIND, sample),
                    $(Self::$name(record) => record.write(out),)*
                }
            }
        }
    };
}

record_enum!(
    Header<'a>,
    Counts<'a>,
    Status,
    End,
    Module<'a>,
    Unload,
    Thread<'a>,
    Name<'a>,
    Code<'a>,
    CodeMove,
    CodeRetire,
    Event<'a>,
    Mark<'a>,
    Frame,
    Unsampled,
    Source,
    Unsettled,
    Emulator<'a>,
    Executed<'a>,
    Counting<'a>,
    Window<'a>,
    Section,
    Process<'a>,
    Recording<'a>,
    Member,
    Function<'a>,
    Location<'a>,
    Stack<'a>,
    Warning<'a>,
    Listing<'a>,
    SourceFile
);

fn write_alone(out: &mut dyn Digits, kind: u8, sample: &Sample<'_>) {
    super::write_alone(out, kind, &sample.head.numbers(), sample.callers);
}

#[derive(Debug)]
pub enum Part<'a> {
    Samples(&'a Samples),
    Other(Record<'a>),
}

impl Line<'_> {
    /// Visits the line's records in order, skipping those of unknown kinds.
    pub fn records(&self, mut visit: impl FnMut(Record<'_>)) -> Result<(), Malformed> {
        self.parts(&mut Samples::default(), |part| match part {
            Part::Samples(samples) => samples.for_each(|sample| visit(Record::Sample(sample))),
            Part::Other(record) => visit(record),
        })
    }

    /// The same with many samples at a time, which are read into `samples`.
    pub fn parts(
        &self,
        samples: &mut Samples,
        mut visit: impl FnMut(Part<'_>),
    ) -> Result<(), Malformed> {
        let mut rest = self.body;
        while !rest.is_empty() {
            let kind = u8::try_from(rest.number()?).unwrap_or(u8::MAX);
            let length = match rest.count()? {
                0 => rest.0.len(),
                length => length,
            };
            let body = rest.0.split_off(..length).ok_or(Malformed)?;
            if ![SAMPLES_KIND, SNAPSHOT_KIND].contains(&kind) {
                Record::read(kind, Input(body), &mut |record| visit(Part::Other(record)))?;
                continue;
            }
            let read = samples.read(Input(body));
            match kind {
                SAMPLES_KIND => visit(Part::Samples(samples)),
                _ => samples.for_each(|sample| visit(Part::Other(Record::Snapshot(sample)))),
            }
            read?;
        }
        Ok(())
    }
}

/// Writes a dump of whatever records it is given.
#[derive(Debug)]
pub struct Writer {
    text: String,
    id: u32,
    sequence: u64,
}

impl Writer {
    pub fn new(id: u32) -> Self {
        Self::from_line(id, 0)
    }

    /// One that goes on with a dump whose lines before `sequence` another has written.
    pub fn from_line(id: u32, sequence: u64) -> Self {
        Self { text: String::new(), id, sequence }
    }

    /// The sequence number of the next line.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// Writes `records` on as few lines as they fit on, starting a new one.
    pub fn write(&mut self, mut records: &[Record<'_>]) {
        let mut buffer = LineBuffer::new();
        let mut line = LineWriter { out: &mut &mut self.text, buffer: &mut buffer };
        let mut encoder = SampleEncoder::new();
        while !records.is_empty() {
            line.begin(self.id, self.sequence, LINE_BYTES, true);
            self.sequence += 1;
            let mut in_samples = false;
            while let Some(record) = records.first() {
                match record {
                    Record::Sample(sample) => {
                        if !core::mem::replace(&mut in_samples, true) {
                            encoder.begin_record(&mut line, 0);
                        }
                        encoder.write(&mut line, &sample.head.numbers(), sample.callers);
                    }
                    // Samples run to the end of their line.
                    _ if in_samples => break,
                    _ => record.write(&mut line),
                }
                if line.accept(true) != Appended::Yes {
                    break;
                }
                records = &records[1..];
            }
            line.end().expect("a string accepts all text");
        }
    }

    /// Takes the lines written so far.
    pub fn take(&mut self) -> String {
        core::mem::take(&mut self.text)
    }
}
