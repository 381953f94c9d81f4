//! What a fit returns: the model, and what is known about it. It never holds the data.

use serde::{Deserialize, Serialize};

use crate::noise::Noise;
use crate::sparse::SparseSummary;
use crate::{Loss, Model, Solver, StopReason, Trace, c64, named, text};

named! {
    /// What a warning is about.
    pub enum WarningKind as "warning" {
        /// The fit ended before it converged.
        NotConverged = "not-converged",
        /// Components grow while they cancel each other.
        Diverging = "diverging",
        /// Slabs have no observed entry.
        EmptySlabs = "empty-slabs",
        /// The model has as many parameters as the data has numbers.
        Underdetermined = "underdetermined",
        /// Components have weight 0.
        Unused = "unused",
        /// Slabs are unlike the others.
        OutlyingSlabs = "outlying-slabs",
        /// A component lies in one slab.
        NarrowComponent = "narrow-component",
        /// Single scans have a wrong gain.
        FaultyScans = "faulty-scans",
        /// Single scans are all zeros.
        PaddedScans = "padded-scans",
        /// Outliers recur at the same places of many samples.
        Scatter = "scatter",
    }
}

/// Something to know before trusting a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// The cause and the cure, in plain words.
    pub message: String,
}

/// An entry far from the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlier {
    /// Its index.
    pub index: Vec<usize>,
    /// Data minus model; real data has no imaginary part.
    pub residual: c64,
}

/// How a fit went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The loss that was asked for.
    pub loss: Loss,
    /// The solver that finished the fit.
    pub solver: Solver,
    /// The mode and the name of each constraint.
    pub constraints: Vec<(usize, String)>,
    /// Whether the stop reason is [`StopReason::Converged`].
    pub converged: bool,
    /// Why the fit ended.
    pub stop_reason: StopReason,
    /// Iterations on the data of the start that won.
    pub iterations: usize,
    /// After each of them, the root mean penalty in the data's units: for least squares the root
    /// mean square residual. It can jump where a robust loss renews its scale.
    pub history: Vec<f64>,
    /// `‖x − model‖ / ‖x‖` over the observed entries, outliers included and without weights.
    pub relative_error: f64,
    /// The noise in the residuals.
    pub noise: Noise,
    /// The number of observed entries.
    pub observed: u64,
    /// Starts tried, on the data or on its compressed core.
    pub starts: usize,
    /// How often all the data was read.
    pub passes: usize,
    /// The time that the fit took.
    pub seconds: f64,
    /// For each mode and slab, the root mean square residual, with outliers cut at the threshold.
    /// A slab without data has none.
    pub slab_errors: Vec<Vec<Option<f64>>>,
    /// For each mode and slab, the mean weight, with missing entries as 0. Empty if all are 1.
    pub slab_weights: Vec<Vec<f64>>,
    /// For each mode, row after row, the variance of the noise that each loading meets over the
    /// square of `noise.effective_scale`. Empty if the slabs' weights and levels tell it.
    #[serde(default)]
    pub loading_noise: Vec<Vec<f64>>,
    /// The size of residual past which a typical entry of weight 1 is an outlier.
    pub outlier_threshold: f64,
    /// The outliers that are largest beside their own noise, at most 1000, largest first.
    pub outliers: Vec<Outlier>,
    /// What to know before trusting the model.
    pub warnings: Vec<Warning>,
    /// The mode and the number of each slab that looked wholly corrupt.
    #[serde(default)]
    pub corrupt_slabs: Vec<(usize, usize)>,
    /// What the search tried.
    #[serde(default)]
    pub trace: Trace,
    /// What only the fit of a sparse tensor tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sparse: Option<SparseSummary>,
}

impl Summary {
    /// The record of no data and no work.
    pub(crate) fn blank() -> Self {
        Self {
            loss: Loss::Auto,
            solver: Solver::Auto,
            constraints: Vec::new(),
            converged: true,
            stop_reason: StopReason::Converged,
            iterations: 0,
            history: Vec::new(),
            relative_error: 0.0,
            noise: Noise::NONE,
            observed: 0,
            starts: 0,
            passes: 0,
            seconds: 0.0,
            slab_errors: Vec::new(),
            slab_weights: Vec::new(),
            outlier_threshold: 0.0,
            outliers: Vec::new(),
            warnings: Vec::new(),
            loading_noise: Vec::new(),
            corrupt_slabs: Vec::new(),
            trace: Trace::default(),
            sparse: None,
        }
    }

