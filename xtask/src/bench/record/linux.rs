//! A Linux to boot: Debian's, or that of the variables `LINUX_IMAGE` and `LINUX_ELF`.

use std::env;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::setup::{Package, system_packages};
use crate::shell::{Run, repository, target_dir};

/// Links the kernel's ELF into `folder` as `vmlinux`, and returns the command that boots it there.
pub fn prepare(folder: &Path) -> Result<Vec<String>> {
    system_packages(&[Package::program("cpio", "cpio").dnf("cpio").pacman("cpio")])?;
    let files = match ["LINUX_IMAGE", "LINUX_ELF"].map(env::var_os) {
        [Some(image), Some(elf)] => [image, elf].map(PathBuf::from),
        _ => of_debian().context("cannot get Debian's Linux; set LINUX_IMAGE and LINUX_ELF")?,
    };
    for (file, name) in files.iter().zip(["vmlinuz", "vmlinux"]) {
        let file = file.canonicalize().with_context(|| format!("no {}", file.display()))?;
        // It is there only after an earlier run.
        let _ = fs::remove_file(folder.join(name));
        symlink(file, folder.join(name))?;
    }
    // As a project of its own, so that `record` does not search this one's builds for programs.
    fs::create_dir_all(folder.join(".git"))?;
    let source = repository().join("xtask/src/bench/programs/init.c");
    shell(folder, "cc -O2 -static \"$0\" -o init && echo init | cpio -o -H newc > initramfs")
        .arg(source)
        .read()?;
    let qemu = "qemu-system-x86_64 -accel tcg -nic none -m 512M -nographic -no-reboot \
                -kernel vmlinuz -initrd initramfs -append";
    let words = qemu.split_whitespace().chain(["console=ttyS0 quiet panic=-1"]);
    Ok(words.map(String::from).collect())
}

/// Its image and its ELF, unpacked and not installed.
fn of_debian() -> Result<[PathBuf; 2]> {
    let needs = Command::new("apt-cache").args(["depends", "linux-image-amd64"]).read()?;
    let version = needs.split("Depends: linux-image-").nth(1).and_then(|of| of.lines().next());
    let (version, folder) = (version.context("it has no package")?, target_dir("debian-linux")?);
    let files = [("", "boot/vmlinuz"), ("-dbg", "usr/lib/debug/boot/vmlinux")];
    let files = files.map(|(ending, file)| (ending, format!("./{file}-{version}")));
    for (ending, file) in files.iter().filter(|(_, file)| !folder.join(file).exists()) {
        let package = format!("linux-image-{version}{ending}");
        let script = format!(
            "apt-get download {package} && dpkg --fsys-tarfile {package}_*.deb | \
             tar --extract --occurrence=1 {file} && rm {package}_*.deb"
        );
        shell(&folder, &script).run()?;
    }
    Ok(files.map(|(_, file)| folder.join(file)))
}

fn shell(folder: &Path, script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.current_dir(folder).args(["-c", script]);
    shell
}
