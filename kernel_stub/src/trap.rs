//! What happens on a trap, once the architecture has said which kind it is.

use crate::arch::TrapFrame;
use crate::paging::Access;
use crate::{scheduler, timer, user};

pub enum Trap {
    Timer,
    /// A user program's system call, or a kernel thread's wish to reschedule.
    Call,
    /// With the architecture's code for it.
    Fault(usize),
}

pub fn handle(trap: Trap, frame: &mut TrapFrame) {
    match trap {
        Trap::Timer => timer::on_interrupt(frame),
        Trap::Call if frame.access() == Access::User => user::system_call(frame),
        Trap::Call => {}
        Trap::Fault(cause) => panic!("fault {cause:#x} at {:#x}", frame.pc()),
    }
    scheduler::switch(frame);
}
