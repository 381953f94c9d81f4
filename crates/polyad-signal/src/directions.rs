//! Directions of arrival at uniform linear and rectangular arrays, by robust maximum likelihood
//! with unknown source signals. Sensor `n` hears a source at angle θ with the phase
//! `exp(2πi · spacing · n · sin θ)`.

use polyad::ndarray::{Array1, Array2};
use polyad::{Block, Result, c64, require};

use crate::harmonics::shared;

/// The default distance between sensors, in wavelengths: the widest without ambiguous angles.
pub const SPACING: f64 = 0.5;

/// Sources, strongest first. Angles are in degrees from broadside.
#[derive(Clone, Debug, PartialEq)]
pub struct Directions {
    /// Towards higher sensor indices, or higher columns of a rectangular array.
    pub angles: Array1<f64>,
    /// Their standard errors.
    pub angle_errors: Array1<f64>,
    /// For a rectangular array, towards higher rows.
    pub elevations: Option<Array1<f64>>,
    /// Their standard errors.
    pub elevation_errors: Option<Array1<f64>>,
    /// Snapshots × sources: each source as heard at the first sensor.
    pub signals: Array2<c64>,
}

/// Locates `sources` in sensors × snapshots, or in rows × columns × snapshots. The sources may be
/// coherent, and one snapshot can be enough. `spacing` is in wavelengths.
///
/// ```
/// use polyad::{c64, ndarray::Array2};
/// use polyad_signal::directions::{SPACING, directions};
///
/// let step = std::f64::consts::PI * 20_f64.to_radians().sin();
/// let x = Array2::from_shape_fn((6, 30), |(n, t)| c64::cis(step * n as f64 + (t * t) as f64));
/// assert!((directions(&x, 1, SPACING)?.angles[0] - 20.0).abs() < 1e-6);
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn directions<'a>(x: impl Into<Block<'a>>, sources: usize, spacing: f64) -> Result<Directions> {
    let x = x.into();
    let shape = x.shape();
    require!(
        matches!(shape.len(), 2 | 3),
        "the data has shape {shape:?}; it must be sensors × snapshots, or rows × columns × snapshots"
    );
    check_array(&x, spacing)?;
    let found = shared(&x, sources)?;
    let across = shape.len() - 2;
    let (sines, errors) = (&found.frequencies / spacing, &found.errors / spacing);
    let (mut level, mut level_errors) =
        (sines.column(across).to_owned(), errors.column(across).to_owned());
    let elevations = (across == 1).then(|| {
        // The columns measure cos(elevation) sin(angle).
        for f in 0..sources {
            let rise = sines[[f, 0]].clamp(-1.0, 1.0);
            let cosine = (1.0 - rise * rise).sqrt().max(f64::EPSILON);
            level[f] /= cosine;
            level_errors[f] =
                level_errors[f].hypot(level[f] * rise / cosine * errors[[f, 0]]) / cosine;
        }
        angles(sines.column(0).to_owned(), errors.column(0).to_owned())
    });
    let (elevations, elevation_errors) = elevations.unzip();
    let (angles, angle_errors) = angles(level, level_errors);
    Ok(Directions { angles, angle_errors, elevations, elevation_errors, signals: found.amplitudes })
}

pub(crate) fn check_spacing(spacing: f64) -> Result<()> {
    require!(
        spacing.is_normal() && spacing > 0.0,
        "spacing is {spacing}; it must be a positive number of wavelengths"
    );
    Ok(())
}

pub(crate) fn check_array(x: &Block<'_>, spacing: f64) -> Result<()> {
    require!(
        x.number_type().is_complex(),
        "the data is real, which cannot tell left from right; give complex (I/Q) samples"
    );
    check_spacing(spacing)
}

/// Angles and their standard errors in degrees, from their sines and those of the sines. A sine
/// beyond ±1, which noise can give, counts as ±1.
pub(crate) fn angles(sines: Array1<f64>, errors: Array1<f64>) -> (Array1<f64>, Array1<f64>) {
    let angle = |sine: f64| sine.clamp(-1.0, 1.0).asin().to_degrees();
    // A difference, unlike a derivative, stays finite along the array's axis.
    let error = |(&sine, error): (&f64, f64)| {
        let sine = sine.clamp(-1.0, 1.0);
        0.5 * (angle(sine + error) - angle(sine - error))
    };
    (sines.mapv(angle), sines.iter().zip(errors).map(error).collect())
}
