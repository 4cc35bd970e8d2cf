//! QEMU's command line: what it says of the machine, and what recording adds to it.

mod plugin;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Commands that run the rest of their line, with our descriptors still open.
const WRAPPERS: [&str; 6] = ["env", "nice", "setsid", "stdbuf", "taskset", "timeout"];
/// Options whose value is free text, which may look like another option.
const TAKE_TEXT: [&str; 2] = ["append", "name"];

pub struct CommandLine {
    words: Vec<OsString>,
    /// Where QEMU's own name stands in them.
    program: usize,
}

/// Whether the file at `path` is a QEMU that runs a whole machine, by its name.
pub fn is_qemu(path: &OsStr) -> bool {
    let name = Path::new(path).file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b"qemu-system-") || name == b"qemu-kvm"
}

/// Whether `word` can stand between a wrapper and its command.
fn is_of_wrapper(word: &OsStr) -> bool {
    let text = word.to_string_lossy();
    is_wrapper(word) || text.contains('=') || text.starts_with(|c: char| c == '-' || c.is_numeric())
}

fn is_wrapper(path: &OsStr) -> bool {
    Path::new(path).file_name().is_some_and(|name| WRAPPERS.iter().any(|known| name == *known))
}

impl CommandLine {
    /// `None` unless `command` is QEMU itself, or plainly that behind wrappers.
    pub fn of(command: &[OsString]) -> Option<Self> {
        let program = match is_wrapper(command.first()?) {
            true => command.iter().position(|word| !is_of_wrapper(word))?,
            false => 0,
        };
        is_qemu(&command[program]).then(|| Self { words: command.to_vec(), program })
    }

    /// Of a program that is known to be QEMU, whatever its name. `None` if it has none.
    #[cfg(unix)]
    pub fn of_qemu(words: Vec<OsString>) -> Option<Self> {
        (!words.is_empty()).then_some(Self { words, program: 0 })
    }

    /// False for a QEMU that is only asked what it can do.
    #[cfg(unix)]
    pub fn has_machine(&self) -> bool {
        let boards = self.positions("M").chain(self.positions("machine"));
        let boards = boards.filter_map(|at| self.words.get(at + 1)?.to_str());
        let is_question = |setting: &str| {
            ["none", "type=none"].contains(&setting) || setting.starts_with("dumpdtb=")
        };
        !["h", "help", "version"].iter().any(|option| self.has(option))
            && !self.options().any(|at| self.words[at] == "help" || self.words[at] == "?")
            && !boards.flat_map(|board| board.split(',')).any(is_question)
    }

    /// The words up to QEMU's own name.
    #[cfg(unix)]
    pub fn start(&self) -> &[OsString] {
        &self.words[..=self.program]
    }

    #[cfg(unix)]
    pub fn words(&self) -> &[OsString] {
        &self.words
    }

    pub fn name(&self) -> impl std::fmt::Display {
        self.words[self.program].display()
    }

    /// The name of the option at a place. QEMU takes one dash or two.
    fn option(&self, at: usize) -> Option<&str> {
        let option = self.words[at].to_str()?.strip_prefix('-')?;
        Some(option.strip_prefix('-').unwrap_or(option))
    }

    /// The places of QEMU's options and of their values, but for free text.
    fn options(&self) -> impl Iterator<Item = usize> {
        let is_text = |at: usize| self.option(at - 1).is_some_and(|of| TAKE_TEXT.contains(&of));
        (self.program + 1..self.words.len()).filter(move |&at| !is_text(at))
    }

    fn positions<'a>(&'a self, name: &'a str) -> impl Iterator<Item = usize> + 'a {
        self.options().filter(move |&at| self.option(at) == Some(name))
    }

    fn has(&self, name: &str) -> bool {
        self.positions(name).next().is_some()
    }

    /// If an option is given twice, QEMU uses the last.
    fn value<'a>(&'a self, name: &'a str) -> Option<&'a OsStr> {
        self.positions(name).last().and_then(|at| self.words.get(at + 1)).map(AsRef::as_ref)
    }

    /// Whether it asks for a stub of its own. QEMU can have only one, so ours takes that one's place.
    pub fn has_debugger(&self) -> bool {
        self.has("s") || self.has("gdb")
    }

    /// The user starts the machine from the monitor, and not from a debugger.
    pub fn starts_paused(&self) -> bool {
        self.has("S") && !self.has_debugger()
    }

