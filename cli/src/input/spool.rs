//! The lines of dumps, set aside in a temporary file until it is known which are wanted.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;

use anyhow::{Context, Result};

const FAILED: &str = "cannot keep the dump in the temporary folder (check TMPDIR and its space)";

pub struct Spool {
    file: BufWriter<File>,
    length: u64,
}

impl Spool {
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile().context(FAILED)?;
        Ok(Self { file: BufWriter::with_capacity(1 << 16, file), length: 0 })
    }

    /// Keeps `line`, and adds its place to `extents`.
    pub fn add(&mut self, line: &[u8], extents: &mut Vec<Range<u64>>) -> Result<()> {
        [line, b"\n"].iter().try_for_each(|bytes| self.file.write_all(bytes)).context(FAILED)?;
        let start = self.length;
        self.length += line.len() as u64 + 1;
        match extents.last_mut() {
            Some(last) if last.end == start => last.end = self.length,
            _ => extents.push(start..self.length),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<File> {
        self.file.into_inner().map_err(io::IntoInnerError::into_error).context(FAILED)
    }
}
