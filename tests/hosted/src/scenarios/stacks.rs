//! Programs whose stacks have a known shape.

use std::hint::black_box;
use std::{env, fs};

use libloading::Library;
use tickprof::hosted::Builder;

use super::{Outcome, scenarios};
use crate::work::{spin, until_stopped};

scenarios!(
    frameless_leaf,
    deep_stack,
    through_the_c_library,
    plugins,
    c_functions,
    reinstalled_library
);

#[inline(never)]
fn function_a(steps: u64) -> u64 {
    black_box(function_b(steps)) + 1
}

#[inline(never)]
fn function_b(steps: u64) -> u64 {
    black_box(spin(steps)) + 2
}

/// The calls are short, so that many samples fall in a prologue or an epilogue.
fn frameless_leaf(_: &[String]) -> Outcome {
    Builder::new().stop_after(2000).init()?;
    until_stopped(|| (0..100_000).for_each(|step| _ = black_box(function_a(black_box(step % 4)))));
    Ok(())
}

#[inline(never)]
fn descend(depth: u32) -> u64 {
    if depth == 0 {
        spin(black_box(20_000_000))
    } else {
        black_box(descend(black_box(depth - 1))) + 1
    }
}

fn deep_stack(arguments: &[String]) -> Outcome {
    let mut builder = Builder::new().stop_after(200).stack_kib(arguments[1].parse()?);
    if let Some(depth) = arguments.get(2) {
        builder = builder.store(tickprof::Store::Counted).depth(depth.parse()?);
    }
    builder.init()?;
    let depth = arguments[0].parse()?;
    until_stopped(|| _ = black_box(descend(depth)));
    Ok(())
}

fn through_the_c_library(_: &[String]) -> Outcome {
    unsafe extern "C" {
        fn qsort(
            items: *mut u64,
            count: usize,
            size: usize,
            order: extern "C" fn(&u64, &u64) -> i32,
        );
    }
    extern "C" fn compare_slowly(a: &u64, b: &u64) -> i32 {
        black_box(spin(black_box(500)));
        a.cmp(b) as i32
    }
    #[inline(never)]
    fn sort_in_c() {
        let mut items: Vec<u64> = (0..2000).map(spin).collect();
        // SAFETY: the count and size are those of `items`.
        unsafe { qsort(items.as_mut_ptr(), items.len(), 8, compare_slowly) };
        assert!(items.is_sorted());
    }
    Builder::new().stop_after(500).init()?;
    until_stopped(sort_in_c);
    Ok(())
}

#[inline(always)]
pub fn run_plugin(path: &str, steps: u64) -> usize {
    // SAFETY: the library is the tests' own, and its function has this type.
    unsafe {
        let library = Library::new(path).expect("the plugin loads");
        let entry =
            *library.get::<extern "C" fn(u64) -> u64>(b"plugin_entry").expect("it has its entry");
        black_box(entry(steps));
        entry as usize
    }
}

#[inline(never)]
fn call_red(path: &str, steps: u64) -> usize {
    black_box(("red", run_plugin(path, steps))).1
}

#[inline(never)]
fn call_tan(path: &str, steps: u64) -> usize {
    black_box(("tan", run_plugin(path, steps))).1
}

fn plugins(arguments: &[String]) -> Outcome {
    Builder::new().stop_after(3000).init()?;
    let mut shared_address = 0;
    let mut lengths = [30_000_000, 20_000, 300_000, 20_000, 3_000_000, 20_000].into_iter().cycle();
    until_stopped(|| {
        let steps = lengths.next().expect("they go round");
        shared_address +=
            usize::from(call_red(&arguments[0], steps) == call_tan(&arguments[1], steps));
    });
    println!("shared_address={shared_address}");
    Ok(())
}

#[inline(never)]
fn call_c_function(library: &Library, name: &str) {
    // SAFETY: the library is the tests' own, and its functions have this type.
    let function = unsafe { library.get::<extern "C" fn(usize)>(name.as_bytes()) };
    function.expect("the library has the function")(2_000_000);
    black_box(name);
}

fn profile_c_functions(library: Library, names: &[impl AsRef<str>]) -> Outcome {
    Builder::new().stop_after(100 * names.len()).init()?;
    until_stopped(|| names.iter().for_each(|name| call_c_function(&library, name.as_ref())));
    // Samples from just before an unloading are in doubt.
    Ok(tickprof::hosted::finish()?)
}

/// Takes a library, and the functions to call in it.
fn c_functions(arguments: &[String]) -> Outcome {
    // SAFETY: the library is the tests' own.
    let library = unsafe { Library::new(&arguments[0]) }?;
    profile_c_functions(library, &arguments[1..])
}

/// Takes a folder, and a library's path from there.
fn reinstalled_library(arguments: &[String]) -> Outcome {
    let home = env::current_dir()?;
    env::set_current_dir(&arguments[0])?;
    // SAFETY: the library is the tests' own.
    let library = unsafe { Library::new(&arguments[1]) }?;
    fs::copy(&arguments[1], "new")?;
    fs::rename("new", &arguments[1])?;
    env::set_current_dir(home)?;
    profile_c_functions(library, &["outermost"])
}
