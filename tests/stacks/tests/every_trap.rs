//! At every instruction of a kernel that takes system calls, faults and nested interrupts, its entry and
//! exit code included, the stack is the true one or is marked as cut.

use std::collections::BTreeMap;
use std::path::Path;

use object::{Object, ObjectSymbol};
use stacks::{Machine, Unwound};
use tickprof::format::Architecture;
use tickprof_unwind::arch::{Cpu, CpuModel, Privilege, aarch64, riscv, x86};
use tickprof_unwind::code::{Control, Text};
use tickprof_unwind::trap::{End, Kind, Traps};
use tickprof_unwind::{Memory, Place, Unwinder};
use xtask::arch::Arch;
use xtask::guest::{self, CODE_ALONE, EH_FRAME, FRAME_POINTERS};

type Board = (Arch, Architecture, &'static CpuModel);

const X86_64: Board = (Arch::X86_64, Architecture::X86_64, x86::X86_64_CPU);
const I386: Board = (Arch::I386, Architecture::I386, x86::I386_CPU);
const AARCH64: Board = (Arch::Aarch64, Architecture::Aarch64, aarch64::AARCH64_CPU);
const RISCV64: Board = (Arch::Riscv64, Architecture::Riscv64, riscv::RISCV64_CPU);
const RISCV32: Board = (Arch::Riscv32, Architecture::Riscv32, riscv::RISCV32_CPU);

/// All kinds of trap leave through these, so the kind may be open there.
const SHARED_EXITS: [&str; 3] = ["back_to_program", "leave", "way_out"];

/// What lies between two frames, and the outer one's address.
#[derive(Clone, Copy, Debug)]
enum Link {
    Call(u64),
    Trap(Kind, u64),
}

impl Link {
    /// A handler moves the address past the instruction that has trapped. A kind need not be known.
    fn is(self, truth: Self) -> bool {
        match (self, truth) {
            (Self::Call(found), Self::Call(real)) => found == real,
            (Self::Trap(found, at), Self::Trap(real, from)) => {
                let most = if real == Kind::Interrupt { 0 } else { 4 };
                [real, Kind::Unknown].contains(&found) && at.wrapping_sub(from) <= most
            }
            _ => false,
        }
    }
}

fn symbols(path: &Path) -> BTreeMap<String, u64> {
    let bytes = std::fs::read(path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    file.symbols().map(|symbol| (symbol.name().unwrap().to_owned(), symbol.address())).collect()
}

/// From the innermost, and how it ends.
fn unwind(
    traps: &mut Traps,
    machine: &Machine,
    cpu: &Cpu,
    [kernel, program]: [&Unwound; 2],
) -> (Vec<Link>, End) {
    let (mut walk, mut links) = (traps.start(cpu).unwrap(), Vec::new());
    loop {
        let code = if walk.privilege == Privilege::User { program } else { kernel };
        let step =
            traps.step(&mut Unwinder { code, stack: machine, cut_copy: None }, machine, &mut walk);
        links.push(match (step, walk.frame().place) {
            (Err(end), _) => return (links, end),
            (Ok(Some(kind)), place) => Link::Trap(kind, place.pc()),
            (Ok(None), Place::Before(pc) | Place::Returning(pc)) => Link::Call(pc),
        });
        assert!(links.len() < 100, "{links:x?}");
    }
}

/// Steps through one round of the program. Only in `leave` may a stack be cut.
fn check(board: Board, flags: &str) {
    let folder = tempfile::tempdir().unwrap();
    let paths = guest::with_traps(board.0, &format!("-DSTIRS=1 {flags}"), folder.path()).unwrap();
    let (files, [in_kernel, in_program]) =
        (paths.clone().map(|of| Unwound::of(&of)), paths.clone().map(|of| symbols(&of)));
    let machine = Machine::run_to(board, &paths[0], in_program["_start"]);
    let is_at =
        |name: &str, pc: u64| [&in_kernel, &in_program].iter().any(|of| of.get(name) == Some(&pc));
    let (mut traps, mut truth, mut seen) = (Traps::default(), Vec::new(), Vec::new());
    let (mut faults, mut cut, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    let (mut cpu, mut latest) = (machine.cpu(), 0);
    while cpu.pc != in_kernel["yield"] {
        if let (Some(system), Some(&table)) = (&mut cpu.system, in_kernel.get("gates")) {
            system.set_vectors(table);
        }
        let (frame, before) = (cpu.frame.unwrap(), cpu.pc);
        let instruction = Text::new(frame.arch, &machine).decode(before).unwrap();
        let function = files[usize::from(cpu.privilege == Privilege::User)].function_at(before);
        let (found, end) = unwind(&mut traps, &machine, &cpu, [&files[0], &files[1]]);
        let is_start_of = |truth: &[Link]| {
            let is_whole = end == End::Root;
            let agrees = found.iter().zip(truth.iter().rev()).all(|(found, &real)| found.is(real));
            agrees && if is_whole { found.len() == truth.len() } else { found.len() < truth.len() }
        };
        let trap = truth.iter().rposition(|link| matches!(link, Link::Trap(..))).unwrap_or(0);
        let place = format!("{function} at {before:x}");
        if !(is_start_of(&truth) || (function == "leave" && is_start_of(&truth[..=trap]))) {
            faults.push(format!(
                "{place}: {found:x?} {end:?}, for {:x?}",
                Vec::from_iter(truth.iter().rev())
            ));
        }
        // On RISC-V only a register has the kind, until the next trap.
        let may_be_open = |index: usize| frame.arch.name.starts_with("riscv") && index != latest;
        let mut places = found.iter().zip((0..truth.len()).rev());
        let is_unknown = places.any(|(link, index)| {
            matches!(link, Link::Trap(Kind::Unknown, _)) && !may_be_open(index)
        });
        unknown.extend((is_unknown && !SHARED_EXITS.contains(&function)).then(|| place.clone()));
        cut.extend((end != End::Root && function != "leave").then(|| format!("{place}: {end:?}")));

        // QEMU ends a step early when one of its timers is due.
        while cpu.pc == before {
            machine.step();
            cpu = machine.cpu();
        }
        let next = before + u64::from(instruction.length);
        if in_kernel.iter().any(|(name, &at)| name.starts_with("vector_") && at == cpu.pc) {
            let kind = match cpu.privilege {
                Privilege::Machine => Kind::FirmwareCall,
                _ if is_at("at_call", before) => Kind::SystemCall,
                _ if is_at("at_fault", before) => Kind::Fault,
                _ => Kind::Interrupt,
            };
            latest = truth.len();
            truth.push(Link::Trap(kind, before));
            seen.push((kind, truth.iter().filter(|link| matches!(link, Link::Trap(..))).count()));
            continue;
        }
        match instruction.control {
            Control::Call(_) | Control::Borrow(_) => truth.push(Link::Call(next)),
            Control::ReturnFromTrap => truth.truncate(trap),
            _ if matches!(truth.last(), Some(&Link::Call(to)) if to == cpu.pc) => _ = truth.pop(),
            _ => {}
        }
        assert!(
            seen.len() < 20 && machine.read(cpu.pc, &mut [0]) == 1,
            "the guest has gone astray"
        );
    }
    assert!(faults.is_empty(), "{flags}:\n{}", faults[..faults.len().min(5)].join("\n"));
    assert!(cut.is_empty() && unknown.is_empty(), "{flags}: {cut:?} {unknown:?}");
    let wanted = [(Kind::Fault, 1), (Kind::Fault, 2), (Kind::Interrupt, 1), (Kind::Interrupt, 3)];
    assert!(wanted.iter().all(|of| seen.contains(of)), "{seen:?}");
}

#[test]
fn x86_64() {
    check(X86_64, EH_FRAME);
    check(X86_64, FRAME_POINTERS);
}

#[test]
fn i386() {
    check(I386, &format!("{CODE_ALONE} -fpie"));
    check(I386, &format!("{FRAME_POINTERS} -DONE_WAY"));
}

#[test]
fn aarch64() {
    check(AARCH64, EH_FRAME);
    check(AARCH64, CODE_ALONE);
}

#[test]
fn riscv64() {
    check(RISCV64, CODE_ALONE);
    check(RISCV64, &format!("{EH_FRAME} -msave-restore"));
}

#[test]
fn riscv32() {
    check(RISCV32, FRAME_POINTERS);
    check(RISCV32, &format!("{CODE_ALONE} -msave-restore"));
}
