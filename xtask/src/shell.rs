//! Running other programs, and the folders they work in.

use std::cell::OnceCell;
use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the checkout")
}

/// The folder `target/<name>` of the checkout, created if need be.
pub fn target_dir(name: impl AsRef<Path>) -> Result<PathBuf> {
    let path = repository().join("target").join(name);
    fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

/// The folder for cargo to build `name` in. Work [`on_spare_time`] has folders of its own: it would
/// hold cargo's lock for as long as it gets no CPU, and keep all other builds waiting.
pub fn build_dir(name: &str) -> PathBuf {
    let folder = if is_on_spare_time() { "target/spare-time" } else { "target" };
    repository().join(folder).join(name)
}

/// `cargo` in the root of the checkout, with `arguments` split at spaces.
pub fn cargo(arguments: &str) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(repository()).args(arguments.split_whitespace());
    if is_on_spare_time() {
        cargo.env("CARGO_TARGET_DIR", build_dir(""));
    }
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    let describes_xtask =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_xtask)) {
        cargo.env_remove(name);
    }
    cargo
}

/// Where `program` is on the `PATH`.
pub fn find_program(program: &str) -> Option<PathBuf> {
    let file = format!("{program}{}", env::consts::EXE_SUFFIX);
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join(&file)).find(|path| path.is_file())
}

/// Waits until no other process holds the lock `name`, and holds it until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let file = File::create(target_dir("locks")?.join(name))?;
    file.lock().with_context(|| format!("cannot take the lock {name}"))?;
    Ok(file)
}

thread_local! {
    /// Where this thread's commands print, if not on the terminal.
    static LOG: OnceCell<File> = const { OnceCell::new() };
}

fn is_on_spare_time() -> bool {
    LOG.with(|log| log.get().is_some())
}

/// Whether [`on_spare_time`] can be used.
pub fn has_spare_time() -> bool {
    Command::new("chrt").args(["--idle", "0", "true"]).read().is_ok()
}

/// Runs `work`, and returns what its commands printed. From now on the calling thread, and all that
/// it starts, gets a CPU only while nothing else wants it, so tests of real time are not disturbed.
pub fn on_spare_time<T>(name: &str, work: impl FnOnce() -> T) -> Result<(T, String)> {
    let thread = fs::read_link("/proc/thread-self")?;
    Command::new("chrt").args(["--idle", "--pid", "0"]).args(thread.file_name()).read()?;
    let path = target_dir("logs")?.join(format!("{name}.log"));
    let file = File::create(&path)?;
    LOG.with(|log| _ = log.set(file));
    let result = work();
    Ok((result, String::from_utf8_lossy(&fs::read(path)?).into_owned()))
}

/// Ways to run a command that turn its failure into an error naming it.
pub trait Run {
    /// The command as one would type it.
    fn line(&self) -> String;
    /// Says what it runs, and runs it on our terminal, or into the log of [`on_spare_time`].
    fn run(&mut self) -> Result<()>;
    /// Runs it quietly and returns what it printed. Its error output goes into the error.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn line(&self) -> String {
        let program = Path::new(self.get_program()).file_name().unwrap_or_default();
        let words = [program].into_iter().chain(self.get_args());
        words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    fn run(&mut self) -> Result<()> {
        match LOG.with(|log| log.get().map(File::try_clone)).transpose()? {
            Some(mut log) => {
                writeln!(log, "$ {}", self.line())?;
                self.stdout(log.try_clone()?).stderr(log);
            }
            None => eprintln!("$ {}", self.line()),
        }
        let status = self.status().with_context(|| format!("cannot start `{}`", self.line()))?;
        ensure!(status.success(), "`{}` failed ({status})", self.line());
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot start `{}`", self.line()))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{}` failed: {}", self.line(), complaint.trim_end());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
