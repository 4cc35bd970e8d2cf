//! Tables of every form, built in memory that stands for RAM.

use std::boxed::Box;
use std::cell::Cell;
use std::vec::Vec;

use super::{PAGE, PageTables, WORD};
use crate::format::Architecture::{self, *};
use crate::random::Random;
use crate::{StackReader, arch};

/// Physical addresses: where RAM starts and the top table lies, and where its second half starts.
const RAM: u64 = 0x4000_0000;
const DATA: u64 = RAM + (4 << 20);
const RAM_BYTES: usize = 8 << 20;

std::thread_local! {
    /// What a reader takes for the CPU's, which a test may not read.
    pub(super) static REGISTERS: Cell<Option<[usize; 4]>> = const { Cell::new(None) };
}

/// One way of paging, as the architecture's manual lays it out.
#[derive(Clone, Copy, Debug)]
struct PagingMode {
    architecture: Architecture,
    registers: [u64; 4],
    entry_bytes: usize,
    /// The lowest address bit that each level translates, after the number of bits in all.
    shifts: &'static [u32],
    /// An address that uses every level, and one like it that is not valid.
    address: u64,
    invalid: Option<u64>,
}

impl PagingMode {
    fn registers(&self) -> [usize; 4] {
        self.registers.map(|value| value as usize)
    }
}

fn forms() -> impl Iterator<Item = PagingMode> {
    const PAGING: u64 = 1 << 31;
    let form = |architecture, registers, entry_bytes, shifts, address, invalid| PagingMode {
        architecture,
        registers,
        entry_bytes,
        shifts,
        address,
        invalid,
    };
    let (low, high) = (0x2a_b5c3_0000, 0xffff_ffea_b5c3_0000);
    let flipped = |address: u64| Some(address ^ 1 << 58);
    let asid = 0x55 << 48;
    #[rustfmt::skip]
    let all = [
        form(I386, [PAGING, RAM | 0x18, 1 << 4, 0], 4, &[32, 22, 12][..], 0xb5c3_0000, None),
        form(I386, [PAGING, RAM, 1 << 5, 0], 8, &[32, 30, 21, 12], 0xb5c3_0000, None),
        form(X86_64, [PAGING, RAM | 0x123, 1 << 5, 0], 8, &[48, 39, 30, 21, 12], high, flipped(high)),
        form(X86_64, [PAGING, RAM, 1 << 12, 0], 8, &[57, 48, 39, 30, 21, 12], low | 1 << 52, flipped(low | 1 << 52)),
        form(Riscv32, [1 << 31 | 5 << 22 | RAM >> 12, 0, 0, 0], 4, &[32, 22, 12], 0xb5c3_0000, None),
        form(Riscv64, [8 << 60 | 5 << 44 | RAM >> 12, 0, 0, 0], 8, &[39, 30, 21, 12], low, flipped(low)),
        form(Riscv64, [9 << 60 | RAM >> 12, 0, 0, 0], 8, &[48, 39, 30, 21, 12], high, flipped(high)),
        form(Riscv64, [10 << 60 | RAM >> 12, 0, 0, 0], 8, &[57, 48, 39, 30, 21, 12], high, flipped(high)),
        form(Aarch64, [1, 16, RAM | asid | 1, 0], 8, &[48, 39, 30, 21, 12], low, flipped(low)),
        form(Aarch64, [1, 12, RAM, 0], 8, &[52, 48, 39, 30, 21, 12], low | 1 << 50, flipped(low | 1 << 50)),
        form(Aarch64, [1, 25 | 1 << 37, RAM, 0], 8, &[39, 30, 21, 12], low | 7 << 56, Some(low | 1 << 40)),
        form(Aarch64, [1, 17 | 2 << 14, RAM, 0], 8, &[47, 36, 25, 14], low, flipped(low)),
        form(Aarch64, [1, 22 | 1 << 14, RAM, 0], 8, &[42, 29, 16], low, flipped(low)),
        form(Aarch64, [1, 25 << 16 | 2 << 30, 0, RAM], 8, &[39, 30, 21, 12], high, flipped(high)),
        form(Aarch64, [1, 16 << 16 | 1 << 30, 0, RAM], 8, &[48, 47, 36, 25, 14], high, flipped(high)),
        form(Aarch64, [1, 16 << 16 | 3 << 30, 0, RAM], 8, &[48, 42, 29, 16], high, flipped(high)),
    ];
    all.into_iter().filter(|form| form.architecture.word_bytes() <= WORD)
}

