//! Dividing each instruction's exact count among the stacks that its function was sampled with.
//!
//! The parts are whole numbers, so whatever keeps all of a function's stacks has its exact count.

use std::rc::Rc;

use tickprof::format::Flags;

use crate::Map;
use crate::model::catalog::{Catalog, FrameId, FunctionId, NO_CALLERS, StackId};
use crate::model::dump::Executed;
use crate::model::profile::{Context, Entry, Profile};
use crate::model::tally::Tally;

/// An instruction that has run, or a sample of one.
pub struct Named {
    pub stack: StackId,
    pub context: Rc<Context>,
    /// Whether the recorder has found it in a loop that only waits.
    pub waits: bool,
}

/// What an instruction's samples are taken from.
type Stratum = (FunctionId, Flags, bool);

/// The samples of one stratum, by their callers and their context.
type Callers = Map<(Vec<FrameId>, *const Context), Way>;

struct Way {
    context: Rc<Context>,
    sampled: Tally,
    /// What rounding has kept from it so far.
    owed: f64,
}

/// The frames of the stack's own instruction, the function that it lies in, and the other frames.
fn split(catalog: &Catalog, stack: StackId) -> (&[FrameId], FunctionId, &[FrameId]) {
    let frames = catalog.stack(stack);
    let inlined = frames[..frames.len() - 1].iter().take_while(|&&id| catalog.frame(id).inlined);
    let (own, callers) = frames.split_at(inlined.count() + 1);
    (own, catalog.frame(own[own.len() - 1]).function, callers)
}

fn stratum(catalog: &Catalog, of: &Named) -> Stratum {
    let (function, mut modes) = (split(catalog, of.stack).1, Flags::FIRMWARE);
    // A count has the mode in which its code first ran. Firmware may run one function in both.
    modes.set(Flags::USER, catalog.function(function).is_marker());
    (function, of.context.flags & modes, of.waits)
}

/// Adds an entry for each part of each of the `instructions`.
pub fn add(
    profile: &mut Profile,
    samples: impl Iterator<Item = (Named, Tally)>,
    instructions: impl Iterator<Item = (Named, Executed)>,
) {
    let Profile { catalog, entries, .. } = profile;
    let (mut strata, mut all) = (Map::<Stratum, Callers>::default(), Tally::default());
    for (sample, tally) in samples {
        let key = (split(catalog, sample.stack).2.to_vec(), Rc::as_ptr(&sample.context));
        let ways = strata.entry(stratum(catalog, &sample)).or_default();
        let way = Way { context: sample.context, sampled: Tally::default(), owed: 0.0 };
        all += if way.context.flags.contains(Flags::FIRMWARE) { Tally::default() } else { tally };
        ways.entry(key).or_insert(way).sampled += tally;
    }
    let instructions: Vec<(Named, Executed)> = instructions.filter(|of| of.1.count > 0).collect();
    // Firmware that has no binary has one name.
    let mut nameless: Map<Stratum, u64> = Map::default();
    for (named, executed) in instructions.iter().filter(|of| is_nameless(catalog, &of.0)) {
        *nameless.entry(stratum(catalog, named)).or_default() += executed.count;
    }
    strata.retain(|key, ways| nameless.get(key).is_none_or(|&count| weigh_boot(ways, count)));
    let mut contexts = Map::default();
    for (instruction, Executed { count, mut calls }) in instructions {
        let (own, context) = (split(catalog, instruction.stack).0.to_vec(), &instruction.context);
        let key: Stratum = stratum(catalog, &instruction);
        if nameless.contains_key(&key) && !strata.contains_key(&key) {
            let (stack, tally) = (instruction.stack, Tally::unsampled(count as f64));
            entries.push(Entry { stack, context: context.clone(), tally });
            continue;
        }
        let Some(ways) = strata.get_mut(&key) else {
            let frames = [own, vec![catalog.add_marker(NO_CALLERS)]].concat();
            let (stack, tally) = (catalog.add_stack(&frames), Tally { calls, ..part(count, &all) });
            entries.push(Entry { stack, context: context.clone(), tally });
            continue;
        };
        let sampled: Tally = ways.values().map(|way| way.sampled).sum();
        let parts = divide(count, ways, sampled.weight);
        for (((callers, _), way), count) in ways.iter().zip(parts).filter(|(_, count)| *count > 0) {
            let key = (Rc::as_ptr(context), Rc::as_ptr(&way.context));
            let both = contexts.entry(key).or_insert_with(|| {
                let Context { cpu, flags, is_at_rest, .. } = **context;
                let is_idle_by_callers = (way.context.flags - flags).contains(Flags::IDLE);
                let flags = way.context.flags | flags & Flags::IDLE;
                Rc::new(Context {
                    cpu,
                    flags,
                    is_at_rest,
                    is_idle_by_callers,
                    ..(*way.context).clone()
                })
            });
            let stack = catalog.add_stack(&[&own[..], callers].concat());
            let tally = Tally { calls: std::mem::take(&mut calls), ..part(count, &sampled) };
            entries.push(Entry { stack, context: both.clone(), tally });
        }
    }
}

fn is_nameless(catalog: &Catalog, of: &Named) -> bool {
    let address: u64 = catalog.frame(catalog.stack(of.stack)[0]).address;
    of.context.flags.contains(Flags::FIRMWARE) && address <= 1
}

/// Firmware's boot has few samples, so it gets what the calls leave of `count`. False if there are none.
fn weigh_boot(ways: &mut Callers, count: u64) -> bool {
    let sum = |is_boot: bool| -> Tally {
        ways.iter().filter(|of| of.0.0.is_empty() == is_boot).map(|of| of.1.sampled).sum()
    };
    let (boot, calls): (Tally, Tally) = (sum(true), sum(false));
    let left: f64 = (count as f64 - calls.weight).max(0.0);
    for (_, way) in ways.iter_mut().filter(|of| of.0.0.is_empty()) {
        way.sampled = part((left * way.sampled.weight / boot.weight) as u64, &calls);
    }
    calls.weight > 0.0
}

/// So many instructions, which are as uncertain of their stack as those of `sampled`.
fn part(count: u64, sampled: &Tally) -> Tally {
    let typical = if sampled.weight > 0.0 { sampled.variance / sampled.weight } else { 1.0 };
    Tally { weight: count as f64, variance: count as f64 * typical, ..Tally::default() }
}

/// In proportion to the ways' samples, which weigh `weight` together.
fn divide(count: u64, ways: &mut Callers, weight: f64) -> Vec<u64> {
    let (mut left, mut parts) = (count, Vec::new());
    for way in ways.values_mut() {
        let due = count as f64 * way.sampled.weight / weight;
        let part = (due as u64).min(left);
        (way.owed, left) = (way.owed + due - part as f64, left - part);
        parts.push(part);
    }
    let mut most_owed = Vec::from_iter(0..parts.len());
    most_owed.sort_by(|&a, &b| ways[b].owed.total_cmp(&ways[a].owed));
    // Past what a float holds exactly, more can be left than there are ways.
    let (each, more) = (left / parts.len() as u64, left % parts.len() as u64);
    for (place, index) in (0..).zip(most_owed) {
        let added = each + u64::from(place < more);
        parts[index] += added;
        ways[index].owed -= added as f64;
    }
    parts
}
