//! `tickprof top`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use signal_hook::consts::TERM_SIGNALS;

use super::appearance::AppearanceFlags;
use super::shared::Binaries;
use super::values::parse_duration;
use crate::analysis::build;
use crate::analysis::filter::{Filter, Idle};
use crate::analysis::recent::Recent;
use crate::input::{self, Follower};
use crate::model::measure::Measure;
use crate::model::units::duration;
use crate::model::warning::Warning;
use crate::render::views::header;
use crate::render::views::top::{Order, Screen};
use crate::render::warnings::messages;
use crate::symbols::Symbolizer;

const EXAMPLES: &str = "\
Examples:
  tickprof top                                     beside a `tickprof record` in another terminal
  tickprof top serial.log --elf kernel.elf         a kernel that drains its samples as it runs
  tickprof top app.tickprof --last 30s";

const PAUSE: Duration = Duration::from_secs(1);
/// Where a look at the file takes long, the pause is this many times as long, up to the longest.
const PAUSE_PER_LOOK: u32 = 60;
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A shorter silence is only a writer's buffer.
const SILENCE: Duration = Duration::from_secs(3);
const PAGE_ROWS: usize = 10;

/// Watch a run as it goes: each CPU's load, and the hottest functions of the last seconds
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Top {
    /// A recording that is being made, a program's dump or a serial log. It need not be there yet
    #[arg(default_value = input::DEFAULT_FILE, value_name = "FILE", value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// How far to look back
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_duration)]
    last: f64,
    /// What shares are shares of [default: time, or bytes in a dump of allocations alone]
    #[arg(long, value_name = "WHAT")]
    measure: Option<Measure>,
    #[command(flatten)]
    binaries: Binaries,
    #[command(flatten)]
    appearance: AppearanceFlags,
}

/// What is known of the file so far.
struct Watch {
    follower: Follower,
    symbolizer: Symbolizer,
    recent: Recent,
    /// The number of the kernel's dump that `recent` is of.
    boot: Option<usize>,
    began: Instant,
    last_news: Option<Instant>,
    setting: String,
    warnings: Vec<String>,
}

impl Top {
    pub fn run(self) -> Result<()> {
        ensure!(self.last >= 0.01, "--last must be at least 10ms");
        let (follower, symbolizer) = (Follower::new(&self.file)?, self.binaries.open(&[])?);
        ensure!(
            io::stdout().is_terminal(),
            "top draws on a terminal: for a file or a pipe use `tickprof report`, which also reads a \
             run that goes on"
        );
        let (recent, began) = (Recent::new(self.last), Instant::now());
        let (boot, last_news, setting, warnings) = Default::default();
        let mut watch =
            Watch { follower, symbolizer, recent, boot, began, last_news, setting, warnings };
        let is_ended = Arc::new(AtomicBool::new(false));
        for &signal in TERM_SIGNALS {
            signal_hook::flag::register(signal, is_ended.clone())?;
        }
        let mut terminal = ratatui::try_init().context("cannot take over the terminal")?;
        let result = self.show(&mut terminal, &mut watch, &is_ended);
        ratatui::restore();
        result
    }

    fn show(
        &self,
        terminal: &mut DefaultTerminal,
        watch: &mut Watch,
        is_ended: &AtomicBool,
    ) -> Result<()> {
        let mut screen = Screen { has_full_names: self.appearance.full_names, ..Screen::default() };
        let (mut next_look, mut is_paused) = (Instant::now(), false);
        while !is_ended.load(Ordering::Relaxed) {
            let now = Instant::now();
            if now >= next_look {
                let had_news = watch.last_news.is_some();
                self.look(watch)?;
                // The first samples also cost the reading of their binaries.
                let took = if had_news { now.elapsed() } else { Duration::ZERO };
                next_look = now + (took * PAUSE_PER_LOOK).clamp(PAUSE, LONGEST_PAUSE);
                if !is_paused {
                    self.update(&mut screen, watch);
                }
            }
            terminal.draw(|frame| screen.draw(frame))?;
            if !event::poll(next_look.saturating_duration_since(Instant::now()))? {
                continue;
            }
            let Some(key) = event::read()?.as_key_press_event() else { continue };
            match key.code {
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => break,
                KeyCode::Char('q') | KeyCode::Esc => break,
                KeyCode::Char(' ' | 'p') => {
                    is_paused = !is_paused;
                    if is_paused {
                        screen.state = "paused".into()
                    } else {
                        self.update(&mut screen, watch)
                    }
                }
                KeyCode::Char('s') => {
                    let next = [Order::Total, Order::Name, Order::Own][screen.order as usize];
                    (screen.order, screen.skipped) = (next, 0);
                }
                KeyCode::Down => screen.skipped += 1,
                KeyCode::Up => screen.skipped = screen.skipped.saturating_sub(1),
                KeyCode::PageDown => screen.skipped += PAGE_ROWS,
                KeyCode::PageUp => screen.skipped = screen.skipped.saturating_sub(PAGE_ROWS),
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes in what has been written since the last look.
    fn look(&self, watch: &mut Watch) -> Result<()> {
        if watch.follower.start_over_if_replaced()? {
            // The binaries may have been built again too.
            (watch.symbolizer, watch.recent) = (self.binaries.open(&[])?, Recent::new(self.last));
            (watch.boot, watch.last_news, watch.setting, watch.warnings) = Default::default();
        }
        let dumps = watch.follower.read_on()?;
        let Some(last) = dumps.found.last() else { return Ok(()) };
        let boot = (!last.dump.layout.is_hosted()).then_some(last.number);
        if boot < watch.boot {
            dumps.found.into_iter().for_each(|found| watch.follower.give_back(found));
            return Ok(());
        }
        if std::mem::replace(&mut watch.boot, boot) != boot {
            watch.recent = Recent::new(self.last);
        }
        let give_back = |found| watch.follower.give_back(found);
        let mut profile =
            build::passing_on(dumps, &mut watch.symbolizer, self.binaries.inline, give_back)?;
        self.appearance.apply(&mut profile, false)?;
        profile.warnings.retain(|warning| *warning != Warning::CutShort);
        let warnings = messages(&profile.warnings, &profile.summary).into_iter();
        watch.warnings = warnings.map(|warning| warning.text).collect();
        watch.setting = format!(": {}", header::setting(&profile.summary));
        watch.last_news = Some(Instant::now());
        match (Filter { measure: self.measure, ..Filter::default() })
            .select(&profile, Idle::Include)
        {
            Ok(selection) => watch.recent.add(&selection, watch.began.elapsed().as_secs_f64()),
            Err(error) => watch.warnings.insert(0, error.to_string()),
        }
        Ok(())
    }

    fn update(&self, screen: &mut Screen, watch: &mut Watch) {
        let has_ended = watch.follower.has_ended();
        let path = watch.follower.path();
        screen.title = format!("{}{}", path.unwrap_or(&self.file).display(), watch.setting);
        screen.state = match watch.last_news.map(|last| last.elapsed()) {
            _ if path.is_none() => "waiting for the file: start the run in another terminal".into(),
            _ if has_ended => "the run has ended".into(),
            None => "waiting for samples: a kernel must drain them as it runs".into(),
            Some(silence) if silence < SILENCE => String::new(),
            Some(silence) => format!("no new samples for {}", duration(silence.as_secs() as f64)),
        };
        (screen.window, screen.warnings) = (watch.recent.window(), watch.warnings.clone());
    }
}
