//! The command fetches what it lacks from a `debuginfod` server, here one on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{fs, thread};

use stacks::{BuildFolder, LOADED_AT, split_library};
use tickprof::format::{
    Architecture, End, Header, Module, Record, Sample, SampleHead, System, Writer,
};

const DEBUGINFO: &str = "/buildid/abcd/debuginfo";
const EXECUTABLE: &str = "/buildid/abcd/executable";

#[derive(Clone)]
enum Answer {
    File(Vec<u8>),
    /// Promises more than it sends.
    CutShort(Vec<u8>),
    Status(u16),
    Silence,
}

struct Server {
    url: String,
    /// The lines of each.
    requests: Receiver<Vec<String>>,
}

impl Server {
    /// Any other path is not found.
    fn start<const N: usize>(answers: [(&'static str, Answer); N]) -> Self {
        let (answers, (log, requests)) = (BTreeMap::from(answers), channel());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        thread::spawn(move || {
            let mut kept_waiting = Vec::new();
            for mut client in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&client).lines().map(Result::unwrap);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = request[0].split(' ').nth(1).unwrap();
                log.send(request.clone()).unwrap();
                let (status, length, body) = match answers.get(path).cloned() {
                    Some(Answer::File(bytes)) => (200, bytes.len(), bytes),
                    Some(Answer::CutShort(bytes)) => (200, bytes.len() + 1, bytes),
                    Some(Answer::Status(status)) => (status, 0, Vec::new()),
                    Some(Answer::Silence) => {
                        kept_waiting.push(client);
                        continue;
                    }
                    None => (404, 0, Vec::new()),
                };
                let head = format!("HTTP/1.1 {status} \r\nContent-Length: {length}\r\n\r\n");
                client.write_all(&[head.as_bytes(), &body].concat()).unwrap();
            }
        });
        Self { url, requests }
    }

    /// The paths asked for since the last call.
    fn requests(&self) -> Vec<String> {
        self.requests.try_iter().map(|lines| lines[0].split(' ').nth(1).unwrap().into()).collect()
    }
}

/// Has a stripped library, and a dump with a sample in a function that it does not export.
fn profiled() -> BuildFolder {
    let build_folder = BuildFolder::default();
    let pc = LOADED_AT + split_library(&build_folder, "0xabcd").address("hidden");
    let path = build_folder.path("stripped.so");
    let mut writer = Writer::new(1);
    writer.write(&[
        Record::Header(Header {
            architecture: Architecture::X86_64,
            system: System::Linux,
            ..Default::default()
        }),
        Record::Module(Module {
            start: LOADED_AT,
            end: LOADED_AT + (1 << 24),
            path: path.to_str().unwrap().as_bytes().into(),
            build_id: [0xab, 0xcd][..].into(),
            ..Default::default()
        }),
    ]);
    let head = SampleHead { pc, count: 1, ..Default::default() };
    writer.write(&[Record::Sample(Sample { head, callers: &[] })]);
    writer.write(&[Record::End(End { lines: writer.sequence() + 1 })]);
    build_folder.write("dump", &writer.take());
    build_folder
}

fn file(build_folder: &BuildFolder, name: &str) -> Vec<u8> {
    fs::read(build_folder.path(name)).unwrap()
}

/// Whether the sample has its name, and all that the command printed.
fn report(build_folder: &BuildFolder, urls: &str, timeout: &str) -> (bool, String) {
    let mut command = Command::new(testkit::tickprof_path());
    command.arg("report").arg(build_folder.path("dump")).env("no_proxy", "*");
    command.env("DEBUGINFOD_URLS", urls).env("DEBUGINFOD_TIMEOUT", timeout);
    command.env("DEBUGINFOD_CACHE_PATH", build_folder.path("cache"));
    let ended = testkit::run_within(&mut command, Duration::from_secs(300)).succeeded();
    let words = ended.stdout.split_whitespace().chain(ended.stderr.split_whitespace());
    (ended.stdout.contains("hidden"), Vec::from_iter(words).join(" "))
}

fn is_named(build_folder: &BuildFolder, urls: &str) -> bool {
    let (is_named, printed) = report(build_folder, urls, "200");
    assert!(!printed.contains("DEBUGINFOD"), "{printed}");
    is_named
}

#[test]
fn no_test_inherits_a_server() {
    assert_eq!(std::env::var("DEBUGINFOD_URLS").as_deref(), Ok(""));
}

