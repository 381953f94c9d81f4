//! Data files in, and model files out.
//!
//! ```
//! use polyad::{AnyFit, ndarray::Array3};
//! use polyad_io::ModelFile;
//!
//! let fit = polyad::fit(&Array3::<f64>::ones((3, 4, 5)), 1)?;
//! let saved = ModelFile::new(AnyFit::Real(fit), Vec::new());
//! let folder = tempfile::tempdir()?;
//! saved.save(&folder.path().join("model.npz"))?;
//! assert_eq!(ModelFile::load(&folder.path().join("model.npz"))?, saved);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arrange;
pub mod audio;
mod content;
mod context;
mod convert;
pub mod csv;
mod dataset;
mod decomposition;
mod error;
mod events;
pub mod fluorescence;
mod formats;
mod interpolate;
mod limits;
mod model_export;
mod model_file;
pub mod output;
mod positions;
mod preprocess;
mod selection;
pub mod sigmf;
pub mod tracker_file;
mod values;

pub use arrange::Arrangement;
pub use context::Context;
pub use dataset::{Dataset, Mode};
pub use decomposition::{Decomposition, DecompositionFile};
pub use error::{Error, Result};
pub use events::{Contents, Events, listed_form};
pub use formats::npz::save_arrays;
pub use formats::{
    Decimal, Direction, Layout, ReadOptions, files_read, read, read_bytes, read_contents,
    read_mapped,
};
pub use model_file::ModelFile;
pub use polyad::Unlisted;
pub use positions::named_positions;
pub use preprocess::{Preprocessing, Term};
pub use values::{Packing, Values};
