//! Reading a CPU's virtual memory through its page tables.
//!
//! A page is read by its physical address, and only if that is RAM or ROM. So no device is touched.

use foldhash::HashMap;
use tickprof::Remote;
use tickprof_unwind::arch::{Paging, SecondStage};

use super::interface::{AddressSpace, Content, Unread};
use super::ram::{Kind, MemoryMap, PAGE};
use crate::model::architecture;

/// One CPU's memory at one stop.
pub struct Paged<'a> {
    paging: Paging,
    map: &'a MemoryMap,
    physical: &'a mut dyn AddressSpace,
    /// Physical pages by virtual ones, apart for what may be read late and what may not.
    pages: HashMap<(u64, bool), Result<u64, Unread>>,
    /// The tables that the last walk has read, from the top.
    tables: Vec<u64>,
}

impl<'a> Paged<'a> {
    pub fn new(paging: Paging, map: &'a MemoryMap, physical: &'a mut dyn AddressSpace) -> Self {
        Self { paging, map, physical, pages: HashMap::default(), tables: Vec::new() }
    }

    fn translate(&mut self, address: u64, content: Content) -> Result<u64, Unread> {
        let (page, Paging { registers, hypervisor, .. }) = (address & !(PAGE - 1), self.paging);
        let key = (page, content == Content::Code);
        let known = self.pages.get(&key).copied();
        let found = known.unwrap_or_else(|| self.walk(registers, hypervisor, page, content));
        self.pages.insert(key, found);
        Ok(found? + address % PAGE)
    }

    /// Through the tree of `registers`, whose tables and pages lie behind `outer`.
    fn walk(
        &mut self,
        registers: [u64; 4],
        outer: Option<SecondStage>,
        address: u64,
        content: Content,
    ) -> Result<u64, Unread> {
        let (architecture, mut why) = (architecture::in_dump(self.paging.arch), Unread::Absent);
        let found = Remote::translate(architecture, registers, address, &mut |at, bytes| {
            self.tables.extend((registers == self.paging.registers).then_some(at & !(PAGE - 1)));
            let mut entry = [0; 8];
            let at = self.behind(outer, at, content);
            let read = at.and_then(|at| self.read_physical(at, &mut entry[..bytes], content));
            read.map_err(|unread| why = unread).ok().map(|()| u64::from_le_bytes(entry))
        });
        self.behind(outer, found.ok_or(why)?, content)
    }

    fn behind(
        &mut self,
        stage: Option<SecondStage>,
        address: u64,
        content: Content,
    ) -> Result<u64, Unread> {
        let Some(stage) = stage else { return Ok(address) };
        let (registers, address) = (stage.tree)(stage.registers, address);
        self.walk(registers, None, address, content)
    }

    fn read_physical(&mut self, at: u64, bytes: &mut [u8], content: Content) -> Result<(), Unread> {
        // A table that is not aligned can have an entry across two pages.
        if !self.map.is_readable(at & !(PAGE - 1)) || at % PAGE + bytes.len() as u64 > PAGE {
            return Err(Unread::Absent);
        }
        self.physical.read(at, bytes, content)
    }
}

impl AddressSpace for Paged<'_> {
    fn read(&mut self, address: u64, bytes: &mut [u8], content: Content) -> Result<(), Unread> {
        let physical = self.translate(address, content)?;
        self.read_physical(physical, bytes, content)
    }

    fn physical(&mut self, address: u64) -> Option<u64> {
        self.translate(address, Content::Code).ok()
    }

    fn is_slow(&self) -> bool {
        self.physical.is_slow()
    }

    fn use_tables(&mut self, registers: [u64; 4]) -> bool {
        let is_new = std::mem::replace(&mut self.paging.registers, registers) != registers;
        if is_new {
            self.pages.clear();
        }
        is_new
    }

    /// The top table; of four the second, since a kernel may keep a top one for each side of a trap.
    fn identity(&mut self, sp: u64) -> Option<u64> {
        let Paging { registers, hypervisor, .. } = self.paging;
        self.tables.clear();
        // An empty stack's pointer lies past its end.
        self.walk(registers, hypervisor, sp.wrapping_sub(1) & !(PAGE - 1), Content::Stack).ok()?;
        Some(self.tables.get(usize::from(self.tables.len() >= 4)).copied().unwrap_or(0))
    }

    fn is_read_only(&mut self, address: u64) -> bool {
        let page = self.translate(address & !(PAGE - 1), Content::Code).ok();
        matches!(page.and_then(|page| self.map.kind(page)), Some(Kind::Rom | Kind::Flash))
    }
}

#[cfg(test)]
mod tests {
    use tickprof_unwind::arch::{aarch64, riscv};

    use super::*;
    use crate::record::machine::fake::Ram;

    const MAP: &str =
        "AS \"memory\"\n 0-fffff (prio 0, ram): ram\n 100000-100fff (prio 0, i/o): uart";

    fn word(paging: Paging, ram: &mut Ram, address: u64) -> Result<u64, Unread> {
        let (map, mut word) = (MemoryMap::parse(MAP, false).unwrap(), [0; 8]);
        Paged::new(paging, &map, ram).read(address, &mut word, Content::Stack)?;
        Ok(u64::from_le_bytes(word))
    }

    /// In both, the guest's address 0x5008 is its physical 0x80_0000_5008, which lies at 0x9008. Its own
    /// table has one large page, and the hypervisor's top table is two or four in a row.
    #[test]
    fn a_hypervisor_s_guest_is_read_through_both_stages() {
        let high = 0x80_0000_0000;
        let arm = Paging {
            arch: aarch64::AARCH64,
            registers: [1, 25, high + 0x1000, 0],
            hypervisor: Some(SecondStage {
                registers: [1 << 6 | 24, 7 << 48 | 0x1_0000],
                tree: aarch64::second_stage,
            }),
        };
        let riscv = Paging {
            arch: riscv::RISCV64,
            registers: [8 << 60 | (high + 0x1000) >> 12, 0, 0, 0],
            hypervisor: Some(SecondStage {
                registers: [8 << 60 | 0x10, 8],
                tree: riscv::second_stage,
            }),
        };
        // The entries for a table, a small page and a large one.
        let arm_entries: [fn(u64) -> u64; 3] = [|at| at | 3, |at| at | 3, |at| at | 1];
        let riscv_entries: [fn(u64) -> u64; 3] =
            [|at| at >> 2 | 1, |at| at >> 2 | 3, |at| at >> 2 | 3];
        for (paging, [table, page, large]) in [(arm, arm_entries), (riscv, riscv_entries)] {
            let mut ram = Ram::of(&[
                (0x1_1000, table(0x2000)),
                (0x2000, table(0x3000)),
                (0x3000 + 8, page(0x4000)),
                (0x3000 + 5 * 8, page(0x9000)),
                (0x3000 + 6 * 8, page(0x10_0000)),
                (0x4000, large(high)),
                (0x9008, 77),
                (0x10_0000, 1),
            ]);
            assert_eq!(word(paging, &mut ram, 0x5008), Ok(77));
            assert_eq!(word(paging, &mut ram, 0x6000), Err(Unread::Absent), "a device");
            assert_eq!(word(paging, &mut ram, 0x7000), Err(Unread::Absent), "no page");
            ram.missed = 0x3000..0x4000;
            assert_eq!(word(paging, &mut ram, 0x5008), Err(Unread::Missed));
        }
    }
}
