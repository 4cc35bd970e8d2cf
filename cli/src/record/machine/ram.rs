//! Which physical addresses can be read without touching a device.

use std::ops::RangeInclusive;

pub const PAGE: u64 = 4096;
/// A PC's chipset can switch this between RAM and the display at any time.
const VGA_WINDOW: RangeInclusive<u64> = 0xa_0000..=0xb_ffff;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Ram,
    Rom,
    /// Holds code, yet is a device while it is being written.
    Flash,
}

pub struct MemoryMap {
    regions: Vec<(RangeInclusive<u64>, Kind)>,
    is_pc: bool,
    /// The regions are not in the machine's own space, which is the one that QEMU calls physical.
    pub is_cpus_own: bool,
}

impl MemoryMap {
    /// From what QEMU's `info mtree -f` prints. `None` if that shows no RAM.
    pub fn parse(text: &str, is_pc: bool) -> Option<Self> {
        let kind = |kind: &str, _: &str| match kind {
            "ram" | "nv-ram" => Some(Kind::Ram),
            "rom" => Some(Kind::Rom),
            "romd" => Some(Kind::Flash),
            _ => None,
        };
        Some(Self { regions: regions(text, "memory", kind)?, is_pc, is_cpus_own: false })
    }

    /// That of a Cortex-M, if it sees memory that the machine's space lacks. Its addresses are physical.
    pub fn of_cpu(text: &str) -> Option<Self> {
        let kind = |kind: &str, name: &str| match kind {
            "ram" => Some(Kind::Ram),
            "rom" | "romd" => Some(Kind::Rom),
            // RAM behind TrustZone's controller.
            _ => name.contains("tz-mpc-upstream").then_some(Kind::Ram),
        };
        let (regions, shared) = (regions(text, "cpu-memory-0", kind)?, Self::parse(text, false));
        let is_shared = |region| shared.as_ref().is_some_and(|of| of.regions.contains(region));
        (!regions.iter().all(is_shared)).then_some(Self {
            regions,
            is_pc: false,
            is_cpus_own: true,
        })
    }

    /// What fills all of the page that starts at `page`. `None` is a device, or nothing.
    pub fn kind(&self, page: u64) -> Option<Kind> {
        let last = page.checked_add(PAGE - 1)?;
        let holds = |range: &RangeInclusive<u64>| range.contains(&page) && range.contains(&last);
        let (_, kind) = self.regions.iter().find(|(range, _)| holds(range))?;
        Some(*kind).filter(|_| !(self.is_pc && VGA_WINDOW.contains(&page)))
    }

    /// The regions of RAM and ROM.
    #[cfg(target_os = "linux")]
    pub fn readable(&self) -> impl Iterator<Item = RangeInclusive<u64>> {
        self.regions.iter().filter(|(_, kind)| *kind != Kind::Flash).map(|(range, _)| range.clone())
    }

    pub fn is_readable(&self, page: u64) -> bool {
        matches!(self.kind(page), Some(Kind::Ram | Kind::Rom))
    }
}

/// Those of the address `space` that have a kind, by QEMU's own kind and their name. `None` without RAM.
fn regions(
    text: &str,
    space: &str,
    kind: fn(&str, &str) -> Option<Kind>,
) -> Option<Vec<(RangeInclusive<u64>, Kind)>> {
    let view = text.split("FlatView #").find(|view| view.contains(&format!("AS \"{space}\"")))?;
    let region = |line: &str| {
        let (range, rest) = line.trim_start().split_once(" (prio ")?;
        let (first, last) = range.split_once('-')?;
        let (own_kind, name) = rest.split_once(", ")?.1.split_once(')')?;
        let range = u64::from_str_radix(first, 16).ok()?..=u64::from_str_radix(last, 16).ok()?;
        Some((range, kind(own_kind, name)?))
    };
    let regions = Vec::from_iter(view.lines().filter_map(region));
    regions.iter().any(|(_, kind)| *kind == Kind::Ram).then_some(regions)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VIEWS: &str = "FlatView #0\r\n AS \"cpu-smm-0\", root: memory\r\n\
        \x20 0000000000000000-00000000ffffffff (prio 0, ram): smram\r\n\r\n\
        FlatView #1\r\n AS \"memory\", root: system\r\n\
        \x20 0000000000000000-00000000000bffff (prio 0, ram): pc.ram\r\n\
        \x20 00000000000c0000-00000000000c07ff (prio 1, rom): half\r\n\
        \x20 0000000000100000-0000000000100fff (prio 0, i/o): uart\r\n\
        \x20 0000000000101000-0000000000101fff (prio 0, ramd): passed through\r\n\
        \x20 0000000000102000-0000000000102fff (prio 0, romd): flash\r\n\
        \x20 00000000fffc0000-00000000ffffffff (prio 0, rom): pc.bios @0000000000020000\r\n";

    #[test]
    fn only_whole_pages_of_the_system_s_ram_and_rom_are_read() {
        let map = MemoryMap::parse(VIEWS, true).unwrap();
        let pages = [0, 0x9f000, 0xa0000, 0xc0000, 0x100000, 0x101000, 0x102000, 0x103000];
        assert_eq!(
            Vec::from_iter(pages.into_iter().filter(|&at| map.is_readable(at))),
            [0, 0x9f000]
        );
        assert!(map.is_readable(0xffff_f000) && !map.is_readable(u64::MAX));
        assert!(MemoryMap::parse(VIEWS, false).unwrap().is_readable(0xa0000));
    }

    #[test]
    fn a_map_without_ram_is_refused() {
        assert!(MemoryMap::parse(&VIEWS.replace(", ram)", ", i/o)"), true).is_none());
    }
}
