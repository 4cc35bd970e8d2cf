//! Asking for a CPU's registers, and reading the answers.

use std::collections::HashMap;

use anyhow::anyhow;
use tickprof_unwind::Memory as _;
use tickprof_unwind::arch::{Cpu, CpuModel, Paging, Registers};

use super::connection::Fault;
use super::stub::{Stub, monitor};
use crate::model::architecture;

/// The longest document of a target description, and the most documents.
const LONGEST_DOCUMENT: usize = 1 << 20;
const MOST_DOCUMENTS: usize = 64;

#[derive(Clone, Copy)]
struct Place {
    number: u64,
    /// In the answer to `g`, which has the first of them.
    offset: usize,
    bytes: usize,
}

/// How the stub lays out this machine's registers.
pub struct RegisterLayout {
    pub model: &'static CpuModel,
    places: HashMap<String, Place>,
    /// The registers that `g` leaves out, and the request for each.
    others: Vec<(&'static str, String)>,
}

impl RegisterLayout {
    /// From the stub's target description, since the numbers differ between versions and CPUs.
    pub fn read(stub: &mut Stub) -> Result<Self, Fault> {
        let (mut name, mut places) = (String::new(), HashMap::new());
        let (mut number, mut offset) = (0, 0_usize);
        let mut documents = vec!["target.xml".to_owned()];
        for index in 0..MOST_DOCUMENTS {
            let Some(document) = documents.get(index) else { break };
            // QEMU uses this prefix without declaring it.
            let text = read_document(stub, document)?.replace("<xi:", "<");
            let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
            let xml = roxmltree::Document::parse_with_options(&text, options)
                .map_err(|_| Fault::nonsense("a list of registers", text.as_bytes()))?;
            for node in xml.descendants() {
                let attribute = |name| node.attribute(name).unwrap_or_default();
                match node.tag_name().name() {
                    "architecture" => name = node.text().unwrap_or_default().to_owned(),
                    "include" => documents.push(attribute("href").to_owned()),
                    "reg" => {
                        number = attribute("regnum").parse().unwrap_or(number);
                        let bytes = attribute("bitsize").parse::<u16>().map_or(0, usize::from) / 8;
                        places.insert(attribute("name").into(), Place { number, offset, bytes });
                        (number, offset) = (number.wrapping_add(1), offset + bytes);
                    }
                    _ => {}
                }
            }
        }
        let models = architecture::ALL.map(|row| row.0);
        let is_it =
            |model: &&CpuModel| model.stub_name == name && places.contains_key(model.own_register);
        let Some(model) = models.into_iter().find(is_it) else {
            return Err(Fault::Failed(anyhow!(
                "this machine's CPU is `{name}`, and only these can be recorded: {}; choose one \
                 with -cpu, or link the profiler in",
                models.map(|model| model.arch.name).join(", ")
            )));
        };
        let request = |name| Some((name, format!("p{:x}", places.get(name)?.number)));
        let others = model.other_registers.split_whitespace().filter_map(request).collect();
        Ok(Self { model, places, others })
    }

    /// For the CPU that the monitor calls `index`. It must have been chosen with `Hg`.
    pub fn requests(&self, index: usize) -> Vec<String> {
        let others = self.others.iter().map(|(_, request)| request.clone());
        let others = others
            .chain(self.model.needs_monitor.then(|| monitor(&format!("info registers {index}"))));
        ["g".to_owned()].into_iter().chain(others).collect()
    }

    /// Takes the answers to [`Self::requests`].
    pub fn decode(&self, answers: &[Vec<u8>], is_halted: bool) -> Result<(Cpu, Paging), Fault> {
        let nonsense = |answer: &[u8]| Fault::nonsense("a CPU's registers", answer);
        let general = hex::decode(&answers[0]).map_err(|_| nonsense(&answers[0]))?;
        let value = |bytes: &[u8]| (0, bytes).word(0, bytes.len() as u64);
        let named = |name: &str| match self.others.iter().position(|(other, _)| *other == name) {
            // A CPU may refuse one that it does not use.
            Some(index) => hex::decode(&answers[1 + index]).ok().as_deref().and_then(value),
            None if self.model.needs_monitor && !self.places.contains_key(name) => {
                printed(answers.last()?, name)
            }
            None => {
                let Place { offset, bytes, .. } = *self.places.get(name)?;
                general.get(offset..offset + bytes).and_then(value)
            }
        };
        let registers =
            Registers { model: self.model, is_halted, general: &general, named: &named };
        (self.model.read)(&registers).ok_or_else(|| match self.model.needs_monitor {
            true => {
                anyhow!("this QEMU does not show the CPU's control registers; use QEMU 10 or later")
                    .into()
            }
            false => nonsense(&answers[0]),
        })
    }
}

/// The number that follows `name` in what the monitor has printed.
fn printed(text: &[u8], name: &str) -> Option<u64> {
    let mut words = str::from_utf8(text).ok()?.split_whitespace();
    u64::from_str_radix(words.by_ref().find(|word| *word == name).and(words.next())?, 16).ok()
}

fn read_document(stub: &mut Stub, name: &str) -> Result<String, Fault> {
    let mut text = Vec::new();
    loop {
        let answer = stub.ask_one(&format!("qXfer:features:read:{name}:{:x},7f0", text.len()))?;
        let (more, part) = match &answer[..] {
            [b'm', part @ ..] if !part.is_empty() && text.len() < LONGEST_DOCUMENT => (true, part),
            [b'l', part @ ..] => (false, part),
            _ => return Err(Fault::nonsense("a list of registers", &answer)),
        };
        // The protocol's own characters come as `}` and the character with bit 5 turned over.
        let mut bytes = part.iter().copied();
        while let Some(byte) = bytes.next() {
            text.push(if byte == b'}' { bytes.next().unwrap_or_default() ^ 0x20 } else { byte });
        }
        if !more {
            return Ok(String::from_utf8_lossy(&text).into_owned());
        }
    }
}
