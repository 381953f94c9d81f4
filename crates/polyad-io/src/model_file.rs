//! The model file: a plain `.npz` of `weights`, `factor_0`, `factor_1`, … and `meta`, which is
//! UTF-8 JSON. `docs/model-file.md` describes it.

use std::io::{self, Cursor, Seek, Write};
use std::path::Path;

use polyad::ndarray::{Array1, Array2};
use polyad::{AnyFit, Field, Fit, Model, Summary, with_fit};
use serde::{Deserialize, Serialize};

use crate::error::{Parsed, fault};
use crate::formats::extension;
use crate::formats::npz::{self, Archive};
use crate::model_export::earlier_files;
use crate::output::Content;
use crate::values::Bytes;
use crate::{Mode, Preprocessing, Result, Values, output};

/// The version of the files that this release writes. It opens all earlier ones.
pub(crate) const FORMAT_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Meta {
    format_version: u32,
    modes: Vec<Mode>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    preprocessing: Option<Preprocessing>,
    #[serde(flatten)]
    summary: Summary,
}

#[derive(Deserialize)]
struct Version {
    format_version: u32,
}

/// The format version in a model's `meta`.
pub(crate) fn version(meta: &[u8]) -> serde_json::Result<u32> {
    serde_json::from_slice(meta).map(|Version { format_version }| format_version)
}

/// A model's `meta`, if this release knows its version.
pub(crate) fn meta_of<M: serde::de::DeserializeOwned>(archive: &mut Archive<'_>) -> Parsed<M> {
    let text = archive.array("meta")?;
    let damaged = |error: serde_json::Error| fault!("the model's meta is damaged: {error}");
    let format_version = version(text.bytes()).map_err(damaged)?;
    if format_version > FORMAT_VERSION {
        return Err(fault!(
            "the model has format version {format_version}, and this polyad reads up to {FORMAT_VERSION}; upgrade polyad"
        ));
    }
    serde_json::from_slice(text.bytes()).map_err(damaged)
}

enum Target {
    Npz,
    Mat,
    Folder,
}

impl Target {
    fn of(path: &Path) -> Result<Self> {
        match extension(path).as_str() {
            _ if output::names_folder(path) => Ok(Self::Folder),
            "mat" => Ok(Self::Mat),
            other @ ("csv" | "tsv" | "txt" | "xlsx" | "json" | "npy" | "tns" | "h5" | "html") => Err(fault!(
                "a model is not saved as .{other}; end the name in .npz or .mat, or name a folder for CSV files"
            )
            .in_file(path)),
            _ => Ok(Self::Npz),
        }
    }
}

/// A fit, with the description of its data's modes.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelFile {
    /// The model and its summary.
    pub fit: AnyFit,
    /// One for each mode.
    pub modes: Vec<Mode>,
    /// How the data was centred and scaled before the fit, whose model is that of the result.
    pub preprocessing: Option<Preprocessing>,
}

impl ModelFile {
    /// Modes that `modes` lacks get no description.
    pub fn new(fit: AnyFit, mut modes: Vec<Mode>) -> Self {
        modes.resize(fit.shape().len(), Mode::default());
        Self { fit, modes, preprocessing: None }
    }

    /// Writes the model: as a MAT file if `path` ends in `.mat`, as CSV files if it
    /// [names a folder](output::names_folder), and else as the `.npz` that [`ModelFile::load`] opens.
    /// It replaces only a model.
    pub fn save(&self, path: &Path) -> Result<()> {
        Content::Model.may_replace(path)?;
        self.overwrite(path)
    }

    /// As [`ModelFile::save`], whatever `path` holds.
    pub fn overwrite(&self, path: &Path) -> Result<()> {
        match Target::of(path)? {
            Target::Npz => output::write(path, |out| self.write_npz(out)),
            Target::Mat => output::write(path, |out| self.write_mat(out)),
            Target::Folder => self.save_folder(path),
        }
    }

