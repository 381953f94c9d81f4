//! The file of a Tucker or PARAFAC2 model: a plain `.npz` whose `meta` names the kind of model.
//! `docs/model-file.md` describes it.

use std::io::{self, Cursor, Seek, Write};
use std::path::Path;

use polyad::ndarray::{Array, Array2, ArrayD, Dimension, Ix1, Ix2};
use polyad::parafac2::RankEvidence;
use polyad::source::Source;
use polyad::{Field, Observer, Parafac2Fit, Summary, Tucker, TuckerFit, c64, require};
use serde::{Deserialize, Serialize};

use crate::error::{Parsed, fault};
use crate::formats::extension;
use crate::formats::npz::{self, Archive};
use crate::model_file::{FORMAT_VERSION, meta_of};
use crate::output::Content;
use crate::values::Bytes;
use crate::{Context, Mode, Result, Values, output};

/// A fit of a model other than PARAFAC.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Decomposition {
    Parafac2(Parafac2Fit),
    Tucker(TuckerFit<f64>),
    ComplexTucker(TuckerFit<c64>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Parafac2,
    Tucker,
}

#[derive(Serialize, Deserialize)]
struct Meta {
    format_version: u32,
    model: Kind,
    modes: Vec<Mode>,
    rank_evidence: Vec<RankEvidence>,
    #[serde(flatten)]
    summary: Summary,
}

/// A [`Decomposition`], with the description of its data's modes.
///
/// ```
/// use polyad_io::{Decomposition, DecompositionFile};
///
/// let fit = polyad::Tucker::new(&[1, 1]).fit(&polyad::ndarray::Array2::<f64>::ones((3, 4)))?;
/// let saved = DecompositionFile::new(Decomposition::Tucker(fit), Default::default())?;
/// assert_eq!(DecompositionFile::from_bytes(&saved.to_bytes())?, saved);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct DecompositionFile {
    /// The model and its summary.
    pub fit: Decomposition,
    /// One for each mode. Those of PARAFAC2 are its slices, their rows and their columns.
    pub modes: Vec<Mode>,
}

fn numbered<T: Field>(name: &str, matrices: &[Array2<T>]) -> Vec<(String, Values)> {
    matrices
        .iter()
        .enumerate()
        .map(|(at, matrix)| (format!("{name}_{at}"), Values::from_array(matrix)))
        .collect()
}

fn array<T: Field, D: Dimension>(archive: &mut Archive<'_>, name: &str) -> Parsed<Array<T, D>> {
    let found = archive.array(name)?;
    if found.is_complex() != T::COMPLEX || found.shape().contains(&0) {
        return Err(fault!("array {name} is empty, or of another field than the model"));
    }
    Ok(ArrayD::from_shape_vec(found.shape(), found.block().to_vec())?.into_dimensionality()?)
}

fn matrices<T: Field>(
    archive: &mut Archive<'_>,
    name: &str,
    count: usize,
) -> Parsed<Vec<Array2<T>>> {
    (0..count).map(|at| array::<T, Ix2>(archive, &format!("{name}_{at}"))).collect()
}

fn tucker<T: Field>(archive: &mut Archive<'_>, summary: Summary) -> Parsed<TuckerFit<T>> {
    let core: ArrayD<T> = array(archive, "core")?;
    let factors = matrices(archive, "factor", core.ndim())?;
    if core.ndim() < 2 || !factors.iter().map(Array2::ncols).eq(core.shape().iter().copied()) {
        return Err(fault!("the model's core does not match its factors"));
    }
    Ok(TuckerFit { core, factors, summary })
}

fn parafac2(
    archive: &mut Archive<'_>,
    rank_evidence: Vec<RankEvidence>,
    summary: Summary,
) -> Parsed<Parafac2Fit> {
    let (weights, factors) =
        (array::<f64, Ix1>(archive, "weights")?, matrices(archive, "factor", 3)?);
    let projections = matrices(archive, "projection", factors[0].nrows())?;
    let mut ranks =
        factors.iter().chain(&projections).map(Array2::ncols).chain([factors[1].nrows()]);
    if ranks.any(|rank| rank != weights.len()) {
        return Err(fault!("the model's arrays differ in their number of components"));
    }
    let factors = [0, 1, 2].map(|mode| factors[mode].clone());
    Ok(Parafac2Fit { weights, factors, projections, rank_evidence, summary })
}

impl Decomposition {
    /// Fits a Tucker model to a source whose number type is known only at run time.
    pub fn tucker<S: Source<f64> + Source<c64>>(
        options: &Tucker,
        source: &S,
        observer: &mut dyn Observer,
    ) -> polyad::Result<Self> {
        Ok(if Source::<f64>::describe(source).number_type.is_complex() {
            Self::ComplexTucker(options.fit_source(source, observer)?)
        } else {
            Self::Tucker(options.fit_source(source, observer)?)
        })
    }

    /// How the fit went.
    pub fn summary(&self) -> &Summary {
        match self {
            Self::Parafac2(fit) => &fit.summary,
            Self::Tucker(fit) => &fit.summary,
            Self::ComplexTucker(fit) => &fit.summary,
        }
    }

