//! QEMU's machine protocol, an independent witness of what the machine does.

use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Guest, wait_until};

pub struct Monitor {
    lines: Lines<BufReader<UnixStream>>,
    socket: UnixStream,
    /// How often the machine has been seen to resume.
    resumes: u64,
}

impl Monitor {
    pub const OPTION: &str = "-qmp unix:monitor,server=on,wait=off";

    pub fn connect(guest: &Guest) -> Self {
        Self::connect_to(guest, "monitor")
    }

    pub fn connect_to(guest: &Guest, name: &str) -> Self {
        let mut socket = None;
        wait_until("the monitor is there", || {
            socket = UnixStream::connect(guest.path(name)).ok();
            socket.is_some()
        });
        let socket = socket.unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let lines = BufReader::new(socket.try_clone().unwrap()).lines();
        let mut monitor = Self { lines, socket, resumes: 0 };
        monitor.execute(&json!({ "execute": "qmp_capabilities" }));
        monitor
    }

    /// `Null` once QEMU has exited.
    fn next(&mut self) -> Value {
        let line = self.lines.next().and_then(Result::ok);
        let message = line.map_or(Value::Null, |line| serde_json::from_str(&line).unwrap());
        self.resumes += u64::from(message["event"] == "RESUME");
        message
    }

    fn execute(&mut self, request: &Value) -> Value {
        self.socket.write_all(format!("{request}\n").as_bytes()).unwrap();
        let mut messages = std::iter::repeat_with(|| self.next());
        messages.find(|message| message.is_null() || !message["return"].is_null()).unwrap()
    }

    /// What a command of the human monitor prints.
    pub fn ask(&mut self, line: &str) -> String {
        let arguments = json!({ "command-line": line });
        let request = json!({ "execute": "human-monitor-command", "arguments": arguments });
        self.execute(&request)["return"].as_str().unwrap_or_default().to_owned()
    }

    /// Waits until the machine has been sampled so many more times.
    pub fn await_samples(&mut self, samples: u64) {
        let goal = self.resumes() + samples;
        while self.resumes < goal {
            assert!(!self.next().is_null(), "QEMU has exited, or is no longer sampled");
        }
    }

    pub fn is_running(&mut self) -> bool {
        self.ask("info status").contains("running")
    }

    /// How often it has been resumed so far.
    pub fn resumes(&mut self) -> u64 {
        self.is_running();
        self.resumes
    }
}
