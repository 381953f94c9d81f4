//! What `fit`, `rank` and `validate` share: reading, fitting, saving, and the report.

use std::io::Write;
use std::path::{Path, PathBuf};

use polyad::{AnyFit, Diagnostics, Options, Sparse, StopReason, Tensor, require};
use polyad_io::output::Content;
use polyad_io::{
    Contents, Context, Dataset, Events, ModelFile, Preprocessing, ReadOptions, output,
};
use polyad_report::Extras;

use crate::failure::{Failure, Outcome};
use crate::input::Input;
use crate::outputs::Outputs;
use crate::settings::Fitting;
use crate::{console, progress};

#[derive(clap::Args)]
pub(crate) struct Job {
    /// Where to save a page on the fit
    #[arg(long)]
    pub report: Option<PathBuf>,
    /// The sample that the report shows, from 0 [default: the worst fitted]
    #[arg(long, requires = "report")]
    slab: Option<usize>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// A file with a weight for each entry: the inverse of its noise variance, or 0 if missing
    #[arg(long)]
    weights: Option<PathBuf>,
    /// Centre the data across this mode, by name or number; may be repeated
    #[arg(long, value_name = "MODE", visible_alias = "centre")]
    center: Vec<String>,
    /// Scale each slab of this mode to a root mean square of 1; may be repeated
    #[arg(long, value_name = "MODE")]
    scale_within: Vec<String>,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    fitting: Fitting,
}

/// The data of a job.
pub(crate) enum Data {
    Full(Full),
    Listed(Events),
}

/// An array, with what a list cannot have.
pub(crate) struct Full {
    read: Dataset,
    weights: Option<Dataset>,
    preprocessed: Option<(Dataset, Preprocessing)>,
}

impl Full {
    fn of(events: &Events) -> Outcome<Self> {
        Ok(Self { read: events.to_dataset()?, weights: None, preprocessed: None })
    }

    fn as_read(&self) -> Outcome<Tensor<'_>> {
        let weights = self.weights.as_ref().map(|weights| weights.values.block());
        Ok(Tensor::new(self.read.values.block(), weights)?)
    }

    /// What is fitted.
    pub fn tensor(&self) -> Outcome<Tensor<'_>> {
        Ok(self
            .as_read()?
            .with_values(self.preprocessed.as_ref().map(|done| done.0.values.block()))?)
    }
}

impl Data {
    /// The data as an array, for work that needs every cell.
    pub fn expanded(self) -> Outcome<Self> {
        Ok(if let Self::Listed(events) = &self { Self::Full(Full::of(events)?) } else { self })
    }

    pub fn context(&self) -> Context {
        match self {
            Self::Listed(events) => events.context(),
            Self::Full(Full { read, preprocessed, .. }) => Context {
                preprocessing: preprocessed.as_ref().map(|done| done.1.clone()),
                ..read.context()
            },
        }
    }
}

impl Job {
    /// Checks all that can be checked before the work, and reads the data.
    pub fn prepare(&self, rank: usize, output: &Option<PathBuf>) -> Outcome<(Options, Data)> {
        let read = [self.input.paths(), self.fitting.paths()].concat();
        let inputs: Vec<&Path> = read.iter().chain(&self.weights).map(PathBuf::as_path).collect();
        self.outputs.check(
            &[(Content::Model, output.as_ref()), (Content::Page, self.report.as_ref())],
            &inputs,
        )?;
        let options = self.fitting.options(rank)?;
        let weights = self
            .weights
            .as_ref()
            .map(|path| polyad_io::read_mapped(path, &ReadOptions::default()))
            .transpose()?;
        let preprocesses = self.center.len() + self.scale_within.len() > 0;
        let data = match self.input.read_contents()? {
            Contents::Listed(events) if weights.is_none() && !preprocesses => {
                self.check_slab(events.list.shape())?;
                return Ok((options, Data::Listed(events)));
            }
            contents => contents.into_full()?,
        };
        let weights =
            weights.map(|weights| weights.arranged_like(&data.modes, None)).transpose()?;
        self.check_slab(data.values.shape())?;
        let given = weights.as_ref().map(|weights| weights.values.block());
        let preprocessed = preprocesses
            .then(|| data.preprocessed(&self.center, &self.scale_within, given.as_ref()))
            .transpose()?;
        Ok((options, Data::Full(Full { read: data, weights, preprocessed })))
    }

    fn check_slab(&self, shape: &[usize]) -> Outcome {
        let samples = shape.first().copied().unwrap_or(0);
        require!(
            self.slab.is_none_or(|slab| slab < samples),
            "--slab must be below the {samples} slabs of the first mode"
        );
        Ok(())
    }

    /// Fits, and saves the model.
    pub fn fit(
        &self,
        options: &Options,
        data: &Data,
        output: &Option<PathBuf>,
    ) -> Outcome<ModelFile> {
        let watcher = &mut progress::watcher();
        let fit = match data {
            Data::Full(full) => options.fit_any(&full.tensor()?, watcher)?,
            Data::Listed(events) => AnyFit::Real(options.fit_sparse(&*events.list, watcher)?),
        };
        let model = ModelFile::in_context(fit, data.context())?;
        if let Some(path) = output {
            model.overwrite(path)?;
        }
        Ok(model)
    }

    /// Writes the report, has `print` show the result, and warns.
    pub fn conclude(
        &self,
        model: &ModelFile,
        data: &Data,
        extras: Extras<'_>,
        print: impl FnOnce(&Diagnostics) -> Outcome,
    ) -> Outcome {
        let expanded;
        let full = match data {
            _ if self.report.is_none() => None,
            Data::Full(full) => Some(full),
            Data::Listed(events) if Sparse::is_compact(events.list.shape(), events.list.len()) => {
                expanded = Full::of(events)?;
                Some(&expanded)
            }
            Data::Listed(_) => None,
        };
        let (tensor, context) = (full.map(Full::as_read).transpose()?, data.context());
        if let Some(path) = &self.report {
            let extras = Extras {
                data: tensor.as_ref(),
                context: Some(&context),
                slab: self.slab,
                ..extras
            };
            let page = polyad_report::fit_page(model, extras)?;
            output::write(path, |out| out.write_all(page.as_bytes()))?;
        }
        // Checking single scans takes longer than a fit, so it waits for a report.
        let diagnostics = model.diagnose(tensor.as_ref(), &context)?;
        print(&diagnostics)?;
        console::warn(diagnostics.warnings.iter().map(|warning| &warning.message));
        if model.fit.summary().stop_reason == StopReason::Cancelled {
            Err(Failure::Interrupted)
        } else {
            Ok(())
        }
    }
}