    /// The data's shape. For PARAFAC2, the longest slice gives the rows.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Parafac2(Parafac2Fit { factors, projections, .. }) => {
                let rows = projections.iter().map(Array2::nrows).max().unwrap_or(0);
                vec![projections.len(), rows, factors[2].nrows()]
            }
            Self::Tucker(fit) => fit.shape(),
            Self::ComplexTucker(fit) => fit.shape(),
        }
    }

    fn arrays(&self) -> Vec<(String, Values)> {
        let named = |name: &str, values| vec![(name.to_owned(), values)];
        let groups = match self {
            Self::Parafac2(fit) => vec![
                named("weights", Values::from_array(&fit.weights)),
                numbered("factor", &fit.factors),
                numbered("projection", &fit.projections),
            ],
            Self::Tucker(fit) => {
                vec![named("core", Values::from_array(&fit.core)), numbered("factor", &fit.factors)]
            }
            Self::ComplexTucker(fit) => {
                vec![named("core", Values::from_array(&fit.core)), numbered("factor", &fit.factors)]
            }
        };
        groups.into_iter().flatten().collect()
    }
}

impl std::fmt::Display for Decomposition {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Parafac2(fit) => fit.fmt(out),
            Self::Tucker(fit) => fit.fmt(out),
            Self::ComplexTucker(fit) => fit.fmt(out),
        }
    }
}

impl DecompositionFile {
    /// A fit of data in `context`. The model is that of the values, normalised or not.
    pub fn new(fit: Decomposition, context: Context) -> polyad::Result<Self> {
        let (shape, mut modes) = (fit.shape(), context.modes);
        modes.resize(shape.len(), Mode::default());
        require!(
            modes.iter().zip(shape).all(|(mode, size)| mode.suits(size)),
            "an axis or a list of labels does not match the model's shape, or is not finite"
        );
        Ok(Self { fit, modes })
    }

    /// Refuses new slices, described by `modes`, whose columns are known not to be the model's.
    pub fn check_columns(&self, modes: &[Mode]) -> polyad::Result<()> {
        let is_known = |mode: &&Mode| mode.axis.is_some() || mode.labels.is_some();
        let pair = self.modes.last().filter(is_known).zip(modes.last().filter(is_known));
        require!(
            pair.is_none_or(|(ours, theirs)| crate::formats::stack::same_mode(ours, theirs)),
            "the slices' columns have another axis or other labels than the model's"
        );
        Ok(())
    }

    /// Refuses a name under which these models are not saved.
    pub fn check_name(path: &Path) -> Result<()> {
        if extension(path) != "npz" {
            return Err(fault!(
                "a Tucker or PARAFAC2 model is saved as .npz; end the name in that"
            )
            .in_file(path));
        }
        Ok(())
    }

    /// Writes the model. Only with `overwrite` does it replace a file that is no model.
    pub fn save(&self, path: &Path, overwrite: bool) -> Result<()> {
        Self::check_name(path)?;
        if !overwrite {
            Content::Model.may_replace(path)?;
        }
        output::write(path, |out| self.write(out))
    }

    /// Whether `path` holds one of these models.
    pub fn is_at(path: &Path) -> bool {
        Bytes::of_file(path)
            .is_ok_and(|bytes| Archive::open(&bytes).is_ok_and(|archive| is_in(&archive)))
    }

    /// Opens a file.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&Bytes::of_file(path)?).map_err(|fault| fault.in_file(path))
    }

    /// The content of the file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Cursor::new(Vec::new());
        self.write(&mut out).expect("writing to memory does not fail");
        out.into_inner()
    }

    /// The inverse of [`DecompositionFile::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes).map_err(|fault| fault.in_file(Path::new("the model")))
    }

    fn write(&self, out: impl Write + Seek) -> io::Result<()> {
        let (model, rank_evidence) = match &self.fit {
            Decomposition::Parafac2(fit) => (Kind::Parafac2, fit.rank_evidence.clone()),
            _ => (Kind::Tucker, Vec::new()),
        };
        let (modes, summary) = (self.modes.clone(), self.fit.summary().clone());
        let meta = Meta { format_version: FORMAT_VERSION, model, modes, rank_evidence, summary };
        let mut arrays = self.fit.arrays();
        arrays.push(("meta".into(), Values::from_text(serde_json::to_string(&meta)?)));
        npz::write(out, arrays.iter().map(|(name, values)| (name.as_str(), values)))
    }

    fn parse(bytes: &[u8]) -> Parsed<Self> {
        let archive = &mut Archive::open(bytes)?;
        let Meta { model, modes, rank_evidence, summary, .. } = meta_of(archive)?;
        let fit = match model {
            Kind::Parafac2 => Decomposition::Parafac2(parafac2(archive, rank_evidence, summary)?),
            Kind::Tucker if archive.array("core")?.is_complex() => {
                Decomposition::ComplexTucker(tucker(archive, summary)?)
            }
            Kind::Tucker => Decomposition::Tucker(tucker(archive, summary)?),
        };
        let shape = fit.shape();
        let inside = |index: &[usize]| {
            index.len() == shape.len() && index.iter().zip(&shape).all(|(at, size)| at < size)
        };
        if !fit.summary().outliers.iter().all(|outlier| inside(&outlier.index)) {
            return Err(fault!("the model's meta does not match its factors"));
        }
        Ok(Self::new(fit, Context { modes, ..Context::default() })?)
    }
}

/// Whether an archive holds one of these models.
pub(crate) fn is_in(archive: &Archive<'_>) -> bool {
    archive.has("meta") && (archive.has("core") || archive.has("projection_0"))
}
