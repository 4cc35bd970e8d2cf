//! The plugin that `tickprof record` gives QEMU: a set of counters, and a clock of instructions.
//!
//! It knows no architecture and no binary. The recorder says whose each page of code is, and takes the
//! stacks. `build.rs` compiles it with `rustc` alone, so it uses nothing but `std`.

#![cfg(unix)]

mod code;
mod cpu;
mod input;
mod link;
#[path = "../src/record/machine/counting/protocol.rs"]
mod protocol;
mod qemu;

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use self::code::{Block, Bytes, Code, PAGE, Shape, Unowned};
use self::cpu::{CPUS, MOST_CPUS};
use self::input::Input;
use self::link::{Link, lock};
use self::protocol::{
    Counters, DISK_CONTROLLERS, Inbox, Phase, Question, Setup, TABLE, Table, with_short_path,
};
use self::qemu::{ADD, ANY_ACCESS, Handle, Info, NO_REGISTERS, OnRun, PerCpu};

unsafe extern "C" {
    fn mmap(
        at: usize,
        bytes: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *mut c_void;
    /// The first of the four words is the path of the library.
    fn dladdr(address: *const c_void, found: &mut [*const c_char; 4]) -> c_int;
}

#[unsafe(no_mangle)]
static qemu_plugin_version: AtomicI32 = AtomicI32::new(1);

/// QEMU reads the version before it calls anything, so the plugin is loaded as `VERSION.so`.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn choose_interface() {
        let mut found = [std::ptr::null(); 4];
        // SAFETY: it fills the four words, and the path is a text.
        let path = unsafe {
            (dladdr(choose_interface as *const c_void, &mut found) != 0).then(|| path_of(found[0]))
        };
        let version = path.and_then(|path| path.file_stem()?.to_str()?.parse().ok());
        version.into_iter().for_each(|version| qemu_plugin_version.store(version, Relaxed));
    }
    choose_interface
};

/// What QEMU has said as it loaded the plugin.
struct Installed {
    socket: PathBuf,
    input: Option<Input>,
    interface: c_int,
    most_cpus: usize,
}

/// How an instruction takes a step.
enum Stepping {
    /// QEMU adds to the word at this address.
    Word(usize),
    PerCpu(PerCpu),
    Callback,
}

struct Plugin {
    setup: Setup,
    table: Table<'static>,
    link: Link,
    code: Mutex<Code>,
    unowned: Mutex<Vec<&'static Unowned>>,
    stepping: Stepping,
    on_block: OnRun,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();
static CPUS_MADE: AtomicUsize = AtomicUsize::new(0);
/// `None` if the recorder has gone before the first block.
static PLUGIN: OnceLock<Option<Plugin>> = OnceLock::new();

fn plugin() -> &'static Plugin {
    PLUGIN.get().and_then(Option::as_ref).expect("only it registers what runs")
}

/// # Safety
///
/// QEMU calls it, with one argument: `socket=PATH`.
#[unsafe(no_mangle)]
unsafe extern "C" fn qemu_plugin_install(
    id: u64,
    info: &Info,
    count: c_int,
    arguments: *const *const c_char,
) -> c_int {
    extern "C" fn on_cpu() {
        CPUS_MADE.fetch_add(1, Relaxed);
    }
    // SAFETY: there are `count` texts.
    let argument = (count == 1).then(|| unsafe { path_of((*arguments).add("socket=".len())) });
    let Some(socket) = argument else { return 1 };
    let (interface, most_cpus) = (info.interface, info.machine.most_cpus as usize);
    _ = INSTALLED.set(Installed { socket, input: Input::watch(), interface, most_cpus });
    // SAFETY: every version has these, and `id` is the plugin's.
    unsafe {
        qemu::register_vcpu_init_cb(id, on_cpu, 0);
        qemu::register_vcpu_tb_trans_cb(id, on_translation, 0);
        qemu::register_flush_cb(id, on_flush, 0);
        qemu::register_atexit_cb(id, on_exit, 0);
    }
    0
}

