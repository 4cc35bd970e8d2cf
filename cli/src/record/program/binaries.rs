//! Keeping each binary as it was when it ran, since names are only looked up at the end.
//!
//! The processes ask for theirs through a folder, as `hosted::session::keeping` describes.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::symbols::{Build, Extent, debug_files_beside, split_program};

const POLL: Duration = Duration::from_millis(5);
/// Beyond this many bytes of copies, files are only held open. That withstands all but overwriting.
const MOST_COPIED: u64 = 1 << 30;
const MOST_HELD: usize = 128;
/// A file this large and this old is part of a toolchain or the like, and not worth a copy.
const LARGE: u64 = 16 << 20;
const OLD: Duration = Duration::from_secs(7 * 24 * 3600);

/// Answers requests until it is dropped.
pub struct Keeper {
    orders: Sender<Order>,
    thread: Option<JoinHandle<()>>,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux sends the others"))]
enum Order {
    /// There may be requests.
    Look,
    Keep(Build),
    End,
}

impl Keeper {
    /// `dumps` is the folder that the processes are told of, and `given` has the arguments of `--elf`.
    pub fn start(dumps: &Path, given: &[PathBuf]) -> io::Result<Self> {
        let folder = dumps.join("binaries");
        fs::create_dir(&folder)?;
        File::create(folder.join("wanted"))?;
        let mut requests = BufReader::new(File::open(folder.join("wanted"))?);
        let mut shelf = Shelf { folder, copied: 0, held: 0 };
        let given = given.iter().map(|argument| split_program(argument).1);
        given
            .flat_map(Build::at)
            .flat_map(|of| of.copied(of.early_extent()))
            .for_each(|of| of.keep());

        let (orders, received) = mpsc::channel();
        let pause =
            watch(&shelf.folder.join("wanted"), orders.clone()).map_or(POLL, |_| Duration::MAX);
        let thread = thread::Builder::new().spawn(move || {
            let (mut request, mut goes_on) = (Vec::new(), true);
            while goes_on {
                match received.recv_timeout(pause) {
                    Ok(Order::Keep(build)) => shelf.keep_with_debug_files(build),
                    Ok(Order::Look) | Err(RecvTimeoutError::Timeout) => {}
                    Ok(Order::End) | Err(RecvTimeoutError::Disconnected) => goes_on = false,
                }
                let mut wanted = Vec::new();
                while requests.read_until(0, &mut request).is_ok() && request.ends_with(&[0]) {
                    // All are opened before any is copied, which takes time.
                    wanted.extend(shelf.open(&String::from_utf8_lossy(&request)));
                    request.clear();
                }
                wanted.into_iter().for_each(|(answer, build)| shelf.answer(&answer, build));
            }
        })?;
        Ok(Self { orders, thread: Some(thread) })
    }

    /// Takes builds that the command has found by itself.
    #[cfg(target_os = "linux")]
    pub fn inbox(&self) -> impl Fn(Build) + Send + use<> {
        let orders = self.orders.clone();
        move |build| _ = orders.send(Order::Keep(build))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = self.orders.send(Order::End);
        self.thread.take().map(JoinHandle::join);
    }
}

/// Says when the file is written to, so that nobody need look while a program is idle.
#[cfg(target_os = "linux")]
fn watch(file: &Path, orders: Sender<Order>) -> io::Result<JoinHandle<()>> {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    let changes = inotify::init(CreateFlags::CLOEXEC)?;
    inotify::add_watch(&changes, file, WatchFlags::MODIFY)?;
    // The file's removal wakes it a last time.
    thread::Builder::new().spawn(move || {
        let wait = || rustix::io::retry_on_intr(|| rustix::io::read(&changes, &mut [0; 256]));
        while wait().is_ok() && orders.send(Order::Look).is_ok() {}
    })
}

#[cfg(not(target_os = "linux"))]
fn watch(_: &Path, _: Sender<Order>) -> io::Result<JoinHandle<()>> {
    Err(io::ErrorKind::Unsupported.into())
}

struct Shelf {
    folder: PathBuf,
    copied: u64,
    held: usize,
}

impl Shelf {
    /// Where the answer to `request` goes, and the build that it asks for, if that can be had.
    fn open(&self, request: &str) -> Option<(PathBuf, Option<Build>)> {
        let (key, rest) = request.trim_end_matches('\0').split_once(' ')?;
        let (process, path) = rest.split_once(' ')?;
        let answer = self.folder.join(format!("{:x}", u64::from_str_radix(key, 16).ok()?));
        // On Linux this is the very file that runs, even if it has been replaced since.
        let running = PathBuf::from(format!("/proc/{process}/exe"));
        let is_it = |file: PathBuf| file.to_string_lossy().trim_end_matches(" (deleted)") == path;
        let sources = fs::read_link(&running).is_ok_and(is_it).then_some(&*running).into_iter();
        let mut sources = sources.chain([Path::new(path)]);
        Some((answer, sources.find_map(|source| Build::hold(Path::new(path), source).ok())))
    }

    fn answer(&mut self, answer: &Path, build: Option<Build>) {
        build.into_iter().for_each(|build| self.keep_with_debug_files(build));
        // Without it, the process only waits a little longer.
        let _ = File::create(answer);
    }

    fn keep_with_debug_files(&mut self, build: Build) {
        for path in self.keep(build).iter().flat_map(debug_files_beside) {
            Build::hold(&path, &path).map(|build| self.keep(build)).ok();
        }
    }

    /// Returns the copy, if it made one.
    fn keep(&mut self, build: Build) -> Option<Build> {
        if Build::kept().iter().any(|kept| kept.version == build.version) {
            return None;
        }
        let (length, age) = (build.version.length, build.version.modified.elapsed());
        let is_settled = length > LARGE && age.is_ok_and(|age| age > OLD);
        if !is_settled && self.copied + length <= MOST_COPIED {
            self.copied += length;
            return build.copied(Extent::DebugInfo).ok().inspect(Build::keep);
        }
        // On Windows, an open file can keep a linker from making the next.
        if cfg!(unix) && self.held < MOST_HELD {
            self.held += 1;
            build.keep();
        }
        None
    }
}
