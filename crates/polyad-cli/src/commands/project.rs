//! `polyad project`.

use std::io::Write;
use std::path::{Path, PathBuf};

use polyad::ndarray::Array1;
use polyad::{AnyFit, c64, text};
use polyad_io::output::Content;
use polyad_io::{Contents, Decomposition, DecompositionFile, Mode, ModelFile, csv, output};

use crate::console;
use crate::failure::Outcome;
use crate::input::Input;
use crate::outputs::Outputs;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad project model.npz data.npy -o scores.csv")]
pub(crate) struct Project {
    /// The model file
    model: PathBuf,
    /// The mode of the samples, from 0
    #[arg(long, default_value_t = 0)]
    mode: usize,
    /// Add each sample's residual and leverage, and warn of those past their limits
    #[arg(long)]
    diagnostics: bool,
    /// Where to save the scores as CSV [default: standard output]
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    input: Input,
}

impl Project {
    pub fn run(self) -> Outcome {
        let read = self.input.paths();
        self.outputs.check(
            &[(Content::Scores, self.output.as_ref())],
            &read.iter().chain([&self.model]).map(PathBuf::as_path).collect::<Vec<&Path>>(),
        )?;
        let text =
            if DecompositionFile::is_at(&self.model) { self.areas()? } else { self.scores()? };
        match &self.output {
            Some(path) => Ok(output::write(path, |out| out.write_all(&text))?),
            None => console::result(String::from_utf8_lossy(&text).trim_end()),
        }
    }

    fn areas(&self) -> Outcome<Vec<u8>> {
        let model = DecompositionFile::load(&self.model)?;
        let Decomposition::Parafac2(fit) = &model.fit else {
            return Err(
                polyad::Error::Input("a Tucker model has no scores to project on".into()).into()
            );
        };
        polyad::require!(self.mode == 0, "the runs of a PARAFAC2 model lie along mode 0");
        let data = self.input.read_runs()?;
        model.check_columns(&data.modes)?;
        let slices = polyad::parafac2::slices_of(&data.values.block())?;
        Ok(super::decompose::areas(&fit.project(&slices, &mut ())?, &data))
    }

    fn scores(&self) -> Outcome<Vec<u8>> {
        let (model, mode) = (ModelFile::load(&self.model)?, self.mode);
        let (found, modes) = match self.input.read_contents()? {
            Contents::Listed(events) if events.modes.len() == model.modes.len() => {
                let told = events.notes.len();
                let events = events.arranged_like(&model.modes, &model.fit.shape(), Some(mode))?;
                events.notes[told..]
                    .iter()
                    .for_each(|note| console::note(format_args!("note: {note}")));
                (model.projection_sparse(&events, mode, &mut ())?, events.modes)
            }
            contents => {
                let data = contents.into_full()?.arranged_like(&model.modes, Some(mode))?;
                (
                    model.projection(data.values.block(), None, &data.context(), mode, &mut ())?,
                    data.modes,
                )
            }
        };
        let rows =
            if modes.len() == model.modes.len() { modes[mode].clone() } else { Mode::default() };
        let (mut scores, mut text) = (found.scores, Vec::new());
        let mut columns = csv::components(scores.ncols());
        let measures = [
            ("residual", found.residuals, found.residual_limit),
            ("leverage", found.leverage, found.leverage_limit),
        ];
        for (name, values, limit) in measures.into_iter().filter(|_| self.diagnostics) {
            let past = (0..values.len()).filter(|&slab| values[slab] > limit);
            let past = text::list(past.map(|slab| rows.slab_name(slab)));
            let past = if past.is_empty() { "no sample".into() } else { format!("samples {past}") };
            console::note(format_args!(
                "{name}: {past} above the limit of {}",
                text::number(limit)
            ));
            columns.push(name.into());
            scores
                .push_column(Array1::from(values).mapv(c64::from).view())
                .expect("each sample has one");
        }
        match model.fit {
            AnyFit::Real(_) => {
                csv::write_matrix(&mut text, &rows, &columns, scores.mapv(|score| score.re).view())
            }
            AnyFit::Complex(_) => csv::write_matrix(&mut text, &rows, &columns, scores.view()),
        }
        .expect("the labels are the data's own, and writing to memory does not fail");
        Ok(text)
    }
}
