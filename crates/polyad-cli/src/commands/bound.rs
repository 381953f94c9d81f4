//! `polyad bound`.

use std::path::PathBuf;

use polyad::{AnyFit, Field, Fit, c64, random, text, with_fit};
use polyad_io::ModelFile;
use serde_json::json;

use crate::console;
use crate::failure::Outcome;
use crate::problem::{Noise, Shape};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad bound --shape 8x8x20 --rank 2 --noise cauchy --scale 0.1"
)]
pub(crate) struct Bound {
    /// A model file
    #[arg(required_unless_present = "shape", conflicts_with_all = ["shape", "rank", "complex"])]
    model: Option<PathBuf>,
    /// In place of a file, the shape of a random model
    #[arg(long, requires = "rank")]
    shape: Option<Shape>,
    /// Its rank
    #[arg(short, long)]
    rank: Option<usize>,
    /// Make it complex
    #[arg(long)]
    complex: bool,
    /// Fixes it
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    noise: Noise,
    /// Give the limit as this mode (from 0) grows, for each of its slabs
    #[arg(long)]
    growing: Option<usize>,
    /// Print JSON, with the variance of every loading
    #[arg(long)]
    json: bool,
}

impl Bound {
    fn random<T: Field>(&self, shape: &[usize]) -> Outcome<AnyFit> {
        let model = polyad_study::random_model::<T>(
            &mut random::generator(self.seed, 1),
            shape,
            self.rank.unwrap_or(0),
            0.0,
        )?;
        Ok(Fit::from(model).into())
    }

    pub fn run(self) -> Outcome {
        let fit = match (&self.model, &self.shape) {
            (_, Some(shape)) if self.complex => self.random::<c64>(&shape.0)?,
            (_, Some(shape)) => self.random::<f64>(&shape.0)?,
            (path, None) => {
                ModelFile::load(path.as_deref().expect("clap asks for a model or a shape"))?.fit
            }
        };
        let law = self.noise.law()?;
        let bound = with_fit!(&fit, fit => self.growing.map_or_else(|| polyad::crb(&fit.model, &law), |mode| polyad::crb_limit(&fit.model, &law, mode)))?;
        let uniqueness = with_fit!(&fit, fit => polyad::uniqueness(&fit.model));
        if self.json {
            let rows = |variances: &polyad::ndarray::Array2<f64>| {
                variances.rows().into_iter().map(|row| row.to_vec()).collect::<Vec<_>>()
            };
            let variances: Vec<_> = bound.factor_variances.iter().map(rows).collect();
            return console::json(
                &json!({ "tensor_mse": bound.tensor_mse, "factor_variances": variances, "uniqueness": uniqueness }),
            );
        }
        let deviations = bound
            .factor_variances
            .iter()
            .map(|variances| text::number(variances.mean().unwrap_or(0.0).sqrt()));
        console::result(format_args!(
            "squared error of the tensor   at least {}\nRMS error of each factor      at least {} (unit columns; one mode carries the weights)\n{uniqueness}",
            text::number(bound.tensor_mse),
            text::list(deviations)
        ))
    }
}
