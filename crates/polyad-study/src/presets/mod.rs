//! Named studies.

mod accuracy;
mod convergence;
mod densities;
mod typical_rank;

use polyad::{Error, Result};

use crate::{Control, Findings};

/// A named study.
#[derive(Clone, Copy)]
pub struct Preset {
    /// What users type.
    pub name: &'static str,
    /// What it shows, in a line.
    pub about: &'static str,
    /// Runs it.
    pub run: fn(&Control<'_>) -> Result<Findings>,
}

const PRESETS: &[Preset] = &[
    Preset {
        name: "densities",
        about: "the Gaussian, stable, Cauchy and Laplace densities",
        run: densities::run,
    },
    Preset {
        name: "convergence",
        about: "least squares beside l1, iteration by iteration",
        run: convergence::run,
    },
    Preset {
        name: "snr",
        about: "error against SNR under Gaussian and Cauchy noise",
        run: accuracy::against_snr,
    },
    Preset {
        name: "identifiability",
        about: "error as the rank nears the limit of uniqueness",
        run: accuracy::against_rank,
    },
    Preset {
        name: "typical-rank",
        about: "the rank of a random 2 × 2 × 2 tensor",
        run: typical_rank::run,
    },
];

/// Every named study.
pub fn presets() -> impl Iterator<Item = &'static Preset> {
    PRESETS.iter().chain(crate::signals::PRESETS)
}

/// The study of this name.
pub fn preset(name: &str) -> Result<&'static Preset> {
    presets().find(|preset| preset.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let known: Vec<&str> = presets().map(|preset| preset.name).collect();
        Error::Input(format!("unknown study {name:?}; choose one of: {}", known.join(", ")))
    })
}
