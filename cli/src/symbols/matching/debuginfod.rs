//! Fetching binaries and debug files by build id from `debuginfod` servers.
//!
//! `curl` does the fetching, so the system's certificates and proxies apply. The cache is the one
//! that GDB and `perf` use.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;
use std::{env, fs};

use crate::model::warning::Warning;
use crate::symbols::binary::File;

/// How long it is remembered that no server has a file.
const MISS_LASTS: Duration = Duration::from_secs(600);
/// For how many seconds a server may send nothing.
const DEFAULT_TIMEOUT: u64 = 30;

/// What a server and the cache call the two kinds of file.
pub const DEBUG_INFO: &str = "debuginfo";
pub const EXECUTABLE: &str = "executable";

#[derive(Clone, PartialEq)]
struct Server {
    /// It may hold a password, so only `curl`'s standard input gets it.
    url: String,
    /// What messages call it.
    name: String,
}

impl Server {
    fn parse(url: &str) -> Self {
        let url = url.trim_end_matches('/');
        let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
        let is_host = |word: &str| {
            let port = word.split_once(':').map(|(_, port)| port.parse::<u16>());
            scheme == "file://" || (!word.contains('@') && port.is_none_or(|port| port.is_ok()))
        };
        let has_login = !rest.split('/').next().is_some_and(is_host);
        let Some((login, host)) = rest.rsplit_once('@').filter(|_| has_login) else {
            return Self { url: url.into(), name: url.rsplit('@').next().unwrap_or(url).into() };
        };
        // `curl` would take what follows one of these for the host, and print it.
        let escape = |login: String, mark: u8| login.replace(mark as char, &format!("%{mark:X}"));
        let login = b"@/?#".iter().copied().fold(login.into(), escape);
        Self { url: format!("{scheme}{login}@{host}"), name: host.into() }
    }
}

/// The servers to ask. The default is none.
#[derive(Default)]
pub struct Debuginfod {
    /// One that fails is not asked again.
    servers: RefCell<Vec<Server>>,
    cache: PathBuf,
    timeout: u64,
    failures: RefCell<Vec<Warning>>,
}

impl Debuginfod {
    /// As `DEBUGINFOD_URLS`, `DEBUGINFOD_CACHE_PATH` and `DEBUGINFOD_TIMEOUT` say.
    pub fn from_environment() -> Self {
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        // These words set a policy for signatures, and are no servers.
        let servers = urls.split_whitespace().filter(|word| !word.starts_with("ima:"));
        let servers = servers.map(Server::parse).collect();
        let path = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let usual = caches.unwrap_or_else(env::temp_dir).join("debuginfod_client");
        let timeout = env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|text| text.parse().ok());
        Self {
            servers: RefCell::new(servers),
            cache: path("DEBUGINFOD_CACHE_PATH").unwrap_or(usual),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            failures: RefCell::default(),
        }
    }

    /// A server that does not have a file is no failure.
    pub fn failures(&self) -> Vec<Warning> {
        self.failures.borrow().clone()
    }

    /// The path of a copy of the file with this build id, which is for the binary called `name`.
    pub fn fetch(&self, build_id: &[u8], kind: &str, name: &str) -> Option<PathBuf> {
        let is_off = self.servers.borrow().is_empty() && self.failures.borrow().is_empty();
        if is_off || build_id.is_empty() {
            return None;
        }
        let path = self.cache.join(hex::encode(build_id)).join(kind);
        if has_build_id(&path, build_id) {
            return Some(path);
        } else if is_recent_miss(&path) {
            return None;
        }
        for server in self.servers.clone().into_inner() {
            if io::stderr().is_terminal() {
                eprintln!("asking {} for {name:?}", server.name);
            }
            let url = format!("{}/buildid/{}/{kind}", server.url, hex::encode(build_id));
            match self.download(&url, build_id, &path) {
                Ok(true) => return Some(path),
                Ok(false) => {}
                Err(cause) => {
                    self.servers.borrow_mut().retain(|other| *other != server);
                    let failure = Warning::FetchFailed { server: server.name, cause };
                    self.failures.borrow_mut().push(failure);
                }
            }
        }
        if self.failures.borrow().is_empty() {
            // Without this mark, the servers are only asked again.
            fs::remove_file(&path).ok();
            fs::write(&path, []).ok();
        }
        None
    }

    /// Whether the server has the file, which then is at `path`.
    fn download(&self, url: &str, build_id: &[u8], path: &Path) -> Result<bool, String> {
        let unwritable = |cause: io::Error| {
            format!("cannot write to {}, the DEBUGINFOD_CACHE_PATH: {cause}", self.cache.display())
        };
        let directory = path.parent().unwrap_or(&self.cache);
        fs::create_dir_all(directory).map_err(unwritable)?;
        let partial =
            tempfile::NamedTempFile::new_in(directory).map_err(unwritable)?.into_temp_path();

        let ended = (self.run_curl(url, &partial))
            .map_err(|cause| format!("cannot run curl, which must be installed: {cause}"))?;
        match &*String::from_utf8_lossy(&ended.stdout) {
            "404" => Ok(false),
            _ if ended.status.code() == Some(NO_SUCH_FILE) => Ok(false),
            _ if !ended.status.success() => {
                Err(String::from_utf8_lossy(&ended.stderr).trim().into())
            }
            "200" | "000" if has_build_id(&partial, build_id) => {
                partial.persist(path).map(|()| true).map_err(|cause| unwritable(cause.error))
            }
            "200" | "000" => Err("it sent a file of another build, or no binary".into()),
            status => Err(format!("it answered with status {status}")),
        }
    }

    /// Every user can read a command line, so `url` goes through a pipe.
    fn run_curl(&self, url: &str, output: &Path) -> io::Result<Output> {
        let mut curl = Command::new("curl");
        // The first leaves out the settings that the user has for other work.
        curl.args(["--disable", "--silent", "--show-error", "--location", "--globoff"]);
        for option in ["--connect-timeout", "--speed-time"] {
            curl.args([option, &self.timeout.to_string()]);
        }
        curl.args(["--compressed", "--config", "-", "--write-out", "%{http_code}", "--output"]);
        curl.arg(output).env_remove("DEBUGINFOD_URLS");
        let mut curl =
            curl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let quoted = url.replace('\\', r"\\").replace('"', r#"\""#);
        // A `curl` that ends without reading it says why.
        let _ = curl.stdin.take().map(|mut settings| writeln!(settings, "url = \"{quoted}\""));
        curl.wait_with_output()
    }
}

/// How `curl` ends when a `file:` URL leads nowhere.
const NO_SUCH_FILE: i32 = 37;

fn has_build_id(path: &Path, build_id: &[u8]) -> bool {
    File::open(path).is_ok_and(|files| files.iter().any(|file| file.build_id == build_id))
}

/// An empty file marks that no server had it.
fn is_recent_miss(path: &Path) -> bool {
    let age = |file: fs::Metadata| file.modified().ok()?.elapsed().ok();
    let empty = fs::metadata(path).ok().filter(|file| file.len() == 0);
    empty.and_then(age).is_some_and(|age| age < MISS_LASTS)
}
