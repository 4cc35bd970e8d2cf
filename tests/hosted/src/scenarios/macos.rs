//! A program that counts its Mach ports.

use std::ptr;

use tickprof::hosted::{self, Builder};

use super::{Outcome, scenarios};
use crate::work::{burn, join, named, spinners};

scenarios!(ports);
spinners!(busy);

fn count_ports() -> u32 {
    unsafe extern "C" {
        static mach_task_self_: u32;
        fn mach_port_names(
            task: u32,
            names: &mut *mut u32,
            name_count: &mut u32,
            kinds: &mut *mut u32,
            kind_count: &mut u32,
        ) -> i32;
    }
    let (mut names, mut kinds, mut count) = (ptr::null_mut(), ptr::null_mut(), 0);
    // SAFETY: all four are valid to write. The two arrays are left to the end of the process.
    let result =
        unsafe { mach_port_names(mach_task_self_, &mut names, &mut count, &mut kinds, &mut 0) };
    assert_eq!(result, 0);
    count
}

fn ports(_: &[String]) -> Outcome {
    println!("before={}", count_ports());
    Builder::new().init()?;
    (0..200).for_each(|_| join(named("brief", || burn(15, busy))));
    hosted::finish()?;
    println!("after={}", count_ports());
    Ok(())
}
