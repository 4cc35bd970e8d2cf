//! Frames that stand in nearly every profile and answer nothing.

use crate::model::name_parts::Name;
use crate::symbols::NamedFrame;

/// Parts of the paths of Rust's, C's and C++'s standard libraries.
const STANDARD_SOURCES: &[&str] =
    &["/rustc/", "/rustlib/src/rust/library/", "/usr/include/", "/include/c++/"];

const ALLOCATOR: &[&str] =
    &["tickprof::", "tickprof_", "__rust", "alloc::alloc::", "alloc::raw_vec::"];

// These lists have paths without generic arguments. Each stands for all that is inside it too, and
// one that ends in `*` for all that begin so. A C name is matched whole, since a program's own may
// begin alike.

const START_UP: &str = "
    _start _start_c __libc_start_main __libc_start_main_impl __libc_start_call_main
    libc_start_main_stage2 clone3 __clone __clone3 __GI___clone __GI___clone3 start_thread
    thread_start _pthread_start BaseThreadInitThunk RtlUserThreadStart mainCRTStartup
    __tmainCRTStartup __scrt_common_main_seh
    std::sys::backtrace::__rust_begin* std::sys_common::backtrace::__rust_begin*
    std::sys::thread::unix::Thread::new::thread_start std::sys::thread::windows::Thread::new::thread_start
    std::sys::pal::unix::thread::Thread::new::thread_start
    std::thread::Builder::spawn_unchecked_ std::thread::lifecycle::spawn_unchecked::*
    execute_native_thread_routine std::thread::_State_impl std::thread::_Invoker std::__thread_proxy
    tokio::runtime::blocking::pool tokio::runtime::scheduler::multi_thread::worker::Launch
    tokio::runtime::scheduler::multi_thread::worker::run
    Py_BytesMain Py_RunMain pymain_* _PyRun_AnyFileObject _PyRun_SimpleFileObject pyrun_file
    run_eval_code_obj run_mod PyEval_EvalCode pythread_wrapper";

const PANIC_GUARDS: &str = "
    std::panicking::try std::panicking::catch_unwind std::panic::catch_unwind __rust_try
    core::panic::unwind_safe::AssertUnwindSafe std::panic::AssertUnwindSafe";

const CLOSURE_SHIMS: &str = "
    core::ops::function std::thread::local::LocalKey::with std::thread::local::LocalKey::try_with
    std::function::operator() std::_Function_handler::_M_invoke std::__invoke* std::invoke
    std::_Bind std::__1::__invoke* std::__1::__function std::__1::function::operator()
    _PyEval_Vector _PyEval_EvalFrame _PyFunction_Vectorcall PyObject_Vectorcall _PyObject_Vectorcall*
    PyObject_Call* _PyObject_Call* _PyObject_MakeTpCall _PyVectorcall_Call _PyObject_FastCallDictTstate
    object_vacall method_vectorcall* cfunction_vectorcall* cfunction_call
    slot_tp_call slot_tp_init type_call do_call_core builtin_exec* builtin___import__* import_name
    import_find_and_load";

const FUTURE_SHIMS: &str = "
    core::pin::Pin::poll* core::future::from_generator core::future::poll_fn
    futures_util::future::future futures_util::future::try_future futures_util::future::poll_fn
    futures_util::stream::stream::next futures_util::stream::stream::StreamExt::poll_next_unpin
    tokio::future::poll_fn tokio::loom tokio::runtime::context tokio::runtime::coop tokio::task::coop
    tokio::runtime::task::harness::poll_future tokio::runtime::task::harness::Harness::poll*
    tokio::runtime::task::core::Core::poll tokio::runtime::task::raw::poll
    tokio::runtime::task::raw::RawTask::poll tokio::runtime::task::LocalNotified::run
    tokio::runtime::task::UnownedTask::run tokio::runtime::blocking::task::BlockingTask::poll
    tokio::runtime::scheduler::multi_thread::worker::Context::run_task::*
    tracing::instrument::Instrumented::poll";

/// Where a function is plumbing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plumbing {
    Anywhere,
    /// Rust's runtime, on the way to the program's `main`.
    RustStart,
    /// `main`, which in a Rust program only calls that runtime.
    BeforeRustStarts,
    /// A function of a stripped C or C++ library, which starts a thread if only plumbing called it.
    AtRoot,
}

pub fn plumbing(name: &str, module: &str) -> Option<Plumbing> {
    let name = Name::parse(name)?;
    let path = name.path();
    let is_in = |list: &str| list.split_whitespace().any(|entry| covers(entry, &path));
    let is_shim = name.as_trait().is_some_and(|of| of.starts_with("core::ops::function::Fn"))
        && (path.starts_with("alloc::boxed::") || path.starts_with('&'));
    if path == "main" {
        Some(Plumbing::BeforeRustStarts)
    } else if path.starts_with("std::rt::lang_start") {
        Some(Plumbing::RustStart)
    } else if path.starts_with("0x")
        && ["libc.so", "libstdc++.so"].iter().any(|of| module.starts_with(of))
    {
        Some(Plumbing::AtRoot)
    } else {
        let is_listed =
            [START_UP, PANIC_GUARDS, CLOSURE_SHIMS, FUTURE_SHIMS].into_iter().any(is_in);
        (is_shim || is_listed).then_some(Plumbing::Anywhere)
    }
}

fn covers(entry: &str, path: &str) -> bool {
    match entry.strip_suffix('*') {
        Some(start) => path.starts_with(start),
        None => {
            path.strip_prefix(entry).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
        }
    }
}

/// Which inlined functions get frames.
#[derive(Clone, Copy, Default)]
pub enum Inline {
    /// All but those of the standard library.
    #[default]
    Own,
    All,
    None,
}

impl Inline {
    pub fn shows(self, frame: &NamedFrame) -> bool {
        match self {
            Self::Own if frame.inlined => !frame.file.as_deref().is_some_and(is_standard_source),
            Self::None => !frame.inlined,
            Self::Own | Self::All => true,
        }
    }
}

pub fn is_standard_source(path: &str) -> bool {
    let path = path.replace('\\', "/");
    path.starts_with("library/") || STANDARD_SOURCES.iter().any(|part| path.contains(part))
}

/// Whether every allocation passes through this function.
pub fn is_allocator(name: &str) -> bool {
    ALLOCATOR.iter().any(|start| name.trim_start_matches('<').starts_with(start))
}
