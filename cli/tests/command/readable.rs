//! Short names, folded plumbing and hidden frames.

use tickprof::format::{Flags, Module, Record, System};

use crate::support::{Dump, Folder, assert_has, bytes, fill, list, rows};

const PUSH: &str = "alloc::vec::Vec<app::Token,A>::push";
const AREA: &str = "geo::shapes::Ring<float>::area(geo::Units const&) const";

fn named() -> Folder {
    let dump = Dump::new()
        .add(&format!("main > {PUSH}"), 400)
        .add(&format!("main > {AREA}"), 300)
        .add("main > app::net::Conn::read", 200)
        .add("main > app::db::Conn::read", 100);
    Folder::of(&dump).and("old", Dump::new().add("main", 77).text())
}

#[test]
fn names_are_short_in_text_and_flame_graphs_unless_two_would_look_alike() {
    let folder = named();
    let short = ["Vec::push", "Ring::area", "net::Conn::read", "db::Conn::read"];
    for command in
        ["report log", "report log --tree", "report log --by line", "report log --calls main"]
            .into_iter()
            .chain(["diff old log"])
    {
        let text = folder.run(command);
        assert_has(&text, &short.map(|name| format!(" {name}\n")).each_ref().map(String::as_str));
        assert_has(&folder.run(&format!("{command} --full-names")), &[PUSH, AREA]);
    }
    assert_has(&folder.run("report log --limit 3"), &["  Conn::read\n"]);
    let svg = folder.run("export log --format svg");
    assert_has(&svg, &[">Vec::push</text>", "<title>alloc::vec::Vec&lt;app::Token,A&gt;::push ("]);
    assert_has(&folder.run("export log --format svg --full-names"), &["A&gt;::push</text>"]);
}

#[test]
fn names_are_whole_in_json_and_the_other_exports() {
    let row = named().json("report log")["groups"][0]["rows"][0].take();
    assert_eq!([&row["name"], &row["label"]], [PUSH; 2]);
    for format in ["folded", "firefox"] {
        assert_has(&named().run(&format!("export log --format {format}")), &[PUSH, AREA]);
    }
}

#[test]
fn a_name_as_shown_chooses_its_function() {
    let folder = named();
    let calls = folder.json("report log --calls Vec::push");
    assert_eq!(calls["groups"][0]["function"]["name"], PUSH);
    assert_eq!(folder.folded("--focus Ring::area"), [format!("main;{AREA} 300")]);
    assert_eq!(folder.folded("--focus ^Vec::"), [format!("main;{PUSH} 400")]);
}

fn tree(folder: &Folder, options: &str) -> Vec<String> {
    let report = folder.json(format!("report log --tree {options}").trim_end());
    let names = list(&report["groups"][0]["rows"]).iter().map(|row| row["name"].as_str().unwrap());
    names.map(String::from).collect()
}

#[test]
fn trees_and_flame_graphs_fold_plumbing_and_direct_recursion() {
    let stacks = [
        "_start > __libc_start_main@@GLIBC_2.34 > main > std::rt::lang_start_internal \
         > std::panicking::try::do_call > std::rt::lang_start::{{closure}} \
         > std::sys::backtrace::__rust_begin_short_backtrace > app::main > walk > walk > walk > leaf",
        "clone3 > start_thread > std::sys::pal::unix::thread::Thread::new::thread_start \
         > <alloc::boxed::Box<F,A> as core::ops::function::FnOnce<Args>>::call_once \
         > core::ops::function::FnOnce::call_once{{vtable.shim}} > app::main \
         > tokio::runtime::task::harness::Harness<T,S>::poll > std::panic::catch_unwind > walk \
         > <core::pin::Pin<P> as core::future::future::Future>::poll > walk > leaf",
        "execute_native_thread_routine > std::thread::_State_impl<F>::_M_run() > app::main > walk \
         > std::_Function_handler<void (), F>::_M_invoke(std::_Any_data const&) > leaf",
    ];
    for stack in stacks {
        let folder = Folder::of(&Dump::new().add(stack, 500));
        assert_eq!(tree(&folder, ""), ["app::main", "walk", "leaf"]);
        assert_eq!(folder.run("export log --format svg").matches("<g data-name").count(), 4);
        assert_eq!(folder.folded("--fold"), ["app::main;walk;leaf 500"]);
        assert_eq!(folder.folded(""), [stack.replace(" > ", ";") + " 500"]);
        assert_eq!(tree(&folder, "--show .").join(" > "), stack);
    }
    let folder = Folder::of(&Dump::new().add(stacks[0], 500));
    assert_eq!(
        tree(&folder, "--show walk --show ^_start$").join(" "),
        "_start app::main walk walk walk leaf"
    );
    assert_has(&folder.run("report log --show ^_start$"), &[" _start\n"]);
}

