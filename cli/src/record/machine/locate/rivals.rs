//! Choosing among files that all agree with the code at an address, by where they differ.

use super::builds::RELATED;
use super::{Locator, Placement};
use crate::record::machine::memory::{Chunk, GuestMemory};

impl Locator {
    pub(super) fn tell_apart(
        &mut self,
        memory: &GuestMemory<'_>,
        mut fitting: Vec<Placement>,
        is_user: bool,
    ) -> Option<Placement> {
        // An object file has the code of the kernel that it is a part of.
        if fitting.iter().any(|of| !self.files[of.file].is_module()) {
            fitting.retain(|of| !self.files[of.file].is_module());
        }
        let least = if is_user { 1.0 } else { RELATED };
        while let [.., one, other] = fitting[..] {
            let find = || self.difference(one, other).or_else(|| self.difference(other, one));
            let difference = self.differences.get(&(one, other)).copied().unwrap_or_else(find);
            self.differences.insert((one, other), difference);
            let (before, read) = (fitting.len(), |at| Some((at, memory.code(at)?)));
            if let Some::<(u64, Chunk)>((address, chunk)) = difference.and_then(read) {
                let agreement = |of: &Placement| {
                    if self.holds(*of, address) {
                        self.agreement(*of, address, &chunk)
                    } else {
                        0.0
                    }
                };
                // A file that has no code there is right only if none of the others is.
                match fitting.iter().map(agreement).fold(0.0, f64::max) {
                    best if best >= least => fitting.retain(|of| agreement(of) == best),
                    _ => fitting.retain(|of| !self.holds(*of, address)),
                }
            }
            if fitting.len() == before {
                let likelier = self.likelier(one, other, is_user)?;
                fitting.truncate(before - 2);
                fitting.push(likelier);
            }
        }
        fitting.pop()
    }

    /// Of two that cannot be told apart: the one that is known to run, or else knows more names, or is
    /// newer. But two programs or modules may be different things with the same code.
    fn likelier(&self, one: Placement, other: Placement, is_user: bool) -> Option<Placement> {
        let file = |of: Placement| &self.files[of.file];
        let rank = |of: Placement| {
            // Most loaders keep a module's sections in their order.
            let is_as_seen = |seen: &Placement| {
                seen.bias == of.bias && file(*seen).file_id() == file(of).file_id()
            };
            (!self.is_bystander(of.file), !is_user && self.placements.iter().any(is_as_seen))
        };
        let key = |&of: &Placement| (rank(of), file(of).worth(), file(of).modified_nanos());
        let best = std::cmp::max_by_key(other, one, key);
        let are_builds = file(one).path() != file(other).path()
            && file(one).is_namesake_of(file(other))
            && (self.is_bystander(one.file) || self.is_bystander(other.file));
        let is_sure = match is_user {
            true => file(one).is_named != file(other).is_named,
            false => rank(one) != rank(other) || !file(best).is_module(),
        };
        (is_sure || are_builds).then_some(best)
    }

    /// The first address at which `one` has code that `other` does not.
    fn difference(&self, one: Placement, other: Placement) -> Option<u64> {
        let file = &self.files[one.file];
        file.code.iter().find_map(|&(start, code)| {
            let mut bytes = code.iter().zip((0..).map(|offset| start.wrapping_add(offset)));
            let differs = |&(&byte, own): &(&u8, u64)| {
                self.byte(other, own.wrapping_add(one.bias)).unwrap_or(0) != byte
                    && file.relocated_in(own, 1).next().is_none()
            };
            bytes.find(differs).map(|(_, own)| own.wrapping_add(one.bias))
        })
    }

    fn byte(&self, placement: Placement, address: u64) -> Option<u8> {
        self.files[placement.file].code.iter().find_map(|&(start, code)| {
            let offset = address.wrapping_sub(placement.bias).wrapping_sub(start);
            code.get(usize::try_from(offset).ok()?).copied()
        })
    }
}