#[repr(C, align(4096))]
#[derive(Clone)]
struct PageFrame([u8; PAGE]);

struct FakeRam {
    form: PagingMode,
    ram: Box<[PageFrame]>,
    /// Where the entries of the last mapping are, from the top down.
    path: Vec<u64>,
}

impl FakeRam {
    fn new(form: PagingMode) -> Self {
        Self {
            form,
            ram: std::vec![PageFrame([0; PAGE]); RAM_BYTES / PAGE].into(),
            path: Vec::new(),
        }
    }

    fn write(&mut self, physical: u64, value: u64, bytes: usize) {
        let offset = (physical - RAM) as usize;
        self.ram[offset / PAGE].0[offset % PAGE..][..bytes]
            .copy_from_slice(&value.to_le_bytes()[..bytes]);
    }

    /// Maps `address` to `physical`, with an entry that is `raised` levels above the last.
    fn map(&mut self, address: u64, physical: u64, raised: usize, user: bool) {
        let PagingMode { architecture, entry_bytes, shifts, .. } = self.form;
        let (levels, user) = (shifts.len() - 1 - raised, u64::from(user));
        self.path.clear();
        for (level, bits) in shifts.windows(2).take(levels).enumerate() {
            let (table, next) = (RAM + ((level as u64) << 16), RAM + ((level as u64 + 1) << 16));
            let entry = match (architecture, level + 1 == levels) {
                (I386, false) if bits[1] == 30 => next | 1,
                (X86_64 | I386, false) => next | 7,
                (X86_64 | I386, true) => physical | 3 | user << 2 | (raised as u64) << 7 | 1 << 63,
                (Aarch64, false) => next | 3,
                (Aarch64, true) => physical | (3 - 2 * raised as u64) | user << 6 | 3 << 53,
                (_, false) => next >> 2 | 1,
                (_, true) => physical >> 2 | 0xc7 | user << 4,
            };
            let at = table + ((address % (1 << bits[0])) >> bits[1]) * entry_bytes as u64;
            self.write(at, entry, entry_bytes);
            self.path.push(at);
        }
    }

    fn offset(&self) -> usize {
        self.ram.as_ptr().expose_provenance().wrapping_sub(RAM as usize)
    }

    fn tables(&self) -> PageTables {
        // SAFETY: that memory lasts as long as `self`, and the registers are made up.
        unsafe { PageTables::new(RAM as usize..RAM as usize + RAM_BYTES, self.offset()) }
    }

    /// The physical address that a new reader finds.
    fn find_in(&self, tables: PageTables, address: u64, of_user: bool) -> Option<u64> {
        let reader = tables.reader(of_user);
        let found =
            reader.locate(self.form.architecture, self.form.registers(), address as usize)?;
        Some(found.wrapping_sub(self.offset()) as u64)
    }

    fn find(&self, address: u64, of_user: bool) -> Option<u64> {
        self.find_in(self.tables(), address, of_user)
    }
}

#[test]
fn a_page_is_found_by_those_who_may_read_it() {
    for form in forms() {
        let mut fake = FakeRam::new(form);
        assert_eq!(fake.find(form.address, false), None, "{form:x?}");
        for user in [false, true] {
            fake.map(form.address, DATA, 0, user);
            assert_eq!(fake.find(form.address, false), Some(DATA), "{form:x?}");
            assert_eq!(fake.find(form.address, true), user.then_some(DATA), "{form:x?}");
        }
        assert_eq!(fake.find(form.address + (1 << 16), false), None, "{form:x?}");
        assert_eq!(form.invalid.and_then(|address| fake.find(address, false)), None, "{form:x?}");
    }
}

#[test]
fn a_large_page_is_found_and_what_it_has_outside_ram_is_not() {
    for form in forms() {
        let mut fake = FakeRam::new(form);
        let size = 1 << form.shifts[form.shifts.len() - 2];
        let start = form.address & !(size - 1);
        fake.map(start, RAM, 1, true);
        assert_eq!(fake.find(start + 0x15_3000, true), Some(RAM + 0x15_3000), "{form:x?}");
        fake.map(start, RAM - size, 1, true);
        assert_eq!(fake.find(start + size - 0x1000, true), None, "{form:x?}");
        fake.map(start, RAM + RAM_BYTES as u64, 0, true);
        assert_eq!(fake.find(start, true), None, "{form:x?}");
    }
}

