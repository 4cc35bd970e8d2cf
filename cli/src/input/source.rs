//! Opening a file or standard input, and seeing through gzip.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::SIGINT;

use super::magic::is_binary;
use super::{DEFAULT_FILE, PREVIOUS_FILE};

/// Bytes that one gzip file may unpack to.
pub const LARGEST_UNPACKED: u64 = 4 << 30;

const GZIP: &[u8] = b"\x1f\x8b\x08";
const PIECE: usize = 1 << 18;
/// A smaller file is read before a bar could be seen.
const WORTH_A_BAR: u64 = 32 << 20;

pub fn open(path: &Path, may_show_progress: bool) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        outlive_ctrl_c()?;
        return Ok(Box::new(io::stdin()));
    }
    let is_default = [DEFAULT_FILE, PREVIOUS_FILE].iter().any(|name| path == Path::new(name));
    let file = File::open(path).context(match is_default {
        true => "cannot open it; give the file to read, or run `tickprof record -- COMMAND` here",
        false => "cannot open it; check the path",
    })?;
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "it is a folder: name the dumps in it, such as `*.tickprof`");
    if !may_show_progress || metadata.len() < WORTH_A_BAR {
        return Ok(Box::new(file));
    }
    // It draws only if standard error is a terminal.
    let style = ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}")?;
    let bar = ProgressBar::new(metadata.len()).with_style(style);
    Ok(Box::new(bar.with_finish(ProgressFinish::AndClear).wrap_read(file)))
}

/// When the input was last written. A pipe does not say.
pub fn written(path: &Path) -> Option<SystemTime> {
    let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    path.metadata().ok().filter(|of| of.is_file())?.modified().ok()
}

/// Ctrl-C on `qemu | tickprof` ends QEMU and so the input, and the report is still wanted.
/// A second one ends this process too.
fn outlive_ctrl_c() -> io::Result<()> {
    if !io::IsTerminal::is_terminal(&io::stdin()) {
        let pressed = Arc::default();
        signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&pressed))?;
        signal_hook::flag::register(SIGINT, pressed)?;
    }
    Ok(())
}

/// Calls `each` with the input in pieces, unpacked, as they arrive. Returns how many bytes it had.
pub fn read(
    mut reader: impl Read,
    largest_unpacked: u64,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<u64> {
    let mut piece = vec![0; PIECE];
    // Wait for more only while this could be gzip: a live console must not be held up.
    let mut filled = 0;
    while filled < GZIP.len() && piece[..filled] == GZIP[..filled] {
        match read_some(&mut reader, &mut piece[filled..])? {
            0 => break,
            more => filled += more,
        }
    }
    let is_gzip = piece[..filled].starts_with(GZIP);
    let whole = Cursor::new(piece[..filled].to_vec()).chain(reader);
    let mut reader: Box<dyn Read> =
        if is_gzip { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };

    let mut total = 0;
    loop {
        let length = match read_some(&mut reader, &mut piece) {
            Ok(0) => return Ok(total),
            Ok(length) => length,
            // Like a log that was cut, a damaged archive gives what is there.
            Err(error) if is_gzip && total > 0 && error.raw_os_error().is_none() => {
                return Ok(total);
            }
            Err(error) if is_gzip => {
                return Err(error).context("its gzip data is damaged; copy it again");
            }
            Err(error) => return Err(error).context("cannot read it"),
        };
        if total == 0 {
            refuse_other_kinds(&piece[..length])?;
        }
        total += length as u64;
        ensure!(
            !is_gzip || total <= largest_unpacked,
            "it unpacks to more than the limit of {} GiB: if that is right, pipe it in, with \
             `gzip -dc FILE | tickprof report -`",
            largest_unpacked >> 30
        );
        each(&piece[..length])?;
    }
}

fn read_some(reader: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match reader.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Names the files that people give by mistake, from their first bytes.
pub fn refuse_other_kinds(start: &[u8]) -> Result<()> {
    let is_core =
        start.starts_with(b"\x7fELF") && matches!(start.get(16..18), Some([4, 0] | [0, 4]));
    if is_binary(start) && !is_core {
        bail!("it is a program, not a dump: give the dump or log first, and this file after --elf");
    }
    let packers: [(&[u8], _); 5] = [
        (GZIP, "gzip -dc"),
        (b"\x28\xb5\x2f\xfd", "zstd -dc"),
        (b"\xfd7zXZ\0", "xz -dc"),
        (b"BZh91AY&SY", "bzip2 -dc"),
        (b"PK\x03\x04", "unzip -p"),
    ];
    if let Some((_, unpack)) = packers.iter().find(|(magic, _)| start.starts_with(magic)) {
        bail!("it is compressed: pipe it in, with `{unpack} FILE | tickprof report -`");
    }
    if start.starts_with(b"KDUMP   ") || start.starts_with(b"makedumpfile") {
        bail!(
            "it is a compressed memory image: run `dump-guest-memory` again without -z, -l or -s"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::GzEncoder;

    use super::*;

    #[test]
    fn an_endless_archive_is_refused_at_the_limit() {
        let endless = GzEncoder::new(io::repeat(b'\n'), Compression::fast());
        let mut seen = 0;
        let count = |piece: &[u8]| {
            seen += piece.len();
            Ok(())
        };
        let error = read(endless, 1 << 20, count).unwrap_err();
        assert!(error.to_string().contains("gzip -dc"), "{error}");
        assert!(seen <= 1 << 20);
    }
}
