//! Carrying out instructions on paper. Nothing is written to the machine.
//!
//! Every way through a function leaves it with the same stack and saved registers. So a branch that
//! cannot be decided goes to the nearer way out, and a call is taken to keep what its convention says.

use super::graph::{Graph, Id, Node, Source};
use super::model::{
    CONDITION, LEVEL, Operand, Operation, REGISTERS, Space, System, TABLES, TARGET, TEMPORARY,
    TrapModel,
};
use crate::code::{Control, Target};
use crate::{Arch, Frame, Place};

/// The most instructions in a run, and in one call that it enters.
const MOST_STEPS: u32 = 6000;
const MOST_IN_CALL: u32 = 1500;
/// The most that a handler's own frame takes of its stack.
pub(super) const LARGEST_FRAME: u64 = 2048;

/// A number, or something unknown plus a number. So an unknown stack can still be pushed and popped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Value {
    /// 0 for none. That of what a register held at the start is its number, plus 1.
    pub(super) symbol: u32,
    pub(super) offset: u64,
}

impl Value {
    pub(super) fn original(register: u8) -> Self {
        Self { symbol: u32::from(register) + 1, offset: 0 }
    }

    pub fn of(number: u64) -> Self {
        Self { symbol: 0, offset: number }
    }

    pub fn known(self) -> Option<u64> {
        (self.symbol == 0).then_some(self.offset)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub address: Value,
    pub bytes: u8,
    pub value: Value,
}

/// Why a run has come to rest.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rest {
    Returned(u64),
    /// By a computed jump, or into the function that was waited for.
    Jumped(u64),
    /// It stands at this return from a trap, whose operations are done.
    AtTrapReturn(Id),
}

/// A call that has been entered, and how to take it back.
struct Entered {
    call: Id,
    registers: [Value; REGISTERS],
    stores: usize,
    last_step: u32,
}

pub(crate) struct Run<'a> {
    pub arch: &'static Arch,
    model: &'static TrapModel,
    /// `None` in a run that holds for any memory.
    space: Option<&'a dyn Space>,
    pub(super) registers: [Value; REGISTERS],
    pub(super) stores: Vec<Stored>,
    symbols: u32,
    /// Unknown values, each with two whose exclusive or it is.
    xors: Vec<[Value; 3]>,
    steps: u32,
    /// Whether it runs the functions that are called, where all their branches can be decided.
    pub(super) enters_calls: bool,
    /// A function at whose start it comes to rest.
    pub(super) awaited: Option<u64>,
    pub(super) has_set_held_pc: bool,
    /// The register that holds the interrupted address, and what it held at the start.
    held_pc: Option<u8>,
    first_held_pc: Option<u64>,
}

impl<'a> Run<'a> {
    /// One in which nothing is known but the level.
    pub(super) fn blank(arch: &'static Arch, system: &System) -> Self {
        let mut registers = std::array::from_fn(|register| Value::original(register as u8));
        registers[usize::from(LEVEL)] = Value::of(system.level());
        Self {
            arch,
            model: system.model,
            space: None,
            registers,
            stores: Vec::new(),
            symbols: REGISTERS as u32,
            xors: Vec::new(),
            steps: 0,
            enters_calls: false,
            awaited: None,
            has_set_held_pc: false,
            held_pc: system.held().pc,
            first_held_pc: system.held().pc.and_then(|pc| system.get(pc)),
        }
    }

    pub(super) fn new(frame: &Frame, system: &System, space: &'a dyn Space) -> Self {
        let mut run = Self { space: Some(space), ..Self::blank(frame.arch, system) };
        for register in 0..REGISTERS as u8 {
            let value = if register < 32 { frame.get(register).ok() } else { system.get(register) };
            value.into_iter().for_each(|of| run.registers[usize::from(register)] = Value::of(of));
        }
        if frame.place.is_calling() {
            run.pass_call();
        }
        space.use_tables(system.tables());
        run
    }

    pub fn get(&self, register: u8) -> Value {
        self.registers[usize::from(register)]
    }

    pub fn known(&self, register: u8) -> Option<u64> {
        self.get(register).known()
    }

    pub fn set(&mut self, register: u8, value: Value) {
        self.registers[usize::from(register)] = self.plus(value, 0);
        self.has_set_held_pc |= Some(register) == self.held_pc;
        if (TABLES..TABLES + 4).contains(&register) {
            self.apply_tables();
        }
    }

    /// Tables that are not known are taken to map the kernel as those before did.
    fn apply_tables(&self) {
        let tables = [0, 1, 2, 3].map(|index| self.known(TABLES + index));
        if let (Some(space), [Some(a), Some(b), Some(c), Some(d)]) = (self.space, tables) {
            space.use_tables([a, b, c, d]);
        }
    }

    pub fn plus(&self, value: Value, offset: i64) -> Value {
        Value { offset: self.arch.add(value.offset, offset), ..value }
    }

    pub fn unknown(&mut self) -> Value {
        self.symbols += 1;
        Value { symbol: self.symbols, offset: 0 }
    }