/// # Safety
///
/// `text` must end in a zero.
unsafe fn path_of(text: *const c_char) -> PathBuf {
    // SAFETY: it does.
    OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).into()
}

extern "C" fn on_translation(first: usize, second: usize) {
    let installed = INSTALLED.get().expect("that has registered this");
    // The recorder learns the machine first, and says what it wants before it starts that.
    let plugin = PLUGIN.get_or_init(|| Plugin::connect(installed));
    if let Some(plugin) = plugin.as_ref().filter(|plugin| !plugin.link.has_ended()) {
        let block = if installed.interface >= 7 { first } else { second };
        // SAFETY: that is the block.
        unsafe { plugin.translate(Handle(block as *mut c_void), installed.interface) };
    }
}

extern "C" fn on_flush() {
    let Some(Some(plugin)) = PLUGIN.get() else { return };
    let code = lock(&plugin.code);
    for unowned in lock(&plugin.unowned).extract_if(.., |unowned| !code.is_awaited(unowned)) {
        // SAFETY: it was leaked from a box. Its translation is gone, and no CPU runs now.
        drop(unsafe { Box::from_raw(std::ptr::from_ref(unowned).cast_mut()) });
    }
}

/// A guest switches its machine off in the middle of a block.
extern "C" fn on_exit() {
    (0..MOST_CPUS as c_uint).filter_map(cpu::counted).for_each(|cpu| cpu.settle(None));
    PLUGIN.get().into_iter().flatten().for_each(|plugin| plugin.note_input(1));
}

extern "C" fn on_access(index: c_uint, _: u32, _: u64, data: usize) {
    cpu::on_step(index, data);
}

/// A disk answers when the host gets to it. Completing each request at once makes that repeat.
extern "C" fn on_lone_access(index: c_uint, access: u32, address: u64, _: usize) {
    // SAFETY: every version has these. The place is that of this access, and its name is a text.
    let device = unsafe {
        let place = qemu::mem_is_store(access).then(|| qemu::get_hwaddr(access, address));
        let place = place.filter(|place| !place.0.is_null() && qemu::hwaddr_is_io(*place));
        place.map(|of| (CStr::from_ptr(qemu::hwaddr_device_name(of)), qemu::hwaddr_phys_addr(of)))
    };
    let is_disk = |(name, address): (&CStr, u64)| {
        DISK_CONTROLLERS.iter().any(|(of, _)| name.to_bytes().starts_with(of.as_bytes()))
            || plugin().setup.disk_registers.iter().any(|range| range.contains(&address))
    };
    if let Some(cpu) = cpu::counted(index).filter(|_| device.is_some_and(is_disk)) {
        cpu.stop_after_block(Question::Disk);
    }
}

impl Plugin {
    fn connect(installed: &Installed) -> Option<Self> {
        const READ_AND_WRITE: c_int = 3;
        const SHARED: c_int = 1;
        /// So that no two CPUs write to one line of the cache.
        const APART: usize = 128;
        let socket = with_short_path(&installed.socket, UnixStream::connect).ok()?;
        let setup: Setup = Inbox::default().next(&socket).ok()??;
        socket.set_nonblocking(true).ok()?;
        let path = installed.socket.with_extension(TABLE);
        let (file, bytes) = (
            File::options().read(true).write(true).open(path).ok()?,
            Table::bytes(setup.cpus as usize),
        );
        // SAFETY: the file has that length, both sides use it as atomic words, and it is never unmapped.
        let table = unsafe {
            let words = mmap(0, bytes, READ_AND_WRITE, SHARED, file.as_raw_fd(), 0);
            let words = (words as isize != -1).then_some(words.cast::<AtomicU64>())?;
            Table(std::slice::from_raw_parts(words, bytes / 8))
        };

        let made = CPUS_MADE.load(Relaxed);
        let is_alone = made.max(installed.most_cpus) == 1;
        let stepping = match installed.interface {
            ..=1 if is_alone => Stepping::Word(CPUS[0].own_progress.as_ptr() as usize),
            // A scoreboard may move when a CPU is added.
            2.. if made >= installed.most_cpus => {
                // SAFETY: these versions have it.
                let scoreboard = unsafe { qemu::scoreboard_new(APART) };
                Stepping::PerCpu(PerCpu { scoreboard, offset: 0 })
            }
            _ => Stepping::Callback,
        };
        let on_block = if is_alone { cpu::on_block::<true> } else { cpu::on_block::<false> };
        let (link, code) = (Link::new(socket), Mutex::new(Code::new(table)));
        Some(Self { setup, table, link, code, unowned: Mutex::default(), stepping, on_block })
    }

