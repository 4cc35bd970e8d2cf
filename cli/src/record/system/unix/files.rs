//! Who may read a file.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

/// A new file that is open to those who can open `model`, and to no others at any moment.
pub fn create_like(path: &Path, model: &Path) -> io::Result<File> {
    let Ok(model) = fs::metadata(model) else { return File::create_new(path) };
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    // Where any of these is not allowed, the file is only more private.
    let _ = fchown(&file, Some(model.uid()), None);
    let _ = fchown(&file, None, Some(model.gid()));
    let _ = file.set_permissions(Permissions::from_mode(allowed(&file.metadata()?, &model)));
    Ok(file)
}

/// Closes `path` to those who cannot open `model`, if that exists.
pub fn restrict(path: &Path, model: &Path) -> io::Result<()> {
    let Ok(model) = fs::metadata(model) else { return Ok(()) };
    let file = fs::metadata(path)?;
    match file.mode() & 0o066 & !allowed(&file, &model) {
        0 => Ok(()),
        excess => fs::set_permissions(path, Permissions::from_mode(file.mode() & !excess)),
    }
}

/// The bits of `model`'s mode that let the same users into `file`.
fn allowed(file: &Metadata, model: &Metadata) -> u32 {
    // Another group may do only what everyone may.
    let group = if file.gid() == model.gid() { 0o060 } else { (model.mode() & 0o006) << 3 };
    model.mode() & (0o606 | group)
}

pub fn is_disk(file: &Metadata) -> bool {
    file.file_type().is_block_device()
}

/// A file that goes when this process does. Here its folder's guard sees to that.
pub fn create_transient(path: &Path) -> io::Result<File> {
    File::create(path)
}