    pub fn load(&mut self, address: Value, bytes: u8) -> Value {
        let overlaps = |stored: &&Stored| {
            let distance = address.offset.wrapping_sub(stored.address.offset) as i64;
            stored.address.symbol == address.symbol
                && (1 - i64::from(bytes)..stored.bytes.into()).contains(&distance)
        };
        let number = match self.stores.iter().rev().find(overlaps) {
            Some(stored) if stored.address != address || stored.bytes < bytes => None,
            Some(stored) if u64::from(bytes) == self.arch.word => return stored.value,
            Some(stored) => stored.value.known().map(|of| of & u64::MAX >> (64 - 8 * bytes)),
            None => self.space.zip(address.known()).and_then(|(of, at)| of.word(at, bytes.into())),
        };
        number.map_or_else(|| self.unknown(), Value::of)
    }

    /// The word at `index` from the stack pointer.
    pub fn on_stack(&mut self, index: u64) -> Value {
        let address = self.plus(self.get(self.arch.sp), (index * self.arch.word) as i64);
        self.load(address, self.arch.word as u8)
    }

    fn value(&mut self, operand: Operand, offset: i64) -> Value {
        let value = match operand {
            Operand::Register(register) => self.get(register),
            Operand::Constant(number) => Value::of(number as u64),
            Operand::Unknown => self.unknown(),
        };
        self.plus(value, offset)
    }

    fn xor(&mut self, left: Operand, right: Operand) -> Value {
        let (left, right): (Value, Value) = (self.value(left, 0), self.value(right, 0));
        let known = left.known().zip(right.known()).map(|(a, b)| Value::of(a ^ b));
        let undone = || self.xors.iter().find(|of| of[0] == left && of[2] == right).map(|of| of[1]);
        known.or_else(undone).unwrap_or_else(|| {
            let result: Value = self.unknown();
            self.xors.push([result, left, right]);
            result
        })
    }

    pub(super) fn carry_out(&mut self, node: &Node) {
        if !node.control.is_plain() {
            let unknown = self.unknown();
            self.registers[usize::from(CONDITION)..=usize::from(TARGET)].fill(unknown);
            self.registers[usize::from(TEMPORARY)] = Value::of(0);
        }
        for &operation in &node.operations {
            let (to, value) = match operation {
                Operation::Add { to, from, offset } => (to, self.value(from, offset)),
                Operation::Compute { to, left, right, by } => {
                    let both = self.value(left, 0).known().zip(self.value(right, 0).known());
                    (to, both.map_or_else(|| self.unknown(), |(a, b)| Value::of(by(a, b))))
                }
                Operation::Xor { to, left, right } => (to, self.xor(left, right)),
                Operation::Load { to, base, offset, bytes } => {
                    let address = self.value(base, offset);
                    (to, self.load(address, bytes))
                }
                Operation::Store { from, base, offset, bytes } => {
                    let (value, address) = (self.value(from, 0), self.value(base, offset));
                    self.stores.push(Stored { address, bytes, value });
                    continue;
                }
                Operation::Special(operation) => {
                    operation(self);
                    continue;
                }
            };
            self.set(to, value);
        }
    }

    /// Forgets what a call need not keep.
    pub(super) fn pass_call(&mut self) {
        let Self { arch, model, .. } = *self;
        for register in (0..arch.registers).filter(|&register| register != arch.sp) {
            if !arch.saved[1..].contains(&register) && !model.fixed.contains(&register) {
                self.registers[usize::from(register)] = self.unknown();
            }
        }
    }

    /// Whether `value` is the interrupted address, or that of the instruction after it.
    fn is_held_pc(&self, value: Value) -> bool {
        value.known().zip(self.first_held_pc).is_some_and(|(value, pc)| value.wrapping_sub(pc) <= 4)
    }

    /// Whether it has put the interrupted address where a call said that it has stepped over. It would
    /// then have read back that of an earlier trap.
    pub(super) fn has_mislaid_pc(&self) -> bool {
        self.stores.iter().any(|of| of.address.known().is_none() && self.is_held_pc(of.value))
    }

    /// A call is entered for its answer. What else it does, such as to choose another process, has not
    /// happened yet.
    fn keep_only_results(&mut self, first_store: usize) {
        let (sp, mut stores) = (self.get(self.arch.sp), self.stores.split_off(first_store));
        let is_in_frame =
            |at: Value| at.symbol == sp.symbol && at.offset.wrapping_sub(sp.offset) < LARGEST_FRAME;
        stores.retain(|stored| is_in_frame(stored.address) || self.is_held_pc(stored.value));
        self.stores.append(&mut stores);
    }

    fn make_call(&mut self, call: &Node) {
        let (arch, address) = (self.arch, Value::of(call.end));
        if arch.has_link {
            return self.set(arch.return_address, address);
        }
        self.set(arch.sp, self.plus(self.get(arch.sp), -arch.pushed_by_call()));
        self.stores.push(Stored {
            address: self.get(arch.sp),
            bytes: arch.word as u8,
            value: address,
        });
    }

