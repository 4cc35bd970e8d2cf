//! QEMU 10 beside Debian 12's 7.2, unpacked from that release's backports and not installed.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::shell::{Run, lock, target_dir};

const PACKAGES: &str = "qemu-system-x86 qemu-system-arm qemu-system-riscv qemu-system-data \
                        qemu-system-common seabios opensbi";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// A folder for the `PATH`, with scripts that tell each program where its firmware lies.
pub fn newer_qemu() -> Result<PathBuf> {
    let _installing = lock("newer-qemu")?;
    let folder = target_dir("newer-qemu")?;
    let (programs, done) = (target_dir("newer-qemu/bin")?, folder.join("unpacked"));
    if done.exists() {
        return Ok(programs);
    }
    let mut targets = Command::new("apt-get");
    targets.args([
        "indextargets",
        "--format",
        "$(REPO_URI)",
        "Origin: Debian",
        "Codename: bookworm",
    ]);
    let mirrors = targets.read()?;
    let mirror = mirrors.lines().next().context("this system is not Debian 12")?;
    let source = format!("deb [signed-by={KEYRING}] {mirror} bookworm-backports main\n");
    fs::write(folder.join("sources.list"), source)?;
    let lists = target_dir("newer-qemu/lists")?;
    let apt = |arguments: &str| {
        let mut apt = Command::new("apt-get");
        apt.current_dir(&folder).args(["-oDir::Etc::SourceParts=-", "-oDir::Cache="]);
        apt.arg(format!("-oDir::Etc::SourceList={}/sources.list", folder.display()));
        apt.arg(format!("-oDir::State::Lists={}", lists.display()));
        apt.args(arguments.split(' ')).read()
    };
    apt("update")?;
    apt(&format!("download --target-release bookworm-backports {PACKAGES}"))?;
    for entry in fs::read_dir(&folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|ending| ending == "deb") {
            Command::new("dpkg").arg("--extract").arg(&path).arg(&folder).read()?;
        }
    }
    for arch in Arch::ALL.into_iter().chain(Arch::NARROW) {
        let (name, usr) = (format!("qemu-system-{arch}"), folder.join("usr"));
        let usr = usr.display();
        let firmware = format!("-L '{usr}/share/qemu' -L '{usr}/share/seabios'");
        let script = programs.join(&name);
        fs::write(&script, format!("#!/bin/sh\nexec '{usr}/bin/{name}' {firmware} \"$@\"\n"))?;
        fs::set_permissions(&script, Permissions::from_mode(0o755))?;
        Command::new("sh").arg(script).arg("--version").read()?;
    }
    fs::write(done, "")?;
    Ok(programs)
}
