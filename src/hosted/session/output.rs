//! Where the profile goes.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;
use std::boxed::Box;
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::string::ToString;
use std::vec::Vec;
use std::{env, fmt, format, process};

use crate::hosted::error::Error;
use crate::hosted::os::{Native, PLATFORM, Process};

/// Text is written whenever there is this much.
const BUFFER_BYTES: usize = 64 * 1024;
/// The most that is kept for a pipe whose reader is slow, or has not come yet.
const BACKLOG_BYTES: usize = 16 << 20;

/// The process that last took a named file and a hash of its name, which a forked child inherits.
static LAST_NAMED: AtomicU64 = AtomicU64::new(0);

pub enum Destination {
    Unset,
    Path(PathBuf),
    Writer(Box<dyn Write + Send>),
    /// The socket through which `tickprof record` lends a file.
    #[cfg(target_os = "linux")]
    Lender(PathBuf),
}

/// How a preloaded program came to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(windows, allow(dead_code, reason = "nothing is preloaded there"))]
pub enum Lineage {
    /// It is the first, and replaces the named file.
    #[default]
    First,
    /// The first has become this one by `exec`, and its file goes on.
    Successor,
    /// It is the program of another process, with a file of its own beside the named one.
    Descendant,
    /// The same, in a child that has only just been forked.
    Forked,
}

/// What is at the path to begin with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ExistingFile {
    Nothing,
    /// A file that is to be replaced, or something that is no file.
    Unwanted,
    /// A file of so many bytes, which is added to.
    Kept(u64),
}

impl ExistingFile {
    fn kept(self) -> u64 {
        if let Self::Kept(bytes) = self { bytes } else { 0 }
    }
}

/// Until [`begin`](Self::begin), nothing has been replaced, and dropping it leaves no new file.
pub(super) struct Output {
    sink: Option<Box<dyn Write + Send>>,
    path: Option<PathBuf>,
    /// Opens the regular file that `path` leads to a second time.
    reopen: fn(&Path) -> io::Result<File>,
    /// Whether the name is ours, so that the user needs to be told it.
    announce: bool,
    before: ExistingFile,
    /// Of what was kept and what has been written since.
    length: u64,
    unwritten: Vec<u8>,
    failure: Option<io::Error>,
}

/// `pattern` with the process id for each `%p`.
fn expand(pattern: &Path) -> PathBuf {
    let (mut rest, mut expanded) = (pattern.as_os_str().as_encoded_bytes(), Vec::new());
    while let Some(at) = rest.windows(2).position(|pair| pair == b"%p") {
        expanded.extend_from_slice(&rest[..at]);
        expanded.extend_from_slice(process::id().to_string().as_bytes());
        rest = &rest[at + 2..];
    }
    expanded.extend_from_slice(rest);
    // SAFETY: these are an `OsStr`'s bytes, with ASCII in the place of ASCII.
    unsafe { OsString::from_encoded_bytes_unchecked(expanded) }.into()
}

/// `out.tickprof` as `out.1234.tickprof`.
fn with_process_id(path: &Path) -> PathBuf {
    let mut extension = OsString::from(process::id().to_string());
    if let Some(own) = path.extension() {
        extension.push(".");
        extension.push(own);
    }
    path.with_extension(extension)
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).open(path)
}

/// Not for appending: Windows does not let such a handle truncate.
fn reopen(path: &Path) -> io::Result<File> {
    path.is_file().then_some(()).ok_or(io::ErrorKind::NotFound)?;
    OpenOptions::new().write(true).open(path)
}

impl Output {
    pub(super) fn open(destination: Destination, lineage: Lineage) -> Result<Self, Error> {
        let new = |sink, path, announce, before: ExistingFile| {
            let length: u64 = before.kept();
            let unwritten = Vec::with_capacity(2 * BUFFER_BYTES);
            Self {
                sink: Some(sink),
                path,
                reopen,
                announce,
                before,
                length,
                unwritten,
                failure: None,
            }
        };
        let named = match destination {
            Destination::Writer(writer) => {
                return Ok(new(writer, None, false, ExistingFile::Unwanted));
            }
            #[cfg(target_os = "linux")]
            Destination::Lender(socket) => {
                let (sink, length): (Box<dyn Write + Send>, u64) =
                    crate::hosted::os::keep_borrowed(&socket)
                        .map_err(|source| Error::Output { path: Some(socket.clone()), source })?;
                let mut output: Self = new(sink, Some(socket), false, ExistingFile::Kept(length));
                output.reopen = crate::hosted::os::borrow;
                return Ok(output);
            }
            Destination::Path(path) => Some(path),
            Destination::Unset => {
                env::var_os("TICKPROF_OUT").filter(|path| !path.is_empty()).map(PathBuf::from)
            }
        };
        let mut path = named.as_deref().map_or_else(PathBuf::new, expand);
        // The program may change its directory.
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
        let opened = if fs::metadata(&path).is_ok_and(|about| !about.is_file()) {
            match lineage {
                Lineage::First | Lineage::Successor => Native::open_stream(&absolute(&path)),
                _ => Err(io::Error::other("a parent process has it, and it is not a regular file")),
            }
            .map(|sink| (sink, ExistingFile::Unwanted))
        } else {
            match &named {
                Some(pattern) => Self::open_named(pattern, &mut path, lineage),
                None => Self::create_new(&mut path).map(|file| (file, ExistingFile::Nothing)),
            }
            .map(|(file, before)| (Native::keep_file(file, &absolute(&path)), before))
        };
        let (sink, before) =
            opened.map_err(|source| Error::Output { path: Some(path.clone()), source })?;
        Ok(new(sink, Some(absolute(&path)), named.is_none(), before))
    }