    fn wait(&self, ticket: u64) -> bool {
        self.link.wait(ticket, &|answer| lock(&self.code).take(answer))
    }

    fn keep_counters(&self, kept: Counters) {
        let used = self.table.used().load(Relaxed) as usize;
        for cpu in 0..self.setup.cpus as usize {
            let [from, to] =
                [Counters::Running, kept].map(|of| &self.table.counters(cpu, of)[..used]);
            from.iter().zip(to).for_each(|(from, to)| to.store(from.load(Relaxed), Relaxed));
        }
        self.note_input(0);
    }

    /// `when` is an index of [`Table::input`].
    fn note_input(&self, when: usize) {
        let input = INSTALLED.get().and_then(|installed| installed.input.as_ref());
        if self.table.phase() != Phase::After && input.is_some_and(Input::has_been_read) {
            self.table.input()[when].store(1, Relaxed);
        }
    }

    fn prepare_cpus(&self) {
        for (index, cpu) in (0..self.setup.cpus as c_uint).zip(&CPUS) {
            let progress = match self.stepping {
                // SAFETY: the version has it, since it has made the scoreboard, and the CPU exists.
                Stepping::PerCpu(word) => unsafe {
                    qemu::scoreboard_find(word.scoreboard, index) as *const AtomicI64
                },
                Stepping::Word(_) | Stepping::Callback => &cpu.own_progress,
            };
            cpu.prepare(progress, self.table.counters(index as usize, Counters::Running));
        }
    }

    /// # Safety
    ///
    /// QEMU must be translating `block`.
    unsafe fn translate(&self, block: Handle, interface: c_int) {
        static PREPARED: std::sync::Once = std::sync::Once::new();
        PREPARED.call_once(|| self.prepare_cpus());
        // SAFETY: every version has these, and the handles are of this block.
        let (instructions, shape, page) = unsafe {
            let instructions = (0..qemu::tb_n_insns(block)).map(|at| qemu::tb_get_insn(block, at));
            let instructions = Vec::from_iter(instructions);
            let Some(&first) = instructions.first() else { return };
            let bytes = Vec::from_iter(instructions.iter().map(|&of| bytes_of(of, interface)));
            let shape = Shape::new(qemu::insn_vaddr(first), &bytes, &self.setup);
            (instructions, shape, page_of(first))
        };
        let (callback, data) = self.callback_for(&shape, &page);
        // SAFETY: as above.
        unsafe {
            callback.inspect(|&run| qemu::register_vcpu_tb_exec_cb(block, run, NO_REGISTERS, data));
            if self.setup.counts {
                self.add_steps(&instructions, &shape);
            }
        }
    }

