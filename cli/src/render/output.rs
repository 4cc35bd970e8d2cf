//! Standard output, or a file that is replaced only by a whole result.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};

use super::text::wrap;

/// Runs `write` on the file at `path`, or on standard output for none or `-`.
pub fn to<T>(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
) -> Result<T> {
    match path.filter(|path| *path != Path::new("-")) {
        None => buffered(io::stdout().lock(), write).context("cannot write to standard output"),
        Some(path) => replace(path, write).with_context(|| {
            format!("cannot write {} (check its folder, permissions and space)", path.display())
        }),
    }
}

/// Runs `write` on `out`, with no line wider than `width`.
pub fn fitted(
    out: &mut dyn Write,
    width: Option<usize>,
    write: impl FnOnce(&mut dyn Write, Option<usize>) -> io::Result<()>,
) -> io::Result<()> {
    let Some(columns) = width.filter(|&columns| columns > 0) else { return write(out, None) };
    let mut text = Vec::new();
    write(&mut text, Some(columns))?;
    out.write_all(wrap(&String::from_utf8_lossy(&text), columns).as_bytes())
}

/// The same for standard error, and the width of its terminal.
pub fn fitted_to_stderr(
    write: impl FnOnce(&mut dyn Write, Option<usize>) -> io::Result<()>,
) -> io::Result<()> {
    fitted(&mut anstream::stderr(), width_of_stderr(), write)
}

/// `line` with its end, broken where it is wider than the terminal of standard error.
pub fn line_for_stderr(line: &str) -> String {
    wrap(line, width_of_stderr().unwrap_or(usize::MAX))
}

fn width_of_stderr() -> Option<usize> {
    terminal_size::terminal_size_of(io::stderr()).map(|(columns, _)| columns.0.into())
}

/// Like [`to`], for styled text: styles reach only a terminal that wants them.
pub fn styled_to(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let mut text = Vec::new();
    write(&mut text)?;
    if path.is_none() && AutoStream::choice(&io::stdout()) != ColorChoice::Never {
        return anstream::stdout().write_all(&text).context("cannot write to standard output");
    }
    to(path, |out| anstream::adapter::strip_bytes(&text).try_for_each(|plain| out.write_all(plain)))
}

fn buffered<T>(
    out: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
) -> io::Result<T> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let result = write(&mut out)?;
    out.flush()?;
    Ok(result)
}

fn replace<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> io::Result<T> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        // A device or a pipe must not be renamed over.
        return buffered(File::options().write(true).open(path)?, write);
    }
    // Write through a symbolic link, not over it.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    // Unlike tempfile's own, this file gets the usual permissions.
    let draft = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    let result = buffered(draft.as_file(), write)?;
    if let Some(existing) = existing {
        if existing.permissions().readonly() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.persist(&path)?;
    Ok(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("flame.svg");
        fs::write(&path, "good").unwrap();
        let failed: Result<()> = to(Some(&path), |out| {
            out.write_all(&[b'x'; 1 << 20])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(failed.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "good");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
