//! Opening binaries and debug files, and telling one build from another.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, PeFile};
use object::{
    Architecture, FileKind, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSegment,
    ReadCache, ReadRef, pe,
};
use pdb_addr2line::pdb::{PDB, Source};

use tickprof_unwind::Arch;

use super::build::{Build, Extent};
use super::sections::code;
pub use super::sections::{Reader, is_code, section_reader};
use super::{elf32, listing, module};
use crate::input::magic::{PDB_MAGIC, is_binary};
use crate::model::architecture;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Linked,
    /// A relocatable ELF. Its addresses are made up, and each section may lie anywhere.
    Module,
    /// A `System.map`, or what `nm` prints.
    Listing,
}

/// A binary, one architecture of a fat binary, or a debug file.
pub struct File {
    pub path: PathBuf,
    pub build: Build,
    /// `None` for a PDB.
    pub object: Option<object::File<'static>>,
    /// As in a dump's module records. Empty when there is none.
    pub build_id: Vec<u8>,
    pub form: Form,
    /// The bytes of a module's code that a loader fills in.
    relocated: Vec<Range<u64>>,
    /// How much of it `object` has.
    extent: Option<Extent>,
    code_checksum: OnceCell<Option<u32>>,
    /// What a CPU has run its code as, where the file does not say that.
    pub run_as: Option<&'static Arch>,
    /// For a debug file, the code that a machine's memory has at its addresses.
    pub borrowed_code: Option<Vec<(u64, &'static [u8])>>,
}

impl File {
    /// Opens `path`, which gives several files when it is a fat binary.
    pub fn open(path: &Path) -> Result<Vec<Self>> {
        Self::open_to(path, |_| Extent::DebugInfo)
    }

    /// The same, with as much copied as `extent` says.
    pub fn open_to(path: &Path, extent: fn(&Build) -> Extent) -> Result<Vec<Self>> {
        let build = Build::at(path).map_err(|cause| unreadable(path, cause))?;
        Self::read(&build, extent(&build))
    }

    pub fn read(build: &Build, extent: Extent) -> Result<Vec<Self>> {
        let (path, name) = (&build.version.path, build.version.path.display());
        let damaged =
            |cause: String| anyhow!("{name} is damaged ({cause}); build or copy it again");
        let start = first_bytes(build).map_err(|cause| unreadable(path, cause))?;
        ensure!(
            is_binary(&start) || listing::is_listing(&start),
            "{name} is not an ELF, PE, Mach-O or PDB file, nor a listing as `nm` prints it; --elf \
             takes the linker's output, not a dump, a disk image or a flat binary"
        );
        let build = build.copied(extent).map_err(|cause| unreadable(path, cause))?;
        let bytes = build.bytes();
        let file = |object, build_id| Self {
            path: path.clone(),
            build: build.clone(),
            object,
            build_id,
            form: Form::Linked,
            relocated: Vec::new(),
            extent: build.extent(),
            code_checksum: OnceCell::new(),
            run_as: None,
            borrowed_code: None,
        };
        if bytes.starts_with(PDB_MAGIC) {
            let build_id =
                pdb_id(Cursor::new(bytes)).map_err(|cause| damaged(cause.to_string()))?;
            return Ok(vec![file(None, build_id)]);
        }
        let object = |bytes| object::File::parse(bytes).map_err(|cause| damaged(cause.to_string()));
        if !is_binary(&start) {
            let elf = listing::as_elf(bytes).with_context(|| {
                format!("{name} gives no function an address; list the linked kernel with `nm -n`")
            })?;
            let listed = file(Some(object(&*elf.leak())?), Vec::new());
            return Ok(vec![Self { form: Form::Listing, ..listed }]);
        }
        let parse = |bytes| {
            let read = object(elf32::restore(bytes).map_or(bytes, |restored| restored.leak()))?;
            let build_id = object_id(&read).unwrap_or_default();
            // What `dwz` takes out of debug files has the type of an object file too.
            let has_code = read.sections().any(|section| is_code(&section));
            if read.kind() != ObjectKind::Relocatable || !(has_code || build_id.is_empty()) {
                return Ok(file(Some(read), build_id));
            }
            let linked = module::link(&read, extent).with_context(|| {
                format!("{name} is an object file, and no module; give --elf the linked program")
            })?;
            let module = file(Some(object(&*linked.elf.leak())?), build_id);
            let extent = if extent == Extent::Code { Some(extent) } else { module.extent };
            Ok(Self { form: Form::Module, relocated: linked.relocated, extent, ..module })
        };
        slices(bytes).map_err(|cause| damaged(cause.to_string()))?.into_iter().map(parse).collect()
    }

