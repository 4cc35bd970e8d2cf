//! Telling before the run that the loader will not preload a library into a program.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use memchr::memmem;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};
use object::{Architecture, Endianness, FileKind, Object, SubArchitecture};

/// How many scripts may stand between a command and its interpreter, as on Linux.
const MOST_SCRIPTS: usize = 4;
const PROTECTED_ON_MACOS: [&str; 6] =
    ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/libexec", "/System"];

const NATIVE: Architecture =
    if cfg!(target_arch = "aarch64") { Architecture::Aarch64 } else { Architecture::X86_64 };

/// Why a program cannot be preloaded, and what to do instead.
struct NotPreloadable(&'static str, &'static str);

const LINK_IT_IN: &str = "Use --outside, or link tickprof in and call `tickprof_init()`";

/// False for a program that cannot be preloaded but links tickprof, and an error for one that
/// cannot be recorded at all. What cannot be read is given the benefit of the doubt.
pub fn takes_preloading(command: &Path) -> Result<bool> {
    let scripts = std::iter::successors(Some(command.to_owned()), |path| interpreter(path));
    let program = scripts.take(MOST_SCRIPTS + 1).last().unwrap_or_default();
    let content = read(&program);
    let content = content.as_deref().unwrap_or_default();
    let Some(NotPreloadable(why, instead)) = privileged(&program).or_else(|| foreign(content))
    else {
        return Ok(true);
    };
    if memmem::find(content, b"TICKPROF_RECORD").is_some() {
        return Ok(false);
    }
    let subject = match program == command {
        true => command.display().to_string(),
        false => format!("{}, which runs {},", program.display(), command.display()),
    };
    bail!("{subject} {why}, so the profiler cannot be preloaded into it. {instead}")
}

/// A copy: a mapping would fault if the program were rebuilt just now.
fn read(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| fs::read(path).ok())?
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut content = Vec::new();
    script.is_file().then(|| File::open(script).ok())??.take(256).read_to_end(&mut content).ok()?;
    let line = content.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    Some(OsStr::from_bytes(words.next()?).into())
}

/// Whether it runs as another user or group.
#[cfg(target_os = "linux")]
pub fn is_privileged(program: &Path) -> bool {
    privileged(program).is_some()
}

fn privileged(program: &Path) -> Option<NotPreloadable> {
    const SET_UID: u32 = 0o4000;
    /// It counts only if the group may execute the file.
    const SET_GID: u32 = 0o2010;
    const COPY_IT: &str = "Record a plain copy of it, as the user that it needs to be. For `sudo`, \
                           write `sudo tickprof record -- COMMAND`";
    let file = fs::metadata(program).ok()?;
    // SAFETY: both take nothing, and cannot fail.
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    let is_protected =
        |folder: &&str| program.canonicalize().is_ok_and(|it| it.starts_with(folder));
    if file.mode() & SET_UID != 0 && file.uid() != user {
        Some(NotPreloadable("is set-uid", COPY_IT))
    } else if file.mode() & SET_GID == SET_GID && file.gid() != group {
        Some(NotPreloadable("is set-gid", COPY_IT))
    } else if cfg!(target_os = "macos") && PROTECTED_ON_MACOS.iter().any(is_protected) {
        let instead = "Record a build of your own or Homebrew's, and start it directly";
        Some(NotPreloadable("is under System Integrity Protection", instead))
    } else {
        None
    }
}

/// Whether a Mach-O program will run on another architecture than `own`, or as arm64e. dyld would end it.
fn is_foreign_mach_o(content: &[u8], own: Architecture) -> bool {
    fn slices<'a>(listed: &[impl FatArch], content: &'a [u8]) -> Vec<&'a [u8]> {
        listed.iter().filter_map(|slice| slice.data(content).ok()).collect()
    }
    let slices = match (MachOFatFile32::parse(content), MachOFatFile64::parse(content)) {
        (Ok(universal), _) => slices(universal.arches(), content),
        (_, Ok(universal)) => slices(universal.arches(), content),
        _ if FileKind::parse(content) == Ok(FileKind::MachO64) => vec![content],
        _ => return false,
    };
    let files = slices.into_iter().filter_map(|slice| object::File::parse(slice).ok());
    let mut native = files.filter(|file| file.architecture() == own).peekable();
    native.peek().is_none()
        || native.any(|file| file.sub_architecture() == Some(SubArchitecture::Arm64E))
}

/// What is wrong with a program's architecture or its loader.
fn foreign(content: &[u8]) -> Option<NotPreloadable> {
    const IS_FOREIGN: NotPreloadable = NotPreloadable(
        "is a 32-bit program or for another architecture",
        "Use --outside, or build it for this machine. For a kernel, put its `qemu-system-*` \
         command after `--`",
    );
    if FileKind::parse(content).ok()? == FileKind::Elf32 || is_foreign_mach_o(content, NATIVE) {
        return Some(IS_FOREIGN);
    }
    let elf = ElfFile64::<Endianness>::parse(content).ok()?;
    let mut segments = elf.elf_program_headers().iter();
    let loader = segments.find_map(|segment| segment.interpreter(elf.endian(), content).ok()?);
    let is_loader = || {
        let mut symbols = elf.dynamic_symbols();
        symbols.any(|symbol| object::ObjectSymbol::name(&symbol) == Ok("_rtld_global"))
    };
    match loader {
        _ if elf.architecture() != NATIVE => Some(IS_FOREIGN),
        Some(loader) if memmem::find(loader, b"ld-musl").is_some() => {
            Some(NotPreloadable("uses musl", LINK_IT_IN))
        }
        None if !is_loader() => Some(NotPreloadable(
            "is statically linked",
            "Use --outside, or link it dynamically, or link tickprof in and call \
             `tickprof_init()`. To record only the programs that it starts, put `env` before it",
        )),
        _ => None,
    }
}

#[test]
fn a_mach_o_program_is_foreign_unless_it_will_run_as_we_do() {
    let thin =
        |cpu, subtype| [0xfeed_facf, cpu, subtype, 2, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    let (intel, arm, arm64e) = (thin(0x0100_0007, 3), thin(0x0100_000c, 0), thin(0x0100_000c, 2));
    let header = [0xcafe_babe, 2, 0, 0, 48, 32, 0, 0, 0, 80, 32, 0].map(u32::to_be_bytes).concat();
    let both = |first: &[u8], second: &[u8]| [&header, first, second].concat();
    let programs =
        [both(&intel, &arm), both(&intel, &arm64e), both(&arm, &arm64e), intel, arm, arm64e];
    let verdicts = programs.map(|program| is_foreign_mach_o(&program, Architecture::Aarch64));
    assert_eq!(verdicts, [false, true, true, true, false, true]);
}