    fn callback_for(&self, shape: &Shape, page: &Bytes<&[u8]>) -> (Option<OnRun>, usize) {
        let found = lock(&self.code).find(shape, page);
        if let Some(block) = found {
            let is_special = (shape.accesses_per_turn != 0 || shape.naps) && self.setup.counts
                || block.edges.get() != Some(&[None; 2]);
            let callback = if is_special { cpu::on_special_block } else { self.on_block };
            return (
                (is_special || self.setup.counts).then_some(callback),
                block as *const Block as usize,
            );
        }
        if self.table.phase() == Phase::After {
            return (None, 0);
        }
        let (ticket, block) = Default::default();
        let unowned: &Unowned =
            Box::leak(Box::new(Unowned { shape: shape.clone(), ticket, block }));
        let expect = |ticket: u64| lock(&self.code).expect(ticket, unowned, Some(page));
        // The stop then comes before the block, so the recorder sees the CPU as it is about to run it.
        self.wait(self.link.ask(Question::Owner { address: shape.address, cpu: None }, expect));
        lock(&self.unowned).push(unowned);
        (Some(cpu::on_unowned_block), unowned as *const Unowned as usize)
    }

    /// # Safety
    ///
    /// QEMU must be translating `instructions`.
    unsafe fn add_steps(&self, instructions: &[Handle], shape: &Shape) {
        let last = instructions[instructions.len() - 1];
        // SAFETY: the stepping is one that this version has.
        unsafe {
            for marked in shape.marked.iter().map(|&index| instructions[usize::from(index)]) {
                match self.stepping {
                    Stepping::Word(word) => {
                        qemu::register_vcpu_insn_exec_inline(marked, ADD, word, 1)
                    }
                    Stepping::PerCpu(word) => {
                        qemu::register_vcpu_insn_exec_inline_per_vcpu(marked, ADD, word, 1);
                    }
                    Stepping::Callback => {
                        qemu::register_vcpu_insn_exec_cb(marked, cpu::on_step, NO_REGISTERS, 0);
                    }
                }
            }
            match self.stepping {
                // QEMU runs an access to a device again, as a block of its own.
                _ if shape.accesses_per_turn == 0
                    && instructions.len() == 1
                    && self.setup.awaits_disks =>
                {
                    qemu::register_vcpu_mem_cb(last, on_lone_access, NO_REGISTERS, ANY_ACCESS, 0);
                }
                _ if shape.accesses_per_turn == 0 => {}
                Stepping::Word(word) => {
                    qemu::register_vcpu_mem_inline(last, ANY_ACCESS, ADD, word, 1)
                }
                Stepping::PerCpu(word) => {
                    qemu::register_vcpu_mem_inline_per_vcpu(last, ANY_ACCESS, ADD, word, 1);
                }
                Stepping::Callback => {
                    qemu::register_vcpu_mem_cb(last, on_access, NO_REGISTERS, ANY_ACCESS, 0)
                }
            }
        }
    }
}

/// # Safety
///
/// QEMU must be translating `instruction`.
unsafe fn bytes_of(instruction: Handle, interface: c_int) -> Vec<u8> {
    // SAFETY: it has that many bytes, and so has the copy.
    unsafe {
        let mut bytes = vec![0; qemu::insn_size(instruction)];
        let own = qemu::insn_data(instruction, bytes.as_mut_ptr(), bytes.len());
        if interface < 3 && !bytes.is_empty() {
            own.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len());
        }
        bytes
    }
}

/// Empty for code that lies in a device.
///
/// # Safety
///
/// QEMU must be translating `instruction`, and still be when the bytes are read.
unsafe fn page_of<'a>(instruction: Handle) -> Bytes<&'a [u8]> {
    // SAFETY: the bytes are within the page of the host that holds the instruction.
    unsafe {
        let (address, place) = (qemu::insn_vaddr(instruction), qemu::insn_haddr(instruction));
        if place.is_null() {
            return Bytes::default();
        }
        let offsets = [address % PAGE, place.addr() as u64 % PAGE];
        let (before, after) = (offsets[0].min(offsets[1]), PAGE - offsets[0].max(offsets[1]));
        let bytes =
            std::slice::from_raw_parts(place.sub(before as usize), (before + after) as usize);
        Bytes { start: address - before, bytes }
    }
}
