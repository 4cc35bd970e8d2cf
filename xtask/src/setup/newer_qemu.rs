//! QEMUs beside Debian 12's 7.2, unpacked from its later releases and not installed.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result};

use crate::shell::{Run, lock, target_dir};

const EMULATORS: &str = "qemu-system-x86 qemu-system-arm qemu-system-riscv qemu-system-misc";
const SHARED: &str = "qemu-system-data qemu-system-common seabios opensbi";
const GUESTS: [&str; 7] = ["x86_64", "i386", "aarch64", "arm", "riscv64", "riscv32", "loongarch64"];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

#[derive(Clone, Copy, PartialEq)]
pub enum NewerQemu {
    /// From the backports, which use this system's libraries.
    V10,
    /// From `sid`, with libraries and a loader of its own.
    V11,
}

impl fmt::Display for NewerQemu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::V10 => "10",
            Self::V11 => "11",
        })
    }
}

impl NewerQemu {
    /// A `PATH` on which `qemu-system-*` is this version.
    pub fn path(self) -> Result<OsString> {
        let path = env::var_os("PATH").unwrap_or_default();
        Ok(env::join_paths([self.programs()?].into_iter().chain(env::split_paths(&path)))?)
    }

    /// A folder of scripts, which tell each program where its firmware and libraries lie.
    pub fn programs(self) -> Result<PathBuf> {
        let name = format!("qemu-{self}");
        let (_installing, folder) = (lock(&name)?, target_dir(&name)?);
        let (programs, done) = (target_dir(format!("{name}/scripts"))?, folder.join("unpacked"));
        if !done.exists() {
            self.download(&folder)?;
            unpack(&folder)?;
            GUESTS.iter().try_for_each(|guest| self.write_script(guest, &folder, &programs))?;
            fs::write(done, "")?;
        }
        Ok(programs)
    }

    fn download(self, folder: &Path) -> Result<()> {
        let mut targets = Command::new("apt-get");
        targets.args(["indextargets", "--format", "$(REPO_URI)"]);
        let mirrors = targets.args(["Origin: Debian", "Codename: bookworm"]).read()?;
        let mirror = mirrors.lines().next().context("this system is not Debian 12")?;
        let (release, request) = match self {
            Self::V10 => ("bookworm-backports", "download"),
            Self::V11 => ("sid", "install --yes --download-only --no-install-recommends"),
        };
        let source = format!("deb [signed-by={KEYRING}] {mirror} {release} main\n");
        fs::write(folder.join("sources.list"), source)?;
        // With nothing installed, all that the packages depend on is downloaded.
        fs::write(folder.join("status"), "")?;
        fs::create_dir_all(folder.join("lists"))?;
        let places = [
            ("Etc::SourceList", "sources.list"),
            ("State::Lists", "lists"),
            ("State::Status", "status"),
            ("Cache::Archives", "."),
        ];
        let apt = |arguments: &str| {
            let mut apt = Command::new("apt-get");
            apt.current_dir(folder).args(["-oDir::Etc::SourceParts=-", "-oDir::Cache="]);
            apt.args(places.map(|(key, at)| format!("-oDir::{key}={}/{at}", folder.display())));
            apt.args(arguments.split(' ')).read()
        };
        apt("update")?;
        apt(&format!("{request} --target-release {release} {EMULATORS} {SHARED}")).map(drop)
    }

    fn write_script(self, guest: &str, folder: &Path, programs: &Path) -> Result<()> {
        let (name, usr) = (format!("qemu-system-{guest}"), folder.join("usr"));
        let (usr, script) = (usr.display(), programs.join(&name));
        let libraries = format!("{usr}/lib/x86_64-linux-gnu");
        let loader = match self {
            Self::V10 => String::new(),
            Self::V11 => format!("'{libraries}/ld-linux-x86-64.so.2' --library-path '{libraries}'"),
        };
        let text = format!(
            "#!/bin/sh\nexport QEMU_MODULE_DIR='{libraries}/qemu'\n\
             exec {loader} '{usr}/bin/{name}' -L '{usr}/share/qemu' -L '{usr}/share/seabios' \"$@\"\n"
        );
        fs::write(&script, text)?;
        fs::set_permissions(&script, Permissions::from_mode(0o755))?;
        Command::new("sh").arg(script).arg("--version").read().map(drop)
    }
}

fn unpack(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|ending| ending == "deb") {
            Command::new("dpkg").arg("--extract").arg(&path).arg(folder).read()?;
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
