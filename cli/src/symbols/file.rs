//! Opening binaries and debug files, and telling one build from another.

use std::borrow::Cow;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::{fs, io};

use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, PeFile};
use object::{
    Architecture, FileKind, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSegment,
};
use pdb_addr2line::pdb::PDB;

use super::elf32;
use super::error::Error;
use super::sections::code;
pub use super::sections::{Reader, is_code, section_reader};
use crate::input::magic::{PDB_MAGIC, is_binary};

/// A binary, one architecture of a fat binary, or a debug file.
pub struct File {
    pub path: PathBuf,
    /// Mapped until the command ends, so that everything read from it can borrow freely.
    pub bytes: &'static [u8],
    /// `None` for a PDB.
    pub object: Option<object::File<'static>>,
    /// As in a dump's module records. Empty when there is none.
    pub build_id: Vec<u8>,
}

impl File {
    /// Opens `path`, which gives several files when it is a fat binary.
    pub fn open(path: &Path) -> Result<Vec<Self>, Error> {
        let bytes = map_if_binary(path)
            .map_err(|cause| Error::Unreadable { path: path.into(), cause })?
            .ok_or_else(|| Error::NotABinary { path: path.into() })?;
        let damaged = |cause: String| Error::Damaged { path: path.into(), cause };
        if bytes.starts_with(PDB_MAGIC) {
            let build_id = pdb_id(bytes).map_err(|cause| damaged(cause.to_string()))?;
            return Ok(vec![Self { path: path.into(), bytes, object: None, build_id }]);
        }
        let parse = |bytes| {
            let restored = elf32::restore(bytes).map_or(bytes, |restored| restored.leak());
            let object =
                object::File::parse(restored).map_err(|cause| damaged(cause.to_string()))?;
            let build_id = object_id(&object).unwrap_or_default();
            // What `dwz` takes out of debug files has the type of an object file too.
            let is_supplement = !build_id.is_empty() && code(&object).is_empty();
            if object.kind() == ObjectKind::Relocatable && !is_supplement {
                return Err(Error::NotLinked { path: path.into() });
            }
            Ok(Self { path: path.into(), bytes, object: Some(object), build_id })
        };
        slices(bytes).map_err(|cause| damaged(cause.to_string()))?.into_iter().map(parse).collect()
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn architecture(&self) -> Option<Architecture> {
        self.object.as_ref().map(Object::architecture)
    }

    /// The address and content of each section that holds code. A debug file has none.
    pub fn code(&self) -> Vec<(u64, &'static [u8])> {
        self.object.as_ref().map(code).unwrap_or_default()
    }

    pub fn has_debug_info(&self) -> bool {
        let has_dwarf = |object: &object::File| {
            object.section_by_name(".debug_info").is_some_and(|section| section.size() > 0)
        };
        self.object.as_ref().is_none_or(has_dwarf)
    }

    pub fn has_symbol_table(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.symbols().next().is_some())
    }

    /// Whether `debug` is a debug file with the same code sections, in place and size.
    pub fn has_sections_of(&self, debug: &Self) -> bool {
        let sections = |file: &Self| -> Vec<_> {
            let sections = file.object.iter().flat_map(Object::sections).filter(is_code);
            sections.map(|section| (section.address(), section.size())).collect()
        };
        debug.code().is_empty() && sections(self) == sections(debug)
    }

    /// The address that a module record's `start` stands for.
    pub fn base(&self) -> u64 {
        let Some(object) = &self.object else { return 0 };
        if object.format() == object::BinaryFormat::Pe {
            return object.relative_address_base();
        }
        let loaded = object.segments().filter(|segment| segment.name() != Ok(Some("__PAGEZERO")));
        loaded.map(|segment| segment.address()).min().unwrap_or(0)
    }
}

/// Where the function that `pointer` points at starts. On 32-bit Arm, the lowest bit marks Thumb code.
pub fn code_address(architecture: Option<Architecture>, pointer: u64) -> u64 {
    if architecture == Some(Architecture::Arm) { pointer & !1 } else { pointer }
}

/// The content of a file, until the command ends.
pub fn map(path: &Path) -> io::Result<&'static [u8]> {
    map_opened(&open_regular(path)?)
}

fn map_if_binary(path: &Path) -> io::Result<Option<&'static [u8]>> {
    let file = open_regular(path)?;
    let mut start = Vec::new();
    (&file).take(64).read_to_end(&mut start)?;
    is_binary(&start).then(|| map_opened(&file)).transpose()
}

fn open_regular(path: &Path) -> io::Result<fs::File> {
    // Paths also come from dumps, and opening a pipe or a device could block for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    fs::File::open(path)
}

fn map_opened(file: &fs::File) -> io::Result<&'static [u8]> {
    // SAFETY: the file is not written while the command runs; linkers replace their output.
    let mapping = unsafe { memmap2::Mmap::map(file) }?;
    Ok(Box::leak(Box::new(mapping)))
}

fn slices(bytes: &'static [u8]) -> object::Result<Vec<&'static [u8]>> {
    match FileKind::parse(bytes)? {
        FileKind::MachOFat32 => {
            MachOFatFile32::parse(bytes)?.arches().iter().map(|arch| arch.data(bytes)).collect()
        }
        FileKind::MachOFat64 => {
            MachOFatFile64::parse(bytes)?.arches().iter().map(|arch| arch.data(bytes)).collect()
        }
        _ => Ok(vec![bytes]),
    }
}

fn object_id(object: &object::File) -> Option<Vec<u8>> {
    if let Ok(Some(pdb)) = object.pdb_info() {
        return Some([&pdb.guid()[..], &pdb.age().to_le_bytes()].concat());
    }
    match object {
        object::File::Pe32(pe) => Some(time_and_size(pe)),
        object::File::Pe64(pe) => Some(time_and_size(pe)),
        _ => match object.mach_uuid().ok()? {
            Some(uuid) => Some(uuid.into()),
            None => object.build_id().ok()?.map(Vec::from),
        },
    }
}

fn time_and_size<Headers: ImageNtHeaders>(pe: &PeFile<Headers>) -> Vec<u8> {
    let time = pe.nt_headers().file_header().time_date_stamp.get(LittleEndian);
    [time, pe.nt_headers().optional_header().size_of_image()].map(u32::to_le_bytes).concat()
}

fn pdb_id(bytes: &'static [u8]) -> Result<Vec<u8>, pdb_addr2line::pdb::Error> {
    let mut pdb = PDB::open(Cursor::new(bytes))?;
    let information = pdb.pdb_information()?;
    // Tools that edit a PDB raise the first age, and leave the linker's alone.
    let age = pdb.debug_information()?.age().unwrap_or(information.age);
    Ok([&information.guid.to_bytes_le()[..], &age.to_le_bytes()].concat())
}
