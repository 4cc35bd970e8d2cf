//! Where the profile goes.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;
use std::boxed::Box;
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::string::ToString;
use std::vec::Vec;
use std::{env, format, process};

use super::error::say;
use super::{Error, os};

/// The process that last took a named file and a hash of its name, which a forked child inherits.
static LAST_NAMED: AtomicU64 = AtomicU64::new(0);

pub(super) enum Destination {
    Unset,
    Path(PathBuf),
    Writer(Box<dyn Write + Send>),
}

enum Sink {
    File(os::OutputFile),
    Writer(Box<dyn Write + Send>),
    Closed,
}

pub(super) struct Output {
    sink: Sink,
    path: Option<PathBuf>,
    /// Whether the name is ours, so that the user needs to be told it.
    announce: bool,
    /// How long the file was to begin with; `None` if this made it.
    kept_bytes: Option<u64>,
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

impl Output {
    pub(super) fn open(destination: Destination, descendant: bool) -> Result<Self, Error> {
        let named = match destination {
            Destination::Writer(writer) => {
                return Ok(Self {
                    sink: Sink::Writer(writer),
                    path: None,
                    announce: false,
                    kept_bytes: None,
                    failure: None,
                });
            }
            Destination::Path(path) => Some(path),
            Destination::Unset => {
                env::var_os("TICKPROF_OUT").filter(|path| !path.is_empty()).map(PathBuf::from)
            }
        };
        let mut path = named.as_deref().map_or_else(PathBuf::new, expand);
        let opened = match &named {
            Some(pattern) => Self::open_named(pattern, &mut path, descendant),
            None => Self::create_new(&mut path).map(|file| (file, None)),
        };
        let (file, kept_bytes) =
            opened.map_err(|source| Error::Output { path: Some(path.clone()), source })?;
        // The program may change its directory.
        let absolute = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
        let sink = Sink::File(os::OutputFile::new(file, absolute.clone()));
        Ok(Self {
            sink,
            path: Some(absolute),
            announce: named.is_none(),
            kept_bytes,
            failure: None,
        })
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
        descendant: bool,
    ) -> io::Result<(File, Option<u64>)> {
        let before = fs::metadata(&path).ok();
        if before.as_ref().is_some_and(|before| !before.is_file()) {
            if descendant {
                return Err(io::Error::other(
                    "a parent process has it, and it is not a regular file",
                ));
            }
            return Ok((OpenOptions::new().write(true).open(&path)?, Some(0)));
        }
        let mut hasher = DefaultHasher::new();
        path.hash(&mut hasher);
        let claim = u64::from(process::id()) << 32 | u64::from(hasher.finish() as u32);
        let last = LAST_NAMED.load(SeqCst);
        let is_parents = last != claim && last as u32 == claim as u32;
        if !descendant && !is_parents {
            let file = append_to(path)?;
            if os::claim_file(&file) {
                LAST_NAMED.store(claim, SeqCst);
                // Not through `file`: Windows does not let an appending handle truncate.
                OpenOptions::new().write(true).open(&path)?.set_len(0)?;
                return Ok((file, before.map(|_| 0)));
            }
        }
        if pattern == path {
            *path = with_process_id(path);
        }
        let kept_bytes = fs::metadata(&path).ok().map(|before| before.len());
        Ok((append_to(path)?, kept_bytes))
    }

    /// Returns the error if this is the first write to fail. Later ones do nothing.
    pub(super) fn write(&mut self, bytes: &[u8]) -> Option<Error> {
        let written = match &mut self.sink {
            _ if bytes.is_empty() => Ok(()),
            Sink::File(file) => file.get().and_then(|mut file| file.write_all(bytes)),
            Sink::Writer(writer) => writer.write_all(bytes).and_then(|()| writer.flush()),
            Sink::Closed => Ok(()),
        };
        self.failure = Some(written.err()?);
        self.sink = Sink::Closed;
        self.failure()
    }

    pub(super) fn failure(&self) -> Option<Error> {
        let failure = self.failure.as_ref()?;
        Some(Error::Output {
            path: self.path.clone(),
            source: io::Error::new(failure.kind(), failure.to_string()),
        })
    }

    /// Takes back what has been written, where that can be done. Elsewhere a second dump follows
    /// the first, and the command reads the last.
    pub(super) fn start_over(&mut self) {
        if let (Sink::File(_), Some(path)) = (&self.sink, &self.path)
            && fs::metadata(path).is_ok_and(|file| file.is_file())
        {
            let _ = OpenOptions::new()
                .write(true)
                .open(path)
                .and_then(|file| file.set_len(self.kept_bytes.unwrap_or(0)));
        }
    }

    pub(super) fn close(&mut self) {
        self.sink = Sink::Closed;
        if let Some(path) = self.path.as_ref().filter(|_| self.announce && self.failure.is_none()) {
            say(format_args!("wrote {path:?}; read it with `tickprof report`"));
        }
    }

    /// Removes the file, if this made it.
    pub(super) fn abandon(&mut self) {
        self.sink = Sink::Closed;
        if let (Some(path), None) = (&self.path, self.kept_bytes) {
            let _ = fs::remove_file(path);
        }
    }
}
