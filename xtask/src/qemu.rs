//! Booting an ELF under QEMU, with a time limit and its serial port in a file.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::arch::Arch;
use crate::setup::{Package, system_packages};
use crate::shell::Run;

/// The size of every machine's RAM.
pub const RAM_BYTES: u64 = 128 << 20;

/// The physical address at which RAM starts.
pub const fn ram_start(arch: Arch) -> u64 {
    match arch {
        Arch::X86_64 | Arch::I386 => 0,
        Arch::Aarch64 => 0x4000_0000,
        Arch::Riscv64 | Arch::Riscv32 => 0x8000_0000,
    }
}

/// Installs QEMU for `arch`.
pub fn install(arch: Arch) -> Result<()> {
    // One package has both widths.
    let package = match arch {
        Arch::X86_64 | Arch::I386 => Package::program("qemu-system-x86_64", "qemu-system-x86")
            .dnf("qemu-system-x86-core")
            .pacman("qemu-system-x86"),
        Arch::Aarch64 => Package::program("qemu-system-aarch64", "qemu-system-arm")
            .dnf("qemu-system-aarch64-core")
            .pacman("qemu-system-aarch64"),
        Arch::Riscv64 | Arch::Riscv32 => {
            Package::program("qemu-system-riscv64", "qemu-system-misc")
                .dnf("qemu-system-riscv-core")
                .pacman("qemu-system-riscv")
        }
    };
    system_packages(&[package.brew("qemu")])
}

/// A machine to boot: `pc` for x86, else `virt`, with OpenSBI on riscv64.
pub struct Machine {
    /// `None` for a [board](crate::board).
    arch: Option<Arch>,
    /// Whether its console is semihosting's, and no serial port.
    is_semihosted: bool,
    command: Command,
    command_line: Vec<String>,
    log: PathBuf,
    limit: Duration,
    monitor: bool,
}

impl Machine {
    /// Boots `kernel` with `-kernel`, and writes its serial output to `log`.
    pub fn new(arch: Arch, kernel: &Path, log: &Path) -> Self {
        let board = match arch {
            Arch::X86_64 | Arch::I386 => {
                "-machine pc -cpu max -device isa-debug-exit,iobase=0xf4,iosize=4"
            }
            Arch::Aarch64 => "-machine virt -cpu cortex-a72 -semihosting",
            Arch::Riscv64 => "-machine virt",
            Arch::Riscv32 => "-machine virt -bios none",
        };
        let mut command = Command::new(format!("qemu-system-{arch}"));
        command.args(board.split(' ')).args(["-m", &format!("{}M", RAM_BYTES >> 20)]);
        Self { arch: Some(arch), ..Self::of_board(command, false, kernel, log) }
    }

    /// The same for an emulator that is installed, and has been told its board.
    pub(crate) fn of_board(
        mut command: Command,
        is_semihosted: bool,
        kernel: &Path,
        log: &Path,
    ) -> Self {
        command.args("-accel tcg -nodefaults -nic none -display none -no-reboot".split(' '));
        command.arg("-kernel").arg(kernel);
        let (command_line, log, limit) = (Vec::new(), log.into(), Duration::from_secs(600));
        Self { arch: None, is_semihosted, command, command_line, log, limit, monitor: false }
    }

    /// Adds to the kernel's command line.
    pub fn append(mut self, options: &str) -> Self {
        self.command_line.push(options.into());
        self
    }

    /// Gives the machine several CPUs, and says so on the command line as `cpus=`.
    pub fn cpus(mut self, cpus: usize) -> Self {
        self.command.args(["-smp", &cpus.to_string()]);
        self.append(&format!("cpus={cpus}"))
    }

    /// Makes the run repeatable: each instruction takes `2^shift` nanoseconds, and rest takes none.
    pub fn icount(mut self, shift: u32) -> Self {
        self.command.args(["-icount", &format!("shift={shift},sleep=off")]);
        self
    }

    /// Puts `file` at a physical address, and gives that on the command line as `name=`.
    pub fn load(mut self, name: &str, file: &Path, address: u64) -> Self {
        let device = format!("loader,force-raw=on,addr={address:#x},file={}", escaped(file));
        self.command.args(["-device", &device]);
        self.append(&format!("{name}={address:#x}"))
    }