    /// Whether this can be the summary of a model of this shape and rank.
    pub fn suits(&self, shape: &[usize], rank: usize) -> bool {
        let levels = &self.noise.levels;
        let inside = |outlier: &Outlier| {
            outlier.index.len() == shape.len()
                && outlier.index.iter().zip(shape).all(|(index, size)| index < size)
        };
        self.slab_errors.iter().map(Vec::len).eq(shape.iter().copied())
            && (self.slab_weights.is_empty()
                || self.slab_weights.iter().map(Vec::len).eq(shape.iter().copied()))
            && (self.loading_noise.is_empty()
                || self.loading_noise.iter().map(Vec::len).eq(shape.iter().map(|size| size * rank)))
            && (levels.is_empty() || levels.len() == shape.len())
            && levels
                .iter()
                .zip(shape)
                .all(|(levels, &size)| levels.is_empty() || levels.len() == size)
            && self.outliers.iter().all(inside)
            && self
                .corrupt_slabs
                .iter()
                .all(|&(mode, slab)| shape.get(mode).is_some_and(|&size| slab < size))
    }
}

/// A fitted model.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit<T> {
    /// The model, in canonical form.
    pub model: Model<T>,
    /// How the fit went.
    pub summary: Summary,
}

impl<T: crate::Field> From<Model<T>> for Fit<T> {
    /// A model that was given and not fitted. Its summary records no data and no work.
    fn from(model: Model<T>) -> Self {
        let slab_errors = model.shape().into_iter().map(|size| vec![None; size]).collect();
        let summary = Summary { slab_errors, ..Summary::blank() };
        Self { model, summary }
    }
}

/// A fit whose field is known only at run time.
#[derive(Clone, Debug, PartialEq)]
pub enum AnyFit {
    /// A fit of real or integer data.
    Real(Fit<f64>),
    /// A fit of complex data.
    Complex(Fit<c64>),
}

/// Evaluates an expression on the [`Fit`] inside an [`AnyFit`], whatever its field.
#[macro_export]
macro_rules! with_fit {
    ($any:expr, $fit:pat => $body:expr) => {
        match $any {
            $crate::AnyFit::Real($fit) => $body,
            $crate::AnyFit::Complex($fit) => $body,
        }
    };
}

impl<T: crate::Field> From<Fit<T>> for AnyFit {
    fn from(Fit { model: Model { weights, factors }, summary }: Fit<T>) -> Self {
        fn converted<T: Copy, U>(
            factors: &[ndarray::Array2<T>],
            convert: impl Fn(T) -> U,
        ) -> Vec<ndarray::Array2<U>> {
            factors.iter().map(|factor| factor.mapv(&convert)).collect()
        }
        if T::COMPLEX {
            Self::Complex(Fit {
                model: Model { weights, factors: converted(&factors, T::complex) },
                summary,
            })
        } else {
            Self::Real(Fit {
                model: Model { weights, factors: converted(&factors, T::re) },
                summary,
            })
        }
    }
}

impl AnyFit {
    /// How the fit went.
    pub fn summary(&self) -> &Summary {
        with_fit!(self, fit => &fit.summary)
    }

    /// The length of each mode.
    pub fn shape(&self) -> Vec<usize> {
        with_fit!(self, fit => fit.model.shape())
    }

    /// The size of each component.
    pub fn weights(&self) -> &ndarray::Array1<f64> {
        with_fit!(self, fit => &fit.model.weights)
    }
}

impl std::fmt::Display for AnyFit {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (summary, weights) = (self.summary(), self.weights());
        let field = if matches!(self, Self::Complex(_)) { "complex" } else { "real" };
        let shape = self.shape();
        let missing =
            1.0 - summary.observed as f64 / shape.iter().map(|&size| size as f64).product::<f64>();
        write!(
            out,
            "PARAFAC model of rank {} for {field} data of shape {}",
            weights.len(),
            text::shape(&shape)
        )?;
        if missing > 0.0 && summary.sparse.is_none() {
            write!(out, ", {:.1}% missing", 100.0 * missing)?;
        }
        writeln!(
            out,
            "\n  weights         {}",
            text::list(weights.iter().map(|&weight| text::number(weight)))
        )?;
        writeln!(out, "  relative error  {}", text::number(summary.relative_error))?;
        if let Some([entries, loss]) = summary.sparse.as_ref().map(|own| own.describe(summary.loss))
        {
            writeln!(out, "  entries         {entries}\n  loss            {loss}")?;
        } else {
            writeln!(out, "  noise           {} (loss {})", summary.noise, summary.loss)?;
        }
        if let Some(largest) = summary.outliers.first() {
            let more =
                if summary.outliers.len() == crate::noise::MOST_OUTLIERS { " or more" } else { "" };
            writeln!(
                out,
                "  outliers        {}{more}, the largest at {:?}",
                summary.outliers.len(),
                largest.index
            )?;
        }
        write!(
            out,
            "  stop            {}; iterations {}, starts {}, passes {}, {} s",
            summary.stop_reason,
            summary.iterations,
            summary.starts,
            summary.passes,
            text::number(summary.seconds)
        )
    }
}
