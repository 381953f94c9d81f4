//! `polyad separate`.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressFinish};
use polyad_io::audio::{Microphones, Track};
use polyad_io::output::{self, Content};
use polyad_signal::speech::{self, Channels, Noise, Options, Plan, Recording, Spectrogram};

use crate::console;
use crate::failure::{Failure, Outcome};
use crate::outputs::Outputs;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Turns a multichannel room recording into one track a talker
    Separate(Separate),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Separate(command) => command.run(),
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  polyad separate meeting.wav --sources 2 -o talkers/\n  \
    polyad separate left.flac right.flac --online -o talkers/ --report report.html")]
pub(crate) struct Separate {
    /// WAV, FLAC, MP3, Ogg or AIFF: one file of 2 to 16 channels, or one file a microphone
    #[arg(required = true)]
    audio: Vec<PathBuf>,
    /// The number of talkers: 1 to 8; one makes this a denoiser [default: estimated]
    #[arg(short, long)]
    sources: Option<usize>,
    /// The folder for talker-1.wav, talker-2.wav, …
    #[arg(short, long)]
    output: PathBuf,
    /// Work block by block, and so follow talkers who move
    #[arg(long)]
    online: bool,
    /// Leave clicks, knocks and impulsive noise in
    #[arg(long)]
    no_repair: bool,
    /// Remove the echo of the room too
    #[arg(long, conflicts_with = "online")]
    dereverb: bool,
    /// Where to write a page of spectrograms and of who speaks when
    #[arg(long)]
    report: Option<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// The most threads [default: all]
    #[arg(long)]
    threads: Option<usize>,
}

struct Files(Microphones);

impl Recording for Files {
    type Error = Failure;

    fn channels(&self) -> usize {
        self.0.channels()
    }

    fn read(&mut self, samples: Range<usize>) -> Outcome<Channels> {
        Ok(self.0.read(samples)?)
    }
}

#[derive(serde::Serialize)]
struct Printed {
    sources: usize,
    seconds: f64,
    /// Those that were used, counted from 1.
    microphones: Vec<usize>,
    noise: Option<Noise>,
    repaired: f64,
    tracks: Vec<Talker>,
    warnings: Vec<String>,
}

#[derive(serde::Serialize)]
struct Talker {
    path: String,
    peak: f64,
    turns: Vec<Range<f64>>,
}

impl Separate {
    pub fn run(self) -> Outcome {
        let Self { sources, online, dereverb, threads, .. } = self;
        let options = Options { sources, online, repair: !self.no_repair, dereverb, threads };
        let mut files = Files(Microphones::open(&self.audio)?);
        let rate = files.0.sample_rate();
        let plan = options.plan(&mut files, rate.into())?;
        let paths = self.prepare(&plan)?;

        let mut tracks = paths
            .iter()
            .map(|path| Track::new(path, rate, plan.length))
            .collect::<Result<Vec<_>, _>>()?;
        let mut after: Vec<_> =
            paths.iter().map(|_| Spectrogram::new(plan.length, rate.into())).collect();
        let bar = ProgressBar::new(plan.length as u64 / u64::from(rate))
            .with_finish(ProgressFinish::AndClear);
        let mut done = 0;
        let repaired = plan.run(&mut files, |pieces| {
            for ((piece, track), spectrogram) in pieces.iter().zip(&mut tracks).zip(&mut after) {
                track.push(piece)?;
                spectrogram.push(piece);
            }
            done += pieces[0].len() as u64;
            bar.set_position(done / u64::from(rate));
            Outcome::Ok(())
        })?;
        drop(bar);

        let mut printed = Printed {
            sources: plan.sources,
            seconds: after[0].seconds(),
            microphones: plan.microphones().iter().map(|channel| channel + 1).collect(),
            noise: plan.noise,
            repaired,
            tracks: Vec::new(),
            warnings: plan.warnings.iter().cloned().chain(files.0.shortfalls()).collect(),
        };
        for ((track, path), turns) in tracks.into_iter().zip(&paths).zip(speech::turns(&after)) {
            let (path, peak) = (path.display().to_string(), track.save()?);
            if peak > 1.0 {
                printed.warnings.push(format!(
                    "{path} peaks {:.1} dB above full scale; the file is not clipped, but turn it down before playing it",
                    20.0 * peak.log10()
                ));
            }
            printed.tracks.push(Talker { path, peak, turns });
        }
        let stale = self.track_path(plan.sources);
        if stale.exists() {
            printed.warnings.push(format!("{} is not from this run", stale.display()));
        }
        if let Some(path) = &self.report {
            let name = polyad::text::list(self.audio.iter().map(|path| path.display()));
            let before = plan.before(&mut files)?;
            let page = polyad_report::speech::page_of(
                &name,
                &before,
                &after,
                &self.findings(&printed),
                &printed.warnings,
            );
            output::write(path, |file| file.write_all(page.as_bytes()))?;
        }
        console::warn(&printed.warnings);
        if self.json { console::json(&printed) } else { self.describe(&printed) }
    }

    fn track_path(&self, talker: usize) -> PathBuf {
        self.output.join(format!("talker-{}.wav", talker + 1))
    }

    /// Makes the folder, checks that every output can be written, and returns the tracks' paths.
    fn prepare(&self, plan: &Plan) -> Outcome<Vec<PathBuf>> {
        let folder = &self.output;
        if folder.is_file() {
            let text = "this is a file, but the output must be a folder".into();
            return Err(polyad_io::Error::Invalid(folder.clone(), text).into());
        }
        std::fs::create_dir_all(folder)
            .map_err(|error| polyad_io::Error::Write(folder.clone(), error))?;
        let inputs: Vec<&Path> = self.audio.iter().map(PathBuf::as_path).collect();
        let paths: Vec<PathBuf> = (0..plan.sources).map(|talker| self.track_path(talker)).collect();
        paths.iter().try_for_each(|path| output::check(path, &inputs))?;
        self.outputs.check(&[(Content::Page, self.report.as_ref())], &inputs)?;
        if let Some(report) =
            self.report.as_ref().filter(|path| path.extension().is_some_and(|end| end == "wav"))
        {
            let text = "a report is a web page, and must not take the name of a track".into();
            return Err(polyad_io::Error::Invalid(report.clone(), text).into());
        }
        Ok(paths)
    }

    /// What was found in the recording, a line for each thing.
    fn findings(
        &self,
        Printed { sources, seconds, microphones, noise, repaired, .. }: &Printed,
    ) -> Vec<String> {
        let plural = if *sources == 1 { "" } else { "s" };
        let how = if self.sources.is_some() { "" } else { " (estimated)" };
        let used = polyad::text::list(microphones);
        let mut lines = vec![format!(
            "{sources} talker{plural}{how} in {seconds:.1} s, from microphones {used}"
        )];
        lines.extend(noise.map(|noise| noise.to_string()));
        if *repaired > 0.0 {
            lines.push(format!(
                "removed clicks or knocks with {:.1}% of the energy",
                100.0 * repaired
            ));
        }
        lines
    }

    fn describe(&self, printed: &Printed) -> Outcome {
        self.findings(printed).iter().try_for_each(console::result)?;
        printed.tracks.iter().try_for_each(|Talker { path, turns, .. }| {
            let seconds = turns.iter().fold(0.0, |sum, turn| sum + turn.end - turn.start);
            console::result(format_args!("{path}  speaks for {seconds:.1} s"))
        })
    }
}