    /// Leaves OpenSBI out on riscv64, so that the kernel starts in machine mode.
    pub fn without_firmware(mut self) -> Self {
        if self.arch == Some(Arch::Riscv64) {
            self.command.args(["-bios", "none"]);
        }
        self
    }

    /// Replaces the time limit of ten minutes.
    pub fn limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// Has [`Running::type_in`] go to QEMU's monitor, and keeps a machine that has crashed.
    pub fn monitor(self) -> Self {
        Self { monitor: true, ..self }
    }

    /// Boots it, and waits for the kernel to exit with success.
    pub fn run(self) -> Result<()> {
        let mut running = self.start()?;
        ensure!(running.wait()?, "the kernel failed.{}", running.last_words());
        Ok(())
    }

    /// Boots it.
    pub fn start(mut self) -> Result<Running> {
        self.arch.into_iter().try_for_each(install)?;
        let create = |path: &Path| {
            File::create(path).with_context(|| format!("cannot create {}", path.display()))
        };
        let (serial, messages) = (create(&self.log)?, self.log.with_extension("qemu"));
        let own_output = create(&messages)?;
        if self.monitor {
            let file = format!("file,id=log,path={}", escaped(&self.log));
            self.command.args(["-no-shutdown", "-monitor", "stdio", "-chardev", &file]);
            self.command.stdout(own_output.try_clone()?);
        } else {
            self.command.args(["-chardev", "stdio,id=log"]).stdout(serial);
        }
        self.command.args(match self.is_semihosted {
            true => ["-semihosting-config", "enable=on,target=native,chardev=log"],
            false => ["-serial", "chardev:log"],
        });
        self.command.args(["-append", &self.command_line.join(" ")]);
        let child = self.command.stdin(Stdio::piped()).stderr(own_output).spawn();
        let child = child.with_context(|| format!("cannot start `{}`", self.command.line()))?;
        Ok(Running {
            child,
            arch: self.arch,
            log: self.log,
            messages,
            deadline: Instant::now() + self.limit,
        })
    }
}

/// A machine that was booted. Dropping this ends it.
pub struct Running {
    child: Child,
    arch: Option<Arch>,
    log: PathBuf,
    messages: PathBuf,
    deadline: Instant,
}

impl Running {
    /// Sends `text` to the serial port, or to the monitor.
    pub fn type_in(&mut self, text: &str) -> Result<()> {
        Ok(self.child.stdin.as_mut().expect("piped at the start").write_all(text.as_bytes())?)
    }

    /// Waits until the kernel has printed `text`.
    pub fn wait_for(&mut self, text: &str) -> Result<()> {
        self.poll(&format!("print {text:?}"), |running| Ok(read(&running.log).contains(text)))
    }

    /// Repeats a monitor command until the monitor has printed `answer`.
    pub fn ask_until(&mut self, command: &str, answer: &str) -> Result<()> {
        self.poll(&format!("answer {answer:?}"), |running| {
            running.type_in(&format!("{command}\n"))?;
            Ok(read(&running.messages).contains(answer))
        })
    }

    /// Waits until QEMU ends, and says whether the kernel exited with success.
    pub fn wait(&mut self) -> Result<bool> {
        self.poll("end", |running| Ok(running.child.try_wait()?.is_some()))?;
        // `isa-debug-exit` cannot give 0, which on x86_64 means a triple fault.
        let success = if self.arch.map(Arch::wide) == Some(Arch::X86_64) { 33 } else { 0 };
        Ok(self.child.wait()?.code() == Some(success))
    }

    fn poll(
        &mut self,
        goal: &str,
        mut is_reached: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        loop {
            let has_ended = self.child.try_wait()?.is_some();
            if is_reached(self)? {
                return Ok(());
            }
            if has_ended || Instant::now() > self.deadline {
                let when = if has_ended { "before it ended" } else { "in time" };
                bail!("the machine did not {goal} {when}.{}", self.last_words());
            }
            sleep(Duration::from_millis(20));
        }
    }

    fn last_words(&self) -> String {
        let log = read(&self.log);
        let mut lines: Vec<&str> =
            log.lines().rev().filter(|line| !line.contains("@tp")).take(12).collect();
        lines.reverse();
        format!(" {} ends:\n{}\n{}", self.log.display(), lines.join("\n"), read(&self.messages))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It has usually ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// A path as the value of one of QEMU's options, which commas separate.
fn escaped(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}
