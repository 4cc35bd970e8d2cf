//! Noticing a machine in which no CPU moves again until the end, and a CPU that stays in a panic.
//!
//! | a CPU that | is stuck if |
//! | --- | --- |
//! | spins, with the same few values in its registers | interrupts are off, or it has never left this place |
//! | is halted | it is a PC's with interrupts off, or the host knows that nothing has woken it in this place |

use std::hash::BuildHasher;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use tickprof::format;
use tickprof_unwind::arch::{Cpu, Privilege};

use super::guest::Observation;
use super::interface::Wakes;
use super::locate::Locator;
use crate::Map;
use crate::model::warning::{Stance, StuckCpus, Warning};

/// Anything shorter may be an ordinary wait that the end has cut.
const SHORTEST: Duration = Duration::from_millis(300);
/// QEMU also wakes a CPU's thread for an interrupt that the CPU ignores, such as its last timer's.
const LONGEST_TICK: Duration = Duration::from_secs(2);
const FEWEST_SAMPLES: u64 = 4;
/// A loop with more sets of registers is at work.
const MOST_STATES: usize = 8;
/// Firmware takes its own interrupts under a kernel that is stuck, for at most so many samples in a row.
const LONGEST_DETOUR: u32 = 3;
const MOST_FUNCTIONS: usize = 6;

/// The samples of a CPU that had the same registers.
struct State {
    registers: u64,
    first: Duration,
    last: Duration,
    samples: u64,
}

#[derive(Default)]
struct Track {
    /// The latest comes last. All are of a halted CPU, or none is.
    states: Vec<State>,
    /// The latest time at which it is known to have been elsewhere.
    left: Duration,
    /// When each PC and return address was first seen.
    first_seen: HashMap<u64, Duration>,
    latest: Option<Rc<Observation>>,
    /// How many samples since that one were in firmware.
    detour: u32,
}

#[derive(Default)]
pub struct Standstill {
    cpus: Vec<Track>,
    /// When the host last told that all CPUs had slept on, and that one had been woken.
    slept: Option<Duration>,
    woken: Option<Duration>,
}

impl Track {
    fn add(&mut self, time: Duration, seen: &Rc<Observation>) {
        let is_held =
            |of: &Rc<Observation>| of.cpu.privilege == Privilege::Kernel && of.cpu.is_masked;
        let is_detour =
            seen.cpu.privilege == Privilege::Machine && self.latest.as_ref().is_some_and(is_held);
        self.detour = if is_detour { self.detour + 1 } else { 0 };
        if (1..=LONGEST_DETOUR).contains(&self.detour) {
            return;
        }
        let before = self.latest.replace(Rc::clone(seen));
        if before.as_ref().is_none_or(|before| !Rc::ptr_eq(before, seen)) {
            addresses(seen).for_each(|at| _ = self.first_seen.entry(at).or_insert(time));
        }
        if before.is_some_and(|before| before.cpu.is_halted != seen.cpu.is_halted) {
            self.states.clear();
        }
        let registers = registers(&seen.cpu);
        let known = self.states.iter().position(|state| state.registers == registers);
        let new = State { registers, first: time, last: time, samples: 0 };
        let state = known.map_or(new, |at| self.states.remove(at));
        self.states.push(State { last: time, samples: state.samples + 1, ..state });
        if self.states.len() > MOST_STATES {
            self.left = self.states.remove(0).last;
        }
    }

    /// Since when it has been where it is now, if that is long enough to tell.
    fn since(&self) -> Option<Duration> {
        let now = self.states.iter().rfind(|state| state.samples >= FEWEST_SAMPLES)?;
        let mut loop_states = self.states.iter().filter(|state| state.last >= now.first);
        // Registers that do not come back are progress.
        let progress = loop_states.clone().filter(|state| state.samples == 1).map(|of| of.last);
        let left = progress.fold(self.left, Duration::max);
        let is_halted = self.latest.as_ref()?.cpu.is_halted;
        match is_halted {
            true => loop_states.next_back().map(|state| state.first.max(self.left)),
            false => loop_states.map(|state| state.first.max(left)).min(),
        }
    }

    /// When it called the outermost function of its stack whose name says that it panics.
    fn panicked(&self, locator: &Locator) -> Option<Duration> {
        let seen = self.latest.as_ref().filter(|of| of.cpu.privilege != Privilege::User)?;
        let frames = Vec::from_iter(addresses(seen));
        let at = frames.iter().rposition(|&at| names(locator, seen, at).any(|of| is_panic(&of)))?;
        self.first_seen.get(frames.get(at + 1).unwrap_or(&frames[at])).copied()
    }
}

impl Standstill {
    pub fn add(&mut self, time: Duration, cpus: &[Rc<Observation>], wakes: Wakes) {
        self.cpus.resize_with(cpus.len(), Track::default);
        self.cpus.iter_mut().zip(cpus).for_each(|(track, seen)| track.add(time, seen));
        match wakes {
            Wakes::Unknown => {}
            Wakes::None => self.slept = Some(time),
            Wakes::Some => self.woken = Some(time),
        }
    }

