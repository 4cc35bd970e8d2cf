//! Running under `tickprof record`, which names a folder for the dumps of every process.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, io};

use super::output::{Destination, Lineage};

pub struct Recording {
    dumps: PathBuf,
    /// A file that the command removes when the recording is to end.
    switch: PathBuf,
    /// A file that it makes before that, if the reason is `--duration`.
    limit: PathBuf,
    /// The folder through which it is asked to keep binaries.
    pub(super) binaries: PathBuf,
    /// Where it lends the file for a dump. This goes with the switch, and a sandbox may show only this.
    socket: Option<PathBuf>,
}

impl Recording {
    /// Read once, since a program may clear its environment before it forks.
    pub fn get() -> Option<&'static Self> {
        static RECORDING: OnceLock<Option<Recording>> = OnceLock::new();
        let read = || {
            let folder = env::var_os("TICKPROF_RECORD").filter(|folder| !folder.is_empty())?;
            let folder = Path::new(&folder);
            Some(Self {
                dumps: folder.join("%p.tickprof"),
                switch: folder.join("on"),
                limit: folder.join("limit"),
                binaries: folder.join("binaries"),
                socket: env::var_os("TICKPROF_SOCKET").map(PathBuf::from),
            })
        };
        RECORDING.get_or_init(read).as_ref()
    }

    /// The one that a session goes into: a preloaded one's, or one that has no output of its own.
    pub(super) fn of(destination: &Destination, lineage: Lineage) -> Option<&'static Self> {
        let is_named = || env::var_os("TICKPROF_OUT").is_some_and(|path| !path.is_empty());
        let recording = Self::get().filter(|_| matches!(destination, Destination::Unset))?;
        (lineage != Lineage::First || (!is_named() && recording.is_open())).then_some(recording)
    }

    /// Whether this process can join it. One that has changed its user cannot.
    pub fn is_open(&self) -> bool {
        #[cfg(target_os = "linux")]
        if self.needed_socket().is_some() {
            return true;
        }
        #[cfg(unix)]
        return crate::hosted::os::is_writable(&self.switch);
        #[cfg(not(unix))]
        self.switch.exists()
    }

    /// For a process that cannot write to the folder, or is not in the command's PID namespace.
    #[cfg(target_os = "linux")]
    fn needed_socket(&self) -> Option<&Path> {
        use crate::hosted::os::{can_borrow, is_writable};
        let socket: &Path = self.socket.as_deref()?;
        let namespace: PathBuf = fs::read_link("/proc/self/ns/pid").ok()?;
        (!is_writable(&self.switch.with_file_name(namespace)) && can_borrow(socket))
            .then_some(socket)
    }

    pub(super) fn has_ended(&self) -> bool {
        [&self.switch].into_iter().chain(&self.socket).all(|path| {
            fs::metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        })
    }

    pub(super) fn has_reached_limit(&self) -> bool {
        self.limit.exists()
    }

    /// All of a process's sessions add to one file.
    pub(super) fn output(&self) -> (Destination, Lineage) {
        #[cfg(target_os = "linux")]
        if let Some(socket) = self.needed_socket() {
            return (Destination::Lender(socket.into()), Lineage::Descendant);
        }
        (Destination::Path(self.dumps.clone()), Lineage::Descendant)
    }
}
