//! Which functions a recording keeps the code of.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::Map;
use crate::analysis::rows::Cost;
use crate::model::machine_code::{Body, MachineCode};
use crate::model::tally::Tally;
use crate::symbols::NamedFrame;

/// The least parts of the busy samples that a function has in itself, or else with its callees.
const LEAST_OWN: f64 = 0.001;
const LEAST_TOTAL: f64 = 0.005;
/// Of all of them together.
const MOST_INSTRUCTIONS: usize = 50_000;

#[derive(Default)]
pub struct HotCode {
    /// By their ids in the recording.
    functions: Map<u64, Candidate>,
    stacks: usize,
    samples: f64,
}

#[derive(Default)]
struct Candidate {
    binary: Rc<str>,
    addresses: BTreeSet<u64>,
    cost: Cost,
}

impl HotCode {
    /// Takes in the frame that a location's others were inlined into.
    pub fn add_location(&mut self, function: u64, frame: &NamedFrame, is_leaf: bool) {
        // A call that does not return can be a function's last instruction.
        let address = frame.address.saturating_sub((!is_leaf).into());
        let new = || Candidate { binary: frame.binary.clone(), ..Candidate::default() };
        self.functions.entry(function).or_insert_with(new).addresses.insert(address);
    }

    /// `functions` are leaf first, and those of locations that were added.
    pub fn add_stack(&mut self, functions: impl Iterator<Item = u64>, samples: u64) {
        let tally = Tally::of_time(samples, samples as f64);
        (self.stacks, self.samples) = (self.stacks + 1, self.samples + tally.weight);
        for (depth, function) in functions.enumerate() {
            self.functions[&function].cost.add(self.stacks, depth == 0, tally);
        }
    }

    /// Each with the path of its binary, the hottest first.
    pub fn bodies(self, code: &dyn MachineCode) -> Vec<(Rc<str>, Body)> {
        let heat = |of: &Candidate| {
            (of.cost.own.weight / LEAST_OWN).max(of.cost.total.weight / LEAST_TOTAL)
        };
        let mut hot = Vec::from_iter(self.functions.values().filter(|of| heat(of) >= self.samples));
        hot.sort_by(|a, b| heat(b).total_cmp(&heat(a)));
        let (mut bodies, mut instructions) = (Vec::new(), 0);
        for Candidate { binary, addresses, .. } in hot {
            let mut end = None;
            for &address in addresses {
                if end > Some(address) || instructions >= MOST_INSTRUCTIONS {
                    continue;
                }
                let Some(body) = code.body(binary, address) else { continue };
                (end, instructions) = (Some(body.end()), instructions + body.instructions.len());
                bodies.push((binary.clone(), body));
            }
        }
        bodies
    }
}
