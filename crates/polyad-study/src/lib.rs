//! Simulators, a parallel Monte Carlo runner, and named studies.
//!
//! ```
//! use polyad_study::{Control, Study};
//!
//! let study = Study { trials: 4, methods: vec!["auto".into()], ..Study::default() };
//! let findings = study.run(None, &Control::default())?;
//! assert_eq!(findings.table.rows.len(), study.noises.len() * study.levels.len());
//! # Ok::<(), polyad::Error>(())
//! ```

mod control;
mod findings;
mod method;
mod presets;
pub mod signals;
mod simulate;
mod study;

pub use control::Control;
pub use findings::{Cell, Figure, Findings, Series, Style, Table};
pub use method::method;
pub use presets::{Preset, preset, presets};
pub use simulate::{Simulation, add_noise, random_model, simulate};
pub use study::Study;
