//! `cargo xtask dist`: one archive that works wherever it is unpacked.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::arch::Arch;
use crate::board::Board;
use crate::capi;
use crate::install::{self, Entry, VERSION};
use crate::shell::{repository, target_dir};

/// For kernels with the `lp64d` ABI, as xv6 is, which cannot link the other RISC-V library.
const RISCV_WITH_FLOATS: &str = "riscv64gc-unknown-none-elf";

pub fn run() -> Result<()> {
    let archive = pack(&install::build_command("release")?, &target_dir("dist")?)?;
    println!("{}", archive.display());
    Ok(())
}

/// Packs `command` and all else into an archive in `folder`, and returns its path.
pub fn pack(command: &Path, folder: &Path) -> Result<PathBuf> {
    let mut entries = install::entries(command, "${pcfiledir}/../..")?;
    let kernels = Arch::ALL.into_iter().chain(Arch::NARROW).map(Arch::triple);
    for target in kernels.chain([RISCV_WITH_FLOATS]).chain(Board::ALL.map(|board| board.triple)) {
        let library = capi::build(Some(target))?.join("libtickprof.a");
        entries.push(Entry::copy(&library, Path::new("lib/tickprof").join(target))?);
    }
    entries.push(Entry::copy(&repository().join(capi::FREERTOS_HEADER), "include")?);
    for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
        entries.push(Entry::copy(&repository().join(file), "share/doc/tickprof")?);
    }
    for page in fs::read_dir(repository().join("docs"))? {
        entries.push(Entry::copy(&page?.path(), "share/doc/tickprof/docs")?);
    }
    entries.sort_by(|one, other| one.path.cmp(&other.path));

    let name = format!("tickprof-{VERSION}-{}", capi::host()?);
    let path = folder.join(format!("{name}.tar.gz"));
    write(&entries, Path::new(&name), &path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

fn write(entries: &[Entry], root: &Path, path: &Path) -> Result<()> {
    let draft = path.with_added_extension("new");
    let mut archive =
        tar::Builder::new(GzEncoder::new(File::create(&draft)?, Compression::default()));
    for entry in entries {
        let mut header = tar::Header::new_gnu();
        header.set_size(entry.content.len() as u64);
        header.set_mode(entry.mode());
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
        archive.append_data(&mut header, root.join(&entry.path), &entry.content[..])?;
    }
    archive.into_inner()?.finish()?;
    Ok(fs::rename(draft, path)?)
}
