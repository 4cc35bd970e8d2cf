//! What QEMU's command line needs for the plugin, and for a run that repeats.

use std::path::PathBuf;

use super::CommandLine;

/// How the plugin's option ends, but for the path.
const SOCKET: &str = ".so,socket=";

impl CommandLine {
    /// The path of our plugin's socket, and the options that have come with it.
    pub fn plugin(&self) -> Option<(PathBuf, String)> {
        let at = self.positions("plugin").last()? + 1;
        let (_, socket) = self.words.get(at)?.to_str()?.split_once(SOCKET)?;
        let added = Vec::from_iter(self.words[at + 1..].iter().map(|word| word.to_string_lossy()));
        Some((socket.replace(",,", ",").into(), added.join(" ")))
    }

    /// Whether `-icount` keeps the host's clock from the guest.
    pub fn has_steady_clock(&self) -> bool {
        let has = |setting: &str| self.settings("icount").any(|of| of == setting);
        ["sleep=off", "sleep=no", "sleep=false"].into_iter().any(has)
            && !has("shift=auto")
            && !has("auto")
    }

    pub fn has_virtio(&self) -> bool {
        self.settings("device").any(|setting| setting.contains("virtio"))
    }

    /// The parts of the values of every option `name`.
    fn settings<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let values = self.positions(name).filter_map(|at| self.words.get(at + 1)?.to_str());
        values.flat_map(|value| value.split(','))
    }
}

#[cfg(unix)]
impl CommandLine {
    /// Each instruction then takes the guest a nanosecond, and its sleeps take the host no time.
    const ICOUNT: &str = "shift=0,sleep=off";
    const DATE: &str = "2026-01-01T00:00:00";

    /// With the plugin at `library`, which needs TCG. A run that `counts` gets what makes it repeat.
    pub fn with_plugin(
        mut self,
        library: &std::path::Path,
        socket: &std::path::Path,
        counts: bool,
    ) -> anyhow::Result<Self> {
        use anyhow::Context;
        let [library, socket] =
            [library, socket].map(|path| Some(path.to_str()?.replace(',', ",,")));
        let (library, socket) = library.zip(socket).context("set TMPDIR to a path in UTF-8")?;
        let mut added = vec!["-plugin".to_owned(), format!("file={library},socket={socket}")];
        let mut add = |option: &str, value: &str| added.extend([option, value].map(String::from));

        // With several CPUs, `-icount` lets one starve the others.
        let repeats = counts && !self.has_several_cpus();
        if self.leave_out_accelerators() {
            add("-accel", "tcg");
        }
        if repeats {
            self.change_settings("accel", |setting| (setting != "thread=multi").then_some(setting));
            if !self.has("icount") {
                add("-icount", Self::ICOUNT);
            }
            let has_date = self.settings("rtc").any(|of| {
                of.strip_prefix("base=").is_some_and(|of| of.starts_with(char::is_numeric))
            });
            add(
                "-rtc",
                &if has_date {
                    "clock=vm".to_owned()
                } else {
                    format!("base={},clock=vm", Self::DATE)
                },
            );
            if !self.has("seed") {
                add("-seed", "1");
            }
        }
        self.words.extend(added.into_iter().map(Into::into));
        Ok(self)
    }

    fn has_several_cpus(&self) -> bool {
        let number = |setting: &str| setting.rsplit('=').next()?.parse::<u32>().ok();
        let is_count = |setting: &&str| setting.starts_with("cpus=") || !setting.contains('=');
        match self.settings("smp").filter(is_count).last() {
            Some(count) => number(count) > Some(1),
            None => self.settings("smp").any(|setting| number(setting) > Some(1)),
        }
    }