    fn create_new(path: &mut PathBuf) -> io::Result<File> {
        let program = env::current_exe()
            .ok()
            .and_then(|exe| Some(exe.file_stem()?.to_string_lossy().into_owned()));
        let stem = format!("{}.{}", program.as_deref().unwrap_or("profile"), process::id());
        let mut attempt = 1_u32;
        loop {
            *path = if attempt == 1 {
                format!("{stem}.tickprof")
            } else {
                format!("{stem}-{attempt}.tickprof")
            }
            .into();
            match OpenOptions::new().append(true).create_new(true).open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                opened => return opened,
            }
        }
    }

    /// Replaces the file that the user named, unless it is another process's: then this one has a
    /// file of its own beside it, to which it only ever adds.
    fn open_named(
        pattern: &Path,
        path: &mut PathBuf,
        lineage: Lineage,
    ) -> io::Result<(File, ExistingFile)> {
        let length = |path: &Path| {
            fs::metadata(path)
                .map_or(ExistingFile::Nothing, |about| ExistingFile::Kept(about.len()))
        };
        let mut hasher = DefaultHasher::new();
        path.hash(&mut hasher);
        let claim = u64::from(process::id()) << 32 | u64::from(hasher.finish() as u32);
        let last = LAST_NAMED.load(SeqCst);
        let is_parents = last != claim && last as u32 == claim as u32;
        if matches!(lineage, Lineage::First | Lineage::Successor) && !is_parents {
            let (before, file) = (length(path), append_to(path)?);
            if Native::claim_file(&file) {
                LAST_NAMED.store(claim, SeqCst);
                let is_replaced = before != ExistingFile::Nothing && lineage == Lineage::First;
                return Ok((file, if is_replaced { ExistingFile::Unwanted } else { before }));
            }
        }
        if pattern == path {
            *path = with_process_id(path);
        }
        let before = length(path);
        Ok((append_to(path)?, before))
    }

    pub(super) fn begin(&mut self) {
        match self.before {
            ExistingFile::Unwanted => self.start_over(),
            ExistingFile::Nothing => self.before = ExistingFile::Unwanted,
            ExistingFile::Kept(_) => {}
        }
    }

    /// Whether the file has an earlier dump of this process, which the next goes on from.
    pub(super) fn continues(&self) -> bool {
        matches!(self.before, ExistingFile::Kept(1..))
    }

    pub(super) fn continue_in_another_dump(&mut self) {
        self.before = ExistingFile::Kept(self.length.max(1));
    }

    /// Takes back what has been written, where that can be done. Elsewhere a second dump follows
    /// the first, and the command reads the last.
    pub(super) fn start_over(&mut self) {
        if let Some(file) = self.path.as_ref().and_then(|path| (self.reopen)(path).ok()) {
            self.unwritten.clear();
            self.length = self.before.kept();
            let _ = file.set_len(self.length);
        }
    }

    /// Gives a pipe's reader `timeout` to take more, each time. With none, the rest is kept.
    fn send(&mut self, timeout: Duration) -> io::Result<()> {
        let Some(sink) = self.sink.as_mut().filter(|_| !self.unwritten.is_empty()) else {
            self.unwritten.clear();
            return Ok(());
        };
        if !timeout.is_zero() {
            sink.flush()?;
        }
        let mut deadline = PLATFORM.after(timeout);
        while !self.unwritten.is_empty() {
            match sink.write(&self.unwritten) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(bytes) => {
                    self.unwritten.drain(..bytes);
                    self.length += bytes as u64;
                    deadline = PLATFORM.after(timeout);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) if timeout.is_zero() && self.unwritten.len() < BACKLOG_BYTES => {
                    return Ok(());
                }
                Err(_) if PLATFORM.now() < deadline => PLATFORM.nap(Duration::from_millis(1)),
                Err(_) => return Err(io::Error::other("nobody is reading it")),
            }
        }
        sink.flush()
    }

    fn fail(&mut self, error: io::Error) {
        (self.sink, self.failure, self.announce) = (None, Some(error), false);
    }

    /// Returns the failure if this is the first. Later writes do nothing.
    pub(super) fn write_out(&mut self, timeout: Duration) -> Option<Error> {
        self.send(timeout).unwrap_or_else(|error| self.fail(error));
        self.failure.take().map(|source| Error::Output { path: self.path.take(), source })
    }

    pub(super) fn close(&mut self) {
        self.sink = None;
        if let Some(path) = self.path.as_ref().filter(|_| self.announce) {
            Native::say(format_args!("wrote {path:?}; read it with `tickprof report`"));
        }
    }
}

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match self.unwritten.try_reserve(text.len()) {
            Ok(()) => self.unwritten.extend_from_slice(text.as_bytes()),
            Err(_) => self.fail(io::ErrorKind::OutOfMemory.into()),
        }
        if self.unwritten.len() >= BUFFER_BYTES {
            self.send(Duration::ZERO).unwrap_or_else(|error| self.fail(error));
        }
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.sink = None;
        if let (Some(path), ExistingFile::Nothing) = (&self.path, self.before) {
            let _ = fs::remove_file(path);
        }
    }
}
