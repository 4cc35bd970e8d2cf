//! A PE image's function table.

use core::ops::Range;

use tickprof_unwind::tables::Pe;
use tickprof_unwind::{Place, Rule};

use super::Tables;
use crate::hosted::modules::memory::Reader;

pub struct PeTables(Pe, Reader);

impl PeTables {
    pub fn new(base: usize, Range { start, end }: Range<usize>, reader: Reader) -> Self {
        Self(Pe { base: base as u64, functions: start as u64..end as u64 }, reader)
    }
}

impl Tables for PeTables {
    fn rule(&mut self, place: Place) -> Rule {
        self.0.rule(&self.1.text(), place)
    }
}