    /// For a recording that ends at `end`, and not by the guest's own doing.
    pub fn warning(&self, end: Duration, locator: &Locator) -> Option<Warning> {
        let is_long = |since: &Duration| end.saturating_sub(*since) >= SHORTEST;
        let stance = |track: &Track| match track.panicked(locator).filter(is_long) {
            Some(since) => Some((Stance::Panicked, since, true)),
            None => self.stance(track).filter(|(_, since, _)| is_long(since)),
        };
        let stances = Vec::from_iter(self.cpus.iter().map(stance));
        let all = || stances.iter().flatten();
        let is_whole_machine = stances.iter().all(Option::is_some)
            && (all().all(|&(.., is_stuck)| is_stuck)
                || all().any(|&(stance, _, is_stuck)| is_stuck && stance != Stance::Halted));
        let mut told = Vec::from_iter(stances.iter().enumerate().filter_map(|(cpu, of)| {
            let &(stance, since, _) = of.as_ref()?;
            (is_whole_machine || stance == Stance::Panicked).then_some((stance, since, cpu))
        }));
        let since = told.iter().map(|&(_, since, _)| since).max()?;
        // What came to a stand last has more to tell than the CPUs that were parked at boot.
        told.sort_by_key(|&(stance, since, _)| (stance, std::cmp::Reverse(since)));
        let mut places = Map::<_, Vec<usize>>::default();
        for (stance, _, cpu) in told {
            let seen = self.cpus[cpu].latest.as_ref()?;
            let place = (stance, seen.cpu.is_masked, functions(locator, seen));
            places.entry(place).or_default().push(cpu);
        }
        let places = places.into_iter().map(|((stance, is_masked, functions), mut cpus)| {
            cpus.sort_unstable();
            StuckCpus { cpus, stance, is_masked, functions }
        });
        Some(Warning::StandsStill {
            machine: None,
            since_seconds: since.as_secs_f64(),
            seconds: end.saturating_sub(since).as_secs_f64(),
            is_whole_machine,
            places: places.collect(),
        })
    }

    /// How a CPU stays in its place and since when, and whether it is known to be stuck there.
    fn stance(&self, track: &Track) -> Option<(Stance, Duration, bool)> {
        let (cpu, since) = (&track.latest.as_ref()?.cpu, track.since()?);
        let arrived = *track.first_seen.get(&cpu.pc)?;
        if cpu.is_halted {
            // Elsewhere than on a PC, an interrupt that is masked wakes a CPU too.
            let is_past = |woken: Duration| {
                woken <= arrived || (cpu.is_masked && self.slept >= Some(woken + LONGEST_TICK))
            };
            let sleeps =
                self.slept > Some(since) && self.woken.is_none_or(is_past) && arrived >= since;
            return Some((Stance::Halted, since, sleeps || (cpu.is_masked && cpu.x86.is_some())));
        }
        // Without registers nothing shows progress, and a program's loop does not stop the kernel.
        let is_known = cpu.frame.is_some() && cpu.privilege != Privilege::User;
        is_known.then_some((Stance::Spinning, since, cpu.is_masked || arrived >= since))
    }
}

/// A halted CPU's place is its PC.
fn registers(cpu: &Cpu) -> u64 {
    let frame = cpu.frame.filter(|_| !cpu.is_halted);
    let values = |frame: tickprof_unwind::Frame| {
        FixedState::default()
            .hash_one(std::array::from_fn::<_, 32, _>(|at| frame.get(at as u8).ok()))
    };
    frame.map_or(cpu.pc, values)
}

/// An address within each frame's instruction, from the innermost, after the PC itself.
fn addresses(seen: &Observation) -> impl Iterator<Item = u64> {
    let own = seen.stack.callers.iter().take_while(|&&caller| caller != format::USER_ENTRY);
    [seen.cpu.pc].into_iter().chain(own.map(|at| at.wrapping_sub(1)))
}

fn names(locator: &Locator, seen: &Observation, address: u64) -> impl Iterator<Item = String> {
    // A halted CPU stands behind its instruction, which may be the last of a function.
    let address = address.wrapping_sub((seen.cpu.is_halted && address == seen.cpu.pc).into());
    let placement = seen.stack.placements.iter().flatten().find(|&&of| locator.holds(of, address));
    let sources =
        placement.map(|of| locator.files[of.file].binary().sources(address.wrapping_sub(of.bias)));
    sources.into_iter().flatten().filter_map(|source| source.name)
}

fn functions(locator: &Locator, seen: &Observation) -> Vec<String> {
    let mut frames = addresses(seen).map(|at| Vec::from_iter(names(locator, seen, at)));
    let own = frames.next().filter(|names| !names.is_empty());
    let own = own.unwrap_or_else(|| vec![format!("{:#x}", seen.cpu.pc)]);
    let mut all = Vec::from_iter(own.into_iter().chain(frames.flatten()));
    // How a panic prints and waits says less than who has called it.
    let outermost = all.iter().rposition(|name| is_panic(name));
    all.drain(..outermost.unwrap_or(0));
    all.truncate(MOST_FUNCTIONS);
    all
}

