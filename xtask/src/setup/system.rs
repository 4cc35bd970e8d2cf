//! Programs and libraries from the system's package manager.

use std::io::{IsTerminal, stdin};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};

use super::CannotInstall;
use crate::shell::{Run, find_program, lock};

const APT_UPDATE: &str = "apt-get update";

/// Something to install, how to tell that it is there, and its name in each package manager.
#[derive(Clone, Copy)]
pub struct Package {
    what: &'static str,
    probe: Probe,
    /// Indexed by [`Manager`]. Several packages are separated by spaces.
    names: [Option<&'static str>; 4],
}

#[derive(Clone, Copy)]
enum Probe {
    Program,
    File,
    Other(fn() -> bool),
}

impl Package {
    /// Provides `program` on the `PATH`; `apt` is what Debian calls it.
    pub const fn program(program: &'static str, apt: &'static str) -> Self {
        Self { what: program, probe: Probe::Program, names: [Some(apt), None, None, None] }
    }

    /// Provides the file or folder `path`.
    pub const fn file(path: &'static str, apt: &'static str) -> Self {
        Self { probe: Probe::File, ..Self::program(path, apt) }
    }

    /// Provides `what`, which is there when `is_installed` says so.
    pub const fn new(what: &'static str, apt: &'static str, is_installed: fn() -> bool) -> Self {
        Self { probe: Probe::Other(is_installed), ..Self::program(what, apt) }
    }

    /// What Fedora calls it.
    pub const fn dnf(self, name: &'static str) -> Self {
        self.named(Manager::Dnf, name)
    }

    /// What Arch Linux calls it.
    pub const fn pacman(self, name: &'static str) -> Self {
        self.named(Manager::Pacman, name)
    }

    /// What Homebrew calls it.
    pub const fn brew(self, name: &'static str) -> Self {
        self.named(Manager::Brew, name)
    }

    const fn named(mut self, manager: Manager, name: &'static str) -> Self {
        self.names[manager as usize] = Some(name);
        self
    }

    fn is_installed(&self) -> bool {
        match self.probe {
            Probe::Program => find_program(self.what).is_some(),
            Probe::File => Path::new(self.what).exists(),
            Probe::Other(is_installed) => is_installed(),
        }
    }
}

/// The C compiler for Windows, with its binutils.
pub const MINGW: Package = Package::program("x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64")
    .dnf("mingw64-gcc")
    .pacman("mingw-w64-gcc");

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Apt,
    Dnf,
    Pacman,
    Brew,
}

impl Manager {
    fn find() -> Option<Self> {
        let all = [
            ("apt-get", Self::Apt),
            ("dnf", Self::Dnf),
            ("pacman", Self::Pacman),
            ("brew", Self::Brew),
        ];
        all.into_iter().find_map(|(program, manager)| find_program(program).map(|_| manager))
    }

    /// The commands that install `packages`, if this manager knows them all.
    fn commands(self, packages: &[Package]) -> Option<Vec<String>> {
        let names: Option<Vec<&str>> =
            packages.iter().map(|package| package.names[self as usize]).collect();
        let names = names?.join(" ");
        Some(match self {
            Self::Apt => vec![
                APT_UPDATE.into(),
                format!(
                    "env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends {names}"
                ),
            ],
            Self::Dnf => vec![format!("dnf install -y {names}")],
            Self::Pacman => vec![format!("pacman -S --needed --noconfirm {names}")],
            Self::Brew => vec![format!("brew install {names}")],
        })
    }
}

/// Installs those of `packages` that are missing. Without the right to, the error gives the command.
pub fn system_packages(packages: &[Package]) -> Result<()> {
    let _installing = lock("system-packages")?;
    let missing = missing_of(packages);
    if missing.is_empty() {
        return Ok(());
    }
    install(&missing).with_context(|| CannotInstall(describe(&missing)))
}

fn install(missing: &[Package]) -> Result<()> {
    static IS_INDEX_FRESH: AtomicBool = AtomicBool::new(false);
    let plan = Manager::find().and_then(|manager| Some((manager, manager.commands(missing)?)));
    let Some((manager, commands)) = plan else {
        let on_debian = Manager::Apt.commands(missing).unwrap_or_default();
        bail!("please install it yourself. On Debian that is:\n    {}", with_sudo(&on_debian));
    };
    let needs_sudo = manager != Manager::Brew && !is_root();
    ensure!(
        !needs_sudo || may_sudo(),
        "that takes root. Run this, then try again:\n    {}",
        with_sudo(&commands)
    );

    eprintln!("installing {}", describe(missing));
    for command in commands.iter().filter(|&it| it != APT_UPDATE || !IS_INDEX_FRESH.load(Relaxed)) {
        let mut words = needs_sudo.then_some("sudo").into_iter().chain(command.split(' '));
        Command::new(words.next().expect("a command has a program")).args(words).run()?;
    }
    IS_INDEX_FRESH.store(true, Relaxed);
    let left = missing_of(missing);
    ensure!(
        left.is_empty(),
        "the packages were installed, yet this is missing: {}",
        describe(&left)
    );
    Ok(())
}

fn missing_of(packages: &[Package]) -> Vec<Package> {
    packages.iter().copied().filter(|package| !package.is_installed()).collect()
}

fn describe(packages: &[Package]) -> String {
    packages.iter().map(|package| package.what).collect::<Vec<_>>().join(", ")
}

fn with_sudo(commands: &[String]) -> String {
    format!("sudo {}", commands.join(" && sudo "))
}

fn is_root() -> bool {
    Command::new("id").arg("-u").read().is_ok_and(|user| user.trim() == "0")
}

/// Whether `sudo` needs no password, or somebody is there to type it.
fn may_sudo() -> bool {
    find_program("sudo").is_some()
        && (stdin().is_terminal() || Command::new("sudo").args(["-n", "true"]).read().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ABSENT: Package = Package::program("no-such-program", "first second").brew("both");

    #[test]
    fn the_printed_command_updates_the_index_first() {
        let command = with_sudo(&Manager::Apt.commands(&[ABSENT]).unwrap());
        assert!(command.starts_with("sudo apt-get update && sudo "), "{command}");
        assert!(command.ends_with(" first second"), "{command}");
    }

    #[test]
    fn a_manager_is_not_given_another_one_s_names() {
        assert_eq!(Manager::Brew.commands(&[ABSENT]).unwrap(), ["brew install both"]);
        assert_eq!(Manager::Dnf.commands(&[ABSENT]), None);
    }

    #[test]
    fn only_what_is_absent_is_missing() {
        let present = Package::file(env!("CARGO_MANIFEST_DIR"), "unused");
        assert_eq!(describe(&missing_of(&[present, ABSENT])), "no-such-program");
    }
}