    fn make_return(&mut self) -> Option<u64> {
        let arch = self.arch;
        let address = if arch.has_link { self.get(arch.return_address) } else { self.on_stack(0) };
        self.set(arch.sp, self.plus(self.get(arch.sp), arch.pushed_by_call()));
        Some(address.known()? & !arch.mode_bits)
    }

    fn destination(&self, target: Target) -> Option<u64> {
        let address = match target {
            Target::Address(address) => Some(address),
            Target::Register(register, offset) => {
                self.plus(self.get(register), offset.into()).known()
            }
            Target::Slot(_) | Target::InTable(_) | Target::Computed => self.known(TARGET),
        };
        Some(address? & !self.arch.mode_bits)
    }

    /// Runs from `start` until the function is left. `None` if the way is lost.
    pub(super) fn go(
        &mut self,
        graph: &mut Graph,
        source: &mut Source<'_>,
        start: u64,
    ) -> Option<Rest> {
        let (mut entered, mut decided) = (Vec::<Entered>::new(), Vec::new());
        // Where shared instructions come back to.
        let mut borrower = None;
        let mut at = graph.at(source, start);
        loop {
            self.steps += 1;
            if entered.first().is_some_and(|call| self.steps > call.last_step) {
                entered.truncate(1);
                at = None;
            }
            let Some(id) = at.filter(|_| self.steps < MOST_STEPS) else {
                // The call is stepped over after all.
                let Entered { call, registers, stores, .. } = entered.pop()?;
                self.registers = registers;
                self.stores.truncate(stores);
                self.apply_tables();
                self.pass_call();
                at = graph[call].next;
                continue;
            };
            let node = &graph[id];
            if Some(node.address) == self.awaited {
                return Some(Rest::Jumped(node.address));
            }
            self.carry_out(node);
            let Node { next, target, end, .. } = *node;
            at = match node.control {
                Control::Branch(_) => {
                    let truth = self.known(CONDITION).map(|is| if is != 0 { target } else { next });
                    // What has been stepped over may have been the only way out of a loop.
                    let is_loop = entered.is_empty() && decided.contains(&id);
                    decided.extend((entered.is_empty() && !is_loop).then_some(id));
                    match truth.flatten() {
                        None if !entered.is_empty() => None,
                        Some(side) if graph[side].has_way_out() && !is_loop => Some(side),
                        side => graph.nearer(id).or(side),
                    }
                }
                Control::Call(_) if target.is_some() => {
                    self.make_call(node);
                    target
                }
                Control::Call(to) => match self.destination(to).filter(|_| self.enters_calls) {
                    Some(callee) => {
                        let (stores, last_step) = (self.stores.len(), self.steps + MOST_IN_CALL);
                        entered.push(Entered {
                            call: id,
                            registers: self.registers,
                            stores,
                            last_step,
                        });
                        self.make_call(node);
                        graph.at(source, callee)
                    }
                    None => {
                        self.pass_call();
                        next
                    }
                },
                Control::Borrow(to) => {
                    borrower = Some(end);
                    let to = self.destination(to);
                    self.model
                        .borrows_by
                        .into_iter()
                        .for_each(|link| self.set(link, Value::of(end)));
                    to.and_then(|to| graph.at(source, to))
                }
                Control::Jump(Target::Address(_)) => target,
                Control::Jump(to) => match self.destination(to) {
                    Some(to) if entered.is_empty() && borrower != Some(to) => {
                        return Some(Rest::Jumped(to));
                    }
                    to => to.and_then(|to| graph.at(source, to)),
                },
                Control::Return => match (self.make_return(), entered.last()) {
                    (address, None) => return address.map(Rest::Returned),
                    // Otherwise it has gone over to another thread.
                    (address, Some(&Entered { call, ref registers, .. }))
                        if address == Some(graph[call].end)
                            && registers[usize::from(self.arch.sp)] == self.get(self.arch.sp) =>
                    {
                        let first_store = entered.pop()?.stores;
                        if entered.is_empty() {
                            self.keep_only_results(first_store);
                        }
                        graph[call].next
                    }
                    _ => None,
                },
                Control::ReturnFromTrap => return Some(Rest::AtTrapReturn(id)),
                _ => next,
            };
        }
    }

    /// As [`Self::go`], and on past computed jumps.
    pub(super) fn leave(
        &mut self,
        graph: &mut Graph,
        source: &mut Source<'_>,
        mut start: u64,
    ) -> Option<Rest> {
        loop {
            match self.go(graph, source, start)? {
                Rest::Jumped(to) if Some(to) != self.awaited => start = to,
                rest => return Some(rest),
            }
        }
    }

    pub(super) fn frame(&self, place: Place) -> Frame {
        let mut frame = Frame::new(self.arch, place);
        let general = self.arch.registers - u8::from(!self.arch.has_link);
        (0..general).for_each(|register| frame.set(register, self.known(register)));
        frame
    }

    /// Tables that are not known stay as they were `before`.
    pub(super) fn system(&self, before: &System) -> System {
        let mut system = *before;
        for register in LEVEL..REGISTERS as u8 {
            let kept = before.get(register).filter(|_| (TABLES..TABLES + 4).contains(&register));
            system.set(register, self.known(register).or(kept));
        }
        system
    }
}