    /// All but TCG, with what only they can do. True if TCG has to be asked for in their place.
    fn leave_out_accelerators(&mut self) -> bool {
        let is_tcg = |at: &usize| {
            let value = self.words.get(at + 1).and_then(|value| value.to_str()).unwrap_or_default();
            value.split(',').any(|setting| ["tcg", "accel=tcg"].contains(&setting))
        };
        let others = self.positions("accel").filter(|at| !is_tcg(at)).flat_map(|at| [at, at + 1]);
        let (others, mut places) =
            (Vec::from_iter(others.chain(self.positions("enable-kvm"))), 0..);
        let in_board = self.settings("M").chain(self.settings("machine"));
        let in_board =
            Vec::from_iter(in_board.filter_map(|setting| setting.strip_prefix("accel=")));
        let had_other = !others.is_empty()
            || in_board.iter().any(|names| *names != "tcg")
            // Such a QEMU chooses KVM by itself.
            || (in_board.is_empty() && self.name().to_string().ends_with("kvm"));
        self.words.retain(|_| places.next().is_some_and(|at| !others.contains(&at)));
        for name in ["M", "machine", "cpu"].into_iter().filter(|_| had_other) {
            self.change_settings(name, |setting| match setting {
                "host" => Some("max"),
                "gic-version=host" => Some("gic-version=max"),
                _ => (!setting.starts_with("accel=")).then_some(setting),
            });
        }
        had_other && !self.has("accel")
    }

    /// An option that is left with no setting goes too.
    fn change_settings(&mut self, name: &str, change: fn(&str) -> Option<&str>) {
        for at in Vec::from_iter(self.positions(name)).into_iter().rev() {
            let Some(value) = self.words.get(at + 1).and_then(|value| value.to_str()) else {
                continue;
            };
            match Vec::from_iter(value.split(',').filter_map(change)).join(",") {
                none if none.is_empty() => _ = self.words.drain(at..at + 2),
                value => self.words[at + 1] = value.into(),
            }
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const REPEAT: &str = "-icount shift=0,sleep=off -rtc base=2026-01-01T00:00:00,clock=vm -seed 1";

    /// What is left of `options`, and what is added.
    fn equip(options: &str, counts: bool) -> (String, String) {
        let words = Vec::from_iter(format!("qemu-system-x {options}").split(' ').map(Into::into));
        let line = CommandLine::of(&words).unwrap();
        let line = line.with_plugin("/a,b/1.so".as_ref(), "/a,b/s".as_ref(), counts).unwrap();
        let (socket, added) = line.plugin().unwrap();
        assert_eq!(socket, PathBuf::from("/a,b/s"));
        let words = line.words[1..].iter().map(|word| word.to_str().unwrap());
        (Vec::from_iter(words.take_while(|word| *word != "-plugin")).join(" "), added)
    }

    #[test]
    fn tcg_takes_the_place_of_any_other_accelerator() {
        for (options, left, added) in [
            ("-enable-kvm -cpu host,+x -m 8", "-cpu max,+x -m 8", "-accel tcg"),
            ("-accel kvm -accel tcg,tb-size=9", "-accel tcg,tb-size=9", ""),
            ("-M virt,accel=hvf:tcg,gic-version=host", "-M virt,gic-version=max", "-accel tcg"),
            ("-machine accel=kvm -append -enable-kvm", "-append -enable-kvm", "-accel tcg"),
            ("-machine q35,accel=tcg", "-machine q35,accel=tcg", ""),
        ] {
            assert_eq!(equip(options, false), (left.into(), added.into()));
        }
    }

    #[test]
    fn one_cpu_gets_what_makes_it_repeat_but_for_the_user_s_own_choices() {
        for options in ["-m 8", "-smp 1", "-smp cpus=1,maxcpus=4", "-rtc base=localtime"] {
            assert_eq!(equip(options, true), (options.into(), REPEAT.into()));
        }
        assert_eq!(equip("-accel tcg,thread=multi", true), ("-accel tcg".into(), REPEAT.into()));
        assert_eq!(equip("-icount 3 -seed 7 -rtc base=2001-01-01", true).1, "-rtc clock=vm");
        for options in ["-smp 2", "-smp cpus=4", "-smp sockets=1,cores=2"] {
            assert_eq!(equip(options, true).1, "");
        }
    }
}
