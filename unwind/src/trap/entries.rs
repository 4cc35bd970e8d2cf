//! The ways from the vectors into a kernel's entry code, and where each puts the registers it meets.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::graph::{Graph, Id, Source};
use super::model::{LEVEL, REGISTERS, System, Vector};
use super::run::{Run, Stored, Value};
use crate::Place;
use crate::code::Control;

/// Where a value lies, once a way has been gone.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Spot {
    /// The register that `offset` is added to.
    base: Option<u8>,
    offset: i64,
    /// The sum is the value's address, and not the value.
    is_slot: bool,
}

impl Spot {
    pub fn read(self, run: &mut Run<'_>) -> Value {
        let sum = run.plus(self.base.map_or(Value::of(0), |base| run.get(base)), self.offset);
        if self.is_slot { run.load(sum, run.arch.word as u8) } else { sum }
    }
}

pub(super) struct Way {
    pub vector: Vector,
    /// Where what each register held at the vector is now, unless that is lost.
    pub originals: Vec<(u8, Spot)>,
    /// What it has stored, last first. That tells vectors apart which share their code.
    constants: Vec<(Spot, u64)>,
    pub has_called: bool,
}

impl Way {
    /// Whether it has put the original of `register` somewhere else.
    pub fn saved(&self, register: u8) -> Option<Spot> {
        let spot = self.originals.iter().find(|original| original.0 == register)?.1;
        (spot.is_slot || spot.base != Some(register)).then_some(spot)
    }
}

/// Those of `ways` that memory bears out; or all, if a handler has written over what tells them apart.
pub(super) fn taken<'a>(ways: &'a [Way], run: &mut Run<'_>) -> Vec<&'a Way> {
    let mut read: Vec<(Spot, Value)> = Vec::new();
    let mut holds = |&(spot, number): &(Spot, u64)| {
        let known = read.iter().find(|of| of.0 == spot).map(|of| of.1);
        let value = known.unwrap_or_else(|| spot.read(run));
        read.extend(known.is_none().then_some((spot, value)));
        value.known().is_none_or(|value| value == number)
    };
    let fitting = Vec::from_iter(ways.iter().filter(|way| way.constants.iter().all(&mut holds)));
    if fitting.is_empty() { ways.iter().collect() } else { fitting }
}

/// A vector, and what [can follow it](Graph::reached_from).
type Tree = (Vector, Vec<(Id, usize)>);

#[derive(Default)]
pub(super) struct Entries {
    trees: Vec<Tree>,
    /// By an address and whether a call returns to it: the trees that have it, and where.
    places: BTreeMap<(u64, bool), Vec<(usize, usize)>>,
    ways: BTreeMap<(u64, bool), Rc<[Way]>>,
}

impl Entries {
    pub fn new(
        vectors: &[Vector],
        graph: &mut Graph,
        source: &mut Source<'_>,
        system: &System,
    ) -> Self {
        let mut entries = Self::default();
        let mut starts = Vec::from_iter(vectors.iter().map(|vector| vector.address));
        starts.sort_unstable();
        for &vector in vectors {
            let Some(start) = graph.at(source, vector.address) else { continue };
            // A vector that is not used may be padding before the next.
            let is_unused = graph[start].control == Control::Padding;
            let tree = graph
                .reached_from(start, |of| is_unused && starts.binary_search(&of.address).is_ok());
            // Boot code points the vector at its own next line, to try an instruction that may fault.
            let keeps_pc =
                |pc: u8| tree.iter().any(|of| graph[of.0].operations.iter().any(|it| it.reads(pc)));
            if system.held().pc.is_some_and(|pc| !keeps_pc(pc)) && !graph[start].has_way_out() {
                continue;
            }
            for (place, &(id, _)) in tree.iter().enumerate() {
                let node = &graph[id];
                let call = matches!(node.control, Control::Call(_)).then_some((node.end, true));
                for key in call.into_iter().chain([(node.address, false)]) {
                    entries.places.entry(key).or_default().push((entries.trees.len(), place));
                }
            }
            entries.trees.push((vector, tree));
        }
        entries
    }

    pub fn leads_to(&self, place: Place) -> bool {
        self.places.contains_key(&(place.pc(), place.is_calling()))
    }

    pub fn ways_to(
        &mut self,
        place: Place,
        graph: &Graph,
        blank: impl Fn() -> Run<'static>,
    ) -> Rc<[Way]> {
        let key = (place.pc(), place.is_calling());
        let Some(places) = self.places.get(&key) else { return Rc::default() };
        let way = |&(tree, mut last): &(usize, usize)| {
            let (vector, tree) = &self.trees[tree];
            let mut path = Vec::from_iter(place.is_calling().then_some(tree[last].0));
            while last != 0 {
                last = tree[last].1;
                path.push(tree[last].0);
            }
            follow(*vector, path.into_iter().rev(), graph, blank())
        };
        self.ways.entry(key).or_insert_with(|| places.iter().map(way).collect()).clone()
    }
}

fn follow(vector: Vector, path: impl Iterator<Item = Id>, graph: &Graph, mut run: Run<'_>) -> Way {
    let (arch, mut has_called) = (run.arch, false);
    for node in path.map(|id| &graph[id]) {
        run.carry_out(node);
        match node.control {
            Control::Call(_) => run.pass_call(),
            Control::Borrow(_) => run.registers[..32].fill(Value { symbol: u32::MAX, offset: 0 }),
            _ => continue,
        }
        has_called = true;
    }

    // The stack pointer is the register that is surest to be known later.
    let registers = || [arch.sp].into_iter().chain(0..REGISTERS as u8);
    let spot = |value: Value, is_slot: bool| {
        let holds = |&register: &u8| run.get(register).symbol == value.symbol;
        let base = if value.symbol == 0 { None } else { Some(registers().find(holds)?) };
        let offset = value.offset.wrapping_sub(base.map_or(0, |base| run.get(base).offset));
        (value.symbol != u32::MAX).then_some(Spot { base, offset: offset as i64, is_slot })
    };
    let is_last = |(index, stored): &(usize, &Stored)| {
        u64::from(stored.bytes) == arch.word
            && run.stores[index + 1..].iter().all(|later| later.address != stored.address)
    };
    let slots = run.stores.iter().enumerate().filter(is_last);
    let slots =
        Vec::from_iter(slots.filter_map(|(_, of)| Some((spot(of.address, true)?, of.value))));
    let original = |register: u8| {
        let value = Value::original(register);
        let slot = slots.iter().find(|slot| slot.1 == value).map(|slot| slot.0);
        let unmoved = (run.get(register) == value).then_some(Spot {
            base: Some(register),
            offset: 0,
            is_slot: false,
        });
        Some((register, slot.or(unmoved).or_else(|| spot(value, false))?))
    };
    Way {
        vector,
        originals: (0..32).chain(LEVEL + 1..REGISTERS as u8).filter_map(original).collect(),
        constants: slots.iter().rev().filter_map(|&(spot, of)| Some((spot, of.known()?))).collect(),
        has_called,
    }
}
