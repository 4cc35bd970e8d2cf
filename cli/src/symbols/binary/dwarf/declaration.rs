//! What a function's entry says of it, together with the entries that it refers to.

use std::borrow::Cow;
use std::rc::Rc;

use super::units::{EntryId, Units, line, number};

/// Compilers make chains of three. Only damage makes a loop.
const LONGEST_CHAIN: usize = 16;

pub struct Declaration {
    pub name: Option<Cow<'static, str>>,
    pub linkage_name: Option<Cow<'static, str>>,
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
    /// The end of the chain, which all the function's copies in a unit share.
    pub root: EntryId,
}

impl Declaration {
    pub fn of(units: &Units, start: EntryId) -> Self {
        let mut found =
            Self { name: None, linkage_name: None, file: None, line: None, root: start };
        for _ in 0..LONGEST_CHAIN {
            let (index, unit) = (found.root.unit, units.whole(found.root.unit));
            let Ok(entry) = unit.entry(found.root.offset) else { break };
            let text =
                |name| Some(unit.attr_string(entry.attr_value(name)?).ok()?.to_string_lossy());
            let linkage_name =
                || text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
            let file = || units.file(index, number(&entry, gimli::DW_AT_decl_file)?).cloned();
            found.name = found.name.or_else(|| text(gimli::DW_AT_name));
            found.linkage_name = found.linkage_name.or_else(linkage_name);
            found.file = found.file.or_else(file);
            found.line = found.line.or_else(|| line(&entry, gimli::DW_AT_decl_line));

            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            let reference = origin.or_else(|| entry.attr_value(gimli::DW_AT_specification));
            let Some(next) = reference.and_then(|to| units.follow(index, to)) else { break };
            found.root = next;
        }
        found
    }

    /// The name without its generic arguments.
    pub fn base_name(&self) -> &str {
        let name = self.name.as_deref().unwrap_or_default();
        if name.starts_with("operator") { name } else { name.split('<').next().unwrap_or(name) }
    }
}