    /// The files that QEMU loads into the machine. The first is the kernel.
    pub fn loaded_files(&self) -> Vec<PathBuf> {
        let devices = self.positions("device").filter_map(|at| self.words.get(at + 1)?.to_str());
        let loaded = devices.filter_map(|device| {
            // A comma in a value is written twice.
            let settings = device.strip_prefix("loader,")?.replace(",,", "\0");
            let file = settings.split(',').find_map(|setting| setting.strip_prefix("file="))?;
            Some(PathBuf::from(file.replace('\0', ",")))
        });
        let named = |name| self.value(name).map(PathBuf::from);
        named("kernel").into_iter().chain(loaded).chain(named("bios")).collect()
    }

    /// The command that starts the machine stopped, with its stub on `socket`, such as `fd=3`.
    #[cfg(unix)]
    pub fn with_stub(&self, socket: &str) -> Vec<OsString> {
        let mut words = self.words.clone();
        // QEMU would otherwise hand the guest's semihosting calls to us.
        match self.positions("semihosting-config").last().and_then(|at| words.get_mut(at + 1)) {
            Some(settings) if settings.to_string_lossy().contains("target=gdb") => {}
            Some(settings) => settings.push(",target=native"),
            None if self.has("semihosting") => {
                words.extend(["-semihosting-config", "target=native"].map(OsString::from));
            }
            None => {}
        }
        let theirs = self.positions("gdb").flat_map(|at| [at, at + 1]).chain(self.positions("s"));
        let (theirs, mut places) = (Vec::from_iter(theirs), 0..);
        words.retain(|_| places.next().is_some_and(|at| !theirs.contains(&at)));
        let device = format!("socket,id=tickprof,{socket}");
        let added = ["-S", "-chardev", &device, "-gdb", "chardev:tickprof"];
        words.splice(self.program + 1..self.program + 1, added.map(OsString::from));
        words
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const STUB: &str = "-S -chardev socket,id=tickprof,fd=7 -gdb chardev:tickprof";

    fn parse(line: &str) -> Option<CommandLine> {
        CommandLine::of(&Vec::from_iter(line.split(' ').map(OsString::from)))
    }

    fn with_stub(line: &str) -> String {
        parse(line).unwrap().with_stub("fd=7").join(OsStr::new(" ")).into_string().unwrap()
    }

    #[test]
    fn qemu_is_known_by_its_file_name_also_behind_a_wrapper() {
        assert!(parse("/opt/bin/qemu-system-i386 -m 8").is_some());
        assert!(parse("qemu-system-build/program").is_none());
        assert!(parse("ls /usr/bin/qemu-system-i386").is_none());
        for wrapper in ["", "timeout 5 ", "env "] {
            for line in ["make run QEMU=/usr/bin/qemu-system-i386", "./run qemu-system-i386"] {
                assert!(parse(&format!("{wrapper}{line}")).is_none(), "{wrapper}{line}");
            }
        }
        assert!(parse("env QEMU=/usr/bin/qemu-system-i386 make run").is_none());
        let line = with_stub("nice -n 1 env A=b qemu-system-i386 -m 8");
        assert_eq!(line, format!("nice -n 1 env A=b qemu-system-i386 {STUB} -m 8"));
    }

    #[test]
    fn our_stub_takes_the_place_of_another_but_not_of_the_kernel_s_own_flag() {
        for option in ["-s", "--s", "-gdb tcp::1", "-s -gdb unix:x"] {
            let line = format!("qemu-system-i386 -S {option} -append -s");
            assert_eq!(with_stub(&line), format!("qemu-system-i386 {STUB} -S -append -s"));
            assert!(!parse(&line).unwrap().starts_paused());
        }
        assert!(parse("qemu-system-i386 -S -append -s").unwrap().starts_paused());
    }

    #[test]
    fn a_question_to_qemu_starts_no_machine() {
        let has_machine = |options| parse(&format!("qemu-kvm {options}")).unwrap().has_machine();
        for options in ["--version", "-help", "-device help", "-M none", "-machine virt,dumpdtb=x"]
        {
            assert!(!has_machine(options), "{options}");
        }
        assert!(has_machine("-M virt -display none -append help"));
    }

    #[test]
    fn semihosting_stays_with_qemu_and_is_not_turned_on() {
        let line = |options: &str| with_stub(&format!("qemu-system-aarch64 {options}"));
        assert!(line("-semihosting").ends_with("-semihosting -semihosting-config target=native"));
        assert!(line("-semihosting-config arg=x").ends_with(" arg=x,target=native"));
        assert!(!line("-m 8").contains("semihosting"));
    }

    #[test]
    fn the_kernel_comes_first_of_the_files_that_are_loaded() {
        let line =
            "qemu-system-riscv64 -bios b -device loader,file=x,,y,addr=1 -kernel a --kernel k";
        assert_eq!(parse(line).unwrap().loaded_files(), ["k", "x,y", "b"].map(PathBuf::from));
    }
}