fn is_panic(function: &str) -> bool {
    let named = function.replace("(anonymous namespace)::", "");
    let own = named.split('(').next().and_then(|path| path.rsplit("::").next());
    let own = own.unwrap_or_default().trim_start_matches('_').to_lowercase();
    function.starts_with("core::panicking::")
        || ["panic", "kpanic", "vpanic", "kernel_panic", "panic_handler", "rust_begin_unwind"]
            .contains(&&*own)
}

#[cfg(test)]
mod tests {
    use tickprof_unwind::arch::aarch64::AARCH64;
    use tickprof_unwind::{Frame, Place};

    use super::super::fake::{self, Ram};
    use super::super::guest::Guest;
    use super::*;

    /// A CPU's PC and the value in its registers, and whether it is halted and masked.
    type Seen = (u64, u64, bool, bool);
    const PARKED: Seen = (0x10, 0, true, true);

    const IN_FIRMWARE: u64 = 0x20;

    fn work(tick: u64) -> Seen {
        (0x100, tick, false, false)
    }

    /// The second at which two CPUs come to a stand in a run of ten, with ten ticks in each.
    fn since(cpus: impl Fn(u64) -> [Seen; 2], wakes: fn(u64) -> Wakes) -> Option<f64> {
        let (mut standstill, mut guest) = (Standstill::default(), Guest::new(Locator::new(vec![])));
        for tick in 0..100 {
            let seen = cpus(tick).map(|(pc, value, is_halted, is_masked)| {
                let mut frame = Frame::new(AARCH64, Place::Before(pc));
                frame.set(0, Some(value));
                let privilege =
                    if pc == IN_FIRMWARE { Privilege::Machine } else { Privilege::Kernel };
                let cpu = Cpu { is_halted, is_masked, privilege, ..fake::cpu(frame) };
                Rc::new(guest.observe(cpu, &mut Ram::default()))
            });
            standstill.add(Duration::from_millis(100 * tick), &seen, wakes(tick));
        }
        match standstill.warning(Duration::from_secs(10), &guest.locator)? {
            Warning::StandsStill { since_seconds, .. } => Some(since_seconds),
            other => panic!("{other:?}"),
        }
    }

    fn after_work(then: fn(u64) -> Seen) -> impl Fn(u64) -> [Seen; 2] {
        move |tick| [if tick < 20 { work(tick) } else { then(tick) }, PARKED]
    }

    #[test]
    fn a_spin_counts_from_its_start_and_work_beside_it_or_in_it_does_not() {
        let unknown = |_| Wakes::Unknown;
        assert_eq!(
            since(after_work(|tick| (0x200, 99 + tick % 3, false, false)), unknown),
            Some(2.0)
        );
        assert_eq!(since(after_work(work), unknown), None);
        assert_eq!(since(|tick| [(0x200, 0, false, true), work(tick)], unknown), None);
    }

    #[test]
    fn an_idle_loop_that_interrupts_leave_is_not_stuck_but_a_lock_that_has_been_taken_before_is() {
        let idle = |tick| if tick == 50 { work(tick) } else { (0x200, 0, false, false) };
        assert_eq!(since(after_work(idle), |_| Wakes::Unknown), None);
        let lock = |tick| if tick == 50 { work(tick) } else { (0x200, 0, false, true) };
        assert_eq!(since(after_work(lock), |_| Wakes::Unknown), Some(5.0));
    }

    #[test]
    fn the_firmware_s_own_interrupts_are_no_progress() {
        let lock = |tick| {
            if tick % 9 == 0 { (IN_FIRMWARE, tick, false, true) } else { (0x200, 0, false, true) }
        };
        assert_eq!(since(after_work(lock), |_| Wakes::Unknown), Some(2.0));
    }

    #[test]
    fn a_halt_counts_only_if_nothing_is_known_to_wake_it() {
        let halted = after_work(|_| (0x200, 0, true, true));
        assert_eq!(
            since(&halted, |tick| if tick > 21 { Wakes::None } else { Wakes::Unknown }),
            Some(2.0)
        );
        assert_eq!(
            since(&halted, |tick| if tick % 15 == 0 { Wakes::Some } else { Wakes::None }),
            None
        );
        assert_eq!(
            since(&halted, |tick| if tick == 30 { Wakes::Some } else { Wakes::None }),
            Some(2.0)
        );
        assert_eq!(since(&halted, |_| Wakes::Unknown), None);
    }

    #[test]
    fn a_panic_is_known_by_its_own_name() {
        let known = ["_panic", "kernel::Panic(char const*)", "core::panicking::panic_fmt"];
        assert!(known.into_iter().all(is_panic));
        assert!(is_panic("kernel::(anonymous namespace)::panic(char const*)"));
        assert!(!["should_panic::main", "panic::tests::run", "no_panic"].into_iter().any(is_panic));
    }
}
