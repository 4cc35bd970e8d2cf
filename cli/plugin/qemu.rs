//! The few functions of QEMU's that the plugin calls.
//!
//! They are looked up by name, since each version lacks some. Callbacks whose arguments differ between
//! versions take none here.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// For `dlsym`: wherever the program has it.
const ANYWHERE: isize = if cfg!(target_os = "linux") { 0 } else { -2 };
/// A callback reads no register, an inline operation adds, and a load counts as a store does.
pub const NO_REGISTERS: c_int = 0;
pub const ADD: c_int = 0;
pub const ANY_ACCESS: c_int = 3;

/// One of QEMU's blocks or instructions, while it is being translated, or something else of QEMU's.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(pub *mut c_void);

/// A word that QEMU keeps for each CPU.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PerCpu {
    pub scoreboard: usize,
    pub offset: usize,
}

#[repr(C)]
pub struct Info {
    target: *const c_char,
    oldest_interface: c_int,
    pub interface: c_int,
    is_system: bool,
    pub machine: Machine,
}

#[repr(C)]
pub struct Machine {
    cpus: c_int,
    pub most_cpus: c_int,
}

pub type OnRun = extern "C" fn(cpu: c_uint, data: usize);
pub type OnAccess = extern "C" fn(cpu: c_uint, access: u32, address: u64, data: usize);

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        /// # Safety
        ///
        /// This version of QEMU must have it, and any handle must be one that it has just given.
        pub unsafe fn $name($($argument: $type),*) $(-> $result)? {
            static ADDRESS: OnceLock<usize> = OnceLock::new();
            let address = *ADDRESS.get_or_init(|| find(concat!("qemu_plugin_", stringify!($name), "\0")));
            // SAFETY: that is its type, by QEMU's manual. Arguments that a version lacks are ignored.
            unsafe {
                std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) $(-> $result)?>(address)($($argument),*)
            }
        }
    )*};
}

fn find(name: &str) -> usize {
    let name = CStr::from_bytes_with_nul(name.as_bytes()).expect("the macro ends it");
    // SAFETY: the name ends in a zero.
    let address = unsafe { dlsym(ANYWHERE as *mut c_void, name.as_ptr()) };
    assert!(!address.is_null(), "this QEMU has no {name:?}, so tickprof cannot count in it");
    address as usize
}

functions! {
    register_vcpu_tb_trans_cb(id: u64, callback: extern "C" fn(usize, usize), data: usize);
    register_vcpu_init_cb(id: u64, callback: extern "C" fn(), data: usize);
    register_flush_cb(id: u64, callback: extern "C" fn(), data: usize);
    register_atexit_cb(id: u64, callback: extern "C" fn(), data: usize);

    tb_n_insns(block: Handle) -> usize;
    tb_get_insn(block: Handle, index: usize) -> Handle;
    insn_vaddr(instruction: Handle) -> u64;
    insn_size(instruction: Handle) -> usize;
    insn_haddr(instruction: Handle) -> *const u8;
    // Before version 3 of the interface it returns the bytes, and from then on it copies them.
    insn_data(instruction: Handle, copy: *mut u8, length: usize) -> *const u8;

    register_vcpu_tb_exec_cb(block: Handle, callback: OnRun, flags: c_int, data: usize);
    register_vcpu_insn_exec_cb(instruction: Handle, callback: OnRun, flags: c_int, data: usize);
    register_vcpu_mem_cb(instruction: Handle, callback: OnAccess, flags: c_int, kinds: c_int, data: usize);
    mem_is_store(access: u32) -> bool;
    get_hwaddr(access: u32, address: u64) -> Handle;
    hwaddr_is_io(place: Handle) -> bool;
    hwaddr_phys_addr(place: Handle) -> u64;
    hwaddr_device_name(place: Handle) -> *const c_char;

    // Version 1 of the interface alone has these.
    register_vcpu_insn_exec_inline(instruction: Handle, operation: c_int, word: usize, value: u64);
    register_vcpu_mem_inline(instruction: Handle, kinds: c_int, operation: c_int, word: usize, value: u64);

    // All later ones have these.
    scoreboard_new(bytes: usize) -> usize;
    scoreboard_find(scoreboard: usize, cpu: c_uint) -> usize;
    register_vcpu_insn_exec_inline_per_vcpu(instruction: Handle, operation: c_int, word: PerCpu, value: u64);
    register_vcpu_mem_inline_per_vcpu(instruction: Handle, kinds: c_int, operation: c_int, word: PerCpu, value: u64);
}