#[test]
fn a_table_can_bar_user_mode_from_all_below_it() {
    for form in forms().filter(|form| !form.architecture.is_riscv()) {
        let mut fake = FakeRam::new(form);
        fake.map(form.address, DATA, 0, true);
        let level = fake.path.len() - 2;
        let next = RAM + ((level as u64 + 1) << 16);
        let barring = next | 3 | u64::from(form.architecture == Aarch64) << 61;
        fake.write(fake.path[level], barring, form.entry_bytes);
        let found = [false, true].map(|of_user| fake.find(form.address, of_user));
        assert_eq!(found, [Some(DATA), None], "{form:x?}");
    }
}

#[test]
fn a_walk_of_the_kernel_s_pages_does_not_go_on_into_a_user_s() {
    for form in forms() {
        let mut fake = FakeRam::new(form);
        let (kernel, user) = (form.address, form.address + (1 << 16));
        fake.map(kernel, DATA, 0, false);
        fake.map(user, DATA, 0, true);
        let reader = fake.tables().reader(false);
        let found = [user, kernel, user]
            .map(|at| reader.locate(form.architecture, form.registers(), at as usize));
        assert_eq!(found.map(|found| found.is_some()), [true, true, false], "{form:x?}");
    }
}

#[test]
fn another_root_is_used_in_place_of_the_active_one() {
    for form in forms() {
        let mut fake = FakeRam::new(form);
        fake.map(form.address, DATA, 0, true);
        fake.ram[0x80] = fake.ram[0].clone();
        fake.ram[0].0.fill(0);
        let other = fake.tables().root(RAM as usize + 0x80 * PAGE);
        assert_eq!(fake.find(form.address, true), None, "{form:x?}");
        assert_eq!(fake.find_in(other, form.address, true), Some(DATA), "{form:x?}");
    }
}

#[test]
fn with_paging_off_all_of_ram_is_read_and_nothing_else() {
    for form in forms().filter(|form| form.architecture != X86_64) {
        let fake = FakeRam::new(PagingMode { registers: [0; 4], ..form });
        let found = [RAM - 0x1000, DATA, RAM + RAM_BYTES as u64].map(|at| fake.find(at, true));
        assert_eq!(found, [None, Some(DATA), None], "{form:x?}");
    }
}

#[test]
fn whatever_the_tables_and_registers_hold_only_ram_is_reached() {
    let mut random = Random(1);
    let mut any = || u64::from(random.below(u32::MAX)) << 32 | u64::from(random.below(u32::MAX));
    for form in forms() {
        let mut fake = FakeRam::new(form);
        // Entries that lead among the first tables, or to the edges of RAM, with any flags.
        for at in (RAM..RAM + (1 << 18)).step_by(form.entry_bytes) {
            let outside = [RAM - 0x1000, RAM + RAM_BYTES as u64].get(any() as usize % 16).copied();
            let target = outside.unwrap_or(RAM + ((any() % 4) << 16));
            let target = if form.architecture.is_riscv() { target >> 2 } else { target };
            fake.write(at, target | (any() % 256) | 1 | any() << 60, form.entry_bytes);
        }
        let mut found = 0;
        for round in 0..4000 {
            fake.form.registers = form.registers;
            fake.form.registers[round % 4] ^= (round as u64 / 2000) << (any() % 64);
            let address = form.address ^ ((any() % (1 << (form.shifts[0] - 1))) & !0xfff);
            if let Some(physical) = fake.find(address, false) {
                assert!((RAM..RAM + RAM_BYTES as u64).contains(&physical), "{form:x?}");
                found += 1;
            }
        }
        assert!(found > 0, "{form:x?}");
    }
}

