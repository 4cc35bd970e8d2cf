//! Finding all of QEMU's CPUs. To the stub, each cluster of them is a process with registers of its own.

use std::rc::Rc;

use super::connection::Fault;
use super::registers::RegisterLayout;
use super::stub::Stub;

const MOST_CPUS: usize = 1024;
const MOST_CLUSTERS: u32 = 64;

#[derive(Clone)]
pub struct StubCpu {
    /// As the monitor numbers it.
    pub index: usize,
    pub layout: Rc<RegisterLayout>,
    /// The first asks whether it is halted, the second chooses it, and the others are its layout's.
    pub requests: Vec<String>,
}

/// Those of the machine's `count` that have the first one's architecture. Never empty.
pub fn list(stub: &mut Stub, count: usize) -> Result<Vec<StubCpu>, Fault> {
    let mut ids = attached(stub)?;
    for process in 2..=MOST_CLUSTERS {
        if ids.len() < count && stub.attach(process)? {
            ids = attached(stub)?;
        }
    }
    let mut cpus = Vec::<StubCpu>::new();
    // With processes, an id is `p1.2` in place of `2`.
    let process = |id: &str| id.split_once('.').map(|(process, _)| process.to_owned());
    for cluster in ids.chunk_by(|id, next| process(id) == process(next)) {
        // Each stop chooses the CPU of `Hc` for reading too.
        stub.ask(&["Hg", "Hc"].map(|choose| format!("{choose}{}", cluster[0])))?;
        let layout =
            match (RegisterLayout::read(&mut |request| stub.ask_one(request)), cpus.first()) {
                (Ok(layout), Some(first))
                    if layout.model.arch.name != first.layout.model.arch.name =>
                {
                    continue;
                }
                (Err(Fault::Failed(_)), Some(_)) => continue,
                (layout, _) => Rc::new(layout?),
            };
        for id in cluster {
            let number = id.rsplit('.').next().and_then(|of| usize::from_str_radix(of, 16).ok());
            let index = number.and_then(|number| number.checked_sub(1));
            let index = index.ok_or_else(|| Fault::nonsense("a list of CPUs", id.as_bytes()))?;
            let own = [format!("qThreadExtraInfo,{id}"), format!("Hg{id}")];
            let requests = own.into_iter().chain(layout.requests(index)).collect();
            cpus.push(StubCpu { index, layout: Rc::clone(&layout), requests });
        }
    }
    Ok(cpus)
}

/// What the stub calls the CPUs of the processes that are attached. Never empty.
fn attached(stub: &mut Stub) -> Result<Vec<String>, Fault> {
    let mut ids = Vec::new();
    loop {
        let answer = stub.ask_one(if ids.is_empty() { "qfThreadInfo" } else { "qsThreadInfo" })?;
        match &answer[..] {
            b"l" if !ids.is_empty() => return Ok(ids),
            [b'm', more @ ..] if ids.len() < MOST_CPUS => {
                ids.extend(String::from_utf8_lossy(more).split(',').map(String::from));
            }
            _ => return Err(Fault::nonsense("a list of CPUs", &answer)),
        }
    }
}