    /// Checks, before a fit, that [`ModelFile::save`] can write `path` and replaces no input.
    ///
    /// ```
    /// assert!(polyad_io::ModelFile::check_output("model.csv".as_ref(), &[]).is_err());
    /// ```
    pub fn check_output(path: &Path, inputs: &[&Path]) -> Result<()> {
        if let Target::Folder = Target::of(path)? {
            for name in earlier_files(path) {
                output::check_file(&path.join(name), inputs)?;
            }
        }
        output::check(path, inputs)
    }

    /// Opens a file of this or any earlier version.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&Bytes::of_file(path)?).map_err(|fault| fault.in_file(path))
    }

    /// The content of the file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Cursor::new(Vec::new());
        self.write_npz(&mut out).expect("writing to memory does not fail");
        out.into_inner()
    }

    /// The inverse of [`ModelFile::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes).map_err(|fault| fault.in_file(Path::new("the model")))
    }

    /// The named arrays of the model.
    pub(crate) fn arrays(&self) -> Vec<(String, Values)> {
        let weights = self.fit.weights().to_vec();
        let mut arrays =
            vec![("weights".to_owned(), Values::from_slice(&weights, &[weights.len()]))];
        with_fit!(&self.fit, fit => for (mode, factor) in fit.model.factors.iter().enumerate() {
            arrays.push((format!("factor_{mode}"), Values::from_array(factor)));
        });
        arrays
    }

    /// Everything but the arrays, as JSON.
    pub(crate) fn meta(&self) -> io::Result<String> {
        let meta = Meta {
            format_version: FORMAT_VERSION,
            modes: self.modes.clone(),
            preprocessing: self.preprocessing.clone(),
            summary: self.fit.summary().clone(),
        };
        Ok(serde_json::to_string(&meta)?)
    }

    fn write_npz(&self, out: impl Write + Seek) -> io::Result<()> {
        let mut arrays = self.arrays();
        arrays.push(("meta".into(), Values::from_text(self.meta()?)));
        npz::write(out, arrays.iter().map(|(name, values)| (name.as_str(), values)))
    }

    fn parse(bytes: &[u8]) -> Parsed<Self> {
        let mut archive = Archive::open(bytes)
            .map_err(|fault| fault!("this is not a polyad model file; {}", fault.0))?;
        if crate::decomposition::is_in(&archive) {
            return Err(fault!(
                "this is a Tucker or PARAFAC2 model, where a PARAFAC model is needed"
            ));
        }
        if !archive.has("meta") || !archive.has("weights") {
            return Err(fault!(
                "this is not a polyad model file: it lacks the array meta or weights"
            ));
        }
        let Meta { modes, summary, preprocessing, .. } = meta_of(&mut archive)?;
        let weights = archive.array("weights")?;
        let factors = (0..modes.len())
            .map(|mode| archive.array(&format!("factor_{mode}")))
            .collect::<Parsed<Vec<_>>>()?;
        let fit = if factors.iter().any(|factor| factor.packing().number_type.is_complex()) {
            AnyFit::Complex(Fit { model: model(&weights, &factors)?, summary })
        } else {
            AnyFit::Real(Fit { model: model(&weights, &factors)?, summary })
        };
        let shape = fit.shape();
        if !modes.iter().zip(&shape).all(|(mode, &size)| mode.suits(size))
            || !fit.summary().suits(&shape, fit.weights().len())
            || preprocessing.as_ref().is_some_and(|done| !done.suits(&shape))
        {
            return Err(fault!("the model's meta does not match its factors"));
        }
        Ok(Self { fit, modes, preprocessing })
    }
}

fn model<T: Field>(weights: &Values, factors: &[Values]) -> Parsed<Model<T>> {
    let factor = |values: &Values| match *values.shape() {
        [rows, columns] if values.packing().number_type.is_complex() == T::COMPLEX => {
            Ok(Array2::from_shape_vec((rows, columns), values.block().to_vec())?)
        }
        _ => Err(fault!("the factors must be matrices, all real or all complex")),
    };
    if weights.shape().len() != 1 || weights.packing().number_type.is_complex() {
        return Err(fault!("the weights must be a real vector"));
    }
    Ok(Model::new(
        Some(Array1::from(weights.block().to_vec::<f64>())),
        factors.iter().map(factor).collect::<Parsed<_>>()?,
    )?)
}