#[test]
fn folding_keeps_a_programs_own_main_and_all_self_time() {
    let shim = "core::ops::function::FnOnce::call_once";
    let folder = Folder::of(&Dump::new().add(&format!("_start > main > a > b > a > {shim}"), 500));
    assert_eq!(tree(&folder, ""), ["main", "a", "b", "a", shim]);
}

#[test]
fn hidden_frames_give_their_time_to_the_caller_in_every_view() {
    let folder = Folder::of(&Dump::usual());
    let table = folder.json("report log --hide lex");
    assert_eq!(rows(&table["groups"][0]["rows"]), ["parse 60 60", "render 30 30", "main 10 100"]);
    assert_eq!(folder.folded("--hide parse|render"), ["main 550", "main;lex 450"]);
    assert_eq!(folder.folded("--hide e --show lex"), ["main 550", "main;lex 450"]);
    assert_eq!(folder.folded("--focus lex --hide lex"), ["main;parse 400", "main;render 50"]);
    for command in ["export log --format svg", "export log --format firefox", "diff log log --json"]
    {
        let has = |options| folder.run(&format!("{command}{options}")).contains("\"parse\"");
        assert!(has("") && !has(" --hide parse"), "{command}");
    }
    folder.fails("report log --hide (", &["not a regular expression"]);
}

#[test]
fn colour_tells_whose_code_a_frame_is() {
    let kernel = Dump::new()
        .add("app::main > core::fmt::write", 500)
        .add("[firmware]", 100)
        .add_with("f", 400, |head| (head.pc, head.flags) = (0x99_0000, Flags::TRUNCATED));
    let library =
        Module { path: bytes("libz.so.1"), start: 1 << 30, end: 2 << 30, ..Module::default() };
    let mut program = Dump::new().add_with("f", 500, |head| head.pc = 1 << 30);
    program.header.system = System::Linux;
    let [kernel, program] = [kernel, program.record(Record::Module(library))]
        .map(|dump| Folder::of(&dump).run("export log --format svg"));
    for (svg, frame, kind) in [
        (&kernel, "app::main", "own code"),
        (&kernel, "0x990000", "kernel"),
        (&kernel, "core::fmt::write", "libraries"),
        (&kernel, "[firmware]", "markers"),
        (&kernel, "[truncated]", "markers"),
        (&program, "0x0 [libz.so.1]", "libraries"),
    ] {
        let (before, _) = svg.split_once(&format!(">{kind}</text>")).unwrap();
        let legend = fill(&before[before.rfind("<rect").unwrap()..], "<rect");
        let colour = fill(svg, &format!("<title>{frame} ("));
        assert!((0..3).all(|at| colour[at].abs_diff(legend[at]) <= 10), "{frame}: {colour:?}");
    }
}

#[test]
fn hiding_loses_no_time_and_no_marker() {
    let dump = Dump::usual().add_with("lex", 500, |head| head.flags = Flags::TRUNCATED);
    assert_eq!(Folder::of(&dump).folded("--hide ."), ["[hidden] 1000", "[truncated] 500"]);
}