#[test]
fn a_pair_of_words_may_lie_in_two_pages() {
    let form = forms().find(|form| form.architecture == arch::NATIVE).expect("the host has a form");
    let mut fake = FakeRam::new(form);
    let (last, address) = ((PAGE - WORD) as u64, form.address as usize);
    fake.map(form.address, DATA + 0x5000, 0, false);
    fake.map(form.address + 0x1000, DATA, 0, false);
    for (at, value) in [(0x5000, 1), (0x5000 + WORD as u64, 2), (0x5000 + last, 3), (0, 4)] {
        fake.write(DATA + at, value, WORD);
    }
    let reader = fake.tables().reader(false);
    REGISTERS.set(Some(form.registers()));
    for unmapped in 0..2 * WORD {
        assert_eq!(reader.read_pair(unmapped), None);
    }
    let pairs = [0, 0, 1, PAGE - WORD, 2 * PAGE - WORD].map(|at| reader.read_pair(address + at));
    assert_eq!(pairs, [Some([1, 2]), Some([1, 2]), None, Some([3, 4]), None]);
    assert_eq!(reader.read(address + 1), None);
}

/// A system call's outermost frame has saved a frame pointer that the program chose.
#[test]
fn a_walk_of_the_kernel_s_stack_keeps_no_word_that_is_no_address() {
    use crate::{Config, Profiler, Registers};

    let form = forms().find(|form| form.architecture == arch::NATIVE).expect("the host has a form");
    let mut fake = FakeRam::new(form);
    let (stack, pc, secret) = (form.address as usize, 0x1234_5000, 0x5ec2_e702);
    fake.map(form.address, DATA, 0, false);
    REGISTERS.set(Some(form.registers()));
    let (near, mapped, physical) = (pc + 0x40, stack + 0x800, RAM as usize + 0x40);
    for (nth, caller) in [near, mapped, physical, secret, near].into_iter().enumerate() {
        let record = DATA + 0x100 * (nth as u64 + 1);
        fake.write(record, (stack + 0x100 * (nth + 2)) as u64, WORD);
        fake.write(record + WORD as u64, caller as u64, WORD);
    }
    let mut memory = std::vec![core::mem::MaybeUninit::new(0); 64 << 10];
    let profiler = Profiler::in_memory(&mut memory).unwrap();
    profiler.init(Config::new()).unwrap();
    profiler.record_trap(Registers::new(pc, stack, stack + 0x100, 0, false), fake.tables());
    let mut callers: Vec<usize> = Vec::new();
    profiler.read(&mut [0; 8], |sample| callers.extend(sample.callers())).unwrap();
    assert_eq!(callers, [near, mapped, physical]);
}

#[cfg(feature = "decode")]
#[test]
fn checks_of_the_code_reach_a_memory_image_and_do_not_split_counted_stacks() {
    use crate::format::{CodeCheck, MemoryImage, Record, lines};
    use crate::{Config, FramePointers, Profiler, Sample, Store};

    let form = forms().find(|form| form.architecture == arch::NATIVE).expect("the host has a form");
    let mut fake = FakeRam::new(form);
    fake.map(form.address, DATA, 0, false);
    fake.write(DATA + 0x100, 0x1234_5678, 4);
    REGISTERS.set(Some(form.registers()));
    let code = |offset| Some(if offset == 8 { 0x1234_5678_u32.to_le_bytes() } else { [0; 4] });
    let expected = CodeCheck::new(0, code).unwrap();
    for (store, entries, checked) in [(Store::Ring, 1000, 30..200), (Store::Counted, 1, 1..2)] {
        let mut memory = std::vec![core::mem::MaybeUninit::new(0); 256 << 10];
        let profiler = Profiler::in_memory(&mut memory).unwrap();
        profiler.init(Config::new().store(store)).unwrap();
        for _ in 0..1000 {
            let walker = FramePointers::new(0, 0, fake.tables().reader(false));
            profiler.record_stack(Sample::new(form.address as usize + 0x104), walker);
        }
        let mut image = MemoryImage::new();
        // SAFETY: every byte was initialized.
        image.feed(&Vec::from_iter(memory.iter().map(|byte| unsafe { byte.assume_init() })));
        let mut checks = Vec::new();
        for (_, line) in lines(image.finish().remove(0).unwrap().as_bytes()) {
            let keep = |record: Record<'_>| {
                if let Record::Sample(sample) = record {
                    checks.push(sample.head.check);
                }
            };
            line.unwrap().records(keep).unwrap();
        }
        assert_eq!(checks.len(), entries);
        checks.retain(|&check| check != CodeCheck(0));
        assert!(checked.contains(&checks.len()), "{} checks", checks.len());
        assert!(checks.iter().all(|&check| check == expected), "{checks:?}");
    }
}
