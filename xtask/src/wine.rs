//! Running Windows programs under Wine, in a prefix of our own under `target/`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::setup::{MINGW, Package, rust_targets, system_packages};
use crate::shell::{Run, lock, target_dir};

pub const TARGET: &str = "x86_64-pc-windows-gnu";
pub const GCC: &str = "x86_64-w64-mingw32-gcc";

/// Rust's `std` takes its random numbers from this library, which Wine 8 does not have.
const RANDOM_LIBRARY: &str = "drive_c/windows/system32/bcryptprimitives.dll";
const RANDOM_SOURCE: &str = "
unsigned char SystemFunction036(void *buffer, unsigned long length);
__declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long length) {
    return SystemFunction036(buffer, (unsigned long)length);
}
";

/// A running Wine. Dropping it ends every process of its prefix, the server included.
pub struct Wine {
    prefix: PathBuf,
    /// A shell that waits for input. While it runs, no test starts Wine's services, which would
    /// inherit its pipes. Should xtask be killed, the shell ends, and the server after it.
    keeper: Option<Child>,
    _lock: File,
}

impl Wine {
    /// Installs Wine, MinGW and the Rust target, and starts the server.
    pub fn start() -> Result<Self> {
        rust_targets(&[TARGET])?;
        system_packages(&[
            Package::program("wine", "wine wine64").dnf("wine").pacman("wine"),
            MINGW,
        ])?;
        let mut wine = Self { _lock: lock("wine")?, prefix: target_dir("wine")?, keeper: None };
        wine.boot()?;
        let library = wine.prefix.join(RANDOM_LIBRARY);
        if !library.exists() {
            let source = wine.prefix.join("random.c");
            fs::write(&source, RANDOM_SOURCE)?;
            Command::new(GCC)
                .arg("-shared")
                .arg(source)
                .arg("-ladvapi32")
                .arg("-o")
                .arg(library)
                .run()?;
        }
        Ok(wine)
    }

    /// The first start also fills the prefix. The shell answers only when that is done.
    fn boot(&mut self) -> Result<()> {
        let log = self.prefix.join("boot.log");
        let runner = Self::runner();
        let mut shell = self.command(runner[0]);
        shell
            .args(&runner[1..])
            .arg("cmd")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?);
        let keeper = self.keeper.insert(shell.spawn().context("cannot start wine")?);
        let pipes = keeper.stdin.as_mut().zip(keeper.stdout.as_mut());
        let (input, output) = pipes.context("both are piped above")?;
        let asked = input.write_all(b"echo ready\r\n");
        let mut lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
        let is_ready = asked.is_ok() && lines.any(|line| line.trim_ascii_end().ends_with(b"ready"));
        ensure!(is_ready, "Wine did not start; see {}", log.display());
        Ok(())
    }

    /// The words that run a Windows program. With random addresses, Debian's Wine fails to start
    /// once in a few thousand times, when its heap lies where Windows has a fixed page.
    pub fn runner() -> &'static [&'static str] {
        // Containers may forbid it.
        let can_fix_addresses = Command::new("setarch").args(["-R", "true"]).read().is_ok();
        if can_fix_addresses { &["setarch", "-R", "wine"] } else { &["wine"] }
    }

    /// What a program needs in its environment to run `wine`.
    pub fn environment(&self) -> [(&'static str, OsString); 3] {
        [
            ("WINEPREFIX", self.prefix.clone().into()),
            // Tests read their programs' error output.
            ("WINEDEBUG", "-all".into()),
            // No offers to install .NET or a browser, no menu entries, and no debugger after a crash.
            ("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=".into()),
        ]
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.envs(self.environment());
        command
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        // Each fails only if there is nothing left to end.
        for order in ["--kill", "--wait"] {
            let _ = self.command("wineserver").arg(order).read();
        }
        let _ = self.keeper.take().map(|mut keeper| keeper.wait());
    }
}