    /// The same file with at least `extent` read, unless it has been rebuilt since.
    pub fn with(self: &Rc<Self>, extent: Extent) -> Rc<Self> {
        let more = (self.extent < Some(extent)).then(|| Self::read(&self.build, extent));
        more.and_then(|files| files.ok()?.pop()).map_or_else(|| self.clone(), Rc::new)
    }

    /// That of the whole file, as a debug link has it.
    pub fn checksum(&self) -> Option<u32> {
        if self.build.extent() == Some(Extent::Everything) {
            return Some(crc32fast::hash(self.build.bytes()));
        }
        let (mut sum, mut piece) = (crc32fast::Hasher::new(), vec![0; 1 << 16]);
        let read = self.build.peek(|file| {
            while let length @ 1.. = file.read(&mut piece)? {
                sum.update(&piece[..length]);
            }
            Ok(sum.finalize())
        });
        read.ok()
    }

    /// As a module record has it. A debug file has none.
    pub fn code_checksum(self: &Rc<Self>) -> Option<u32> {
        *self.code_checksum.get_or_init(|| {
            let file = Some(self.with(Extent::Symbols)).filter(|file| !file.code().is_empty())?;
            let Some(object::File::Elf64(elf)) = &file.object else { return None };
            let headers = size_of_val(elf.elf_header()) + size_of_val(elf.elf_program_headers());
            let mut sum = crc32fast::Hasher::new();
            for segment in elf.segments().filter(|segment| segment.permissions().executable()) {
                let skipped = headers.saturating_sub(segment.file_range().0 as usize);
                sum.update(segment.data().ok()?.get(skipped..)?);
            }
            Some(sum.finalize())
        })
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn architecture(&self) -> Option<Architecture> {
        match self.form {
            Form::Listing => architecture::ALL
                .iter()
                .find(|row| Some(row.0.arch) == self.run_as)
                .map(|row| row.2),
            Form::Linked | Form::Module => self.object.as_ref().map(Object::architecture),
        }
    }

    /// The instruction set of its code.
    pub fn arch(&self) -> Option<&'static Arch> {
        self.run_as.or_else(|| architecture::of_file(self.architecture()?))
    }

    /// The bytes of its code that depend on where it is loaded, in order.
    pub fn relocated(&self) -> Vec<Range<u64>> {
        match &self.object {
            Some(object::File::Pe32(pe)) => base_relocations(pe, 4),
            Some(object::File::Pe64(pe)) => base_relocations(pe, 8),
            _ => self.relocated.clone(),
        }
    }

    /// The address and content of each section that holds code. A debug file has none.
    pub fn code(&self) -> Vec<(u64, &'static [u8])> {
        self.borrowed_code.clone().or_else(|| self.object.as_ref().map(code)).unwrap_or_default()
    }

    /// The addresses of each section of code, which a debug file has too.
    pub fn code_sections(&self) -> Vec<Range<u64>> {
        let sections = self.object.iter().flat_map(Object::sections).filter(is_code);
        sections.map(|of| of.address()..of.address().saturating_add(of.size())).collect()
    }

    /// Where the file loads its build id, and the four bytes that come before that.
    pub fn build_id_place(&self) -> Option<(u64, &'static [u8])> {
        let object = self.object.as_ref().filter(|_| !self.build_id.is_empty())?;
        let is_pe = object.format() == object::BinaryFormat::Pe;
        let mark: &[u8] = if is_pe { b"RSDS" } else { b"GNU\0" };
        let marked = [mark, &self.build_id].concat();
        let may_hold = |of: &object::Section| is_pe || of.kind() == object::SectionKind::Note;
        object.sections().filter(|of| may_hold(of) && of.address() != 0).find_map(|section| {
            let offset = memchr::memmem::find(section.data().ok()?, &marked)?;
            Some((section.address().wrapping_add(offset as u64), mark))
        })
    }

    /// Whether it is a PE file that UEFI runs.
    pub fn is_for_firmware(&self) -> bool {
        let subsystem = match &self.object {
            Some(object::File::Pe32(pe)) => pe.nt_headers().optional_header().subsystem(),
            Some(object::File::Pe64(pe)) => pe.nt_headers().optional_header().subsystem(),
            _ => return false,
        };
        (pe::IMAGE_SUBSYSTEM_EFI_APPLICATION..=pe::IMAGE_SUBSYSTEM_EFI_ROM).contains(&subsystem)
    }

    /// Whether this is where firmware or a loader starts it, which is the root of its stacks.
    pub fn is_entered_at(&self, address: u64) -> bool {
        // A Windows program's entry has callers, and a library's is seldom one.
        let is_root = |of: &object::File<'_>| {
            self.is_for_firmware()
                || of.kind() == object::ObjectKind::Executable
                    && of.format() == object::BinaryFormat::Elf
        };
        self.object.as_ref().is_some_and(|of| of.entry() == address && is_root(of))
    }

