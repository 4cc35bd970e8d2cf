//! What `.eh_frame` and `.debug_frame` say: where functions are, and the state of their frames.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Encoding, FrameDescriptionEntry,
    Register, RegisterRule, Section as _, UnwindContext, UnwindSection, Vendor,
};
use object::{Architecture, Object, ObjectSection};

use super::machine::{Family, Machine};
use super::state::{Chain, FrameState};
use crate::symbols::file::{Reader, section_reader};

enum Section {
    Eh(EhFrame<Reader>),
    Debug(DebugFrame<Reader>),
}

/// How to get from the registers at one instruction to the caller's.
pub struct UnwindRow {
    pub cfa: CfaRule<usize>,
    pub registers: Vec<(Register, RegisterRule<usize>)>,
    pub return_address: Register,
    /// The caller was interrupted, and is not in a call.
    pub is_signal_frame: bool,
    /// Where the rules' expressions lie, and how they are written.
    pub section: Reader,
    pub encoding: Encoding,
}

impl UnwindRow {
    pub fn rule(&self, register: Register) -> Option<&RegisterRule<usize>> {
        self.registers.iter().find(|(of, _)| *of == register).map(|(_, rule)| rule)
    }
}

#[derive(Default)]
pub struct UnwindData {
    sections: Vec<(Section, BaseAddresses)>,
    /// Sorted by address, each with the index of its section.
    entries: Vec<(FrameDescriptionEntry<Reader>, usize)>,
}

impl UnwindData {
    pub fn read<'a>(objects: impl IntoIterator<Item = &'a object::File<'static>>) -> Self {
        let mut data = Self::default();
        for object in objects {
            let address_size = if object.is_64() { 8 } else { 4 };
            // Without this, `gimli` refuses every function that signs its return address.
            let is_aarch64 = object.architecture() == Architecture::Aarch64;
            let vendor = if is_aarch64 { Vendor::AArch64 } else { Vendor::Default };
            let address = |name| object.section_by_name(name).map_or(0, |found| found.address());
            let bases = BaseAddresses::default()
                .set_eh_frame(address(".eh_frame"))
                .set_text(address(".text"))
                .set_got(address(".got"));

            let mut eh_frame = EhFrame::from(section_reader(object, ".eh_frame"));
            eh_frame.set_address_size(address_size);
            eh_frame.set_vendor(vendor);
            data.index(&eh_frame, &bases);
            data.sections.push((Section::Eh(eh_frame), bases.clone()));

            let mut debug_frame = DebugFrame::from(section_reader(object, ".debug_frame"));
            debug_frame.set_address_size(address_size);
            debug_frame.set_vendor(vendor);
            data.index(&debug_frame, &bases);
            data.sections.push((Section::Debug(debug_frame), bases));
        }
        data.entries.sort_by_key(|(entry, _)| entry.initial_address());
        data
    }

    fn index<S: UnwindSection<Reader>>(&mut self, section: &S, bases: &BaseAddresses) {
        let mut entries = section.entries(bases);
        while let Ok(Some(entry)) = entries.next() {
            // Linkers leave the entries of discarded functions at address 0.
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(S::cie_from_offset)
                && entry.initial_address() != 0
            {
                self.entries.push((entry, self.sections.len()));
            }
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = Range<u64>> {
        self.entries.iter().map(|(entry, _)| entry.initial_address()..entry.end_address())
    }

    pub fn row(&self, address: u64) -> Option<UnwindRow> {
        let after = self.entries.partition_point(|(entry, _)| entry.initial_address() <= address);
        let (entry, section) = &self.entries[after.checked_sub(1)?];
        let mut context = UnwindContext::new();
        let (row, section) = match &self.sections[*section] {
            (Section::Eh(section), bases) => (
                entry.unwind_info_for_address(section, bases, &mut context, address),
                section.reader(),
            ),
            (Section::Debug(section), bases) => (
                entry.unwind_info_for_address(section, bases, &mut context, address),
                section.reader(),
            ),
        };
        let (row, common) = (row.ok()?, entry.cie());
        Some(UnwindRow {
            cfa: row.cfa().clone(),
            registers: row.registers().cloned().collect(),
            return_address: common.return_address_register(),
            is_signal_frame: common.is_signal_trampoline(),
            section: *section,
            encoding: common.encoding(),
        })
    }

    /// The frame state at `address`, where the unwind data settles it.
    pub fn frame_state(&self, address: u64, machine: Machine) -> Option<FrameState> {
        let row = self.row(address)?;
        let (sp, fp) = machine.dwarf_registers();
        let CfaRule::RegisterAndOffset { register, offset } = row.cfa else { return None };
        let is_saved = |register| matches!(row.rule(register), Some(RegisterRule::Offset(_)));
        match machine.family {
            _ if register == fp => Some(FrameState::FRAMED),
            _ if register != sp => None,
            Family::X86 if offset == machine.word => Some(FrameState::AT_ENTRY),
            Family::X86 if !is_saved(fp) => Some(FrameState::CALLER_UNKNOWN),
            Family::X86 if offset == 2 * machine.word => Some(FrameState::AT_ENTRY),
            Family::X86 => Some(FrameState { chain: Chain::Junk, link_is_caller: false }),
            // Whether a saved frame pointer has been set since, the data does not say.
            _ if is_saved(fp) => None,
            _ if is_saved(row.return_address) => Some(FrameState::CALLER_UNKNOWN),
            _ => Some(FrameState::AT_ENTRY),
        }
    }
}