#[test]
fn a_debug_file_is_fetched_once_from_the_first_server_that_has_it() {
    let build_folder = profiled();
    let without = Server::start([]);
    let with = Server::start([(DEBUGINFO, Answer::File(file(&build_folder, "named.debug")))]);
    let urls = format!("{} ima:ignore {}", without.url, with.url);
    assert!(is_named(&build_folder, &urls) && is_named(&build_folder, &urls));
    assert_eq!([without.requests(), with.requests()], [[DEBUGINFO]; 2]);
    assert!(!is_named(&build_folder, ""));
}

#[test]
fn a_binary_that_is_gone_is_fetched_and_one_with_its_names_needs_no_server() {
    let build_folder = profiled();
    let server = Server::start([(EXECUTABLE, Answer::File(file(&build_folder, "whole.so")))]);
    fs::copy(build_folder.path("whole.so"), build_folder.path("stripped.so")).unwrap();
    assert!(is_named(&build_folder, &server.url) && server.requests().is_empty());

    fs::remove_file(build_folder.path("stripped.so")).unwrap();
    assert!(is_named(&build_folder, &server.url));
    assert_eq!(server.requests(), [EXECUTABLE]);
}

#[test]
fn what_no_server_has_is_not_asked_for_again_at_once() {
    let (build_folder, server) = (profiled(), Server::start([]));
    assert!(!is_named(&build_folder, &server.url) && !is_named(&build_folder, &server.url));
    assert_eq!(server.requests(), [DEBUGINFO]);
}

#[test]
fn a_server_that_fails_gives_a_warning_and_leaves_nothing_in_the_cache() {
    let (build_folder, other) = (profiled(), BuildFolder::default());
    split_library(&other, "0x1234");
    for (answer, timeout, cause) in [
        (Answer::File(file(&other, "named.debug")), "200", "a file of another build"),
        (Answer::CutShort(file(&build_folder, "named.debug")), "200", "curl: (18)"),
        (Answer::Status(503), "200", "status 503"),
        (Answer::Silence, "1", "curl: (28)"),
    ] {
        let server = Server::start([(DEBUGINFO, answer)]);
        let (is_named, printed) = report(&build_folder, &server.url, timeout);
        assert!(
            !is_named && printed.contains(cause) && printed.contains("DEBUGINFOD_URLS"),
            "{printed}"
        );
        assert_eq!(fs::read_dir(build_folder.path("cache/abcd")).unwrap().count(), 0);
    }
}

#[test]
fn a_password_reaches_the_server_and_shows_nowhere() {
    let build_folder = profiled();
    let script = "#!/bin/sh\n(echo \"$@\"; env) >> \"$0.log\"\nPATH=${PATH#*:} exec curl \"$@\"\n";
    build_folder.write("bin/curl", script);
    build_folder.run(Command::new("chmod"), "+x bin/curl");
    let path = format!("{}:{}", build_folder.path("bin").display(), std::env::var("PATH").unwrap());

    let failing = Server::start([(DEBUGINFO, Answer::Status(401))]);
    let with = Server::start([(DEBUGINFO, Answer::File(file(&build_folder, "named.debug")))]);
    let urls = [(&failing, "sesame%21"), (&with, r#"sesame"\@/#sesame"#)]
        .map(|(server, password)| server.url.replace("//", &format!("//me:{password}@")));
    let mut command = Command::new(testkit::tickprof_path());
    command.args(["export", "dump", "-o", "out.tickprof"]).current_dir(build_folder.path(""));
    command.env("DEBUGINFOD_URLS", urls.join(" ")).env("DEBUGINFOD_CACHE_PATH", "cache");
    command.env("PATH", path).env("no_proxy", "*");
    let ended = testkit::run_within(&mut command, Duration::from_secs(300)).succeeded();

    for (server, login) in [(failing, "bWU6c2VzYW1lIQ=="), (with, "bWU6c2VzYW1lIlxALyNzZXNhbWU=")] {
        let request = server.requests.try_recv().unwrap();
        assert!(request.contains(&format!("Authorization: Basic {login}")), "{request:?}");
    }
    let started = String::from_utf8(file(&build_folder, "bin/curl.log")).unwrap();
    assert_eq!(started.matches("--output").count(), 2);
    let recorded = testkit::tickprof_json([
        "report".as_ref(),
        "--json".as_ref(),
        build_folder.path("out.tickprof").as_os_str(),
    ])
    .to_string();
    assert!(recorded.contains("hidden") && recorded.contains("status 401"), "{recorded}");
    for text in [started, recorded, ended.stdout, ended.stderr] {
        assert!(!text.contains("sesame"));
    }
    let cached = fs::read_dir(build_folder.path("cache")).unwrap();
    assert_eq!(Vec::from_iter(cached.map(|entry| entry.unwrap().file_name())), ["abcd"]);
}