    pub fn has_debug_info(&self) -> bool {
        let has_dwarf = |object: &object::File| {
            object.section_by_name(".debug_info").is_some_and(|section| section.size() > 0)
        };
        self.object.as_ref().is_none_or(has_dwarf)
    }

    /// A PE file can have both DWARF and a PDB.
    pub fn may_have_debug_file(&self) -> bool {
        let pdb = self.object.as_ref().and_then(|object| object.pdb_info().ok()?);
        !self.has_debug_info() || pdb.is_some_and(|pdb| !pdb.path().is_empty())
    }

    pub fn has_symbol_table(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.symbols().next().is_some())
    }

    /// Whether `debug` is a debug file with the same code sections, in place and size.
    pub fn has_sections_of(&self, debug: &Self) -> bool {
        debug.code().is_empty() && self.code_sections() == debug.code_sections()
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

/// The content of a file, as far as names need it.
pub fn contents(path: &Path) -> io::Result<&'static [u8]> {
    Ok(Build::at(path)?.copied(Extent::DebugInfo)?.bytes())
}

fn unreadable(path: &Path, cause: io::Error) -> anyhow::Error {
    anyhow!("cannot read {}: {cause}; check the path after --elf", path.display())
}

fn first_bytes(build: &Build) -> io::Result<Vec<u8>> {
    let length = listing::ENOUGH_BYTES;
    let mut start = Vec::from_iter(build.bytes().iter().copied().take(length as usize));
    if build.extent().is_none() {
        build.peek(|file| file.take(length).read_to_end(&mut start))?;
    }
    Ok(start)
}

/// The build ids in a file, one for each architecture. None if it is no binary.
pub fn build_ids(build: &Build) -> Vec<Vec<u8>> {
    let read = || File::read(build, Extent::Code).into_iter().flatten().map(|file| file.build_id);
    if build.extent().is_some() {
        return read().collect();
    }
    // A folder can hold gigabytes, so the headers must do where they can.
    let in_headers = |file: &mut std::fs::File| {
        let data = &ReadCache::new(&*file);
        Ok(match (FileKind::parse(data), object::File::parse(data)) {
            (_, Ok(object)) if object.kind() == ObjectKind::Core => Vec::new(),
            (_, Ok(object)) => vec![object_id(&object).unwrap_or_default()],
            (Ok(FileKind::Elf32 | FileKind::MachOFat32 | FileKind::MachOFat64), _) => {
                read().collect()
            }
            _ if data.read_bytes_at(0, PDB_MAGIC.len() as u64) == Ok(PDB_MAGIC) => {
                pdb_id(&*file).into_iter().collect()
            }
            _ if first_bytes(build).is_ok_and(|of| listing::is_listing(&of)) => vec![Vec::new()],
            _ => Vec::new(),
        })
    };
    build.peek(in_headers).unwrap_or_default()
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

fn object_id<'a, Data: ReadRef<'a>>(object: &object::File<'a, Data>) -> Option<Vec<u8>> {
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

fn time_and_size<'a>(pe: &PeFile<'a, impl ImageNtHeaders, impl ReadRef<'a>>) -> Vec<u8> {
    let time = pe.nt_headers().file_header().time_date_stamp.get(LittleEndian);
    [time, pe.nt_headers().optional_header().size_of_image()].map(u32::to_le_bytes).concat()
}

fn base_relocations<'a>(
    pe: &PeFile<'a, impl ImageNtHeaders, &'a [u8]>,
    word: u64,
) -> Vec<Range<u64>> {
    let blocks = pe.data_directories().relocation_blocks(pe.data(), &pe.section_table());
    let all = blocks.ok().flatten().into_iter().flatten().map_while(Result::ok).flatten();
    let start = |offset: u32| pe.relative_address_base().saturating_add(offset.into());
    let mut starts = Vec::from_iter(all.map(|relocation| start(relocation.virtual_address)));
    starts.sort_unstable();
    starts.into_iter().map(|start| start..start.saturating_add(word)).collect()
}

fn pdb_id<'a>(source: impl Source<'a> + Send + 'a) -> Result<Vec<u8>, pdb_addr2line::pdb::Error> {
    let mut pdb = PDB::open(source)?;
    let information = pdb.pdb_information()?;
    // Tools that edit a PDB raise the first age, and leave the linker's alone.
    let age = pdb.debug_information()?.age().unwrap_or(information.age);
    Ok([&information.guid.to_bytes_le()[..], &age.to_le_bytes()].concat())
}
